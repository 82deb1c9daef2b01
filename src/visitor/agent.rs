//! Browser, system, device and kind of visitor from a User-Agent, by `woothee` and `isbot`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::UNKNOWN;
use super::preview::LowercaseAgent;
use crate::link::rules::BROWSERS;

// The rollups store positions in these lists, and in `BROWSERS`: add at the end, and never reorder.
pub const SYSTEMS: [&str; 8] =
    [UNKNOWN, "Windows", "macOS", "Linux", "Android", "iOS", "ChromeOS", "BSD"];
pub const DEVICES: [&str; 5] = [UNKNOWN, "desktop", "mobile", "tablet", "appliance"];

/// Browsers that `woothee` reports as the one they are built on, each after the text that marks it.
const DERIVED_BROWSERS: [(&str, &str); 9] = [
    ("Instagram ", "Instagram"),
    ("FBAV/", "Facebook"),
    ("MicroMessenger/", "WeChat"),
    ("UCBrowser/", "UC Browser"),
    ("DuckDuckGo/", "DuckDuckGo"),
    (" Ddg/", "DuckDuckGo"),
    ("YaBrowser/", "Yandex Browser"),
    (" OPT/", "Opera"),
    ("; wv)", "Webview"),
];

const CACHE_MAX_AGENTS: usize = 50_000;

/// Built on first use, since compiling the patterns would slow the start.
static BOTS: LazyLock<isbot::Bots> = LazyLock::new(isbot::Bots::default);

/// Who made a request. The rollups count all but `Human` as bots.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AgentKind {
    Human,
    #[default]
    Bot,
    Preview,
    Prefetch,
}

impl AgentKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Human => "human",
            Self::Bot => "bot",
            Self::Preview => "preview",
            Self::Prefetch => "prefetch",
        }
    }
}

/// A classified User-Agent. The numbers are positions in the lists above.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Agent {
    pub kind: AgentKind,
    pub browser: u8,
    pub system: u8,
    pub device: u8,
}

/// Classifies user agents, and caches a bounded number of results.
pub struct AgentClassifier {
    cache: FxHashMap<u64, Agent>,
    seed: u64,
}

impl Default for AgentClassifier {
    fn default() -> Self {
        Self { cache: FxHashMap::default(), seed: fastrand::u64(..) }
    }
}

impl AgentClassifier {
    pub fn classify(&mut self, user_agent: &[u8]) -> Agent {
        if self.cache.len() >= CACHE_MAX_AGENTS {
            self.cache.clear();
        }
        let entry = self.cache.entry(xxh3_64_with_seed(user_agent, self.seed));
        *entry.or_insert_with(|| classify(&String::from_utf8_lossy(user_agent)))
    }
}

fn classify(text: &str) -> Agent {
    let lower = LowercaseAgent::new(text.as_bytes());
    if lower.is_preview() {
        return Agent { kind: AgentKind::Preview, ..Agent::default() };
    }
    if !lower.looks_like_browser() || BOTS.is_bot(text) {
        return Agent::default();
    }
    let parsed = woothee::parser::Parser::new().parse(text).unwrap_or_default();
    if matches!(parsed.category, "crawler" | "misc") {
        return Agent::default();
    }
    Agent {
        kind: AgentKind::Human,
        browser: position(&BROWSERS, browser(text, parsed.name)),
        system: position(&SYSTEMS, system(parsed.os)),
        device: position(&DEVICES, device(text, parsed.os, parsed.category)),
    }
}

/// Returns a position in [`BROWSERS`], without asking whether the agent is a bot.
pub(super) fn browser_of(user_agent: &[u8]) -> u8 {
    let text = String::from_utf8_lossy(user_agent);
    let parsed = woothee::parser::Parser::new().parse(&text).unwrap_or_default();
    position(&BROWSERS, browser(&text, parsed.name))
}

fn position(names: &[&str], name: &str) -> u8 {
    names.iter().position(|known| *known == name).unwrap_or(0) as u8
}

fn browser<'a>(text: &str, name: &'a str) -> &'a str {
    match DERIVED_BROWSERS.iter().find(|(mark, _)| text.contains(mark)) {
        Some((_, family)) => family,
        None if name == "SamsungBrowser" => "Samsung Internet",
        None => name,
    }
}

fn system(os: &str) -> &str {
    match os {
        "iPhone" | "iPad" | "iPod" => "iOS",
        _ if os.starts_with("Windows") => "Windows",
        _ if os.starts_with("Mac OS") => "macOS",
        _ => os,
    }
}

fn device(text: &str, os: &str, category: &str) -> &'static str {
    match category {
        _ if os == "iPad" || (os == "Android" && !text.contains("Mobile")) => "tablet",
        "pc" => "desktop",
        "smartphone" | "mobilephone" => "mobile",
        "appliance" => "appliance",
        _ => UNKNOWN,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn browsers_get_their_family_system_and_device() {
        let blink = "AppleWebKit/537.36 (KHTML, like Gecko)";
        let webkit = "AppleWebKit/605.1.15 (KHTML, like Gecko)";
        let cases = [
            (
                "(X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0".to_owned(),
                ["Firefox", "Linux", "desktop"],
            ),
            (
                format!("(Windows NT 10.0; Win64) {blink} Chrome/126.0 Safari/537.36 Edg/126.0"),
                ["Edge", "Windows", "desktop"],
            ),
            (
                format!("(Macintosh; Intel Mac OS X 10_15_7) {webkit} Version/17.5 Safari/605.1"),
                ["Safari", "macOS", "desktop"],
            ),
            (
                format!("(Linux; Android 10; K) {blink} Chrome/126.0 Mobile Safari/537.36"),
                ["Chrome", "Android", "mobile"],
            ),
            (
                format!("(Linux; Android 14) {blink} SamsungBrowser/25.0 Chrome/121.0 Safari/537"),
                ["Samsung Internet", "Android", "tablet"],
            ),
            (
                format!("(iPhone; CPU iPhone OS 17_5 like Mac OS X) {webkit} Instagram 337.0"),
                ["Instagram", "iOS", "mobile"],
            ),
            (
                format!("(Windows NT 10.0) {blink} Chrome/126.0 YaBrowser/24.6 Safari/537.36"),
                ["Yandex Browser", "Windows", "desktop"],
            ),
            (
                format!("(iPhone; CPU iPhone OS 17_5) {webkit} Version/17.5 Safari/604.1 Ddg/17.5"),
                ["DuckDuckGo", "iOS", "mobile"],
            ),
            (
                "(compatible; MSIE 10.0; Windows NT 6.1; Trident/6.0)".to_owned(),
                ["Internet Explorer", "Windows", "desktop"],
            ),
        ];
        for (text, expected) in cases {
            let Agent { kind, browser, system, device } = classify(&format!("Mozilla/5.0 {text}"));
            let found =
                [BROWSERS[browser as usize], SYSTEMS[system as usize], DEVICES[device as usize]];
            assert_eq!((kind, found), (AgentKind::Human, expected), "{text}");
        }
    }

    #[test]
    fn programs_and_previews_are_not_humans() {
        for text in ["", "curl/8.5.0", "python-requests/2.32", "Mozilla/5.0 (compatible; GPTBot/1)"]
        {
            assert_eq!(classify(text).kind, AgentKind::Bot, "{text}");
        }
        for text in ["Slackbot-LinkExpanding 1.0", "WhatsApp/2.23.20.0", "facebookexternalhit/1.1"]
        {
            assert_eq!(classify(text).kind, AgentKind::Preview, "{text}");
        }
    }

    #[test]
    fn programs_that_no_list_names_are_not_humans() {
        for text in [
            "node",
            "Bun/1.1",
            "Dalvik/2.1.0 (Linux; U; Android 14; K)",
            "Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1",
            "Mozilla/5.0 (Linux; Android 6) Chrome/126.0 Safari/537.36 (compatible; GoogleOther)",
        ] {
            assert_eq!(classify(text).kind, AgentKind::Bot, "{text}");
        }
    }

    #[test]
    fn made_up_agents_cannot_grow_the_cache() {
        let mut agents = AgentClassifier::default();
        agents.cache.extend((0..CACHE_MAX_AGENTS as u64).map(|hash| (hash, Agent::default())));
        agents.classify(b"one more \xff");
        assert!(agents.cache.len() <= CACHE_MAX_AGENTS);
    }
}
