//! Tells a person's visit from a machine's look ahead, which must not spend a `max_clicks` link.

use crate::http::{Method, Request};

/// Programs that fetch a link to show a card for it, in lower case. A general pattern such as
/// "bot" would also shut out people, as it occurs in the names of phones.
const PREVIEW_AGENTS: &[&str] = &[
    "applebot",
    "bingbot",
    "bingpreview",
    "cardyb",
    "discordbot",
    "embedly",
    "facebookexternalhit",
    "facebot",
    "google-pagerenderer",
    "googlebot",
    "googlemessages",
    "iframely",
    "kakaotalk-scrap",
    "line-poker",
    "linkedinbot",
    "mastodon/",
    "mattermost-bot",
    "meta-externalagent",
    "meta-externalfetcher",
    "microsoftpreview",
    "pinterestbot",
    "redditbot",
    "skypeuripreview",
    "slack-imgproxy",
    "slackbot",
    "snap url preview",
    "synapse (bot",
    "telegrambot",
    "twitterbot",
    "viberbot",
    "vkshare",
    "whatsapp/",
    "zulipurlpreview",
];

pub fn is_look_ahead(request: &Request<'_>) -> bool {
    request.method == Method::Head
        || request.prefetch
        || PREVIEW_AGENTS.iter().any(|name| contains(request.user_agent, name))
}

fn contains(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|window| window.eq_ignore_ascii_case(word.as_bytes()))
}
