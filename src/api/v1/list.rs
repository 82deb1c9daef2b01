//! Lists and exports links.

use clap::ValueEnum;

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::limits::PAGE_DEFAULT_LINKS;
use crate::link::LinkState;
use crate::service::{Error, Lane, LinkQuery};
use crate::wire::LinkPage;
use crate::wire::export::ExportFormat;

pub(super) fn routes() -> Vec<Route> {
    let filtered = |route: Route| {
        route
            .query::<String>("q", "A part of the code, target or title, in any case")
            .query::<String>("tag", "Only links with this tag")
            .query::<String>("owner", "Only this owner's links")
            .query::<String>("domain", "Only links on this domain")
            .query::<String>("sync", "Only links in the synced list of this name")
            .query::<LinkState>(
                "state",
                "Only links in this state; without it, all but the trashed",
            )
    };
    vec![
        filtered(Route::new(Method::Get, "/api/v1/links", Allow::Readers, Lane::Read, list))
            .summary("listLinks", "List and search links")
            .query::<std::num::NonZeroU64>(
                "limit",
                "Links a page: 50 by default; more than 1,000 gives 1,000; fewer past 4 MiB",
            )
            .query::<String>("cursor", "The `next_cursor` of the page before")
            .returns::<LinkPage>(200, "A page"),
        filtered(Route::new(Method::Get, "/api/v1/export", Allow::Readers, Lane::Long, export))
            .summary(
                "exportLinks",
                "Every field of every matching link; password hashes only for admins",
            )
            .query::<String>("format", "`jsonl` (the default) or `csv`")
            .returns_raw(200, "application/x-ndjson", "The links, oldest first; CSV if asked for"),
    ]
}

async fn list(call: Call) -> Answer {
    let limit = call.limit(PAGE_DEFAULT_LINKS)?;
    let cursor = call.query("cursor").map(str::parse).transpose();
    let cursor = cursor.map_err(|_| Error::field("cursor", "is not the next_cursor of a page"))?;
    Ok(ApiReply::json(200, &call.shortener.list(&call.caller, query(&call)?, cursor, limit).await?))
}

async fn export(call: Call) -> Answer {
    let format = ExportFormat::from_str(call.query("format").unwrap_or("jsonl"), true);
    let format = format.map_err(|_| Error::field("format", "must be jsonl or csv"))?;
    let write = call.shortener.export(&call.caller, query(&call)?, format).await?;
    let disposition = format!("attachment; filename=\"links.{}\"", format.name());
    Ok(ApiReply::stream(format.content_type(), write).header("Content-Disposition", disposition))
}

pub(super) fn query(call: &Call) -> Result<LinkQuery<'_>, Error> {
    let [q, tag, owner, domain, sync] =
        ["q", "tag", "owner", "domain", "sync"].map(|name| call.query(name));
    Ok(LinkQuery { q, tag, owner, domain, sync, state: call.typed_query("state")? })
}
