//! One total for each link, in pages of consecutive IDs, with a mark on those that changed.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::LinkId;
use crate::store::memory::prefetch;

pub const PAGE_LINKS: usize = 512;

/// In the same word as the total, so that a click touches one cache line.
const CHANGED: u64 = 1 << 63;
/// How many clicks have their totals prefetched together.
const GROUP_CLICKS: usize = 32;

struct Page {
    totals: Box<[u64; PAGE_LINKS]>,
    changed: bool,
}

/// A page exists only while one of its links has a click.
#[derive(Default)]
pub struct Totals {
    pages: FxHashMap<u64, Page>,
    changed_pages: Vec<u64>,
    /// Pages whose changes a cluster has yet to hear of, besides `changed_pages`.
    unsent_pages: Option<FxHashSet<u64>>,
    clicked_links: u64,
}

impl Totals {
    pub fn get(&self, id: LinkId) -> u64 {
        let (number, index) = place(id);
        self.pages.get(&number).map_or(0, |page| page.totals[index] & !CHANGED)
    }

    /// How many links have a click.
    pub fn clicked_links(&self) -> u64 {
        self.clicked_links
    }

    #[inline]
    pub fn add(&mut self, id: LinkId, clicks: u64) {
        let (number, index) = place(id);
        let page = self.pages.entry(number).or_insert_with(Page::new);
        if !std::mem::replace(&mut page.changed, true) {
            self.changed_pages.push(number);
        }
        self.clicked_links += u64::from(page.totals[index] == 0);
        page.totals[index] = (page.totals[index] + clicks) | CHANGED;
    }

    /// Adds one click for each ID.
    pub fn add_each(&mut self, ids: &[LinkId]) {
        for group in ids.chunks(GROUP_CLICKS) {
            for (number, index) in group.iter().copied().map(place) {
                self.pages.get(&number).inspect(|page| prefetch(&page.totals[index]));
            }
            group.iter().for_each(|id| self.add(*id, 1));
        }
    }

    /// Takes in a total that is already on disk. Totals only rise, so the largest is the latest.
    pub fn raise(&mut self, id: LinkId, total: u64) {
        let (number, index) = place(id);
        let known = &mut self.pages.entry(number).or_insert_with(Page::new).totals[index];
        self.clicked_links += u64::from(*known == 0 && total > 0);
        *known = total.max(*known);
    }

    pub fn remove(&mut self, id: LinkId) {
        let (number, index) = place(id);
        let Some(page) = self.pages.get_mut(&number) else { return };
        self.unsent_pages.iter_mut().for_each(|unsent| unsent.extend([number]));
        self.clicked_links -= u64::from(std::mem::take(&mut page.totals[index]) > 0);
        if page.totals.iter().all(|total| *total == 0) {
            self.pages.remove(&number);
        }
    }

    /// The numbers of all pages, rising.
    pub fn pages(&self) -> Vec<u64> {
        sorted(self.pages.keys().copied().collect())
    }

    /// The numbers of the pages with a change, rising. Each must then go to [`Totals::take_changed`].
    pub fn take_changed_pages(&mut self) -> Vec<u64> {
        self.unsent_pages.iter_mut().for_each(|unsent| unsent.extend(&self.changed_pages));
        sorted(std::mem::take(&mut self.changed_pages))
    }

    /// The numbers of the pages that may have changed since the last call, or with `all` of all.
    pub fn take_unsent_pages(&mut self, all: bool) -> Vec<u64> {
        let mut unsent = self.unsent_pages.replace(FxHashSet::default()).unwrap_or_default();
        unsent.extend(&self.changed_pages);
        if all {
            unsent.extend(self.pages.keys());
        }
        sorted(unsent.into_iter().collect())
    }

    /// A page's totals, by rising ID.
    pub fn page(&self, number: u64) -> impl Iterator<Item = (LinkId, u64)> {
        let totals = self
            .pages
            .get(&number)
            .into_iter()
            .flat_map(|page| page.totals.iter().map(|word| word & !CHANGED));
        (number * PAGE_LINKS as u64..).zip(totals).filter(|(_, total)| *total > 0)
    }

    /// Visits a page's changed totals by rising ID, and clears their marks.
    pub fn take_changed(&mut self, number: u64, mut visit: impl FnMut(LinkId, u64)) {
        let Some(page) = self.pages.get_mut(&number) else { return };
        page.changed = false;
        for (first, words) in
            (number * PAGE_LINKS as u64..).step_by(64).zip(page.totals.chunks_mut(64))
        {
            // Gathering the marks first spares a branch for each total that no CPU could predict.
            let mut marks = words.iter().rev().fold(0, |marks, word| marks << 1 | word >> 63);
            while marks != 0 {
                let index = marks.trailing_zeros() as usize;
                marks &= marks - 1;
                words[index] &= !CHANGED;
                visit(first + index as u64, words[index]);
            }
        }
    }
}

impl Page {
    fn new() -> Self {
        Self { totals: Box::new([0; _]), changed: false }
    }
}

fn place(id: LinkId) -> (u64, usize) {
    (id / PAGE_LINKS as u64, id as usize % PAGE_LINKS)
}

fn sorted(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}
