//! The files of the log, mapped, and positions in them.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::fs::{Advice, fadvise};

use super::damage::damaged;
use crate::store::OpenError;
use crate::store::disk::{Disk, File, write_whole};
use crate::store::header::FileFormat;
use crate::store::record::{CodeRecord, FORMAT_VERSION, framed, is_intact};
use crate::sys::memory::Mapping;

pub const FIRST_SEGMENT: u64 = 1;
const FORMAT: FileFormat<4> = FileFormat { magic: *b"SHOP-LOG", version: FORMAT_VERSION };
pub const HEADER_BYTES: usize = FileFormat::<4>::BYTES;
const OFFSET_BITS: u32 = 28;
/// The size at which a segment is mapped. It holds a full segment and the largest batch.
pub const CAPACITY_BYTES: usize = 1 << OFFSET_BITS;
/// Positions hold a segment's number in 16 bits.
pub const SEGMENTS_MAX: usize = 1 << 16;

/// Where a record lies, in 44 bits. Never 0 or 1, as a header lies there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshDeserialize, BorshSerialize)]
pub struct Position(pub u64);

impl Position {
    pub const BITS: u32 = OFFSET_BITS + 16;

    /// Returns the low 16 bits of the segment's number.
    #[inline]
    pub fn segment(self) -> u16 {
        (self.0 >> OFFSET_BITS) as u16
    }

    pub fn new(segment: u64, offset: usize) -> Self {
        Self(u64::from(segment as u16) << OFFSET_BITS | offset as u64)
    }
}

/// A place between two batches.
#[derive(Clone, Copy, PartialEq)]
pub struct LogOffset {
    pub segment: u64,
    pub offset: usize,
}

impl LogOffset {
    /// Before every segment, and after.
    pub const START: Self = Self { segment: 0, offset: HEADER_BYTES };
    pub const END: Self = Self { segment: u64::MAX, offset: 0 };
}

/// Names a record for as long as the process runs. A [`Position`] does not, as segment numbers wrap
/// round, and a cluster's node may switch to another log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordKey(pub u64);

/// A [`Position`] whose segment has been found.
#[derive(Clone, Copy)]
pub struct RecordAddress<'a> {
    pub segment: &'a Arc<Segment>,
    pub offset: usize,
}

impl<'a> RecordAddress<'a> {
    pub fn key(self) -> RecordKey {
        RecordKey(self.segment.serial << OFFSET_BITS | self.offset as u64)
    }

    /// Returns the record, which may wait for the disk, or `None` if it is [damaged](super::damage).
    #[inline]
    pub fn record(self) -> Option<&'a [u8]> {
        let Self { segment, offset } = self;
        let is_sound = |it: &&[u8]| segment.is_verified() || is_intact(it, segment.header.salt);
        segment.bytes().get(offset..).and_then(framed).filter(is_sound).or_else(damaged)
    }

    /// Returns the bytes from the record on, if reading them cannot wait for the disk.
    #[inline]
    pub fn pinned(self) -> Option<&'a [u8]> {
        self.segment.mapping.pinned().get(self.offset..).filter(|bytes| !bytes.is_empty())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SegmentHeader {
    /// No record in the segment needs a later format. It never falls from one segment to the next.
    pub format: u32,
    pub number: u64,
    pub first_sequence: u64,
    /// Random, and the same in all of one log.
    pub salt: u64,
    /// How many codes the log held when the segment was begun: a hint for sizing the table.
    pub codes: u64,
}

impl SegmentHeader {
    pub fn encode(&self) -> Vec<u8> {
        let format = FileFormat { version: self.format, ..FORMAT };
        format.encode([self.number, self.first_sequence, self.salt, self.codes])
    }

    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self, OpenError> {
        let (format, [number, first_sequence, salt, codes]) = FORMAT.decode(bytes, path)?;
        Ok(Self { format, number, first_sequence, salt, codes })
    }
}

pub fn file_name(number: u64) -> String {
    format!("links-{number:08}.log")
}

/// The number in the name of a segment's file.
pub fn number_of(name: &str) -> Option<u64> {
    let number: u32 = name.strip_prefix("links-")?.strip_suffix(".log")?.parse().ok()?;
    Some(number.into()).filter(|number| file_name(*number) == name)
}

/// The numbers of the segments in a folder, rising.
pub fn list(disk: &dyn Disk) -> Result<Vec<u64>, OpenError> {
    let names = disk.list().map_err(OpenError::io(disk.path()))?;
    let mut numbers: Vec<u64> = names.iter().filter_map(|name| number_of(name)).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Maps a segment's file without checking its header.
#[allow(unsafe_code)]
pub fn map(disk: &dyn Disk, number: u64) -> io::Result<Mapping> {
    let file = disk.open(&file_name(number))?;
    // SAFETY: the folder's lock keeps other processes out. In this one, a segment is written only
    // through a `SegmentWriter`, which leaves published bytes as they are.
    unsafe { Mapping::new(file.contents(), CAPACITY_BYTES) }
}

pub struct Segment {
    pub header: SegmentHeader,
    /// For messages.
    pub path: PathBuf,
    pub(in crate::store) mapping: Mapping,
    /// For reads that must not fault. It stays readable after compaction has deleted the file.
    pub(in crate::store) file: Arc<fs::File>,
    /// Differs from that of every other segment that this process has opened.
    serial: u64,
    is_verified: AtomicBool,
}

impl Segment {
    fn new(disk: &dyn Disk, header: SegmentHeader, mapping: Mapping) -> io::Result<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let name = file_name(header.number);
        // Opened apart from the mapping, whose scans need the read-ahead that is turned off here.
        let file = Arc::new(disk.open(&name)?.contents().try_clone()?);
        let _ = fadvise(&file, 0, None, Advice::Random);
        let (path, serial) = (disk.path().join(name), NEXT_SERIAL.fetch_add(1, Relaxed));
        Ok(Self { header, path, mapping, file, serial, is_verified: AtomicBool::new(true) })
    }

    pub fn open(disk: &dyn Disk, number: u64) -> Result<Self, OpenError> {
        let path = disk.path().join(file_name(number));
        let mapping = map(disk, number).map_err(OpenError::io(&path))?;
        mapping.expect_scan(false);
        let header = SegmentHeader::decode(mapping.bytes(), &path)?;
        if header.number != number || mapping.bytes().len() > CAPACITY_BYTES {
            let cause = "it is not the segment that its name says";
            return Err(OpenError::Damaged { path, offset: 0, cause });
        }
        Self::new(disk, header, mapping).map_err(OpenError::io(path))
    }

    /// Whether its checksums have been verified since the start. Only then is it pinned, since a
    /// pinned record is served without a check.
    pub fn is_verified(&self) -> bool {
        self.is_verified.load(Relaxed)
    }

    pub(super) fn set_verified(&self, is_verified: bool) {
        self.is_verified.store(is_verified, Relaxed);
    }

    /// Locks it in memory, with read-ahead for whatever must come from the disk.
    pub(in crate::store) fn pin(&self) -> io::Result<()> {
        if !self.mapping.pinned().is_empty() {
            return self.mapping.pin();
        }
        self.mapping.expect_scan(true);
        let pinned = self.mapping.pin();
        self.mapping.expect_scan(false);
        pinned
    }

    pub fn damaged(&self, offset: usize, cause: &'static str) -> OpenError {
        OpenError::Damaged { path: self.path.clone(), offset, cause }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.mapping.bytes()
    }
}

/// The only way to write to a segment. It upholds the rule that makes the mapping safe to read:
/// published bytes never change, and only bytes that were written are published.
pub(super) struct SegmentWriter {
    pub segment: Arc<Segment>,
    file: Box<dyn File>,
    written_bytes: usize,
}

impl SegmentWriter {
    /// Makes a segment that holds only its header. The caller syncs the folder.
    pub fn create(disk: &dyn Disk, header: SegmentHeader) -> io::Result<Self> {
        let name = file_name(header.number);
        write_whole(disk, &name, |file| file.write_at(&header.encode(), 0))?;
        let mapping = map(disk, header.number)?;
        mapping.expect_scan(false);
        Self::open(disk, Arc::new(Segment::new(disk, header, mapping)?))
    }

    pub fn open(disk: &dyn Disk, segment: Arc<Segment>) -> io::Result<Self> {
        let file = disk.open(&file_name(segment.header.number))?;
        Ok(Self { written_bytes: segment.bytes().len(), segment, file })
    }

    /// Writes after the published bytes. Readers see them after the next [`Self::sync`].
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(bytes, self.segment.bytes().len() as u64)?;
        self.written_bytes = self.segment.bytes().len() + bytes.len();
        Ok(())
    }

    /// Cuts off all that is not published, and writes the bytes in `rewrite` again, unchanged.
    pub fn reset(&mut self, rewrite: Range<usize>) -> io::Result<()> {
        self.written_bytes = self.segment.bytes().len();
        self.file.truncate(self.written_bytes as u64)?;
        let copy = self.segment.bytes()[rewrite.clone()].to_vec();
        self.file.write_at(&copy, rewrite.start as u64)
    }

    #[allow(unsafe_code)]
    pub fn sync(&mut self) -> io::Result<()> {
        self.file.sync()?;
        // SAFETY: the file holds `written_bytes`, and no method here changes what is published.
        unsafe { self.segment.mapping.publish(self.written_bytes) };
        Ok(())
    }
}

/// The log's segments at some moment: at least one, with consecutive numbers.
pub struct Segments {
    first: u16,
    all: Vec<Arc<Segment>>,
    /// The size of all but the newest, which alone grows.
    older_bytes: u64,
}

impl Segments {
    pub(super) fn new(all: Vec<Arc<Segment>>) -> Arc<Self> {
        let older_bytes = all.iter().rev().skip(1).map(|it| it.bytes().len() as u64).sum();
        Arc::new(Self { first: all[0].header.number as u16, all, older_bytes })
    }

    /// See [`RecordAddress::record`].
    #[inline]
    pub fn record(&self, position: Position) -> Option<&[u8]> {
        self.address(position).or_else(damaged)?.record()
    }

    #[inline]
    pub fn address(&self, position: Position) -> Option<RecordAddress<'_>> {
        let segment = self.all.get(usize::from(position.segment().wrapping_sub(self.first)))?;
        Some(RecordAddress { segment, offset: position.0 as usize % CAPACITY_BYTES })
    }

    /// Returns the link or tombstone at a position that came from an index, unless it is damaged.
    #[inline]
    pub fn code_record(&self, position: Position) -> Option<CodeRecord<'_>> {
        CodeRecord::parse(self.record(position)?).or_else(damaged)
    }

    pub fn all(&self) -> &[Arc<Segment>] {
        &self.all
    }

    pub fn oldest(&self) -> &Arc<Segment> {
        &self.all[0]
    }

    pub fn newest(&self) -> &Arc<Segment> {
        &self.all[self.all.len() - 1]
    }

    /// The format of the log as a whole.
    pub fn format(&self) -> u32 {
        self.newest().header.format
    }

    pub fn total_bytes(&self) -> u64 {
        self.older_bytes + self.newest().bytes().len() as u64
    }
}
