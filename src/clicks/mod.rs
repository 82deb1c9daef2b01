//! Exact click totals. Each worker appends link IDs to a fixed ring of its own; a collector adds
//! them to one total for each link, and a flusher writes the changed totals every second.

pub mod file;
pub mod format;
mod page;
pub mod reserve;
pub mod totals;

use std::io;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;
use rtrb::{Consumer, Producer, RingBuffer};

use self::file::ClicksFile;
use self::reserve::Reserve;
use self::totals::ClickTotals;
use crate::link::{Limits, Link, LinkId};
use crate::store::{Departure, LinkRef, OpenError, Store, Unavailable};
use crate::sys::metrics;

/// With one collection every [`COLLECT_EVERY`], a ring takes five million clicks a second.
const RING_CLICKS: usize = 1 << 18;
const COLLECT_EVERY: Duration = Duration::from_millis(50);
const TRIM_EVERY: Duration = Duration::from_secs(1);
/// Leaves time for the write, so that a click is durable within a second.
const FLUSH_EVERY: Duration = Duration::from_millis(800);

/// A shared handle on the totals. Its methods take locks, so workers use a [`ClickCounter`].
#[derive(Clone)]
pub struct Clicks {
    state: Arc<ClickState>,
    threads: Arc<Mutex<ClickThreads>>,
    other_nodes: Arc<OnceLock<RemoteClicks>>,
}

/// Returns the clicks that the other nodes of a cluster counted for a link.
type RemoteClicks = Box<dyn Fn(LinkId) -> Result<u64, UnreadClicks> + Send + Sync>;

/// The other nodes' clicks on a link could not be read.
pub struct UnreadClicks {
    pub cause: Unavailable,
    /// What an earlier read gave, or 0. It may be shown, but never stored.
    pub last_read: u64,
}

/// The collector and the flusher. Dropping the sender stops them.
#[derive(Default)]
struct ClickThreads(Option<Sender<()>>, Vec<JoinHandle<io::Result<()>>>);

#[derive(Default)]
struct ClickState {
    rings: Mutex<Vec<Consumer<LinkId>>>,
    totals: Mutex<ClickTotals>,
    /// Until it is set, `totals` has only the clicks since the start.
    is_loaded: OnceLock<()>,
}

/// Counts one thread's clicks. It writes only to memory that no other counter touches.
pub struct ClickCounter {
    ring: Producer<LinkId>,
    state: Arc<ClickState>,
}

impl ClickCounter {
    #[inline]
    pub fn count(&mut self, link: LinkId) {
        if self.ring.push(link).is_err() {
            self.count_with_full_ring(link);
        }
    }

    /// Counts a click when the ring is full, which happens only if the collector is starved of CPU.
    /// Totals must be exact, so this thread empties the rings itself.
    #[cold]
    fn count_with_full_ring(&self, link: LinkId) {
        self.state.collect();
        self.state.totals.lock().add(link, 1);
    }
}

impl Clicks {
    /// Reads the store's clicks file, and starts the collector and the flusher. A large store's file
    /// is read by the flusher: clicks are counted at once, but whoever asks for a total waits.
    pub fn open(store: &Store) -> Result<Self, OpenError> {
        let state = Arc::<ClickState>::default();
        file::check_version(store.disk().as_ref())?;
        let files = (!store.is_large()).then(|| state.load(store)).transpose()?;
        let (stop, stopping) = bounded(0);
        let (collected, collector_stopping) = (state.clone(), stopping.clone());
        let collect = move || {
            run_collector(&collected, &collector_stopping);
            Ok(())
        };
        let (flushed, links) = (state.clone(), store.clone());
        let flush = move || {
            let files = files.map_or_else(|| flushed.load(&links), Ok);
            drop(links);
            // Going on would store totals that are too low. A small store would not have started.
            let (file, reserve) = files.unwrap_or_else(|error| panic!("{error}"));
            run_flusher(file, reserve, &flushed, &stopping)
        };
        let named = |name: &str| std::thread::Builder::new().name(name.into());
        let threads = vec![
            named("collector").spawn(collect).map_err(OpenError::Thread)?,
            named("flusher").spawn(flush).map_err(OpenError::Thread)?,
        ];
        let watched = state.clone();
        // A click that is still in a ring recreates the total, which the next start drops.
        store.on_departure(move |id, how| {
            if how == Departure::Deleted {
                watched.totals.lock().remove(id);
            }
        });
        let threads = Arc::new(Mutex::new(ClickThreads(Some(stop), threads)));
        Ok(Self { state, threads, other_nodes: Arc::default() })
    }

    pub fn counter(&self) -> ClickCounter {
        let (ring, consumer) = RingBuffer::new(RING_CLICKS);
        self.state.rings.lock().push(consumer);
        ClickCounter { ring, state: self.state.clone() }
    }

    /// Returns the clicks that this node has counted for a link so far.
    pub fn counted(&self, link: LinkId) -> u64 {
        self.state.current().lock().get(link)
    }

    /// Returns a link's clicks, with imported ones, for display. It is at least the spent visits,
    /// which survive a crash. If the other nodes' clicks cannot be read, it has their last value.
    pub fn total(&self, link: &Link) -> u64 {
        total_of(link, self.counted_for_display(link.id))
    }

    /// Returns what all nodes have counted for a link or a pattern, as far as that can be read.
    pub fn counted_for_display(&self, id: LinkId) -> u64 {
        self.counted(id) + self.counted_elsewhere(id).unwrap_or_else(|unread| unread.last_read)
    }

    /// As [`Clicks::total`], for a value that will be stored: it fails rather than fall short.
    pub fn exact_total(&self, link: &Link) -> Result<u64, Unavailable> {
        Ok(total_of(link, self.counted_on_all_nodes(link.id)?))
    }

    /// As [`Clicks::exact_total`], for a scan.
    pub fn exact_total_of_record(&self, link: LinkRef<'_>) -> Result<u64, Unavailable> {
        Ok(total(link.imported_clicks(), link.limits(), self.counted_on_all_nodes(link.id())?))
    }

    /// As [`Clicks::total`], for a link that has just been created. It never waits for a database.
    pub fn total_of_new(&self, link: &Link) -> u64 {
        total_of(link, self.counted(link.id))
    }

    /// As [`Clicks::counted`], with those of a cluster's other nodes.
    pub fn counted_on_all_nodes(&self, link: LinkId) -> Result<u64, Unavailable> {
        Ok(self.counted(link) + self.counted_elsewhere(link).map_err(|unread| unread.cause)?)
    }

    fn counted_elsewhere(&self, link: LinkId) -> Result<u64, UnreadClicks> {
        self.other_nodes.get().map_or(Ok(0), |counted| counted(link))
    }

    /// Makes [`Clicks::total`] add what the other nodes of a cluster counted.
    pub fn include_other_nodes(
        &self,
        counted: impl Fn(LinkId) -> Result<u64, UnreadClicks> + Send + Sync + 'static,
    ) {
        self.other_nodes.get_or_init(|| Box::new(counted));
    }

    /// See [`ClickTotals::take_unsent_pages`].
    pub fn take_unsent_pages(&self, all: bool) -> Vec<u64> {
        self.state.current().lock().take_unsent_pages(all)
    }

    /// Visits the totals of one page, by rising ID.
    pub fn visit_page(&self, number: u64, visit: impl FnMut(LinkId, u64)) {
        self.state.is_loaded.wait();
        self.state.totals.lock().visit_page(number, visit);
    }

    /// Returns the bytes of a clicks file with the current totals, for a backup.
    pub fn to_file(&self) -> Vec<u8> {
        file::whole_file(self.state.current()).collect::<Vec<_>>().concat()
    }

    /// Flushes all that was counted, and ends the threads. After an error, clicks are lost.
    pub fn close(&self) -> io::Result<()> {
        let ClickThreads(stop, threads) = std::mem::take(&mut *self.threads.lock());
        drop(stop);
        threads.into_iter().try_for_each(|thread| thread.join().expect("a panic ends the process"))
    }
}

impl ClickState {
    /// Adds the totals in the store's clicks file to those that were counted meanwhile.
    fn load(&self, store: &Store) -> Result<(ClicksFile, Reserve), OpenError> {
        let links = store.snapshot();
        let (mut file, mut totals) = ClicksFile::open(store.disk().clone(), links.has_clicks())?;
        let mut reserve = Reserve::new(store.disk().clone());
        // A full disk must not stop the start. The flusher tries again.
        if let Err(cause) =
            file.create_if_absent().and_then(|()| reserve.cover(totals.clicked_links()))
        {
            tracing::warn!(%cause, "cannot set room aside for the clicks file");
        }
        let mut counted = self.totals.lock();
        for page in counted.pages() {
            counted.visit_page(page, |id, clicks| totals.add(id, clicks));
        }
        *counted = totals;
        self.is_loaded.get_or_init(|| ());
        Ok((file, reserve))
    }

    /// Returns the totals with every click so far.
    fn current(&self) -> &Mutex<ClickTotals> {
        self.is_loaded.wait();
        self.collect();
        &self.totals
    }

    fn collect(&self) {
        self.rings.lock().retain_mut(|ring| {
            let abandoned = ring.is_abandoned();
            let waiting = ring.read_chunk(ring.slots()).ok();
            if let Some(chunk) = waiting.filter(|chunk| !chunk.is_empty()) {
                let mut totals = self.totals.lock();
                let (first, second) = chunk.as_slices();
                totals.add_each(first);
                totals.add_each(second);
                chunk.commit_all();
            }
            !abandoned
        });
    }
}

fn total_of(link: &Link, counted: u64) -> u64 {
    total(link.spec.imported_clicks, link.spec.limits, counted)
}

fn total(imported: u64, limits: Limits, counted: u64) -> u64 {
    (imported + counted).max(limits.spent)
}

/// Returns the result of the last flush.
fn run_flusher(
    mut file: ClicksFile,
    mut reserve: Reserve,
    state: &ClickState,
    stopping: &Receiver<()>,
) -> io::Result<()> {
    let failures =
        metrics::counter("click_flush_failures_total", "Failed writes of the clicks file.", &[]);
    let mut failing = false;
    every(FLUSH_EVERY, stopping, || {
        state.collect();
        let flushed = file.flush(&state.totals);
        match &flushed {
            Err(cause) if !failing => {
                tracing::error!(%cause, "cannot write the clicks file; totals are kept in memory meanwhile")
            }
            Ok(()) if failing => tracing::info!("the clicks file is written again"),
            _ => {}
        }
        failing = flushed.is_err();
        failures.add(failing.into());
        if !failing {
            let clicked_links = state.totals.lock().clicked_links();
            // Whether it mattered shows at the stop.
            let _ = reserve.cover(clicked_links);
        }
    });
    let _ = reserve.release();
    state.collect();
    file.flush(&state.totals)
}

/// Also returns the lists that pages of totals have outgrown to the system. The allocator would keep them,
/// and they can take as much again as the totals.
fn run_collector(state: &ClickState, stopping: &Receiver<()>) {
    let (mut trimmed_at, mut trimmed_links) = (Instant::now(), 0);
    every(COLLECT_EVERY, stopping, || {
        state.collect();
        if trimmed_at.elapsed() >= TRIM_EVERY {
            let clicked_links = state.totals.lock().clicked_links();
            if clicked_links != trimmed_links {
                mimalloc::collect(true);
            }
            (trimmed_at, trimmed_links) = (Instant::now(), clicked_links);
        }
    });
}

/// Calls `work` after each period, until `stopping` is closed.
fn every(period: Duration, stopping: &Receiver<()>, mut work: impl FnMut()) {
    while stopping.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
        work();
    }
}
