//! Finds a numbered page of a long, unsorted sequence in a few passes, with little memory.
//!
//! Each pass keeps the smallest keys from a lower bound on, and a random sample. If those keys do not
//! reach the page, the sample gives the next pass a closer bound.

use std::collections::BinaryHeap;

/// How many keys before the page one pass can get past.
const LEAD_MAX: u64 = 8192;
const SAMPLE_MAX: usize = 4096;
/// Four standard deviations of a key's position in a full sample.
const SAMPLE_MARGIN: usize = 128;

/// The keys must all differ.
pub struct PageSelector<K> {
    skip: u64,
    take: usize,
    /// The page is thought to start between these two.
    from: Option<K>,
    to: Option<K>,
    /// How many keys of this pass were below `from`, and how many between the two.
    below: u64,
    between: u64,
    smallest: BinaryHeap<K>,
    sample: Vec<K>,
    random: fastrand::Rng,
}

impl<K: Ord + Clone> PageSelector<K> {
    pub fn new(skip: u64, take: usize, seed: u64) -> Self {
        let (from, to, below, between, smallest, sample) = Default::default();
        Self {
            skip,
            take,
            from,
            to,
            below,
            between,
            smallest,
            sample,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    fn capacity(&self) -> usize {
        self.take + self.skip.min(LEAD_MAX) as usize
    }

    pub fn offer(&mut self, key: K) {
        if self.from.as_ref().is_some_and(|from| key < *from) {
            self.below += 1;
            return;
        }
        if self.skip > LEAD_MAX && self.to.as_ref().is_none_or(|to| key < *to) {
            self.between += 1;
            if self.sample.len() < SAMPLE_MAX {
                self.sample.push(key.clone());
            } else if let Some(place) =
                self.sample.get_mut(self.random.u64(..self.between) as usize)
            {
                place.clone_from(&key);
            }
        }
        if self.smallest.len() < self.capacity() {
            self.smallest.push(key);
        } else if let Some(mut largest) = self.smallest.peek_mut().filter(|largest| key < **largest)
        {
            *largest = key;
        }
    }

    /// Returns the page, or `None` if all keys must be offered again. They may have changed meanwhile.
    pub fn end_pass(&mut self) -> Option<Vec<K>> {
        use std::mem::take;
        let (below, between) = (take(&mut self.below), take(&mut self.between));
        let (smallest, mut sample) = (take(&mut self.smallest), take(&mut self.sample));
        let Some(lead) = self.skip.checked_sub(below) else {
            self.to = self.from.take();
            return None;
        };
        if lead <= LEAD_MAX || smallest.len() < self.capacity() {
            return Some(
                smallest
                    .into_sorted_vec()
                    .into_iter()
                    .skip(lead as usize)
                    .take(self.take)
                    .collect(),
            );
        }
        if lead >= between {
            // With no upper bound, the page lies past the last key.
            let Some(to) = self.to.take() else { return Some(Vec::new()) };
            self.from = Some(to);
            return None;
        }
        sample.sort_unstable();
        let position = (u128::from(lead) * sample.len() as u128 / u128::from(between)) as usize;
        let at = |position: Option<usize>| sample.get(position?).cloned();
        self.from = at(position.checked_sub(SAMPLE_MARGIN)).or(self.from.take());
        self.to = at(Some(position + SAMPLE_MARGIN)).or(self.to.take());
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_page_is_the_one_that_sorting_gives_even_if_keys_come_and_go_between_passes() {
        let mut random = fastrand::Rng::with_seed(7);
        for (count, skip) in [
            (0, 0),
            (30, 20),
            (9000, 8999),
            (40_000, 8193),
            (200_000, 150_000),
            (50_000, 49_990),
            (50_000, 70_000),
        ] {
            for change in [0, -15_000, 15_000] {
                let mut keys = Vec::from_iter(20_000..20_000 + count);
                let (mut selector, mut passes) = (PageSelector::new(skip, 25, random.u64(..)), 0);
                let page = loop {
                    random.shuffle(&mut keys);
                    keys.iter().for_each(|key: &i64| selector.offer(*key));
                    passes += 1;
                    match selector.end_pass() {
                        Some(page) => break page,
                        None if passes == 1 => {
                            keys = Vec::from_iter(20_000 + change..20_000 + count)
                        }
                        None => assert!(passes < 5, "{count} {skip} {change}"),
                    }
                };
                keys.sort_unstable();
                assert_eq!(page, Vec::from_iter(keys.into_iter().skip(skip as usize).take(25)));
            }
        }
    }
}
