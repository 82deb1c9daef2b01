//! Finds every record that still has its own checksum in a damaged log, and lists what it passes over.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use super::BackupError;
use crate::store::disk::Disk;
use crate::store::log::batch::{self, BatchHeader};
use crate::store::log::{FIRST_SEGMENT, SegmentHeader, segment, stopped};
use crate::store::record::{
    CodeRecord, Kind, Meta, format_needed, framed, is_intact, is_plausible, records,
};
use crate::store::{FORMAT_VERSION, OpenError};
use crate::sys::memory::Mapping;

/// Bounds the bytes hashed at each offset of a damaged region. No record is nearly this large.
const RECORD_MAX_BYTES: usize = 32 << 20;
const CODE_SHOWN_BYTES: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub enum Loss {
    /// Missing segments, by number.
    Files(Range<u64>),
    /// Damaged bytes, with a guess at what they held from the parts that can still be read.
    Bytes { segment: u64, range: Range<usize>, guesses: Vec<String> },
    /// The end of a segment, of unknown length.
    End { segment: u64, offset: usize },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = segment::file_name;
        match *self {
            Self::Files(Range { start, end }) if end - start == 1 => {
                write!(f, "{}: the file is missing", name(start))
            }
            Self::Files(Range { start, end }) => {
                write!(f, "{} to {}: the files are missing", name(start), name(end - 1))
            }
            Self::Bytes { segment, ref range, ref guesses } => {
                write!(f, "{}: {} bytes at offset {}", name(segment), range.len(), range.start)?;
                let held = if guesses.is_empty() { "" } else { ", which seem to have held " };
                write!(f, "{held}{}", guesses.join(", "))
            }
            Self::End { segment, offset } => {
                let name = name(segment);
                write!(f, "{name}: whatever followed offset {offset}, where it is cut short")
            }
        }
    }
}

/// Passes each intact record to `keep`, in order, except those about the log's own files.
pub fn salvage(
    disk: &dyn Disk,
    mut keep: impl FnMut(&[u8]) -> Result<(), BackupError>,
) -> Result<Vec<Loss>, BackupError> {
    let files = open_all(disk)?;
    let salt = find_salt(disk, &files)?;
    let mut losses = Vec::new();
    let (mut log_start, mut expected) = (FIRST_SEGMENT, None);
    for (index, (number, file)) in files.iter().enumerate() {
        losses.extend(
            expected.filter(|expected| expected < number).map(|from| Loss::Files(from..*number)),
        );
        let mut continued = false;
        let (bytes, offset) = (file.bytes(), segment::HEADER_BYTES);
        let mut scan =
            Scan { bytes, salt, segment: *number, offset, batch_end: offset, next_sequence: 0 };
        while let Some(record) = scan.next_record(&mut losses) {
            if format_needed(record) > FORMAT_VERSION {
                let (path, offset) =
                    (disk.path().join(segment::file_name(*number)), scan.offset - record.len());
                return Err(OpenError::NewerRecord { path, offset }.into());
            }
            continued = Kind::of(record) == Some(Kind::Continued);
            match Meta::decode(record) {
                Some(Meta::LogStart(start)) => log_start = start,
                Some(Meta::Seal | Meta::Continued) => {}
                _ => keep(record)?,
            }
        }
        let next = files.get(index + 1);
        let next_is_used =
            next.is_some_and(|(_, next)| next.bytes().len() != segment::HEADER_BYTES);
        let ends_early =
            next.is_none() && !continued && scan.next_sequence < stopped::reached(disk, salt)?;
        if (next_is_used && !continued) || ends_early || bytes.len() < scan.batch_end {
            losses.push(Loss::End { segment: *number, offset: bytes.len() });
        }
        losses.extend((continued && next.is_none()).then_some(Loss::Files(number + 1..number + 2)));
        expected = Some(number + 1);
    }
    let first = files.first().map_or(log_start + 1, |(first, _)| *first);
    if first > log_start {
        losses.insert(0, Loss::Files(log_start..first));
    }
    Ok(losses)
}

fn open_all(disk: &dyn Disk) -> Result<Vec<(u64, Mapping)>, OpenError> {
    let open = |number| {
        let path = disk.path().join(segment::file_name(number));
        Ok((number, segment::map(disk, number).map_err(OpenError::io(path))?))
    };
    segment::list(disk)?.into_iter().map(open).collect()
}

/// Returns the salt that most headers agree on. All hold it, so it survives damage to some.
fn find_salt(disk: &dyn Disk, files: &[(u64, Mapping)]) -> Result<u64, OpenError> {
    let mut votes: HashMap<u64, usize> = HashMap::new();
    for (number, file) in files {
        match SegmentHeader::decode(file.bytes(), &disk.path().join(segment::file_name(*number))) {
            Ok(header) => *votes.entry(header.salt).or_default() += 1,
            Err(newer @ OpenError::Newer { .. }) => return Err(newer),
            Err(_) => {}
        }
    }
    if votes.is_empty() {
        let windows = files.iter().flat_map(|(_, file)| file.bytes().windows(batch::HEADER_BYTES));
        windows
            .filter_map(BatchHeader::parse)
            .for_each(|header| *votes.entry(header.salt).or_default() += 1);
    }
    Ok(votes.into_iter().max_by_key(|(_, count)| *count).map_or(0, |(salt, _)| salt))
}

struct Scan<'a> {
    bytes: &'a [u8],
    salt: u64,
    segment: u64,
    offset: usize,
    /// Where the next batch starts, according to the latest intact batch header.
    batch_end: usize,
    next_sequence: u64,
}

impl<'a> Scan<'a> {
    fn next_record(&mut self, losses: &mut Vec<Loss>) -> Option<&'a [u8]> {
        while self.offset < self.bytes.len() {
            if let Some(header) = self.header_at(self.offset) {
                self.batch_end = self.offset + header.length;
                self.next_sequence = header.sequence.saturating_add(1);
                self.offset += batch::HEADER_BYTES;
            } else if let Some(record) = self.record_at(self.offset) {
                self.offset += record.len();
                return Some(record);
            } else {
                losses.extend(self.skip_damage());
            }
        }
        None
    }

    fn header_at(&self, offset: usize) -> Option<BatchHeader> {
        let rest = &self.bytes[offset..];
        rest.starts_with(&self.salt.to_le_bytes()).then(|| BatchHeader::parse(rest))?
    }

    fn record_at(&self, offset: usize) -> Option<&'a [u8]> {
        let record =
            framed(&self.bytes[offset..]).filter(|record| record.len() <= RECORD_MAX_BYTES)?;
        let is_readable = || CodeRecord::parse(record).is_some() || Meta::decode(record).is_some();
        let intact = is_plausible(record) && is_intact(record, self.salt);
        // A newer version's record is no damage, and must not be skipped as such.
        (intact && (is_readable() || format_needed(record) > FORMAT_VERSION)).then_some(record)
    }

    /// Moves to the next intact header or record. `None` if only a batch header was damaged.
    fn skip_damage(&mut self) -> Option<Loss> {
        let mut start = self.offset;
        let resumes =
            |offset: &usize| self.header_at(*offset).is_some() || self.record_at(*offset).is_some();
        self.offset = (start + 1..self.bytes.len()).find(resumes).unwrap_or(self.bytes.len());
        if start == self.batch_end {
            start += batch::HEADER_BYTES;
        }
        let range = Some(start..self.offset).filter(|range| !range.is_empty())?;
        let guesses = records(&self.bytes[range.clone()]).filter_map(|(_, it)| describe(it));
        Some(Loss::Bytes { segment: self.segment, guesses: guesses.collect(), range })
    }
}

fn describe(record: &[u8]) -> Option<String> {
    if let Some(record) = CodeRecord::parse(record) {
        let code = &record.code()[..record.code().len().min(CODE_SHOWN_BYTES)];
        let what = if record.link().is_some() { "link" } else { "deletion of" };
        return Some(format!("the {what} {:?}", String::from_utf8_lossy(code)));
    }
    let what = match Kind::of(record)? {
        Kind::Link => "a link",
        Kind::Tombstone => "the deletion of a link",
        Kind::Key => "a key or its revocation",
        Kind::Domain | Kind::DefaultDomain => "a change to a domain",
        Kind::Patterns => "a domain's patterns",
        Kind::Files => "a domain's files",
        Kind::Secrets => "the key for generating codes (a new one is made)",
        Kind::Spent => "a spent visit",
        Kind::History => "an earlier version of a link",
        Kind::Feed => "entries of the feed of changes",
        Kind::Report => "a visitor's report",
        Kind::Ban => "a ban on a link's targets, or its end",
        Kind::Receipt => "an idempotency key",
        _ => "the log's own bookkeeping",
    };
    Some(what.into())
}
