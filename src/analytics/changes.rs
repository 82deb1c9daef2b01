//! Tracks which totals have changed since a cluster's node last sent them to the others.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::Result;
use super::rollups::exchange::{self, ChangedHours, NodeTotal, OtherNodes};
use super::rollups::{ChangedSubjects, Subject, file};

/// Beyond this many, a changed link is not listed, and its whole day is sent instead.
const CHANGES_MAX: usize = 1_000_000;
const TOTALS_PER_CHUNK: usize = 4096;

/// Stores some totals for the other nodes, and returns whether that succeeded.
pub type SendTotals<'a> = dyn FnMut(Vec<NodeTotal>) -> bool + 'a;

#[derive(Default)]
pub struct ChangeTracker {
    pub other_nodes: OnceLock<Arc<dyn OtherNodes>>,
    unsent: Mutex<Unsent>,
}

#[derive(Default, PartialEq)]
struct Unsent {
    /// By day and subject.
    subjects: BTreeMap<(i64, Subject), ChangedHours>,
    /// Days to be sent whole, each with the link to go on from.
    days: BTreeMap<i64, u64>,
}

impl ChangeTracker {
    /// Marks totals that have grown. Does nothing outside a cluster.
    pub fn mark_clicked(&self, changes: ChangedSubjects) {
        let mut unsent = self.unsent.lock();
        for (period, subject) in changes.into_iter().filter(|_| self.other_nodes.get().is_some()) {
            if unsent.subjects.len() < CHANGES_MAX {
                unsent.mark((period.day(), subject), ChangedHours::of(period));
            } else {
                unsent.days.insert(period.day(), 0);
            }
        }
    }

    /// Marks totals that have lost a link. They are listed even beyond the limit, as sending the
    /// whole day would not find them. No link can be changed while the cluster's database is down,
    /// so they cannot pile up.
    pub fn mark_revised(&self, changes: ChangedSubjects) {
        let mut unsent = self.unsent.lock();
        for (period, subject) in changes.into_iter().filter(|_| self.other_nodes.get().is_some()) {
            unsent.mark((period.day(), subject), ChangedHours::of(period));
        }
    }

    /// Sends what had changed before the call, or `all` totals. Returns false if `send` failed.
    pub fn send(&self, data: &Path, all: bool, send: &mut SendTotals) -> Result<bool> {
        if !all && *self.unsent.lock() == Unsent::default() {
            return Ok(true);
        }
        let database = file::open_existing(data)?;
        let days = if all { exchange::days(&database)? } else { Vec::new() };
        let mut taken = std::mem::take(&mut *self.unsent.lock());
        taken.days.extend(days.into_iter().map(|day| (day, 0)));
        let result = taken.send(&database, send);

        let mut unsent = self.unsent.lock();
        // What was marked meanwhile is the smaller part.
        std::mem::swap(&mut unsent.subjects, &mut taken.subjects);
        taken.subjects.into_iter().for_each(|(subject, hours)| unsent.mark(subject, hours));
        // A day marked meanwhile starts over.
        taken.days.append(&mut unsent.days);
        unsent.days = taken.days;
        result
    }
}

impl Unsent {
    fn mark(&mut self, subject: (i64, Subject), hours: ChangedHours) {
        self.subjects.entry(subject).or_default().add(hours);
    }

    /// Sends everything, and leaves in `self` whatever was not stored.
    fn send(&mut self, database: &Connection, send: &mut SendTotals) -> Result<bool> {
        loop {
            while let Some((&(day, _), _)) = self.subjects.first_key_value() {
                let of_day = self.subjects.iter().take_while(|(key, _)| key.0 == day);
                let chunk: Vec<_> =
                    of_day.take(TOTALS_PER_CHUNK).map(|(key, it)| (key.1, *it)).collect();
                let (totals, covered) = exchange::node_totals(database, day, &chunk)?;
                if !send(totals) {
                    return Ok(false);
                }
                for &(subject, _) in &chunk[..covered] {
                    self.subjects.remove(&(day, subject));
                }
            }
            let Some((&day, &first_link)) = self.days.last_key_value() else { return Ok(true) };
            let (subjects, resume) = exchange::list_subjects(database, day, first_link)?;
            subjects.into_iter().for_each(|subject| self.mark((day, subject), ChangedHours::ALL));
            match resume {
                Some(link) => self.days.insert(day, link),
                None => self.days.remove(&day),
            };
        }
    }
}
