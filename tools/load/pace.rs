//! When requests are due. Times count from the start of the run.

use std::time::Duration;

pub enum Pace {
    /// A request is due whenever a connection is free.
    Closed { end: Duration },
    /// Requests are due on a timetable that a slow server cannot shift.
    Open { interval_secs: f64, offset: f64, sent: u64, total: u64 },
}

impl Pace {
    /// `offset`, from 0 to 1, delays the timetable by that part of an interval, so that threads take turns.
    pub fn new(rate: Option<f64>, end: Duration, offset: f64) -> Self {
        let Some(rate) = rate else { return Self::Closed { end } };
        let total = (rate * end.as_secs_f64() - offset).ceil() as u64;
        Self::Open { interval_secs: rate.recip(), offset, sent: 0, total }
    }

    /// When the next request is, or was, due; `None` once there are no more.
    pub fn next(&self, now: Duration) -> Option<Duration> {
        match *self {
            Self::Closed { end } => (now < end).then_some(now),
            Self::Open { interval_secs, offset, sent, total } => (sent < total)
                .then(|| Duration::from_secs_f64((sent as f64 + offset) * interval_secs)),
        }
    }

    /// Takes a request that is due, giving the time from which its latency counts.
    pub fn take(&mut self, now: Duration) -> Option<Duration> {
        let due = self.next(now).filter(|due| *due <= now)?;
        if let Self::Open { sent, .. } = self {
            *sent += 1;
        }
        Some(due)
    }

    pub fn unsent(&self) -> u64 {
        match self {
            Self::Closed { .. } => 0,
            Self::Open { sent, total, .. } => total - sent,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_does_not_move_the_timetable() {
        let mut pace = Pace::new(Some(4.0), Duration::from_secs(2), 0.0);
        let due = std::iter::from_fn(|| pace.take(Duration::from_millis(800)));
        assert_eq!(due.map(|due| due.as_millis()).collect::<Vec<_>>(), [0, 250, 500, 750]);
        assert_eq!(pace.unsent(), 4);
    }
}
