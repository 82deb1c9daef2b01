//! YOURLS's `yourls-api.php`: one path, whose parameter `action` says what to do.

mod output;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

use self::output::{Format, Output, callback_of};
use super::form::Form;
use super::{refuse_head, untrashed_link};
use crate::access::Allow;
use crate::api::route::Dialect;
use crate::api::{Answer, Call, Problem, Route};
use crate::http::{Method, Request};
use crate::link::fields::{IfExists, LinkInput};
use crate::link::{DomainId, Link};
use crate::service::{CreateOptions, Error, Lane, LinkName, Ranked, Ranking, SortKey};
use crate::store::{ErrorKind, LinkRef};
use crate::wire::LinkFilter;

/// The release of YOURLS whose API this is, and the version of its database.
const VERSIONS: [&str; 2] = ["1.10.0", "507"];
const NEEDS_STRUCTURE: &str = "Need either XML or JSON format for stats";

const DIALECT: &Dialect = &Dialect {
    read_key,
    missing_key: "Please log in: send a key as signature, or as password",
    unauthorized: 403,
    errors: |request| {
        Format::of(&form_of(request).or_else(|_| Form::of_query(request)).unwrap_or_default())
            .errors()
    },
};

pub(super) fn routes() -> Vec<Route> {
    let route = |method| {
        Route::new(method, "/yourls-api.php", Allow::ReadersOrAnonymous, Lane::Read, serve)
    };
    [Method::Get, Method::Post]
        .map(|method| Route { dialect: Some(DIALECT), ..route(method) })
        .into()
}

fn form_of(request: &Request<'_>) -> Result<Form, Error> {
    Form::of_query(request)?.with_body(request)
}

fn read_key(request: &Request<'_>) -> Result<Option<String>, Problem> {
    let form = form_of(request)?;
    if form.get("signature").and(form.get("timestamp")).is_some() {
        let cause = "a signature with a timestamp cannot be checked, as this server keeps only hashes of its \
                     keys: send the key itself as signature, with no timestamp";
        return Err(Problem::new(403, cause));
    }
    Ok(form.get("signature").or(form.get("password")).map(String::from))
}

async fn serve(call: Call) -> Answer {
    let form = form_of(&call.request.as_request())?;
    let callback = callback_of(&form)?;
    let output = match form.get("action") {
        Some("shorturl") => shorten(&call, &form).await?,
        Some(action @ ("expand" | "url-stats")) => {
            describe(&call, action, form.get("shorturl").unwrap_or_default()).await?
        }
        Some("stats") => stats(&call, &form).await?,
        Some("db-stats") => {
            let (_, totals) = ranked(&call, Ranking::default()).await?;
            Output::success(json!({"db-stats": totals}), NEEDS_STRUCTURE)
        }
        Some("version") => {
            let mut fields = json!({"version": VERSIONS[0]});
            if form.get("db") == Some("1") {
                fields["db_version"] = VERSIONS[1].into();
            }
            Output { status: 200, fields, line: VERSIONS[0].into() }
        }
        _ => return Err(Error::invalid("Unknown or missing \"action\" parameter").into()),
    };
    Ok(output.into_reply(Format::of(&form), callback))
}

async fn shorten(call: &Call, form: &Form) -> Result<Output, Error> {
    refuse_head(call)?;
    let url = form.get("url").ok_or_else(|| Error::field("url", "is missing"))?;
    if url.contains("://") && find(call, url).await?.is_some() {
        return Ok(Output::failure(400, "error:noloop", "URL is a short URL"));
    }
    let text = |name| form.get(name).map(String::from);
    let input = LinkInput {
        url: text("url").into(),
        alias: text("keyword"),
        title: text("title").into(),
        domain: domain_name(call, &call.request.host),
        ..LinkInput::default()
    };
    let (link, mut output) = match find_or_create(call, input).await {
        Ok((link, true)) => {
            let message = format!("{url} added to database");
            (link, Output::success(json!({"status": "success", "message": message}), ""))
        }
        Ok((link, false)) => {
            (link, Output::failure(400, "error:url", &format!("{url} already exists in database")))
        }
        Err(error)
            if error.kind == ErrorKind::Conflict && error.field.as_deref() == Some("alias") =>
        {
            let keyword = form.get("keyword").unwrap_or_default();
            let message = format!("Short URL {keyword} already exists in database or is reserved");
            return Ok(Output::failure(400, "error:keyword", &message));
        }
        Err(error) => return Err(error.renamed("alias", "keyword")),
    };
    let shown = link_fields(call, &link);
    output.fields["url"] = json!({
        "keyword": link.code.as_str(),
        "url": shown["url"],
        "title": shown["title"],
        "date": shown["timestamp"],
        "ip": shown["ip"],
        "clicks": shown["clicks"],
    });
    ["title", "shorturl"].into_iter().for_each(|name| output.fields[name] = shown[name].clone());
    Ok(Output { line: call.short_url(&link), ..output })
}

/// Returns the owner's link to the URL, and whether it is new. Clients pass an existing one on, so one
/// that not every visitor can follow does not count.
async fn find_or_create(call: &Call, input: LinkInput) -> Result<(Link, bool), Error> {
    let create = |if_exists| {
        call.shortener.create(
            &call.caller,
            input.clone(),
            CreateOptions { if_exists, ..CreateOptions::default() },
        )
    };
    let made = match create(IfExists::Reject).await {
        Err(Error { existing: Some(code), .. }) => {
            match untrashed_link(
                call,
                LinkName { domain: input.domain.as_deref(), code: code.as_str() },
            )
            .await
            {
                Ok(link) if !link.spec.withholds_target(call.caller.now()) => {
                    return Ok((link, false));
                }
                _ => create(IfExists::Reuse).await,
            }
        }
        made => made,
    };
    made.map(|it| (it.link, it.is_new))
}

async fn describe(call: &Call, action: &str, short: &str) -> Result<Output, Error> {
    let Some(link) = find(call, short).await? else {
        let mut output = Output::failure(404, "error:notfound", "Error: short URL not found");
        output.fields["keyword"] = short.into();
        return Ok(Output { line: "not found".into(), ..output });
    };
    let shown = link_fields(call, &link);
    if action == "url-stats" {
        return Ok(Output::success(json!({"link": shown}), NEEDS_STRUCTURE));
    }
    let fields = json!({"keyword": link.code.as_str(), "shorturl": shown["shorturl"], "longurl": shown["url"], "title": shown["title"]});
    Ok(Output::success(fields, link.spec.target.as_str()))
}

async fn stats(call: &Call, form: &Form) -> Result<Output, Error> {
    let (by, descending) = match form.get("filter") {
        Some("top") | None => (SortKey::Clicks, true),
        Some("bottom") => (SortKey::Clicks, false),
        Some("last") => (SortKey::Created, true),
        Some("rand" | "random") => (SortKey::Random, false),
        Some(_) => return Err(Error::field("filter", "must be top, bottom, rand or last")),
    };
    let number = |name| {
        form.get(name)
            .map_or(Ok(0), str::parse)
            .map_err(|_| Error::field(name, "must be a whole number"))
    };
    let ranking = Ranking {
        by,
        descending,
        skip: number("start")?,
        take: number("limit")?,
        ..Ranking::default()
    };
    let (links, totals) = ranked(call, ranking).await?;
    let numbered = links
        .iter()
        .zip(1..)
        .map(|(link, number)| (format!("link_{number}"), link_fields(call, link)));
    let fields = match links.is_empty() {
        true => json!({"stats": totals}),
        false => json!({"links": Map::from_iter(numbered), "stats": totals}),
    };
    Ok(Output::success(fields, NEEDS_STRUCTURE))
}

async fn ranked(call: &Call, ranking: Ranking) -> Result<(Vec<Link>, Value), Error> {
    let all = (LinkFilter::default(), |_: LinkRef<'_>| true);
    let Ranked { links, total, clicks } =
        call.shortener.ranked(&call.caller, all, Ranking { sums_clicks: true, ..ranking }).await?;
    Ok((links, json!({"total_links": total, "total_clicks": clicks})))
}

/// No address is stored, so `ip` is empty.
fn link_fields(call: &Call, link: &Link) -> Value {
    let created =
        jiff::Timestamp::from_second(link.spec.created_at.cast_signed()).unwrap_or_default();
    json!({
        "shorturl": call.short_url(link),
        "url": link.spec.target.as_str(),
        "title": link.spec.title.as_deref().unwrap_or_default(),
        "timestamp": created.strftime("%Y-%m-%d %H:%M:%S").to_string(),
        "ip": "",
        "clicks": call.shortener.clicks.total(link),
    })
}

/// Finds a link by its short URL, or by its code on the domain that the request has reached.
async fn find(call: &Call, short: &str) -> Result<Option<Link>, Error> {
    let own_host = &call.request.host;
    let (host, code) = match Url::parse(short).ok().filter(Url::has_host) {
        None => (own_host.clone(), short.into()),
        Some(url) if domain_of(call, url.authority()).is_some() || url.authority() == own_host => {
            let path = percent_decode_str(url.path().trim_start_matches('/'));
            (url.authority().into(), String::from(path.decode_utf8_lossy()))
        }
        Some(_) => return Ok(None),
    };
    let domain = domain_name(call, &host);
    match untrashed_link(call, LinkName { domain: domain.as_deref(), code: &code }).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

fn domain_of(call: &Call, authority: &str) -> Option<DomainId> {
    let url = Url::parse(&format!("http://{authority}")).ok()?;
    call.shortener.store.view().catalog().domain_serving(url.host_str()?.as_bytes())
}

/// Returns `None` for the default domain, and for any host that is no domain's.
fn domain_name(call: &Call, authority: &str) -> Option<String> {
    let view = call.shortener.store.view();
    let domain = domain_of(call, authority).filter(|it| *it != view.catalog().default_domain())?;
    Some(view.catalog().host_name(domain).into())
}
