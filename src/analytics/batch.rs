//! Classified clicks on their way from the collector to the rollups.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroU64;
use std::sync::Arc;

use super::period::{HOUR_SECS, QUARTER_SECS};
use crate::visitor::{Agent, AgentKind, Country};

/// Larger batches sum more clicks into each record, at 16 bytes of memory a click.
const BATCH_MAX_CLICKS: usize = 256 * 1024;
/// For referrers, targets and hours alike.
const BATCH_MAX_VALUES: usize = 16 * 1024;
const LINK_BITS: u32 = 48;

/// One classified click, without the visitor's address.
#[derive(Clone, Copy)]
pub struct PackedClick {
    /// A position in [`ClickBatch::hours`] in the high bits, and the link's ID in the low ones: the
    /// order for summing.
    pub key: u64,
    /// A position in [`ClickBatch::referrers`].
    pub referrer: u16,
    /// A position in [`ClickBatch::targets`], or `u16::MAX`.
    pub target: u16,
    /// From the lowest bit: the country in 10, the browser in 7, the system in 5, the device in 4,
    /// the quarter of the hour in 2, and then 1 for all but humans.
    traits: u32,
}

const _: () = assert!(size_of::<PackedClick>() == 16);

impl PackedClick {
    /// Returns a position in [`ClickBatch::hours`].
    pub fn hour(&self) -> usize {
        (self.key >> LINK_BITS) as usize
    }

    pub fn link(&self) -> u64 {
        self.key & ((1 << LINK_BITS) - 1)
    }

    /// Returns the country, browser, system, device and quarter of the hour.
    #[inline]
    pub fn traits(&self) -> [usize; 5] {
        [(0, 10), (10, 7), (17, 5), (22, 4), (26, 2)]
            .map(|(shift, bits)| (self.traits >> shift) as usize & ((1 << bits) - 1))
    }

    pub fn is_bot(&self) -> bool {
        self.traits >> 28 != 0
    }
}

/// What is known of a click's visitor.
#[derive(Clone, Copy)]
pub struct ClickTraits {
    pub agent: Agent,
    pub country: Country,
    /// A position in [`ClickBatch::referrers`].
    pub referrer: u16,
}

/// Clicks, and the values that they name.
#[derive(Default)]
pub struct ClickBatch {
    pub clicks: Vec<PackedClick>,
    pub referrers: Interned<Arc<str>>,
    pub targets: Interned<NonZeroU64>,
    /// Counted from 1970.
    pub hours: Interned<i64>,
}

impl ClickBatch {
    /// The batch must not be full.
    #[inline]
    pub fn push(&mut self, link: u64, time: u64, visitor: ClickTraits, target: Option<NonZeroU64>) {
        let ClickTraits { agent: Agent { kind, browser, system, device }, country, referrer } =
            visitor;
        let traits = u32::from(country.0)
            | u32::from(browser) << 10
            | u32::from(system) << 17
            | u32::from(device) << 22
            | ((time % HOUR_SECS / QUARTER_SECS) as u32) << 26
            | u32::from(kind != AgentKind::Human) << 28;
        let key = u64::from(self.hours.position(&((time / HOUR_SECS) as i64))) << LINK_BITS | link;
        let target = target.map_or(u16::MAX, |target| self.targets.position(&target));
        self.clicks.push(PackedClick { key, referrer, target, traits });
    }

    pub fn is_full(&self) -> bool {
        self.clicks.len() >= BATCH_MAX_CLICKS || self.values() >= BATCH_MAX_VALUES
    }

    pub fn values(&self) -> usize {
        self.referrers.values.len() + self.targets.values.len() + self.hours.values.len()
    }
}

/// Distinct values, each known by its position.
pub struct Interned<T> {
    pub values: Vec<T>,
    positions: HashMap<T, u16>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self { values: Vec::new(), positions: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Interned<T> {
    /// Returns the value's position, adding it if it is new.
    #[inline]
    pub fn position(&mut self, value: &T) -> u16 {
        if self.values.last() == Some(value) {
            return (self.values.len() - 1) as u16;
        }
        *self.positions.entry(value.clone()).or_insert_with(|| {
            self.values.push(value.clone());
            (self.values.len() - 1) as u16
        })
    }
}
