//! The only module that serves sockets: workers and their drivers, listeners, TLS, signals, systemd.

pub mod access_log;
pub mod acme;
pub mod certificates;
mod launch;
pub mod listeners;
mod ring;
mod runtime;
pub mod signals;
mod socket;
pub mod systemd;
pub mod tickets;
mod worker;
mod workers;

pub use launch::{Driver, Io, WorkerPlan};
pub use listeners::Listener;
pub use workers::{Liveness, Workers};
