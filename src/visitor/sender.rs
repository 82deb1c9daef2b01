//! The sender of a request, as rules and patterns see it. Each fact is found at most once.

use std::cell::OnceCell;
use std::net::IpAddr;

use super::browser::browser_of;
use super::country::Country;
use super::platform::devices_of;
use super::preview::USER_AGENT_MAX_BYTES;
use crate::http::Request;
use crate::link::rules::{Devices, Visitor};
use crate::sys::clock::UnixSecs;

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
        &agent[..agent.len().min(USER_AGENT_MAX_BYTES)]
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
