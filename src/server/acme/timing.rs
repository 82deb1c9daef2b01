//! When the authority may be asked again. These types are stored as JSON, and read no clock.
//!
//! The figures follow Let's Encrypt's rate limits, its integration guide, and RFC 9773.

use serde::{Deserialize, Serialize};

use crate::sys::clock::UnixSecs;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;

/// The waits after failures in a row. A host may fail five times an hour, and is paused once its
/// failures exceed one a day by 1,152.
const RETRY_SECS: [u64; 8] =
    [MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];
/// An account may make 300 orders at once, and then one every 36 s. Renewals are exempt.
const NEW_ORDERS_BURST: u64 = 250;
const NEW_ORDER_INTERVAL_SECS: u64 = 36;
/// How often to ask for renewal information, unless the authority says otherwise.
pub const CHECK_INTERVAL_SECS: u64 = 6 * HOUR;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Backoff {
    pub failures: usize,
    retry_at: UnixSecs,
    /// The authority's `Retry-After`, which nothing shortens.
    retry_after: UnixSecs,
    /// When a reload last cut the wait short.
    hurried_at: UnixSecs,
}

impl Backoff {
    pub fn due_at(&self) -> UnixSecs {
        self.retry_at.max(self.retry_after)
    }

    /// Starts the wait along with the try, in case the process does not live to see how that ends.
    pub fn begin(&mut self, now: UnixSecs) {
        self.retry_at = now + RETRY_SECS[self.failures.min(RETRY_SECS.len() - 1)];
    }

    pub fn fail(&mut self, now: UnixSecs, retry_after: Option<UnixSecs>) {
        self.begin(now);
        self.failures = self.failures.saturating_add(1);
        self.retry_after = retry_after.unwrap_or(0);
    }

    /// Allows a try now, for an operator who has mended the cause, and returns whether it did. It
    /// works once a day, since reloads can also come from a timer.
    pub fn hurry(&mut self, now: UnixSecs) -> bool {
        let is_waiting = self.failures > 0 && now < self.retry_at;
        let is_allowed = now >= self.retry_after && now.abs_diff(self.hurried_at) >= DAY;
        if is_waiting && is_allowed {
            (self.retry_at, self.hurried_at) = (now, now);
        }
        is_waiting && is_allowed
    }

    /// Shortens a wait that was stored while the clock was far ahead.
    pub fn limit_to(&mut self, now: UnixSecs) {
        self.retry_at = self.retry_at.min(now + DAY);
        self.retry_after = self.retry_after.min(now + RETRY_AFTER_MAX_SECS);
    }
}

/// The longest of Let's Encrypt's limits lasts a week.
pub const RETRY_AFTER_MAX_SECS: u64 = 7 * DAY;

/// The authority's renewal information (ARI) for a certificate.
pub struct RenewalAdvice {
    pub window: (UnixSecs, UnixSecs),
    pub check_after_secs: u64,
}

/// When to replace one certificate.
#[derive(Clone, Deserialize, Serialize)]
pub struct Renewal {
    /// The hash of the certificate's file.
    pub certificate: u64,
    not_before: UnixSecs,
    not_after: UnixSecs,
    /// An hour after the order, so that neither a wrong clock nor the authority can cause a loop.
    earliest: UnixSecs,
    pub renew_at: UnixSecs,
    window: Option<(UnixSecs, UnixSecs)>,
    check_at: UnixSecs,
}

impl Renewal {
    /// Plans to renew when a third of the lifetime is left, or half of one under ten days, until
    /// the authority advises otherwise.
    pub fn new(
        certificate: u64,
        (not_before, not_after): (UnixSecs, UnixSecs),
        ordered_at: Option<UnixSecs>,
    ) -> Self {
        let lifetime = not_after.saturating_sub(not_before);
        let earliest = ordered_at.map_or(0, |at| at + HOUR);
        let renew_at = earliest.max(not_after - lifetime / if lifetime < 10 * DAY { 2 } else { 3 });
        Self { certificate, not_before, not_after, earliest, renew_at, window: None, check_at: 0 }
    }

    /// When to ask for advice next. Nobody may ask about an expired certificate.
    pub fn check_at(&self) -> Option<UnixSecs> {
        Some(self.check_at).filter(|&at| at < self.not_after)
    }

    pub fn check_after(&mut self, now: UnixSecs, secs: u64) {
        self.check_at = now + secs.clamp(MINUTE, DAY);
    }

    pub fn has_expired(&self, now: UnixSecs) -> bool {
        now >= self.not_after
    }

    /// Picks a random time in a new window, but leaves a tenth of the lifetime for failures.
    pub fn follow(&mut self, now: UnixSecs, advice: &RenewalAdvice) {
        let (start, end) = advice.window;
        if end <= start {
            return self.check_after(now, CHECK_INTERVAL_SECS);
        }
        self.check_after(now, advice.check_after_secs);
        if self.window.replace(advice.window) != Some(advice.window) {
            let latest = self.not_after - self.not_after.saturating_sub(self.not_before) / 10;
            self.renew_at = fastrand::u64(start..end).min(latest).max(self.earliest);
        }
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct HostState {
    pub backoff: Backoff,
    /// `None` while the host has no certificate.
    pub renewal: Option<Renewal>,
    /// Since when no domain has had this host.
    pub unused_since: Option<UnixSecs>,
}

/// How long an unused host's files are kept. By then, the authority's limit on the same certificate
/// has passed.
pub const UNUSED_KEPT_SECS: u64 = 7 * DAY;

/// What holds for all hosts.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct AuthorityState {
    /// The address that the authority last accepted for the account.
    pub email: Option<String>,
    paused_until: UnixSecs,
    /// When the allowance of new orders will be whole again.
    orders_refilled_at: UnixSecs,
}

impl AuthorityState {
    pub fn is_paused(&self, now: UnixSecs) -> bool {
        (now + 1..=now + RETRY_AFTER_MAX_SECS).contains(&self.paused_until)
    }

    pub fn pause(&mut self, now: UnixSecs, until: UnixSecs) {
        self.paused_until = if self.is_paused(now) { until.max(self.paused_until) } else { until };
    }

    /// Takes one new order from the allowance, or returns false.
    pub fn take_new_order(&mut self, now: UnixSecs) -> bool {
        let empty = now + NEW_ORDERS_BURST * NEW_ORDER_INTERVAL_SECS;
        self.orders_refilled_at = self.orders_refilled_at.clamp(now, empty);
        let is_allowed = self.orders_refilled_at + NEW_ORDER_INTERVAL_SECS <= empty;
        if is_allowed {
            self.orders_refilled_at += NEW_ORDER_INTERVAL_SECS;
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: UnixSecs = 20_000 * DAY;

    fn ninety_days(ordered_at: Option<UnixSecs>) -> Renewal {
        Renewal::new(0, (NOW, NOW + 90 * DAY), ordered_at)
    }

    /// Returns when a host that always fails is tried, over a year.
    fn tries(reloads_hourly: bool) -> Vec<UnixSecs> {
        let (mut backoff, mut tries) = (Backoff::default(), Vec::new());
        for now in (NOW..NOW + 365 * DAY).step_by(MINUTE as usize) {
            if reloads_hourly && now % HOUR == 0 {
                backoff.hurry(now);
            }
            if backoff.due_at() <= now {
                backoff.fail(now, None);
                tries.push(now);
            }
        }
        tries
    }

    #[test]
    fn a_failing_host_is_soon_tried_once_a_day_and_reloads_add_at_most_one_try() {
        for (tries, per_day) in [(tries(false), 1), (tries(true), 2)] {
            assert!((365..365 * per_day + 10).contains(&tries.len()), "{}", tries.len());
            assert!(tries.windows(6).all(|six| six[5] - six[0] > HOUR));
        }
    }

    #[test]
    fn a_reload_does_not_shorten_retry_after() {
        let mut backoff = Backoff::default();
        backoff.fail(NOW, Some(NOW + 3 * DAY));
        assert!(!backoff.hurry(NOW + 1));
        assert_eq!(backoff.due_at(), NOW + 3 * DAY);
    }

    #[test]
    fn a_ninety_day_certificate_is_renewed_on_day_sixty() {
        assert_eq!(ninety_days(None).renew_at, NOW + 60 * DAY);
        assert_eq!(Renewal::new(0, (NOW, NOW + 6 * DAY), None).renew_at, NOW + 3 * DAY);
    }

    #[test]
    fn advice_is_followed_within_bounds() {
        let mut renewal = ninety_days(Some(NOW));
        let mut follow = |start, end| {
            renewal.follow(NOW, &RenewalAdvice { window: (start, end), check_after_secs: 0 });
            assert!(renewal.check_at >= NOW + MINUTE);
            renewal.renew_at
        };
        let picked = follow(NOW + 70 * DAY, NOW + 72 * DAY);
        assert!((NOW + 70 * DAY..NOW + 72 * DAY).contains(&picked));
        assert_eq!(follow(NOW + 70 * DAY, NOW + 72 * DAY), picked);
        assert_eq!(follow(NOW + DAY, NOW + DAY), picked, "an empty window is invalid");
        assert_eq!(follow(0, 1), NOW + HOUR);
        assert_eq!(follow(NOW + 100 * DAY, NOW + 101 * DAY), NOW + 81 * DAY);
    }

    #[test]
    fn new_orders_stay_under_the_accounts_limit() {
        let mut state = AuthorityState::default();
        let mut take_all = |now| (0..100_000).take_while(|_| state.take_new_order(now)).count();
        assert_eq!(take_all(NOW), 250);
        assert_eq!((NOW..=NOW + 3 * HOUR).map(take_all).sum::<usize>(), 300);
    }
}
