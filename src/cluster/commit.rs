//! Commits a group of changes through one database.
//!
//! The store's own rules decide the group against this node's table. The database stores the
//! result only if no record that the rules looked at is unknown to the node; otherwise it returns
//! those records, and the group is decided again.

use std::ops::Range;
use std::time::{Duration, Instant};

use tokio_postgres::Row;

use super::across::{Attempt, Clearance};
use super::crowds::Crowds;
use super::databases::{Database, Layout};
use super::db_client::Param;
use super::error::OUTCOME_UNKNOWN;
use super::follower::Follower;
use super::proposal::{Knowledge, Proposal, Verdict, concerns};
use super::rows::{ReadSet, WriteSet, renumber, renumber_receipt};
use super::slot_map::{DATABASES_MAX, databases_of};
use super::{Error, Result};
use crate::link::{Code, LinkId};
use crate::store::Outcome::{Created, Recalled, Replaced, Reused};
use crate::store::upstream::{Premises, Results, Speculation};
use crate::store::{
    CODE_SPACE, Change, Committed, FORMAT_VERSION, ReceiptRow, Transaction, Unavailable,
    random_counter,
};
use crate::sys::clock::unix_now;
use crate::sys::{metrics, random};

/// How many codes a node leases counters for at a time. A restart gives up the unused ones.
const LEASE_CODES: u64 = 4096;
/// The timeout of one call of `shorthop.write`, to which each megabyte sent adds a second.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
/// The timeout of a whole group, retries included.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A group fails once its conflicts reach both limits, because the node does not poll meanwhile.
const CONFLICTS_MAX: u32 = 8;
const CONFLICTS_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(50);
/// After a write has failed there, generated codes go to other databases for at least this long.
const AVOID_TIME: Duration = Duration::from_secs(10);
/// It is short, because the node does not poll meanwhile.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns no row, and stores nothing, if the schema is too old for the format `$19`.
const WRITE: &str = "select * from shorthop.write(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
    where (select number from shorthop.version) >= $19";
const WRITE_PART: &str =
    "select * from shorthop.write_part($1, $2, $3, $4, $5, $6, $7, $8, $9, $10,
    $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)";
/// Waits for all that a commit does, the standby included, and changes nothing.
const PROBE: &str = "update shorthop.head set seq = seq";
const SKIP_CODES: &str = "update shorthop.head set next_code = $1";

const NOT_SERVED: &str = "the change is stored in the cluster, but this node does not serve it yet";
const CONTENDED: &str = "other nodes keep changing the same links; nothing was changed";

#[derive(Clone)]
pub enum Failure {
    /// Nothing was stored, and the changes must be routed by a newer slot map.
    Moved,
    /// Nothing was stored, because a database failed.
    Unsent(Unavailable),
    Final(Unavailable),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unsent(error.into())
    }
}

/// What stays the same while a group is decided again and again.
#[derive(Clone, Copy)]
struct Terms<'a> {
    layout: &'a Layout,
    /// The size of the slot map whose slots the group keeps to.
    map_size: usize,
    is_divided: bool,
    deadline: Instant,
}

impl Follower {
    /// Makes this node's base URL the default domain. As on a single node, the latest start wins.
    pub fn name_default_domain(&mut self) {
        if let Some(host) = self.unsaved_default_host.take() {
            let change = Transaction::new(vec![Change::NameDefault(host.clone())], unix_now());
            let result = self.try_group(&[change], &self.journal.databases.layout(), self.fence, 0);
            self.unsaved_default_host = result.is_err().then_some(host);
        }
    }

    /// Commits a group, whose slots the database has by `layout` and behind `fence`. If it needs a
    /// format that is not available, it is halved until only the transactions that need that format
    /// fail. The node's disk has `room` bytes to spare for history.
    pub fn commit_group(
        &mut self,
        group: &[Transaction],
        layout: &Layout,
        fence: usize,
        room: u64,
    ) -> Vec<Result<Committed, Failure>> {
        match self.try_group(group, layout, fence, room) {
            Ok(results) => results.into_iter().map(|it| it.map_err(Failure::Final)).collect(),
            Err(Failure::Final(Unavailable::OldFormat)) if group.len() > 1 => {
                let halves = group.chunks(group.len().div_ceil(2));
                halves.flat_map(|half| self.commit_group(half, layout, fence, room)).collect()
            }
            Err(failure) => vec![Err(failure); group.len()],
        }
    }

    /// Fails if the node could store changes, but not serve them.
    fn check_following(&self) -> Result<()> {
        if self.journal.is_rebuilding() {
            return Err(Error::Rewound);
        }
        let is_lasting = |error: &Error| {
            matches!(
                error,
                Error::Local(_) | Error::OtherCluster | Error::NewerFormat | Error::FewerDatabases
            )
        };
        let mut databases = [&self.journal.databases.first, &self.database].into_iter();
        databases.find_map(|it| it.last_error.lock().clone().filter(is_lasting)).map_or(Ok(()), Err)
    }

    /// Decides a group and stores it, and decides it again after each conflict.
    fn try_group(
        &mut self,
        group: &[Transaction],
        layout: &Layout,
        fence: usize,
        room: u64,
    ) -> Result<Results, Failure> {
        self.check_following()?;
        let (journal, database) = (self.journal.clone(), self.database.clone());
        let terms = Terms {
            layout,
            map_size: layout.all.len().max(fence),
            is_divided: journal.databases.deals_ids(layout),
            deadline: Instant::now() + GROUP_TIMEOUT,
        };
        // So that no link IDs are dealt in vain.
        database.db.connection()?;
        self.lease_codes(group, terms)?;
        // These are made in any format, but in the first with a larger record, or without history.
        let keeps_history = !journal.options.history.is_zero();
        let is_recorded = |it: &Transaction| keeps_history && it.author.is_some() && !it.dry_run;
        let format = match group.iter().any(|it| it.is_spend() || is_recorded(it)) {
            _ if terms.is_divided => FORMAT_VERSION,
            true => self.formats.newest_possible(&database.db)?,
            false => 1,
        };
        let (mut knowledge, mut crowds) = (Knowledge::default(), Crowds::default());
        let (mut conflicts, began, rewinds) = (0, Instant::now(), journal.rewinds.get());
        while Instant::now() < terms.deadline
            && (conflicts < CONFLICTS_MAX || began.elapsed() < CONFLICTS_TIMEOUT)
        {
            let (speculation, lowest_id) =
                self.speculate(group, &mut knowledge, &crowds, (format, room), terms);
            // The records that were fetched may be from a time that has been undone.
            if journal.rewinds.get() != rewinds {
                return Err(Error::Rewound.into());
            }
            if crowds.find(
                layout,
                database.number,
                &knowledge,
                &journal.store,
                &speculation.reads,
            )? {
                continue;
            }
            if let Some(first_id) = self.store(&speculation, lowest_id, &mut knowledge, terms)? {
                self.poll_to_end(terms.deadline)
                    .map_err(|error| match error {
                        Error::Rewound
                        | Error::Empty
                        | Error::OtherCluster
                        | Error::FewerDatabases => OUTCOME_UNKNOWN,
                        _ => NOT_SERVED,
                    })
                    .map_err(|why| Failure::Final(Unavailable::Cluster(why.into())))?;
                if terms.is_divided && speculation.counters.is_empty() && generated_count(group) > 0
                {
                    let _ = self.skip_codes();
                }
                return Ok(renumbered(speculation.results, first_id));
            }
            conflicts += 1;
            let help =
                "Groups of changes that were decided again, with records that the node lacked.";
            metrics::counter("cluster_retries_total", help, &[]).increment();
            if terms.is_divided && conflicts == CONFLICTS_MAX / 2 && generated_count(group) > 0 {
                self.skip_codes()?;
                self.lease_codes(group, terms)?;
            }
        }
        Err(Failure::Final(Unavailable::Cluster(CONTENDED.into())))
    }

    /// Also returns the lowest link ID that the log has not met.
    fn speculate(
        &self,
        group: &[Transaction],
        knowledge: &mut Knowledge,
        crowds: &Crowds,
        (format, history_room): (u32, u64),
        terms: Terms<'_>,
    ) -> (Speculation, LinkId) {
        let database = self.database.number as u8;
        let databases_of = &|domain, code: &Code| databases_of(domain, code, terms.map_size);
        let engine = self.journal.engine.lock();
        knowledge.advance(engine.cursors());
        let (fetched, crowded) = (&knowledge.records[..], &crowds.crowded);
        let premises = Premises { fetched, crowded, format, history_room, database, databases_of };
        (engine.speculate(group, premises, self.counters.clone()), engine.next_id_and_counter().0)
    }

    /// Returns the first link ID if it is stored, and `None` if it must be decided again.
    fn store(
        &mut self,
        speculation: &Speculation,
        lowest_id: LinkId,
        knowledge: &mut Knowledge,
        terms: Terms<'_>,
    ) -> Result<Option<LinkId>, Failure> {
        let (layout, home, reads) = (terms.layout, self.database.number, &speculation.reads);
        let mut proposal = Proposal {
            reads: ReadSet::of(reads.iter().filter(|read| concerns(read, home, home, layout))),
            writes: WriteSet::of(speculation),
            new_links: speculation.new_links as i64,
            ..Proposal::default()
        };
        if terms.is_divided {
            match (Attempt { layout, home, reads, knowledge }).clear(&mut proposal, lowest_id) {
                Ok(Clearance::Granted) => {}
                Ok(Clearance::Conflict) => return Ok(None),
                Ok(Clearance::StaleCatalog) => return self.refresh().map(|()| None),
                Err(Error::Outdated) => return self.refresh().and(Err(Failure::Moved)),
                Err(error) => return Err(error.into()),
            }
        } else if !self.formats.allows(&self.database.db, proposal.writes.format)? {
            return Err(Failure::Final(Unavailable::OldFormat));
        }
        let stored = self.propose(&proposal, knowledge, terms);
        // If the outcome stays unknown, these codes may be in use.
        if !matches!(stored, Ok(None)) {
            self.counters = speculation.counters.clone();
        }
        Ok(stored?.map(|(first_id, _)| first_id))
    }

    /// Catches up with the first database.
    fn refresh(&mut self) -> Result<(), Failure> {
        match self.is_first() {
            true => Ok(self.poll_to_end(Instant::now())?),
            false if self.journal.databases.refresh() => Ok(()),
            false => Err(Error::Down("the first database is not being followed".into()).into()),
        }
    }

    /// Each database has a counter of its own, and uses only the codes that fall in its slots.
    fn lease_codes(&mut self, group: &[Transaction], terms: Terms<'_>) -> Result<(), Failure> {
        let (generated, stride) = (generated_count(group), terms.map_size as u64);
        // A few to spare make it rare that the codes of this database's slots run out.
        let spare = if generated > 0 && terms.is_divided { 32 + generated / 4 } else { 0 };
        let needed = (generated + spare) * stride;
        let (size, mut knowledge) = (LEASE_CODES * stride + needed, Knowledge::default());
        while self.counters.end - self.counters.start < needed {
            let lease = Proposal { codes_to_lease: size as i64, ..Proposal::default() };
            knowledge.advance(self.journal.engine.lock().cursors());
            if let Some((_, first)) = self.propose(&lease, &mut knowledge, terms)? {
                // Once the log has the lease's token, a rewind of the lease will be noticed.
                self.poll_to_end(terms.deadline)?;
                self.counters = leased_counters(first, size);
            }
        }
        Ok(())
    }

    /// Moves the database's counter, which seems to have come to codes that are used already.
    fn skip_codes(&mut self) -> Result<()> {
        self.counters = 0..0;
        self.database.db.query(SKIP_CODES, &[&(random_counter() as i64)], WRITE_TIMEOUT).map(drop)
    }

    fn poll_to_end(&mut self, deadline: Instant) -> Result<()> {
        loop {
            let rewinds = self.journal.rewinds.get();
            match self.step() {
                _ if self.journal.rewinds.get() != rewinds => return Err(Error::Rewound),
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.is_transient() && Instant::now() < deadline => {
                    std::thread::sleep(RETRY_DELAY);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Asks the database to store a proposal, and returns its first link ID and code counter. Returns
    /// `None` if it must be decided again: after a conflict, which adds to `knowledge`, or after an
    /// attempt to upgrade the schema for it.
    fn propose(
        &mut self,
        proposal: &Proposal,
        knowledge: &mut Knowledge,
        terms: Terms<'_>,
    ) -> Result<Option<(LinkId, u64)>, Failure> {
        let number = self.database.number;
        let (known, token) = (knowledge.of(number, terms.layout), &random::bytes::<16>()[..]);
        let Proposal { new_links, codes_to_lease, dealt_id, is_watching, .. } = proposal;
        let (reads, writes) = (proposal.reads.columns(), proposal.writes.columns());
        let timeout = WRITE_TIMEOUT + Duration::from_secs(proposal.writes.bytes as u64 >> 20);
        let rows = if terms.is_divided {
            let journal = &knowledge.cursors.get(number).ok_or(Error::Outdated)?.journal[..];
            let batch: [Param; _] = [
                &token,
                &journal,
                &known.token,
                &(terms.map_size as i32),
                dealt_id,
                is_watching,
                codes_to_lease,
            ];
            self.send(
                WRITE_PART,
                &[&batch[..], &known.columns(), &reads, &writes].concat(),
                timeout,
                terms.deadline,
            )?
        } else {
            let (batch, numbers): ([Param; _], [Param; _]) =
                ([&token, &known.token], [new_links, codes_to_lease]);
            let format = proposal.writes.format as i32;
            let params =
                [&batch[..], &known.columns()[1..], &reads, &numbers, &writes, &[&format]].concat();
            self.send(WRITE, &params, timeout, terms.deadline)?
        };
        match knowledge.learn(number, &rows).inspect_err(|_| self.avoid_database())? {
            Verdict::Stored(first_id, first_counter) => {
                if proposal.writes.len() > 0 {
                    self.database.avoided_since.store(None);
                }
                return Ok(Some((first_id, first_counter)));
            }
            Verdict::Conflict => {}
            Verdict::NoAnswer => self.formats.upgrade(&self.database.db)?,
            Verdict::Moved(fence) => {
                self.fence = fence.min(DATABASES_MAX);
                return self.refresh().and(Err(Failure::Moved));
            }
        }
        Ok(None)
    }

    fn avoid_database(&self) {
        self.database.avoided_since.store(Some(Instant::now()));
    }

    /// A database that has lost its standby answers polls, so only a write shows that it is back.
    pub fn probe_if_avoided(&self) {
        // A failure closes its connection, which must not be that of polls.
        let Database { avoided_since, report_db: db, .. } = &*self.database;
        if avoided_since.load().is_some_and(|since| since.elapsed() >= AVOID_TIME)
            && self.journal.databases.layout().all.len() > 1
        {
            avoided_since.store(db.query(PROBE, &[], PROBE_TIMEOUT).err().map(|_| Instant::now()));
        }
    }

    /// Sends a batch, and resends it until it is answered. Its token stops it being stored twice.
    fn send(
        &self,
        sql: &'static str,
        params: &[Param],
        timeout: Duration,
        deadline: Instant,
    ) -> Result<Vec<Row>, Failure> {
        let mut maybe_stored = false;
        loop {
            match self.database.db.query(sql, params, timeout) {
                Ok(rows) => return Ok(rows),
                Err(error @ Error::Failed(_)) => {
                    tracing::warn!(%error, "the outcome of a batch is unknown; asking again");
                    maybe_stored = true;
                }
                Err(error) if !maybe_stored => return Err(error.into()),
                Err(_) => {}
            }
            self.avoid_database();
            self.database.progress.record_failure(false);
            if Instant::now() >= deadline {
                return Err(Failure::Final(Unavailable::Cluster(OUTCOME_UNKNOWN.into())));
            }
            std::thread::sleep(RETRY_DELAY);
        }
    }
}

fn generated_count(group: &[Transaction]) -> u64 {
    let generates = |it: &&Change| matches!(it, Change::Create(new) if new.alias.is_none());
    let real = group.iter().filter(|transaction| !transaction.dry_run);
    real.flat_map(|it| &it.changes).filter(generates).count() as u64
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
            Committed::Decided(outcomes) => outcomes.iter_mut().for_each(|outcome| match outcome {
                Created(link) | Reused(link) | Replaced(link, _) => renumber(&mut link.id, first),
                Recalled(ReceiptRow::Link { id, .. }, _) => renumber(id, first),
                _ => {}
            }),
        }
    }
    results
}
