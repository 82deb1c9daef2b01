//! What is remembered of a request with an idempotency key.
//!
//! A receipt holds no target, title or tag, so that deleting a link leaves none of them behind. The
//! retry brings the same body, from which the first answer can be built again.

use super::{Idempotency, Outcome};
use crate::limits::RECEIPT_LIFE_SECS;
use crate::link::{Code, DomainId, Link, LinkId};
use crate::sys::clock::UnixSecs;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub request: Idempotency,
    /// The transaction's `now`.
    pub at: UnixSecs,
    pub rows: Vec<ReceiptRow>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReceiptRow {
    /// `status` is 201 for a link that was made, and 200 for one reused or overwritten.
    Link {
        status: u16,
        id: LinkId,
        domain: DomainId,
        code: Code,
    },
    Other {
        status: u16,
        detail: String,
    },
}

impl Receipt {
    pub(super) fn new(request: Idempotency, at: UnixSecs, outcomes: &[Outcome]) -> Self {
        Self { request, at, rows: outcomes.iter().map(ReceiptRow::of).collect() }
    }
}

pub(super) fn is_honoured(at: UnixSecs, now: UnixSecs) -> bool {
    now <= at.saturating_add(RECEIPT_LIFE_SECS)
}

impl ReceiptRow {
    fn of(outcome: &Outcome) -> Self {
        let of_link = |status, link: &Link| Self::Link {
            status,
            id: link.id,
            domain: link.domain,
            code: link.code.clone(),
        };
        match outcome {
            Outcome::Created(link) => of_link(201, link),
            Outcome::Reused(link) | Outcome::Replaced(link) => of_link(200, link),
            Outcome::Refused(why) => Self::Other { status: why.status(), detail: why.to_string() },
            Outcome::Domain { .. } | Outcome::Done => {
                Self::Other { status: 200, detail: String::new() }
            }
        }
    }
}
