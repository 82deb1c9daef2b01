//! Brings records from the disk into memory before they are needed, many at a time.

use std::hint::black_box;

use super::log::{Position, RecordAddress, Segments};

/// The smallest page that a kernel may have.
const PAGE_BYTES: usize = 4096;
/// Records this close are read in one piece.
const GAP_MAX_BYTES: u64 = 16 << 10;

/// Asks the disk for the first page of each record that is not pinned, and does not wait.
pub fn start_reading(segments: &Segments, positions: impl Iterator<Item = Position>) {
    let is_pinned = |at: &Position| segments.address(*at).and_then(RecordAddress::pinned).is_some();
    let mut cold = Vec::from_iter(positions.filter(|at| !is_pinned(at)));
    cold.sort_unstable();
    let is_near = |one: &Position, next: &Position| {
        one.segment() == next.segment() && next.0 - one.0 <= GAP_MAX_BYTES
    };
    for run in cold.chunk_by(is_near) {
        let Some(RecordAddress { segment, offset }) = segments.address(run[0]) else { continue };
        segment.mapping.read_ahead(offset, (run[run.len() - 1].0 - run[0].0) as usize + 1);
    }
}

/// Returns once the records at these positions are in memory.
pub fn bring_into_memory(segments: &Segments, positions: &[Position]) {
    if positions.len() > 1 {
        start_reading(segments, positions.iter().copied());
    }
    for record in positions.iter().filter_map(|position| segments.record(*position)) {
        for byte in record.iter().step_by(PAGE_BYTES).chain(record.last()) {
            black_box(*byte);
        }
    }
}
