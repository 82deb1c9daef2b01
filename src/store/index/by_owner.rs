//! For each owner, the pages of the ID index that have held a link of theirs, so that a list can skip
//! other pages. Entries stay until the next rebuild; a stale one only costs reading a page.

use borsh::{BorshDeserialize, BorshSerialize};

use super::by_id::page_start;
use super::tree::TreeSet;
use crate::link::LinkId;

/// An owner's hash and a page's lowest ID.
type OwnerPage = (u32, LinkId);

#[derive(Clone, Default, BorshDeserialize, BorshSerialize)]
pub struct ByOwner {
    entries: TreeSet<OwnerPage>,
    /// The latest entry. Links come in runs of one owner, so this saves most searches.
    latest: Option<OwnerPage>,
}

impl ByOwner {
    #[inline]
    pub fn insert(&mut self, owner_hash: u32, id: LinkId) {
        let entry = (owner_hash, page_start(id));
        if self.latest.replace(entry) != Some(entry) {
            self.entries.insert(entry);
        }
    }

    /// Whether it has all that `rebuilt` has.
    pub fn covers(&self, rebuilt: &Self) -> bool {
        rebuilt.entries.iter().all(|entry| self.entries.contains(entry))
    }

    /// The lowest ID of the owner's last page that can hold an ID below `before`.
    pub fn page_before(&self, owner_hash: u32, before: LinkId) -> Option<LinkId> {
        self.entries.range((owner_hash, 0)..(owner_hash, before)).next_back().map(|entry| entry.1)
    }
}
