//! Links in order of their IDs, at eight bytes each. A clone shares the pages until they change.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::link::LinkId;
use crate::store::log::{Position, Segments};
use crate::store::read_ahead::start_reading;
use crate::store::record::LinkRef;

const PAGE_BITS: u32 = 10;
const PAGE_MASK: u64 = (1 << PAGE_BITS) - 1;

/// The links whose IDs differ only in the low bits.
#[derive(Clone, Default, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct Page {
    /// Each packs the low bits of an ID and a position.
    words: Vec<u64>,
    /// The counts of the links that had a visit spent since their record was written.
    spent: BTreeMap<LinkId, u64>,
}

#[derive(Clone, Default, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct ById {
    pages: BTreeMap<u64, Arc<Page>>,
    len: u64,
}

impl ById {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn page_count(&self) -> usize {
        self.pages.len()
    }

    pub fn get(&self, id: LinkId) -> Option<Position> {
        let page = self.pages.get(&(id >> PAGE_BITS))?;
        Some(position_of(page.words[page.search(id).ok()?]))
    }

    pub fn link<'a>(&self, id: LinkId, segments: &'a Segments) -> Option<LinkRef<'a>> {
        let page = self.pages.get(&(id >> PAGE_BITS))?;
        page.link(page.words[page.search(id).ok()?], segments)
    }

    /// Returns a link's count of spent visits if it is newer than the link's record.
    pub fn spent(&self, id: LinkId) -> Option<u64> {
        self.pages.get(&(id >> PAGE_BITS))?.spent.get(&id).copied()
    }

    /// Sets the count of spent visits of a link that exists, until the link is put again.
    pub fn set_spent(&mut self, id: LinkId, visits: u64) {
        if let Some(page) = self.pages.get_mut(&(id >> PAGE_BITS)) {
            Arc::make_mut(page).spent.insert(id, visits);
        }
    }

    /// Adds or moves many links at once, as the copy-on-write check of a page costs the most.
    pub fn put_all(&mut self, links: &[(LinkId, Position)]) {
        for run in links.chunk_by(|one, next| one.0 >> PAGE_BITS == next.0 >> PAGE_BITS) {
            let page = Arc::make_mut(self.pages.entry(run[0].0 >> PAGE_BITS).or_default());
            for (id, position) in run {
                let word = (id & PAGE_MASK) << Position::BITS | position.0;
                match page.search(*id) {
                    Ok(index) => {
                        page.words[index] = word;
                        page.spent.remove(id);
                    }
                    Err(index) => {
                        page.words.insert(index, word);
                        self.len += 1;
                    }
                }
            }
        }
    }

    pub fn remove(&mut self, id: LinkId) {
        let Some(page) = self.pages.get_mut(&(id >> PAGE_BITS)) else { return };
        let Ok(index) = page.search(id) else { return };
        let Page { words, spent } = Arc::make_mut(page);
        spent.remove(&id);
        words.remove(index);
        self.len -= 1;
        if words.is_empty() {
            self.pages.remove(&(id >> PAGE_BITS));
        } else if words.len() < words.capacity() / 4 {
            words.shrink_to_fit();
        }
    }

    /// In rising order of ID.
    pub fn links<'a>(
        &'a self,
        segments: &'a Segments,
    ) -> impl DoubleEndedIterator<Item = LinkRef<'a>> {
        self.pages.values().flat_map(|page| page.links(segments))
    }

    /// Returns the last page that can hold an ID below `before`, with the lowest ID it can hold.
    pub fn page_before(&self, before: LinkId) -> Option<(LinkId, Arc<Page>)> {
        let (number, page) =
            self.pages.range(..=before.checked_sub(1)? >> PAGE_BITS).next_back()?;
        Some((number << PAGE_BITS, page.clone()))
    }
}

impl Page {
    pub fn links<'a>(
        &'a self,
        segments: &'a Segments,
    ) -> impl DoubleEndedIterator<Item = LinkRef<'a>> {
        start_reading(segments, self.words.iter().copied().map(position_of));
        self.words.iter().filter_map(|word| self.link(*word, segments))
    }

    fn link<'a>(&self, word: u64, segments: &'a Segments) -> Option<LinkRef<'a>> {
        let link = segments.code_record(position_of(word))?.link()?;
        Some(self.spent.get(&link.id()).map_or(link, |visits| link.with_spent(*visits)))
    }

    fn search(&self, id: LinkId) -> Result<usize, usize> {
        let low = id & PAGE_MASK;
        if self.words.last().is_none_or(|last| last >> Position::BITS < low) {
            return Err(self.words.len());
        }
        self.words.binary_search_by_key(&low, |word| word >> Position::BITS)
    }
}

/// The lowest ID that shares a page with `id`.
pub fn page_start(id: LinkId) -> LinkId {
    id & !PAGE_MASK
}

fn position_of(word: u64) -> Position {
    Position(word & ((1 << Position::BITS) - 1))
}
