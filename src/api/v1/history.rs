//! A link's history, and the feed of changes.

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::limits::PAGE_MAX_CHANGES;
use crate::service::Lane;
use crate::wire::{ChangePage, History};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::Get,
            "/api/v1/links/{code}/history",
            Allow::Readers,
            Lane::Slow,
            history,
        )
        .summary("getLinkHistory", "A link's versions, and who made each")
        .link_in_path()
        .returns::<History>(200, "The versions that are kept"),
        Route::new(Method::Get, "/api/v1/changes", Allow::Auditors, Lane::Slow, changes)
            .summary("listChanges", "Who changed which fields of which link, key or domain")
            .paged("Changes a page: 1,000 by default, and at most")
            .query::<bool>("newest_first", "Go back in time")
            .returns::<ChangePage>(200, "A page, oldest first"),
    ]
}

async fn history(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.history(&call.caller, call.link_name()).await?))
}

async fn changes(call: Call) -> Answer {
    let (newest_first, limit) = (call.switch("newest_first")?, call.limit(PAGE_MAX_CHANGES)?);
    let page =
        call.shortener.changes(&call.caller, call.query("cursor"), newest_first, limit).await?;
    Ok(ApiReply::json(200, &page))
}
