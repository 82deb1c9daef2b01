//! Mistakes that other shorteners have made, one test each.

use super::*;

#[track_caller]
fn assert_served_as(target: &str, location: &str) {
    let server = Server::with(&["--allow-scheme", "tel"]);
    link(&server, "c", json!({"url": target}));
    assert_eq!(server.get("/c").expect(302).location(), Some(location));
}

#[test]
fn an_escape_is_not_encoded_twice() {
    assert_served_as("https://example.com/a%20b/", "https://example.com/a%20b/");
}

#[test]
fn an_escape_is_not_decoded() {
    assert_served_as("https://example.com/?k=ab%2fcd%2bef", "https://example.com/?k=ab%2fcd%2bef");
}

#[test]
fn a_parameter_without_a_value_is_kept() {
    assert_served_as("https://example.com/?flag#top", "https://example.com/?flag#top");
}

#[test]
fn a_unicode_host_becomes_punycode() {
    assert_served_as("https://bücher.example/", "https://xn--bcher-kva.example/");
}

#[test]
fn a_target_of_twenty_thousand_characters_is_served() {
    let target = format!("{TARGET:x<20000}");
    assert_served_as(&target, &target);
}

#[test]
fn an_allowed_scheme_needs_no_host() {
    assert_served_as("tel:+15555550100", "tel:+15555550100");
}

#[test]
fn forwarding_no_query_adds_no_question_mark() {
    let server = Server::start();
    link(&server, "c", json!({"forward_query": true}));
    assert_eq!([leads(&server, "/c"), leads(&server, "/c?")], [TARGET, TARGET]);
}

#[test]
fn a_tracking_parameter_does_not_hide_the_link() {
    let server = Server::start();
    link(&server, "c", json!({}));
    assert_eq!(leads(&server, "/c?fbclid=x"), TARGET);
}

#[test]
fn a_trailing_slash_finds_the_link_beside_a_deeper_one() {
    let server = Server::start();
    link(&server, "a", json!({}));
    link(&server, "a/b", json!({"url": "https://example.com/b"}));
    assert_eq!([leads(&server, "/a/"), leads(&server, "/a/b")], [TARGET, "https://example.com/b"]);
}

#[test]
fn an_alias_keeps_its_case() {
    let server = Server::start();
    assert_eq!(link(&server, "MyLink", json!({}))["code"], "MyLink");
    assert_eq!([leads(&server, "/MyLink"), leads(&server, "/mylink")], [TARGET, ""]);
}

#[test]
fn an_unreachable_alias_is_refused() {
    let server = Server::start();
    for alias in ["/", "a?b=1"] {
        refused(post(&server, &server.key, json!({"url": TARGET, "alias": alias})), 400, "alias");
    }
}

#[test]
fn of_two_creates_of_one_alias_one_wins() {
    let server = Server::with(&["--workers", "2"]);
    let mut replies =
        at_once(2, |_| post(&server, &server.key, json!({"url": TARGET, "alias": "c"})).status);
    replies.sort_unstable();
    assert_eq!(replies, [201, 409]);
}

#[test]
fn parallel_visits_to_one_link_are_all_counted() {
    let server = Server::with(&["--workers", "3"]);
    link(&server, "c", json!({}));
    at_once(12, |_| {
        let mut connection = server.connect();
        connection.write(server.request("GET", "/c").to_bytes().repeat(250)).unwrap();
        (0..250).for_each(|_| assert_eq!(connection.read_reply().unwrap().status, 302));
    });
    await_clicks(&server, "c", 3000);
}

#[test]
fn a_preview_does_not_spend_a_one_time_link() {
    let server = Server::start();
    link(&server, "c", json!({"max_clicks": 1}));
    let visit = |method, header, value| server.request(method, "/c").header(header, value);
    let mut connection = server.connect();
    connection.write(visit("HEAD", "User-Agent", "curl/8").to_bytes()).unwrap();
    let previews = [
        connection.read_head().unwrap(),
        visit("GET", "User-Agent", "Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)")
            .send(),
        visit("GET", "User-Agent", "WhatsApp/2.23.20.0").send(),
        visit("GET", "Sec-Purpose", "prefetch;prerender").send(),
    ];
    for preview in previews {
        assert_eq!((preview.status, preview.location()), (200, None));
        assert!(!preview.text().contains("example.com"));
    }
    let person =
        visit("GET", "User-Agent", "Mozilla/5.0 (Linux; Android 12; CUBOT P60) Chrome/120.0");
    assert_eq!(person.send().location(), Some(TARGET));
    person.send().expect(404);
}

#[test]
fn an_expiry_keeps_its_offset() {
    let server = Server::start();
    let made = link(&server, "c", json!({"expires_at": "2030-01-01T12:00:00+03:00"}));
    assert_eq!(made["expires_at"], "2030-01-01T09:00:00Z");
}

#[test]
fn a_browser_is_not_told_to_keep_an_old_target() {
    let server = Server::start();
    link(&server, "c", json!({}));
    assert_eq!(server.get("/c").expect(302).header("cache-control"), Some("no-store"));
    patch(&server, "c", json!({"url": "https://example.org/"})).expect(200);
    assert_eq!(leads(&server, "/c"), "https://example.org/");
}

#[test]
fn a_direct_client_cannot_choose_its_address() {
    let server = Server::with(&["--anonymous", "--anonymous-rate", "1"]);
    let create = |address| {
        server
            .request("POST", LINKS)
            .header("X-Forwarded-For", address)
            .json(&json!({"url": TARGET}))
    };
    create("192.0.2.1").send().expect(201);
    create("192.0.2.2").send().expect(429);
}

#[test]
fn an_edit_cannot_close_a_loop() {
    let server = Server::start();
    link(&server, "b", json!({}));
    link(&server, "a", json!({"url": format!("{}/b", server.url())}));
    refused(patch(&server, "b", json!({"url": format!("{}/a", server.url())})), 400, "loop");
}

#[test]
fn markup_in_a_link_reaches_no_page() {
    let server = Server::start();
    let (markup, url) = ("\"<i>", "https://example.com/\"<i>");
    link(&server, markup, json!({"url": url, "title": markup, "max_clicks": 1}));
    let shown = server.admin("GET", &format!("{LINKS}/%22%3Ci%3E")).send().expect(200);
    assert_eq!(shown.header("content-type"), Some("application/json"));
    assert_eq!(shown.header("x-content-type-options"), Some("nosniff"));
    assert_eq!([&shown.json()["title"], &shown.json()["url"]], [markup, url]);
    for (path, status) in [("/%22%3Ci%3E", 200), ("/no%22%3Ci%3E", 404)] {
        let page =
            server.request("GET", path).header("Referer", url).header("Purpose", "prefetch").send();
        assert!(!page.expect(status).text().contains("<i>"));
    }
}
