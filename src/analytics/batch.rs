//! Classified clicks on their way from the collector to the rollups.

use std::collections::HashMap;
use std::sync::Arc;

use super::{DAY_SECS, QUARTER_SECS};
use crate::visitor::{Agent, AgentKind, Country};

/// Larger batches sum more clicks into each record, at 16 bytes of memory a click.
const BATCH_MAX_CLICKS: usize = 256 * 1024;
const BATCH_MAX_REFERRERS: usize = 16 * 1024;
const LINK_BITS: u32 = 48;

/// One classified click, without the visitor's address.
#[derive(Clone, Copy)]
pub struct PackedClick {
    /// The UTC day in the high bits and the link's ID in the low ones: the order for summing.
    pub key: u64,
    /// A position in [`ClickBatch::referrers`].
    pub referrer: u16,
    pub country: Country,
    /// The quarter of an hour within the day, with [`PackedClick::BOT`] set for all but humans.
    quarter_and_bot: u8,
    pub browser: u8,
    pub system: u8,
    pub device: u8,
}

const _: () = assert!(size_of::<PackedClick>() == 16);

impl PackedClick {
    const BOT: u8 = 0x80;

    pub fn new(link: u64, time: u64, agent: Agent, country: Country, referrer: u16) -> Self {
        let Agent { kind, browser, system, device } = agent;
        let quarter = (time % DAY_SECS / QUARTER_SECS) as u8;
        let quarter_and_bot = if kind == AgentKind::Human { quarter } else { quarter | Self::BOT };
        let key = (time / DAY_SECS) << LINK_BITS | link;
        Self { key, referrer, country, quarter_and_bot, browser, system, device }
    }

    pub fn day(&self) -> i64 {
        (self.key >> LINK_BITS) as i64
    }

    pub fn link(&self) -> u64 {
        self.key & ((1 << LINK_BITS) - 1)
    }

    pub fn quarter(&self) -> usize {
        usize::from(self.quarter_and_bot & !Self::BOT)
    }

    pub fn is_bot(&self) -> bool {
        self.quarter_and_bot & Self::BOT != 0
    }
}

/// Clicks, and the referrer hosts that they name.
#[derive(Default)]
pub struct ClickBatch {
    pub clicks: Vec<PackedClick>,
    pub referrers: Vec<Arc<str>>,
    positions: HashMap<Arc<str>, u16>,
}

impl ClickBatch {
    /// Returns the host's position in `referrers`, adding it if it is new. The batch must not be
    /// full.
    pub fn intern_referrer(&mut self, host: &Arc<str>) -> u16 {
        *self.positions.entry(host.clone()).or_insert_with(|| {
            self.referrers.push(host.clone());
            (self.referrers.len() - 1) as u16
        })
    }

    pub fn is_full(&self) -> bool {
        self.clicks.len() >= BATCH_MAX_CLICKS || self.referrers.len() >= BATCH_MAX_REFERRERS
    }
}
