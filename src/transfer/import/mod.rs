//! Imports a file into a running server: call [`run_pass`] to check it, and again to write it.

mod batch;
mod destination;
mod duplicates;
mod pipeline;
mod plan;

pub use destination::{Destination, RowResult};
pub use pipeline::{Reporter, run_pass};
pub use plan::{ImportPlan, Pass, RowReport};
