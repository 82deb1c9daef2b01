//! What the store offers to a cluster, whose nodes share their journal in one database or several.
//!
//! Changes are decided by the usual rules, but speculatively: nothing is written, and everything that
//! the rules read is tracked. The journal accepts the records only if none of that has changed. They
//! then come back into the log, like those of any other node, through [`StoreEngine::append`].

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::FairMutex;

use super::decide::decide;
pub use super::decide::first_derived_code;
use super::log::damage::unless_damaged;
use super::log::verify::verify;
use super::log::{Batch, Position, batch, segment};
pub use super::overlay::{Dependency, PROVISIONAL_IDS, Premises};
use super::overlay::{Overlay, SpeculationContext};
pub use super::queues::{Callback, GROUP_CHANGES, Queues, Submission, commit_seconds};
use super::record::{Cursor, Secrets, records};
use super::room::Reserve;
use super::{
    Committed, Note, OpenError, Permutation, StoreEngine, StoreOptions, Submitter, Transaction,
    Unavailable, compact,
};
use crate::link::LinkId;

pub type Results = Vec<Result<Committed, Unavailable>>;

/// The engine, as the writer thread and a cluster's threads take turns with it.
pub type SharedEngine = Arc<FairMutex<StoreEngine>>;

/// A cluster's journal, which takes changes in place of the writer thread.
pub trait Upstream: Send + Sync {
    /// Like [`Store::submit`](super::Store::submit), but through the journal. Returns what is refused
    /// for lack of room, as [`Queues::push`] does.
    #[must_use]
    fn submit(&self, by: Submitter, transaction: Transaction, done: Callback) -> Vec<Submission>;

    /// Deletes notes from the journal, and returns whether that is done. Other nodes are not told, as
    /// each drops its own copies by the same bounds.
    fn delete_notes(&self, notes: &[Note]) -> bool;

    /// Answers what has been submitted, and returns once nothing more will be appended to the log.
    fn stop(&self);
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
    /// One for each of the cluster's databases that this log knows of, by number.
    pub fn cursors(&self) -> Vec<Cursor> {
        self.shared().index().cursors.clone()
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

    /// Decides `transactions`, and stores nothing.
    pub fn speculate(
        &self,
        transactions: &[Transaction],
        premises: Premises<'_>,
        counters: Range<u64>,
    ) -> Speculation {
        let Premises { format, history_room: room, .. } = premises;
        let index = self.shared().index();
        let secrets = index.secrets.expect("a followed journal has its secrets");
        let permutation = Permutation::new(&secrets.codes);
        let speculation = SpeculationContext { premises, reads: RefCell::default() };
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
