//! Links in order of their IDs, at eight bytes each. A clone shares the pages until they change.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::link::LinkId;
use crate::store::log::Position;

const PAGE_BITS: u32 = 10;
const PAGE_MASK: u64 = (1 << PAGE_BITS) - 1;

/// The links whose IDs differ only in the low bits. Each word packs those bits and a position.
#[derive(Clone, Default)]
pub struct Page(Vec<u64>);

#[derive(Clone, Default)]
pub struct ById {
    pages: BTreeMap<u64, Arc<Page>>,
    len: u64,
}

impl ById {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn get(&self, id: LinkId) -> Option<Position> {
        let page = self.pages.get(&(id >> PAGE_BITS))?;
        Some(position_of(page.0[page.search(id).ok()?]))
    }

    /// Adds or moves many links at once, as the copy-on-write check of a page costs the most.
    pub fn put_all(&mut self, links: &[(LinkId, Position)]) {
        for run in links.chunk_by(|one, next| one.0 >> PAGE_BITS == next.0 >> PAGE_BITS) {
            let page = Arc::make_mut(self.pages.entry(run[0].0 >> PAGE_BITS).or_default());
            for (id, position) in run {
                let word = (id & PAGE_MASK) << Position::BITS | position.0;
                match page.search(*id) {
                    Ok(index) => page.0[index] = word,
                    Err(index) => {
                        page.0.insert(index, word);
                        self.len += 1;
                    }
                }
            }
        }
    }

    pub fn remove(&mut self, id: LinkId) {
        let Some(page) = self.pages.get_mut(&(id >> PAGE_BITS)) else { return };
        let Ok(index) = page.search(id) else { return };
        let words = &mut Arc::make_mut(page).0;
        words.remove(index);
        self.len -= 1;
        if words.is_empty() {
            self.pages.remove(&(id >> PAGE_BITS));
        } else if words.len() < words.capacity() / 4 {
            words.shrink_to_fit();
        }
    }

    /// In rising order of ID.
    pub fn positions(&self) -> impl DoubleEndedIterator<Item = Position> {
        self.pages.values().flat_map(|page| page.positions())
    }

    /// Returns the last page that can hold an ID below `before`, with the lowest ID it can hold.
    pub fn page_before(&self, before: LinkId) -> Option<(LinkId, Arc<Page>)> {
        let (number, page) =
            self.pages.range(..=before.checked_sub(1)? >> PAGE_BITS).next_back()?;
        Some((number << PAGE_BITS, page.clone()))
    }
}

impl Page {
    pub fn positions(&self) -> impl DoubleEndedIterator<Item = Position> {
        self.0.iter().copied().map(position_of)
    }

    fn search(&self, id: LinkId) -> Result<usize, usize> {
        let low = id & PAGE_MASK;
        if self.0.last().is_none_or(|last| last >> Position::BITS < low) {
            return Err(self.0.len());
        }
        self.0.binary_search_by_key(&low, |word| word >> Position::BITS)
    }
}

/// The lowest ID that shares a page with `id`.
pub fn page_start(id: LinkId) -> LinkId {
    id & !PAGE_MASK
}

fn position_of(word: u64) -> Position {
    Position(word & ((1 << Position::BITS) - 1))
}
