//! One short URL: creating, reading, editing and deleting it, and its redirect rules.

use serde_json::{Value, json};

use super::input::Input;
use super::problem::typed;
use super::view::{self, OUTPUT_FIELDS};
use crate::api::compat::{refuse_head, untrashed_link};
use crate::api::{Answer, ApiReply, Call};
use crate::http::Method;
use crate::link::fields::{IfExists, LinkInput, Patch, StoredFields};
use crate::link::{Link, QueryMerge};
use crate::service::{CreateOptions, Error, LinkName, RowLink};
use crate::store::ErrorKind;
use crate::wire::BatchOptions;
use crate::wire::shlink::{ShlinkRule, from_shlink, to_shlink};

/// Our names of fields, and Shlink's.
const NAMES: [(&str, &str); 7] = [
    ("url", "longUrl"),
    ("alias", "customSlug"),
    ("code_length", "shortCodeLength"),
    ("starts_at", "validSince"),
    ("expires_at", "validUntil"),
    ("max_clicks", "maxVisits"),
    ("rules", "redirectRules"),
];

fn in_shlinks_names(error: Error) -> Error {
    NAMES.iter().fold(error, |error, (ours, theirs)| error.renamed(ours, theirs))
}

/// Reads the fields that a create and an edit share. `forwards` is the default of `forwardQuery`.
fn settings(body: &mut Input, forwards: Option<bool>) -> Result<LinkInput, Error> {
    if body.get("crawlable")? == Some(true) {
        let cause =
            "has no counterpart here: robots.txt allows every link, unless the domain has its own";
        return Err(Error::field("crawlable", cause));
    }
    // Shlink itself has ignored it since its 4.0.
    body.get::<Value>("validateUrl")?;
    let forwards = body.get("forwardQuery")?.or(forwards);
    Ok(LinkInput {
        url: body.get("longUrl")?.into(),
        title: body.patch("title")?,
        tags: body.get("tags")?.into(),
        starts_at: body.time("validSince")?,
        expires_at: body.time("validUntil")?,
        max_clicks: body.patch("maxVisits")?,
        forward_query: forwards.into(),
        query_merge: (forwards == Some(true)).then_some(QueryMerge::Visitor).into(),
        ..LinkInput::default()
    })
}

pub(super) async fn create(call: &Call) -> Answer {
    let mut body = Input::of_body(call)?;
    let alias = match (body.get::<String>("pathPrefix")?, body.get::<String>("customSlug")?) {
        (Some(_), None) => {
            return Err(
                Error::field("pathPrefix", "has no counterpart here without a customSlug").into()
            );
        }
        (prefix, slug) => slug.map(|slug| prefix.unwrap_or_default() + &slug),
    };
    let input = LinkInput {
        code_length: body.get("shortCodeLength")?.filter(|_| alias.is_none()),
        if_exists: (body.get("findIfExists")? == Some(true)).then_some(IfExists::Reuse),
        domain: body.domain()?,
        alias: alias.clone(),
        ..settings(&mut body, Some(true))?
    };
    body.finish(&[])?;
    let domain = input.domain.clone();
    match store(call, input).await {
        Ok(link) => Ok(show(call, link).await),
        Err(error)
            if error.kind == ErrorKind::Conflict
                && error.field.as_deref() == Some("customSlug") =>
        {
            let more = json!({"customSlug": alias, "domain": domain});
            Ok(typed(400, ("non-unique-slug", "Invalid custom slug"), &error.detail, more))
        }
        Err(error) => Err(error.into()),
    }
}

/// The route for clients that can only send a `GET`.
pub(super) async fn shorten(call: &Call) -> Answer {
    refuse_head(call)?;
    let mut query = Input::of_query(call)?;
    let input = LinkInput { domain: query.domain()?, ..settings(&mut query, Some(true))? };
    let is_text = match query.get::<String>("format")?.as_deref() {
        None => call.header("accept").is_some_and(|it| it.starts_with(b"text/plain")),
        Some(format) => format == "txt",
    };
    query.finish(&["apiKey"])?;
    let link = store(call, input).await?;
    Ok(match is_text {
        true => ApiReply::bytes(200, "text/plain; charset=utf-8", call.short_url(&link).into()),
        false => show(call, link).await,
    })
}

/// As in Shlink, an admin's link may name a new domain. A batch adds that only for a valid link.
async fn store(call: &Call, input: LinkInput) -> Result<Link, Error> {
    let Call { shortener, caller, .. } = call;
    let made = match shortener.create(caller, input.clone(), CreateOptions::default()).await {
        Err(error) if error.field.as_deref() == Some("domain") && caller.principal.is_admin() => {
            let options = BatchOptions { create_domains: true, ..BatchOptions::default() };
            match shortener.batch(caller, [Ok(input)].into_iter(), options, None).await?.rows.pop()
            {
                Some(Ok((_, RowLink::Whole(link)))) => Ok(*link),
                Some(Err(cause)) => Err(cause),
                _ => Err(error),
            }
        }
        made => made.map(|it| it.link),
    };
    made.map_err(in_shlinks_names)
}

async fn show(call: &Call, link: Link) -> ApiReply {
    ApiReply::json(200, &view::short_urls(call, &[link]).await[0])
}

/// Serves the path of one short URL, or of its rules.
pub(super) async fn serve_one(call: &Call, method: Method, code: &str, of_rules: bool) -> Answer {
    let domain = Input::of_query(call)?.domain()?;
    let name = LinkName { domain: domain.as_deref(), code };
    let Call { shortener, caller, .. } = call;
    let edit = async |input| {
        untrashed_link(call, name).await?;
        shortener.edit(caller, name, input, |_| true).await.map_err(in_shlinks_names)
    };
    let answer = async {
        match (method, of_rules) {
            (Method::Get, false) => Ok(show(call, untrashed_link(call, name).await?).await),
            (Method::Patch, false) => {
                let mut body = Input::of_body(call)?;
                let input = settings(&mut body, None)?;
                if let Some(meta) = body.get::<Value>("meta")?
                    && meta != view::meta(&untrashed_link(call, name).await?)
                {
                    return Err(Error::field(
                        "meta",
                        "cannot be edited: give its fields beside it",
                    ));
                }
                body.finish(&OUTPUT_FIELDS)?;
                Ok(show(call, edit(input).await?).await)
            }
            (Method::Delete, false) => {
                untrashed_link(call, name).await?;
                shortener.delete(caller, name, |_| true).await.map(|_| ApiReply::empty(204))
            }
            (Method::Get, true) => show_rules(untrashed_link(call, name).await?),
            (Method::Post, true) => show_rules(edit(rules_input(call)?).await?),
            _ => Err(Error::invalid("Shlink's API has no route with this method and path")),
        }
    };
    match answer.await {
        Err(error) if error.kind == ErrorKind::NotFound => {
            let (kind, detail) = (("short-url-not-found", "Short URL not found"), &error.detail);
            Ok(typed(404, kind, detail, json!({"shortCode": code, "domain": domain})))
        }
        answer => Ok(answer?),
    }
}

fn rules_input(call: &Call) -> Result<LinkInput, Error> {
    let mut body = Input::of_body(call)?;
    let rules: Vec<ShlinkRule> = body.get("redirectRules")?.unwrap_or_default();
    body.finish(&["defaultLongUrl"])?;
    let rules = from_shlink(&rules).map_err(|cause| Error::field("redirectRules", cause))?;
    Ok(LinkInput { rules: Patch::Set(rules), ..LinkInput::default() })
}

fn show_rules(link: Link) -> Result<ApiReply, Error> {
    let StoredFields { url, rules, .. } = link.spec.into();
    let rules = to_shlink(&rules).map_err(|cause| Error::field("redirectRules", cause))?;
    Ok(ApiReply::json(200, &json!({"defaultLongUrl": url, "redirectRules": rules})))
}
