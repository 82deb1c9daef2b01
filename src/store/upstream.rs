//! What the store offers to a journal that several stores share.
//!
//! Changes are decided by the usual rules, but on trial: nothing is written, and every fact that
//! the rules look at is noted. The journal takes the records only if those facts still hold. They
//! come back into the log, like those of any other node, through [`Ledger::append`].

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::Range;
use std::time::Instant;

use crossbeam::channel::Receiver;

use super::decide::decide;
use super::log::{Batch, Position, batch, segment};
use super::record::{Cursor, Secrets, records};
use super::stage::{Notes, Stage};
pub use super::stage::{PROVISIONAL_IDS, Read};
use super::{Committed, Ledger, Permutation, Transaction, Unavailable, compact};
use crate::link::LinkId;

pub type Results = Vec<Result<Committed, Unavailable>>;

/// A shared journal. The writer's thread calls it.
pub trait Upstream: Send {
    /// As [`Ledger::commit`].
    fn commit(
        &mut self,
        ledger: &mut Ledger,
        waiting: &mut dyn Iterator<Item = Transaction>,
    ) -> Results;

    /// Takes in the journal's news, if that is due.
    fn follow(&mut self, ledger: &mut Ledger);

    /// When that is next due, and a channel that is ready if it is wanted sooner.
    fn next_follow(&self) -> (Instant, &Receiver<()>);
}

/// What would come of some transactions.
pub struct Trial {
    pub results: Results,
    pub reads: HashSet<Read>,
    /// The records to store, one after another.
    pub records: Vec<u8>,
    /// How many provisional IDs were given out.
    pub new_links: u64,
    /// What is left of the counters for codes.
    pub counters: Range<u64>,
}

impl Ledger {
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
    pub fn next_numbers(&self) -> (LinkId, u64) {
        let index = self.shared().index();
        (index.next_link_id, index.used_codes.next())
    }

    /// Decides `transactions` as if the log also had the records in `known`.
    pub fn trial(
        &self,
        transactions: &[Transaction],
        known: &[Vec<u8>],
        counters: Range<u64>,
    ) -> Trial {
        let index = self.shared().index();
        let secrets = index.secrets.expect("a followed journal has its secrets");
        let permutation = Permutation::new(&secrets.codes);
        let notes = Notes { known, reads: RefCell::default() };
        let mut stage = Stage::new(&index, &permutation, counters).on_trial(&notes);
        let known_bytes = stage.bytes();
        let results = transactions.iter().map(|each| decide(&mut stage, each.clone())).collect();
        let new_links = stage.next_link_id() - PROVISIONAL_IDS;
        let (mut batch, counters) = stage.finish();
        let records = batch.out().split_off(known_bytes);
        Trial { results, reads: notes.reads.into_inner(), records, new_links, counters }
    }

    /// Visits the records that compaction would keep, until `visit` fails.
    pub fn visit_live<E>(&self, mut visit: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        let index = self.shared().index();
        let metadata = Batch::of(index.restate());
        metadata.records().try_for_each(&mut visit)?;
        for segment in index.segments.all() {
            for (_, place) in batch::batches(segment.bytes(), segment::HEADER_BYTES) {
                let start = place.start + batch::HEADER_BYTES;
                for (offset, record) in records(&segment.bytes()[start..place.end]) {
                    let position = Position::new(segment.header.number, start + offset);
                    if compact::is_live(record, position, &index) {
                        visit(record)?;
                    }
                }
            }
        }
        Ok(())
    }
}
