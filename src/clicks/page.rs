//! The words of one page of click totals.

use crate::sys::memory::prefetch;

pub const PAGE_LINKS: usize = 512;
const ROW_LINKS: usize = u32::BITS as usize;
/// With this many, a list takes as much room as a word for every link.
const SPARSE_MAX: usize = PAGE_LINKS / 2;
const SPARSE_GROWTH: usize = 8;

/// A word is 0 for a link without a click. A shard has few of the links in each page, so a page lists
/// its words until it has many.
pub enum Words {
    /// In the order of their indexes.
    Sparse(Vec<(u16, u32)>),
    Dense(Box<[u32; PAGE_LINKS]>),
}

impl Words {
    pub fn get(&self, index: usize) -> u32 {
        match self {
            Self::Sparse(list) => search(list, index).map_or(0, |place| list[place].1),
            Self::Dense(words) => words[index],
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut u32 {
        if matches!(self, Self::Sparse(list) if list.len() == SPARSE_MAX) {
            self.make_dense();
        }
        match self {
            Self::Sparse(list) => {
                let place = search(list, index).unwrap_or_else(|place| {
                    list.reserve_exact(if list.len() == list.capacity() {
                        SPARSE_GROWTH
                    } else {
                        0
                    });
                    list.insert(place, (index as u16, 0));
                    place
                });
                &mut list[place].1
            }
            Self::Dense(words) => &mut words[index],
        }
    }

    #[cold]
    fn make_dense(&mut self) {
        *self = Self::Dense(Box::new(std::array::from_fn(|index| self.get(index))));
    }

    #[inline]
    pub fn prefetch(&self, index: usize) {
        match self {
            Self::Sparse(list) => {
                _ = list.get(index * list.len() / PAGE_LINKS).inspect(|it| prefetch(*it))
            }
            Self::Dense(words) => prefetch(&words[index]),
        }
    }

    /// Sets a word to 0, and returns what it was.
    pub fn take(&mut self, index: usize) -> u32 {
        match self {
            Self::Sparse(list) => search(list, index).map_or(0, |place| list.remove(place).1),
            Self::Dense(words) => std::mem::take(&mut words[index]),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Sparse(list) => list.is_empty(),
            Self::Dense(words) => words.iter().all(|word| *word == 0),
        }
    }

    /// Visits the words that are not 0, in order.
    pub fn visit(&self, mut visit: impl FnMut(usize, u32)) {
        match self {
            Self::Sparse(list) => {
                list.iter().filter(|it| it.1 != 0).for_each(|it| visit(it.0.into(), it.1))
            }
            Self::Dense(words) => {
                for (first, row) in (0..).step_by(ROW_LINKS).zip(words.as_chunks().0) {
                    indexes_where(row, u32::MAX).for_each(|index| visit(first + index, row[index]));
                }
            }
        }
    }

    /// Clears `mark` in the words that have it, and visits them in order.
    pub fn take_marked(&mut self, mark: u32, mut visit: impl FnMut(usize, u32)) {
        let mut take = |index: usize, word: &mut u32| {
            *word &= !mark;
            visit(index, *word);
        };
        match self {
            Self::Sparse(list) => list
                .iter_mut()
                .filter(|it| it.1 & mark != 0)
                .for_each(|it| take(it.0.into(), &mut it.1)),
            Self::Dense(words) => {
                for (first, row) in (0..).step_by(ROW_LINKS).zip(words.as_chunks_mut().0) {
                    indexes_where(row, mark).for_each(|index| take(first + index, &mut row[index]));
                }
            }
        }
    }
}

fn search(list: &[(u16, u32)], index: usize) -> Result<usize, usize> {
    list.binary_search_by_key(&(index as u16), |it| it.0)
}

/// Returns the indexes of the words that have any of `bits`. It builds a bit mask first, which avoids
/// an unpredictable branch for each word.
#[inline]
fn indexes_where(words: &[u32; ROW_LINKS], bits: u32) -> impl Iterator<Item = usize> + use<> {
    let mut marks =
        (0..ROW_LINKS).fold(0, |marks, at| marks | u32::from(words[at] & bits != 0) << at);
    std::iter::from_fn(move || {
        let index = (marks != 0).then(|| marks.trailing_zeros() as usize)?;
        marks &= marks - 1;
        Some(index)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_holds_the_same_words_in_either_form_and_takes_room_for_those_only() {
        let (mut words, mut expected) = (Words::Sparse(Vec::new()), [0; PAGE_LINKS]);
        let mut random = fastrand::Rng::with_seed(22);
        for step in 1..2_000 {
            let index = random.usize(..PAGE_LINKS);
            if step % 5 == 0 {
                assert_eq!(words.take(index), std::mem::take(&mut expected[index]));
            } else {
                (*words.get_mut(index), expected[index]) = (step << 1 | 1, step << 1);
                let mut marked = Vec::new();
                words.take_marked(1, |index, word| marked.push((index, word)));
                assert_eq!(marked, [(index, step << 1)]);
            }
            let mut seen = Vec::new();
            words.visit(|index, word| seen.push((index, word)));
            assert!(
                seen.iter().copied().eq(expected.into_iter().enumerate().filter(|it| it.1 != 0))
            );
            match &words {
                Words::Sparse(list) => assert!(list.capacity() <= seen.len() + 2 * SPARSE_GROWTH),
                Words::Dense(_) => assert!(step as usize > SPARSE_MAX),
            }
        }
        assert!(matches!(words, Words::Dense(_)));
    }
}
