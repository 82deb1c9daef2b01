//! A thread for each database, which takes groups of changes from its queue and polls between them. So
//! a database that is slow or down holds up only its own changes.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::Select;
use parking_lot::Mutex;

use super::commit::Failure;
use super::databases::Layout;
use super::follower::Follower;
use super::journal::Journal;
use super::route::{Home, homes};
use super::scan_client::FIRST_CONNECT_TIMEOUT;
use super::slot_map::SlotMap;
use super::{Result, notes};
use crate::store::upstream::{
    Callback, GROUP_CHANGES, Queues, Submission, Upstream, commit_seconds,
};
use crate::store::{Change, Committed, Note, OpenError, Submitter, Transaction, Unavailable};
use crate::sys::clock::unix_now;
use crate::sys::task;

/// A group takes no further transaction once it has this many changes.
const GROUP_CHANGES_MAX: usize = 5000;
/// How long, and how many, transactions may wait for their slots to arrive in another database.
const MOVE_TIMEOUT: Duration = Duration::from_secs(5);
const PARKED_MAX: usize = 4096;
/// A transaction of this age is not sent to yet another database.
const REROUTE_MAX_SECS: u64 = 30;
const BEING_MOVED: &str = "the link's slot is being moved to another database; nothing was changed";

pub struct Lanes {
    journal: Arc<Journal>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    further_count: Mutex<usize>,
}

impl Lanes {
    pub fn new(journal: Arc<Journal>) -> Arc<Self> {
        let (databases, floating) = (journal.databases.clone(), journal.turns.queues.clone());
        Queues::register_metrics(move || {
            databases
                .layout()
                .all
                .iter()
                .map(|it| it.queues.clone())
                .chain([floating.clone()])
                .collect()
        });
        Arc::new(Self { journal, threads: Mutex::default(), further_count: Mutex::default() })
    }

    pub fn start(self: &Arc<Self>, follower: Follower) -> Result<()> {
        let thread =
            std::thread::Builder::new().name(format!("database-{}", follower.database.number));
        let lane = Lane { lanes: self.clone(), follower, parked: Vec::new(), spends_first: false };
        self.threads.lock().push(thread.spawn(|| lane.run()).map_err(OpenError::Thread)?);
        Ok(())
    }

    /// Starts a thread for each database after the first that has none.
    pub fn start_further(self: &Arc<Self>) -> Result<()> {
        let mut count = self.further_count.lock();
        for database in &self.journal.databases.layout().all[1 + *count..] {
            self.start(Follower::new(self.journal.clone(), database.clone()))?;
            *count += 1;
        }
        Ok(())
    }
}

impl Upstream for Lanes {
    fn submit(&self, by: Submitter, transaction: Transaction, done: Callback) -> Vec<Submission> {
        self.journal.submit(by, transaction, done)
    }

    /// A move would not notice such a delete, so they wait until it is over.
    fn delete_notes(&self, notes: &[Note]) -> bool {
        let layout = self.journal.databases.layout();
        !self.journal.is_rebuilding()
            && layout
                .followed()
                .all(|it| it.last_error.lock().is_none() && !it.is_moving.load(Relaxed))
            && layout.followed().all(|it| notes::delete(&it.report_db, notes).is_ok())
    }

    fn stop(&self) {
        let Journal { databases, turns, is_stopping, .. } = &*self.journal;
        is_stopping.store(true, SeqCst);
        databases.layout().all.iter().for_each(|database| database.queues.wake());
        while let Some(thread) = { self.threads.lock().pop() } {
            let _ = thread.join();
        }
        for queues in databases.layout().all.iter().map(|it| &it.queues).chain([&turns.queues]) {
            while !queues.is_empty() {
                queues.group(false).for_each(|rest| (rest.done)(Err(Unavailable::Stopping)));
            }
        }
    }
}

struct Lane {
    lanes: Arc<Lanes>,
    follower: Follower,
    /// Transactions whose slots this database has given up and the next has not got yet, and since when.
    parked: Vec<(Instant, Submission)>,
    spends_first: bool,
}

enum Placement {
    Here,
    Elsewhere,
    InBetween,
}

type Answer = (Callback, Result<Committed, Unavailable>);

impl Lane {
    fn run(mut self) {
        let (latency, journal) = (commit_seconds(), self.follower.journal.clone());
        self.follower.database.db.wait_for_first_attempt(FIRST_CONNECT_TIMEOUT);
        while !journal.is_stopping() {
            let start = Instant::now();
            if self.commit_group().is_some() {
                latency.observe(start.elapsed());
            }
            self.follow();
            self.follower.probe_if_avoided();
            self.review_parked();
            self.wait();
        }
        // Commits the rest, but stops at a failure: a database may take seconds to fail each group.
        while self.commit_group() == Some(true) {}
        self.parked.drain(..).for_each(|(_, rest)| (rest.done)(Err(Unavailable::Stopping)));
    }

    fn follow(&mut self) {
        let follower = &mut self.follower;
        let requested = follower.database.progress.poll_requests.try_recv().is_ok();
        if (requested || Instant::now() >= follower.next_poll) && follower.step() == Ok(true) {
            follower.name_default_domain();
        }
        if follower.is_first()
            && let Err(error) = self.lanes.start_further()
        {
            tracing::warn!(%error, "cannot follow a further database");
        }
    }

    fn wait(&self) {
        let Follower { journal, database, next_poll, .. } = &self.follower;
        let Some(submitted) = database.queues.wakeup_if_empty() else { return };
        if !journal.turns.is_due(database, &journal.databases.layout()) && !journal.is_stopping() {
            let mut any = Select::new();
            any.recv(submitted);
            any.recv(&database.progress.poll_requests);
            let _ = any.ready_deadline(*next_poll);
        }
    }

    /// Commits one group. Returns whether any of it succeeded, or `None` if nothing was waiting.
    fn commit_group(&mut self) -> Option<bool> {
        let (journal, database) = (self.follower.journal.clone(), self.follower.database.clone());
        let layout = journal.databases.layout();
        let has_turn = journal.turns.is_due(&database, &layout);
        let floating: Vec<_> =
            has_turn.then(|| journal.turns.queues.group(false)).into_iter().flatten().collect();
        let floating_changes: usize = floating.iter().map(|it| it.transaction.changes.len()).sum();
        // If more waits than one group takes, the next database need not wait for this one.
        let mut turn =
            has_turn.then_some(|| journal.turns.pass(&database, floating_changes, &layout));
        turn.take_if(|_| floating_changes >= GROUP_CHANGES).inspect(|pass| pass());

        // A group can fill up from one queue, so they take turns to go first.
        self.spends_first = !self.spends_first;
        let (mut own, mut changes) = (database.queues.group(self.spends_first), floating_changes);
        let own = std::iter::from_fn(|| {
            let next = (changes < GROUP_CHANGES_MAX).then(|| own.next())??;
            changes += next.transaction.changes.len();
            Some(next)
        });
        let mut answers = Vec::new();
        let (group, room) = self.sift(own.chain(floating), &layout, &mut answers);
        let was_empty = group.is_empty() && answers.is_empty();
        self.commit(group, room, &layout, &mut answers);
        let any =
            answers.iter().any(|(_, result)| matches!(result, Ok(_) | Err(Unavailable::Unwanted)));
        task::together(|| answers.into_iter().for_each(|(done, result)| done(result)));
        turn.inspect(|pass| pass());
        (!was_empty).then_some(any)
    }

    /// Returns the submissions that this database is to decide now, and the room that they leave on
    /// the node's disk. What is stored comes back into its log, which must then take it.
    fn sift(
        &mut self,
        waiting: impl Iterator<Item = Submission>,
        layout: &Layout,
        answers: &mut Vec<Answer>,
    ) -> (Vec<Submission>, u64) {
        let (journal, mut group, mut room) = (self.follower.journal.clone(), Vec::new(), None);
        for submission in waiting {
            match self.placement(&submission.transaction, layout) {
                _ if !submission.is_wanted() => {
                    answers.push((submission.done, Err(Unavailable::Unwanted)))
                }
                Placement::Elsewhere => {
                    self.reroute(submission, Unavailable::Cluster(BEING_MOVED.into()))
                }
                Placement::InBetween if self.parked.len() < PARKED_MAX => {
                    self.parked.push((Instant::now(), submission))
                }
                Placement::InBetween => answers.push((submission.done, Err(Unavailable::Busy))),
                Placement::Here => {
                    let room = room.get_or_insert_with(|| {
                        let free_bytes = journal.disk.free_bytes().unwrap_or(u64::MAX);
                        journal.engine.lock().room_for_changes(free_bytes, &journal.options)
                    });
                    match room.checked_sub(submission.transaction.room_needed()) {
                        Some(left) => {
                            *room = left;
                            group.push(submission);
                        }
                        None => answers.push((submission.done, Err(Unavailable::DiskFull))),
                    }
                }
            }
        }
        (group, room.unwrap_or(0))
    }

    fn placement(&self, transaction: &Transaction, layout: &Layout) -> Placement {
        let Follower { journal, database, fence, .. } = &self.follower;
        let (databases, map) = (layout.all.len(), SlotMap::of(layout.all.len().max(*fence)));
        if databases.max(*fence) == 1 {
            return Placement::Here;
        }
        // It may have been queued before its request could have parts in other databases.
        let is_undivided = transaction.idempotency.is_some()
            && transaction
                .part
                .as_ref()
                .map_or(transaction.changes.len() > 1, |it| usize::from(it.databases) < databases);
        let mut placement = Placement::Here;
        for home in homes(transaction, &journal.store) {
            match home {
                Home::Slot(slot) if layout.map.owner(slot) != database.number => {
                    return Placement::Elsewhere;
                }
                Home::Slot(slot) if map.owner(slot) != database.number => {
                    placement = Placement::InBetween
                }
                _ => {}
            }
        }
        if is_undivided && databases > 1 { Placement::Elsewhere } else { placement }
    }

    fn commit(
        &mut self,
        group: Vec<Submission>,
        room: u64,
        layout: &Layout,
        answers: &mut Vec<Answer>,
    ) {
        let (transactions, waiters): (Vec<_>, Vec<_>) =
            group.into_iter().map(|it| (it.transaction, (it.by, it.done))).unzip();
        // Spent visits commit separately, so that conflicts over one busy link fail no other change.
        // So does each delete of a domain, as it needs every database.
        let is_apart = |it: &Transaction| {
            it.changes.iter().any(|it| matches!(it, Change::DeleteDomain { .. }))
        };
        let parts = transactions.chunk_by(|one, next| {
            one.is_spend() == next.is_spend() && !is_apart(one) && !is_apart(next)
        });
        let fence = self.follower.fence;
        let results: Vec<_> =
            parts.flat_map(|part| self.follower.commit_group(part, layout, fence, room)).collect();
        let Follower { journal, database, .. } = &self.follower;
        for ((transaction, (by, done)), result) in
            transactions.into_iter().zip(waiters).zip(results)
        {
            let can_go_elsewhere = || {
                let is_free = |home| matches!(home, Home::Anywhere | Home::Preferred(_));
                transaction.idempotency.is_none()
                    && !database.is_up()
                    && layout.all[0].is_up()
                    && homes(&transaction, &journal.store).all(is_free)
            };
            match result {
                Ok(committed) => answers.push((done, Ok(committed))),
                Err(Failure::Moved) => {
                    self.resubmit(by, transaction, done, Unavailable::Cluster(BEING_MOVED.into()))
                }
                Err(Failure::Unsent(why)) if can_go_elsewhere() => {
                    self.resubmit(by, transaction, done, why)
                }
                Err(Failure::Unsent(why) | Failure::Final(why)) => answers.push((done, Err(why))),
            }
        }
    }

    fn reroute(
        &self,
        Submission { by, transaction, done, .. }: Submission,
        otherwise: Unavailable,
    ) {
        self.resubmit(by, transaction, done, otherwise);
    }

    fn resubmit(
        &self,
        by: Submitter,
        transaction: Transaction,
        done: Callback,
        otherwise: Unavailable,
    ) {
        match unix_now() < transaction.now + REROUTE_MAX_SECS {
            true => self
                .follower
                .journal
                .submit(by, transaction, done)
                .into_iter()
                .for_each(Submission::refuse),
            false => done(Err(otherwise)),
        }
    }

    fn review_parked(&mut self) {
        let has_arrived = self.follower.journal.databases.layout().all.len() >= self.follower.fence;
        let is_over = |(since, _): &mut (Instant, _)| has_arrived || since.elapsed() > MOVE_TIMEOUT;
        for (_, submission) in self.parked.extract_if(.., is_over).collect::<Vec<_>>() {
            match has_arrived {
                true => self.reroute(submission, Unavailable::Cluster(BEING_MOVED.into())),
                false => (submission.done)(Err(Unavailable::Cluster(BEING_MOVED.into()))),
            }
        }
    }
}
