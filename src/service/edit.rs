//! Editing and deleting a link: read it, and commit on the condition that it is still that version.

use super::draft::{check_rights, edited, hash, take_password};
use super::{audit, loops};
use crate::api::call::no_link;
use crate::api::fields::{Field, Fields, LinkPatch};
use crate::api::view::{etag, link_reply};
use crate::api::{Allow, Answer, Call, Lane, LinkView, Problem, Reply, Route};
use crate::http::Method;
use crate::link::Link;
use crate::store::{Change, Outcome, Refusal};

/// Each lost try means that another change was committed.
const TRIES_MAX: usize = 1000;

pub(crate) fn routes() -> Vec<Route> {
    let route = |method, handler: fn(&Call) -> Answer| {
        Route::new(method, "/api/v1/links/{code}", Allow::Writers, Lane::Change, handler)
            .link_in_path()
            .parameter::<String>(
                "header",
                "If-Match",
                false,
                "Only if the link still has this ETag",
            )
            .fails(412, "The link has another ETag")
    };
    vec![
        route(Method::Patch, patch)
            .summary("editLink", "Edit a link; null resets a field")
            .body::<LinkPatch>()
            .returns::<LinkView>(200, "The link, with its new ETag")
            .fails(409, "Another link that ignores case has the same letters"),
        route(Method::Delete, delete)
            .summary("deleteLink", "Delete a link")
            .returns_nothing(204, "Deleted"),
    ]
}

fn patch(call: &Call) -> Answer {
    let mut fields: Fields = call.json()?;
    let link = changeable(call)?;
    if let Some(name) = fields.first_only_for_creating() {
        return Err(Problem::field(name, "cannot be edited: create another link"));
    }
    check_rights(&call.caller, &fields)?;
    let password = take_password(&mut fields)?;
    let may_loop = reroutes(&fields)
        && loops::points_here(&call.app, &edited(call, link, fields.clone())?.spec.target);
    let lane = if may_loop { Lane::Loop } else { Lane::Change };
    let Some(password) = password else {
        return match may_loop {
            true => Ok(Reply::in_lane(lane, move |call| edit(call, &fields))),
            false => edit(call, &fields),
        };
    };
    Ok(Reply::in_lane(Lane::Password, move |_| {
        fields.password_hash = Field::Set(hash(&password)?);
        Ok(Reply::in_lane(lane, move |call| edit(call, &fields)))
    }))
}

/// Only such an edit is checked for loops: a link that is part of one must stay open to blocking.
fn reroutes(fields: &Fields) -> bool {
    fields.url.is_given() || fields.forward_path.is_given() || fields.ignore_case.is_given()
}

fn edit(call: &Call, fields: &Fields) -> Answer {
    let (_, outcome) = commit(call, |link| {
        let link = edited(call, link.clone(), fields.clone())?;
        let check = reroutes(fields)
            .then(|| loops::check_link(&call.app, link.domain, Some(&link.code), &link.spec));
        let _alone = check.transpose()?;
        call.change(Change::Replace(Box::new(link)))
    })?;
    let Outcome::Replaced(link) = outcome else { unreachable!("a replacement is made or refused") };
    audit::link(call, "edit", &link);
    Ok(link_reply(&call.app, 200, &link))
}

fn delete(call: &Call) -> Answer {
    let (link, _) = commit(call, |link| {
        call.change(Change::Delete {
            domain: link.domain,
            code: link.code.clone(),
            id: link.id,
            version: link.version,
        })
    })?;
    audit::link(call, "delete", &link);
    Ok(Reply::empty(204))
}

/// Runs `change` on the current link until no other change comes between. With `If-Match`, the
/// second reading ends that.
fn commit(
    call: &Call,
    change: impl Fn(&Link) -> Result<Outcome, Problem>,
) -> Result<(Link, Outcome), Problem> {
    for _ in 0..TRIES_MAX {
        let link = changeable(call)?;
        match change(&link)? {
            Outcome::Refused(Refusal::Stale) => {}
            Outcome::Refused(Refusal::NotFound) => return Err(no_link()),
            Outcome::Refused(refusal) => return Err(refusal.into()),
            outcome => return Ok((link, outcome)),
        }
    }
    Err(Problem::unavailable("the link is being changed too often; try again"))
}

fn changeable(call: &Call) -> Result<Link, Problem> {
    let link = call.link()?;
    if link.spec.flags.blocked && !call.caller.is_admin() {
        return Err(Refusal::Blocked.into());
    }
    let (request, current) = (call.request.as_request(), etag(&link));
    let mut tags =
        request.headers("if-match").flat_map(|list| list.split(|&byte| byte == b',')).peekable();
    if tags.peek().is_some()
        && !tags.map(<[u8]>::trim_ascii).any(|tag| tag == b"*" || tag == current.as_bytes())
    {
        return Err(
            Problem::new(412, "the link has changed since that ETag was read").at("If-Match")
        );
    }
    Ok(link)
}
