//! Explains an address.

use std::net::IpAddr;

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::link::fields::JsonTime;
use crate::service::{ExplainQuery, Lane};
use crate::wire::Explanation;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/explain", Allow::Readers, Lane::Slow, explain)
            .summary("explainUrl", "Say what a visitor would get and why, without counting a click")
            .parameter::<String>("query", "url", true, "A URL, or a path on the default domain")
            .query::<String>("user_agent", "The visitor's User-Agent")
            .query::<String>("language", "The visitor's Accept-Language")
            .query::<String>("country", "The visitor's country, as an ISO code")
            .query::<IpAddr>("address", "The visitor's IP address")
            .query::<JsonTime>("at", "The time of the visit, if not now")
            .returns::<Explanation>(200, "The reply, and its cause"),
    ]
}

async fn explain(call: Call) -> Answer {
    let [url, user_agent, language] =
        ["url", "user_agent", "language"].map(|name| call.query(name).unwrap_or_default());
    let (country, address, at) =
        (call.query("country"), call.typed_query("address")?, call.typed_query("at")?);
    let query = ExplainQuery { url, user_agent, language, country, address, at };
    Ok(ApiReply::json(200, &call.shortener.explain(&call.caller, query).await?))
}
