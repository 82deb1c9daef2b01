//! Creates, reads, edits, deletes and restores one link.

use super::retry;
use crate::access::Allow;
use crate::api::call::blame_if_match;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::link::Link;
use crate::service::{CreateOptions, Created, Lane};
use crate::wire::{LinkPatch, LinkView, NewLink, Restore};

const LINK: &str = "/api/v1/links/{code}";
const RESTORE: &str = "/api/v1/links/{code}/restore";

pub(super) fn routes() -> Vec<Route> {
    let conditional = |route: Route| route.link_in_path().conditional();
    let create =
        Route::new(Method::Post, "/api/v1/links", Allow::WritersOrAnonymous, Lane::Read, create);
    vec![
        retry::declare(create)
            .summary("createLink", "Create a link")
            .body::<NewLink>()
            .returns::<LinkView>(201, "The new link")
            .returns::<LinkView>(200, "An existing link, by `if_exists`")
            .fails(
                409,
                "The alias or one of its addresses is taken, the URL has a link, too many links \
                 would have to be checked, or the Idempotency-Key had another body",
            )
            .fails(429, "Too many links a minute"),
        Route::new(Method::Get, LINK, Allow::Readers, Lane::Read, show)
            .summary("getLink", "Read a link, live or not")
            .link_in_path()
            .returns::<LinkView>(200, "The link, with its ETag"),
        conditional(Route::new(Method::Patch, LINK, Allow::Writers, Lane::Change, edit))
            .summary("editLink", "Edit a link; null resets a field")
            .body::<LinkPatch>()
            .returns::<LinkView>(200, "The link, with its new ETag")
            .fails(
                409,
                "Another link that ignores case has the same letters, or the edit would take an \
                 address from another owner's link",
            ),
        conditional(Route::new(Method::Delete, LINK, Allow::Writers, Lane::Change, delete))
            .summary("deleteLink", "Delete a link")
            .query::<bool>("trash", "Move it to the trash, from which it can be restored")
            .returns_nothing(204, "Deleted"),
        conditional(Route::new(Method::Post, RESTORE, Allow::Writers, Lane::Change, restore))
            .summary(
                "restoreLink",
                "Bring back an earlier version, or take a link out of the trash",
            )
            .optional_body::<Restore>()
            .returns::<LinkView>(200, "The link, with its new ETag")
            .fails(409, "It is not in the trash, or would take an address from another link"),
    ]
}

async fn create(call: Call) -> Answer {
    let options = CreateOptions { retry: retry::of(&call), ..CreateOptions::default() };
    let Created { link, is_new, replayed } =
        call.shortener.create(&call.caller, call.json()?, options).await?;
    let clicks = if is_new && !replayed {
        call.shortener.clicks.total_of_new(&link)
    } else {
        call.shortener.enter_for_lookup(&call.caller).await?;
        call.shortener.clicks.total(&link)
    };
    Ok(retry::mark(link_reply(&call, if is_new { 201 } else { 200 }, clicks, link), replayed))
}

async fn show(call: Call) -> Answer {
    call.shortener.enter_for_lookup(&call.caller).await?;
    let link = call.shortener.link(&call.caller, call.link_name())?;
    Ok(link_reply(&call, 200, call.shortener.clicks.total(&link), link))
}

async fn edit(call: Call) -> Answer {
    let edited = call.shortener.edit(&call.caller, call.link_name(), call.json()?, if_match(&call));
    let link = edited.await.map_err(blame_if_match("the link has"))?;
    Ok(link_reply(&call, 200, call.shortener.clicks.total(&link), link))
}

async fn delete(call: Call) -> Answer {
    let Call { shortener, caller, .. } = &call;
    let deleted = match call.switch("trash")? {
        true => shortener.trash(caller, call.link_name(), if_match(&call)).await.map(drop),
        false => shortener.delete(caller, call.link_name(), if_match(&call)).await,
    };
    deleted.map_err(blame_if_match("the link has"))?;
    Ok(ApiReply::empty(204))
}

async fn restore(call: Call) -> Answer {
    let Restore { version } =
        if call.request.body.is_empty() { Restore::default() } else { call.json()? };
    let restored = call.shortener.restore(&call.caller, call.link_name(), version, if_match(&call));
    let link = restored.await.map_err(blame_if_match("the link has"))?;
    Ok(link_reply(&call, 200, call.shortener.clicks.total(&link), link))
}

fn link_reply(call: &Call, status: u16, clicks: u64, link: Link) -> ApiReply {
    let (etag, view) = (etag(&link), call.shortener.store.view());
    let shown = call.shortener.show_with_clicks(view.catalog(), clicks, link);
    ApiReply::json(status, &shown).header("ETag", etag)
}

/// It holds the ID, so that a link never matches the tag of a deleted link with the same alias.
fn etag(link: &Link) -> String {
    format!("\"{}-{}\"", link.id, link.version)
}

fn if_match(call: &Call) -> impl Fn(&Link) -> bool {
    |link| call.precondition_holds(Some(&etag(link)))
}
