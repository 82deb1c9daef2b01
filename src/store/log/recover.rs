//! Finds where a log ends, and tells a write that a crash cut short from damage. Writes nothing.

use std::ops::Range;
use std::sync::Arc;

use super::batch::{self, BatchHeader};
use super::prefix::LogPrefix;
use super::segment::{self, FIRST_SEGMENT, Segment, Segments};
use super::stopped;
use crate::store::OpenError;
use crate::store::disk::Disk;
use crate::store::record::Kind;

/// Files that show that a folder once had a log, or that a restore was interrupted.
const TRACES_OF_A_LOG: [&str; 4] = [stopped::FILE_NAME, "clicks", "analytics", "restoring"];

/// A log whose chain of batches is whole. Replay verifies the records.
pub struct RecoveredLog {
    pub segments: Arc<Segments>,
    pub next_sequence: u64,
    pub tail: Tail,
    /// Whether a torn write follows the last batch, or did until an earlier start cut it off.
    pub ends_torn: bool,
}

/// What the end of the log needs before more is appended.
#[derive(Default)]
pub struct Tail {
    /// The last intact batch, in the newest segment.
    pub last_batch: Range<usize>,
    /// Whether that batch is a seal.
    pub sealed: bool,
    /// The bytes after it: a torn write, which was never acknowledged.
    pub torn: Vec<u8>,
    /// Whether the next segment was begun, but holds nothing.
    pub unused_next: bool,
}

/// The unbroken run of batches at the start of a segment, judged by their headers alone.
struct Chain {
    last: Range<usize>,
    before_last: Range<usize>,
    next_sequence: u64,
}

/// Opens the segments and finds the end of the log. `None` if the folder has no log.
pub fn recover(disk: &dyn Disk) -> Result<Option<RecoveredLog>, OpenError> {
    find_end(disk, open_segments(disk)?, None)
}

/// As [`recover`], but it reads only what follows `prefix`, and marks the segments of that as not
/// verified. `None` if the log does not begin with it.
pub fn recover_after(
    disk: &dyn Disk,
    prefix: &LogPrefix,
) -> Result<Option<RecoveredLog>, OpenError> {
    let segments = open_segments(disk)?;
    if !prefix.is_prefix_of(&segments) {
        return Ok(None);
    }
    let unread = segments.iter().take_while(|it| it.header.number <= prefix.end().segment);
    unread.for_each(|segment| segment.set_verified(false));
    // The prefix's last batch may have been cut off as torn.
    let found = find_end(disk, segments, Some(prefix))?;
    Ok(found.filter(|found| prefix.is_prefix_of(found.segments.all())))
}

fn find_end(
    disk: &dyn Disk,
    mut segments: Vec<Segment>,
    known: Option<&LogPrefix>,
) -> Result<Option<RecoveredLog>, OpenError> {
    let unused_next =
        matches!(&segments[..], [_, .., last] if last.bytes().len() == segment::HEADER_BYTES);
    segments.truncate(segments.len() - usize::from(unused_next));
    let first_to_read = known.map_or(0, |prefix| prefix.end().segment);
    for pair in segments.windows(2).filter(|pair| pair[0].header.number >= first_to_read) {
        check_continued(&pair[0], Chain::of(&pair[0], known), &pair[1])?;
    }
    let Some(newest) = segments.last_mut() else { return check_never_used(disk).map(|()| None) };
    let (tail, next_sequence) = find_tail(disk, newest, Chain::of(newest, known), unused_next)?;
    if next_sequence.saturating_add(unused_next.into())
        < stopped::reached(disk, newest.header.salt)?
    {
        let cause = "it held more when the server last stopped";
        return Err(newest.damaged(tail.last_batch.end, cause));
    }
    newest.mapping.withdraw(tail.last_batch.end);
    let (names, prefix) =
        (disk.list().map_err(OpenError::io(disk.path()))?, torn_file_prefix(newest));
    let ends_torn = !tail.torn.is_empty() || names.iter().any(|name| name.starts_with(&prefix));
    let segments = Segments::new(segments.into_iter().map(Arc::new).collect());
    Ok(Some(RecoveredLog { segments, next_sequence, tail, ends_torn }))
}

/// Returns how the name starts of a file that keeps what was cut off at the end of this segment.
/// The file is durable before the cut, and so tells a later start of it.
pub(super) fn torn_file_prefix(segment: &Segment) -> String {
    format!("torn-{:08}-{}-", segment.header.number, segment.bytes().len())
}

/// Returns the error for a segment that should exist and does not.
pub fn missing(disk: &dyn Disk, number: u64) -> OpenError {
    let path = disk.path().join(segment::file_name(number));
    OpenError::Damaged { path, offset: 0, cause: "the file is missing" }
}

/// A folder that lost its log must not pass for a new one.
fn check_never_used(disk: &dyn Disk) -> Result<(), OpenError> {
    let names = disk.list().map_err(OpenError::io(disk.path()))?;
    if names.iter().any(|name| TRACES_OF_A_LOG.contains(&name.as_str())) {
        let cause = "the log is missing from a folder that had one";
        let path = disk.path().join(segment::file_name(FIRST_SEGMENT));
        return Err(OpenError::Damaged { path, offset: 0, cause });
    }
    Ok(())
}

fn open_segments(disk: &dyn Disk) -> Result<Vec<Segment>, OpenError> {
    let numbers = segment::list(disk)?;
    let segments =
        numbers.iter().map(|number| Segment::open(disk, *number)).collect::<Result<_, _>>()?;
    match numbers.windows(2).find(|pair| pair[0] + 1 != pair[1]) {
        Some(pair) => Err(missing(disk, pair[0] + 1)),
        None => Ok(segments),
    }
}

fn check_continued(segment: &Segment, chain: Chain, next: &Segment) -> Result<(), OpenError> {
    if chain.last.end != segment.bytes().len()
        || last_kind(segment, &chain) != Some(Kind::Continued)
    {
        return Err(segment.damaged(chain.last.end, batch::BAD_HEADER));
    }
    if (next.header.salt, next.header.first_sequence) != (segment.header.salt, chain.next_sequence)
    {
        return Err(next.damaged(0, "it does not follow the segment before it"));
    }
    Ok(())
}

fn find_tail(
    disk: &dyn Disk,
    segment: &Segment,
    mut chain: Chain,
    unused_next: bool,
) -> Result<(Tail, u64), OpenError> {
    let bytes = segment.bytes();
    if !chain.last.is_empty() && !batch::is_intact(&bytes[chain.last.clone()]) {
        chain.drop_last();
    }
    let torn = bytes[chain.last.end..].to_vec();
    if holds_more_than_one_batch(&torn, segment.header.salt, chain.next_sequence) {
        let cause = "a batch fails its checksum, and later ones follow it";
        return Err(segment.damaged(chain.last.end, cause));
    }
    if last_kind(segment, &chain) == Some(Kind::Continued) {
        if !unused_next {
            return Err(missing(disk, segment.header.number + 1));
        }
        // That record may exist only in the page cache, so the roll is undone, to be repeated.
        chain.drop_last();
    }
    let sealed = last_kind(segment, &chain) == Some(Kind::Seal);
    Ok((Tail { last_batch: chain.last, sealed, torn, unused_next }, chain.next_sequence))
}

/// A batch is begun only once the one before it is synced, so a crash can tear no more than one.
fn holds_more_than_one_batch(rest: &[u8], salt: u64, sequence: u64) -> bool {
    BatchHeader::parse(rest).is_some_and(|header| header.length < rest.len())
        || batch::find_headers(rest, salt).iter().any(|(_, header)| header.sequence > sequence)
}

fn last_kind(segment: &Segment, chain: &Chain) -> Option<Kind> {
    Kind::of(segment.bytes()[chain.last.clone()].get(batch::HEADER_BYTES..)?)
}

impl Chain {
    /// If `known` ends in this segment, the chain is followed from its last batch.
    fn of(segment: &Segment, known: Option<&LogPrefix>) -> Self {
        let known = known.filter(|prefix| prefix.end().segment == segment.header.number);
        let (start, next_sequence) = match known.and_then(LogPrefix::last_batch) {
            Some((start, header)) => (start, header.sequence),
            None => (segment::HEADER_BYTES, segment.header.first_sequence),
        };
        let mut chain = Self { last: start..start, before_last: start..start, next_sequence };
        segment.mapping.expect_scan(true);
        for (header, range) in batch::batches(segment.bytes(), start) {
            if (header.salt, header.sequence) != (segment.header.salt, chain.next_sequence) {
                break;
            }
            chain.before_last = std::mem::replace(&mut chain.last, range);
            chain.next_sequence = chain.next_sequence.wrapping_add(1);
        }
        chain
    }

    fn drop_last(&mut self) {
        self.last = self.before_last.clone();
        self.before_last = self.last.start..self.last.start;
        self.next_sequence = self.next_sequence.wrapping_sub(1);
    }
}
