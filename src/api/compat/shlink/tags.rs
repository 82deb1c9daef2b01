//! Tags. Shlink stores them by themselves, and we only on links, so a change to one is a bulk change.

use serde_json::{Value, json};

use super::input::{Input, Paging};
use super::problem::typed;
use super::view::visits_summary;
use crate::api::{Answer, ApiReply, Call};
use crate::limits::{PAGE_MAX_TAGS, TAGS_MAX};
use crate::service::Error;
use crate::wire::{BulkInput, BulkResult, LinkFilter, LinkOrder, TagPage, TagView, Tags};

/// Tags with the same figure go by name.
type Figure = fn(&TagView) -> u64;
const ORDERS: [(&str, Figure); 3] =
    [("tag", |_| 0), ("shortUrlsCount", |it| it.links), ("visits", |it| it.clicks)];

pub(super) async fn list(call: &Call, with_stats: bool) -> Answer {
    let mut query = Input::of_query(call)?;
    let paging = Paging::of(&mut query, -1)?;
    let (figure, descending) = query.order(&ORDERS)?.unwrap_or((ORDERS[0].1, false));
    let wanted = query.get::<String>("searchTerm")?.unwrap_or_default().to_lowercase();
    let TagPage { mut tags, next_cursor } =
        call.shortener.tags(&call.caller, LinkFilter::default(), None, PAGE_MAX_TAGS).await?;
    if next_cursor.is_some() {
        return Err(Error::invalid(format_args!(
            "there are over {PAGE_MAX_TAGS} tags: list them with /api/v1/tags"
        ))
        .into());
    }
    tags.retain(|tag| tag.name.to_lowercase().contains(&wanted));
    tags.sort_by_key(figure);
    if descending {
        tags.reverse();
    }
    let show = |TagView { name, links, clicks }: &TagView| match with_stats {
        true => {
            json!({"tag": name, "shortUrlsCount": links, "visitsSummary": visits_summary(*clicks, 0)})
        }
        false => Value::from(&**name),
    };
    let page = tags.iter().skip(paging.skip() as usize).take(paging.take() as usize).map(show);
    Ok(ApiReply::json(200, &json!({"tags": paging.show(page.collect(), tags.len() as u64)})))
}

pub(super) async fn rename(call: &Call) -> Answer {
    let mut body = Input::of_body(call)?;
    let (old, new): (String, String) = (body.require("oldName")?, body.require("newName")?);
    body.finish(&[])?;
    if !is_used(call, &old).await? {
        return Ok(typed(
            404,
            ("tag-not-found", "Tag not found"),
            "no link has this tag",
            json!({"tag": old}),
        ));
    }
    if old == new {
        return Ok(ApiReply::empty(204));
    }
    if is_used(call, &new).await? {
        let more = json!({"oldName": old, "newName": new});
        return Ok(typed(
            409,
            ("tag-conflict", "Tag conflict"),
            "a link has the new tag already",
            more,
        ));
    }
    let replaced = replace(call, old, vec![new])
        .await
        .map_err(|error| error.renamed("add_tags", "newName"))?;
    Ok(refusal(&replaced).unwrap_or(ApiReply::empty(204)))
}

pub(super) async fn delete(call: &Call) -> Answer {
    let tags: Vec<String> = Input::of_query(call)?.require("tags")?;
    if tags.len() > TAGS_MAX {
        return Err(Error::field("tags", format_args!("can name at most {TAGS_MAX}")).into());
    }
    let mut refused = None;
    for tag in tags {
        let replaced = replace(call, tag, Vec::new())
            .await
            .map_err(|error| error.renamed("remove_tags", "tags"))?;
        refused = refused.or(refusal(&replaced));
    }
    Ok(refused.unwrap_or(ApiReply::empty(204)))
}

fn tagged(tag: &str) -> LinkFilter {
    LinkFilter { tag: Some(Tags::One(tag.into())), ..LinkFilter::default() }
}

async fn is_used(call: &Call, tag: &str) -> Result<bool, Error> {
    Ok(!call
        .shortener
        .list(&call.caller, (tagged(tag), LinkOrder::Created), None, 1)
        .await?
        .links
        .is_empty())
}

async fn replace(call: &Call, old: String, add_tags: Vec<String>) -> Result<BulkResult, Error> {
    let change = BulkInput {
        filter: tagged(&old),
        remove_tags: vec![old],
        add_tags,
        ..BulkInput::default()
    };
    call.shortener.bulk(&call.caller, change).await
}

fn refusal(BulkResult { refused, refusals, .. }: &BulkResult) -> Option<ApiReply> {
    let first = refusals.first()?;
    let detail =
        format!("{refused} of the links keep the tag, such as {}: {}", first.code, first.detail);
    Some(typed(403, ("forbidden-tag-operation", "Forbidden tag operation"), &detail, json!({})))
}
