//! The system and the kind of device that a User-Agent names.

use std::sync::LazyLock;

use regex_automata::meta::Regex;
use regex_automata::util::syntax;

use super::UNKNOWN;
use crate::link::rules::Devices;

// The rollups store positions in these lists: add at the end, and never reorder.
pub const SYSTEMS: [&str; 8] =
    [UNKNOWN, "Windows", "macOS", "Linux", "Android", "iOS", "ChromeOS", "BSD"];
pub const DEVICES: [&str; 6] = [UNKNOWN, "desktop", "mobile", "tablet", "appliance", "tv"];

static CONSOLE: LazyLock<Regex> = LazyLock::new(|| words("playstation | xbox | nintendo"));

/// Televisions and what is plugged into them. Amazon's models begin with AFT.
static TELEVISION: LazyLock<Regex> = LazyLock::new(|| {
    words(
        r"tv(\b|[\d_]|box|stick) | smart.?tv | web0s | netcast | bravia | vidaa | viera | roku
        | crkey | chromecast | tivo | ce-html | \b(aft[a-z]+\d*|omi|stb|uhd|[248]k) \b | box\b",
    )
});

/// Tablets by their makers' series, since apps and some browsers say "Mobile" on them too.
static TABLET: LazyLock<Regex> = LazyLock::new(|| {
    words(
        r"tablet | \btab | tab(\b|[\d_]) | (^|[^l])pad(\b|[\d_]) | kindle | playbook | \bkf[a-z]{2,5}\b
        | \b(sm-[tpx]|gt-p|tb-?x?|mid|pmt)\d{3} | -w[0-3]9\b | nexus.(7|9|10)\b",
    )
});

static PHONE: LazyLock<Regex> =
    LazyLock::new(|| words("mobi | phone | opera.mini | midp | symbian | blackberry | kaios"));

fn words(pattern: &str) -> Regex {
    let syntax = syntax::Config::new().case_insensitive(true).ignore_whitespace(true);
    let syntax = syntax.unicode(false).utf8(false);
    Regex::builder().syntax(syntax).build(pattern).expect("the pattern is valid")
}

/// Returns one of [`SYSTEMS`].
pub(super) fn system_name(agent: &str) -> &'static str {
    match devices_of(agent.as_bytes()) {
        Devices::IOS => "iOS",
        Devices::ANDROID => "Android",
        Devices::MACOS => "macOS",
        Devices::CHROMEOS => "ChromeOS",
        Devices::LINUX => "Linux",
        _ if agent.contains("Windows") => "Windows",
        _ if agent.contains("BSD") => "BSD",
        _ => UNKNOWN,
    }
}

/// Returns one of [`DEVICES`].
pub(super) fn device_name(agent: &str) -> &'static str {
    match devices_of(agent.as_bytes()) {
        _ if CONSOLE.is_match(agent) => "appliance",
        Devices::IOS if agent.contains("iPad") => "tablet",
        Devices::IOS => "mobile",
        Devices::WINDOWS | Devices::MACOS | Devices::CHROMEOS if !PHONE.is_match(agent) => {
            "desktop"
        }
        _ if TELEVISION.is_match(agent) => "tv",
        _ if TABLET.is_match(agent) => "tablet",
        _ if PHONE.is_match(agent) => "mobile",
        Devices::ANDROID => "tablet",
        Devices::LINUX | Devices::OTHER_DESKTOP => "desktop",
        _ => UNKNOWN,
    }
}

/// Reads the platform, which browsers put in their first brackets. Apps may name it anywhere.
pub(super) fn devices_of(agent: &[u8]) -> Devices {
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
            b'A' if is("Android") || is("Andr0id") || is("Adr ") => return Some(Devices::ANDROID),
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
    fn televisions_and_tablets_are_told_from_phones() {
        for (platform, rest, device) in [
            ("Linux; Android 14; Pixel 8", "Mobile Safari/537.36", "mobile"),
            ("Linux; Android 9; Coolpad 3632A", "Mobile Safari/537.36", "mobile"),
            ("Linux; Android 10; K", "Safari/537.36", "tablet"),
            ("Linux; Android 13; SM-X200; wv", "Mobile Safari/537.36", "tablet"),
            ("Linux; Android 12; Lenovo TB-X606F", "Mobile Safari/537.36", "tablet"),
            ("Linux; Android 13; Redmi Pad SE", "Mobile Safari/537.36", "tablet"),
            ("iPad; CPU OS 17_5 like Mac OS X", "Mobile/15E148", "tablet"),
            ("Windows NT 6.1; Tablet PC 2.0", "", "desktop"),
            ("SMART-TV; Linux; Tizen 7.0", "TV Safari/537.36", "tv"),
            ("Web0S; Linux/SmartTV", "Safari/537.36", "tv"),
            ("Linux; Android 9; AFTKA", "Mobile Safari/537.36", "tv"),
            ("X11; Linux aarch64", "CrKey/1.56", "tv"),
            ("PlayStation; PlayStation 5/2.26", "Safari/605.1.15", "appliance"),
        ] {
            assert_eq!(
                device_name(&format!("Mozilla/5.0 ({platform}) {rest}")),
                device,
                "{platform}"
            );
        }
    }
}
