//! Copies the journal into the local log. Nothing else changes a cluster node's table.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catch_up::CatchUp;
use super::db_client::DbClient;
use super::health::Health;
use super::hop::HopSigner;
use super::poll::{POLL_TIMEOUT, poll_page, read_secrets};
use super::rebuild::{OldLog, Rebuild};
use super::upgrade::FormatGate;
use super::{Error, Result};
use crate::link::Host;
use crate::store::disk::Disk;
use crate::store::{StoreEngine, StoreOptions, random_counter};
use crate::sys::clock::unix_now;
use crate::sys::metrics;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

const SKIP_LOST_NUMBERS: &str =
    "update shorthop.head set next_link_id = greatest(next_link_id, $1), next_code = $2";

/// The writer thread's side of the cluster: it polls the journal, and commits changes to it.
pub struct Follower {
    pub db: Arc<DbClient>,
    /// The node's other connections. They are disabled while the database is not this cluster's.
    pub other_clients: [Arc<DbClient>; 3],
    pub catch_up: Arc<CatchUp>,
    pub health: Arc<Health>,
    pub disk: Arc<dyn Disk>,
    pub options: StoreOptions,
    pub slots: Range<u16>,
    /// Leased counters for codes that are not used yet.
    pub counters: Range<u64>,
    pub hop_signer: Arc<HopSigner>,
    pub formats: FormatGate,
    pub rebuild: Option<Rebuild>,
    pub rewinds: metrics::Counter,
    /// The host of this node's base URL, until the journal has it as the default domain.
    pub unsaved_default_host: Option<Host>,
    pub next_poll: Instant,
    /// The error of the last poll, if it failed.
    pub last_error: Option<Error>,
}

impl Follower {
    /// Applies one page of the journal. Returns whether the node has now caught up.
    pub fn step(&mut self, engine: &mut StoreEngine) -> Result<bool> {
        let began = Instant::now();
        let result = self.advance(engine);
        self.next_poll = Instant::now() + POLL_INTERVAL;
        match &result {
            Ok(behind) => {
                self.other_clients.iter().for_each(|db| db.set_error(None));
                match behind {
                    0 => self.health.record_caught_up(began),
                    _ => self.next_poll = began,
                }
                self.catch_up.record_poll(began, *behind);
                if self.last_error.take().is_some() {
                    tracing::info!("following the cluster's database again");
                }
            }
            Err(error) => {
                if matches!(error, Error::Empty | Error::OtherCluster) {
                    self.other_clients.iter().for_each(|db| db.set_error(Some(error.clone())));
                }
                // First, since the next line releases the calls that wait.
                self.health.record_failure(error);
                self.catch_up.record_failure(matches!(error, Error::Local(_) | Error::NewerFormat));
                if self.last_error.replace(error.clone()).as_ref() != Some(error) {
                    tracing::warn!(%error, "not following the cluster; changes are refused");
                }
            }
        }
        result.map(|behind| behind == 0)
    }

    /// Applies one page to the live log, or to a rebuild. Returns how many records are left.
    fn advance(&mut self, engine: &mut StoreEngine) -> Result<u64> {
        let Some(rebuild) = &mut self.rebuild else {
            match poll_page(&self.db, engine, &self.slots) {
                Err(Error::Rewound) => self.recover_from_rewind(engine)?,
                result => return result,
            }
            return self.advance(engine);
        };
        let behind = rebuild.step(&self.db, &self.slots)?;
        if behind == 0 {
            if engine.has_codes() && rebuild.has_other_secrets_than(engine) {
                self.rebuild = None;
                return Err(Error::OtherCluster);
            }
            rebuild.swap_into(engine, &self.disk)?;
            self.rebuild = None;
            self.hop_signer.set_secret(&engine.shared().hash_secret());
        }
        Ok(behind)
    }

    /// Skips the link IDs and codes that the lost commits may have used, and starts a rebuild.
    fn recover_from_rewind(&mut self, engine: &StoreEngine) -> Result<()> {
        // If another cluster was founded in an emptied database, following it would lose all links.
        if Some(read_secrets(&self.db)?.ok_or(Error::Empty)?) != engine.secrets() {
            return Err(Error::OtherCluster);
        }
        let (link_id, counter) = (engine.safe_link_id_floor(unix_now()), random_counter());
        self.db.query(SKIP_LOST_NUMBERS, &[&(link_id as i64), &(counter as i64)], POLL_TIMEOUT)?;
        tracing::error!(
            "the cluster's database does not have the last change that this node saw: it was \
             restored or replaced, or the node was away for days; rebuilding from it"
        );
        self.rewinds.increment();
        self.counters = 0..0;
        self.health.record_failure(&Error::Rewound);
        self.catch_up.record_failure(true);
        self.begin_rebuild(OldLog::Keep);
        Ok(())
    }

    pub fn begin_rebuild(&mut self, old_log: OldLog) {
        self.rebuild = Some(Rebuild::new(self.disk.path(), self.options.clone(), old_log));
    }
}
