//! What a request says about its sender: kind, browser, system, device, country and referrer.

mod agent;
mod browser;
mod country;
pub mod password_form;
mod platform;
pub mod preview;
mod referrer;
mod sender;

pub use agent::{Agent, AgentClassifier, AgentKind};
pub use country::{Countries, Country, Geoip, GeoipCache};
pub use platform::{DEVICES, SYSTEMS};
pub use referrer::referrer_host;
pub use sender::{Circumstances, Sender};

pub use crate::link::rules::BROWSERS;

/// Names for clicks that have no value of their own. No host or product can be spelled so.
pub const UNKNOWN: &str = "(unknown)";
pub const DIRECT: &str = "(direct)";
pub const OTHER: &str = "(other)";

/// Returns a name's position in one of the lists of names, which all begin with [`UNKNOWN`].
fn position(names: &[&str], name: &str) -> u8 {
    names.iter().position(|known| *known == name).unwrap_or(0) as u8
}
