//! The one thread that writes the rollups. It appends batches as they come, and between them does
//! maintenance (revisions, retention, merges) in short steps. It survives a full disk and damage.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::batch::ClickBatch;
use super::changes::ChangeTracker;
use super::misses::{MISSES_KEPT_DAYS, MissCounts};
use super::period::Period;
use super::rollups::revise::{ChangedLinks, Revision, Sweep};
use super::rollups::{Subject, append, expire, file, merge, misses, recount};
use super::{Error, LinkLookup, Result};
use crate::sys::metrics::{self, Counter};

const IDLE_POLL: Duration = Duration::from_secs(1);
/// How long maintenance may keep a batch waiting.
const MAINTENANCE_SLICE: Duration = Duration::from_millis(100);
/// Clicks held in memory while the rollups cannot be written. A referrer or target counts as 16 clicks.
const BACKLOG_MAX_WEIGHT: usize = 2_000_000;
const CHANGED_LINKS_MAX: usize = 1_000_000;
const LINKS_PER_REVISION: usize = 1024;
/// A day's misses are written whole, so a large table is written less often.
const MISSES_BYTES_PER_SEC: f64 = 32e3;
/// After a recount, the next waits this many times as long as it took.
const RECOUNT_REST: u32 = 9;

pub enum WriterMessage {
    Batch(ClickBatch),
    /// The misses of one day.
    Misses(i64, MissCounts),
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
    pub changed_links: Mutex<ChangedLinks>,
    /// Some links may be missing from `changed_links`, so every link must be looked up.
    pub needs_sweep: AtomicBool,
}

impl RollupState {
    /// Queues a link that has been deleted, or else may have another owner.
    pub fn queue_revision(&self, link: u64, is_deleted: bool) {
        let mut changed = self.changed_links.lock();
        if changed.len() >= CHANGED_LINKS_MAX {
            self.needs_sweep.store(true, Relaxed);
        } else if is_deleted {
            changed.deleted.insert(link);
        } else {
            changed.given_away.insert(link);
        }
    }

    pub fn first_day_of_misses(&self) -> i64 {
        expire::first_kept_day(self.retention_days.unwrap_or(u64::MAX).min(MISSES_KEPT_DAYS))
    }
}

/// One transaction's worth of work. Returns false if there was nothing to do.
type WriterStep = fn(&mut RollupWriter, &Connection) -> Result<bool>;

/// When each kind of work that callers can cause is next due, so that none crowds out the rest.
struct Turns {
    misses: Instant,
    revision: Instant,
    recount: Instant,
}

impl Turns {
    fn now() -> Self {
        let now = Instant::now();
        Self { misses: now, revision: now, recount: now }
    }
}

pub struct RollupWriter {
    state: Arc<RollupState>,
    lookup: Arc<dyn LinkLookup>,
    database: Option<Connection>,
    backlog: VecDeque<ClickBatch>,
    /// Not yet written, by day.
    misses: BTreeMap<i64, MissCounts>,
    /// The links of the current revision, kept until it succeeds.
    revising: ChangedLinks,
    revision: Option<Revision>,
    sweep: Option<Sweep>,
    /// The last hour of the last batch. Earlier hours are complete.
    current_hour: i64,
    turns: Turns,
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
            misses: BTreeMap::new(),
            revising: ChangedLinks::default(),
            revision: None,
            current_hour: 0,
            turns: Turns::now(),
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
                Ok(WriterMessage::Misses(day, misses)) => self.add_misses(day, &misses),
                Ok(WriterMessage::Barrier(reached)) => barrier = Some(reached),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.close(),
            }
            let until_idle = barrier.as_ref().is_some_and(|barrier| barrier.until_idle);
            let began = Instant::now();
            loop {
                if barrier.is_some() {
                    self.turns = Turns::now();
                }
                busy = self.attempt(Self::most_urgent_step);
                let may_pause = !until_idle && self.backlog.is_empty();
                if !busy || (may_pause && began.elapsed() > MAINTENANCE_SLICE) {
                    break;
                }
            }
        }
    }

    fn add_to_backlog(&mut self, batch: ClickBatch) {
        let weight = |batch: &ClickBatch| batch.clicks.len() + 16 * batch.values();
        self.backlog.push_back(batch);
        while self.backlog.iter().map(weight).sum::<usize>() > BACKLOG_MAX_WEIGHT {
            self.dropped.add(self.backlog.pop_front().map_or(0, |batch| batch.clicks.len() as u64));
        }
    }

    fn add_misses(&mut self, day: i64, misses: &MissCounts) {
        let waiting = self.misses.entry(day).or_default();
        misses.iter().for_each(|miss| waiting.add(miss));
        self.misses = self.misses.split_off(&(day - 1));
    }

    fn most_urgent_step(&mut self, database: &Connection) -> Result<bool> {
        let now = Instant::now();
        Ok(self.append(database)?
            || (now >= self.turns.misses && self.write_misses(database)?)
            || (now >= self.turns.revision && self.revise(database)?)
            || self.expire(database)?
            || (now >= self.turns.recount && self.recount(database)?)
            || merge::merge_step(database, self.current_hour)?
            || self.revise(database)?
            || self.sweep(database)?)
    }

    fn append(&mut self, database: &Connection) -> Result<bool> {
        let Some(batch) = self.backlog.front_mut() else { return Ok(false) };
        self.state.changes.mark_clicked(append::append(database, batch, &*self.lookup)?);
        self.current_hour = batch.hours.values.iter().copied().max().unwrap_or(self.current_hour);
        self.backlog.pop_front();
        Ok(true)
    }

    fn write_misses(&mut self, database: &Connection) -> Result<bool> {
        let Some((&day, waiting)) = self.misses.first_key_value() else { return Ok(false) };
        let bytes = misses::add(database, day, waiting)?;
        self.state.changes.mark_clicked(vec![(Period(day), Subject::Misses)]);
        self.misses.remove(&day);
        self.turns.misses =
            Instant::now() + Duration::from_secs_f64(bytes as f64 / MISSES_BYTES_PER_SEC);
        Ok(true)
    }

    /// Merges then get as much time as this took, if they have a use for it.
    fn revise(&mut self, database: &Connection) -> Result<bool> {
        if self.revising.len() == 0 {
            self.revising = self.state.changed_links.lock().take(LINKS_PER_REVISION);
        }
        if self.revising.len() == 0 {
            return Ok(false);
        }
        let began = Instant::now();
        let start = || Revision::new(database, &*self.lookup, &self.revising);
        let mut revision = self.revision.take().map_or_else(start, Ok)?;
        self.state.changes.mark_revised(revision.step(database, began + MAINTENANCE_SLICE)?);
        if revision.is_finished() {
            self.revising = ChangedLinks::default();
        } else {
            self.revision = Some(revision);
        }
        self.turns.revision = Instant::now() + began.elapsed();
        Ok(true)
    }

    fn recount(&mut self, database: &Connection) -> Result<bool> {
        let began = Instant::now();
        let Some(changes) = recount::recount_step(database)? else { return Ok(false) };
        self.state.changes.mark_revised(changes);
        self.turns.recount = Instant::now() + began.elapsed() * RECOUNT_REST;
        Ok(true)
    }

    fn expire(&self, database: &Connection) -> Result<bool> {
        let expire_clicks = |days| expire::expire_step(database, expire::first_kept_day(days));
        Ok(misses::expire(database, self.state.first_day_of_misses())?
            || self.state.retention_days.map_or(Ok(false), expire_clicks)?)
    }

    fn sweep(&mut self, database: &Connection) -> Result<bool> {
        if self.state.needs_sweep.swap(false, Relaxed) {
            self.sweep = Some(Sweep::default());
        }
        let Some(sweep) = &mut self.sweep else { return Ok(false) };
        match sweep.step(database, &*self.lookup)? {
            Some(links) => {
                links.into_iter().for_each(|link| self.state.queue_revision(link, false))
            }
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
            (self.database, self.revision) = (None, None);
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
        while self.attempt(Self::append) || self.attempt(Self::write_misses) {}
        let began = Instant::now();
        while self.attempt(Self::revise) && began.elapsed() < IDLE_POLL {}
        let lost: usize = self.backlog.iter().map(|batch| batch.clicks.len()).sum();
        if lost > 0 {
            tracing::error!("{lost} clicks could not be added to the rollups");
        }
        let is_swept = self.sweep.is_none()
            && self.revising.len() + self.state.changed_links.lock().len() == 0
            && !self.state.needs_sweep.load(Relaxed);
        if self.database.is_some_and(|database| database.close().is_ok()) && is_swept {
            file::write_swept_marker(&self.state.data);
        }
    }
}
