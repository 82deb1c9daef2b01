//! Names the log up to the end of one batch, in a way that no other log matches.

use std::borrow::Borrow;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

use super::batch::{self, BatchHeader};
use super::segment::{LogOffset, Segment, Segments};

#[derive(Clone, BorshDeserialize, BorshSerialize)]
pub struct LogPrefix {
    first_segment: u64,
    /// The size of each segment, and of the last one as far as the prefix goes.
    segment_bytes: Vec<usize>,
    /// It has the log's salt, and the batch's sequence number and checksum. So it tells this log
    /// from one that was restored from a backup and has grown since.
    last_batch_header: [u8; batch::HEADER_BYTES],
    last_batch_start: usize,
}

impl LogPrefix {
    /// Returns all of `segments`, the newest of which ends with `last_batch`.
    pub(super) fn new(segments: &Segments, last_batch: Range<usize>) -> Option<Self> {
        Some(Self {
            first_segment: segments.oldest().header.number,
            segment_bytes: segments.all().iter().map(|segment| segment.bytes().len()).collect(),
            last_batch_header: *segments.newest().bytes().get(last_batch.clone())?.first_chunk()?,
            last_batch_start: last_batch.start,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.segment_bytes.iter().map(|bytes| *bytes as u64).sum()
    }

    pub fn end(&self) -> LogOffset {
        let segment = self.first_segment + self.segment_bytes.len().saturating_sub(1) as u64;
        LogOffset { segment, offset: self.segment_bytes.last().copied().unwrap_or(0) }
    }

    /// Returns where its last batch starts, and that batch's header.
    pub(super) fn last_batch(&self) -> Option<(usize, BatchHeader)> {
        Some((self.last_batch_start, BatchHeader::parse(&self.last_batch_header)?))
    }

    /// Whether these segments begin with it. Of their records, it reads none.
    pub fn is_prefix_of(&self, segments: &[impl Borrow<Segment>]) -> bool {
        let (Some((_, batch)), end) = (self.last_batch(), self.end()) else { return false };
        let matches = |(number, (bytes, segment)): (u64, (&usize, &Segment))| {
            let (header, found) = (segment.header, segment.bytes());
            let has_size = match number == end.segment {
                true => (found.get(self.last_batch_start..*bytes))
                    .is_some_and(|batch| batch.starts_with(&self.last_batch_header)),
                false => found.len() == *bytes,
            };
            (header.number, header.salt) == (number, batch.salt) && has_size
        };
        let pairs = self.segment_bytes.iter().zip(segments.iter().map(Borrow::borrow));
        segments.len() >= self.segment_bytes.len() && (self.first_segment..).zip(pairs).all(matches)
    }
}
