//! One day's clicks, counted by quarter of an hour, device, system, browser, country and referrer.
//! Each of these values but the referrers has a numbered *cell*.
//!
//! The encoding, in varints: the clicks; the number of cells in use; for each, its distance from
//! the previous one and its count; then, to the end, each referrer's name and count.

use std::cmp::Reverse;
use std::ops::Range;

use super::malformed;
use crate::analytics::batch::PackedClick;
use crate::analytics::{QUARTERS_PER_DAY, Result};
use crate::sys::varint;
use crate::visitor::{BROWSERS, Country, DEVICES, OTHER, SYSTEMS};

// The first cell of each dimension. This is part of the format, and leaves the lists room to grow.
pub const HUMANS: usize = 0;
pub const BOTS: usize = HUMANS + QUARTERS_PER_DAY;
pub const DEVICE: usize = BOTS + QUARTERS_PER_DAY;
pub const SYSTEM: usize = DEVICE + 16;
pub const BROWSER: usize = SYSTEM + 32;
pub const COUNTRY: usize = BROWSER + 96;
const CELLS: usize = 1024;

const _: () = assert!(DEVICE + DEVICES.len() <= SYSTEM && SYSTEM + SYSTEMS.len() <= BROWSER);
const _: () = assert!(BROWSER + BROWSERS.len() <= COUNTRY && COUNTRY + Country::COUNT <= CELLS);

/// How many referrers a day keeps by name. The smaller ones become `(other)`.
pub const LINK_REFERRERS_MAX: usize = 50;
pub const OWNER_REFERRERS_MAX: usize = 250;
/// How many referrers are held while summing, before the smaller half become `(other)`.
const WORKING_REFERRERS_MAX: usize = 32 * 1024;

/// Decoded counts, for summing. They take 8 KiB, so drain and reuse them.
pub struct DayCounts {
    clicks: u64,
    cells: Box<[u64; CELLS]>,
    /// A bit for each cell that may be above zero.
    used: [u64; CELLS / 64],
    /// Each referrer as a range of `names`, with its count. Names may repeat until `trim`.
    referrers: Vec<(Range<usize>, u64)>,
    names: Vec<u8>,
}

/// Returns the number of clicks in encoded counts, without decoding the rest.
pub fn clicks_in(mut encoded: &[u8]) -> u64 {
    varint::take(&mut encoded).unwrap_or(0)
}

/// Calls `each` with every cell in use and its count. Returns the referrers, still encoded.
pub fn read_cells(mut encoded: &[u8], mut each: impl FnMut(usize, u64)) -> Result<&[u8]> {
    let mut next = || varint::take(&mut encoded).ok_or_else(malformed);
    next()?;
    let mut cell = 0usize;
    for _ in 0..next()? {
        cell = cell.saturating_add(next()? as usize);
        if cell >= CELLS {
            return Err(malformed());
        }
        each(cell, next()?);
    }
    Ok(encoded)
}

impl DayCounts {
    pub fn new() -> Self {
        let (cells, used) = (Box::new([0; CELLS]), [0; CELLS / 64]);
        Self { clicks: 0, cells, used, referrers: Vec::new(), names: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.clicks == 0
    }

    pub fn cell(&self, cell: usize) -> u64 {
        self.cells[cell]
    }

    #[inline]
    fn bump(&mut self, cell: usize, count: u64) {
        self.cells[cell] += count;
        self.used[cell / 64] |= 1 << (cell % 64);
    }

    /// Counts a click in every dimension but the referrer.
    #[inline]
    pub fn add_click(&mut self, click: &PackedClick) {
        self.clicks += 1;
        if click.is_bot() {
            return self.bump(BOTS + click.quarter(), 1);
        }
        self.bump(HUMANS + click.quarter(), 1);
        self.bump(DEVICE + usize::from(click.device), 1);
        self.bump(SYSTEM + usize::from(click.system), 1);
        self.bump(BROWSER + usize::from(click.browser), 1);
        self.bump(COUNTRY + usize::from(click.country.0), 1);
    }

    pub fn add_referrer(&mut self, name: &[u8], count: u64) {
        if self.referrers.len() >= WORKING_REFERRERS_MAX {
            for (name, count) in self.take_referrers(WORKING_REFERRERS_MAX / 2) {
                self.push_referrer(name.as_bytes(), count);
            }
        }
        self.push_referrer(name, count);
    }

    fn push_referrer(&mut self, name: &[u8], count: u64) {
        self.referrers.push((self.names.len()..self.names.len() + name.len(), count));
        self.names.extend_from_slice(name);
    }

    pub fn add_encoded(&mut self, encoded: &[u8]) -> Result<()> {
        self.clicks += clicks_in(encoded);
        let mut rest = read_cells(encoded, |cell, count| self.bump(cell, count))?;
        while !rest.is_empty() {
            let name = varint::take_bytes(&mut rest).ok_or_else(malformed)?;
            self.add_referrer(name, varint::take(&mut rest).ok_or_else(malformed)?);
        }
        Ok(())
    }

    /// Subtracts clicks that were added earlier. The two sides may have folded different referrers
    /// into `(other)`, so what cannot be matched by name is taken from `(other)`, then from the
    /// smallest.
    pub fn subtract(&mut self, part: &mut DayCounts) {
        self.clicks = self.clicks.saturating_sub(part.clicks);
        for cell in set_bits(part.used) {
            self.cells[cell] = self.cells[cell].saturating_sub(part.cells[cell]);
        }
        let take = |count: &mut u64, wanted: u64| {
            let taken = wanted.min(*count);
            *count -= taken;
            wanted - taken
        };
        let mut mine = self.take_referrers(usize::MAX);
        mine.sort_by_key(|(name, count)| (name != OTHER, *count));
        let mut unmatched = 0;
        for (name, wanted) in part.take_referrers(usize::MAX) {
            let found = mine.iter_mut().find(|(mine, _)| *mine == name);
            unmatched += found.map_or(wanted, |(_, count)| take(count, wanted));
        }
        for (name, mut count) in mine {
            unmatched = take(&mut count, unmatched);
            if count > 0 {
                self.push_referrer(name.as_bytes(), count);
            }
        }
    }

    /// Sums repeated names, and folds all but the `max` largest into `(other)`.
    fn trim(&mut self, max: usize) {
        let names = &self.names;
        let name = |range: &Range<usize>| &names[range.clone()];
        // A stable sort, because it is fast on lists that are sorted already.
        self.referrers.sort_by(|a, b| name(&a.0).cmp(name(&b.0)));
        self.referrers.dedup_by(|next, kept| {
            let same = name(&next.0) == name(&kept.0);
            kept.1 += if same { next.1 } else { 0 };
            same
        });
        if self.referrers.len() > max {
            self.referrers.select_nth_unstable_by_key(max, |(range, count)| {
                (name(range) == OTHER.as_bytes(), Reverse(*count))
            });
            let folded = self.referrers.drain(max..).map(|(_, count)| count).sum();
            self.push_referrer(OTHER.as_bytes(), folded);
        }
    }

    /// Removes the referrers and returns the `max` largest, with `(other)` for the rest.
    pub fn take_referrers(&mut self, max: usize) -> Vec<(String, u64)> {
        self.trim(max);
        let names = std::mem::take(&mut self.names);
        let text = |range| String::from_utf8_lossy(&names[range]).into_owned();
        self.referrers.drain(..).map(|(range, count)| (text(range), count)).collect()
    }

    /// Replaces the contents of `out` with the encoded counts, and leaves `self` empty.
    pub fn drain_into(&mut self, out: &mut Vec<u8>, referrers_max: usize) {
        out.clear();
        varint::put(out, std::mem::take(&mut self.clicks));
        let used = std::mem::take(&mut self.used);
        varint::put(out, used.iter().map(|word| u64::from(word.count_ones())).sum());
        let mut last = 0;
        for cell in set_bits(used) {
            varint::put(out, (cell - last) as u64);
            varint::put(out, std::mem::take(&mut self.cells[cell]));
            last = cell;
        }
        self.trim(referrers_max);
        for (range, count) in self.referrers.drain(..) {
            varint::put_bytes(out, &self.names[range]);
            varint::put(out, count);
        }
        self.names.clear();
    }
}

fn set_bits(mut words: [u64; CELLS / 64]) -> impl Iterator<Item = usize> {
    let mut index = 0;
    std::iter::from_fn(move || {
        while *words.get(index)? == 0 {
            index += 1;
        }
        let bit = words[index].trailing_zeros() as usize;
        words[index] &= words[index] - 1;
        Some(index * 64 + bit)
    })
}
