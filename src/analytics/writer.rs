//! The one thread that writes the rollups. It appends batches as they come, and between them does
//! maintenance (deletions, retention, merges) in short steps. It survives a full disk and damage.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::batch::ClickBatch;
use super::changes::ChangeTracker;
use super::rollups::delete::{self, Sweep};
use super::rollups::{append, file, merge};
use super::{Error, LinkLookup, Result};
use crate::sys::metrics::{self, Counter};

const IDLE_POLL: Duration = Duration::from_secs(1);
/// How long maintenance may keep a batch waiting.
const MAINTENANCE_SLICE: Duration = Duration::from_millis(100);
/// Clicks held in memory while the rollups cannot be written. A referrer counts as 16 clicks.
const BACKLOG_MAX_WEIGHT: usize = 2_000_000;
const DELETIONS_MAX: usize = 1_000_000;
const DELETIONS_PER_STEP: usize = 512;

pub enum WriterMessage {
    Batch(ClickBatch),
    Barrier(Barrier),
}

/// Wakes its sender when the writer drops it, once all earlier batches are written or have failed.
pub struct Barrier {
    /// Whether all maintenance must be finished too.
    pub until_idle: bool,
    pub _done: Sender<()>,
}

/// What the writer shares with other threads.
#[derive(Default)]
pub struct RollupState {
    pub data: PathBuf,
    pub retention_days: Option<u64>,
    pub changes: ChangeTracker,
    /// Deleted links whose rollups are still to be removed.
    pub deletions: Mutex<Vec<u64>>,
    /// Some deleted links may be missing from `deletions`, so every link must be looked up.
    pub needs_sweep: AtomicBool,
}

impl RollupState {
    pub fn queue_deletion(&self, link: u64) {
        let mut deletions = self.deletions.lock();
        if deletions.len() < DELETIONS_MAX {
            deletions.push(link);
        } else {
            self.needs_sweep.store(true, Relaxed);
        }
    }
}

/// One transaction's worth of work. Returns false if there was nothing to do.
type WriterStep = fn(&mut RollupWriter, &Connection) -> Result<bool>;

pub struct RollupWriter {
    state: Arc<RollupState>,
    lookup: Arc<dyn LinkLookup>,
    database: Option<Connection>,
    backlog: VecDeque<ClickBatch>,
    /// The links of the current deletion step, kept until it succeeds.
    deleting: Vec<u64>,
    sweep: Option<Sweep>,
    /// The day of the last batch. Earlier days are complete.
    current_day: i64,
    failing: bool,
    failures: Counter,
    dropped: Counter,
}

impl RollupWriter {
    /// Opens the rollups. Fails only for a newer format; any other error is logged and retried.
    pub fn open(state: Arc<RollupState>, lookup: Arc<dyn LinkLookup>) -> Result<Self> {
        let database = match file::open_for_writing(&state.data) {
            Err(newer @ Error::Newer { .. }) => return Err(newer),
            opened => opened.ok(),
        };
        let counter = |name, help| metrics::counter(name, help, &[]);
        let mut writer = Self {
            sweep: file::remove_swept_marker(&state.data).then(Sweep::default),
            state,
            lookup,
            database,
            backlog: VecDeque::new(),
            deleting: Vec::new(),
            current_day: 0,
            failing: false,
            failures: counter("rollups_failures_total", "Failed writes of rollups."),
            dropped: counter("rollups_dropped_total", "Clicks that the rollups lost."),
        };
        // Reports a failure to open now, and sets damaged rollups aside before the first query.
        writer.attempt(|_, _| Ok(false));
        Ok(writer)
    }

    pub fn run(mut self, messages: &Receiver<WriterMessage>) {
        let mut busy = true;
        loop {
            let mut barrier = None;
            match messages.recv_timeout(if busy { Duration::ZERO } else { IDLE_POLL }) {
                Ok(WriterMessage::Batch(batch)) => self.add_to_backlog(batch),
                Ok(WriterMessage::Barrier(reached)) => barrier = Some(reached),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.close(),
            }
            let until_idle = barrier.as_ref().is_some_and(|barrier| barrier.until_idle);
            let began = Instant::now();
            loop {
                busy = self.attempt(Self::most_urgent_step);
                let may_pause = !until_idle && self.backlog.is_empty();
                if !busy || (may_pause && began.elapsed() > MAINTENANCE_SLICE) {
                    break;
                }
            }
        }
    }

    fn add_to_backlog(&mut self, batch: ClickBatch) {
        let weight = |batch: &ClickBatch| batch.clicks.len() + 16 * batch.referrers.len();
        self.backlog.push_back(batch);
        while self.backlog.iter().map(weight).sum::<usize>() > BACKLOG_MAX_WEIGHT {
            self.dropped.add(self.backlog.pop_front().map_or(0, |batch| batch.clicks.len() as u64));
        }
    }

    fn most_urgent_step(&mut self, database: &Connection) -> Result<bool> {
        Ok(self.append(database)?
            || self.delete_links(database)?
            || self.expire(database)?
            || merge::merge_step(database, self.current_day)?
            || self.sweep(database)?)
    }

    fn append(&mut self, database: &Connection) -> Result<bool> {
        let Some(batch) = self.backlog.front_mut() else { return Ok(false) };
        self.state.changes.mark_clicked(append::append(database, batch, &*self.lookup)?);
        self.current_day = batch.clicks.last().map_or(self.current_day, |click| click.day());
        self.backlog.pop_front();
        Ok(true)
    }

    fn delete_links(&mut self, database: &Connection) -> Result<bool> {
        if self.deleting.is_empty() {
            let mut queued = self.state.deletions.lock();
            self.deleting.extend(std::iter::from_fn(|| queued.pop()).take(DELETIONS_PER_STEP));
        }
        if self.deleting.is_empty() {
            return Ok(false);
        }
        self.state.changes.mark_removed(delete::delete_links(database, &mut self.deleting)?);
        self.deleting.clear();
        Ok(true)
    }

    fn expire(&self, database: &Connection) -> Result<bool> {
        let Some(days) = self.state.retention_days else { return Ok(false) };
        delete::expire_step(database, delete::first_kept_day(days))
    }

    fn sweep(&mut self, database: &Connection) -> Result<bool> {
        if self.state.needs_sweep.swap(false, Relaxed) {
            self.sweep = Some(Sweep::default());
        }
        let Some(sweep) = &mut self.sweep else { return Ok(false) };
        match sweep.step(database, &*self.lookup)? {
            Some(deleted) => deleted.into_iter().for_each(|link| self.state.queue_deletion(link)),
            None => self.sweep = None,
        }
        Ok(true)
    }

    /// Runs a step, logs its failure, and replaces damaged rollups with empty ones. Returns true
    /// if there may be more to do at once.
    fn attempt(&mut self, step: WriterStep) -> bool {
        let result = self.with_database(step).or_else(|error| {
            let Error::Damaged(_) = error else { return Err(error) };
            self.failures.increment();
            self.database = None;
            let kept = file::set_aside(&self.state.data)?;
            tracing::error!("{error}; stats start afresh; the old file is {}", kept.display());
            self.with_database(step)
        });
        match (&result, std::mem::replace(&mut self.failing, result.is_err())) {
            (Err(error), false) => tracing::error!("{error}; stats stand still, redirects go on"),
            (Ok(_), true) => tracing::info!("the rollups can be written again"),
            _ => {}
        }
        self.failures.add(result.is_err().into());
        result.unwrap_or(false)
    }

    fn with_database(&mut self, step: WriterStep) -> Result<bool> {
        let reopen = || file::open_for_writing(&self.state.data);
        let database = self.database.take().map_or_else(reopen, Ok)?;
        let result = step(self, &database);
        self.database = Some(database);
        result
    }

    fn close(mut self) {
        while self.attempt(Self::append) {}
        let began = Instant::now();
        while self.attempt(Self::delete_links) && began.elapsed() < IDLE_POLL {}
        let lost: usize = self.backlog.iter().map(|batch| batch.clicks.len()).sum();
        if lost > 0 {
            tracing::error!("{lost} clicks could not be added to the rollups");
        }
        let all_deleted = self.sweep.is_none()
            && self.deleting.is_empty()
            && self.state.deletions.lock().is_empty()
            && !self.state.needs_sweep.load(Relaxed);
        if self.database.is_some_and(|database| database.close().is_ok()) && all_deleted {
            file::write_swept_marker(&self.state.data);
        }
    }
}
