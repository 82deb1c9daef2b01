//! Keeps the whole log locked in memory for as long as it fits there.

use parking_lot::Mutex;

use crate::store::log::{Segment, Segments};

/// Whether the log is pinned. Only a pinned record is read where it lies, since the kernel may drop
/// any other page, and reading that would stall a worker.
pub struct Pins(Mutex<State>);

struct State {
    is_pinning: bool,
    limit_bytes: u64,
}

impl Pins {
    pub fn new(limit_bytes: u64) -> Self {
        Self(Mutex::new(State { is_pinning: true, limit_bytes }))
    }

    /// Pins the verified segments if the log fits, and otherwise unpins all. It may read the disk.
    /// Returns whether every record is pinned now.
    pub fn adjust(&self, segments: &Segments) -> bool {
        let (mut state, log_bytes) = (self.0.lock(), segments.total_bytes());
        // A log that compaction keeps near the limit must not go back and forth.
        let margin_bytes = if state.is_pinning { 0 } else { log_bytes / 8 };
        let fits = log_bytes + margin_bytes <= state.limit_bytes;
        if fits != state.is_pinning && state.limit_bytes > 0 {
            let limit_bytes = state.limit_bytes;
            tracing::info!(log_bytes, limit_bytes, fits, "whether the log fits in memory changed");
        }
        state.is_pinning = fits;
        let verified = || segments.all().iter().filter(|segment| segment.is_verified());
        if fits && let Err(error) = verified().try_for_each(|segment| segment.pin()) {
            tracing::warn!(
                %error,
                "cannot lock the log in memory, so visits go through the slower record cache; \
                 raise the limit on locked memory (ulimit -l, or LimitMEMLOCK)"
            );
            *state = State { is_pinning: false, limit_bytes: log_bytes / 2 };
        }
        if !state.is_pinning {
            segments.all().iter().for_each(|segment| segment.mapping.unpin());
        }
        state.is_pinning && verified().count() == segments.all().len()
    }

    /// Unpins the log for good.
    pub fn release(&self, segments: &Segments) {
        self.0.lock().limit_bytes = 0;
        self.adjust(segments);
    }

    /// Pins what has just been appended, and returns whether it could. It never waits for
    /// [`Self::adjust`], which will catch up.
    pub fn extend(&self, newest: &Segment) -> bool {
        let Some(state) = self.0.try_lock() else { return false };
        state.is_pinning && newest.is_verified() && newest.mapping.pin().is_ok()
    }
}
