//! What is remembered of a request with an idempotency key.
//!
//! A receipt holds no target, title or tag, so that deleting a link leaves none of them behind. The
//! retry brings the same body, from which the first answer can be built again.

use crate::limits::RECEIPT_LIFE_SECS;
use crate::link::{Code, DomainId, LinkId};
use crate::sys::clock::UnixSecs;

/// Identifies a request, so that its retry changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Idempotency {
    /// A hash of the caller and their `Idempotency-Key`.
    pub key: [u8; 16],
    /// A hash of the request.
    pub fingerprint: [u8; 16],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub request: Idempotency,
    /// The transaction's `now`.
    pub at: UnixSecs,
    pub rows: Vec<ReceiptRow>,
}

/// The result of one change, as a receipt keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReceiptRow {
    /// `created` is false for a link that was reused or overwritten.
    Link {
        created: bool,
        id: LinkId,
        domain: DomainId,
        code: Code,
    },
    /// A success with no link to name, such as a row that equals the stored link.
    Unchanged,
    Failed {
        kind: ErrorKind,
        detail: String,
    },
}

/// The class of a failure, from which an API picks its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Invalid,
    Forbidden,
    NotFound,
    Conflict,
    /// The caller's version is no longer the current one.
    Stale,
    TooLarge,
    RateLimited,
    Unavailable,
}

pub(super) fn is_unexpired(at: UnixSecs, now: UnixSecs) -> bool {
    now <= at.saturating_add(RECEIPT_LIFE_SECS)
}
