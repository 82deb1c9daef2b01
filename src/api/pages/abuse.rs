//! The preview of a link, and the form that reports one.

use quick_xml::escape::escape;
use url::{Url, form_urlencoded};

use super::{ERROR_PAGE, HTML, alert, page};
use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Problem, Route};
use crate::http::Method;
use crate::limits::REPORT_TEXT_MAX_CHARS;
use crate::redirect::Absence;
use crate::service::{Error, Lane, PreviewedLink};
use crate::visit::pages::{html, of_absence};

const PREVIEW: &str = "/-/preview";
const REPORT: &str = "/-/report";

pub(super) fn routes() -> Vec<Route> {
    let preview = Route::new(Method::Get, "/-/preview/{code}", Allow::Anyone, Lane::Read, preview);
    let routes = [
        Route { takes_slashes: true, ..preview }
            .summary("previewLink", "Every place that a live link leads to")
            .parameter::<String>("path", "code", true, "The path of the short URL"),
        Route::new(Method::Get, REPORT, Allow::Anyone, Lane::Read, ask)
            .summary("getReportForm", "A form to report a link")
            .query::<String>("url", "The short URL to fill in"),
        Route::new(Method::Post, REPORT, Allow::Anyone, Lane::Read, report)
            .summary("reportLink", "Report a link, with the form's fields `url` and `reason`")
            .raw_body(&["application/x-www-form-urlencoded"]),
    ];
    let public = |route: Route| {
        Route { errors: ERROR_PAGE, ..route.on_every_listener() }
            .returns_raw(200, HTML, "A page")
            .fails(
                404,
                "There is no live link, or the server has neither --abuse-pages nor --anonymous",
            )
            .fails(429, "Too many requests from this address")
    };
    routes.map(public).into()
}

async fn preview(call: Call) -> Answer {
    let Call { shortener, caller, request, .. } = &call;
    let query = request.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
    let address = format!("{}{query}", &request.path[PREVIEW.len()..]);
    let PreviewedLink { short_url, targets } =
        match shortener.preview(caller, own_host(&call), &address).await? {
            Ok(link) => link,
            Err(absence) => return Ok(absent(absence)),
        };
    let leads = match targets.as_deref() {
        None => {
            "has a password or works a limited number of times, so where it leads is not shown."
                .into()
        }
        Some([]) => "leads nowhere: what was there has been removed.".into(),
        Some([only]) => format!("leads to:<ul>{}</ul>", target_item(only)),
        Some(all) => {
            let items: String = all.iter().map(|it| target_item(it)).collect();
            format!("leads to one of these, depending on the visitor:<ul>{items}</ul>")
        }
    };
    let reported: String = form_urlencoded::byte_serialize(short_url.as_bytes()).collect();
    let short_url = escape(&short_url);
    let body = format!(
        "<p>{short_url} {leads}<p><a href=\"{short_url}\" rel=nofollow>Follow the link</a>\
         <p><a href=\"{REPORT}?url={reported}\" rel=nofollow>Report it as harmful</a>"
    );
    Ok(page(200, html("Where this link leads", &body)))
}

/// The host comes first and as a browser reads it, since the rest of a URL can be made to look like one.
fn target_item(target: &str) -> String {
    let url = Url::parse(target).ok();
    let host = url.as_ref().map_or("", |url| url.host_str().unwrap_or(url.scheme()));
    format!("<li><strong>{}</strong><br><code>{}</code>", escape(host), escape(target))
}

async fn ask(call: Call) -> Answer {
    call.shortener.require_abuse_pages()?;
    Ok(form(200, "", [call.query("url").unwrap_or_default(), ""]))
}

async fn report(call: Call) -> Answer {
    call.shortener.require_abuse_pages()?;
    // Or any site could have each of its visitors send one.
    if call.header("sec-fetch-site").is_some_and(|it| it != b"same-origin") {
        return Err(Error::forbidden("a report must be sent from this server's own form").into());
    }
    let [url, reason] = ["url", "reason"].map(|name| {
        let field = form_urlencoded::parse(&call.request.body).find(|field| field.0 == name);
        field.map(|field| field.1).unwrap_or_default()
    });
    let problem = Problem::from(
        match call.shortener.report_abuse(&call.caller, (own_host(&call), &url), &reason).await {
            Ok(Ok(())) => {
                let body = "<p>Your report has reached the people who run this service.";
                return Ok(page(200, html("Thank you", body)));
            }
            Ok(Err(Absence::Unknown)) => {
                Error::not_found("no live link has this address: check it for a typing mistake")
            }
            Ok(Err(absence)) => return Ok(absent(absence)),
            Err(error) => error,
        },
    );
    // The form comes back with what was typed.
    let reply = form(problem.status, &alert(&problem), [&url, &reason]);
    let waits = matches!(problem.status, 429 | 503);
    Ok(if waits {
        reply.header("Retry-After", problem.error.retry_after_secs.to_string())
    } else {
        reply
    })
}

fn form(status: u16, alert: &str, typed: [&str; 2]) -> ApiReply {
    let [url, reason] = typed.map(escape);
    let body = format!(
        "{alert}<form method=\"post\" action=\"{REPORT}\">\
         <label>The short link <input name=\"url\" value=\"{url}\" inputmode=url autocapitalize=off required></label>\
         <label>What is wrong with it? \
         <textarea name=\"reason\" rows=5 maxlength={REPORT_TEXT_MAX_CHARS}>{reason}</textarea></label>\
         <button>Send the report</button></form>"
    );
    page(status, html("Report a harmful link", &body))
}

fn absent(absence: Absence) -> ApiReply {
    let constant = of_absence(absence);
    page(constant.status, constant.html.into())
}

fn own_host(call: &Call) -> &str {
    let named = Some(&*call.request.host).filter(|host| !host.is_empty());
    named.or(call.shortener.settings.base_url.host_str()).unwrap_or_default()
}
