//! Click statistics.

use super::Route;

pub fn routes() -> Vec<Route> {
    Vec::new()
}
