//! Sends raw clicks to outside systems. The collector packs them into batches, one thread writes
//! those to the spool, and a thread for each sink delivers them in order, retrying until accepted.

mod clickhouse;
mod endpoint;
mod exporter;
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod row;
mod spool;
mod webhook;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{Sender, bounded};

pub use clickhouse::ClickHouse;
pub use exporter::{AddressDetail, Exporter};
pub use file::EventsFile;
#[cfg(feature = "kafka")]
pub use kafka::Kafka;
pub use row::{ClickRow, SealedBatch};
use spool::Spool;
pub use webhook::Webhook;

use super::{Result, spawn};
use crate::sys::metrics;

const BATCHES_WAITING_MAX: usize = 16;
const RETRY_FIRST: Duration = Duration::from_millis(250);
const RETRY_MAX: Duration = Duration::from_secs(5);
const LOG_GAP_MAX: Duration = Duration::from_secs(60);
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
    let (mut pause, mut outage) = (None, Outage::default());
    while let Some(number) = spool.next(name) {
        match deliver(&mut *sink, spool, number) {
            Ok(events) => {
                spool.delivered(name, number);
                delivered.add(events);
                if pause.take().is_some() {
                    outage = Outage::default();
                    tracing::info!("{name} takes events again");
                }
            }
            Err(error) => {
                failures.increment();
                let cause = format!("{error:#}");
                if outage.is_news(&cause, Instant::now()) {
                    tracing::warn!("cannot deliver to {name}, so events wait on disk: {cause}");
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

/// What the log has said of a sink's present outage.
#[derive(Default)]
struct Outage {
    logged: Option<(String, Instant)>,
    gap: Duration,
}

impl Outage {
    /// Whether a failure has another cause than the last that was logged. Some systems never give
    /// the same text twice, so the least gap between two lines grows.
    fn is_news(&mut self, cause: &str, now: Instant) -> bool {
        let is_news =
            self.logged.as_ref().is_none_or(|(last, at)| last != cause && now >= *at + self.gap);
        if is_news {
            self.logged = Some((cause.to_owned(), now));
            self.gap = (self.gap * 2).clamp(RETRY_FIRST, LOG_GAP_MAX);
        }
        is_news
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_cause_is_logged_but_a_changing_text_does_not_flood_the_log() {
        let (mut outage, start) = (Outage::default(), Instant::now());
        let at = |secs| start + Duration::from_secs(secs);
        let causes = ["refused", "refused", "wrong password", "wrong password"];
        let logged: Vec<_> = (0..).zip(causes).map(|(n, it)| outage.is_news(it, at(n))).collect();
        assert_eq!(logged, [true, false, true, false]);
        let lines = (5..3600).filter(|secs| outage.is_news(&format!("request {secs}"), at(*secs)));
        assert!((59..70).contains(&lines.count()));
    }
}
