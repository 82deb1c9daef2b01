//! Counters, gauges and histograms that any module can register, and their Prometheus text.
//!
//! Registering takes a lock, so do it once and keep the handle; counting takes none. Names are
//! given without their `shorthop_` prefix. Asking again for a name and labels gives the same series.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam::utils::CachePadded;
use parking_lot::Mutex;

/// Label names with their values.
pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// A total that any thread may add to. Keep it off the redirect path, which has [`WorkerMetrics`].
#[derive(Clone, Default)]
pub struct Counter(Arc<CachePadded<AtomicU64>>);

impl Counter {
    pub fn increment(&self) {
        self.add(1);
    }

    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A level that goes up and down.
#[derive(Clone, Default)]
pub struct Gauge(Arc<CachePadded<AtomicI64>>);

impl Gauge {
    pub fn set(&self, level: i64) {
        self.0.store(level, Relaxed);
    }

    pub fn add(&self, change: i64) {
        self.0.fetch_add(change, Relaxed);
    }

    pub fn get(&self) -> i64 {
        self.0.load(Relaxed)
    }
}

const BUCKET_BOUNDS_MICROS: [u64; 14] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 5_000_000,
];

/// How long something took, in buckets from 100 µs to 5 s.
#[derive(Clone, Default)]
pub struct Histogram(Arc<HistogramBuckets>);

#[derive(Default)]
struct HistogramBuckets {
    /// The last one has no upper bound.
    counts: [AtomicU64; BUCKET_BOUNDS_MICROS.len() + 1],
    sum_micros: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, took: Duration) {
        let micros = took.as_micros() as u64;
        let bucket = BUCKET_BOUNDS_MICROS.partition_point(|&bound| bound < micros);
        self.0.counts[bucket].fetch_add(1, Relaxed);
        self.0.sum_micros.fetch_add(micros, Relaxed);
    }

    fn render(&self, name: &str, text: &mut String) {
        let bounds = BUCKET_BOUNDS_MICROS.iter().map(|&micros| (micros as f64 / 1e6).to_string());
        let mut count = 0;
        for (bucket, bound) in self.0.counts.iter().zip(bounds.chain(["+Inf".to_owned()])) {
            count += bucket.load(Relaxed);
            let _ = writeln!(text, "shorthop_{name}_bucket{{le=\"{bound}\"}} {count}");
        }
        let sum = self.0.sum_micros.load(Relaxed) as f64 / 1e6;
        let _ = writeln!(text, "shorthop_{name}_sum {sum}\nshorthop_{name}_count {count}");
    }
}

const STATUS_CODES: usize = 600;

/// What one worker counts, on cache lines that no other thread writes to.
///
/// Only that worker may call these methods: they are plain loads and stores, with no bus lock.
#[repr(align(128))]
pub struct WorkerMetrics {
    opened: AtomicU64,
    closed: AtomicU64,
    replies: [AtomicU64; STATUS_CODES],
}

impl WorkerMetrics {
    /// Returns a new set of counters, which is included in the served totals from now on.
    pub fn register() -> Arc<Self> {
        let metrics = Arc::new(Self {
            opened: AtomicU64::new(0),
            closed: AtomicU64::new(0),
            replies: [const { AtomicU64::new(0) }; STATUS_CODES],
        });
        WORKERS.lock().push(metrics.clone());
        metrics
    }

    #[inline]
    pub fn replied(&self, status: u16) {
        if let Some(count) = self.replies.get(usize::from(status)) {
            increment_unshared(count);
        }
    }

    #[inline]
    pub fn connection_opened(&self) {
        increment_unshared(&self.opened);
    }

    #[inline]
    pub fn connection_closed(&self) {
        increment_unshared(&self.closed);
    }
}

#[inline]
fn increment_unshared(count: &AtomicU64) {
    count.store(count.load(Relaxed) + 1, Relaxed);
}

#[derive(Clone)]
enum Series {
    Counter(Counter),
    Gauge(Gauge),
    Histogram(Histogram),
    Sampled(Arc<dyn Fn() -> f64 + Send + Sync>),
}

#[derive(Clone)]
struct Family {
    kind: &'static str,
    help: &'static str,
    /// By their labels, as they are printed.
    series: BTreeMap<String, Series>,
}

static FAMILIES: Mutex<BTreeMap<&'static str, Family>> = Mutex::new(BTreeMap::new());
static WORKERS: Mutex<Vec<Arc<WorkerMetrics>>> = Mutex::new(Vec::new());

/// Registers `new` and returns it, or returns the series that already has this name and these
/// labels. A sampled series is always replaced.
fn register(name: &'static str, help: &'static str, labels: Labels, new: Series) -> Series {
    let kind = match new {
        Series::Histogram(_) => "histogram",
        _ if name.ends_with("_total") => "counter",
        _ => "gauge",
    };
    let mut families = FAMILIES.lock();
    let family = families.entry(name).or_insert(Family { kind, help, series: BTreeMap::new() });
    let series = family.series.entry(label_text(labels)).or_insert_with(|| new.clone());
    if let Series::Sampled(_) = new {
        *series = new;
    }
    series.clone()
}

/// Returns the counter with this name, which must end in `_total`.
pub fn counter(name: &'static str, help: &'static str, labels: Labels) -> Counter {
    match register(name, help, labels, Series::Counter(Counter::default())) {
        Series::Counter(counter) => counter,
        _ => panic!("the metric {name} is not a counter"),
    }
}

pub fn gauge(name: &'static str, help: &'static str, labels: Labels) -> Gauge {
    match register(name, help, labels, Series::Gauge(Gauge::default())) {
        Series::Gauge(gauge) => gauge,
        _ => panic!("the metric {name} is not a gauge"),
    }
}

/// Returns the histogram with this name, which must end in `_seconds`.
pub fn histogram(name: &'static str, help: &'static str) -> Histogram {
    match register(name, help, &[], Series::Histogram(Histogram::default())) {
        Series::Histogram(histogram) => histogram,
        _ => panic!("the metric {name} is not a histogram"),
    }
}

/// Registers a value that is read at each scrape: a counter if named `*_total`, else a gauge.
///
/// `read` is kept until the process ends, so it must not own anything that a clean stop must drop.
pub fn sampled(
    name: &'static str,
    help: &'static str,
    labels: Labels,
    read: impl Fn() -> f64 + Send + Sync + 'static,
) {
    register(name, help, labels, Series::Sampled(Arc::new(read)));
}

/// Registers a bounded queue's depth and capacity.
pub fn queue(name: &str, capacity: usize, depth: impl Fn() -> usize + Send + Sync + 'static) {
    let labels = [("queue", name)];
    sampled("queue_depth", "Items waiting in a queue.", &labels, move || depth() as f64);
    gauge("queue_capacity", "Items that a queue can hold.", &labels).set(capacity as i64);
}

/// Removes a series, such as that of a certificate which is gone.
pub fn unregister(name: &str, labels: Labels) {
    if let Some(family) = FAMILIES.lock().get_mut(name) {
        family.series.remove(&label_text(labels));
    }
}

fn label_text(labels: Labels) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let pairs: Vec<_> =
        labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
    if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) }
}

/// Adds up the workers' own counters into ordinary series.
fn gather_workers() {
    let workers = WORKERS.lock();
    let sum = |cell: &dyn Fn(&WorkerMetrics) -> &AtomicU64| -> u64 {
        workers.iter().map(|worker| cell(worker).load(Relaxed)).sum()
    };
    for status in 0..STATUS_CODES {
        let count = sum(&|worker| &worker.replies[status]);
        // A rate needs a series that began at zero, so the statuses that alerts watch always exist.
        if count > 0 || [302, 404, 500, 503].contains(&status) {
            let labels = [("status", &*status.to_string())];
            counter("replies_total", "Replies, by HTTP status.", &labels).0.store(count, Relaxed);
        }
    }
    let closed = sum(&|worker| &worker.closed);
    let opened = sum(&|worker| &worker.opened);
    counter("connections_total", "Connections accepted.", &[]).0.store(opened, Relaxed);
    gauge("connections", "Connections open now.", &[]).set(opened.saturating_sub(closed) as i64);
}

/// Returns every series, in Prometheus's text format 0.0.4.
pub fn render() -> String {
    gather_workers();
    // A copy, so that samplers run without the lock.
    let families = FAMILIES.lock().clone();
    let mut text = String::new();
    for (name, Family { kind, help, series }) in families {
        let _ = writeln!(text, "# HELP shorthop_{name} {help}\n# TYPE shorthop_{name} {kind}");
        for (labels, series) in series {
            let value = match series {
                Series::Counter(counter) => counter.get().to_string(),
                Series::Gauge(gauge) => gauge.get().to_string(),
                Series::Sampled(read) => read().to_string(),
                Series::Histogram(histogram) => {
                    histogram.render(name, &mut text);
                    continue;
                }
            };
            let _ = writeln!(text, "shorthop_{name}{labels} {value}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_counts_are_added_up() {
        for worker in [WorkerMetrics::register(), WorkerMetrics::register()] {
            worker.replied(418);
            worker.replied(u16::MAX);
        }
        assert!(render().contains("shorthop_replies_total{status=\"418\"} 2\n"));
    }

    #[test]
    fn label_values_cannot_forge_a_series() {
        let labels = [("name", "a\"}\n\\")];
        counter("forged_total", "Test.", &labels).add(2);
        counter("forged_total", "Test.", &labels).increment();
        assert!(render().contains(r#"shorthop_forged_total{name="a\"}\n\\"} 3"#));
        unregister("forged_total", &labels);
        assert!(!render().contains("shorthop_forged_total{"));
    }

    #[test]
    fn histogram_buckets_are_cumulative_and_include_their_bound() {
        let took = histogram("took_seconds", "Test.");
        took.observe(Duration::from_millis(1));
        took.observe(Duration::from_secs(9));
        let text = render();
        for line in [r#"{le="0.0005"} 0"#, r#"{le="0.001"} 1"#, r#"{le="+Inf"} 2"#] {
            assert!(text.contains(&format!("shorthop_took_seconds_bucket{line}\n")), "{text}");
        }
        assert!(text.contains("shorthop_took_seconds_sum 9.001\n"));
    }
}
