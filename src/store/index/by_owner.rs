//! Which pages of the index by ID have held a link of which owner, so that an owner's list takes
//! no longer for other owners' links. Entries stay until the next start: a stale one costs a look.

use std::collections::BTreeSet;

use super::by_id::page_start;
use crate::link::LinkId;

/// An owner's hash and a page's lowest ID.
type Entry = (u32, LinkId);

#[derive(Default)]
pub struct ByOwner {
    entries: BTreeSet<Entry>,
    /// Links come in runs of one owner, which this spares the search.
    latest: Option<Entry>,
}

impl ByOwner {
    #[inline]
    pub fn insert(&mut self, owner_hash: u32, id: LinkId) {
        let entry = (owner_hash, page_start(id));
        if self.latest.replace(entry) != Some(entry) {
            self.entries.insert(entry);
        }
    }

    /// The lowest ID of the owner's last page that can hold an ID below `before`.
    pub fn page_before(&self, owner_hash: u32, before: LinkId) -> Option<LinkId> {
        self.entries.range((owner_hash, 0)..(owner_hash, before)).next_back().map(|entry| entry.1)
    }
}
