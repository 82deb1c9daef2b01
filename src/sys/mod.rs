//! Plumbing that knows nothing of links. Every other module may use it.

pub mod atomic_file;
pub mod clock;
pub mod crypto;
pub mod fair_queue;
pub mod file_reads;
mod file_ring;
pub mod http_client;
pub mod machine;
pub mod memory;
pub mod metrics;
pub mod random;
pub mod scheduler;
pub mod select;
pub mod tagged;
pub mod task;
pub mod terminal;
pub mod varint;
