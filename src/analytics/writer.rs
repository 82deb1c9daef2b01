//! The one thread that writes the rollups. It appends batches as they come, and between them does
//! the chores (deletions, retention, merges) in short steps. It outlasts a full disk and damage.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use rusqlite::Connection;

use super::batch::ClickBatch;
use super::changes::ChangeTracker;
use super::rollups::{self, Sweep};
use super::{Counters, Error, LinkLookup};

const IDLE_POLL: Duration = Duration::from_secs(1);
/// How long chores may keep a batch waiting.
const MAINTENANCE_SLICE: Duration = Duration::from_millis(100);
/// Clicks held in memory while the rollups cannot be written. A referrer weighs as much as 16.
const BACKLOG_MAX_WEIGHT: usize = 2_000_000;
const DELETIONS_MAX: usize = 1_000_000;
const DELETIONS_PER_STEP: usize = 512;

pub enum WriterMessage {
    Batch(ClickBatch),
    Barrier(Barrier),
}

/// Dropped, which wakes its maker, once all earlier batches are written or have failed.
pub struct Barrier {
    /// Finish every chore first, too.
    pub until_idle: bool,
    pub _done: Sender<()>,
}

/// Deleted links whose rollups are still to be removed.
#[derive(Default)]
pub struct Deletions {
    links: Mutex<Vec<u64>>,
    /// Some are not listed, so every link in the rollups must be looked up.
    missed: AtomicBool,
}

impl Deletions {
    pub fn add(&self, link: u64) {
        let mut links = self.links.lock();
        if links.len() < DELETIONS_MAX {
            links.push(link);
        } else {
            self.missed.store(true, Relaxed);
        }
    }

    fn take_some(&self) -> Vec<u64> {
        let mut links = self.links.lock();
        let kept = links.len().saturating_sub(DELETIONS_PER_STEP);
        links.split_off(kept)
    }
}

pub struct RollupWriter {
    data: PathBuf,
    retention_days: Option<u64>,
    lookup: Arc<dyn LinkLookup>,
    deletions: Arc<Deletions>,
    changes: Arc<ChangeTracker>,
    counters: Arc<Counters>,
    database: Option<Connection>,
    backlog: VecDeque<ClickBatch>,
    /// The links of the deletion step in hand, kept until it succeeds.
    deleting: Vec<u64>,
    sweep: Option<Sweep>,
    /// The day of the last batch. Earlier days are complete.
    current_day: i64,
    failing: bool,
}

impl RollupWriter {
    /// Fails only for rollups in a newer format. Any other trouble is logged and tried again.
    pub fn open(
        data: PathBuf,
        retention_days: Option<u64>,
        lookup: Arc<dyn LinkLookup>,
        deletions: Arc<Deletions>,
        changes: Arc<ChangeTracker>,
        counters: Arc<Counters>,
    ) -> Result<Self, Error> {
        let opened = rollups::open_for_writing(&data);
        if let Err(newer @ Error::Newer { .. }) = opened {
            return Err(newer);
        }
        let sweep = rollups::remove_swept_marker(&data).then(Sweep::default);
        let mut writer = Self {
            data,
            retention_days,
            lookup,
            deletions,
            changes,
            counters,
            database: opened.ok(),
            backlog: VecDeque::new(),
            deleting: Vec::new(),
            sweep,
            current_day: 0,
            failing: false,
        };
        writer.attempt(|_, _| Ok(false));
        Ok(writer)
    }

    pub fn run(mut self, work: &Receiver<WriterMessage>) {
        let mut busy = true;
        loop {
            let mut barrier = None;
            match work.recv_timeout(if busy { Duration::ZERO } else { IDLE_POLL }) {
                Ok(WriterMessage::Batch(batch)) => self.hold(batch),
                Ok(WriterMessage::Barrier(reached)) => barrier = Some(reached),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.close(),
            }
            let until_idle = barrier.as_ref().is_some_and(|barrier| barrier.until_idle);
            let began = Instant::now();
            loop {
                busy = self.attempt(Self::step);
                let may_pause = !until_idle && self.backlog.is_empty();
                if !busy || (may_pause && began.elapsed() > MAINTENANCE_SLICE) {
                    break;
                }
            }
        }
    }

    fn hold(&mut self, batch: ClickBatch) {
        let weight = |batch: &ClickBatch| batch.clicks.len() + 16 * batch.referrers.len();
        self.backlog.push_back(batch);
        while self.backlog.iter().map(weight).sum::<usize>() > BACKLOG_MAX_WEIGHT {
            let lost = self.backlog.pop_front().map_or(0, |batch| batch.clicks.len());
            self.counters.rollups_dropped.fetch_add(lost as u64, Relaxed);
        }
    }

    /// Does the most urgent piece of work, as one transaction. False if there was none.
    fn step(&mut self, database: &Connection) -> Result<bool, Error> {
        Ok(self.append(database)?
            || self.delete_links(database)?
            || self.expire(database)?
            || rollups::merge_step(database, self.current_day)?
            || self.sweep(database)?)
    }

    fn append(&mut self, database: &Connection) -> Result<bool, Error> {
        let Some(batch) = self.backlog.front_mut() else { return Ok(false) };
        self.changes.mark_clicked(rollups::append(database, batch, &*self.lookup)?);
        self.current_day = batch.clicks.last().map_or(self.current_day, |click| click.day());
        self.backlog.pop_front();
        Ok(true)
    }

    fn delete_links(&mut self, database: &Connection) -> Result<bool, Error> {
        if self.deleting.is_empty() {
            self.deleting = self.deletions.take_some();
        }
        if self.deleting.is_empty() {
            return Ok(false);
        }
        self.changes.mark_removed(rollups::delete_links(database, &mut self.deleting)?);
        self.deleting.clear();
        Ok(true)
    }

    fn expire(&self, database: &Connection) -> Result<bool, Error> {
        let Some(days) = self.retention_days else { return Ok(false) };
        rollups::expire_step(database, rollups::first_kept_day(days))
    }

    fn sweep(&mut self, database: &Connection) -> Result<bool, Error> {
        if self.deletions.missed.swap(false, Relaxed) {
            self.sweep = Some(Sweep::default());
        }
        let Some(sweep) = &mut self.sweep else { return Ok(false) };
        match sweep.step(database, &*self.lookup)? {
            Some(deleted) => deleted.into_iter().for_each(|link| self.deletions.add(link)),
            None => self.sweep = None,
        }
        Ok(true)
    }

    /// Runs `job` on the database, opening it if need be. True if there may be more to do now.
    fn attempt(&mut self, job: impl Fn(&mut Self, &Connection) -> Result<bool, Error>) -> bool {
        let result = self.with_database(&job).or_else(|error| match error {
            Error::Damaged(_) => {
                self.counters.rollups_errors.fetch_add(1, Relaxed);
                self.database = None;
                let kept = rollups::set_aside(&self.data)?;
                tracing::error!("{error}; stats start afresh; the old file is {}", kept.display());
                self.with_database(&job)
            }
            _ => Err(error),
        });
        match (&result, std::mem::replace(&mut self.failing, result.is_err())) {
            (Err(error), false) => tracing::error!("{error}; stats stand still, redirects go on"),
            (Ok(_), true) => tracing::info!("the rollups can be written again"),
            _ => {}
        }
        self.counters.rollups_errors.fetch_add(result.is_err().into(), Relaxed);
        result.unwrap_or(false)
    }

    fn with_database(
        &mut self,
        job: &impl Fn(&mut Self, &Connection) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let database =
            self.database.take().map_or_else(|| rollups::open_for_writing(&self.data), Ok)?;
        let result = job(self, &database);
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
            && self.deletions.links.lock().is_empty()
            && !self.deletions.missed.load(Relaxed);
        if let Some(database) = self.database.take()
            && database.close().is_ok()
            && all_deleted
        {
            rollups::write_swept_marker(&self.data);
        }
    }
}
