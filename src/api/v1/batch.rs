//! Creates many links in one request.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::retry;
use crate::access::Allow;
use crate::api::json::parse_object;
use crate::api::{Answer, ApiReply, Call, Problem, Route};
use crate::http::Method;
use crate::limits::{BATCH_MAX_BYTES, BATCH_MAX_LINKS, BODY_MAX_BYTES};
use crate::link::fields::LinkInput;
use crate::link::{Code, DomainId};
use crate::service::{Action, Error, Lane, RowLink};
use crate::store::ErrorKind;
use crate::wire::{BatchOptions, BatchResult, BatchResults, NewLink, ResultLink};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Batch")]
struct BatchRequest<'a> {
    /// At most 10,000.
    #[serde(borrow, deserialize_with = "unparsed_rows")]
    #[schemars(with = "Vec<NewLink>")]
    links: Vec<&'a RawValue>,
    /// Answer as usual, but store nothing.
    #[serde(default)]
    dry_run: bool,
    /// Replace a link that has a row's alias, keeping its clicks.
    #[serde(default)]
    overwrite: bool,
    /// Answer 200, and store nothing, for a row that equals the link with its alias.
    #[serde(default)]
    skip_same: bool,
    /// A row edits the link that has its alias, as a `PATCH` would, and takes it out of the trash.
    /// That needs `overwrite`, unless the link is the caller's and has the row's `sync` name.
    #[serde(default)]
    merge: bool,
    /// Admin only: add the domains that rows name and the server does not know.
    #[serde(default)]
    create_domains: bool,
}

pub(super) fn routes() -> Vec<Route> {
    let route = Route::new(Method::Post, "/api/v1/batch", Allow::Writers, Lane::Slow, batch)
        .summary("createLinks", "Create many links")
        .header("Prefer", "`return=minimal` shows only each link's code and short URL")
        .body::<BatchRequest>()
        .returns::<BatchResults>(200, "Each row's result")
        .fails(409, "The Idempotency-Key had another body")
        .fails(429, "The key's rate allows not even one row");
    vec![Route { body_max_bytes: BATCH_MAX_BYTES, ..retry::declare(route) }]
}

async fn batch(call: Call) -> Answer {
    let BatchRequest { links, dry_run, overwrite, skip_same, merge, create_domains } =
        call.json()?;
    let options = BatchOptions { dry_run, overwrite, skip_same, merge, create_domains };
    let rows = (0..links.len()).map(|row| parse_row(links[row].get()));
    let outcome = call.shortener.batch(&call.caller, rows, options, retry::of(&call)).await?;

    let (shortener, view) = (&call.shortener, call.shortener.store.view());
    let minimal = |value| memchr::memmem::find(value, b"return=minimal").is_some();
    let minimal = call.header("prefer").is_some_and(minimal);
    let named = |domain: DomainId, code: Code| ResultLink::Minimal {
        short_url: shortener.short_url(view.catalog(), domain, &code),
        code: code.into_string(),
    };
    let result = |row: Result<_, Error>| match row.map_err(Problem::from) {
        Err(Problem { status, error, .. }) => {
            BatchResult { status, detail: Some(error.detail), updated: None, link: None }
        }
        Ok((action, link)) => BatchResult {
            status: if action == Some(Action::Create) { 201 } else { 200 },
            updated: (action == Some(Action::Overwrite)).then_some(true),
            link: match link {
                RowLink::Whole(link) if minimal => Some(named(link.domain, link.code)),
                RowLink::Whole(link) => {
                    Some(ResultLink::Whole(shortener.show(view.catalog(), *link).into()))
                }
                RowLink::Named(domain, code) => Some(named(domain, code)),
                RowLink::Missing => None,
            },
            detail: None,
        },
    };
    let results = BatchResults { results: outcome.rows.into_iter().map(result).collect() };
    Ok(retry::mark(ApiReply::json(200, &results), outcome.replayed))
}

fn parse_row(json: &str) -> Result<LinkInput, Error> {
    if json.len() > BODY_MAX_BYTES {
        let detail = format!("a row holds at most {BODY_MAX_BYTES} bytes");
        return Err(Error::new(ErrorKind::TooLarge, detail));
    }
    parse_object(json)
}

/// Splits a list into its rows without parsing them, so that a bad row fails alone. It keeps at most
/// one row past the limit, since millions of tiny ones would take more room than the body.
fn unparsed_rows<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<&'de RawValue>, D::Error> {
    struct Rows;

    impl<'de> Visitor<'de> for Rows {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a list of links")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut rows = Vec::new();
            while let Some(row) = list.next_element()? {
                if rows.len() <= BATCH_MAX_LINKS {
                    rows.push(row);
                }
            }
            Ok(rows)
        }
    }

    list.deserialize_seq(Rows)
}
