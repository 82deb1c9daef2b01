//! Rebuilds the index from the log. Every core verifies and hashes pieces of the log; this thread
//! applies them in order.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;

use crossbeam::channel::{Receiver, bounded};

use super::Index;
use super::prepare::prepare;
use crate::store::log::{Segment, Segments, batch, segment};
use crate::store::{OpenError, StoreOptions};

const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD_PER_THREAD: usize = 4;
/// Estimates the links in the newest segment. If it is too large, shards are split during replay.
const TYPICAL_LINK_BYTES: usize = 150;

type Piece<'a> = (&'a Segment, Range<usize>);

pub fn replay(segments: &Arc<Segments>, options: &StoreOptions) -> Result<Index, OpenError> {
    let newest = segments.newest();
    // No log holds more codes than this, whatever its header says.
    let most = segments.total_bytes() / 26;
    let codes = newest.header.codes.min(most) as usize + newest.bytes().len() / TYPICAL_LINK_BYTES;
    let mut index = Index::new(segments.clone(), codes, options);
    let pieces: Vec<Piece<'_>> =
        segments.all().iter().flat_map(|segment| pieces(segment)).collect();
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(pieces.len());
    let seeds = index.seeds;
    std::thread::scope(|scope| {
        let start_thread = |first| {
            let (sender, prepared) = bounded(PIECES_AHEAD_PER_THREAD);
            let mut own = pieces.iter().skip(first).step_by(threads);
            scope.spawn(move || {
                own.try_for_each(|(segment, range)| {
                    sender.send(prepare(segment, range.clone(), seeds))
                })
                .is_ok()
            });
            prepared
        };
        let prepared: Vec<Receiver<_>> = (0..threads).map(start_thread).collect();
        prepared.iter().cycle().map_while(|thread| thread.recv().ok()).try_for_each(|entries| {
            index.apply(entries?, |_| {});
            Ok::<_, OpenError>(())
        })
    })?;
    segments.all().iter().for_each(|segment| segment.mapping.expect_scan(false));
    Ok(index)
}

/// Splits a segment into runs of whole batches, for the threads to share.
fn pieces(segment: &Segment) -> impl Iterator<Item = Piece<'_>> {
    let mut start = segment::HEADER_BYTES;
    batch::batches(segment.bytes(), start).filter_map(move |(_, place)| {
        let complete = place.end - start >= PIECE_BYTES || place.end == segment.bytes().len();
        complete.then(|| (segment, std::mem::replace(&mut start, place.end)..place.end))
    })
}
