//! Rules on a link, the statuses 303 and 410, and the other settings that choose a target.

use super::*;

const IPHONE: &str =
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Version/17.5 Safari/604.1";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";
const BEHIND_PROXY: [&str; 2] = ["--trusted-proxy=127.0.0.1", "--country-header=CF-IPCountry"];

fn rule(conditions: Value, page: &str) -> Value {
    json!({"if": conditions, "url": format!("{TARGET}{page}")})
}

/// The target's path for a visitor with these headers.
fn page(server: &Server, path: &str, headers: &[(&str, &str)]) -> String {
    let request = headers
        .iter()
        .fold(server.request("GET", path), |it, (name, value)| it.header(name, value));
    request.send().location().unwrap().strip_prefix(TARGET).unwrap().to_owned()
}

#[test]
fn the_first_rule_whose_conditions_all_hold_wins() {
    let mut server = Server::with(&BEHIND_PROXY);
    let rules = json!([
        rule(json!({"before": rfc3339(now() - 60)}), "past"),
        rule(json!({"after": rfc3339(now() + 3600)}), "future"),
        rule(json!({"device": ["android", "ios"], "country": ["NO", "SE"]}), "nordic"),
        rule(json!({"device": ["mobile"], "after": rfc3339(now() - 60)}), "mobile"),
        rule(json!({"browser": ["Edge", "Firefox"]}), "firefox"),
        rule(json!({"network": ["192.0.2.0/24", "2001:db8::/32"]}), "office"),
        rule(json!({"language": ["de", "pt-BR"]}), "language"),
        rule(json!({"query": {"a b": "x/y", "ref": true}}), "query"),
    ]);
    assert_eq!(link(&server, "a", json!({"rules": rules}))["rules"], rules);
    server.restart();
    for (path, headers, expected) in [
        ("/a", &[][..], ""),
        ("/a", &[("User-Agent", IPHONE), ("CF-IPCountry", "se")], "nordic"),
        ("/a", &[("User-Agent", IPHONE), ("CF-IPCountry", "DK")], "mobile"),
        ("/a", &[("User-Agent", FIREFOX), ("CF-IPCountry", "NO")], "firefox"),
        ("/a", &[("X-Forwarded-For", "192.0.2.7")], "office"),
        ("/a", &[("X-Forwarded-For", "2001:db8::7")], "office"),
        ("/a", &[("X-Forwarded-For", "192.0.3.7")], ""),
        ("/a", &[("Accept-Language", "en;q=0.5, DE-at")], "language"),
        ("/a", &[("Accept-Language", "en, de;q=0.9")], ""),
        ("/a", &[("Accept-Language", "pt")], ""),
        ("/a", &[("Accept-Language", "den")], ""),
        ("/a?x&ref&a+b=x%2Fy", &[], "query"),
        ("/a?a+b=x%2Fy", &[], ""),
    ] {
        assert_eq!(page(&server, path, headers), expected, "{path} {headers:?}");
    }
    await_clicks(&server, "a", 13);
    assert_eq!(patch(&server, "a", json!({"rules": null})).json()["rules"], json!([]));
}

#[test]
fn countries_come_from_geoip_without_analytics_and_never_from_a_stranger() {
    let geoip = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&geoip, crate::analytics::stats::tiny_geoip()).unwrap();
    let fields = json!({"url": TARGET, "rules": [rule(json!({"country": ["no"]}), "no")]});
    let mut server = Server::start();
    refused(post(&server, &server.key, fields.clone()), 400, "--geoip or --country-header");

    let geoip = format!("--geoip={}", geoip.path().display());
    server.restart_with(&["--analytics=off", "--trusted-proxy=127.0.0.1", &geoip]);
    link(&server, "a", fields);
    assert_eq!(page(&server, "/a", &[("X-Forwarded-For", "192.0.2.1")]), "no");
    assert_eq!(page(&server, "/a", &[]), "");
    server.restart_with(&["--trusted-proxy=192.0.2.1", "--country-header=CF-IPCountry"]);
    assert_eq!(page(&server, "/a", &[("CF-IPCountry", "NO")]), "");
}

#[test]
fn a_split_follows_its_weights_and_is_never_cached() {
    let server = Server::start();
    let split = [("a", 3), ("b", 1)]
        .map(|(page, weight)| json!({"url": format!("{TARGET}{page}"), "weight": weight}));
    let fields =
        json!({"rules": [{"split": split}], "redirect_status": 301, "forward_query": true});
    assert_eq!(link(&server, "s", fields)["rules"][0]["split"], json!(split));
    assert_eq!(server.get("/s").expect(301).header("cache-control"), Some("no-store"));
    let pages: Vec<_> = (0..800).map(|_| page(&server, "/s?q", &[])).collect();
    let share = |name| pages.iter().filter(|page| *page == name).count();
    // Eight standard deviations either way.
    assert!((500..700).contains(&share("a?q")) && share("a?q") + share("b?q") == 800);
}

#[test]
fn a_rules_target_is_checked_and_guarded_as_the_links_own_is() {
    let list = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&list, "bad.example").unwrap();
    let blocklist = format!("--blocklist={}", list.path().display());
    let server = Server::with(&[BASE_URL[0], BASE_URL[1], "--anonymous", &blocklist]);
    let create = |rules: Value| {
        post(&server, &server.key, json!({"url": TARGET, "alias": "a", "rules": rules}))
    };
    for (rule, cause) in [
        (json!({"url": "javascript:1"}), "rule 1: url has the scheme"),
        (json!({"split": [{"url": TARGET}, {"url": "https://bad.example/"}]}), "blocklist"),
        (
            json!({"if": {"device": ["ios"]}, "url": "https://sho.example/a"}),
            "rules: makes a redirect loop",
        ),
        (json!({"split": [{"url": TARGET, "weight": 0}]}), "weight"),
        (json!({"split": []}), "1 to 64"),
        (json!({"if": {}}), "either url or split"),
        (rule(json!({"device": ["phone"]}), ""), "not one of ios"),
        (rule(json!({"device": []}), ""), "empty list"),
        (rule(json!({"network": ["10.0.0.0/33"]}), ""), "not a network"),
        (rule(json!({"language": ["de_AT"]}), ""), "language tag"),
        (rule(json!({"query": {"a": 1}}), ""), "a text, or true"),
        (rule(json!({"weather": ["rain"]}), ""), "unknown field"),
        (rule(json!({}), &"a".repeat(25_000)), "too long"),
    ] {
        refused(create(json!([rule])), 400, cause);
    }
    refused(create(json!(vec![json!({"url": TARGET}); 65])), 400, "too many");
    let keyless = json!({"url": TARGET, "rules": [{"url": TARGET}]});
    refused(server.request("POST", LINKS).json(&keyless).send(), 403, "rules");

    // This one ends, as the second visit lacks the parameter.
    create(json!([{"if": {"query": {"old": true}}, "url": "https://sho.example/a"}])).expect(201);
    link(&server, "b", json!({"rules": [{"url": "https://late.example/"}], "password": "pw"}));
    let unlock = || server.request("POST", "/b").body("password=pw").send();
    assert_eq!(unlock().location(), Some("https://late.example/"));
    assert_eq!(
        server.admin("GET", &format!("{LINKS}?q=late")).send().json()["links"][0]["code"],
        "b"
    );
    std::fs::write(&list, "late.example").unwrap();
    server.signal(rustix::process::Signal::HUP);
    wait_until("the reload", || read(&server, "b")["on_blocklist"] == true);
    unlock().expect(404);
}

#[test]
fn a_maze_of_rules_is_followed_within_a_budget() {
    let server = Server::with(&BASE_URL);
    let made = (0..12).map(|level| {
        let next = |branch| json!({"url": format!("https://sho.example/m{}/{branch}", level - 1)});
        let split: Vec<_> = (0..20).map(next).collect();
        let fields = json!({"alias": format!("m{level}"), "url": TARGET, "forward_path": true, "rules": [{"split": split}]});
        post(&server, &server.key, fields)
    });
    refused(
        made.into_iter().find(|reply| reply.status != 201).unwrap(),
        400,
        "too many of this server's rules",
    );
}

#[test]
fn a_link_can_be_gone_or_see_other() {
    let server = Server::start();
    assert_eq!(server.create(json!({"alias": "old", "redirect_status": 410}))["url"], Value::Null);
    assert_eq!(server.get("/old").expect(410).location(), None);
    await_clicks(&server, "old", 1);
    refused(patch(&server, "old", json!({"redirect_status": 303})), 400, "url: is required");
    refused(patch(&server, "old", json!({"rules": [{"url": TARGET}]})), 400, "410");
    patch(&server, "old", json!({"redirect_status": 303, "url": TARGET})).expect(200);
    assert_eq!(server.get("/old").expect(303).location(), Some(TARGET));
    patch(&server, "old", json!({"redirect_status": 410})).expect(200);
    assert_eq!(server.get("/old").expect(410).location(), None);
}

#[test]
fn query_merge_and_exact_path_shape_the_target() {
    let server = Server::start();
    link(&server, "q", json!({"url": format!("{TARGET}?a=1&b=1"), "forward_query": true}));
    for (merge, query) in [("append", "a=1&b=1&a=2"), ("visitor", "b=1&a=2"), ("target", "a=1&b=1")]
    {
        patch(&server, "q", json!({"query_merge": merge})).expect(200);
        assert_eq!(page(&server, "/q?a=2", &[]), format!("?{query}"));
    }
    link(&server, "e", json!({"url": format!("{TARGET}new"), "exact_path": true}));
    assert_eq!([leads(&server, "/e/"), leads(&server, "/e.")], ["", ""]);
    patch(&server, "e", json!({"forward_path": true})).expect(200);
    assert_eq!(
        ["/e", "/e/", "/e/a/"].map(|path| page(&server, path, &[])),
        ["new", "new/", "new/a/"]
    );
}

#[test]
fn a_generated_code_has_the_length_asked_for() {
    let server = Server::start();
    let code = |mut fields: Value| {
        fields["url"] = json!(TARGET);
        post(&server, &server.key, fields).json()["code"].as_str().unwrap().to_owned()
    };
    assert_eq!([7, 8, 22].map(|length| code(json!({"code_length": length})).len()), [7, 8, 22]);
    code(json!({}));
    assert_eq!(code(json!({"code_length": 16, "if_exists": "reuse"})).len(), 22);
    for fields in [
        json!({"code_length": 6}),
        json!({"code_length": 23}),
        json!({"code_length": 9, "alias": "a"}),
    ] {
        let mut fields = fields;
        fields["url"] = json!(TARGET);
        refused(post(&server, &server.key, fields), 400, "code_length");
    }

    let keyed = |key: &str| code(json!({"import_key": key}));
    let first = keyed("row 1");
    assert!(keyed("row 1") == first && keyed("row 2") != first);
    let others = post(
        &server,
        &server.create_key("bob", "writer"),
        json!({"url": TARGET, "import_key": "row 1"}),
    );
    assert_ne!(others.expect(201).json()["code"], first);
    server.admin("DELETE", &format!("{LINKS}/{first}")).send().expect(204);
    let second = keyed("row 1");
    assert!(second != first && keyed("row 1") == second);
}

#[test]
fn a_loop_that_needs_the_links_own_query_is_refused() {
    let server = Server::with(&BASE_URL);
    let back = json!([{"if": {"query": {"x": true}}, "url": "https://sho.example/r"}]);
    for mut fields in [
        json!({"alias": "q?x=1", "match_query": true, "url": "https://sho.example/q"}),
        json!({"alias": "r", "url": TARGET, "rules": back}),
    ] {
        fields["forward_query"] = true.into();
        refused(post(&server, &server.key, fields.clone()), 400, "loop");
        fields["forward_query"] = false.into();
        post(&server, &server.key, fields).expect(201);
    }
}

#[test]
fn all_rules_together_look_for_a_limited_number_of_parameters() {
    let server = Server::start();
    let query = serde_json::Map::from_iter((0..16).map(|at| (format!("p{at}"), true.into())));
    let with =
        |count| json!({"url": TARGET, "rules": vec![rule(json!({"query": query}), "a"); count]});
    post(&server, &server.key, with(8)).expect(201);
    refused(post(&server, &server.key, with(9)), 400, "too many parameters");
}
