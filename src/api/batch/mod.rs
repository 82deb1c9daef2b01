//! Creating many links with one sync. Each row succeeds or fails alone.

mod plan;
mod rows;
mod same;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use self::plan::Planner;
use super::call::parse_object;
use super::fields::NewLink;
use super::problem::status_of;
use super::{Allow, Answer, Call, Lane, LinkView, Problem, Reply, Route};
use crate::http::Method;
use crate::limits::{BATCH_MAX_BYTES, BATCH_MAX_LINKS};
use crate::link::{Code, DomainId, Link};
use crate::service::create::Quota;
use crate::service::{audit, idempotency};
use crate::store::{Catalog, Committed, Idempotency, Outcome, Receipt, ReceiptRow, Transaction};

/// Percent-encoding can treble a target, so no batch has more.
const REPLAYED_TARGETS_MAX_BYTES: usize = 3 * BATCH_MAX_BYTES;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Batch<'a> {
    /// At most 10,000.
    #[serde(borrow, deserialize_with = "rows::deserialize")]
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
    /// Admin only: add the domains that rows name and the server does not know.
    #[serde(default)]
    create_domains: bool,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "BatchResults")]
struct Results<'a> {
    /// One for each row, in order.
    results: Vec<RowView<'a>>,
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "BatchResult")]
struct RowView<'a> {
    /// What creating this link alone would have answered.
    status: u16,
    /// True if the row overwrote a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    updated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Shown<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Shown<'a> {
    Whole(Box<LinkView>),
    /// With `Prefer: return=minimal`.
    Minimal {
        code: &'a str,
        short_url: String,
    },
}

/// How a row ended.
enum Row {
    Link {
        status: u16,
        link: Box<Link>,
    },
    Overwrote(Box<Link>),
    Named {
        status: u16,
        domain: DomainId,
        code: Code,
    },
    /// A failure, or a success that has no link to show.
    Other {
        status: u16,
        detail: String,
    },
}

pub(crate) fn routes() -> Vec<Route> {
    let route = Route::new(Method::Post, "/api/v1/batch", Allow::Writers, Lane::Slow, batch)
        .summary("createLinks", "Create many links")
        .parameter::<String>(
            "header",
            "Prefer",
            false,
            "`return=minimal` shows only each link's code and short URL",
        )
        .body::<Batch>()
        .returns::<Results>(200, "Each row's result")
        .fails(409, "The Idempotency-Key had another body")
        .fails(429, "The key's rate allows not even one row");
    vec![Route { body_max_bytes: BATCH_MAX_BYTES, ..idempotency::declare(route) }]
}

fn batch(call: &Call) -> Answer {
    let batch: Batch = call.json()?;
    if batch.links.len() > BATCH_MAX_LINKS {
        return Err(Problem::new(
            413,
            format_args!("a batch holds at most {BATCH_MAX_LINKS} links"),
        )
        .at("links"));
    }
    // A dry run changes nothing, so it leaves its key free for the real one.
    let idempotency = idempotency::of(call)?.filter(|_| !batch.dry_run);
    if let Some(receipt) = idempotency::receipt(call, idempotency) {
        return replay(call, &batch, idempotency, receipt);
    }
    let quota = Quota::of(call).filter(|_| !batch.dry_run);
    quota.as_ref().map_or(Ok(()), Quota::peek)?;
    let (changes, alone) = Planner::new(call, &batch, quota).plan()?;
    let transaction = Transaction { changes, now: call.now, dry_run: batch.dry_run, idempotency };
    let committed = call.app.store.commit(transaction)?;
    drop(alone);
    match committed {
        Committed::Replayed(receipt) => replay(call, &batch, idempotency, receipt),
        Committed::Decided(outcomes) => {
            let rows: Vec<_> = outcomes.into_iter().map(Row::from).collect();
            if !batch.dry_run {
                audit_rows(call, &rows);
            }
            Ok(reply(call, &batch, rows))
        }
    }
}

fn replay(
    call: &Call,
    batch: &Batch<'_>,
    idempotency: Option<Idempotency>,
    receipt: Receipt,
) -> Answer {
    let (at, rows) = idempotency::rows(idempotency, receipt)?;
    let mut bytes = 0;
    let recall = |(row, json): (ReceiptRow, &&RawValue)| {
        match idempotency::recall(call, row, at, || parse_object(json.get())) {
            Ok((status, link)) => {
                // Edits since then can have made the targets far longer than the request.
                bytes += link.spec.target.as_bytes().len();
                match bytes > REPLAYED_TARGETS_MAX_BYTES {
                    true => Row::Named { status, domain: link.domain, code: link.code },
                    false => Row::Link { status, link: Box::new(link) },
                }
            }
            Err(Problem { status, detail, .. }) => Row::Other { status, detail },
        }
    };
    let rows = rows.into_iter().zip(&batch.links).map(recall).collect();
    Ok(reply(call, batch, rows).header("Idempotent-Replayed", "true"))
}

impl From<Outcome> for Row {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Created(link) => Self::Link { status: 201, link },
            Outcome::Reused(link) => Self::Link { status: 200, link },
            Outcome::Replaced(link) => Self::Overwrote(link),
            Outcome::Skipped(_) | Outcome::Refused(_) => match outcome.receipt_row() {
                ReceiptRow::Link { .. } => Self::Other { status: 201, detail: String::new() },
                ReceiptRow::Unchanged => Self::Other { status: 200, detail: String::new() },
                ReceiptRow::Failed { kind, detail } => {
                    Self::Other { status: status_of(kind), detail }
                }
            },
            Outcome::Domain { .. } | Outcome::Done => unreachable!("a batch only creates links"),
        }
    }
}

fn audit_rows(call: &Call, rows: &[Row]) {
    let created = rows.iter().filter_map(|row| match row {
        Row::Link { status: 201, link } => Some(&**link),
        _ => None,
    });
    audit::links(call, "create", created);
    let overwritten = rows.iter().filter_map(|row| match row {
        Row::Overwrote(link) => Some(&**link),
        _ => None,
    });
    audit::links(call, "overwrite", overwritten);
}

fn reply(call: &Call, batch: &Batch<'_>, mut rows: Vec<Row>) -> Reply {
    let view = call.app.store.view();
    // The store keeps only the status of a skipped row, so its link is looked up again.
    for (row, json) in rows.iter_mut().zip(&batch.links) {
        if matches!(row, Row::Other { status: 200, .. })
            && let Some(link) = same::link_of(call, &view, json.get())
        {
            *row = Row::Link { status: 200, link: Box::new(link) };
        }
    }
    let minimal = call
        .header("prefer")
        .is_some_and(|value| memchr::memmem::find(value, b"return=minimal").is_some());
    let results = rows.iter().map(|row| row_view(call, view.catalog(), row, minimal)).collect();
    Reply::json(200, &Results { results })
}

fn row_view<'a>(call: &Call, catalog: &'a Catalog, row: &'a Row, minimal: bool) -> RowView<'a> {
    let named = |domain, code: &'a Code| Shown::Minimal {
        code: code.as_str(),
        short_url: call.app.short_url_in(catalog, domain, code),
    };
    let shown = |link: &'a Link| {
        Some(if minimal {
            named(link.domain, &link.code)
        } else {
            Shown::Whole(Box::new(crate::api::view::link_view(&call.app, catalog, link)))
        })
    };
    match row {
        Row::Link { status, link } => {
            RowView { status: *status, link: shown(link), ..RowView::default() }
        }
        Row::Named { status, domain, code } => {
            RowView { status: *status, link: Some(named(*domain, code)), ..RowView::default() }
        }
        Row::Overwrote(link) => {
            RowView { status: 200, updated: Some(true), link: shown(link), detail: None }
        }
        Row::Other { status, detail } => RowView {
            status: *status,
            detail: (*status >= 400).then_some(detail),
            ..RowView::default()
        },
    }
}
