//! The spool: a capped folder of numbered batches, shared by the sinks.
//!
//! A batch is deleted once every sink has it. Each sink's `NAME.next` file holds the number that
//! it needs next; losing that only causes a resend. At the cap the oldest batch goes, so a sink
//! that stays down cannot starve one that works.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::row::{FORMAT_VERSION, HEADER_BYTES, SealedBatch, read_header};
use crate::analytics::{Error, Result};
use crate::sys::atomic_file;
use crate::sys::metrics::{Counter, Gauge};

/// Files count against the cap in whole blocks, which also bounds their number.
const BLOCK_BYTES: u64 = 4096;

pub struct Spool {
    folder: PathBuf,
    max_bytes: u64,
    /// Events that some sink will never get, because the spool was full, unwritable or damaged.
    dropped: Counter,
    size: Gauge,
    state: Mutex<SpoolState>,
    changed: Condvar,
}

#[derive(Default)]
struct SpoolState {
    batches: BTreeMap<u64, BatchSize>,
    bytes: u64,
    next_number: u64,
    /// The lowest number that each sink still needs.
    cursors: BTreeMap<&'static str, u64>,
    /// Events are being lost, and the log has said so.
    losing: bool,
    closed: bool,
}

#[derive(Clone, Copy)]
struct BatchSize {
    bytes: u64,
    events: u64,
}

impl BatchSize {
    fn new(file_bytes: u64, header: &[u8]) -> Self {
        let events = read_header(header).map_or(0, |(_, rows)| rows.into());
        Self { bytes: file_bytes.max(1).next_multiple_of(BLOCK_BYTES), events }
    }
}

impl Spool {
    pub fn open(
        folder: PathBuf,
        max_bytes: u64,
        sinks: &[&'static str],
        dropped: Counter,
        size: Gauge,
    ) -> Result<Self> {
        let mut state = SpoolState::default();
        state.cursors.extend(sinks.iter().map(|&sink| (sink, 0)));
        if folder.is_dir() {
            for entry in fs::read_dir(&folder).map_err(Error::file(&folder))? {
                state.load_file(&entry.map_err(Error::file(&folder))?.path())?;
            }
        }
        let spool =
            Self { folder, max_bytes, dropped, size, state: state.into(), changed: Condvar::new() };
        spool.remove_delivered(&mut spool.state.lock());
        Ok(spool)
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:016}.batch"))
    }

    /// Stores a batch durably, or counts its events as lost. Only one thread may add.
    pub fn add(&self, batch: &SealedBatch) {
        let size = BatchSize::new(batch.0.len() as u64, &batch.0);
        let mut state = self.state.lock();
        while state.bytes + size.bytes > self.max_bytes
            && let Some(&oldest) = state.batches.keys().next()
        {
            let events = self.remove(&mut state, oldest);
            self.count_lost(&mut state, events, "it is full (see --spool-size)");
        }
        let number = state.next_number;
        drop(state);

        let written = self.write(&self.path(number), &batch.0);
        let mut state = self.state.lock();
        match written {
            Ok(()) => state.insert(number, size),
            Err(error) => self.count_lost(&mut state, size.events, &error.to_string()),
        }
        self.size.set(state.bytes as i64);
        self.changed.notify_all();
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        atomic_file::replace(path, |file| file.write_all(bytes))
    }

    /// Waits for the sink's next batch and returns its number, or `None` once closed with none
    /// left.
    pub fn next(&self, sink: &str) -> Option<u64> {
        let mut state = self.state.lock();
        loop {
            let waiting = state.batches.range(state.cursors[sink]..).next();
            if waiting.is_some() || state.closed {
                return waiting.map(|(&number, _)| number);
            }
            self.changed.wait(&mut state);
        }
    }

    /// Reads a batch, or returns `None` if it has been removed meanwhile.
    pub fn read(&self, number: u64) -> Result<Option<SealedBatch>> {
        let path = self.path(number);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => Ok(Some(SealedBatch(read.map_err(Error::file(&path))?))),
        }
    }

    pub fn delivered(&self, sink: &'static str, number: u64) {
        let mut state = self.state.lock();
        state.cursors.insert(sink, number + 1);
        self.remove_delivered(&mut state);
        state.losing &= !state.batches.is_empty();
        drop(state);
        let cursor = self.folder.join(format!("{sink}.next"));
        if let Err(error) = self.write(&cursor, (number + 1).to_string().as_bytes()) {
            tracing::debug!("cannot write {}: {error}", cursor.display());
        }
    }

    pub fn discard_damaged(&self, number: u64) {
        let events = self.remove(&mut self.state.lock(), number);
        self.dropped.add(events);
        tracing::error!("{} is damaged; {events} events are lost", self.path(number).display());
    }

    /// Lets [`Spool::next`] return once a sink has everything.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }

    /// Waits until the spool is closed, and returns false if `timeout` passes first.
    pub fn closes_within(&self, timeout: Duration) -> bool {
        let mut state = self.state.lock();
        !self.changed.wait_while_for(&mut state, |state| !state.closed, timeout).timed_out()
    }

    fn remove_delivered(&self, state: &mut SpoolState) {
        let needed = state.cursors.values().copied().min().unwrap_or(0);
        while let Some((&number, _)) = state.batches.range(..needed).next() {
            self.remove(state, number);
        }
        self.size.set(state.bytes as i64);
    }

    /// Deletes a batch, and returns the number of events that it held.
    fn remove(&self, state: &mut SpoolState, number: u64) -> u64 {
        let Some(size) = state.batches.remove(&number) else { return 0 };
        state.bytes -= size.bytes;
        // A file that stays is found again at the next start.
        fs::remove_file(self.path(number)).ok();
        size.events
    }

    fn count_lost(&self, state: &mut SpoolState, events: u64, cause: &str) {
        self.dropped.add(events);
        if !std::mem::replace(&mut state.losing, true) {
            tracing::error!("the spool {} is losing events: {cause}", self.folder.display());
        }
    }
}

impl SpoolState {
    fn insert(&mut self, number: u64, size: BatchSize) {
        self.batches.insert(number, size);
        self.bytes += size.bytes;
        self.next_number = self.next_number.max(number.saturating_add(1));
    }

    /// Registers a file found at the start. Damage is noticed later, when a batch is read.
    fn load_file(&mut self, path: &Path) -> Result<()> {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        if name.starts_with(atomic_file::TEMPORARY_PREFIX) {
            fs::remove_file(path).ok();
        } else if let Some(sink) = name.strip_suffix(".next") {
            let next =
                fs::read_to_string(path).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
            // New numbers must also stay above the cursor of a sink that is not configured now.
            self.next_number = self.next_number.max(next);
            if let Some(cursor) = self.cursors.get_mut(sink) {
                *cursor = next;
            }
        } else if let Some(Ok(number)) = name.strip_suffix(".batch").map(str::parse) {
            let mut header = [0; HEADER_BYTES];
            File::open(path).and_then(|mut file| file.read_exact(&mut header)).ok();
            if let Some((found, _)) = read_header(&header).filter(|read| read.0 > FORMAT_VERSION) {
                return Err(Error::Newer { path: path.to_owned(), found, known: FORMAT_VERSION });
            }
            let file_bytes = path.metadata().map_or(0, |file| file.len());
            self.insert(number, BatchSize::new(file_bytes, &header));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::row::{ClickRow, OpenBatch};
    use super::*;

    fn open(folder: &Path, blocks: u64) -> Result<Spool> {
        let (dropped, size) = Default::default();
        Spool::open(folder.to_owned(), blocks * BLOCK_BYTES, &["up", "down"], dropped, size)
    }

    fn batch(link_id: u64) -> SealedBatch {
        let mut batch = OpenBatch::default();
        batch.push(ClickRow { link_id, code: "é\"", referrer: "é\"", ..ClickRow::default() });
        batch.seal()
    }

    fn take_all(spool: &Spool, sink: &'static str) -> Vec<u64> {
        spool.close();
        let take = |number| {
            let batch = spool.read(number).unwrap().unwrap();
            spool.delivered(sink, number);
            let row = &batch.rows().unwrap()[0];
            assert_eq!((row.code, row.referrer, row.domain), ("é\"", "é\"", ""));
            row.link_id
        };
        std::iter::from_fn(|| spool.next(sink).map(take)).collect()
    }

    #[test]
    fn each_sink_resumes_at_its_own_place_after_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        let spool = open(folder.path(), 10).unwrap();
        spool.add(&batch(1));
        assert_eq!(take_all(&spool, "up"), [1]);

        fs::write(folder.path().join(atomic_file::TEMPORARY_PREFIX), "left by a crash").unwrap();
        let spool = open(folder.path(), 10).unwrap();
        spool.add(&batch(2));
        assert_eq!((take_all(&spool, "up"), take_all(&spool, "down")), (vec![2], vec![1, 2]));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "only the cursors remain");

        let spool = open(folder.path(), 10).unwrap();
        spool.add(&batch(3));
        assert_eq!(take_all(&spool, "down"), [3]);
    }

    #[test]
    fn full_spool_drops_the_oldest_and_keeps_feeding_the_working_sink() {
        let folder = tempfile::tempdir().unwrap();
        let spool = open(folder.path(), 3).unwrap();
        for link in 1..=5 {
            spool.add(&batch(link));
            assert_eq!(take_all(&spool, "up"), [link]);
        }
        assert_eq!(spool.dropped.get(), 2);
        assert_eq!(take_all(&spool, "down"), [3, 4, 5]);
    }

    #[test]
    fn unwritable_spool_counts_its_losses() {
        let not_a_folder = tempfile::NamedTempFile::new().unwrap();
        let spool = open(not_a_folder.path(), 3).unwrap();
        spool.add(&batch(1));
        assert_eq!(spool.dropped.get(), 1);
    }

    #[test]
    fn any_changed_byte_is_noticed_and_a_newer_format_refused() {
        let sound = batch(1).0;
        for index in 0..sound.len() {
            let mut bytes = sound.clone();
            bytes[index] ^= 2;
            assert!(SealedBatch(bytes).rows().is_none());
        }
        let folder = tempfile::tempdir().unwrap();
        let mut newer = sound;
        newer[8] += 1;
        fs::write(folder.path().join("0000000000000007.batch"), newer).unwrap();
        assert!(matches!(open(folder.path(), 3), Err(Error::Newer { found: 2, .. })));
    }
}
