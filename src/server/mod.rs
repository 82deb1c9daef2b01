//! The only module that serves sockets: workers and their drivers, listeners, TLS, signals, systemd.

pub mod access_log;
pub mod acme;
pub mod certificates;
mod launch;
pub mod listeners;
mod quic_secret;
mod ring;
mod runtime;
mod sessions;
pub mod signals;
mod socket;
pub mod systemd;
pub mod tickets;
mod udp;
mod worker;
mod workers;

pub use launch::{Driver, Io, WorkerPlan};
pub use listeners::{Listener, QuicSockets, WorkerSockets};
pub use quic_secret::quic_secret;
pub use workers::{Liveness, Workers};
