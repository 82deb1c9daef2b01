//! The handle that starts, feeds, queries and stops the analytics threads.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam::channel::{Sender, bounded};
use parking_lot::Mutex;

use super::changes::SendTotals;
use super::collector::{Collector, CollectorCommand};
use super::misses::Miss;
use super::period::{DAY_SECS, HOURLY_DAYS, Span};
use super::ring::{NeededFields, Producer, ring};
use super::rollups::report::{self, Report};
use super::rollups::{exchange, expire, file};
use super::sinks::{self, AddressDetail, ClickSink, EventsFile, Exporter};
use super::writer::{Barrier, RollupState, RollupWriter};
use super::{LinkLookup, OtherNodes, Result, StatsQuery, spawn};
use crate::visitor::{Geoip, GeoipCache};

/// Holds about 190,000 typical events, as the collector may wait a long time for a core.
const RING_BYTES: usize = 4 << 20;
const COMMANDS_MAX: usize = 1024;
/// A batch of clicks and one of misses for each of four turns.
const BATCHES_WAITING_MAX: usize = 8;

/// Settings for [`Analytics::start`].
#[derive(Default)]
pub struct AnalyticsConfig {
    /// The data folder. Analytics writes only to `analytics/` inside it.
    pub data: PathBuf,
    /// `None` keeps rollups forever.
    pub retention_days: Option<u64>,
    pub geoip: Option<Geoip>,
    pub sinks: Vec<Box<dyn ClickSink>>,
    /// One more sink.
    pub events_file: Option<EventsFile>,
    pub addresses: AddressDetail,
    pub spool_max_bytes: u64,
}

impl AnalyticsConfig {
    /// Returns settings with no sinks, in which rollups are kept forever.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self { data: data.into(), spool_max_bytes: 1 << 30, ..Self::default() }
    }
}

/// The running pipeline. Clones share it.
#[derive(Clone)]
pub struct Analytics {
    needed: NeededFields,
    state: Arc<RollupState>,
    events_file: Option<EventsFile>,
    /// `None` once stopped.
    threads: Arc<Mutex<Option<PipelineThreads>>>,
}

struct PipelineThreads {
    /// Dropping this stops the collector, and each later stage stops when its input ends.
    commands: Sender<CollectorCommand>,
    handles: Vec<JoinHandle<()>>,
}

impl Analytics {
    /// Starts the threads. Fails for a wrong setting or a file in a newer format, but not for a
    /// full disk or damage.
    pub fn start(config: AnalyticsConfig, lookup: Arc<dyn LinkLookup>) -> Result<Self> {
        let AnalyticsConfig { data, retention_days, mut sinks, events_file, addresses, .. } =
            config;
        sinks.extend(events_file.clone().map(|file| Box::new(file) as _));
        let geoip = config.geoip.map(GeoipCache::new);
        let needed = NeededFields {
            address: geoip.is_some() || (!sinks.is_empty() && addresses != AddressDetail::None),
            raw: !sinks.is_empty(),
        };
        let state = Arc::new(RollupState { data, retention_days, ..RollupState::default() });
        let writer = RollupWriter::open(state.clone(), lookup.clone())?;
        let (to_spool, spooler) = sinks::start(sinks, &state.data, config.spool_max_bytes)?.unzip();
        let exporter = to_spool.map(|to_spool| Exporter::new(addresses, lookup, to_spool));

        let (to_writer, messages) = bounded(BATCHES_WAITING_MAX);
        let (commands, received_commands) = bounded(COMMANDS_MAX);
        let collector = Collector::new(geoip, to_writer, exporter);
        let writer = spawn("rollups", move || writer.run(&messages))?;
        let collector = spawn("analytics", move || collector.run(&received_commands))?;
        let handles = [collector, writer].into_iter().chain(spooler).collect();
        let threads = Arc::new(Mutex::new(Some(PipelineThreads { commands, handles })));
        Ok(Self { needed, state, events_file, threads })
    }

    /// Makes a ring for one worker, and returns that worker's end.
    pub fn producer(&self) -> Producer {
        let (producer, consumer) = ring(RING_BYTES, self.needed.clone());
        self.command(CollectorCommand::Attach(consumer));
        producer
    }

    /// Queues the removal of a link's rollups. Call it once the [`LinkLookup`] lacks the link.
    pub fn delete_link(&self, link: u64) {
        self.state.queue_revision(link, true);
    }

    /// Queues the move of a link's rollups to the owner that the [`LinkLookup`] now gives.
    pub fn change_owner(&self, link: u64) {
        self.state.queue_revision(link, false);
    }

    /// Begins a query of what has been written. It waits for the disk, but never for the writer.
    pub fn report(&self, query: &StatsQuery) -> Result<Report> {
        Report::open(&self.state.data, self.state.changes.other_nodes.get().cloned(), query)
    }

    /// Returns the kept UTC days that a range of Unix seconds touches, and their most frequent misses
    /// on the domains that are `wanted`.
    pub fn misses(
        &self,
        times: Range<u64>,
        wanted: impl Fn(u32) -> bool,
        limit: usize,
    ) -> Result<(Range<u64>, Vec<Miss>)> {
        let (first, last) = Span::around(times.start, times.end).days().into_inner();
        let first = first.max(self.state.first_day_of_misses());
        let last = last.min(expire::first_kept_day(0)).max(first - 1);
        let database = file::open_existing(&self.state.data)?;
        let nodes = self.state.changes.other_nodes.get().map(Arc::as_ref);
        let misses = report::most_frequent_misses(&database, nodes, first..=last, wanted, limit)?;
        Ok((first as u64 * DAY_SECS..(last + 1) as u64 * DAY_SECS, misses))
    }

    /// Makes this a node of a cluster: from now on changed totals are tracked, and stats include
    /// the other nodes'. Only the first call has an effect.
    pub fn include_other_nodes(&self, other_nodes: Arc<dyn OtherNodes>) {
        self.state.changes.other_nodes.set(other_nodes).ok();
    }

    /// Passes to `send`, in chunks, the totals that changed since the last call, or `all` totals.
    /// If `send` fails, returns false and keeps the rest for the next call. Works after a stop too.
    pub fn send_totals(&self, all: bool, send: &mut SendTotals) -> Result<bool> {
        self.state.changes.send(&self.state.data, all, send)
    }

    /// Returns the oldest day that has not expired. [`Self::send_totals`] does not report expiry.
    pub fn first_kept_day(&self) -> Option<i64> {
        self.state.retention_days.map(expire::first_kept_day)
    }

    /// Returns the periods of sent totals that have expired, besides whole days.
    pub fn expired_periods(&self) -> [Range<i64>; 2] {
        let days = self.state.retention_days.unwrap_or(u64::MAX).min(HOURLY_DAYS as u64);
        exchange::expired_periods(expire::first_kept_day(days), self.state.first_day_of_misses())
    }

    /// Writes a consistent copy of the rollups, with every click so far, to a new or empty file.
    pub fn backup(&self, to: &Path) -> Result<()> {
        self.flush(false);
        file::copy(&self.state.data, to)
    }

    /// Opens `--events-file` again, if there is one. After a failure, the old file is still used.
    pub fn reopen_events_file(&self) -> Result<()> {
        self.events_file.as_ref().map_or(Ok(()), EventsFile::reopen)
    }

    /// Waits until every click so far is in the rollups, and no merge or revision is pending.
    pub fn wait_until_idle(&self) {
        self.flush(true);
    }

    /// Writes out every event recorded before the call, and ends the threads.
    pub fn stop(&self) {
        let Some(PipelineThreads { commands, handles }) = self.threads.lock().take() else {
            return;
        };
        drop(commands);
        for handle in handles {
            handle.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
    }

    fn flush(&self, until_idle: bool) {
        let (done, reached) = bounded(0);
        self.command(CollectorCommand::Flush(Barrier { until_idle, _done: done }));
        reached.recv().ok();
    }

    fn command(&self, command: CollectorCommand) {
        self.threads.lock().as_ref().and_then(|threads| threads.commands.send(command).ok());
    }
}
