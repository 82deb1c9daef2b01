//! Stats by tag, domain and target; the lists of tags and of misses; and CSV.

use super::*;

fn patch(server: &Server, code: &str, fields: Value) {
    server.admin("PATCH", &format!("/api/v1/links/{code}")).json(&fields).send().expect(200);
}

fn top(stats: &Value) -> Value {
    stats["top_links"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["code"], it["clicks"]]))
        .collect()
}

/// The links `a`, `b` and `c` have 1, 2 and 4 clicks. `b` is the shop's, and `c` is on `go.test`.
fn campaign() -> (Server, String) {
    let server = Server::start();
    let shop = server.create_key("shop", "reader");
    server.admin("PUT", "/api/v1/domains/go.test").json(&json!({})).send();
    let url = "https://example.com/";
    server.create(json!({"url": url, "alias": "a", "tags": ["spring", "=print"], "clicks": 100}));
    server.create(json!({"url": url, "alias": "b", "tags": ["spring"], "owner": "shop"}));
    server.create(json!({"url": url, "alias": "c", "tags": ["=print"], "domain": "go.test"}));
    click(&server, "a", 1);
    click(&server, "b", 2);
    visit(&server, "c", &[("User-Agent", IPHONE), ("Host", "go.test")], 4);
    stats_with(&server, "/api/v1/stats", 7);
    (server, shop)
}

#[test]
fn stats_cover_the_links_that_have_a_tag_now_or_are_on_a_domain() {
    let (server, shop) = campaign();
    let spring = get(&server, "/api/v1/stats?tag=spring");
    assert_eq!((&spring["clicks"], top(&spring)), (&json!(3), json!([["b", 2], ["a", 1]])));
    assert_eq!(spring["browsers"], shares(&[("Firefox", 3)]));
    let clicks = |query: &str| get(&server, &format!("/api/v1/stats?{query}"))["clicks"].clone();
    assert_eq!(clicks("domain=go.test"), 4);
    assert_eq!(clicks("domain=127.0.0.1&tag=%3Dprint"), 1);
    assert_eq!(clicks("tag=spring&owner=shop"), 2);
    assert_eq!(clicks("tag=nothing"), 0);
    assert_eq!(clicks("tag=spring&to=2020-01-01"), 0);
    server.admin("GET", "/api/v1/stats?domain=unknown.test").send().expect(400);
    let own = server.request("GET", "/api/v1/stats?tag=spring").key(&shop).send().expect(200);
    assert_eq!(top(&own.json()), json!([["b", 2]]));

    patch(&server, "c?domain=go.test", json!({"tags": ["spring"]}));
    patch(&server, "a", json!({"tags": []}));
    server.admin("DELETE", "/api/v1/links/b?trash=true").send().expect(204);
    assert_eq!((clicks("tag=spring"), clicks("domain=127.0.0.1")), (json!(4), json!(3)));
    let report = server.cli(&["stats", "--tag=spring", "--domain=go.test"]).expect(0).stdout;
    assert!(report.contains("Clicks: 4"), "{report}");
}

#[test]
fn tags_are_listed_with_their_links_and_clicks() {
    let (server, shop) = campaign();
    let tags = [("=print", 2, 105), ("spring", 2, 103)]
        .map(|(name, links, clicks)| json!({"name": name, "links": links, "clicks": clicks}));
    assert_eq!(get(&server, "/api/v1/tags"), json!({"tags": tags, "next_cursor": null}));
    assert_eq!(
        get(&server, "/api/v1/tags?limit=1"),
        json!({"tags": [tags[0]], "next_cursor": "=print"})
    );
    assert_eq!(get(&server, "/api/v1/tags?limit=1&cursor=%3Dprint")["tags"], json!([tags[1]]));
    assert_eq!(get(&server, "/api/v1/tags?domain=go.test")["tags"][0]["clicks"], 4);
    let own = server.request("GET", "/api/v1/tags").key(&shop).send().expect(200).json();
    assert_eq!(own["tags"], json!([{"name": "spring", "links": 1, "clicks": 2}]));

    let csv = "name,links,clicks\n\"'=print\",2,105\n\"spring\",2,103\n";
    assert_eq!(server.admin("GET", "/api/v1/tags?format=csv").send().expect(200).text(), csv);
    let page = server.admin("GET", "/api/v1/tags?format=csv&limit=1").send();
    assert_eq!(page.header("next-cursor"), Some("%3Dprint"));
    assert_eq!(server.cli(&["stats", "--tags", "--csv"]).expect(0).stdout, csv);
    assert!(server.cli(&["stats", "--tags"]).expect(0).stdout.contains("spring  2      103"));
}

#[test]
fn the_series_is_offered_as_csv() {
    let (server, _) = campaign();
    for (path, flag, clicks) in
        [("stats?tag=spring&", "--tag=spring", 3), ("links/b/stats?", "b", 2)]
    {
        let reply = server.admin("GET", &format!("/api/v1/{path}format=csv")).send().expect(200);
        assert_eq!(reply.header("content-type"), Some("text/csv; charset=utf-8"));
        let text = reply.text();
        assert!(text.starts_with("at,humans,bots\n"));
        let humans =
            text.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse::<u64>());
        assert_eq!(humans.map(Result::unwrap).sum::<u64>(), clicks);
        let printed = server.cli(&["stats", flag, "--csv", "--tz=UTC"]).expect(0).stdout;
        assert!(printed.contains(&format!("T00:00:00Z\",{clicks},0\n")), "{printed}");
    }
    assert!(
        server.admin("GET", "/api/v1/stats?format=xml").send().expect(400).detail().contains("csv")
    );
}

#[test]
fn a_link_takes_its_clicks_to_its_new_owner_even_while_analytics_is_off() {
    let (mut server, _) = campaign();
    patch(&server, "a", json!({"owner": "shop"}));
    let shop = stats_with(&server, "/api/v1/stats?owner=shop", 3);
    assert_eq!(top(&shop), json!([["b", 2], ["a", 1]]));
    assert_eq!(top(&stats_with(&server, "/api/v1/stats?owner=admin", 4)), json!([["c", 4]]));

    server.restart_with(&["--analytics", "off"]);
    patch(&server, "b", json!({"owner": "admin"}));
    server.restart_with(&[]);
    assert_eq!(top(&stats_with(&server, "/api/v1/stats?owner=shop", 1)), json!([["a", 1]]));
    assert_eq!(get(&server, "/api/v1/stats")["clicks"], 7);
}

#[test]
fn a_link_that_is_never_among_an_hours_leaders_is_still_the_top_link() {
    use shorthop::analytics::{Analytics, AnalyticsConfig, Click};
    let mut server = Server::start();
    let links = (0..2000).map(
        |n| json!({"url": "https://example.com/", "alias": format!("l{n}"), "owner": "owner"}),
    );
    server
        .admin("POST", "/api/v1/batch")
        .json(&json!({"links": links.collect::<Vec<_>>()}))
        .send()
        .expect(200);
    let cursor = get(&server, "/api/v1/links?limit=1")["next_cursor"].clone();
    let last: u64 = cursor.as_str().unwrap().parse().unwrap();
    server.stop();
    let analytics =
        Analytics::start(AnalyticsConfig::new(server.data()), std::sync::Arc::new(OneOwner))
            .unwrap();
    let mut producer = analytics.producer();
    for hour in 0..10 {
        let time = shorthop::sys::clock::unix_now() - hour * 3600;
        let crowd = (1..=300).map(|n| last - 1 - hour * 150 - n % 150);
        crowd
            .chain([last])
            .for_each(|link| producer.record(&Click { link, time, ..Click::default() }));
    }
    analytics.stop();
    server.launch();
    let stats = get(&server, "/api/v1/stats");
    assert_eq!((&top(&stats)[0], &stats["top_links_exact"]), (&json!(["l1999", 10]), &json!(true)));
}

#[test]
fn a_links_stats_count_the_people_sent_to_each_target() {
    let server = Server::start();
    let [own, ios, de] = ["own", "ios", "de"].map(|it| format!("https://example.com/{it}"));
    let rule = |condition: Value, url: &str| json!({"if": condition, "url": url});
    let for_german = rule(json!({"language": ["de"]}), &de);
    let rules = json!([rule(json!({"device": ["ios"]}), &ios), for_german]);
    server.create(json!({"url": own, "alias": "a", "rules": rules, "forward_query": true}));
    visit(&server, "a?from=mail", &[("User-Agent", IPHONE)], 3);
    click(&server, "a", 2);
    visit(&server, "a", &[("User-Agent", "curl/8.5.0")], 1);
    let targets = |clicks| stats_with(&server, "/api/v1/links/a/stats", clicks)["targets"].clone();
    assert_eq!(targets(6), shares(&[(&ios, 3), (&own, 2), (&de, 0)]));
    assert!(server.cli(&["stats", "a"]).expect(0).stdout.contains(&format!("{ios}  3   60%")));

    patch(&server, "a", json!({"rules": [for_german]}));
    assert_eq!(targets(6), shares(&[(&own, 2), (&de, 0), ("(other)", 3)]));
}

fn miss(server: &Server, host: &str, target: &str, times: usize) {
    let (mut connection, request) =
        (server.connect(), server.request("GET", target).header("Host", host));
    (0..times).for_each(|_| drop(connection.send(&request).unwrap()));
}

fn misses_are(server: &Server, query: &str, expected: Value) {
    wait_until(&format!("the misses {expected}"), || {
        let list = get(server, &format!("/api/v1/misses?{query}"));
        let rows = list["misses"].as_array().unwrap().iter();
        rows.map(|it| json!([it["domain"], it["path"], it["count"]])).collect::<Value>() == expected
    });
}

#[test]
fn misses_are_ranked_without_their_queries_and_outlast_a_restart() {
    let mut server = Server::start();
    let fallback = json!({"not_found_url": "https://example.com/"});
    server.admin("PUT", "/api/v1/domains/go.test").json(&fallback).send();
    create(&server, "a");
    click(&server, "a", 5);
    miss(&server, "go.test", "/old/page?token=hunter2", 3);
    miss(&server, "127.0.0.1", "/b", 2);
    server.restart();
    miss(&server, "go.test", "/old/page", 1);
    misses_are(&server, "", json!([["go.test", "/old/page", 4], ["127.0.0.1", "/b", 2]]));
    misses_are(&server, "domain=127.0.0.1", json!([["127.0.0.1", "/b", 2]]));
    misses_are(&server, "to=2020-01-01", json!([]));
    let csv = server.cli(&["stats", "--misses", "--csv"]).expect(0).stdout;
    assert!(csv.starts_with("domain,path,count,last_at\n\"go.test\",\"/old/page\",4,"), "{csv}");
    assert!(server.cli(&["stats", "--misses"]).expect(0).stdout.contains("/old/page"));
    server.stop();
    let file = std::fs::read(server.data().join(shorthop::analytics::ROLLUPS_FILE)).unwrap();
    assert!(memchr::memmem::find(&file, b"hunter2").is_none());
}

#[test]
fn a_flood_of_long_made_up_paths_takes_bounded_room_and_hides_no_real_miss() {
    let mut server = Server::start();
    miss(&server, "127.0.0.1", "/forgotten", 3);
    let mut connection = server.connect();
    for number in 0..12_000 {
        connection.send(&server.request("GET", &format!("/{number}{}", "x".repeat(2000)))).unwrap();
    }
    server.restart();
    misses_are(&server, "limit=1", json!([["127.0.0.1", "/forgotten", 3]]));
    assert!(
        server.data().join(shorthop::analytics::ROLLUPS_FILE).metadata().unwrap().len() < 5 << 20
    );
}

#[test]
fn a_pattern_that_sends_everything_to_one_page_hides_no_miss() {
    let server = Server::start();
    for (host, url) in
        [("home.test", "https://example.com/"), ("moved.test", "https://example.com/:splat")]
    {
        server.admin("PUT", &format!("/api/v1/domains/{host}")).json(&json!({})).send();
        let patterns =
            json!({"patterns": [{"path": "/known/*", "url": url}, {"path": "/*", "url": url}]});
        server
            .admin("PUT", &format!("/api/v1/domains/{host}/patterns"))
            .json(&patterns)
            .send()
            .expect(200);
        ["/known/page", "/forgotten"].iter().for_each(|path| miss(&server, host, path, 1));
    }
    miss(&server, "127.0.0.1", "/last", 2);
    misses_are(&server, "", json!([["127.0.0.1", "/last", 2], ["home.test", "/forgotten", 1]]));
}
