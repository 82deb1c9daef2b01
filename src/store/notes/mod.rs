//! Notes: what the log keeps for a while beside the links. They are a link's earlier versions, the
//! feed of changes, and visitors' reports.
//!
//! All are bounded in the same way: by age, by link, by account and in all. The writer drops those
//! that are past a bound, the oldest first. A link's notes also go when it is deleted.

pub mod feed;

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64;

use super::StoreOptions;
use super::record::{CodeRecord, LinkRef};
use crate::limits::{
    HISTORY_PER_LINK_BYTES, REPORT_LIFE_SECS, REPORTS_MAX_BYTES, REPORTS_PER_LINK_BYTES,
    REPORTS_PER_SENDER_BYTES,
};
use crate::link::{Code, DomainId, Link, LinkId};
use crate::sys::clock::UnixSecs;

/// One owner's share of `--history-size`, and the feed's, as one part in so many.
const OWNER_PARTS: u64 = 16;
const FEED_PARTS: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A note is a replaced version, by its number. Its account is that version's owner.
    History,
    /// A note has the entries of one transaction, under a link ID that gives its place in the feed.
    Feed,
    /// A note's number and account stand for its sender. An empty one has been closed.
    Reports,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshDeserialize, BorshSerialize,
)]
pub struct NoteKey {
    pub id: LinkId,
    pub number: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    pub topic: Topic,
    pub key: NoteKey,
    /// When it was made.
    pub at: UnixSecs,
    /// Whose room it takes.
    pub account: u64,
    /// The link that it is about, unless it is in the feed.
    pub link: Option<(DomainId, Code)>,
    pub body: Vec<u8>,
}

/// What is kept of a topic, besides [`Topic::link_bytes`].
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub account_bytes: u64,
    /// Past this, the account that has the most loses its oldest note.
    pub total_bytes: u64,
}

impl Retention {
    pub fn keeps(self, at: UnixSecs, now: UnixSecs) -> bool {
        !self.age.is_zero() && now < at.saturating_add(self.age.as_secs())
    }
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::History, Self::Feed, Self::Reports];

    pub fn name(self) -> &'static str {
        ["history", "feed", "reports"][self as usize]
    }

    /// Returns how much one link may have. Its notes go with it, if there is such a bound.
    pub fn link_bytes(self) -> Option<u64> {
        match self {
            Self::History => Some(HISTORY_PER_LINK_BYTES),
            Self::Feed => None,
            Self::Reports => Some(REPORTS_PER_LINK_BYTES),
        }
    }

    pub fn retention(self, options: &StoreOptions) -> Retention {
        let (age, bytes) = (options.history, options.history_bytes);
        let (age, account_bytes, total_bytes) = match self {
            Self::History => (age, bytes / OWNER_PARTS, bytes),
            Self::Feed => (age, u64::MAX, bytes / FEED_PARTS),
            Self::Reports => {
                (Duration::from_secs(REPORT_LIFE_SECS), REPORTS_PER_SENDER_BYTES, REPORTS_MAX_BYTES)
            }
        };
        Retention { age, account_bytes, total_bytes }
    }
}

impl Note {
    /// Returns the record in a note of [`Topic::History`]. Its ID may be a provisional one.
    pub fn version_record(&self) -> Option<LinkRef<'_>> {
        CodeRecord::parse(&self.body)?.link()
    }

    /// Returns the version in a note of [`Topic::History`].
    pub fn version(&self) -> Option<Link> {
        Some(Link { id: self.key.id, ..self.version_record()?.to_link() })
    }
}

/// Only admins and the sign-on provider choose owners' names, so an unkeyed hash is safe.
pub(super) fn account_of_owner(owner: &str) -> u64 {
    xxh3_64(owner.as_bytes())
}
