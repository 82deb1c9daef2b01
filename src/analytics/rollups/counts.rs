//! Clicks within one day, counted by quarter of an hour, device, system, browser, country, referrer
//! and target. Each of these values but the last two has a numbered *cell*.
//!
//! The encoding, in varints: the clicks; the number of cells in use; for each, its distance from
//! the previous one and its count; then each referrer's name and count. A link with rules goes on
//! with an empty name, and then each target's key and count.

use super::malformed;
use super::names::NamedCounts;
use crate::analytics::Result;
use crate::analytics::batch::PackedClick;
use crate::analytics::period::QUARTERS_PER_DAY;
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

/// How many referrers a link or an owner keeps by name for a period. The smaller ones become
/// `(other)`. With one limit for both, a link's names can nearly always be taken off its owner's.
const REFERRERS_MAX: usize = 250;
/// Version 0.1.0 kept only this many for a link.
const FIRST_REFERRERS_MAX: usize = 50;
/// More than one link's rules can have at once.
const TARGETS_MAX: usize = 2048;

/// Decoded counts, for summing. They take 8 KiB, so drain and reuse them.
pub struct Counts {
    clicks: u64,
    cells: Box<[u64; CELLS]>,
    /// A bit for each cell that may be above zero.
    used: [u64; CELLS / 64],
    pub referrers: NamedCounts,
    pub targets: NamedCounts,
}

/// Returns the number of clicks in encoded counts, without decoding the rest.
pub fn clicks_in(mut encoded: &[u8]) -> u64 {
    varint::take(&mut encoded).unwrap_or(0)
}

/// Calls `each` with every cell in use, in order, and its count. Returns the names, still encoded.
#[inline]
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

/// Calls `each` with the referrers, or targets, at the start of `names`. Returns those that follow.
#[inline]
fn read_names(mut names: &[u8], mut each: impl FnMut(&[u8], u64)) -> Result<&[u8]> {
    while !names.is_empty() {
        match varint::take_bytes(&mut names).ok_or_else(malformed)? {
            [] => break,
            name => each(name, varint::take(&mut names).ok_or_else(malformed)?),
        }
    }
    Ok(names)
}

impl Counts {
    pub fn new() -> Self {
        let (referrers, targets) = Default::default();
        Self { clicks: 0, cells: Box::new([0; CELLS]), used: [0; CELLS / 64], referrers, targets }
    }

    pub fn clicks(&self) -> u64 {
        self.clicks
    }

    pub fn cell(&self, cell: usize) -> u64 {
        self.cells[cell]
    }

    #[inline]
    pub fn bump(&mut self, cell: usize, count: u64) {
        self.cells[cell] += count;
        self.used[cell / 64] |= 1 << (cell % 64);
    }

    /// Counts a click in every cell. `hour` is its hour of the day.
    #[inline]
    pub fn add_click(&mut self, click: &PackedClick, hour: usize) {
        let [country, browser, system, device, quarter] = click.traits();
        self.clicks += 1;
        if click.is_bot() {
            return self.bump(BOTS + hour * 4 + quarter, 1);
        }
        self.bump(HUMANS + hour * 4 + quarter, 1);
        self.bump(DEVICE + device, 1);
        self.bump(SYSTEM + system, 1);
        self.bump(BROWSER + browser, 1);
        self.bump(COUNTRY + country, 1);
    }

    pub fn add_encoded(&mut self, encoded: &[u8]) -> Result<()> {
        self.clicks += clicks_in(encoded);
        let names = read_cells(encoded, |cell, count| self.bump(cell, count))?;
        self.add_names(names)
    }

    /// Adds what [`read_cells`] has returned.
    #[inline]
    pub fn add_names(&mut self, names: &[u8]) -> Result<()> {
        let targets = read_names(names, |name, count| self.referrers.add(name, count))?;
        read_names(targets, |key, count| self.targets.add(key, count)).map(drop)
    }

    /// Subtracts a link's counts that were added earlier. Returns false if the link has folded some of
    /// its referrers, which may then still be here by name.
    pub fn subtract_encoded(&mut self, encoded: &[u8]) -> Result<bool> {
        self.clicks = self.clicks.saturating_sub(clicks_in(encoded));
        let names = read_cells(encoded, |cell, count| {
            self.cells[cell] = self.cells[cell].saturating_sub(count);
        })?;
        let (mut named, mut has_other) = (0, false);
        read_names(names, |name, count| {
            (named, has_other) = (named + 1, has_other || name == OTHER.as_bytes());
            self.referrers.subtract(name, count);
        })?;
        for cell in set_bits(self.used).filter(|cell| self.cells[*cell] == 0) {
            self.used[cell / 64] &= !(1 << (cell % 64));
        }
        Ok(!has_other || named <= FIRST_REFERRERS_MAX)
    }

    pub fn may_have_folded(&self) -> bool {
        self.referrers.has_other() && self.referrers.iter().count() > FIRST_REFERRERS_MAX
    }

    /// Replaces the contents of `out` with the encoded counts, and leaves `self` empty.
    pub fn drain_into(&mut self, out: &mut Vec<u8>) {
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
        drain_names(&mut self.referrers, REFERRERS_MAX, out);
        if self.targets.iter().next().is_some() {
            varint::put_bytes(out, &[]);
            drain_names(&mut self.targets, TARGETS_MAX, out);
        }
    }

    /// Returns the encoded counts, or `None` if there are no clicks. Leaves `self` empty.
    pub fn take_encoded(&mut self) -> Option<Vec<u8>> {
        let (has_clicks, mut encoded) = (self.clicks > 0, Vec::new());
        self.drain_into(&mut encoded);
        has_clicks.then_some(encoded)
    }
}

#[inline]
fn drain_names(names: &mut NamedCounts, max: usize, out: &mut Vec<u8>) {
    names.trim(max);
    for (name, count) in names.iter() {
        varint::put_bytes(out, name);
        varint::put(out, count);
    }
    names.clear();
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
