//! What a request says about its sender: kind, browser, system, device, country and referrer.

mod agent;
mod country;
pub mod preview;
mod referrer;

pub use agent::{Agent, AgentClassifier, AgentKind, BROWSERS, DEVICES, SYSTEMS};
pub use country::{Country, Geoip};
pub use referrer::referrer_host;

/// Names for clicks that have no value of their own. No host or product can be spelled so.
pub const UNKNOWN: &str = "(unknown)";
pub const DIRECT: &str = "(direct)";
pub const OTHER: &str = "(other)";
