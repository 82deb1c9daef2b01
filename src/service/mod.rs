//! The operations on links, keys and domains. Each takes a [`Caller`] and typed input, checks the
//! caller's rights, and returns a typed result. Nothing here knows HTTP.
//!
//! An `async` operation moves itself to the [`Lane`] that suits its work, so a caller may start it
//! on any thread of the pool. Each committed change emits one [`Event`].
//!
//! Long work goes in steps. Between them it gives way to other callers, and ends if it is cancelled.

mod abuse;
pub mod audit;
mod batch;
mod bulk;
mod caller;
mod create;
mod domains;
mod draft;
mod edit;
mod error;
mod event;
mod explain;
mod feed;
mod files;
mod filter;
mod history;
mod idempotency;
mod keys;
mod list;
mod lookup;
mod loops;
mod maintenance;
mod notes;
mod optimistic;
mod patterns;
mod plan;
mod pool;
mod ranking;
mod reports;
mod reserved;
mod search;
mod sessions;
mod shortener;
mod sign_on;
mod stats;

pub use self::abuse::{Preview, PreviewedLink};
pub use self::batch::{BatchOutcome, RowLink};
pub use self::caller::{Caller, Cancellation, Cancelled, require};
pub use self::create::{CreateOptions, Created};
pub use self::error::Error;
pub use self::event::{Action, Event, Origin, Subject, Subscriber};
pub use self::explain::ExplainQuery;
pub use self::idempotency::Retry;
pub use self::lookup::LinkName;
pub use self::patterns::PatternsVersion;
pub use self::pool::Lane;
pub use self::ranking::{Ranked, Ranking, SortKey};
pub use self::shortener::{Shortener, ShortenerSettings, SignOnSettings};
pub use self::stats::{LinkStats, OverallStats, StatsSpan};
