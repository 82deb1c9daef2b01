//! The cluster's databases as this node knows them, and its connections to each.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam::atomic::AtomicCell;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_postgres::Row;

use super::db_client::{DbClient, Param};
use super::progress::Progress;
use super::scan_client::ScanClient;
use super::slot::slot_of_code;
use super::slot_map::SlotMap;
use super::{DatabaseUrl, Error, Result};
use crate::link::DomainId;
use crate::store::upstream::Queues;

const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// The column is missing until a second database is added.
const CHECK: &str =
    "select journal, coalesce((to_jsonb(h) ->> 'databases')::integer, 0) from shorthop.head h";

pub struct Database {
    pub number: usize,
    /// The ID of its journal, by the first database's list. The first is known by its secrets.
    pub journal: Option<[u8; 16]>,
    /// Polls and commits, look-ups, scans and reports each have a connection, so that none delays another.
    pub db: Arc<DbClient>,
    pub read_db: Arc<DbClient>,
    pub scan_db: ScanClient,
    pub report_db: Arc<DbClient>,
    pub progress: Progress,
    /// The changes that wait for it.
    pub queues: Arc<Queues>,
    /// Why the last poll failed, if it did.
    pub last_error: Mutex<Option<Error>>,
    /// Whether some of its slots are being copied to another.
    pub is_moving: AtomicBool,
    /// When a write last failed there, unless one has succeeded since. Meanwhile it gets no change that
    /// another database could take.
    pub avoided_since: AtomicCell<Option<Instant>>,
}

/// The connection that a read takes.
#[derive(Clone, Copy)]
pub enum Via {
    Lookup,
    Scan,
}

impl Database {
    fn connect(
        runtime: &Handle,
        number: usize,
        url: &DatabaseUrl,
        journal: Option<[u8; 16]>,
    ) -> Result<Self> {
        let connect = || DbClient::start(runtime, url);
        let (db, read_db, report_db) = (connect()?, connect()?, connect()?);
        [&db, &read_db, &report_db].iter().for_each(|db| db.open());
        Ok(Self {
            number,
            journal,
            db,
            read_db,
            scan_db: ScanClient::new(connect()?),
            report_db,
            progress: Progress::new(number > 0),
            queues: Queues::new(),
            last_error: Mutex::default(),
            is_moving: false.into(),
            avoided_since: AtomicCell::default(),
        })
    }

    /// Whether a change is likely to succeed there.
    pub fn is_up(&self) -> bool {
        self.db.connection().is_ok()
            && self.last_error.lock().is_none()
            && self.avoided_since.load().is_none()
    }

    /// Disables all connections but that of polls, or with `None` enables them again.
    pub fn set_error(&self, cause: Option<&Error>) {
        [&self.read_db, &self.report_db, &self.scan_db.db]
            .iter()
            .for_each(|db| db.set_error(cause.cloned()));
    }

    pub fn query(
        &self,
        via: Via,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        match via {
            Via::Lookup => self.read_db.query(sql, params, timeout),
            Via::Scan => self.scan_db.query(sql, params, timeout),
        }
    }
}

/// The databases at one time. A later layout only adds to an earlier one.
pub struct Layout {
    pub all: Vec<Arc<Database>>,
    pub map: &'static SlotMap,
    /// Whether each is followed: the first, and those that have slots which this node holds.
    is_followed: Vec<bool>,
}

impl Layout {
    fn new(all: Vec<Arc<Database>>, held: &Range<u16>) -> Self {
        let map = SlotMap::of(all.len());
        let mut is_followed = vec![false; all.len()];
        held.clone().map(|slot| map.owner(slot)).chain([0]).for_each(|it| is_followed[it] = true);
        Self { all, map, is_followed }
    }

    pub fn follows(&self, database: &Database) -> bool {
        self.is_followed[database.number]
    }

    pub fn followed(&self) -> impl Iterator<Item = &Database> {
        self.all.iter().map(|it| &**it).filter(|it| self.follows(it))
    }

    pub fn of_slot(&self, slot: u16) -> &Database {
        &self.all[self.map.owner(slot)]
    }

    pub fn of_code(&self, domain: DomainId, code: &[u8]) -> &Database {
        self.of_slot(slot_of_code(domain, code))
    }

    /// Runs a query, and fails with [`Error::Outdated`] if rows that it should have met may have moved.
    /// It may also return rows that have moved already.
    pub fn read(
        &self,
        database: &Database,
        via: Via,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
    ) -> Result<Vec<Row>> {
        let rows = database.query(via, sql, params, timeout)?;
        // Afterwards, as a move raises this number before it deletes anything.
        let head = database.query(via, CHECK, &[], CHECK_TIMEOUT)?.pop().ok_or(Error::Empty)?;
        let journal: Option<&[u8]> = head.get(0);
        if database.journal.is_some_and(|expected| journal != Some(&expected)) {
            return Err(if journal.is_some() { Error::OtherCluster } else { Error::Empty });
        }
        if head.get::<_, i32>(1) as usize > self.all.len() {
            Err(Error::Outdated)
        } else {
            Ok(rows)
        }
    }
}

pub struct Databases {
    runtime: Handle,
    pub first: Arc<Database>,
    layout: ArcSwap<Layout>,
    /// The slots that this node holds.
    pub held: Range<u16>,
    /// Whether the first database has the tables and functions of `divided.sql`.
    is_divided: AtomicBool,
}

impl Databases {
    pub fn connect(runtime: Handle, first: &DatabaseUrl, held: Range<u16>) -> Result<Arc<Self>> {
        let first = Arc::new(Database::connect(&runtime, 0, first, None)?);
        let layout = ArcSwap::from_pointee(Layout::new(vec![first.clone()], &held));
        Ok(Arc::new(Self { runtime, first, layout, held, is_divided: false.into() }))
    }

    pub fn layout(&self) -> Arc<Layout> {
        self.layout.load_full()
    }

    pub fn is_divided(&self) -> bool {
        self.is_divided.load(Relaxed)
    }

    /// Whether link IDs are dealt ahead of their commits, which may then come in another order. Unlike
    /// [`Self::is_divided`], it needs no poll if `layout` has several databases.
    pub fn deals_ids(&self, layout: &Layout) -> bool {
        layout.all.len() > 1 || self.is_divided()
    }

    pub fn set_divided(&self, is_divided: bool) {
        self.is_divided.store(is_divided, Relaxed);
    }

    /// Connects to further databases, given by URL and journal. Only the first one's thread calls it.
    pub fn extend(&self, more: impl Iterator<Item = (DatabaseUrl, [u8; 16])>) -> Result<()> {
        let mut all = self.layout().all.clone();
        let known = all.len();
        for (url, journal) in more {
            all.push(Arc::new(Database::connect(&self.runtime, all.len(), &url, Some(journal))?));
        }
        // Or their first users would take them for down.
        let deadline = Instant::now() + CHECK_TIMEOUT / 10;
        for db in all[known..].iter().flat_map(|it| [&it.db, &it.read_db]) {
            db.wait_for_first_attempt(deadline.saturating_duration_since(Instant::now()));
        }
        self.layout.store(Arc::new(Layout::new(all, &self.held)));
        self.layout().all.iter().for_each(|database| database.queues.wake());
        Ok(())
    }

    /// Waits for a poll of the first database, which brings its catalog and its list of the others.
    /// Returns whether there was one.
    pub fn refresh(&self) -> bool {
        let now = Instant::now();
        self.first.progress.request_poll();
        self.first.progress.wait(now)
    }

    /// Runs `read`, and once more if it finds its layout outdated.
    pub fn read<T>(&self, mut read: impl FnMut(&Layout) -> Result<T>) -> Result<T> {
        match read(&self.layout()) {
            Err(Error::Outdated) if self.refresh() => read(&self.layout()),
            result => result,
        }
    }
}
