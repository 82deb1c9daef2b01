//! Click analytics: events, rollups and sinks.
//!
//! ```text
//! worker ─ ring ─► collector ─► batches of clicks ─► writer ─► rollups (SQLite) ◄─ queries
//!                  (classify) └► batches of rows ─► spool ─► a thread for each sink
//! ```
//!
//! A redirect only writes to its ring. If a later stage stalls or fails, events are dropped and
//! counted, and redirects go on.

mod batch;
mod changes;
mod collector;
mod misses;
mod period;
mod pipeline;
mod ring;
mod rollups;
mod sinks;
mod stats;
mod writer;

pub use misses::Miss;
pub use pipeline::{Analytics, AnalyticsConfig};
pub use ring::{Click, Producer, target_key};
pub use rollups::exchange::{NodeTotal, OtherNodes};
pub use rollups::file::{ROLLUPS_FILE, check, checkpoint_wal, remove_swept_marker};
pub use rollups::report::Report;
pub use rollups::sections::BLOCK_IDS;
#[cfg(feature = "kafka")]
pub use sinks::Kafka;
pub use sinks::{AddressDetail, ClickHouse, ClickRow, ClickSink, EventsFile, Webhook};
pub use stats::{Interval, LinkClicks, Point, Share, Stats, StatsQuery, TopLinks, shares};

use std::path::PathBuf;
use std::thread::JoinHandle;

/// What analytics needs to know about links and domains.
pub trait LinkLookup: Send + Sync {
    /// Calls `each` once for each link, in order: with its owner, or `None` if it is deleted. The
    /// owner is empty if the link's record cannot be read.
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>));

    /// Returns the host name of a domain.
    fn domain(&self, number: u32) -> Option<String>;
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Why analytics could not start, answer or write.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{} has format version {found}, and this Shorthop reads up to {known} (run a newer one)",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("the rollups are damaged: {0}")]
    Damaged(String),
    #[error("the rollups cannot be used: {0}")]
    Database(rusqlite::Error),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("the other nodes' clicks cannot be read: {0}")]
    OtherNodes(String),
    /// A wrong setting or query.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot start an analytics thread: {0}")]
    Thread(std::io::Error),
}

impl Error {
    fn file(path: &std::path::Path) -> impl FnOnce(std::io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match error.sqlite_error_code() {
            Some(DatabaseCorrupt | NotADatabase) => Self::Damaged(error.to_string()),
            _ => Self::Database(error),
        }
    }
}

fn spawn(name: &str, job: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    std::thread::Builder::new().name(name.to_owned()).spawn(job).map_err(Error::Thread)
}
