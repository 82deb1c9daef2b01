//! `/api/shorten` and `/api/info`, whose replies all have a `code` and a `msg`.

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::access::Allow;
use crate::api::problem::ErrorForm;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::link::fields::{LinkInput, Patch};
use crate::service::{CreateOptions, Error, Lane, LinkName};
use crate::sys::clock::UnixSecs;
use crate::wire::to_json;

#[derive(Deserialize, JsonSchema)]
struct Shorten {
    #[schemars(example = &"https://example.com/")]
    url: String,
    /// 0 or absent: never.
    expire_seconds: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Shortened {
    code: u8,
    msg: &'static str,
    short_url: String,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Informed")]
struct InfoReply {
    code: u8,
    msg: &'static str,
    info: Info,
}

#[derive(Serialize, JsonSchema)]
struct Info {
    origin_url: String,
    created_at: UnixSecs,
    /// 0: never.
    expired_at: UnixSecs,
    counter: u64,
}

/// How `/api/shorten` and `/api/info` fail.
#[derive(Serialize, JsonSchema)]
struct CodeAndMessage<'a> {
    /// The HTTP status.
    code: u16,
    msg: &'a str,
}

const ERRORS: &ErrorForm = &ErrorForm {
    media_type: "application/json",
    headers: &[],
    schema: SchemaGenerator::subschema_for::<CodeAndMessage>,
    encode: |problem| to_json(&CodeAndMessage { code: problem.status, msg: &problem.error.detail }),
};

pub(super) fn routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::Post, "/api/shorten", Allow::WritersOrAnonymous, Lane::Read, shorten)
            .summary("shorten", "Create a link")
            .body::<Shorten>()
            .returns::<Shortened>(200, "The short URL")
            .fails(429, "Too many links a minute"),
        Route::new(Method::Get, "/api/info", Allow::ReadersOrAnonymous, Lane::Read, info)
            .summary("getInfo", "Read a link, also after its expiry")
            .parameter::<String>("query", "sid", true, "The link's code")
            .returns::<InfoReply>(200, "The link")
            .fails(404, "There is no such link, or it is another owner's"),
    ];
    routes.map(|route| Route { errors: ERRORS, ..route }).into()
}

async fn shorten(call: Call) -> Answer {
    let Shorten { url, expire_seconds } = call.json()?;
    let ttl_seconds = expire_seconds.filter(|&secs| secs > 0);
    let input = LinkInput { url: Patch::Set(url), ttl_seconds, ..LinkInput::default() };
    let link = call.shortener.create(&call.caller, input, CreateOptions::default()).await;
    let link = link.map_err(|error| error.renamed("ttl_seconds", "expire_seconds"))?.link;
    Ok(ApiReply::json(200, &Shortened { code: 0, msg: "ok", short_url: call.short_url(&link) }))
}

async fn info(call: Call) -> Answer {
    let code = call.query("sid").ok_or_else(|| Error::field("sid", "is required"))?;
    call.shortener.enter_for_lookup(&call.caller).await?;
    let link = call.shortener.link(&call.caller, LinkName { code, ..call.link_name() })?;
    let info = Info {
        counter: call.shortener.clicks.total(&link),
        created_at: link.spec.created_at,
        expired_at: link.spec.limits.expires_at.unwrap_or(0),
        origin_url: link.spec.target.into_string(),
    };
    Ok(ApiReply::json(200, &InfoReply { code: 0, msg: "ok", info }))
}
