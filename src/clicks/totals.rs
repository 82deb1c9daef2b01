//! One total for each link, in pages of consecutive IDs, with a mark on those that changed.

use rustc_hash::{FxHashMap, FxHashSet};

pub use super::page::PAGE_LINKS;
use super::page::Words;
use crate::link::LinkId;

/// Marks a changed total. It shares the total's word, so that a click touches one cache line.
const CHANGED: u32 = 1 << 31;
/// Stands for a total that does not fit in its word, and is in [`LargeTotals`].
const LARGE: u32 = CHANGED - 1;
/// How many clicks have their totals prefetched together.
const GROUP_CLICKS: usize = 32;

struct TotalsPage {
    words: Words,
    changed: bool,
}

/// The totals of the links whose word says [`LARGE`].
#[derive(Default)]
struct LargeTotals(FxHashMap<LinkId, u64>);

/// Every link's total. A page exists only while one of its links has a click.
#[derive(Default)]
pub struct ClickTotals {
    pages: FxHashMap<u64, TotalsPage>,
    large: LargeTotals,
    changed_pages: Vec<u64>,
    /// Pages not yet sent to the cluster, besides `changed_pages`. `None` outside a cluster.
    unsent_pages: Option<FxHashSet<u64>>,
    clicked_links: u64,
}

impl ClickTotals {
    pub fn get(&self, id: LinkId) -> u64 {
        let (number, index) = page_and_index(id);
        self.pages.get(&number).map_or(0, |page| self.large.total(id, page.words.get(index)))
    }

    /// Returns how many links have a click.
    pub fn clicked_links(&self) -> u64 {
        self.clicked_links
    }

    #[inline]
    pub fn add(&mut self, id: LinkId, clicks: u64) {
        let (number, index) = page_and_index(id);
        let page = self.pages.entry(number).or_insert_with(TotalsPage::new);
        if !std::mem::replace(&mut page.changed, true) {
            self.changed_pages.push(number);
        }
        let word = page.words.get_mut(index);
        self.clicked_links += u64::from(*word == 0);
        *word = self.large.word(id, self.large.total(id, *word) + clicks) | CHANGED;
    }

    /// Adds one click for each ID.
    pub fn add_each(&mut self, ids: &[LinkId]) {
        for group in ids.chunks(GROUP_CLICKS) {
            for (number, index) in group.iter().copied().map(page_and_index) {
                self.pages.get(&number).inspect(|page| page.words.prefetch(index));
            }
            group.iter().for_each(|id| self.add(*id, 1));
        }
    }

    /// Loads a total from disk, unless a larger one is known: totals only rise, so that one is
    /// newer.
    pub fn raise(&mut self, id: LinkId, total: u64) {
        let (number, index) = page_and_index(id);
        let word = self.pages.entry(number).or_insert_with(TotalsPage::new).words.get_mut(index);
        self.clicked_links += u64::from(*word == 0 && total > 0);
        *word = self.large.word(id, total.max(self.large.total(id, *word))) | *word & CHANGED;
    }

    pub fn remove(&mut self, id: LinkId) {
        let (number, index) = page_and_index(id);
        let Some(page) = self.pages.get_mut(&number) else { return };
        self.unsent_pages.iter_mut().for_each(|unsent| unsent.extend([number]));
        self.clicked_links -= u64::from(page.words.take(index) > 0);
        self.large.0.remove(&id);
        if page.words.is_empty() {
            self.pages.remove(&number);
        }
    }

    /// Returns the numbers of all pages, in order.
    pub fn pages(&self) -> Vec<u64> {
        sorted(self.pages.keys().copied().collect())
    }

    /// Returns the changed pages' numbers, in order. Pass each to [`ClickTotals::take_changed`].
    pub fn take_changed_pages(&mut self) -> Vec<u64> {
        self.unsent_pages.iter_mut().for_each(|unsent| unsent.extend(&self.changed_pages));
        sorted(std::mem::take(&mut self.changed_pages))
    }

    /// Returns the numbers of the pages that may have changed since the last call, or of `all`
    /// pages.
    pub fn take_unsent_pages(&mut self, all: bool) -> Vec<u64> {
        let mut unsent = self.unsent_pages.replace(FxHashSet::default()).unwrap_or_default();
        unsent.extend(&self.changed_pages);
        if all {
            unsent.extend(self.pages.keys());
        }
        sorted(unsent.into_iter().collect())
    }

    /// Visits a page's totals by rising ID.
    pub fn visit_page(&self, number: u64, mut visit: impl FnMut(LinkId, u64)) {
        let Some(page) = self.pages.get(&number) else { return };
        page.words.visit(|index, word| {
            let id = number * PAGE_LINKS as u64 + index as u64;
            visit(id, self.large.total(id, word));
        });
    }

    /// Visits a page's changed totals by rising ID, and clears their marks.
    pub fn take_changed(&mut self, number: u64, mut visit: impl FnMut(LinkId, u64)) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        page.changed = false;
        page.words.take_marked(CHANGED, |index, word| {
            let id = number * PAGE_LINKS as u64 + index as u64;
            visit(id, self.large.total(id, word));
        });
    }
}

impl TotalsPage {
    fn new() -> Self {
        Self { words: Words::Sparse(Vec::new()), changed: false }
    }
}

impl LargeTotals {
    #[inline]
    fn total(&self, id: LinkId, word: u32) -> u64 {
        match word & !CHANGED {
            LARGE => self.0[&id],
            small => small.into(),
        }
    }

    #[inline]
    fn word(&mut self, id: LinkId, total: u64) -> u32 {
        if total >= LARGE.into() {
            self.0.insert(id, total);
        }
        total.min(LARGE.into()) as u32
    }
}

fn page_and_index(id: LinkId) -> (u64, usize) {
    (id / PAGE_LINKS as u64, id as usize % PAGE_LINKS)
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_stays_exact_as_it_outgrows_its_word() {
        let (mut totals, start) = (ClickTotals::default(), u64::from(LARGE) - 2);
        totals.raise(7, start);
        totals.raise(9, 1 << 40);
        for clicks in 1..5 {
            totals.add(7, 1);
            let mut changed = Vec::new();
            totals.take_changed(0, |id, total| changed.push((id, total)));
            assert_eq!(changed, [(7, start + clicks)]);
        }
        let mut all = Vec::new();
        totals.visit_page(0, |id, total| all.push((id, total)));
        assert_eq!(all, [(7, start + 4), (9, 1 << 40)]);
        totals.remove(9);
        assert_eq!((totals.get(9), totals.clicked_links()), (0, 1));
    }
}
