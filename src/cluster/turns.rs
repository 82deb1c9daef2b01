//! The changes that any database can take, and whose turn it is to take them.
//!
//! A node gives all that waits to one database, and what has gathered meanwhile to the next. Nodes go
//! round in the same order, so they fall into step, and each finds its next database free. If every
//! node wrote to every database at once, all would wait for each other's commits as they do with one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::databases::{Database, Layout};
use crate::store::upstream::Queues;

/// A database that has kept changes waiting for this long loses its turn.
const PATIENCE: Duration = Duration::from_millis(500);
/// A database that has had this many changes more than another is passed over.
const LEAD_MAX: u64 = 64;

pub struct Turns {
    pub queues: Arc<Queues>,
    state: Mutex<State>,
}

struct State {
    holder: usize,
    /// Since when changes have been seen to wait for the holder.
    waiting_since: Option<Instant>,
    /// By database: how many more it has had than the one with the fewest.
    leads: Vec<u64>,
}

impl Turns {
    pub fn new() -> Self {
        let state = State { holder: 0, waiting_since: None, leads: Vec::new() };
        Self { queues: Queues::new(), state: state.into() }
    }

    pub fn wake_holder(&self, layout: &Layout) {
        let holder = self.state.lock().holder;
        layout.all.get(holder).inspect(|database| database.queues.wake());
    }

    /// Whether changes wait that `database` should take now. If so, it must [`Self::pass`] afterwards.
    pub fn is_due(&self, database: &Database, layout: &Layout) -> bool {
        if self.queues.is_empty() {
            return false;
        }
        let mut state = self.state.lock();
        let is_overdue = state.waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        if state.holder != database.number && is_overdue && database.is_up() {
            (state.holder, state.waiting_since) = (database.number, None);
        } else if state.holder == database.number && !database.is_up() {
            state.advance(layout);
        }
        state.holder == database.number
    }

    /// Notes that `database` has taken so many changes, and gives the next its turn.
    pub fn pass(&self, database: &Database, changes: usize, layout: &Layout) {
        let mut state = self.state.lock();
        let count = state.leads.len().max(layout.all.len());
        state.leads.resize(count, 0);
        state.leads[database.number] += changes as u64;
        let up = layout.all.iter().filter(|it| it.is_up());
        let fewest = up.map(|it| state.leads[it.number]).min().unwrap_or(0);
        // One that is down falls no further behind, so it is not swamped when it returns.
        state.leads.iter_mut().for_each(|lead| *lead = lead.saturating_sub(fewest));
        if state.holder == database.number {
            state.advance(layout);
        }
    }
}

impl State {
    /// If no other is fit, the holder stays.
    fn advance(&mut self, layout: &Layout) {
        let count = layout.all.len();
        let others = (1..=count).map(|step| &layout.all[(self.holder + step) % count]);
        let lead = |database: &Database| self.leads.get(database.number).copied().unwrap_or(0);
        let up: Vec<_> = others.filter(|it| it.is_up()).collect();
        if let Some(next) = up.iter().find(|it| lead(it) <= LEAD_MAX).or(up.first()) {
            self.holder = next.number;
            next.queues.wake();
        }
        self.waiting_since = None;
    }
}
