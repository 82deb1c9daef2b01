//! Sends raw clicks to outside systems. The collector packs them into batches, one thread writes
//! those to the spool, and a thread for each sink delivers them in order, retrying until accepted.

mod clickhouse;
mod exporter;
#[cfg(feature = "kafka")]
mod kafka;
mod row;
mod spool;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{Sender, bounded};

pub use clickhouse::ClickHouse;
pub use exporter::{AddressDetail, Exporter};
#[cfg(feature = "kafka")]
pub use kafka::Kafka;
pub use row::{ClickRow, SealedBatch};
use spool::Spool;

use super::{Result, spawn};
use crate::sys::metrics;

const BATCHES_WAITING_MAX: usize = 16;
const RETRY_FIRST: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(5);
/// How long a stop waits for the sinks. Undelivered batches stay in the spool for the next start.
const STOP_GRACE: Duration = Duration::from_secs(2);

/// An outside system that raw clicks are sent to.
pub trait ClickSink: Send {
    /// Returns the name of the sink in logs, in metrics and in the spool.
    fn name(&self) -> &'static str;

    /// Delivers a batch, and succeeds only once every row is accepted. After a failure it is called
    /// again with the same rows and token. A token is never used for other rows.
    fn send(&mut self, token: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()>;
}

/// Opens the spool and starts the threads, unless there are no sinks. Returns the queue that takes
/// batches to the spool, and the spool's thread, which stops the sinks once that queue is dropped.
pub fn start(
    sinks: Vec<Box<dyn ClickSink>>,
    data: &Path,
    spool_max_bytes: u64,
) -> Result<Option<(Sender<SealedBatch>, JoinHandle<()>)>> {
    // These are served without sinks too, for the alerts that watch them.
    let dropped = metrics::counter("spool_dropped_total", "Events that the spool lost.", &[]);
    let size = metrics::gauge("spool_bytes", "The size of the events waiting for sinks.", &[]);
    if sinks.is_empty() {
        return Ok(None);
    }
    let names: Vec<_> = sinks.iter().map(|sink| sink.name()).collect();
    let folder = data.join("analytics/spool");
    let spool = Arc::new(Spool::open(folder, spool_max_bytes, &names, dropped, size)?);

    // Nothing is sent on this channel. It closes once every sink has stopped.
    let (running, stopped) = bounded::<()>(0);
    for sink in sinks {
        let (spool, running) = (spool.clone(), running.clone());
        spawn(sink.name(), move || {
            run_sink(sink, &spool);
            drop(running);
        })?;
    }
    let (to_spool, batches) = bounded(BATCHES_WAITING_MAX);
    let spooler = spawn("spool", move || {
        batches.iter().for_each(|batch| spool.add(&batch));
        spool.close();
        stopped.recv_timeout(STOP_GRACE).ok();
    })?;
    Ok(Some((to_spool, spooler)))
}

fn run_sink(mut sink: Box<dyn ClickSink>, spool: &Spool) {
    let name = sink.name();
    let labels = [("sink", name)];
    let delivered = metrics::counter("sink_events_total", "Events that a sink took.", &labels);
    let failures = metrics::counter("sink_failures_total", "Failed deliveries.", &labels);
    let mut pause = None;
    while let Some(number) = spool.next(name) {
        match deliver(&mut *sink, spool, number) {
            Ok(events) => {
                spool.delivered(name, number);
                delivered.add(events);
                if pause.take().is_some() {
                    tracing::info!("{name} takes events again");
                }
            }
            Err(error) => {
                failures.increment();
                if pause.is_none() {
                    tracing::warn!("cannot deliver to {name}, so events wait on disk: {error:#}");
                }
                let wait = pause.map_or(RETRY_FIRST, |last| RETRY_MAX.min(last * 2));
                pause = Some(wait);
                if spool.closes_within(wait) {
                    return;
                }
            }
        }
    }
}

/// Returns the number of events delivered, which is none if the batch is damaged or gone.
fn deliver(sink: &mut dyn ClickSink, spool: &Spool, number: u64) -> anyhow::Result<u64> {
    let Some(batch) = spool.read(number)? else { return Ok(0) };
    let Some(rows) = batch.rows() else {
        spool.discard_damaged(number);
        return Ok(0);
    };
    sink.send(&batch.token(), &rows)?;
    Ok(rows.len() as u64)
}
