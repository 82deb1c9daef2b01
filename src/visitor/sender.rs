//! The sender of a request, as rules and patterns see it. Each fact is found at most once.

use std::cell::OnceCell;
use std::net::IpAddr;

use super::agent::browser_of;
use super::country::Country;
use crate::http::Request;
use crate::link::rules::{Devices, Visitor};
use crate::sys::clock::UnixSecs;

/// How much of a User-Agent is looked at.
const AGENT_MAX_BYTES: usize = 512;
const LANGUAGES_MAX: usize = 32;

/// What the request itself does not tell of a visit.
pub trait Circumstances {
    fn now(&self) -> UnixSecs;
    fn address(&self) -> Option<IpAddr>;
    fn country(&self) -> Option<Country>;

    /// Returns a random number below `end`.
    fn draw(&self, end: u64) -> u64 {
        fastrand::u64(..end)
    }
}

pub struct Sender<'a, C> {
    request: &'a Request<'a>,
    circumstances: &'a C,
    devices: OnceCell<Devices>,
    browser: OnceCell<u8>,
    language: OnceCell<&'a [u8]>,
    address: OnceCell<Option<IpAddr>>,
    country: OnceCell<Option<[u8; 2]>>,
}

impl<'a, C> Sender<'a, C> {
    #[inline]
    pub fn new(request: &'a Request<'a>, circumstances: &'a C) -> Self {
        let (devices, browser, language, address, country) = Default::default();
        Self { request, circumstances, devices, browser, language, address, country }
    }

    fn agent(&self) -> &'a [u8] {
        let agent = self.request.user_agent;
        &agent[..agent.len().min(AGENT_MAX_BYTES)]
    }
}

impl<C: Circumstances> Visitor for Sender<'_, C> {
    fn devices(&self) -> Devices {
        *self.devices.get_or_init(|| devices_of(self.agent()))
    }

    fn browser(&self) -> u8 {
        *self.browser.get_or_init(|| browser_of(self.agent()))
    }

    fn country(&self) -> Option<[u8; 2]> {
        *self.country.get_or_init(|| self.circumstances.country()?.code())
    }

    fn address(&self) -> Option<IpAddr> {
        *self.address.get_or_init(|| self.circumstances.address())
    }

    fn language(&self) -> &[u8] {
        let header = || self.request.header("accept-language").unwrap_or_default();
        self.language.get_or_init(|| most_preferred(header()))
    }

    fn query(&self) -> &str {
        self.request.query.unwrap_or_default()
    }

    fn now(&self) -> UnixSecs {
        self.circumstances.now()
    }

    fn draw(&self, end: u64) -> u64 {
        self.circumstances.draw(end)
    }
}

/// Reads the platform, which browsers put in their first brackets. Apps may name it anywhere.
fn devices_of(agent: &[u8]) -> Devices {
    let (platform, rest) = agent.split_at(memchr::memchr(b')', agent).unwrap_or(agent.len()));
    let start = memchr::memchr(b'(', platform).unwrap_or(0);
    let parts = [&platform[start..], &platform[..start], rest];
    parts.into_iter().find_map(platform_in).unwrap_or(Devices::UNKNOWN)
}

fn platform_in(text: &[u8]) -> Option<Devices> {
    let mut found = None;
    for at in 0..text.len() {
        let is = |name: &str| text[at..].starts_with(name.as_bytes());
        match text[at] {
            b'i' if is("iPhone") || is("iPad") || is("iPod") || is("iOS") => {
                return Some(Devices::IOS);
            }
            b'A' if is("Android") => return Some(Devices::ANDROID),
            b'W' if is("Windows Phone") => return Some(Devices::OTHER_MOBILE),
            b'W' if is("Windows") => return Some(Devices::WINDOWS),
            b'M' if is("Macintosh") => return Some(Devices::MACOS),
            b'C' if is("CrOS") => return Some(Devices::CHROMEOS),
            // Each of these may yet be followed by a more exact name.
            b'M' if is("Mobile") => found = Some(Devices::OTHER_MOBILE),
            b'L' if is("Linux") && found != Some(Devices::OTHER_MOBILE) => {
                found = Some(Devices::LINUX)
            }
            b'X' if is("X11") => found = found.or(Some(Devices::OTHER_DESKTOP)),
            _ => {}
        }
    }
    found
}

/// Returns the first of the tags in `Accept-Language` that have the highest weight.
fn most_preferred(header: &[u8]) -> &[u8] {
    let mut best = (&header[..0], 0.0);
    for item in header.split(|byte| *byte == b',').take(LANGUAGES_MAX) {
        let mut parts = item.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
        let tag = parts.next().unwrap_or_default();
        let weight = |part: &[u8]| str::from_utf8(part.get(2..)?).ok()?.parse().ok();
        let weight: f32 = parts.next().map_or(Some(1.0), weight).unwrap_or(0.0);
        if weight > best.1 && !matches!(tag, b"" | b"*") {
            best = (tag, weight);
        }
        if best.1 >= 1.0 {
            break;
        }
    }
    best.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_platform_is_found_in_browsers_and_apps() {
        for (agent, devices) in [
            ("Mozilla/5.0 (iPad; CPU OS 17_5 like Mac OS X) Mobile/15E148", Devices::IOS),
            ("Mozilla/5.0 (Linux; Android 10; K) Chrome/126.0 Safari/537.36", Devices::ANDROID),
            ("Mozilla/5.0 (Android 14; Mobile; rv:128.0) Firefox/128.0", Devices::ANDROID),
            ("Mozilla/5.0 (Mobile; Nokia 8110; rv:48.0) KAIOS/2.5", Devices::OTHER_MOBILE),
            ("Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/126.0", Devices::WINDOWS),
            ("Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) Safari/605.1", Devices::MACOS),
            ("Mozilla/5.0 (X11; CrOS x86_64 14541.0.0) Chrome/126.0", Devices::CHROMEOS),
            ("Mozilla/5.0 (X11; Ubuntu; Linux x86_64) Firefox/128.0", Devices::LINUX),
            ("Mozilla/5.0 (X11; FreeBSD amd64) Firefox/128.0", Devices::OTHER_DESKTOP),
            ("Instagram 337.0 Android (34/14; 420dpi)", Devices::ANDROID),
            ("Shop/3.1 (com.example.shop) iOS/17.5", Devices::IOS),
            (")curl/8.5.0(", Devices::UNKNOWN),
        ] {
            assert_eq!(devices_of(agent.as_bytes()), devices, "{agent}");
        }
    }

    #[test]
    fn the_language_with_the_highest_weight_is_preferred() {
        for (header, tag) in [
            ("de-AT,de;q=0.9,en;q=0.8", "de-AT"),
            ("en;q=0.5, fr ; Q=0.8, de;q=0.8", "fr"),
            ("*, sv;q=0.1", "sv"),
            ("de;q=0, en;q=x", ""),
        ] {
            assert_eq!(most_preferred(header.as_bytes()), tag.as_bytes(), "{header}");
        }
    }
}
