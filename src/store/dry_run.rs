//! Decides changes without storing them, on the caller's thread and not on the writer's.

use std::time::{Duration, Instant};

use super::decide::decide_one;
use super::overlay::{Overlay, Pending};
use super::{Change, Outcome, Permutation, Shared};
use crate::sys::clock::UnixSecs;
use crate::sys::random;

/// A step holds the index, which the writer must wait for, for about this long.
const STEP_TIME: Duration = Duration::from_micros(200);

/// Each change sees those before it, and whatever has been committed by the time of its step.
pub struct DryRun {
    changes: std::vec::IntoIter<Change>,
    now: UnixSecs,
    /// Not the store's own, so that the codes reveal nothing of the next real ones.
    permutation: Permutation,
    pending: Option<Pending>,
    outcomes: Vec<Outcome>,
}

impl DryRun {
    /// `changes` may concern only links.
    pub fn new(changes: Vec<Change>, now: UnixSecs) -> Self {
        let (permutation, outcomes) = (Permutation::new(&random::bytes()), Vec::new());
        Self { changes: changes.into_iter(), now, permutation, pending: None, outcomes }
    }

    /// Decides some more changes. Returns the outcomes of all, once none is left.
    pub fn step(&mut self, store: &Shared) -> Option<Vec<Outcome>> {
        let index = store.index();
        let mut overlay = Overlay::resume_dry_run(&index, &self.permutation, self.pending.take());
        let end = Instant::now() + STEP_TIME;
        for change in self.changes.by_ref() {
            let outcome = decide_one(&mut overlay, change, self.now);
            self.outcomes.push(outcome.unwrap_or_else(Outcome::Refused));
            if Instant::now() >= end {
                break;
            }
        }
        self.pending = Some(overlay.into_pending());
        (self.changes.len() == 0).then(|| std::mem::take(&mut self.outcomes))
    }
}
