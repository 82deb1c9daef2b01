//! What the stats routes and `shorthop stats` show.

use super::*;
use shorthop::analytics::{Analytics, AnalyticsConfig, Click, Interval, StatsQuery};

/// A MaxMind-format file that puts 192.0.0.0/2 in Norway and knows nothing else.
pub fn tiny_geoip() -> Vec<u8> {
    tiny_database("country")
}

fn tiny_database(key: &str) -> Vec<u8> {
    let text = |text: &str| [&[0x40 | text.len() as u8], text.as_bytes()].concat();
    let map = |entries: &[(&str, Vec<u8>)]| {
        let pairs = entries.iter().flat_map(|(key, value)| [text(key), value.clone()].concat());
        [0xe0 | entries.len() as u8].into_iter().chain(pairs).collect::<Vec<u8>>()
    };
    // Two nodes of two 24-bit records. The node count means "nothing", and 16 more the first datum.
    let tree = [0, 0, 2, 0, 0, 1, 0, 0, 2, 0, 0, 2 + 16];
    let datum = map(&[(key, map(&[("iso_code", text("NO"))]))]);
    let metadata = map(&[
        ("binary_format_major_version", vec![0xa1, 2]),
        ("binary_format_minor_version", vec![0xa0]),
        ("build_epoch", vec![0x01, 0x02, 1]),
        ("database_type", text("Test-Country")),
        ("description", map(&[("en", text("test"))])),
        ("ip_version", vec![0xa1, 4]),
        ("languages", vec![0x00, 0x04]),
        ("node_count", vec![0xc1, 2]),
        ("record_size", vec![0xa1, 24]),
    ]);
    [&tree[..], &[0; 16], &datum, b"\xab\xcd\xefMaxMind.com", &metadata].concat()
}

#[test]
fn clicks_are_split_by_kind_referrer_country_browser_system_and_device() {
    let geoip = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&geoip, tiny_geoip()).unwrap();
    let mut server = Server::with(&[
        "--workers",
        "2",
        "--trusted-proxy=127.0.0.1/32",
        "--country-header=CF-IPCountry",
        &format!("--geoip={}", geoip.path().display()),
    ]);
    create(&server, "a");
    let in_norway = ("X-Forwarded-For", "203.0.113.9");
    let from_news = ("Referer", "https://News.example/story?secret=1");
    visit(&server, "a", &[("User-Agent", FIREFOX), from_news, in_norway], 4);
    visit(&server, "a", &[("User-Agent", IPHONE), in_norway, ("CF-IPCountry", "de")], 2);
    visit(&server, "a", &[("User-Agent", IPHONE), ("Referer", "\"<i>")], 1);
    visit(&server, "a", &[("User-Agent", "curl/8.5.0"), from_news], 1);
    visit(&server, "a", &[("User-Agent", "Twitterbot/1.0")], 1);
    visit(&server, "a", &[("User-Agent", FIREFOX), ("Sec-Purpose", "prefetch")], 1);
    server.request("HEAD", "/a").send().expect(302);

    let stats = stats_with(&server, "/api/v1/links/a/stats", 10);
    assert_eq!((&stats["humans"], &stats["bots"]), (&json!(7), &json!(3)));
    assert_eq!(stats["referrers"], shares(&[("news.example", 4), ("(direct)", 2), ("(other)", 1)]));
    assert_eq!(stats["countries"], shares(&[("NO", 4), ("DE", 2), ("(unknown)", 1)]));
    assert_eq!(stats["browsers"], shares(&[("Firefox", 4), ("Safari", 3)]));
    assert_eq!(stats["systems"], shares(&[("Linux", 4), ("iOS", 3)]));
    assert_eq!(stats["devices"], shares(&[("desktop", 4), ("mobile", 3)]));

    let report = server.cli(&["stats", "a", "--tz", "Asia/Tokyo"]).expect(0).stdout;
    for part in ["Clicks: 10", "█████", "░░░", "news.example  4   57%", "Asia/Tokyo"]
    {
        assert!(report.contains(part), "{part} in {report}");
    }
    assert!(server.cli(&["stats", "--interval", "hour"]).expect(0).stdout.contains("Top links"));
    assert_eq!(server.cli(&["stats", "--json"]).expect(0).json()["top_links"][0]["code"], "a");

    server.stop();
    let file = std::fs::read(server.data().join("analytics/rollups.sqlite")).unwrap();
    for private in [&b"203.0.113"[..], &[203, 0, 113], b"secret", b"Gecko"] {
        assert!(memchr::memmem::find(&file, private).is_none());
    }
}

#[test]
fn a_link_with_a_password_keeps_the_page_that_sent_the_visitor() {
    let server = Server::start();
    server.create(json!({"url": "https://example.com/", "alias": "a", "password": "pw"}));
    let own_page = format!("http://{}/a", server.address);
    let post = |body: String| {
        let request = server.request("POST", "/a").header("User-Agent", FIREFOX);
        request.header("Referer", &own_page).body(body).send()
    };
    let field = |page: String| {
        let (_, rest) =
            page.split_once("name=shorthop-referrer value=\"").expect("the hidden field");
        rest.split('"').next().unwrap().to_owned()
    };
    let page = server.request("GET", "/a").header("Referer", "https://news.example/\"><i>").send();
    let again = post(format!("password=no&shorthop-referrer={}", field(page.expect(200).text())));
    post(format!("password=pw&shorthop-referrer={}", field(again.expect(403).text()))).expect(303);
    post("password=pw".into()).expect(303);
    let referrers = &stats_with(&server, "/api/v1/links/a/stats", 2)["referrers"];
    assert_eq!(*referrers, shares(&[("(direct)", 1), ("news.example", 1)]));
}

#[test]
fn a_country_header_from_an_untrusted_peer_is_ignored() {
    let server = Server::with(&["--trusted-proxy=192.0.2.1/32", "--country-header=CF-IPCountry"]);
    create(&server, "a");
    visit(&server, "a", &[("User-Agent", FIREFOX), ("CF-IPCountry", "DE")], 1);
    assert_eq!(stats_with(&server, "/api/v1/stats", 1)["countries"], shares(&[("(unknown)", 1)]));
}

#[test]
fn an_owner_sees_only_its_own_links_and_clicks() {
    let server = Server::start();
    let key = server.create_key("shop", "writer");
    let as_shop = |method, path| server.request(method, path).key(&key);
    for alias in ["small", "large"] {
        let link = json!({"url": "https://example.com/", "alias": alias});
        as_shop("POST", "/api/v1/links").json(&link).send().expect(201);
    }
    create(&server, "admins");
    [("small", 1), ("large", 2), ("admins", 4)]
        .iter()
        .for_each(|(code, n)| click(&server, code, *n));

    let top = |stats: &Value| -> Value {
        let links = stats["top_links"].as_array().unwrap();
        links.iter().map(|link| json!([link["code"], link["clicks"]])).collect()
    };
    let all = stats_with(&server, "/api/v1/stats", 7);
    assert_eq!(top(&all), json!([["admins", 4], ["large", 2], ["small", 1]]));
    let own = as_shop("GET", "/api/v1/stats").send().expect(200).json();
    assert_eq!((&own["clicks"], top(&own)), (&json!(3), json!([["large", 2], ["small", 1]])));
    assert_eq!(get(&server, "/api/v1/stats?owner=shop")["clicks"], 3);
    assert_eq!(get(&server, "/api/v1/stats?owner=nobody")["clicks"], 0);
    as_shop("GET", "/api/v1/links/admins/stats").send().expect(404);
    as_shop("GET", "/api/v1/stats?owner=admin").send().expect(403);
    server.request("GET", "/api/v1/stats").send().expect(401);
}

#[test]
fn spans_are_read_in_the_time_zone_and_wrong_ones_name_their_field() {
    let server = Server::start();
    let day = "/api/v1/stats?from=2026-03-29&to=2026-03-29&interval=hour&tz=Europe/Paris";
    let series = get(&server, day)["series"].as_array().unwrap().clone();
    assert_eq!(series.len(), 23, "clocks go forward that day");
    assert_eq!(series[0], json!({"at": "2026-03-29T00:00:00+01:00", "humans": 0, "bots": 0}));
    let offset =
        get(&server, "/api/v1/stats?from=2026-03-02T01:00:00+02:00&to=2026-03-03T00:00:00Z");
    assert_eq!(offset["series"][0]["at"], "2026-03-01T00:00:00Z");

    for (query, field) in [
        ("tz=Mars/Olympus", "tz"),
        ("interval=week", "interval"),
        ("from=yesterday", "from"),
        ("to=2026-02-30", "to"),
        ("from=2026-03-05&to=2026-03-01", "from"),
        ("from=2000-01-01&interval=hour", "10000 points"),
        ("from=9999-12-30T00:00:00Z&to=9999-12-30T22:00:00Z", "out of range"),
    ] {
        let detail =
            server.admin("GET", &format!("/api/v1/stats?{query}")).send().expect(400).detail();
        assert!(detail.contains(field), "{query}: {detail}");
    }
}

#[test]
fn the_hourly_chart_covers_the_one_day_before_its_end() {
    let server = Server::start();
    for to in ["2026-03-01", "2026-03-02T00:00:00Z"] {
        let args = ["stats", "--interval=hour", "--tz=UTC", "--json", "--to", to];
        let stats = server.cli(&args).expect(0).json();
        assert_eq!(stats["series"].as_array().unwrap().len(), 24, "{to}");
        assert_eq!(stats["series"][0]["at"], "2026-03-01T00:00:00Z");
    }
}

#[test]
fn a_click_falls_on_its_local_day_and_old_days_expire() {
    let folder = tempfile::tempdir().unwrap();
    let start = |retention_days| {
        let config = AnalyticsConfig { retention_days, ..AnalyticsConfig::new(folder.path()) };
        Analytics::start(config, std::sync::Arc::new(OneOwner)).unwrap()
    };
    let days = |analytics: &Analytics, zone| {
        analytics.wait_until_idle();
        let (from, to) = (1_704_067_200, 1_704_240_000);
        let zone = jiff::tz::TimeZone::get(zone).unwrap();
        let report = analytics.report(&StatsQuery { from, to, interval: Interval::Day, zone });
        let series = report.unwrap().of_owner(None).unwrap().series;
        series.iter().map(|point| point.bots).collect::<Vec<_>>()
    };
    let analytics = start(None);
    let mut producer = analytics.producer();
    // 18:15 UTC on the first of January 2024 is midnight in Nepal.
    for time in [1_704_132_899, 1_704_132_900, 1_704_132_901] {
        producer.record(&Click { link: 7, time, ..Click::default() });
    }
    assert_eq!(days(&analytics, "UTC"), [3, 0]);
    assert_eq!(days(&analytics, "Asia/Kathmandu"), [1, 2, 0]);
    analytics.stop();

    let analytics = start(Some(30));
    assert_eq!(days(&analytics, "UTC"), [0, 0]);
    analytics.stop();
}

#[test]
fn with_analytics_off_totals_are_still_counted() {
    let server = Server::with(&["--analytics", "off"]);
    create(&server, "a");
    click(&server, "a", 3);
    wait_until("the total", || get(&server, "/api/v1/links/a")["clicks"] == 3);
    let detail = server.admin("GET", "/api/v1/links/a/stats").send().expect(404).detail();
    assert!(detail.contains("--analytics off"));
    assert!(!server.data().join("analytics").exists());
}

#[test]
fn wrong_settings_stop_the_start_and_name_themselves() {
    let asn = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&asn, tiny_database("autonomous_system")).unwrap();
    for args in [
        &["--geoip", BINARY][..],
        &["--clickhouse", "tcp://user:hunter2@127.0.0.1:9000"],
        &["--geoip", asn.path().to_str().unwrap()],
        &["--events-file", "/no/such/folder/clicks.log"],
        &["--events-webhook", "ftp://user:hunter2@127.0.0.1/"],
        &["--events-webhook", "http://127.0.0.1:1/", "--analytics", "off"],
        &["--events-webhook-secret", "hunter2!", "--events-webhook", "http://127.0.0.1:1/"],
        &["--events-webhook-secret", "whsec_hunter20"],
        &["--spool-size", "12"],
        &["--analytics-retention", "0d"],
        &["--country-header", "CF-IPCountry"],
        &["--kafka", "127.0.0.1:1", "--analytics", "off"],
    ] {
        let stderr = start_failure(Server::builder().args(args).prepare()).expect(2).stderr;
        assert!(stderr.contains(args[0]) && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[cfg(not(feature = "kafka"))]
#[test]
fn a_build_without_kafka_says_how_to_get_it() {
    let server = Server::builder().args(&["--kafka", "127.0.0.1:1"]).prepare();
    assert!(start_failure(server).expect(2).stderr.contains("--features kafka"));
}
