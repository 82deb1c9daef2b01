//! The two addresses of single sign-on: one sends the browser to the provider, and one takes it back.

use url::Url;

use super::{ERROR_PAGE, alert};
use crate::access::Allow;
use crate::access::oidc::Flow;
use crate::api::cookies::{FLOW, SESSION, is_https};
use crate::api::problem::ErrorForm;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::{Error, Lane};
use crate::sys::clock::DAY_SECS;
use crate::sys::random;
use crate::visit::pages::html;

const CALLBACK: &str = "/-/oidc/callback";
const FLOW_LIFE_SECS: u64 = 15 * 60;

const FAILED: &ErrorForm = &ErrorForm {
    encode: |problem| {
        let links = "<p><a href=\"/-/oidc/login\">Try again</a><p><a href=\"/-/console\">Go to the console</a>";
        html("Not signed in", &(alert(problem) + links)).into_bytes()
    },
    ..*ERROR_PAGE
};

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::Get, "/-/oidc/login", Allow::Anyone, Lane::Read, begin)
            .summary("beginSignOn", "Send a browser to the sign-on provider"),
        Route::new(Method::Get, CALLBACK, Allow::Anyone, Lane::Read, finish)
            .summary("finishSignOn", "Where the provider sends the browser back to")
            .query::<String>("state", "From the first step")
            .query::<String>("code", "From the provider")
            .query::<String>("error", "From the provider, in place of a code")
            .query::<String>("error_description", "From the provider"),
    ];
    let step = |route: Route| {
        Route { errors: FAILED, makes_sessions: true, ..route }
            .returns_nothing(303, "The next step")
            .fails(403, "The person has no role, or the provider's token is not valid")
            .fails(404, "The server has no single sign-on")
            .fails(429, "Too many sign-ons from this address")
    };
    routes.map(step).into()
}

async fn begin(call: Call) -> Answer {
    let secret = &hex::encode(random::bytes::<32>());
    let flow = Flow { secret, redirect_url: redirect_url(&call)? };
    let provider = call.shortener.begin_sign_on(&call.caller, &flow).await?;
    let cookie = FLOW.set(secret, FLOW_LIFE_SECS, flow.redirect_url.scheme() == "https");
    Ok(ApiReply::empty(303).header("Location", provider.to_string()).header("Set-Cookie", cookie))
}

async fn finish(call: Call) -> Answer {
    let secret = &FLOW.read(&call.request.as_request(), call.is_tls).unwrap_or_default();
    let flow = Flow { secret, redirect_url: redirect_url(&call)? };
    let refusal = call.query("error_description").or(call.query("error")).unwrap_or("nothing");
    let (state, answer) =
        (call.query("state").unwrap_or_default(), call.query("code").ok_or(refusal));
    let token = call.shortener.finish_sign_on(&call.caller, &flow, state, answer).await?;
    let is_secure = flow.redirect_url.scheme() == "https";
    // It outlasts the session by a day, so that the session's end is told from its absence.
    let life = call.shortener.settings.sign_on.as_ref().map_or(0, |it| it.session_life.as_secs())
        + DAY_SECS;
    Ok((ApiReply::empty(303).header("Location", "/-/console"))
        .header("Set-Cookie", SESSION.set(&token, life, is_secure))
        .header("Set-Cookie", FLOW.set("", 0, is_secure)))
}

/// It is on the host that the browser has reached, as that one has the cookies. A forged host gains
/// nothing, since the provider takes only the addresses that it has been told.
fn redirect_url(call: &Call) -> Result<Url, Error> {
    let (request, base) = (call.request.as_request(), &call.shortener.settings.base_url);
    let is_https = is_https(&request, call.is_tls)
        || (base.scheme() == "https" && base.authority().eq_ignore_ascii_case(request.host));
    let url = format!("{}://{}{CALLBACK}", if is_https { "https" } else { "http" }, request.host);
    Url::parse(&url).map_err(|_| Error::invalid("the request names no host"))
}
