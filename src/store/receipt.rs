//! What is remembered of a request with an idempotency key.
//!
//! A receipt holds no target, title or tag, so that deleting a link leaves none of them behind. The
//! retry brings the same body, from which the first answer can be built again.

use std::collections::HashMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::limits::{RECEIPT_DETAILS_MAX_BYTES, RECEIPT_LIFE_SECS};
use crate::link::{Code, DomainId, LinkId};
use crate::sys::clock::UnixSecs;

/// Identifies a request, so that its retry changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Idempotency {
    /// A hash of the caller and their `Idempotency-Key`.
    pub key: [u8; 16],
    /// A hash of the request.
    pub fingerprint: [u8; 16],
    pub account: Account,
}

/// Whose share of the room a receipt uses: a hash of an owner, or of an anonymous caller's address.
/// The receipts of version 0.1.0 name none, and have the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, BorshDeserialize, BorshSerialize)]
pub struct Account(pub(super) u64);

impl Account {
    pub fn new(hash: u64, is_anonymous: bool) -> Self {
        Self(hash << 1 | u64::from(is_anonymous))
    }

    fn is_anonymous(self) -> bool {
        self.0 & 1 == 1
    }

    /// Whether this account, which uses `own` of `room` while all use `all`, may add a receipt.
    ///
    /// It may while it uses less than is left, so it always leaves as much to others. Addresses are
    /// easy to come by, so each gets far less, and together they leave a quarter to the keys.
    pub(super) fn has_room(self, own: ReceiptUsage, all: ReceiptUsage, room: ReceiptUsage) -> bool {
        const ADDRESSES_PER_OWNER: u64 = 64;
        let fits = |own: u64, all: u64, room: u64| match self.is_anonymous() {
            true => own * ADDRESSES_PER_OWNER + all < room - room / 4,
            false => own + all < room,
        };
        fits(own.count, all.count, room.count) && fits(own.bytes, all.bytes, room.bytes)
    }
}

/// A number of receipts, and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReceiptUsage {
    pub count: u64,
    pub bytes: u64,
}

impl std::ops::Add for ReceiptUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count + other.count, bytes: self.bytes + other.bytes }
    }
}

/// What some receipts use, in all and by account.
#[derive(Clone, Default)]
pub struct ReceiptLedger {
    pub all: ReceiptUsage,
    by_account: HashMap<Account, ReceiptUsage>,
}

impl ReceiptLedger {
    pub fn of(&self, account: Account) -> ReceiptUsage {
        self.by_account.get(&account).copied().unwrap_or_default()
    }

    pub fn add(&mut self, account: Account, bytes: u64) {
        for usage in [&mut self.all, self.by_account.entry(account).or_default()] {
            *usage = *usage + ReceiptUsage { count: 1, bytes };
        }
    }

    pub fn remove(&mut self, account: Account, bytes: u64) {
        for usage in [&mut self.all, self.by_account.entry(account).or_default()] {
            *usage = ReceiptUsage { count: usage.count - 1, bytes: usage.bytes - bytes };
        }
        if self.of(account).count == 0 {
            self.by_account.remove(&account);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub request: Idempotency,
    /// The transaction's `now`.
    pub at: UnixSecs,
    pub rows: Vec<ReceiptRow>,
    /// Each row's place in the request, if these are only some of its rows.
    pub places: Vec<u32>,
}

impl Receipt {
    /// Returns a receipt with every row's status, and the reasons of the first refused rows.
    pub fn new(request: Idempotency, at: UnixSecs, rows: impl Iterator<Item = ReceiptRow>) -> Self {
        let mut detail_bytes = 0;
        let bounded = rows.map(|mut row| {
            if let ReceiptRow::Failed { detail, .. } = &mut row {
                detail_bytes += detail.len();
                if detail_bytes > RECEIPT_DETAILS_MAX_BYTES {
                    *detail = String::new();
                }
            }
            row
        });
        Self { request, at, rows: bounded.collect(), places: Vec::new() }
    }
}

/// The result of one change, as a receipt keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReceiptRow {
    /// `created` is false for a link that was reused or overwritten.
    Link { created: bool, id: LinkId, domain: DomainId, code: Code },
    /// A success with no link to name, such as a row that equals the stored link.
    Unchanged,
    /// `detail` is empty if the receipt had no room for it.
    Failed { kind: ErrorKind, detail: String },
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
