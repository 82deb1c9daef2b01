//! Creates many links with one sync. Each row succeeds or fails alone.

use super::idempotency::HashedRetry;
use super::plan::{PlannedRow, Planner};
use super::{Action, Caller, Error, Event, Lane, LinkName, Origin, Retry, Shortener, Subject};
use crate::access::{Allow, Buckets};
use crate::limits::{BATCH_MAX_BYTES, BATCH_MAX_LINKS};
use crate::link::fields::LinkInput;
use crate::link::{Code, DomainId, Link};
use crate::store::{Change, Committed, ErrorKind, Outcome, Receipt, ReceiptRow, Transaction};
use crate::sys::clock::UnixSecs;
use crate::wire::BatchOptions;

/// Percent-encoding can treble a target, so no batch stores more than this.
const REPLAYED_TARGETS_MAX_BYTES: usize = 3 * BATCH_MAX_BYTES;

pub struct BatchOutcome {
    /// For each row, in order: what it did, and to which link. A row that reused or equalled a stored
    /// link has no action.
    pub rows: Vec<Result<(Option<Action>, RowLink), Error>>,
    /// The request was a retry, and this is its first result again.
    pub replayed: bool,
}

pub enum RowLink {
    Whole(Box<Link>),
    /// In a replay whose whole links would take too much room.
    Named(DomainId, Code),
    /// The link has been deleted since or, in a dry run, its domain does not exist yet.
    Missing,
}

impl Shortener {
    /// `rows` holds an error for each row that could not be decoded.
    pub async fn batch(
        &self,
        caller: &Caller,
        rows: impl ExactSizeIterator<Item = Result<LinkInput, Error>> + Clone,
        options: BatchOptions,
        retry: Option<Retry<'_>>,
    ) -> Result<BatchOutcome, Error> {
        caller.require(Allow::Writers)?;
        self.enter(Lane::Slow, caller).await?;
        if rows.len() > BATCH_MAX_LINKS {
            let detail = format!("a batch holds at most {BATCH_MAX_LINKS} links");
            return Err(Error::new(ErrorKind::TooLarge, detail).at("links"));
        }
        // A dry run changes nothing, so it leaves its key free for the real one.
        let retry = retry.map(|retry| self.hash_retry(caller, retry)).transpose()?;
        let retry = retry.filter(|_| !options.dry_run);
        let (idempotency, now) = (retry.map(|retry| retry.hashes), caller.now());
        if let Some(receipt) = idempotency.and_then(|it| self.store.receipt(it.key, now)) {
            return self.replay_batch(caller, retry, receipt, rows).await;
        }
        if !options.dry_run {
            self.quota(caller, Buckets::peek)?;
        } else if self.cluster.is_some() {
            // No journal checks a dry run, so this node must have what the others have acknowledged.
            self.catch_up(caller.address, caller.held_bytes).await;
            self.enter(Lane::Slow, caller).await?;
        }
        let mut planner = Planner::new(self, caller, options);
        let mut planned = planner.plan(rows.clone()).await?;
        let transaction = |planned: Vec<_>| {
            let (changes, known): (_, Vec<_>) = planned.into_iter().map(split).unzip();
            (
                Transaction {
                    dry_run: options.dry_run,
                    idempotency,
                    ..caller.transaction(changes)
                },
                known,
            )
        };
        let (committed, known) = if options.dry_run {
            planner.refuse_loops(&mut planned)?;
            let (transaction, known) = transaction(planned);
            (self.dry_run(caller, transaction).await?, known)
        } else {
            let _loop_lock = planner.refuse_loops(&mut planned)?;
            let (transaction, known) = transaction(planned);
            (self.commit_blocking(caller, transaction)?, known)
        };
        let outcomes = match committed {
            Committed::Replayed(receipt) => {
                return self.replay_batch(caller, retry, receipt, rows).await;
            }
            Committed::Decided(outcomes) => outcomes,
        };
        if !options.dry_run {
            let events = outcomes.iter().filter_map(|outcome| {
                let (action, link, fields) = match outcome {
                    Outcome::Created(link) => (Action::Create, link, &[][..]),
                    Outcome::Replaced(link, fields) => (Action::Overwrite, link, &fields[..]),
                    _ => return None,
                };
                Some(Event { action, subject: Subject::Link(link), fields })
            });
            self.emit_all(Origin::Batch(caller), &events.collect::<Vec<_>>());
        }
        let is_recalled = |outcome: &Outcome| matches!(outcome, Outcome::Recalled(..));
        if !outcomes.iter().any(is_recalled) {
            let result =
                |(known, outcome): (Option<_>, _)| known.unwrap_or_else(|| result_of(outcome));
            let rows = known.into_iter().zip(outcomes).map(result).collect();
            return Ok(BatchOutcome { rows, replayed: false });
        }
        // Some of a cluster's databases had decided their rows at an earlier attempt.
        let is_new = |it: &Outcome| matches!(it, Outcome::Created(_) | Outcome::Replaced(..));
        let (replayed, mut results, mut target_bytes) =
            (!outcomes.iter().any(is_new), Vec::new(), 0);
        for ((known, outcome), input) in known.into_iter().zip(outcomes).zip(rows) {
            results.push(match outcome {
                Outcome::Recalled(row, at) => {
                    self.replay_row(caller, (row, at), input, &mut target_bytes)
                }
                outcome => known.unwrap_or_else(|| result_of(outcome)),
            });
        }
        Ok(BatchOutcome { rows: results, replayed })
    }

    async fn replay_batch(
        &self,
        caller: &Caller,
        retry: Option<HashedRetry<'_>>,
        receipt: Receipt,
        inputs: impl Iterator<Item = Result<LinkInput, Error>>,
    ) -> Result<BatchOutcome, Error> {
        let receipt = retry.expect("only a retry is replayed").verify(receipt)?;
        let (mut rows, mut target_bytes) = (Vec::new(), 0);
        for (row, input) in receipt.rows.into_iter().zip(inputs) {
            match self.replay_row(caller, (row, receipt.at), input, &mut target_bytes) {
                // A failed read says nothing about its row, so it fails the whole retry.
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                row => rows.push(row),
            }
            self.give_way(caller).await?;
        }
        Ok(BatchOutcome { rows, replayed: true })
    }

    /// Returns the result of a row that was decided `at` that time. `target_bytes` counts what the rows
    /// so far hold.
    fn replay_row(
        &self,
        caller: &Caller,
        (row, at): (ReceiptRow, UnixSecs),
        input: Result<LinkInput, Error>,
        target_bytes: &mut usize,
    ) -> RowOutcome {
        // Edits since then can have made the targets far longer than the request.
        let mut bounded = |link: Link| {
            *target_bytes += link.spec.targets().map(<[u8]>::len).sum::<usize>();
            match *target_bytes > REPLAYED_TARGETS_MAX_BYTES {
                true => RowLink::Named(link.domain, link.code),
                false => RowLink::Whole(Box::new(link)),
            }
        };
        match row {
            ReceiptRow::Link { created, id, domain, code } => {
                let link = self.recall(caller, (id, domain, code), at, input)?;
                Ok((created.then_some(Action::Create), bounded(link)))
            }
            // The receipt names no link for such a row, so it is looked up by the row's alias.
            ReceiptRow::Unchanged => {
                let LinkInput { domain, alias, .. } = input?;
                let name = LinkName { domain: domain.as_deref(), code: &alias.unwrap_or_default() };
                match self.link(caller, name) {
                    Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
                    found => Ok((None, found.map_or(RowLink::Missing, &mut bounded))),
                }
            }
            ReceiptRow::Failed { kind, detail } if detail.is_empty() => Err(Error::new(
                kind,
                "the row was refused, and only the first answer has the reason",
            )),
            ReceiptRow::Failed { kind, detail } => Err(Error { detail, ..Error::new(kind, "") }),
        }
    }
}

type RowOutcome = Result<(Option<Action>, RowLink), Error>;

/// Returns a row's change, and its result if that is known without the store.
fn split(row: PlannedRow) -> (Change, Option<RowOutcome>) {
    let (kept, result) = match row {
        PlannedRow::Store(create) => return (Change::Create(create), None),
        PlannedRow::Same(link) => (ReceiptRow::Unchanged, Ok((None, RowLink::Whole(link)))),
        PlannedRow::WouldAddDomain => {
            (ReceiptRow::Unchanged, Ok((Some(Action::Create), RowLink::Missing)))
        }
        PlannedRow::Refused(error) => {
            (ReceiptRow::Failed { kind: error.kind, detail: error.detail.clone() }, Err(error))
        }
    };
    (Change::Skip(kept), Some(result))
}

fn result_of(outcome: Outcome) -> RowOutcome {
    match outcome {
        Outcome::Created(link) => Ok((Some(Action::Create), RowLink::Whole(link))),
        Outcome::Replaced(link, _) => Ok((Some(Action::Overwrite), RowLink::Whole(link))),
        Outcome::Reused(link) => Ok((None, RowLink::Whole(link))),
        Outcome::Refused(refusal) => Err(refusal.into()),
        _ => unreachable!("a batch only creates links"),
    }
}
