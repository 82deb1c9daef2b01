//! Commits a group of changes through the database.
//!
//! The store's own rules decide the group against this node's table. The database stores the
//! result only if no record that the rules looked at is unknown to the node; otherwise it returns
//! those records, and the group is decided again.

use std::ops::Range;
use std::time::{Duration, Instant};

use crossbeam::channel::Receiver;
use tokio_postgres::Row;

use super::crowds::{Crowds, Holder};
use super::db_client::Param;
use super::follower::Follower;
use super::rows::{ReadSet, WriteSet, record_from_row, renumber, renumber_receipt};
use super::{Error, Result, notes};
use crate::link::LinkId;
use crate::store::Outcome::{Created, Replaced, Reused};
use crate::store::upstream::{Results, Speculation, Upstream};
use crate::store::{CODE_SPACE, Change, Committed, Note, StoreEngine, Transaction, Unavailable};
use crate::sys::clock::unix_now;
use crate::sys::{metrics, random};

/// A group takes no further transaction once it has this many changes.
const GROUP_CHANGES_MAX: usize = 5000;
/// How many code counters a node leases at a time. A restart gives up the unused ones.
const LEASE_CODES: u64 = 4096;
/// The timeout of one call of `shorthop.write`, to which each megabyte sent adds a second.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout of a whole group, retries included.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A group fails once its conflicts reach both limits, because the node does not poll meanwhile.
const CONFLICTS_MAX: u32 = 8;
const CONFLICTS_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(50);

/// Returns no row, and stores nothing, if the schema is too old for the format `$19`.
const WRITE: &str = "select * from shorthop.write(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
    where (select number from shorthop.version) >= $19";

const OUTCOME_UNKNOWN: &str = "the cluster's database failed, and the change may or may not \
    have been made; a retry with an Idempotency-Key is safe";
const NOT_SERVED: &str = "the change is stored in the cluster, but this node does not serve it yet";
const CONTENDED: &str = "other nodes keep changing the same links; nothing was changed";

/// What one call of `shorthop.write` is to store, and what that depends on.
#[derive(Default)]
struct Proposal {
    reads: ReadSet,
    writes: WriteSet,
    new_links: i64,
    codes_to_lease: i64,
}

/// Records that the database sent back because this node's table lacks them.
#[derive(Default)]
struct MissingRecords {
    sequences: Vec<i64>,
    records: Vec<Vec<u8>>,
}

/// The first link ID and code counter that the database allocated to a stored proposal.
struct Allocated {
    link_id: LinkId,
    counter: u64,
}

/// A result whose error goes to the API's caller.
type ApiResult<T> = Result<T, Unavailable>;

impl Upstream for Follower {
    fn commit(
        &mut self,
        engine: &mut StoreEngine,
        waiting: &mut dyn Iterator<Item = Transaction>,
    ) -> Results {
        let (mut group, mut changes, mut fitting) = (Vec::new(), 0, Vec::new());
        let mut room = None;
        while changes < GROUP_CHANGES_MAX {
            let Some(transaction) = waiting.next() else { break };
            changes += transaction.changes.len();
            // What is stored comes back into this node's log, which must then take it.
            let room = room.get_or_insert_with(|| {
                engine.room_for_changes(self.disk.free_bytes().unwrap_or(u64::MAX), &self.options)
            });
            let left = room.checked_sub(transaction.room_needed());
            fitting.push(left.is_some());
            if let Some(left) = left {
                *room = left;
                group.push(transaction);
            }
        }
        // Spent visits commit separately, so that conflicts over one busy link fail no other change.
        let parts = group.chunk_by(|one, next| one.is_spend() == next.is_spend());
        let room = room.unwrap_or(0);
        let mut results = parts.flat_map(|part| self.commit_group(engine, part, room));
        let results = fitting.into_iter().map(|fits| fits.then(|| results.next()).flatten());
        results.map(|result| result.unwrap_or(Err(Unavailable::DiskFull))).collect()
    }

    fn delete_notes(&mut self, notes: &mut dyn Iterator<Item = Note>) -> bool {
        self.last_error.is_none()
            && self.rebuild.is_none()
            && notes::delete(&self.db, notes).is_ok()
    }

    fn follow(&mut self, engine: &mut StoreEngine) {
        let requested = self.catch_up.poll_requests.try_recv().is_ok();
        if (requested || Instant::now() >= self.next_poll) && self.step(engine) == Ok(true) {
            self.name_default_domain(engine);
        }
    }

    fn next_follow(&self) -> (Instant, &Receiver<()>) {
        (self.next_poll, &self.catch_up.poll_requests)
    }
}

impl Follower {
    /// Makes this node's base URL the default domain. As on a single node, the latest start wins.
    pub fn name_default_domain(&mut self, engine: &mut StoreEngine) {
        if let Some(host) = self.unsaved_default_host.take() {
            let change = Transaction::new(vec![Change::NameDefault(host.clone())], unix_now());
            self.unsaved_default_host =
                self.try_group(engine, &[change], 0).is_err().then_some(host);
        }
    }

    /// Commits a group. If it needs a format that is not available, it is halved until only the
    /// transactions that need that format fail. The node's disk has `room` bytes to spare for history.
    fn commit_group(
        &mut self,
        engine: &mut StoreEngine,
        group: &[Transaction],
        room: u64,
    ) -> Results {
        match self.try_group(engine, group, room) {
            Err(Unavailable::OldFormat) if group.len() > 1 => {
                let halves = group.chunks(group.len().div_ceil(2));
                halves.flat_map(|half| self.commit_group(engine, half, room)).collect()
            }
            result => result.unwrap_or_else(|why| vec![Err(why); group.len()]),
        }
    }

    /// Decides a group and stores it, and decides it again after each conflict.
    fn try_group(
        &mut self,
        engine: &mut StoreEngine,
        group: &[Transaction],
        room: u64,
    ) -> ApiResult<Results> {
        if self.rebuild.is_some() {
            return Err(Error::Rewound.into());
        }
        // After these errors the node could store changes, but not serve them.
        if let Some(error @ (Error::Local(_) | Error::OtherCluster | Error::NewerFormat)) =
            &self.last_error
        {
            return Err(error.clone().into());
        }
        let deadline = Instant::now() + GROUP_TIMEOUT;
        self.lease_codes(engine, group, deadline)?;
        // These are made in any format, but in the first with a larger record, or without history.
        let is_recorded =
            |it: &Transaction| engine.keeps_history() && it.author.is_some() && !it.dry_run;
        let prefers_newest = group.iter().any(|it| it.is_spend() || is_recorded(it));
        let format = if prefers_newest { self.formats.newest_possible(&self.db)? } else { 1 };
        let (mut missing, mut conflicts, began) = (MissingRecords::default(), 0, Instant::now());
        let mut crowds = Crowds::default();
        while Instant::now() < deadline
            && (conflicts < CONFLICTS_MAX || began.elapsed() < CONFLICTS_TIMEOUT)
        {
            let counters = self.counters.clone();
            let speculation = engine.speculate(
                group,
                &missing.records,
                &crowds.crowded,
                counters.clone(),
                (format, room),
            );
            let holder = Holder { engine, slots: &self.slots };
            if crowds.find_in(&self.db, &holder, &speculation.reads)? {
                continue;
            }
            let proposal = Proposal::of(&speculation);
            if !self.formats.allows(&self.db, proposal.writes.format)? {
                return Err(Unavailable::OldFormat);
            }
            // If the outcome stays unknown, these codes may be in use.
            self.counters = speculation.counters.clone();
            if let Some(first) = self.propose(engine, &proposal, &mut missing, deadline)? {
                self.poll_to_end(engine, deadline).map_err(|error| match error {
                    Error::Rewound | Error::Empty | Error::OtherCluster => {
                        Unavailable::Cluster(OUTCOME_UNKNOWN.into())
                    }
                    _ => Unavailable::Cluster(NOT_SERVED.into()),
                })?;
                return Ok(renumbered(speculation.results, first.link_id));
            }
            (self.counters, conflicts) = (counters, conflicts + 1);
            let help =
                "Groups of changes that were decided again, with records that the node lacked.";
            metrics::counter("cluster_retries_total", help, &[]).increment();
        }
        Err(Unavailable::Cluster(CONTENDED.into()))
    }

    fn lease_codes(
        &mut self,
        engine: &mut StoreEngine,
        group: &[Transaction],
        deadline: Instant,
    ) -> ApiResult<()> {
        let generates = |it: &&Change| matches!(it, Change::Create(new) if new.alias.is_none());
        let real = group.iter().filter(|transaction| !transaction.dry_run);
        let needed = real.flat_map(|it| &it.changes).filter(generates).count() as u64;
        let (size, mut missing) = (LEASE_CODES + needed, MissingRecords::default());
        while self.counters.end - self.counters.start < needed {
            let lease = Proposal { codes_to_lease: size as i64, ..Proposal::default() };
            if let Some(first) = self.propose(engine, &lease, &mut missing, deadline)? {
                // Once the log has the lease's token, a rewind of the lease will be noticed.
                self.poll_to_end(engine, deadline)?;
                self.counters = leased_counters(first.counter, size);
            }
        }
        Ok(())
    }

    fn poll_to_end(&mut self, engine: &mut StoreEngine, deadline: Instant) -> Result<()> {
        loop {
            let rewinds = self.rewinds.get();
            match self.step(engine) {
                _ if self.rewinds.get() != rewinds => return Err(Error::Rewound),
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.is_transient() && Instant::now() < deadline => {
                    std::thread::sleep(RETRY_DELAY);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Asks the database to store a proposal. Returns `None` if it must be decided again: after a
    /// conflict, which adds to `missing`, or after an attempt to upgrade the schema for it.
    fn propose(
        &mut self,
        engine: &StoreEngine,
        proposal: &Proposal,
        missing: &mut MissingRecords,
        deadline: Instant,
    ) -> ApiResult<Option<Allocated>> {
        let cursor = engine.cursor().expect("a node that has joined has a cursor");
        let (token, seen_token) = (&random::bytes::<16>()[..], &cursor.token[..]);
        let seen = cursor.sequence as i64;
        let (from, to) = (self.slots.start as i16, self.slots.end as i16);
        let node: [Param; _] = [&token, &seen_token, &seen, &from, &to, &missing.sequences];
        let numbers: [Param; _] = [&proposal.new_links, &proposal.codes_to_lease];
        let (reads, writes) = (proposal.reads.columns(), proposal.writes.columns());
        let timeout = WRITE_TIMEOUT + Duration::from_secs(proposal.writes.bytes as u64 >> 20);
        let format = proposal.writes.format as i32;
        let params = [&node[..], &reads, &numbers, &writes, &[&format]].concat();
        let rows = self.send(&params, timeout, deadline)?;
        if rows.is_empty() {
            self.formats.upgrade(&self.db)?;
        }
        for row in &rows {
            let (first, second) = (row.get::<_, i64>(1) as u64, row.get::<_, i64>(2) as u64);
            match row.get(0) {
                "stored" => return Ok(Some(Allocated { link_id: first, counter: second })),
                "news" => {
                    missing.records.push(record_from_row(row, 1, 3)?);
                    missing.sequences.push(second as i64);
                }
                _ => return Err(Error::Rewound.into()),
            }
        }
        Ok(None)
    }

    /// Sends a batch, and resends it until it is answered. Its token stops it being stored twice.
    fn send(&self, params: &[Param], timeout: Duration, deadline: Instant) -> ApiResult<Vec<Row>> {
        let mut maybe_stored = false;
        loop {
            match self.db.query(WRITE, params, timeout) {
                Ok(rows) => return Ok(rows),
                Err(error @ Error::Failed(_)) => {
                    tracing::warn!(%error, "the outcome of a batch is unknown; asking again");
                    maybe_stored = true;
                }
                Err(error) if !maybe_stored => return Err(error.into()),
                Err(_) => {}
            }
            self.catch_up.record_failure(false);
            if Instant::now() >= deadline {
                return Err(Unavailable::Cluster(OUTCOME_UNKNOWN.into()));
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }
}

impl Proposal {
    fn of(speculation: &Speculation) -> Self {
        let (reads, writes) = (ReadSet::of(&speculation.reads), WriteSet::of(speculation));
        Self { reads, writes, new_links: speculation.new_links as i64, codes_to_lease: 0 }
    }
}

/// Returns a lease's counters. The database's counter only rises, so it is wrapped around here.
fn leased_counters(first: u64, size: u64) -> Range<u64> {
    let start = first % CODE_SPACE;
    start..CODE_SPACE.min(start + size)
}

/// Replaces the provisional link IDs in `results` with the real ones, which start at `first`.
fn renumbered(mut results: Results, first: LinkId) -> Results {
    for committed in results.iter_mut().flatten() {
        match committed {
            Committed::Replayed(receipt) => renumber_receipt(receipt, first),
            Committed::Decided(outcomes) => outcomes.iter_mut().for_each(|outcome| {
                if let Created(link) | Reused(link) | Replaced(link, _) = outcome {
                    renumber(&mut link.id, first);
                }
            }),
        }
    }
    results
}
