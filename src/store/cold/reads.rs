//! Reads records from the log for visits, many at a time, on threads that do nothing else.
//!
//! A record always goes to the same thread, so the visitors of one link share one read.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::cache::{RECORD_MAX_BYTES, RecordCache};
use crate::store::index::table::TableShard;
use crate::store::log::{RecordAddress, RecordKey, Segment};
use crate::store::record::{FRAME_BYTES, is_intact, u32_at};
use crate::sys::fair_queue::{FairQueue, Tenant};
use crate::sys::file_reads::{Completed, FileRead, FileReads, Waker};
use crate::sys::metrics::{self, Counter};
use crate::sys::scheduler::{Priority, lower_priority};
use crate::sys::task;

/// How many visits a thread serves at a time, and how many more may wait for it.
const DEPTH: usize = 128;
/// How many it begins, or answers, before it lets a worker have the core.
const STEP_VISITS: usize = 64;
const QUEUE_VISITS: usize = 8192;
const QUEUE_MAX_BYTES: usize = 32 << 20;
const THREADS_MAX: usize = 16;
const PAGE_BYTES: usize = 4096;
/// A record's length is not known before it is read. The first read goes to the end of its page, and
/// into the next page only if the record is sure to, being no shorter than this.
const FIRST_READ_MIN_BYTES: usize = 64;
const ERROR_LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Too many reads are waiting, the disk failed, or the record is damaged.
#[derive(Clone, Copy, Debug)]
pub struct Unreadable;

/// A record that was read for one visit.
pub type FetchedRecord = (RecordKey, Arc<[u8]>);

type Callback = Box<dyn FnOnce(Result<Option<FetchedRecord>, Unreadable>) + Send>;

pub enum Wanted {
    /// The record at this offset.
    Record(Arc<Segment>, usize),
    Shard(Arc<TableShard>),
}

struct Request {
    wanted: Wanted,
    done: Callback,
}

struct Backlog {
    requests: FairQueue<Request>,
    /// Whether the thread could take more, and so must be woken for a new request.
    wants_more: bool,
    closed: bool,
}

struct Queue {
    backlog: Mutex<Backlog>,
    waker: Waker,
}

pub struct RecordReads {
    /// The first is for shards, as loading one blocks its thread.
    queues: Vec<Arc<Queue>>,
}

impl RecordReads {
    pub fn start(cache: &Arc<RecordCache>, may_use_io_uring: bool) -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut reads = Self { queues: Vec::new() };
        for _ in 0..=cores.div_ceil(2).min(THREADS_MAX) {
            let requests = FairQueue::new(QUEUE_VISITS, QUEUE_MAX_BYTES);
            let backlog = Mutex::new(Backlog { requests, wants_more: false, closed: false });
            let queue = Arc::new(Queue { backlog, waker: Waker::new()? });
            reads.queues.push(Arc::clone(&queue));
            let cache = Arc::clone(cache);
            let work = move || ReadThread::new(&queue, cache, may_use_io_uring).run(&queue);
            std::thread::Builder::new().name("cold-reads".into()).spawn(work)?;
        }
        let queues = reads.queues.clone();
        metrics::queue("reads", (queues.len() - 1) * QUEUE_VISITS, move || {
            queues.iter().map(|queue| queue.backlog.lock().requests.len()).sum()
        });
        Ok(reads)
    }

    /// Queues a read for a visit that holds `held_bytes`, and never blocks. `done` runs once, on any
    /// thread, and must be quick.
    pub fn submit(&self, wanted: Wanted, (tenant, held_bytes): (Tenant, usize), done: Callback) {
        let queue = match &wanted {
            Wanted::Shard(_) => &self.queues[0],
            Wanted::Record(_, at) => &self.queues[1 + at / PAGE_BYTES % (self.queues.len() - 1)],
        };
        let mut backlog = queue.backlog.lock();
        let refused = backlog.requests.push(tenant, Request { wanted, done }, held_bytes);
        let must_wake = std::mem::take(&mut backlog.wants_more);
        drop(backlog);
        if must_wake {
            queue.waker.wake();
        }
        refused.into_iter().for_each(|request| (request.done)(Err(Unreadable)));
    }
}

impl Drop for RecordReads {
    fn drop(&mut self) {
        for queue in &self.queues {
            queue.backlog.lock().closed = true;
            queue.waker.wake();
        }
    }
}

/// A read in flight, and the visits that wait for it.
struct ReadInFlight {
    segment: Arc<Segment>,
    first: Callback,
    others: Vec<Callback>,
}

struct ReadThread {
    files: FileReads,
    cache: Arc<RecordCache>,
    pending: FxHashMap<RecordKey, ReadInFlight>,
    /// How many visits are in `pending`.
    visits: usize,
    spare_buffers: Vec<Vec<u8>>,
    reads: Counter,
    errors: Counter,
    error_logged_at: Option<Instant>,
}

impl ReadThread {
    fn new(queue: &Queue, cache: Arc<RecordCache>, may_use_io_uring: bool) -> Self {
        let errors = "Reads for visits that failed or found a damaged record.";
        Self {
            files: FileReads::new(DEPTH, may_use_io_uring, queue.waker.clone()),
            cache,
            pending: FxHashMap::default(),
            visits: 0,
            spare_buffers: Vec::new(),
            reads: metrics::counter("cold_reads_total", "Records that were read for visits.", &[]),
            errors: metrics::counter("cold_read_errors_total", errors, &[]),
            error_logged_at: None,
        }
    }

    fn run(mut self, queue: &Queue) {
        lower_priority(Priority::Equal);
        let (mut taken, mut completed) = (Vec::new(), Vec::new());
        loop {
            let mut backlog = queue.backlog.lock();
            while self.visits + taken.len() < DEPTH
                && taken.len() < STEP_VISITS
                && let Some((tenant, request)) = backlog.requests.start(false)
            {
                backlog.requests.finish(tenant, 1);
                taken.push(request);
            }
            let has_room = self.visits + taken.len() < DEPTH;
            let must_go_on = has_room && !backlog.requests.is_empty();
            backlog.wants_more = has_room && !must_go_on;
            if backlog.closed && self.visits + taken.len() == 0 {
                return;
            }
            drop(backlog);
            for Request { wanted, done } in taken.drain(..) {
                match wanted {
                    Wanted::Record(segment, offset) => self.begin(segment, offset, done),
                    Wanted::Shard(shard) => {
                        shard.load();
                        done(Ok(None));
                        // Its place is free again, though no read will complete.
                        queue.waker.wake();
                    }
                }
            }
            if must_go_on {
                queue.waker.wake();
            }
            self.files.wait(&mut completed);
            let mut completed = completed.drain(..);
            while completed.len() > 0 {
                let step = completed.by_ref().take(STEP_VISITS);
                task::together(|| step.for_each(|completed| self.advance(completed)));
                std::thread::yield_now();
            }
        }
    }

    fn begin(&mut self, segment: Arc<Segment>, offset: usize, done: Callback) {
        self.visits += 1;
        let key = RecordAddress { segment: &segment, offset }.key();
        if let Some(pending) = self.pending.get_mut(&key) {
            return pending.others.push(done);
        }
        self.reads.increment();
        let end = (offset + FIRST_READ_MIN_BYTES).next_multiple_of(PAGE_BYTES);
        let mut buffer = self.spare_buffers.pop().unwrap_or_default();
        buffer.resize(end.min(segment.bytes().len()).saturating_sub(offset), 0);
        let (file, offset) = (Arc::clone(&segment.file), offset as u64);
        self.files.start(FileRead { token: key.0, file, offset, buffer, filled: 0 });
        self.pending.insert(key, ReadInFlight { segment, first: done, others: Vec::new() });
    }

    /// Answers the visits that wait for a record, or reads the rest of it.
    fn advance(&mut self, (mut read, count): Completed) {
        let key = RecordKey(read.token);
        let salt = self.pending[&key].segment.header.salt;
        let length = count.and_then(|count| {
            read.filled += count;
            if count > 0 { record_length(&read) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        });
        let record = match length {
            Ok(length) if length > read.filled => {
                read.buffer.resize(length, 0);
                return self.files.start(read);
            }
            Ok(length) if is_intact(&read.buffer[..length], salt) => Ok(&read.buffer[..length]),
            Ok(_) => Err(io::Error::other("the record fails its checksum")),
            Err(error) => Err(error),
        };
        let ReadInFlight { segment, first, others } =
            self.pending.remove(&key).expect("the read was pending");
        self.visits -= 1 + others.len();
        match &record {
            Ok(record) if others.is_empty() => self.cache.offer(key, record),
            Ok(record) => self.cache.insert(key, record),
            Err(error) => self.report(&segment, read.offset, error),
        }
        let record = record.map(|record| Some((key, record.into()))).map_err(|_| Unreadable);
        self.spare_buffers.push(read.buffer);
        [first].into_iter().chain(others).for_each(|done| done(record.clone()));
    }

    fn report(&mut self, segment: &Segment, offset: u64, error: &io::Error) {
        self.errors.increment();
        if self.error_logged_at.is_none_or(|at| at.elapsed() >= ERROR_LOG_INTERVAL) {
            self.error_logged_at = Some(Instant::now());
            let file = segment.path.display();
            tracing::error!(%file, offset, %error, "cannot read a link: run shorthop check");
        }
    }
}

/// Returns the length of the record that is being read or, until that is known, its least length.
fn record_length(read: &FileRead) -> io::Result<usize> {
    let length = if read.filled < FRAME_BYTES { FRAME_BYTES } else { u32_at(&read.buffer, 0) as _ };
    let is_possible = (FRAME_BYTES..=RECORD_MAX_BYTES).contains(&length);
    if is_possible { Ok(length) } else { Err(io::Error::other("the record's length is damaged")) }
}
