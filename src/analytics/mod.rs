//! Click analytics: events, rollups and sinks.

mod ring;

pub use ring::{Click, Producer};
