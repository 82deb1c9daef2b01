//! The server as a whole: its settings, and the wiring of all the other modules.

mod addresses;
mod analytics;
mod banner;
mod cluster;
mod components;
mod front;
mod gauges;
mod https;
mod logging;
mod machine;
mod serve;
pub mod server_info;
pub mod setting_sources;
pub mod settings;
mod sign_on;

use std::time::Duration;

use crate::sys::clock::{DAY_SECS, HOUR_SECS};

pub use front::Front;
pub use serve::run;

/// An error in how a command was called, which exits with status 2 rather than 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Parses a whole number with a unit, such as `90s` or `30d`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const UNITS: [(char, u64); 5] =
        [('s', 1), ('m', 60), ('h', HOUR_SECS), ('d', DAY_SECS), ('w', 7 * DAY_SECS)];
    let seconds = UNITS.iter().find_map(|&(unit, seconds)| {
        Some(u64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds)
    });
    seconds.map(Duration::from_secs).ok_or("give a number and s, m, h, d or w, such as 30d")
}

/// Parses a number of bytes, such as `512MiB`.
fn size(text: &str) -> Option<u64> {
    [("MiB", 20), ("GiB", 30)].iter().find_map(|(unit, shift)| {
        Some(u64::from(text.strip_suffix(unit)?.trim_end().parse::<u32>().ok()?) << shift)
    })
}
