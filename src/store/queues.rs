//! The transactions that wait for the writer: one fair queue for changes, and one for spent visits.

use std::collections::HashMap;
use std::sync::Arc;

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

use super::{Change, Committed, Transaction, Unavailable};
use crate::link::LinkId;
use crate::sys::fair_queue::{FairQueue, Tenant};
use crate::sys::metrics;

/// The capacity of each queue.
const QUEUE_TRANSACTIONS: usize = 4096;
const QUEUE_MAX_BYTES: usize = 64 << 20;
/// The most that a group takes from each queue, so that neither can starve the other. The
/// transaction that reaches it is still taken whole.
pub const GROUP_CHANGES: usize = 512;
/// How many visitors of one link may wait as tenants of their own. The rest share one line.
const LINK_VISITORS: usize = 64;

pub type Callback = Box<dyn FnOnce(Result<Committed, Unavailable>) + Send>;

/// Who waits for a transaction. By default, the server itself.
#[derive(Default)]
pub struct Submitter {
    pub tenant: Tenant,
    /// The memory that the wait holds.
    pub held_bytes: usize,
    /// Asked on the writer's thread when the transaction's turn comes. If it says no, the
    /// transaction is dropped.
    pub is_wanted: Option<Box<dyn Fn() -> bool + Send>>,
}

pub struct Submission {
    pub transaction: Transaction,
    pub done: Callback,
    pub by: Submitter,
    /// The link among whose [`LINK_VISITORS`] it is counted.
    visitor_of: Option<LinkId>,
}

impl Submission {
    pub fn is_wanted(&self) -> bool {
        self.by.is_wanted.as_ref().is_none_or(|is_wanted| is_wanted())
    }

    /// Answers that its queue is full.
    pub fn refuse(self) {
        (self.done)(Err(Unavailable::Busy));
    }
}

struct Waiting {
    queue: FairQueue<Submission>,
    visitors: HashMap<LinkId, usize>,
}

impl Waiting {
    fn push(&mut self, mut tenant: Tenant, mut new: Submission, bytes: usize) -> Vec<Submission> {
        // An address that waits already stays in its own line, and so takes no other's place here.
        if let [Change::Spend { id, .. }] = new.transaction.changes[..]
            && !self.queue.has(tenant)
        {
            match self.visitors.entry(id).or_default() {
                &mut LINK_VISITORS => tenant = Tenant::Link(id),
                visitors => (*visitors, new.visitor_of) = (*visitors + 1, Some(id)),
            }
        }
        let refused = self.queue.push(tenant, new, bytes);
        refused.iter().for_each(|submission| self.uncount(submission));
        refused
    }

    fn pop(&mut self) -> Option<Submission> {
        let (tenant, submission) = self.queue.start(false)?;
        self.queue.finish(tenant, cost(&submission) as u64);
        self.uncount(&submission);
        Some(submission)
    }

    fn uncount(&mut self, submission: &Submission) {
        let Some(link) = submission.visitor_of else { return };
        let visitors = self.visitors.get_mut(&link).expect("the submission was counted");
        *visitors -= 1;
        if *visitors == 0 {
            self.visitors.remove(&link);
        }
    }
}

pub fn commit_seconds() -> metrics::Histogram {
    metrics::histogram(
        "commit_seconds",
        "Time to decide, append, sync and publish a group of changes.",
    )
}

fn cost(submission: &Submission) -> usize {
    submission.transaction.changes.len().max(1)
}

pub struct Queues {
    changes: Mutex<Waiting>,
    spends: Mutex<Waiting>,
    wake: Sender<()>,
    woken: Receiver<()>,
}

impl Queues {
    pub fn new() -> Arc<Self> {
        let waiting = || {
            let queue = FairQueue::new(QUEUE_TRANSACTIONS, QUEUE_MAX_BYTES);
            Mutex::new(Waiting { queue, visitors: HashMap::new() })
        };
        let (wake, woken) = bounded(1);
        Arc::new(Self { changes: waiting(), spends: waiting(), wake, woken })
    }

    /// Reports the depth of the fullest of the queues that `all` returns.
    pub fn register_metrics(all: impl Fn() -> Vec<Arc<Self>> + Clone + Send + Sync + 'static) {
        let register = |name, pick: fn(&Self) -> &Mutex<Waiting>| {
            let all = all.clone();
            let depth =
                move || all().iter().map(|it| pick(it).lock().queue.len()).max().unwrap_or(0);
            metrics::queue(name, QUEUE_TRANSACTIONS, depth);
        };
        register("changes", |queues| &queues.changes);
        register("spends", |queues| &queues.spends);
    }

    /// Ends the wait of the thread that takes from these queues.
    pub fn wake(&self) {
        let _ = self.wake.try_send(());
    }

    /// Queues a transaction. Returns those that are refused for lack of room, perhaps this one.
    #[must_use]
    pub fn push(&self, by: Submitter, transaction: Transaction, done: Callback) -> Vec<Submission> {
        let Submitter { tenant, held_bytes, .. } = by;
        let waiting = if transaction.is_spend() { &self.spends } else { &self.changes };
        let submission = Submission { transaction, done, by, visitor_of: None };
        let refused = waiting.lock().push(tenant, submission, held_bytes);
        self.wake();
        refused
    }

    /// Returns the next group. A transaction leaves its queue only when the iterator yields it.
    pub fn group(&self, spends_first: bool) -> impl Iterator<Item = Submission> {
        let mut queues = [&self.changes, &self.spends];
        queues.rotate_left(spends_first.into());
        queues.into_iter().flat_map(|waiting| {
            let mut changes = 0;
            std::iter::from_fn(move || {
                let submission = (changes < GROUP_CHANGES).then(|| waiting.lock().pop())??;
                changes += cost(&submission);
                Some(submission)
            })
        })
    }

    pub fn is_empty(&self) -> bool {
        self.changes.lock().queue.is_empty() && self.spends.lock().queue.is_empty()
    }

    /// If nothing waits, returns a channel that becomes ready once something does.
    pub fn wakeup_if_empty(&self) -> Option<&Receiver<()>> {
        let _ = self.woken.try_recv();
        self.is_empty().then_some(&self.woken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::Code;

    /// Queues a spend whose time names its visitor, and returns the visitors that were refused.
    fn spend(queues: &Queues, visitor: u32, id: LinkId) -> Vec<u64> {
        let spend = Change::Spend { domain: 0, code: Code::from_stored(b"c"), id };
        let by = Submitter { tenant: Tenant::Ipv4(visitor), ..Submitter::default() };
        let refused =
            queues.push(by, Transaction::new(vec![spend], visitor.into()), Box::new(drop));
        refused.iter().map(|submission| submission.transaction.now).collect()
    }

    fn next_group_has(queues: &Queues, visitor: u64) -> bool {
        queues.group(true).any(|submission| submission.transaction.now == visitor)
    }

    #[test]
    fn one_address_crowds_out_no_visitor_of_any_link() {
        for links in [1, 5000] {
            let queues = Queues::new();
            (0..5000).for_each(|visit| drop(spend(&queues, 1, visit % links)));
            assert_eq!(spend(&queues, 2, 0), [1]);
            assert!(next_group_has(&queues, 2));
        }
    }

    #[test]
    fn the_crowd_of_one_link_crowds_out_no_visitor_of_another() {
        let queues = Queues::new();
        (0..5000).for_each(|visitor| drop(spend(&queues, visitor, 1)));
        assert_ne!(spend(&queues, 9000, 2), [9000]);
        assert!(next_group_has(&queues, 9000));
        while queues.group(true).count() > 0 {}
        assert!(queues.spends.lock().visitors.is_empty());
    }

    #[test]
    fn a_group_takes_one_large_batch_and_every_small_change_that_waits_behind_more() {
        let queues = Queues::new();
        let push = |owner, rows, held_bytes| {
            let by = Submitter { tenant: Tenant::Owner(owner), held_bytes, is_wanted: None };
            let changes = vec![Change::DeleteDomain { id: 0, version: 1 }; rows];
            queues.push(by, Transaction::new(changes, owner), Box::new(drop)).len()
        };
        let owners = || queues.group(false).map(|it| it.transaction.now).collect::<Vec<_>>();
        assert_eq!([(); 5].map(|()| push(1, 1000, QUEUE_MAX_BYTES / 4)), [0, 0, 0, 0, 1]);
        assert_eq!(owners(), [1]);
        assert_eq!(push(2, 1, 100), 0);
        assert_eq!(owners(), [2, 1]);
    }
}
