//! What the pipeline is given, and the counters that it gives back.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{AddressDetail, ClickSink};
use crate::sys::metrics;

/// Settings for [`super::Analytics::start`].
pub struct AnalyticsConfig {
    /// The data folder. Analytics keeps to `analytics/` inside it.
    pub data: PathBuf,
    /// `None` keeps rollups for good.
    pub retention_days: Option<u64>,
    pub geoip: Option<PathBuf>,
    pub country_header: Option<String>,
    pub sinks: Vec<Box<dyn ClickSink>>,
    pub addresses: AddressDetail,
    pub spool_max_bytes: u64,
}

impl AnalyticsConfig {
    /// Rollups alone, kept for good.
    pub fn new(data: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            retention_days: None,
            geoip: None,
            country_header: None,
            sinks: Vec::new(),
            addresses: AddressDetail::Truncated,
            spool_max_bytes: 1 << 30,
        }
    }
}

/// All that analytics needs to know of links and domains.
pub trait LinkLookup: Send + Sync {
    /// Calls `each` once for each link, in order: with its owner, or `None` if it is deleted.
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>));

    /// The host name of a domain.
    fn domain(&self, number: u32) -> Option<String>;
}

/// Running totals since the start, for metrics.
#[derive(Debug, Default)]
pub struct Counters {
    /// Events read from the rings.
    pub events: AtomicU64,
    /// Events that met a full ring.
    pub dropped: AtomicU64,
    /// Events given up because the rollups could not be written.
    pub rollups_dropped: AtomicU64,
    pub rollups_errors: AtomicU64,
    /// Events that some sink will never get, because the spool was full, unwritable or damaged.
    pub spool_dropped: AtomicU64,
    /// The spool's present size.
    pub spool_bytes: AtomicU64,
}

impl Counters {
    /// Serves these counters as metrics, in place of any earlier pipeline's.
    pub(super) fn publish(self: &Arc<Self>) {
        let serve = |name, help, field: fn(&Self) -> &AtomicU64| {
            let counters = self.clone();
            metrics::sampled(name, help, &[], move || field(&counters).load(Relaxed) as f64);
        };
        serve("analytics_events_total", "Click events classified.", |all| &all.events);
        serve("analytics_dropped_total", "Click events that met a full ring.", |all| &all.dropped);
        serve("rollups_dropped_total", "Clicks that the rollups lost.", |all| &all.rollups_dropped);
        serve("rollups_failures_total", "Failed writes of rollups.", |all| &all.rollups_errors);
        serve("spool_dropped_total", "Events that the spool lost.", |all| &all.spool_dropped);
        serve("spool_bytes", "The size of the events waiting for sinks.", |all| &all.spool_bytes);
    }
}
