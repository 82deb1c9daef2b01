//! Applies a part of the log to the index. Every core verifies and hashes pieces of it; this thread
//! applies them in order.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use crossbeam::channel::{Receiver, bounded};

use super::prepare::prepare;
use super::{Index, IndexLayout};
use crate::store::log::{LogOffset, Segment, Segments, batch, segment};
use crate::store::{OpenError, StoreOptions};

const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD_PER_THREAD: usize = 4;
/// Estimates the links in the newest segment. If it is too large, shards are split during replay.
const TYPICAL_LINK_BYTES: usize = 150;

type Piece<'a> = (&'a Segment, Range<usize>);

/// Returns a new index of the whole log.
pub fn rebuild(segments: &Arc<Segments>, options: &StoreOptions) -> Result<Index, OpenError> {
    let newest = segments.newest();
    // No log holds more codes than this, whatever its header says.
    let most = segments.total_bytes() / 26;
    let codes = newest.header.codes.min(most) as usize + newest.bytes().len() / TYPICAL_LINK_BYTES;
    let mut index = Index::new(segments, IndexLayout::new(options), codes);
    replay(&mut index, LogOffset::START..LogOffset::END).map(|()| index)
}

/// Applies the batches in `range`. The index must hold all those before.
pub fn replay(index: &mut Index, range: Range<LogOffset>) -> Result<(), OpenError> {
    let (segments, seeds) = (Arc::clone(&index.segments), index.seeds);
    let numbers = range.start.segment..=range.end.segment;
    let scanned = || segments.all().iter().filter(|it| numbers.contains(&it.header.number));
    let mut pieces = Vec::new();
    for segment in scanned() {
        let offset =
            |bound: LogOffset| (bound.segment == segment.header.number).then_some(bound.offset);
        let start = offset(range.start).unwrap_or(segment::HEADER_BYTES);
        segment.mapping.expect_scan(true);
        split(segment, start..offset(range.end).unwrap_or(segment.bytes().len()), &mut pieces)?;
    }
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(pieces.len());
    // A tail replaces records that nothing has read yet.
    let is_tail = range.start != LogOffset::START;
    std::thread::scope(|scope| {
        let start_thread = |first| {
            let (sender, prepared) = bounded(PIECES_AHEAD_PER_THREAD);
            let mut own = pieces.iter().skip(first).step_by(threads);
            scope.spawn(move || {
                own.try_for_each(|(segment, range): &Piece<'_>| {
                    sender.send(prepare(segment, range.clone(), seeds))
                })
                .is_ok()
            });
            prepared
        };
        let prepared: Vec<Receiver<_>> = (0..threads).map(start_thread).collect();
        prepared.iter().cycle().map_while(|thread| thread.recv().ok()).try_for_each(|entries| {
            let entries = entries?;
            if is_tail {
                index.read_ahead(&entries);
            }
            index.apply(entries, |_, _| {});
            Ok::<_, OpenError>(())
        })
    })?;
    scanned().for_each(|segment| segment.mapping.expect_scan(false));
    Ok(())
}

/// Splits a part of a segment into runs of whole batches, for the threads to share.
fn split<'a>(
    segment: &'a Segment,
    range: Range<usize>,
    pieces: &mut Vec<Piece<'a>>,
) -> Result<(), OpenError> {
    let mut start = range.start;
    for (_, place) in batch::batches(&segment.bytes()[..range.end], start) {
        if place.end - start >= PIECE_BYTES || place.end == range.end {
            pieces.push((segment, std::mem::replace(&mut start, place.end)..place.end));
        }
    }
    if start == range.end { Ok(()) } else { Err(segment.damaged(start, batch::BAD_HEADER)) }
}
