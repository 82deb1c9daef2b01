//! Whether a User-Agent is a person's and, if so, its browser, system and device.

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::browser::browser_of;
use super::platform::{DEVICES, SYSTEMS, device_name, system_name};
use super::position;
use super::preview::LowercaseAgent;

/// Words by which a program gives itself away before any list has it, in lower case.
const PROGRAM_WORDS: [&str; 9] =
    ["bot", "crawl", "spider", "scanner", "checker", "headless", "://", "www.", "gecko; google"];

const CACHE_MAX_AGENTS: usize = 50_000;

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

/// A classified User-Agent. The numbers are positions in `BROWSERS`, `SYSTEMS` and `DEVICES`.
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
    if !lower.looks_like_browser() || is_program(text) {
        return Agent::default();
    }
    let browser = browser_of(text.as_bytes());
    // Such as "Mozilla/5.0 SomeTool/1.0": a name, with neither a platform nor a known browser.
    if browser == 0 && text.starts_with("Mozilla/5.0 ") && !text.contains(['(', ';']) {
        return Agent::default();
    }
    Agent {
        kind: AgentKind::Human,
        browser,
        system: position(&SYSTEMS, system_name(text)),
        device: position(&DEVICES, device_name(text)),
    }
}

/// Whether an agent that begins like a browser's goes on to name a program.
fn is_program(text: &str) -> bool {
    let is_in_app =
        text.contains("; wv)") || (text.contains(" Mobile/") && !text.contains("Safari/"));
    // Phones are named after anything, robots too, so Android's brackets are passed over.
    let after_model = text.split_once(") ").filter(|(platform, _)| platform.contains("Android"));
    let text = after_model.map_or(text, |(_, rest)| rest);
    let lower = LowercaseAgent::new(text.replace("CUBOT", "").replace("Cubot", "").as_bytes());
    // The list has the names of companies that make an app or a browser as well as a crawler.
    let is_listed = || iscrawl::crawler_info(text).is_some_and(|it| it.pattern != "Sogou");
    PROGRAM_WORDS.iter().any(|word| lower.contains(word)) || (!is_in_app && is_listed())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::visitor::BROWSERS;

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
                format!("(Linux; Android 13; CUBOT X70) {blink} Chrome/126.0 Mobile Safari/537.36"),
                ["Chrome", "Android", "mobile"],
            ),
            (
                format!(
                    "(iPhone; CPU iPhone OS 17_5 like Mac OS X) {webkit} Mobile/15E148 Viber/23.9"
                ),
                ["Webview", "iOS", "mobile"],
            ),
            (
                format!("(Linux; Android 13; X70; wv) {blink} Mobile [FBAV/470.0;FBMF/CUBOT]"),
                ["Facebook", "Android", "mobile"],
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
        for text in [
            "Slackbot-LinkExpanding 1.0",
            "WhatsApp/2.23.20.0",
            "facebookexternalhit/1.1",
            "Microsoft Office Word 2014",
            "Mozilla/4.0 (compatible; MSIE 7.0; Windows NT 10.0; Trident/7.0; ms-office)",
        ] {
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
            "Mozilla/5.0 (X11; Linux x86_64) Chrome/126.0 Safari/537.36 NewestCrawler/0.1",
            "Mozilla/5.0 NoPlatform/1.0",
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
