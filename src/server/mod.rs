//! The only room that serves sockets: workers and their drivers, listeners, TLS, signals, systemd.

mod launch;
mod ring;
mod runtime;
mod socket;
mod tls;
mod worker;
mod workers;

pub use workers::{Driver, Io, Listener, Watch, WorkerPlan, Workers};
