//! What the store offers to a cluster, whose nodes share one journal in a database.
//!
//! Changes are decided by the usual rules, but speculatively: nothing is written, and everything that
//! the rules read is tracked. The journal accepts the records only if none of that has changed. They
//! then come back into the log, like those of any other node, through [`StoreEngine::append`].

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::time::Instant;

use crossbeam::channel::Receiver;

use super::decide::decide;
use super::log::damage::unless_damaged;
use super::log::verify::verify;
use super::log::{Batch, Position, batch, segment};
pub use super::overlay::{Dependency, PROVISIONAL_IDS};
use super::overlay::{Overlay, SpeculationContext};
use super::record::{Cursor, Secrets, records};
use super::room::Reserve;
use super::{
    Committed, Note, OpenError, Permutation, StoreEngine, StoreOptions, Transaction, Unavailable,
    compact,
};
use crate::link::LinkId;

pub type Results = Vec<Result<Committed, Unavailable>>;

/// A cluster's journal, as the writer thread uses it.
pub trait Upstream: Send {
    /// Like [`StoreEngine::commit`], but through the journal.
    fn commit(
        &mut self,
        engine: &mut StoreEngine,
        waiting: &mut dyn Iterator<Item = Transaction>,
    ) -> Results;

    /// Deletes notes from the journal, and returns whether that is done. Other nodes are not told, as
    /// each drops its own copies by the same bounds.
    fn delete_notes(&mut self, notes: &mut dyn Iterator<Item = Note>) -> bool;

    /// Appends the journal's new records to the log, if it is time to ask for them.
    fn follow(&mut self, engine: &mut StoreEngine);

    /// Returns when to follow next, and a channel that becomes ready if that is needed sooner.
    fn next_follow(&self) -> (Instant, &Receiver<()>);
}

/// The results and records that some transactions would have, and what those depend on.
pub struct Speculation {
    pub results: Results,
    pub reads: HashSet<Dependency>,
    /// The records to store, one after another.
    pub records: Vec<u8>,
    /// How many provisional IDs were given out.
    pub new_links: u64,
    /// What is left of the counters for codes.
    pub counters: Range<u64>,
}

impl StoreEngine {
    pub fn cursor(&self) -> Option<Cursor> {
        self.shared().index().cursor.clone()
    }

    pub fn secrets(&self) -> Option<Secrets> {
        self.shared().index().secrets
    }

    /// Whether any code is or was a link.
    pub fn has_codes(&self) -> bool {
        self.shared().index().codes > 0
    }

    /// The next link ID and the next counter for codes.
    pub fn next_id_and_counter(&self) -> (LinkId, u64) {
        let index = self.shared().index();
        (index.next_link_id, index.used_codes.next())
    }

    /// Returns how many bytes ordinary changes may add to the log, if the disk has `free_bytes`.
    pub fn room_for_changes(&self, free_bytes: u64, options: &StoreOptions) -> u64 {
        Reserve { index: &self.shared().index(), options }.leaves(free_bytes, 0, || 0)
    }

    /// Decides `transactions` as if the log also had the records in `fetched`. A change that would
    /// depend on anything in `crowded` is refused. One that can be recorded in more than one way
    /// uses no later format than `format`. History, which needs format 2, may take `room` bytes.
    pub fn speculate(
        &self,
        transactions: &[Transaction],
        fetched: &[Vec<u8>],
        crowded: &HashSet<Dependency>,
        counters: Range<u64>,
        (format, room): (u32, u64),
    ) -> Speculation {
        let index = self.shared().index();
        let secrets = index.secrets.expect("a followed journal has its secrets");
        let permutation = Permutation::new(&secrets.codes);
        let speculation =
            SpeculationContext { fetched, crowded, format, reads: RefCell::default() };
        let mut overlay = Overlay::new(&index, &permutation, counters.clone())
            .for_speculation(&speculation)
            .with_history_room(if self.keeps_history() && format >= 2 { room } else { 0 });
        let fetched_bytes = overlay.bytes();
        let decide_all =
            || transactions.iter().map(|it| decide(&mut overlay, it.clone())).collect();
        let Ok(results) = unless_damaged(decide_all) else {
            let (results, reads) =
                (vec![Err(Unavailable::Damaged); transactions.len()], HashSet::new());
            return Speculation { results, reads, records: Vec::new(), new_links: 0, counters };
        };
        let new_links = overlay.next_link_id() - PROVISIONAL_IDS;
        let (mut batch, counters) = overlay.finish();
        let records = batch.out().split_off(fetched_bytes);
        Speculation { results, reads: speculation.reads.into_inner(), records, new_links, counters }
    }

    /// Visits the records that compaction would keep, until `visit` fails.
    pub fn visit_live<E: From<OpenError>>(
        &self,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let index = self.shared().index();
        let metadata = Batch::of(index.metadata_records());
        metadata.records().try_for_each(&mut visit)?;
        let mut live = Vec::new();
        for segment in index.segments.all() {
            verify(segment)?;
            for (_, place) in batch::batches(segment.bytes(), segment::HEADER_BYTES) {
                let start = place.start + batch::HEADER_BYTES;
                for (offset, record) in records(&segment.bytes()[start..place.end]) {
                    let position = Position::new(segment.header.number, start + offset);
                    compact::copy_if_live(record, position, &index, &mut live);
                    if !live.is_empty() {
                        visit(&live)?;
                        live.clear();
                    }
                }
            }
        }
        Ok(())
    }
}
