//! What a request says about its sender: kind, browser, system, device, country and referrer.

mod agent;
mod country;
pub mod preview;
mod referrer;
mod sender;

pub use agent::{Agent, AgentClassifier, AgentKind, DEVICES, SYSTEMS};
pub use country::{Countries, Country, Geoip, GeoipCache};
pub use referrer::referrer_host;
pub use sender::{Circumstances, Sender};

pub use crate::link::rules::BROWSERS;

/// Names for clicks that have no value of their own. No host or product can be spelled so.
pub const UNKNOWN: &str = "(unknown)";
pub const DIRECT: &str = "(direct)";
pub const OTHER: &str = "(other)";
