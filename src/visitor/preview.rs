//! Recognises automatic fetches of a link, which must not spend a visit of a limited link.

use memchr::memmem;

use crate::http::{Method, Request};

/// Only this much of a User-Agent is looked at, here and by analytics, so that the two agree.
pub const USER_AGENT_MAX_BYTES: usize = 512;

/// Programs that fetch a link to show a card for it, or to check it before they open a browser, in
/// lower case. A general pattern such as "bot" would also shut out people, as it occurs in the names
/// of phones.
const PREVIEW_AGENTS: &[&str] = &[
    "bingpreview",
    "cardyb",
    "discordbot",
    "embedly",
    "facebookexternalhit",
    "facebot",
    "google web preview",
    "google-pagerenderer",
    "googlemessages",
    "iframely",
    "kakaotalk-scrap",
    "line-poker",
    "link preview",
    "linkedinbot",
    "mastodon/",
    "mattermost-bot",
    "microsoft office",
    "microsoft outlook",
    "microsoftpreview",
    "ms-office",
    "msoffice",
    "pinterestbot",
    "preview/",
    "redditbot",
    "skypeuripreview",
    "slack-imgproxy",
    "slackbot",
    "synapse (bot",
    "telegrambot",
    "twitterbot",
    "url preview",
    "urlpreview",
    "viberbot",
    "vkshare",
    "whatsapp/",
];

/// These spend no visit either, but analytics counts them as bots, not as previews.
const CRAWLERS: &[&str] =
    &["applebot", "bingbot", "googlebot", "meta-externalagent", "meta-externalfetcher"];

/// How browsers' agents begin, in lower case. No list of bots keeps up with new HTTP libraries.
const BROWSER_PREFIXES: [&str; 7] =
    ["mozilla/", "opera/", "ucweb/", "lynx/", "links ", "elinks", "w3m/"];

/// Returns true for a HEAD, a prefetch, a link preview or a search crawler. Does not allocate.
pub fn is_look_ahead(request: &Request<'_>) -> bool {
    let agent = LowercaseAgent::new(request.user_agent);
    request.method == Method::Head
        || request.prefetch
        || agent.is_preview()
        || CRAWLERS.iter().any(|name| agent.contains(name))
}

/// The start of a User-Agent, in lower case and on the stack.
pub(super) struct LowercaseAgent {
    bytes: [u8; USER_AGENT_MAX_BYTES],
    length: usize,
}

impl LowercaseAgent {
    pub fn new(user_agent: &[u8]) -> Self {
        let mut bytes = [0; USER_AGENT_MAX_BYTES];
        bytes.iter_mut().zip(user_agent).for_each(|(to, from)| *to = from.to_ascii_lowercase());
        Self { bytes, length: user_agent.len().min(USER_AGENT_MAX_BYTES) }
    }

    /// Returns true for a link preview. In a browser's agent, "preview" alone may mean a beta.
    pub fn is_preview(&self) -> bool {
        PREVIEW_AGENTS.iter().any(|name| self.contains(name))
            || (self.contains("preview") && !self.looks_like_browser())
    }

    pub fn looks_like_browser(&self) -> bool {
        // Crawlers add "compatible" to a browser's agent. Only two old browsers say it themselves.
        let imitates = (self.contains("compatible;") || self.contains("(compatible"))
            && !self.contains("msie ")
            && !self.contains("konqueror/");
        BROWSER_PREFIXES.iter().any(|prefix| self.bytes.starts_with(prefix.as_bytes()))
            && !imitates
            && !self.contains("powershell/")
    }

    pub fn contains(&self, word: &str) -> bool {
        memmem::find(&self.bytes[..self.length], word.as_bytes()).is_some()
    }
}
