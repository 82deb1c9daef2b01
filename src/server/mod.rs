//! The only room that serves sockets: workers and their drivers, listeners, TLS, signals, systemd.

mod workers;

pub use workers::{Connections, Driver, Io, Listener, Watch, WorkerPlan, Workers};
