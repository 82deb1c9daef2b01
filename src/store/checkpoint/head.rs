//! The part of a checkpoint that a start reads at once: which log it is of, the index's small
//! values, and where the large ones are.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::file::{Section, Sections};
use crate::link::{DomainId, Product};
use crate::store::OpenError;
use crate::store::disk::Disk;
use crate::store::index::by_expiry::ByExpiry;
use crate::store::index::live_bytes::LiveBytes;
use crate::store::index::replay::replay;
use crate::store::index::{Index, IndexLayout};
use crate::store::log::prefix::LogPrefix;
use crate::store::log::{Batch, LogOffset, Position, Segments};
use crate::store::read_ahead::start_reading;
use crate::store::record::{Meta, VOCABULARY};
use crate::sys::clock::UnixSecs;

#[derive(BorshDeserialize, BorshSerialize)]
pub struct Head {
    /// The [`VOCABULARY`] of the program that wrote it.
    pub vocabulary: u32,
    pub log: LogPrefix,
    pub layout: IndexLayout,
    /// The receipts that had expired by this time may be missing.
    pub receipts_swept_at: UnixSecs,
    pub summary: Summary,
    pub parts: Parts,
}

/// The index's small values. Keys and domains are not among them, as a domain has targets.
#[derive(PartialEq, BorshDeserialize, BorshSerialize)]
pub struct Summary {
    /// The secrets, and the records of [`Index::counter_records`].
    pub counters: Vec<Vec<u8>>,
    pub unknown: Vec<Position>,
    pub links_by_domain: BTreeMap<DomainId, u64>,
    pub codes: u64,
    pub has_queries: bool,
    pub hidden_links: [u64; Product::ALL.len()],
    pub trash: ByExpiry,
    pub log_start: u64,
    pub live_bytes: LiveBytes,
}

/// A table's shards by rising hashes, each with its depth. A table that is absent has none.
pub type SavedTable = Vec<(u32, Section)>;

#[derive(BorshDeserialize, BorshSerialize)]
pub struct Parts {
    /// In the order of [`Index::tables`].
    pub tables: [SavedTable; 3],
    pub by_id: Section,
    pub by_owner: Section,
    pub by_stem: Section,
    pub by_target: Section,
    pub by_expiry: Option<Section>,
    pub receipts: Section,
    pub notes: Section,
    pub bans: Section,
}

impl Summary {
    pub fn of(index: &Index) -> Self {
        let mut unknown = Vec::from_iter(index.unknown.values().map(|(position, _)| *position));
        unknown.sort_unstable();
        let domains = index.links_by_domain.iter().map(|(domain, links)| (*domain, *links));
        let counters = index.secrets.map(Meta::Secrets).into_iter().chain(index.counter_records());
        Self {
            counters: Batch::of(counters).records().map(Vec::from).collect(),
            unknown,
            links_by_domain: domains.filter(|(_, links)| *links > 0).collect(),
            codes: index.codes,
            has_queries: index.has_queries,
            hidden_links: index.hidden_links,
            trash: index.trash.clone(),
            log_start: index.log_start,
            live_bytes: index.live_bytes.clone(),
        }
    }

    /// Puts these values into an empty index, and reads its keys and domains from the log.
    pub fn restore(&self, index: &mut Index) -> Option<()> {
        for record in &self.counters {
            index.apply_meta(&Meta::decode(record)?, Position(0), 0);
        }
        let segments = Arc::clone(&index.segments);
        let mut positions = Vec::from_iter(self.live_bytes.catalog_positions());
        positions.extend(&self.unknown);
        start_reading(&segments, positions.iter().copied());
        let oldest = segments.oldest().header.number as u16;
        positions.sort_unstable_by_key(|at| (at.segment().wrapping_sub(oldest), *at));
        for position in positions {
            let record = segments.record(position)?;
            index.apply_meta(&Meta::decode(record)?, position, record.len());
        }
        index.links_by_domain.extend(&self.links_by_domain);
        (index.codes, index.log_start) = (self.codes, self.log_start);
        (index.has_queries, index.trash) = (self.has_queries, self.trash.clone());
        index.hidden_links = self.hidden_links;
        index.live_bytes.clone_from(&self.live_bytes);
        Some(())
    }
}

impl Head {
    /// Returns `None` if the folder has no checkpoint that this program may use.
    pub fn read(disk: &dyn Disk) -> io::Result<Option<(Self, Sections)>> {
        let Some(sections) = Sections::open(disk)? else { return Ok(None) };
        let head: Self = sections.read(sections.last)?;
        // The log may hold records that this program must refuse, which only a replay would notice.
        Ok((head.vocabulary <= VOCABULARY).then_some((head, sections)))
    }

    /// Makes from the log the index that the checkpoint should hold, with its expired receipts.
    pub fn rebuild(&self, segments: &Arc<Segments>) -> Result<Index, OpenError> {
        let mut index = Index::new(segments, self.layout, self.summary.codes as usize);
        replay(&mut index, LogOffset::START..self.log.end())?;
        Ok(index)
    }
}

/// Returns each shard's lowest hash, its depth and its section.
pub fn shards_of(table: &SavedTable) -> impl Iterator<Item = (u64, u32, Section)> {
    table.iter().scan(0_u64, |next, &(depth, section)| {
        let lowest = std::mem::replace(next, next.wrapping_add(u64::MAX >> depth).wrapping_add(1));
        Some((lowest, depth, section))
    })
}
