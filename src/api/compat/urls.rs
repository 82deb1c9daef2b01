//! `POST /urls`. Its other half, `GET /urls/{code}`, is a visit.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::link::fields::{IfExists, LinkInput, Patch};
use crate::service::{CreateOptions, Lane};
use crate::wire::ShortUrl;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LongUrl {
    #[schemars(example = &"https://example.com/")]
    long_url: String,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Post, "/urls", Allow::WritersOrAnonymous, Lane::Read, create)
            .summary("createUrl", "Create a link, unless the owner has one to this URL")
            .body::<LongUrl>()
            .returns::<ShortUrl>(201, "The short URL")
            .fails(409, "The owner has a live link to this URL")
            .fails(429, "Too many links a minute"),
    ]
}

async fn create(call: Call) -> Answer {
    let LongUrl { long_url } = call.json()?;
    let input = LinkInput { url: Patch::Set(long_url), ..LinkInput::default() };
    let options = CreateOptions { if_exists: IfExists::Reject, ..CreateOptions::default() };
    let link = call.shortener.create(&call.caller, input, options).await;
    let link = link.map_err(|error| error.renamed("url", "longUrl"))?.link;
    Ok(ApiReply::json(201, &ShortUrl { short_url: call.short_url(&link) }))
}
