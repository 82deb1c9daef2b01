//! The family of browser that a User-Agent names, for the stats and for rules alike.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::{UNKNOWN, position};
use crate::link::rules::BROWSERS;

/// Texts and the families that they mark. A browser also names those that it is built on, so the
/// first of these that it has counts.
const MARKS: [(&str, &str); 32] = [
    ("Instagram ", "Instagram"),
    ("FBAV/", "Facebook"),
    ("FBAN/", "Facebook"),
    ("MicroMessenger/", "WeChat"),
    ("UCBrowser", "UC Browser"),
    ("UCWEB", "UC Browser"),
    ("DuckDuckGo/", "DuckDuckGo"),
    (" Ddg/", "DuckDuckGo"),
    ("YaBrowser/", "Yandex Browser"),
    ("YaSearchBrowser/", "Yandex Browser"),
    ("YandexSearch/", "Yandex Browser"),
    (" GSA/", "Google Search App"),
    ("Vivaldi", "Vivaldi"),
    ("SamsungBrowser/", "Samsung Internet"),
    ("Edg/", "Edge"),
    ("EdgA/", "Edge"),
    ("EdgiOS/", "Edge"),
    ("Edge/", "Edge"),
    ("OPR/", "Opera"),
    (" OPT/", "Opera"),
    (" OPX/", "Opera"),
    ("OPiOS/", "Opera"),
    ("Opera", "Opera"),
    ("; wv)", "Webview"),
    ("FxiOS/", "Firefox"),
    ("Firefox", "Firefox"),
    ("CriOS/", "Chrome"),
    ("Chrome/", "Chrome"),
    ("MSIE ", "Internet Explorer"),
    ("Trident/", "Internet Explorer"),
    // Safari's name is borrowed by browsers on every system.
    ("Linux", UNKNOWN),
    ("Safari", "Safari"),
];

static FINDER: LazyLock<AhoCorasick> =
    LazyLock::new(|| AhoCorasick::new(MARKS.map(|(mark, _)| mark)).expect("the marks are few"));

/// Returns a position in [`BROWSERS`], without asking whether the agent is a bot.
pub(super) fn browser_of(agent: &[u8]) -> u8 {
    let first = FINDER.find_overlapping_iter(agent).map(|found| found.pattern().as_usize()).min();
    let is_ios_app = || memchr::memmem::find(agent, b"like Mac OS X").is_some();
    match first {
        Some(mark) => position(&BROWSERS, MARKS[mark].1),
        None if is_ios_app() => position(&BROWSERS, "Webview"),
        None => 0,
    }
}
