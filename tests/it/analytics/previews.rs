//! Analytics and one-time links agree on what a link preview is.

use shorthop::visitor::{AgentClassifier, AgentKind};

use super::*;

const PREVIEWS: [&str; 8] = [
    "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)",
    "Synapse (bot; +https://github.com/matrix-org/synapse)",
    "Mattermost-Bot/1.1",
    "Mozilla/5.0 (compatible; vkShare; +http://vk.com/dev/Share)",
    "Mozilla/5.0 (X11; Linux x86_64) Chrome/56.0 Safari/537.36 Google-PageRenderer Google",
    "Mozilla/5.0 (X11; Linux x86_64; Google Web Preview) Chrome/27.0 Safari/537.36",
    "Mozilla/5.0 (compatible; Unlisted Previewer 2)",
    "unlisted-preview-fetcher",
];
const CRAWLERS: [&str; 4] = [
    "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)",
    "Mozilla/5.0 (Macintosh) Safari/605.1.15 (Applebot/0.1; +http://www.apple.com/go/applebot)",
    "meta-externalagent/1.1",
];
const PEOPLE: [&str; 4] = [
    FIREFOX,
    IPHONE,
    "Mozilla/5.0 (Linux; Android 12; CUBOT P60) Chrome/120.0 Mobile Safari/537.36",
    "Mozilla/5.0 (Linux; Android 16 Developer Preview; Pixel 9) Chrome/131.0 Mobile Safari/537.36",
];

#[test]
fn previews_and_crawlers_keep_their_kind_and_only_people_spend_a_visit() {
    let server = Server::start();
    server.create(json!({"url": "https://example.com/", "alias": "a", "max_clicks": PEOPLE.len()}));
    let mut classifier = AgentClassifier::default();
    for (agents, kind, status) in [
        (&PREVIEWS[..], AgentKind::Preview, 200),
        (&CRAWLERS, AgentKind::Bot, 200),
        (&PEOPLE, AgentKind::Human, 302),
    ] {
        for agent in agents {
            let reply = server.request("GET", "/a").header("User-Agent", agent).send();
            let found = classifier.classify(agent.as_bytes()).kind;
            assert_eq!((found, reply.status), (kind, status), "{agent}");
        }
    }
    server.request("GET", "/a").header("User-Agent", FIREFOX).send().expect(404);
}
