//! The routes about all links that match a filter: list, export and bulk change.

use clap::ValueEnum;

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::limits::PAGE_DEFAULT_LINKS;
use crate::link::{KeyId, LinkState};
use crate::service::{Error, Lane};
use crate::wire::export::ExportFormat;
use crate::wire::{BulkInput, BulkResult, LinkFilter, LinkOrder, LinkPage, Tags};

pub(super) fn routes() -> Vec<Route> {
    let filtered = |route: Route| {
        route
            .query::<String>("q", "A part of the code, target or title, in any case")
            .query_list("tag", "Only links with this tag, or with all of several")
            .query::<String>("owner", "Only this owner's links")
            .query::<String>("domain", "Only links on this domain")
            .query::<String>("sync", "Only links in the synced list of this name")
            .query::<LinkState>(
                "state",
                "Only links in this state; without it, all but the trashed",
            )
            .query::<String>("target_host", "Only links with a target on this host or below it")
            .query::<KeyId>("key_id", "Only links that this key or person made")
            .query::<String>("created_from", "An RFC 3339 time, or the first day, in UTC")
            .query::<String>("created_to", "An RFC 3339 time, left out, or the last day")
            .query::<bool>("with_trash", "Links in the trash match too")
            .query::<bool>(
                "with_history",
                "`q`, `tag` and `target_host` may hold for an earlier version",
            )
    };
    vec![
        filtered(Route::new(Method::Get, "/api/v1/links", Allow::Readers, Lane::Read, list))
            .summary("listLinks", "List and search links")
            .query::<LinkOrder>("sort", "Last added first by default, or most clicked first")
            .paged("Links a page: 50 by default; more than 1,000 gives 1,000; fewer past 4 MiB")
            .returns::<LinkPage>(200, "A page"),
        filtered(Route::new(Method::Get, "/api/v1/export", Allow::Readers, Lane::Long, export))
            .summary(
                "exportLinks",
                "Every field of every matching link; password hashes only for admins",
            )
            .query::<String>("format", "`jsonl` (the default) or `csv`")
            .returns_raw(200, "application/x-ndjson", "The links, oldest first; CSV if asked for"),
        Route::new(Method::Post, "/api/v1/bulk", Allow::Writers, Lane::Read, bulk)
            .summary("changeLinks", "Edit, trash, restore or delete all links that match a filter")
            .body::<BulkInput>()
            .returns::<BulkResult>(200, "How many links matched, and how many changed"),
    ]
}

async fn list(call: Call) -> Answer {
    let limit = call.limit(PAGE_DEFAULT_LINKS)?;
    let query = (filter(&call)?, call.typed_query("sort")?.unwrap_or_default());
    Ok(ApiReply::json(
        200,
        &call.shortener.list(&call.caller, query, call.query("cursor"), limit).await?,
    ))
}

async fn bulk(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.bulk(&call.caller, call.json()?).await?))
}

async fn export(call: Call) -> Answer {
    let format = ExportFormat::from_str(call.query("format").unwrap_or("jsonl"), true);
    let format = format.map_err(|_| Error::field("format", "must be jsonl or csv"))?;
    let write = call.shortener.export(&call.caller, filter(&call)?, format).await?;
    let disposition = format!("attachment; filename=\"links.{}\"", format.name());
    Ok(ApiReply::stream(format.content_type(), write).header("Content-Disposition", disposition))
}

pub(super) fn filter(call: &Call) -> Result<LinkFilter, Error> {
    let text = |name| call.query(name).map(String::from);
    let key_id = call.query("key_id").map(str::parse).transpose();
    let tags = Vec::from_iter(call.queries("tag").map(String::from));
    Ok(LinkFilter {
        q: text("q"),
        tag: (!tags.is_empty()).then_some(Tags::Several(tags)),
        owner: text("owner"),
        domain: text("domain"),
        sync: text("sync"),
        state: call.typed_query("state")?,
        target_host: text("target_host"),
        key_id: key_id.map_err(|_| Error::field("key_id", "must be a key's id"))?.map(KeyId),
        created_from: text("created_from"),
        created_to: text("created_to"),
        with_trash: call.switch("with_trash")?,
        with_history: call.switch("with_history")?,
    })
}
