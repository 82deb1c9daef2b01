//! The time, as the rest of the crate passes it around.

use std::time::SystemTime;

use rustix::time::{ClockId, clock_gettime};

/// Seconds since 1970, UTC.
pub type UnixSecs = u64;

pub const HOUR_SECS: u64 = 60 * 60;
pub const DAY_SECS: u64 = 24 * HOUR_SECS;

/// One reading of both clocks. A worker takes one for all the requests of a round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    /// The wall clock, which may jump.
    pub unix_millis: u64,
    /// A monotonic clock, which all workers share.
    pub steady_millis: u64,
}

impl Time {
    #[inline]
    pub fn now() -> Self {
        Self { unix_millis: millis(ClockId::Realtime), steady_millis: millis(ClockId::Monotonic) }
    }

    pub fn unix_secs(self) -> UnixSecs {
        self.unix_millis / 1000
    }
}

/// Reads the wall clock.
pub fn unix_now() -> UnixSecs {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

#[inline]
fn millis(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    u64::try_from(time.tv_sec).unwrap_or(0) * 1000 + time.tv_nsec as u64 / 1_000_000
}
