//! The inside of the `shorthop` binary. **This library is no API**: it exists so that the
//! binaries, tests and benchmarks can share code, and it changes without notice.
//!
//! ```text
//! clients ──► worker, one per core: own listener, own ring
//!               │  redirect: table slot ─► record in the mapped log ─► reply
//!               │            one click and one event into its own rings
//!               └─ API ─► pool ─► writer: decide, append, sync, publish, answer
//!             flusher:   click rings ─► totals ─► clicks file
//!             analytics: event rings ─► rollups, and a spool ─► ClickHouse, Kafka
//! ```
//!
//! `docs/architecture.md` lists the modules in the order in which imports point.

#[doc(hidden)]
pub mod access;
#[doc(hidden)]
pub mod analytics;
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod app;
#[doc(hidden)]
pub mod backup;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod clicks;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod cluster;
#[doc(hidden)]
pub mod console;
#[doc(hidden)]
pub mod http;
#[doc(hidden)]
pub mod limits;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod redirect;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod service;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod sys;
#[doc(hidden)]
pub mod transfer;
#[doc(hidden)]
pub mod visit;
#[doc(hidden)]
pub mod visitor;
#[doc(hidden)]
pub mod wire;
