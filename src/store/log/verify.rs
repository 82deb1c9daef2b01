//! Verifies the segments that a start from a checkpoint did not read, while the server runs.

use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};

use super::batch::{self, BatchHeader};
use super::segment::{self, Segment, Segments};
use crate::store::OpenError;
use crate::sys::{metrics, scheduler};

const READ_BYTES: usize = 1 << 20;

/// Starts a thread for the segments that are not verified, if there are any. It calls `prepare` first.
pub fn in_background(
    segments: &Segments,
    prepare: impl FnOnce() + Send + 'static,
) -> std::io::Result<()> {
    let help = "The log's part whose checksums are yet to be verified since the start.";
    let unverified_bytes = metrics::gauge("log_unverified_bytes", help, &[]);
    let help = "Files of the log that were found damaged or unreadable since the start.";
    let damaged = metrics::counter("log_damaged_segments_total", help, &[]);
    // The newest links are the likeliest to be wanted. Compaction may delete the others meanwhile.
    let waiting: Vec<(Weak<Segment>, i64)> = (segments.all().iter().rev())
        .filter(|segment| !segment.is_verified())
        .map(|segment| (Arc::downgrade(segment), segment.bytes().len() as i64))
        .collect();
    let mut left_bytes = waiting.iter().map(|(_, bytes)| bytes).sum();
    unverified_bytes.set(left_bytes);
    if waiting.is_empty() {
        return Ok(());
    }
    let work = move || {
        prepare();
        let mut is_sound = true;
        for (segment, bytes) in waiting {
            if let Some(Err(error)) = segment.upgrade().as_deref().map(verify) {
                is_sound = false;
                damaged.increment();
                tracing::error!(%error, "the log is damaged; the links that are not go on working");
            }
            left_bytes -= bytes;
            unverified_bytes.set(left_bytes);
        }
        tracing::info!(is_sound, "verified the log");
    };
    scheduler::spawn_in_background("verify", work).map(drop)
}

/// Verifies the chain and the checksums of a segment's batches, and marks it if all hold. It reads
/// the file and not the mapping, through which an error of the disk would end the process.
pub fn verify(segment: &Segment) -> Result<(), OpenError> {
    let end = segment.bytes().len();
    let (mut offset, mut sequence) = (segment::HEADER_BYTES, segment.header.first_sequence);
    let (mut window, mut wanted_bytes) = (Vec::new(), READ_BYTES);
    while offset < end {
        window.resize(wanted_bytes.min(end - offset), 0);
        (segment.file.read_exact_at(&mut window, offset as u64))
            .map_err(OpenError::io(&segment.path))?;
        let first = BatchHeader::parse(&window).filter(|header| header.length <= end - offset);
        let first = first.ok_or_else(|| segment.damaged(offset, batch::BAD_HEADER))?;
        wanted_bytes = if first.length > window.len() { first.length } else { READ_BYTES };
        for (header, place) in batch::batches(&window, 0) {
            if (header.salt, header.sequence) != (segment.header.salt, sequence) {
                return Err(segment.damaged(offset, batch::BAD_HEADER));
            } else if !batch::is_intact(&window[place]) {
                return Err(segment.damaged(offset, batch::BAD_CHECKSUM));
            }
            (offset, sequence) = (offset + header.length, sequence + 1);
        }
    }
    segment.set_verified(true);
    Ok(())
}
