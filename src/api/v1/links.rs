//! Reading one link, and listing many.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Serialize;

use crate::api::view::link_reply;
use crate::api::{Allow, Answer, Call, Filter, Lane, LinkView, Problem, Reply, Route};
use crate::http::Method;
use crate::limits::{PAGE_DEFAULT_LINKS, PAGE_MAX_LINKS};
use crate::link::LinkId;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "LinkPage")]
struct Page {
    /// Last added first.
    links: Vec<LinkView>,
    /// Null on the last page.
    next_cursor: Option<String>,
}

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/links", Allow::Readers, Lane::Read, list)
            .summary("listLinks", "List and search links")
            .filtered()
            .query::<std::num::NonZeroU64>(
                "limit",
                "Links a page: 50 by default; more than 1,000 gives 1,000",
            )
            .query::<String>("cursor", "The `next_cursor` of the page before")
            .returns::<Page>(200, "A page"),
        Route::new(Method::Get, "/api/v1/links/{code}", Allow::Readers, Lane::Read, show)
            .summary("getLink", "Read a link, live or not")
            .link_in_path()
            .returns::<LinkView>(200, "The link, with its ETag"),
    ]
}

fn show(call: &Call) -> Answer {
    Ok(link_reply(&call.app, 200, &call.link()?))
}

fn list(call: &Call) -> Answer {
    let limit = match call.query("limit").map(str::parse::<usize>) {
        None => PAGE_DEFAULT_LINKS,
        Some(Ok(limit @ 1..)) => limit.min(PAGE_MAX_LINKS),
        Some(_) => return Err(Problem::field("limit", "must be a whole number, at least 1")),
    };
    // A cursor is the last ID shown. IDs only rise, so no change shifts a later page.
    let cursor = call.query("cursor").map(str::parse::<LinkId>).transpose();
    let cursor =
        cursor.map_err(|_| Problem::field("cursor", "is not the next_cursor of a page"))?;
    if limit <= PAGE_DEFAULT_LINKS && call.query("q").is_none() {
        let filter = call.filter()?;
        if filter.matches_all() {
            return page(call, &filter, cursor, limit);
        }
    }
    Ok(Reply::in_lane(Lane::Slow, move |call| page(call, &call.filter()?, cursor, limit)))
}

fn page(call: &Call, filter: &Filter, cursor: Option<LinkId>, limit: usize) -> Answer {
    let (mut links, mut more) = (Vec::new(), false);
    call.app.scan(filter.owner(), cursor, |link| {
        if filter.matches(link) {
            if links.len() == limit {
                more = true;
                return ControlFlow::Break(());
            }
            links.push(link.to_link());
        }
        ControlFlow::Continue(())
    })?;
    let view = call.app.store.view();
    let page = Page {
        links: links
            .iter()
            .map(|link| crate::api::view::link_view(&call.app, view.catalog(), link))
            .collect(),
        next_cursor: links.last().filter(|_| more).map(|last| last.id.to_string()),
    };
    Ok(Reply::json(200, &page))
}
