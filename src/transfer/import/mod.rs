//! Imports a file into a running server: call [`run_pass`] to check it, and again to write it.

mod batch;
mod destination;
mod duplicates;
mod hosts;
mod patterns;
mod pipeline;
mod plan;
mod report;
mod synced;

pub use destination::{Destination, RowResult};
pub use pipeline::run_pass;
pub use plan::{ImportPlan, Pass};
pub use report::{Action, Difference, Reporter, RowReport};
