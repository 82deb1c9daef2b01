//! What a condition can ask about a visitor, and the names that it uses.

use std::net::IpAddr;

use crate::sys::clock::UnixSecs;

/// Rules and the rollups store positions in this list: add at the end, and never reorder.
pub const BROWSERS: [&str; 17] = [
    "(unknown)",
    "Chrome",
    "Safari",
    "Firefox",
    "Edge",
    "Opera",
    "Samsung Internet",
    "Internet Explorer",
    "Vivaldi",
    "Yandex Browser",
    "Google Search App",
    "Webview",
    "Facebook",
    "Instagram",
    "WeChat",
    "UC Browser",
    "DuckDuckGo",
];

/// The kinds of device, in the order of their numbers on disk.
pub(super) const DEVICES: [&str; 8] =
    ["ios", "android", "mobile", "windows", "macos", "linux", "chromeos", "desktop"];

/// The kinds of device that a visitor's is: a bit for each position in [`DEVICES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Devices(u8);

impl Devices {
    pub const UNKNOWN: Self = Self(0);
    pub const OTHER_MOBILE: Self = Self(1 << 2);
    pub const IOS: Self = Self(1 | Self::OTHER_MOBILE.0);
    pub const ANDROID: Self = Self(1 << 1 | Self::OTHER_MOBILE.0);
    pub const OTHER_DESKTOP: Self = Self(1 << 7);
    pub const WINDOWS: Self = Self(1 << 3 | Self::OTHER_DESKTOP.0);
    pub const MACOS: Self = Self(1 << 4 | Self::OTHER_DESKTOP.0);
    pub const LINUX: Self = Self(1 << 5 | Self::OTHER_DESKTOP.0);
    pub const CHROMEOS: Self = Self(1 << 6 | Self::OTHER_DESKTOP.0);

    pub(super) fn has(self, position: u8) -> bool {
        self.0.unbounded_shr(position.into()) & 1 != 0
    }
}

/// One visit, as rules see it. A method is called only if a rule needs it, but may be called often.
pub trait Visitor {
    fn devices(&self) -> Devices;
    /// Returns a position in [`BROWSERS`].
    fn browser(&self) -> u8;
    /// Returns an ISO code in capitals.
    fn country(&self) -> Option<[u8; 2]>;
    fn address(&self) -> Option<IpAddr>;
    /// Returns the most preferred language's tag, or nothing.
    fn language(&self) -> &[u8];
    /// Returns the query as it was sent, or nothing.
    fn query(&self) -> &str;
    fn now(&self) -> UnixSecs;
    /// Returns a number below `end`, to choose among a split's targets.
    fn draw(&self, end: u64) -> u64;
}
