//! What a node may still do while it does not follow the journal.
//!
//! It takes no keys if it may have missed a revocation. It is unready only if another node could
//! serve better: a failure that all nodes share must not make a load balancer drop them all.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Error, Result};
use crate::sys::metrics;

/// A node tells its peers that it follows if it caught up this recently.
pub const FOLLOWING_LAG_MAX: Duration = Duration::from_secs(1);
/// It asks them after this long. The gap to the above keeps an outage's start from counting.
pub const ASK_PEERS_AFTER: Duration = Duration::from_secs(5);
/// How long keys work when the node cannot tell an outage from being cut off.
const KEYS_LAG_MAX: Duration = Duration::from_secs(60);

pub struct Health {
    /// Follows from `state`, and can be read without its lock.
    is_ready: AtomicBool,
    state: Mutex<HealthState>,
}

struct HealthState {
    /// When the node last had every change, or else when it started.
    current_at: Instant,
    has_caught_up: bool,
    /// Why the node takes no keys. It stays until the node has caught up, whatever fails meanwhile.
    fault: Option<Error>,
    /// Whether a fault since then was in this node, rather than in what all nodes share.
    is_at_fault: bool,
    has_following_peer: bool,
    /// Whether a peer follows one of the further databases, and this node should but does not.
    has_lost_further: bool,
}

impl Health {
    pub fn new() -> Arc<Self> {
        let state = Mutex::new(HealthState::at(Instant::now(), false));
        let this = Arc::new(Self { is_ready: true.into(), state });
        let sample = |name, help, read: fn(&Self) -> bool| {
            let health = this.clone();
            metrics::sampled(name, help, &[], move || read(&health).into());
        };
        sample("cluster_ready", "1, or 0 while /-/ready answers 503.", Self::is_ready);
        let help = "1, or 0 while keys are refused because the node does not follow.";
        sample("cluster_takes_keys", help, |health| health.check_keys().is_ok());
        this
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    /// Fails, with the cause, if the node's keys may be out of date.
    pub fn check_keys(&self) -> Result<()> {
        let state = self.state.lock();
        let stale = || (state.current_at.elapsed() > KEYS_LAG_MAX).then_some(Error::Stale);
        state.fault.clone().or_else(stale).map_or(Ok(()), Err)
    }

    pub fn is_current(&self) -> bool {
        let state = self.state.lock();
        state.has_caught_up
            && state.fault.is_none()
            && state.current_at.elapsed() < FOLLOWING_LAG_MAX
    }

    pub fn should_ask_peers(&self) -> bool {
        self.state.lock().current_at.elapsed() > ASK_PEERS_AFTER
    }

    /// Records that the node has every change from before `at`.
    pub fn record_caught_up(&self, at: Instant) {
        self.update(|state| {
            *state = HealthState {
                has_lost_further: state.has_lost_further,
                ..HealthState::at(at, true)
            }
        });
    }

    pub fn record_failure(&self, error: &Error) {
        self.update(|state| {
            state.is_at_fault |= match error {
                Error::Down(_) | Error::Failed(_) => return,
                Error::Local(_) | Error::NewerFormat | Error::NewerSchema(_) => true,
                // At a start these point to the node's settings, and later to the database.
                Error::Refused(_) | Error::OtherCluster => !state.has_caught_up,
                _ => false,
            };
            state.fault = Some(error.clone());
        });
    }

    /// Records whether any peer has said that it follows the journal.
    pub fn record_peers(&self, any_follows: bool) {
        self.update(|state| {
            // The node may have caught up while it asked.
            state.has_following_peer = any_follows && state.current_at.elapsed() > ASK_PEERS_AFTER;
            if state.has_following_peer {
                state.fault.get_or_insert(Error::LeftBehind);
            }
        });
    }

    /// Keys are in the first database, so they still work.
    pub fn record_further(&self, is_left_behind: bool) {
        self.update(|state| state.has_lost_further = is_left_behind);
    }

    fn update(&self, change: impl FnOnce(&mut HealthState)) {
        let mut state = self.state.lock();
        change(&mut state);
        let is_ready = !state.is_at_fault && !state.has_following_peer && !state.has_lost_further;
        // Every worker reads the flag, so it is written only when it changes.
        if is_ready != self.is_ready() {
            self.is_ready.store(is_ready, Relaxed);
            if !is_ready {
                let cause = state.fault.as_ref().unwrap_or(&Error::LeftBehind);
                tracing::warn!(%cause, "/-/ready answers 503 until this node has caught up");
            }
        }
    }
}

impl HealthState {
    fn at(current_at: Instant, has_caught_up: bool) -> Self {
        Self {
            current_at,
            has_caught_up,
            fault: None,
            is_at_fault: false,
            has_following_peer: false,
            has_lost_further: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_outage_stops_keys_but_leaves_the_node_ready() {
        let health = Health::new();
        health.record_caught_up(Instant::now() - KEYS_LAG_MAX / 2);
        health.record_failure(&Error::Down("gone".into()));
        assert_eq!((health.check_keys(), health.is_ready()), (Ok(()), true));
        health.record_caught_up(Instant::now() - KEYS_LAG_MAX - Duration::from_secs(1));
        assert_eq!((health.check_keys(), health.is_ready()), (Err(Error::Stale), true));
    }

    #[test]
    fn an_outage_does_not_hide_an_earlier_fault() {
        let health = Health::new();
        health.record_failure(&Error::NewerFormat);
        health.record_failure(&Error::Down("gone".into()));
        assert_eq!((health.check_keys(), health.is_ready()), (Err(Error::NewerFormat), false));
    }
}
