//! The handle that starts, feeds, asks and stops the analytics threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam::channel::{Sender, bounded};
use parking_lot::Mutex;

use super::changes::{ChangeTracker, SendTotals};
use super::collector::{Collector, CollectorCommand};
use super::ring::{NeededFields, ring};
use super::sinks::{self, SinkThreads};
use super::writer::{Barrier, Deletions, RollupWriter};
use super::{
    AnalyticsConfig, Counters, Error, LinkLookup, OtherNodes, Producer, Stats, StatsQuery, rollups,
};
use crate::visitor::Geoip;

/// About 190,000 usual events: the collector may be kept off its core for a good while.
const RING_BYTES: usize = 4 << 20;
const COMMANDS_MAX: usize = 1024;
const BATCHES_WAITING_MAX: usize = 4;

/// The running pipeline. Clones share it.
#[derive(Clone)]
pub struct Analytics(Arc<Pipeline>);

struct Pipeline {
    data: PathBuf,
    needed: NeededFields,
    commands: Sender<CollectorCommand>,
    retention_days: Option<u64>,
    deletions: Arc<Deletions>,
    changes: Arc<ChangeTracker>,
    counters: Arc<Counters>,
    threads: Mutex<Option<PipelineThreads>>,
}

struct PipelineThreads {
    collector: JoinHandle<()>,
    writer: JoinHandle<()>,
    sink_threads: Option<SinkThreads>,
}

impl Analytics {
    /// Fails for a wrong setting or a file in a newer format, not for a full disk or damage.
    pub fn start(mut config: AnalyticsConfig, lookup: Arc<dyn LinkLookup>) -> Result<Self, Error> {
        let geoip = config.geoip.as_deref().map(Geoip::open).transpose().map_err(Error::Invalid)?;
        let raw = !config.sinks.is_empty();
        let needed = NeededFields {
            address: geoip.is_some() || (raw && config.addresses != sinks::AddressDetail::None),
            raw,
            country_header: config.country_header.as_ref().map(|name| name.to_lowercase().into()),
        };
        let counters = Arc::<Counters>::default();
        counters.publish();
        let deletions = Arc::<Deletions>::default();
        let changes = Arc::<ChangeTracker>::default();
        let writer = RollupWriter::open(
            config.data.clone(),
            config.retention_days,
            lookup.clone(),
            deletions.clone(),
            changes.clone(),
            counters.clone(),
        )?;
        let (exporter, sink_threads) = sinks::start(&mut config, lookup, &counters)?.unzip();

        let (work, work_inbox) = bounded(BATCHES_WAITING_MAX);
        let (commands, command_inbox) = bounded(COMMANDS_MAX);
        let collector = Collector::new(geoip, work, exporter, counters.clone());
        let threads = Mutex::new(Some(PipelineThreads {
            writer: spawn("rollups", move || writer.run(&work_inbox))?,
            collector: spawn("analytics", move || collector.run(&command_inbox))?,
            sink_threads,
        }));
        let AnalyticsConfig { data, retention_days, .. } = config;
        let shared = Pipeline {
            data,
            needed,
            commands,
            retention_days,
            deletions,
            changes,
            counters,
            threads,
        };
        Ok(Self(Arc::new(shared)))
    }

    /// A new ring, for one worker.
    pub fn producer(&self) -> Producer {
        let (producer, consumer) = ring(RING_BYTES, self.0.needed.clone());
        self.command(CollectorCommand::Attach(consumer));
        producer
    }

    /// Removes a link's rollups soon. Call it once the [`LinkLookup`] no longer has the link.
    pub fn delete_link(&self, link: u64) {
        self.0.deletions.add(link);
    }

    /// Answers from what has been written. Blocks on the disk, but never on the writer.
    pub fn stats(&self, query: &StatsQuery) -> Result<Stats, Error> {
        rollups::stats(&self.0.data, self.0.changes.other_nodes.get().map(|nodes| &**nodes), query)
    }

    /// Makes this a node of a cluster: from now on changed node_totals are noted, and stats add the
    /// other nodes'. Only the first call counts.
    pub fn include_other_nodes(&self, other_nodes: Arc<dyn OtherNodes>) {
        self.0.changes.other_nodes.set(other_nodes).ok();
    }

    /// Hands the send, in chunks, the node_totals that changed since the last call, or `all`. If it
    /// gives up, this returns false and keeps the rest for the next call. Works after a stop too.
    pub fn send_totals(&self, all: bool, send: &mut SendTotals) -> Result<bool, Error> {
        self.0.changes.send(&self.0.data, all, send)
    }

    /// Days before this one have expired. No total is sent to say so.
    pub fn first_kept_day(&self) -> Option<i64> {
        self.0.retention_days.map(rollups::first_kept_day)
    }

    /// Writes a consistent copy of the rollups, with every click so far, to a new or empty file.
    pub fn backup(&self, to: &Path) -> Result<(), Error> {
        self.wait(false);
        rollups::copy(&self.0.data, to)
    }

    /// Waits until every click so far is in the rollups, and no merge or deletion is pending.
    pub fn wait_until_idle(&self) {
        self.wait(true);
    }

    pub fn counters(&self) -> &Arc<Counters> {
        &self.0.counters
    }

    /// Writes out every event recorded before the call, and ends the threads.
    pub fn stop(&self) {
        let Some(threads) = self.0.threads.lock().take() else { return };
        self.command(CollectorCommand::Stop);
        join(threads.collector);
        join(threads.writer);
        if let Some(sink_threads) = threads.sink_threads {
            sink_threads.stop();
        }
    }

    fn wait(&self, until_idle: bool) {
        // The lock keeps a stop from stranding the barrier in the queue.
        let (done, reached) = bounded(0);
        if let Some(_running) = &*self.0.threads.lock() {
            self.command(CollectorCommand::Flush(Barrier { until_idle, _done: done }));
        } else {
            return;
        }
        reached.recv().ok();
    }

    /// After a stop there is no one to tell, and nothing left to do.
    fn command(&self, command: CollectorCommand) {
        self.0.commands.send(command).ok();
    }
}

pub(super) fn spawn(
    name: &str,
    job: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    std::thread::Builder::new().name(name.to_owned()).spawn(job).map_err(Error::Thread)
}

pub(super) fn join(thread: JoinHandle<()>) {
    if let Err(panic) = thread.join() {
        std::panic::resume_unwind(panic);
    }
}
