//! The inside of the `shorthop` binary. **This library is not an API**: it exists so that the
//! binaries, tests and benchmarks can share code, and it changes without notice.
//!
//! `docs/architecture.md` describes the modules, in the order in which imports point.

#![doc(hidden)]

pub mod access;
pub mod analytics;
pub mod api;
pub mod app;
pub mod backup;
pub mod cli;
pub mod clicks;
pub mod client;
pub mod cluster;
pub mod console;
pub mod http;
pub mod limits;
pub mod link;
pub mod pattern;
pub mod redirect;
pub mod server;
pub mod service;
pub mod store;
pub mod sys;
pub mod transfer;
pub mod visit;
pub mod visitor;
pub mod wire;
