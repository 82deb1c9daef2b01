//! The append-only log: the only truth about links, keys, domains and secrets.

pub mod batch;
pub mod damage;
pub mod prefix;
pub mod recover;
pub mod segment;
pub mod stopped;
pub mod verify;

use std::io;
use std::ops::Range;
use std::sync::{Arc, Weak};

pub use self::batch::Batch;
use self::prefix::LogPrefix;
use self::recover::{RecoveredLog, Tail, torn_file_prefix};
use self::segment::SegmentWriter;
pub use self::segment::{
    FIRST_SEGMENT, LogOffset, Position, RecordAddress, RecordKey, Segment, SegmentHeader, Segments,
};
use super::disk::{Disk, write_whole};
use super::record::{FORMAT_VERSION, Meta, format_needed};
use super::{OpenError, Unavailable};
use crate::sys::random;

/// The log, open for appending.
pub struct Log {
    disk: Arc<dyn Disk>,
    newest: SegmentWriter,
    segments: Arc<Segments>,
    /// Deleted segments and their sizes. One keeps its space for as long as a reader maps it.
    removed: Vec<(Weak<Segment>, u64)>,
    next_sequence: u64,
    /// In the newest segment. It is empty if that has no batch.
    last_batch: Range<usize>,
    segment_bytes: usize,
    /// What [`Log::sync_tail`] must still do before anything is appended.
    unsynced_tail: Option<Tail>,
    sealed: bool,
    /// After a failed sync nobody knows what the disk holds, so nothing more is written.
    failed_sync: Option<Unavailable>,
}

impl Log {
    /// Makes the first segment of a new log.
    pub fn create(disk: &dyn Disk, number: u64, format: u32) -> Result<(), OpenError> {
        let salt = random::number();
        let header = SegmentHeader { format, number, first_sequence: 1, salt, codes: 0 };
        SegmentWriter::create(disk, header).map(drop).map_err(OpenError::io(disk.path()))
    }

    /// Opens a replayed log for appending. Writes nothing yet.
    pub fn resume(
        disk: Arc<dyn Disk>,
        found: RecoveredLog,
        segment_bytes: usize,
    ) -> Result<Self, OpenError> {
        let newest = found.segments.newest();
        Ok(Self {
            newest: SegmentWriter::open(&*disk, newest.clone())
                .map_err(OpenError::io(&newest.path))?,
            disk,
            segments: found.segments,
            removed: Vec::new(),
            next_sequence: found.next_sequence,
            last_batch: found.tail.last_batch.clone(),
            segment_bytes,
            sealed: found.tail.sealed && found.tail.torn.is_empty(),
            unsynced_tail: Some(found.tail),
            failed_sync: None,
        })
    }

    pub fn segments(&self) -> &Arc<Segments> {
        &self.segments
    }

    pub fn disk(&self) -> &Arc<dyn Disk> {
        &self.disk
    }

    /// Names all that it holds now. `None` just after a new segment was begun.
    pub fn as_prefix(&self) -> Option<LogPrefix> {
        LogPrefix::new(&self.segments, self.last_batch.clone())
    }

    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Returns the disk's free space, if it is known.
    pub fn free_bytes(&self) -> Option<u64> {
        self.disk.free_bytes()
    }

    /// Returns the size of the deleted segments that readers still hold.
    pub fn unreleased_bytes(&self) -> u64 {
        self.removed.iter().filter(|(segment, _)| segment.strong_count() > 0).map(|it| it.1).sum()
    }

    /// Makes a batch durable, and says where it lies in the newest segment. `codes` is for the
    /// header of a new segment.
    ///
    /// The first record that needs a later format goes into a new segment of that format, so a
    /// program that would misread the record refuses the folder instead.
    pub fn append(&mut self, batch: &mut Batch, codes: u64) -> Result<Range<usize>, Unavailable> {
        let format = batch.records().map(format_needed).fold(self.segments.format(), u32::max);
        if format > FORMAT_VERSION {
            return Err(Unavailable::NewerRecord);
        }
        self.sync_tail()?;
        if format > self.segments.format() || self.length() >= self.segment_bytes {
            self.roll(format, codes)?;
        }
        self.write(batch)
    }

    /// Marks a clean stop, after which damage to the last change cannot pass for a torn write.
    pub fn seal(&mut self) -> Result<(), Unavailable> {
        if !self.sealed {
            self.sync_tail()?;
            self.write(&mut Batch::of([Meta::Seal]))?;
            self.sealed = true;
            let salt = self.segments.newest().header.salt;
            stopped::write(&*self.disk, salt, self.next_sequence - 1).map_err(write_error)?;
        }
        Ok(())
    }

    /// Starts a new segment. The old one gets a record that says so, so a missing file is noticed.
    pub fn roll(&mut self, format: u32, codes: u64) -> Result<(), Unavailable> {
        self.sync_tail()?;
        if self.length() == segment::HEADER_BYTES && format == self.segments.format() {
            return Ok(());
        }
        if self.segments.all().len() == segment::SEGMENTS_MAX {
            let cause = "the log has reached its limit of 65,536 segments";
            return Err(Unavailable::Write(cause.into()));
        }
        let old = self.segments.newest().header;
        let (number, first_sequence) = (old.number + 1, self.next_sequence + 1);
        let header = SegmentHeader { format, number, first_sequence, codes, salt: old.salt };
        let next = SegmentWriter::create(&*self.disk, header).map_err(write_error)?;
        self.sync_folder()?;
        self.write(&mut Batch::of([Meta::Continued]))?;
        (self.newest, self.last_batch) = (next, 0..0);
        self.segments = Segments::new(
            self.segments.all().iter().chain([&self.newest.segment]).cloned().collect(),
        );
        Ok(())
    }

    /// Deletes the oldest segment. The log must already say that it starts after it.
    pub fn remove_oldest(&mut self) -> Result<(), Unavailable> {
        let oldest = self.segments.oldest();
        self.disk.remove(&segment::file_name(oldest.header.number)).map_err(write_error)?;
        self.removed.retain(|(segment, _)| segment.strong_count() > 0);
        self.removed.push((Arc::downgrade(oldest), oldest.bytes().len() as u64));
        self.segments = Segments::new(self.segments.all()[1..].to_vec());
        self.sync_folder()
    }

    /// Makes the disk hold exactly what readers see: cuts off a torn write, and syncs the rest.
    pub fn sync_tail(&mut self) -> Result<(), Unavailable> {
        self.failed_sync.clone().map_or(Ok(()), Err)?;
        let Some(mut tail) = self.unsynced_tail.take() else { return Ok(()) };
        self.write_tail(&mut tail).inspect_err(|_| self.unsynced_tail = Some(tail))
    }

    fn write_tail(&mut self, tail: &mut Tail) -> Result<(), Unavailable> {
        if !tail.torn.is_empty() {
            self.save_torn_bytes(&tail.torn)?;
            tail.torn = Vec::new();
        }
        // After a kill or a failed sync, the last batch may exist only in the cache.
        self.newest.reset(tail.last_batch.clone()).map_err(write_error)?;
        self.sync()?;
        if std::mem::take(&mut tail.unused_next) {
            // If it stays, it is ignored at each start and replaced by the next segment.
            let _ = self.disk.remove(&segment::file_name(self.segments.newest().header.number + 1));
        }
        self.sync_folder()
    }

    fn save_torn_bytes(&mut self, torn: &[u8]) -> Result<(), Unavailable> {
        let prefix = torn_file_prefix(self.segments.newest());
        let name = format!("{prefix}{:08x}", random::number() as u32);
        write_whole(&*self.disk, &name, |file| file.write_at(torn, 0)).map_err(write_error)?;
        tracing::warn!(
            bytes = torn.len(),
            kept_in = %self.disk.path().join(name).display(),
            "the log ended in a torn write, as after a crash, which was cut off"
        );
        self.sync_folder()
    }

    fn write(&mut self, batch: &mut Batch) -> Result<Range<usize>, Unavailable> {
        let bytes = batch.finish(self.segments.newest().header.salt, self.next_sequence);
        let place = self.length()..self.length() + bytes.len();
        if place.end > segment::CAPACITY_BYTES {
            return Err(Unavailable::Write("the change is too large for a segment".into()));
        }
        if let Err(error) = self.newest.write(bytes) {
            // Cuts the partial write off now if it can, and otherwise before the next append.
            self.unsynced_tail = Some(Tail::default());
            let _ = self.sync_tail();
            return Err(write_error(error));
        }
        self.sealed = false;
        self.sync()?;
        self.next_sequence += 1;
        self.last_batch = place.clone();
        Ok(place)
    }

    fn length(&self) -> usize {
        self.segments.newest().bytes().len()
    }

    fn sync(&mut self) -> Result<(), Unavailable> {
        self.newest.sync().map_err(|error| self.stop_writing(&error))
    }

    fn sync_folder(&mut self) -> Result<(), Unavailable> {
        self.disk.sync_folder().map_err(|error| self.stop_writing(&error))
    }

    fn stop_writing(&mut self, error: &io::Error) -> Unavailable {
        self.failed_sync.insert(Unavailable::ReadOnly(error.to_string().into())).clone()
    }
}

fn write_error(error: io::Error) -> Unavailable {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Unavailable::DiskFull,
        _ => Unavailable::Write(error.to_string().into()),
    }
}
