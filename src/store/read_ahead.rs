//! Brings records from the disk into memory before they are needed.

use std::hint::black_box;

use super::log::{Position, Segments};
use super::record::framed;

/// The smallest page that a kernel may have.
const PAGE_BYTES: usize = 4096;

/// Returns once the records at these positions are in memory.
pub fn load(segments: &Segments, positions: &[Position]) {
    for record in positions.iter().filter_map(|position| framed(segments.from(*position)?)) {
        for byte in record.iter().step_by(PAGE_BYTES).chain(record.last()) {
            black_box(*byte);
        }
    }
}
