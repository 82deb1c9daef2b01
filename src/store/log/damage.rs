//! Notices damaged records among those that a thread reads.
//!
//! A damaged record reads as absent, so that no reader needs a way to fail. Whoever would act on
//! that absence, by storing or answering something, does the reading inside [`unless_damaged`].

use std::cell::Cell;

use crate::store::Unavailable;

thread_local!(static DAMAGED_READS: Cell<u64> = const { Cell::new(0) });

/// Returns what `read` returns, unless it met a damaged record.
pub fn unless_damaged<T>(read: impl FnOnce() -> T) -> Result<T, Unavailable> {
    let before = DAMAGED_READS.get();
    let value = read();
    if DAMAGED_READS.get() == before { Ok(value) } else { Err(Unavailable::Damaged) }
}

/// Stands for a record that is damaged.
#[cold]
pub(super) fn damaged<T>() -> Option<T> {
    DAMAGED_READS.set(DAMAGED_READS.get() + 1);
    None
}
