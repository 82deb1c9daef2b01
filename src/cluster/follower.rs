//! Copies one database's journal into the local log. Nothing else changes a cluster node's table.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::databases::Database;
use super::journal::Journal;
use super::poll::{POLL_TIMEOUT, poll_page, read_secrets};
use super::rebuild::{OldLog, Rebuild};
use super::upgrade::FormatGate;
use super::{Error, Result};
use crate::link::Host;
use crate::store::random_counter;
use crate::sys::clock::unix_now;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

const SKIP_LOST_NUMBERS: &str =
    "update shorthop.head set next_link_id = greatest(next_link_id, $1), next_code = $2";

/// One database's thread: it polls that journal, and commits changes to it.
pub struct Follower {
    pub journal: Arc<Journal>,
    pub database: Arc<Database>,
    /// Leased counters for codes that are not used yet.
    pub counters: Range<u64>,
    /// The size of the slot map whose slots the database takes changes for, if it has said so.
    pub fence: usize,
    pub formats: FormatGate,
    /// Only the first database's follower has one.
    rebuild: Option<Rebuild>,
    /// The host of this node's base URL, until the journal has it as the default domain.
    pub unsaved_default_host: Option<Host>,
    pub next_poll: Instant,
}

impl Follower {
    pub fn new(journal: Arc<Journal>, database: Arc<Database>) -> Self {
        Self {
            unsaved_default_host: journal
                .options
                .default_host
                .clone()
                .filter(|_| database.number == 0),
            journal,
            database,
            counters: 0..0,
            fence: 0,
            formats: FormatGate::default(),
            rebuild: None,
            next_poll: Instant::now(),
        }
    }

    pub fn is_first(&self) -> bool {
        self.database.number == 0
    }

    /// Applies one page of the journal. Returns whether the node has now caught up with it.
    pub fn step(&mut self) -> Result<bool> {
        let began = Instant::now();
        let is_followed = self.journal.databases.layout().follows(&self.database);
        let result = if is_followed { self.advance() } else { Ok(0) };
        self.next_poll =
            if matches!(result, Ok(1..)) { began } else { Instant::now() + POLL_INTERVAL };
        match &result {
            Ok(behind) => self.record_poll(began, *behind),
            Err(error) => self.record_failure(error),
        }
        result.map(|behind| behind == 0)
    }

    fn record_poll(&self, began: Instant, behind: u64) {
        let Self { journal, database, .. } = self;
        database.set_error(None);
        if database.last_error.lock().take().is_some() {
            tracing::info!(database = database.number, "following the cluster's database again");
        }
        // Keys and readiness depend on the first database, and on the node itself.
        if behind == 0 && self.is_first() {
            let layout = journal.databases.layout();
            match layout
                .all
                .iter()
                .find_map(|it| it.last_error.lock().clone().filter(Error::is_the_nodes))
            {
                Some(fault) => journal.health.record_failure(&fault),
                None => journal.health.record_caught_up(began),
            }
        }
        database.progress.record_poll(began, behind);
    }

    fn record_failure(&self, error: &Error) {
        let Self { journal, database, .. } = self;
        if matches!(error, Error::Empty | Error::OtherCluster | Error::FewerDatabases) {
            database.set_error(Some(error));
        }
        // First, since the next line releases the calls that wait.
        if self.is_first() || error.is_the_nodes() {
            journal.health.record_failure(error);
        }
        let is_up = matches!(
            error,
            Error::Local(_) | Error::NewerFormat | Error::Outdated | Error::Rewound
        );
        database.progress.record_failure(is_up);
        if database.last_error.lock().replace(error.clone()).as_ref() != Some(error) {
            tracing::warn!(%error, database = database.number, "not following the cluster; changes are refused");
        }
    }

    /// Applies one page to the live log, or to a rebuild. Returns how many records are left.
    fn advance(&mut self) -> Result<u64> {
        let Journal { databases, engine, .. } = &*self.journal.clone();
        let rebuild = *self.journal.rebuild.lock();
        match rebuild {
            Some(old_log) if self.is_first() => self.advance_rebuild(old_log),
            Some(_) => Err(Error::Rewound),
            None => match poll_page(databases, &self.database, engine) {
                Err(Error::Rewound) => self.recover_from_rewind().and_then(|()| self.advance()),
                Err(Error::Outdated) if databases.refresh() => {
                    poll_page(databases, &self.database, engine)
                }
                result => result,
            },
        }
    }

    fn advance_rebuild(&mut self, old_log: OldLog) -> Result<u64> {
        let Journal { databases, engine, disk, options, hop_signer, .. } = &*self.journal;
        let rebuild =
            self.rebuild.get_or_insert_with(|| Rebuild::new(disk.path(), options.clone(), old_log));
        let behind = rebuild.step(databases)?;
        if behind == 0 {
            let mut engine = engine.lock();
            let is_foreign = engine.has_codes() && rebuild.has_other_secrets_than(&engine);
            if !is_foreign {
                rebuild.swap_into(&mut engine, disk)?;
                hop_signer.set_secret(&engine.shared().hash_secret());
            }
            (self.rebuild, *self.journal.rebuild.lock()) = (None, None);
            if is_foreign {
                return Err(Error::OtherCluster);
            }
            databases.layout().followed().for_each(|database| database.progress.request_poll());
        }
        Ok(behind)
    }

    /// Skips the link IDs and codes that the lost commits may have used, and starts a rebuild.
    fn recover_from_rewind(&mut self) -> Result<()> {
        let (journal, db) = (&self.journal, &self.database.db);
        let secrets = journal.engine.lock().secrets();
        // If another cluster was founded in an emptied database, following it would lose all links.
        if self.is_first() && Some(read_secrets(db)?.ok_or(Error::Empty)?) != secrets {
            return Err(Error::OtherCluster);
        }
        let (link_id, counter) =
            (journal.engine.lock().safe_link_id_floor(unix_now()), random_counter());
        db.query(SKIP_LOST_NUMBERS, &[&(link_id as i64), &(counter as i64)], POLL_TIMEOUT)?;
        tracing::error!(
            database = self.database.number,
            "the cluster's database does not have the last change that this node saw: it was \
             restored or replaced, or the node was away for days; rebuilding from it"
        );
        journal.rewinds.increment();
        self.counters = 0..0;
        journal.health.record_failure(&Error::Rewound);
        journal.databases.first.progress.record_failure(true);
        *journal.rebuild.lock() = Some(OldLog::Keep);
        journal.databases.first.progress.request_poll();
        Ok(())
    }
}
