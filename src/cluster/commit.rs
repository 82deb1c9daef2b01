//! Commits a group of changes through the database.
//!
//! The store's own rules decide the group against this node's table. The database stores the
//! result only if no record that the rules looked at is unknown to the node; otherwise it returns
//! those records, and the group is decided again.

use std::ops::Range;
use std::time::{Duration, Instant};

use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::Error;
use super::follow::Follower;
use super::rows::{Reads, Writes, record_in, renumber, renumber_receipt};
use crate::link::LinkId;
use crate::store::upstream::{Results, Trial};
use crate::store::{CODE_SPACE, Change, Committed, Ledger, Outcome, Transaction, Unavailable};
use crate::sys::clock::unix_now;
use crate::sys::{metrics, random};

/// A group takes no further transaction once it has this many changes.
const GROUP_CHANGES: usize = 5000;
/// A restart gives up the rest of a lease.
const LEASE_CODES: u64 = 4096;
/// For one answer; a second more for each megabyte.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);
/// For a whole group, retries included.
const GROUP_PATIENCE: Duration = Duration::from_secs(10);
/// A group that has lost this many races, and for this long, fails: meanwhile the node does not poll.
const RACE_PATIENCE: (u32, Duration) = (8, Duration::from_secs(1));
const RETRY_PAUSE: Duration = Duration::from_millis(50);

const WRITE: &str = "select * from shorthop.write(
    $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)";

const UNKNOWN: &str = "the cluster's database failed, and the change may or may not \
                       have been made; a retry with an Idempotency-Key is safe";
const NOT_SERVED: &str = "the change is stored in the cluster, but this node does not serve it yet";
const CONTENDED: &str = "other nodes keep changing the same links; nothing was changed";

#[derive(Default)]
struct Proposal {
    reads: Reads,
    writes: Writes,
    new_links: i64,
    lease: i64,
}

/// Records that the database sent back, and that the table lacks.
#[derive(Default)]
struct News {
    sequences: Vec<i64>,
    records: Vec<Vec<u8>>,
}

struct Stored {
    first_link_id: LinkId,
    first_counter: u64,
}

impl Follower {
    pub fn commit_group(
        &mut self,
        ledger: &mut Ledger,
        waiting: &mut dyn Iterator<Item = Transaction>,
    ) -> Results {
        let (mut group, mut changes) = (Vec::new(), 0);
        while let Some(transaction) = (changes < GROUP_CHANGES).then(|| waiting.next()).flatten() {
            changes += transaction.changes.len();
            group.push(transaction);
        }
        // Apart, so that a race for one busy limited link cannot fail other changes.
        let parts = group.chunk_by(|one, next| one.is_spend() == next.is_spend());
        let decide =
            |part: &[_]| self.decide(ledger, part).unwrap_or_else(|why| vec![Err(why); part.len()]);
        parts.flat_map(decide).collect()
    }

    /// As on a single node, the base URL of the latest start names the default domain.
    pub fn name_default_domain(&mut self, ledger: &mut Ledger) {
        if let Some(host) = self.options.default_host.as_ref().filter(|_| self.default_unnamed) {
            let change = Change::NameDefault(host.clone());
            let named = self.decide(ledger, &[Transaction::new(vec![change], unix_now())]);
            self.default_unnamed = named.is_err();
        }
    }

    fn decide(
        &mut self,
        ledger: &mut Ledger,
        group: &[Transaction],
    ) -> Result<Results, Unavailable> {
        if self.rebuild.is_some() {
            return Err(Error::Rewound.into());
        }
        // This node could store changes then, but not serve them.
        if let Some(error @ (Error::Local(_) | Error::Foreign)) = &self.trouble {
            return Err(error.clone().into());
        }
        let deadline = Instant::now() + GROUP_PATIENCE;
        self.lease_codes(ledger, group, deadline)?;
        let (mut news, mut lost, began) = (News::default(), 0, Instant::now());
        while Instant::now() < deadline
            && (lost < RACE_PATIENCE.0 || began.elapsed() < RACE_PATIENCE.1)
        {
            let counters = std::mem::take(&mut self.counters);
            let trial = ledger.trial(group, &news.records, counters.clone());
            // If the outcome stays unknown, these codes may be in use.
            self.counters = trial.counters.clone();
            if let Some(stored) =
                self.propose(ledger, &Proposal::of(&trial), &mut news, deadline)?
            {
                self.catch_up(ledger, deadline).map_err(|error| match error {
                    Error::Rewound | Error::Empty | Error::Foreign => {
                        Unavailable::Cluster(UNKNOWN.into())
                    }
                    _ => Unavailable::Cluster(NOT_SERVED.into()),
                })?;
                return Ok(renumbered(trial.results, stored.first_link_id));
            }
            (self.counters, lost) = (counters, lost + 1);
            let help =
                "Groups of changes that were decided again, with records that the node lacked.";
            metrics::counter("cluster_retries_total", help, &[]).increment();
        }
        Err(Unavailable::Cluster(CONTENDED.into()))
    }

    fn lease_codes(
        &mut self,
        ledger: &mut Ledger,
        group: &[Transaction],
        deadline: Instant,
    ) -> Result<(), Unavailable> {
        let generates =
            |change: &&Change| matches!(change, Change::Create(it) if it.alias.is_none());
        let real = group.iter().filter(|transaction| !transaction.dry_run);
        let needed = real.flat_map(|it| &it.changes).filter(generates).count() as u64;
        let (size, mut news) = (LEASE_CODES + needed, News::default());
        while self.counters.end - self.counters.start < needed {
            let lease = Proposal { lease: size as i64, ..Proposal::default() };
            if let Some(stored) = self.propose(ledger, &lease, &mut news, deadline)? {
                // Once the log has the lease's token, a rewind of the lease will be noticed.
                self.catch_up(ledger, deadline)?;
                self.counters = leased(stored.first_counter, size);
            }
        }
        Ok(())
    }

    fn catch_up(&mut self, ledger: &mut Ledger, deadline: Instant) -> Result<(), Error> {
        loop {
            let rewinds = self.rewinds.get();
            match self.step(ledger) {
                _ if self.rewinds.get() != rewinds => return Err(Error::Rewound),
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(error) if error.may_pass() && Instant::now() < deadline => {
                    std::thread::sleep(RETRY_PAUSE);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// `None` if nothing was stored, and `news` has grown.
    fn propose(
        &mut self,
        ledger: &Ledger,
        proposal: &Proposal,
        news: &mut News,
        deadline: Instant,
    ) -> Result<Option<Stored>, Unavailable> {
        let cursor = ledger.cursor().expect("a node that has joined has a cursor");
        let (token, seen_token) = (&random::bytes::<16>()[..], &cursor.token[..]);
        let (seen, from, to) =
            (cursor.sequence as i64, self.slots.start as i16, self.slots.end as i16);
        let node: [&(dyn ToSql + Sync); _] =
            [&token, &seen_token, &seen, &from, &to, &news.sequences];
        let numbers: [&(dyn ToSql + Sync); _] = [&proposal.new_links, &proposal.lease];
        let (reads, writes) = (proposal.reads.columns(), proposal.writes.columns());
        let patience = ANSWER_PATIENCE + Duration::from_secs(proposal.writes.bytes as u64 >> 20);
        let rows =
            self.send(&[&node[..], &reads, &numbers, &writes].concat(), patience, deadline)?;
        for row in &rows {
            let (first, second) = (row.get::<_, i64>(1), row.get::<_, i64>(2));
            match row.get(0) {
                "stored" => {
                    return Ok(Some(Stored {
                        first_link_id: first as u64,
                        first_counter: second as u64,
                    }));
                }
                "news" => {
                    news.records.push(record_in(row, 1, 3)?);
                    news.sequences.push(second);
                }
                _ => return Err(Error::Rewound.into()),
            }
        }
        Ok(None)
    }

    /// Until an answer comes, sends the same batch again: its token keeps it from counting twice.
    fn send(
        &self,
        parameters: &[&(dyn ToSql + Sync)],
        patience: Duration,
        deadline: Instant,
    ) -> Result<Vec<Row>, Unavailable> {
        let mut maybe_stored = false;
        loop {
            match self.session.query(WRITE, parameters, patience) {
                Ok(rows) => return Ok(rows),
                Err(error @ Error::Failed(_)) => {
                    tracing::warn!(%error, "the outcome of a batch is unknown; asking again");
                    maybe_stored = true;
                }
                Err(error) if !maybe_stored => return Err(error.into()),
                Err(_) => {}
            }
            self.progress.stalled(false);
            if Instant::now() >= deadline {
                return Err(Unavailable::Cluster(UNKNOWN.into()));
            }
            std::thread::sleep(RETRY_PAUSE);
        }
    }
}

impl Proposal {
    fn of(trial: &Trial) -> Self {
        let (reads, writes) = (Reads::of(&trial.reads), Writes::of(&trial.records));
        Self { reads, writes, new_links: trial.new_links as i64, lease: 0 }
    }
}

/// The database's counter only rises; the space of codes wraps.
fn leased(first: u64, size: u64) -> Range<u64> {
    let start = first % CODE_SPACE;
    start..CODE_SPACE.min(start + size)
}

fn renumbered(mut results: Results, first: LinkId) -> Results {
    for committed in results.iter_mut().flatten() {
        match committed {
            Committed::Replayed(receipt) => renumber_receipt(receipt, first),
            Committed::Decided(outcomes) => {
                for outcome in outcomes {
                    if let Outcome::Created(link)
                    | Outcome::Reused(link)
                    | Outcome::Replaced(link) = outcome
                    {
                        renumber(&mut link.id, first);
                    }
                }
            }
        }
    }
    results
}
