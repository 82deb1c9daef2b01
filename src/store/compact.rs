//! Compaction: the live records of the oldest segment are appended again, and the segment deleted.
//!
//! Each step is an ordinary commit, so it adds no new way to crash, and it needs room for one
//! segment only. Going oldest first means that no record outlives the one that replaced it.

use super::Unavailable;
use super::index::Index;
use super::log::{Batch, Position, Segment, batch, segment};
use super::record::{CodeRecord, Meta, encode_link, framed, is_intact};

/// How much of a segment one step reads: the least while compaction is ahead of the writers.
const STEP_MIN_BYTES: u64 = 256 << 10;
const STEP_MAX_BYTES: u64 = 4 << 20;
/// How many bytes compaction must read for each byte of garbage that is made meanwhile. It begins
/// at twice the live size, so the garbage grows by half the live size at most before it ends.
const PACE: u64 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Compacted {
    pub bytes_before: u64,
    pub bytes_after: u64,
}

pub struct Compaction {
    /// The first segment that stays.
    keep_from: u64,
    /// The offset of the next record in the oldest segment, and the end of its batch.
    offset: usize,
    batch_end: usize,
    /// How much must be read before the next change is made.
    debt_bytes: u64,
}

impl Compaction {
    pub fn new(keep_from: u64) -> Self {
        Self {
            keep_from,
            offset: segment::HEADER_BYTES,
            batch_end: segment::HEADER_BYTES,
            debt_bytes: 0,
        }
    }

    /// Adds the work that keeps pace with new garbage.
    pub fn charge(&mut self, garbage_bytes: u64) {
        self.debt_bytes += PACE * garbage_bytes;
    }

    pub fn is_behind(&self) -> bool {
        self.debt_bytes > 0
    }

    /// Returns how much of the oldest segment has been passed.
    pub fn passed_bytes(&self) -> u64 {
        self.offset as u64
    }

    pub fn is_done(&self, oldest: &Segment) -> bool {
        oldest.header.number >= self.keep_from
    }

    pub fn is_between_segments(&self) -> bool {
        self.offset == segment::HEADER_BYTES
    }

    /// Returns the next live records to append, and whether the segment can then be deleted.
    pub fn step(&mut self, oldest: &Segment, index: &Index) -> Result<(Batch, bool), Unavailable> {
        let (number, end) = (oldest.header.number, oldest.bytes().len());
        let step_bytes = self.debt_bytes.clamp(STEP_MIN_BYTES, STEP_MAX_BYTES) as usize;
        let stop = end.min(self.offset + step_bytes);
        self.debt_bytes = self.debt_bytes.saturating_sub((stop - self.offset) as u64);
        oldest.mapping.read_ahead(self.offset, 2 * step_bytes);
        let mut live = Batch::default();
        while self.offset < stop {
            // A record that was damaged since the start must not get a fresh checksum.
            let (position, record) = self.next_record(oldest).ok_or_else(|| {
                let (name, offset) = (segment::file_name(number), self.offset);
                let cause = format!("{name} is damaged at offset {offset}: run shorthop check");
                Unavailable::Write(cause.into())
            })?;
            copy_if_live(record, position, index, live.out());
        }
        let emptied = self.offset == end;
        if emptied {
            Meta::LogStart(number + 1).encode(live.out());
            *self = Self { debt_bytes: self.debt_bytes, ..Self::new(self.keep_from) };
        }
        Ok((live, emptied))
    }

    fn next_record<'a>(&mut self, segment: &'a Segment) -> Option<(Position, &'a [u8])> {
        if self.offset == self.batch_end {
            self.batch_end = batch::batches(segment.bytes(), self.offset).next()?.1.end;
            self.offset += batch::HEADER_BYTES;
        }
        let record = framed(&segment.bytes()[self.offset..self.batch_end])?;
        let position = Position::new(segment.header.number, self.offset);
        is_intact(record, segment.header.salt).then(|| {
            self.offset += record.len();
            (position, record)
        })
    }
}

/// Appends a record to `out` if it is live. A link takes in the visits spent since it was written.
pub(super) fn copy_if_live(record: &[u8], position: Position, index: &Index, out: &mut Vec<u8>) {
    if !is_live(record, position, index) {
        return;
    }
    let link = CodeRecord::parse(record).and_then(CodeRecord::link);
    match link.and_then(|link| Some(link.with_spent(index.by_id.spent(link.id())?))) {
        Some(link) => encode_link(&link.to_link(), Some(link), out),
        None => out.extend_from_slice(record),
    }
}

/// Whether compaction must copy this record. Metadata is written from memory instead.
fn is_live(record: &[u8], position: Position, index: &Index) -> bool {
    if let Some(record) = CodeRecord::parse(record) {
        let hash = index.seeds.code(record.domain(), record.code());
        return index.exact.candidates(hash).any(|at| at == position);
    }
    match Meta::decode(record) {
        Some(Meta::Receipt(receipt)) => {
            index.receipts.get(&receipt.request.key).is_some_and(|kept| kept.position == position)
        }
        Some(Meta::Note(note)) => {
            index.notes[note.topic].get(note.key).is_some_and(|kept| kept.position == position)
        }
        Some(Meta::Ban(ban)) => index.bans.position(ban.link) == Some(position),
        Some(Meta::Unknown { name, .. }) => {
            index.unknown.get(&name).is_some_and(|kept| kept.0 == position)
        }
        _ => false,
    }
}
