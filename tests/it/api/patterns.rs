//! A domain's patterns.

use super::*;

fn usual() -> Value {
    json!([
        {"path": "/blog/:year/:slug", "url": "https://example.com/posts/:slug", "redirect_status": 301},
        {"regex": "^/p/(\\d+)\\.html$", "url": "https://example.com/products/$1"},
        {"path": "/retired/*", "redirect_status": 410},
        {"path": "/*", "url": "https://www.example.com/:splat", "forward_query": true},
    ])
}

fn hits(server: &Server) -> Vec<u64> {
    let patterns = server.admin("GET", PATTERNS).send().expect(200).json()["patterns"].take();
    patterns.as_array().unwrap().iter().map(|it| it["hits"].as_u64().unwrap()).collect()
}

#[test]
fn patterns_answer_in_order_after_links_and_before_the_not_found_url() {
    let server = Server::with(&BASE_URL);
    put_patterns(&server, usual()).expect(200);
    link(&server, "blog/1/own", json!({}));
    link(&server, "off", json!({"active": false}));
    put_domain(&server, "sho.example", json!({"not_found_url": "https://example.com/404"}))
        .expect(200);
    for (path, status, location) in [
        ("/blog/2024/caf%C3%A9?x", 301, Some("https://example.com/posts/caf%C3%A9")),
        ("/blog/1/own", 302, Some(TARGET)),
        ("/p/12.html", 302, Some("https://example.com/products/12")),
        ("/retired", 410, None),
        ("/off", 302, Some("https://example.com/404")),
        ("//a/b/?c=d", 302, Some("https://www.example.com//a/b/?c=d")),
        ("/", 302, Some("https://www.example.com/")),
        ("/favicon.ico", 302, Some("https://www.example.com/favicon.ico")),
        ("/-/healthy", 200, None),
    ] {
        assert_eq!(server.get(path).expect(status).location(), location, "{path}");
    }
    server.request("POST", "/p/1.html").send().expect(405);
    server
        .admin("PATCH", "/api/v1/domains/sho.example")
        .json(&json!({"root_url": TARGET}))
        .send()
        .expect(200);
    assert_eq!(leads(&server, "/"), TARGET);
    put_patterns(&server, json!([])).expect(200);
    assert_eq!(leads(&server, "/p/12.html"), "https://example.com/404");
}

#[test]
fn hits_outlive_a_new_order_a_compaction_and_a_restart() {
    let mut server = Server::with(&BASE_URL);
    put_patterns(&server, usual()).expect(200);
    assert_eq!(
        ["/p/1.html", "/p/2.html", "/retired/a"].map(|path| server.get(path).status),
        [302, 302, 410]
    );
    server.request("HEAD", "/p/1.html").send().expect(302);
    assert_eq!(hits(&server), [0, 2, 1, 0]);
    let mut read_back = server.admin("GET", PATTERNS).send().json()["patterns"].take();
    read_back.as_array_mut().unwrap().swap(0, 2);
    read_back[1]["url"] = json!(TARGET);
    read_back[3]["path"] = json!("/new/*");
    put_patterns(&server, read_back).expect(200);
    server.admin("POST", "/api/v1/compact").send().expect(200);
    server.restart();
    assert_eq!(link(&server, "fresh", json!({}))["clicks"], 0);
    assert_eq!(leads(&server, "/p/3.html"), TARGET);
    assert_eq!(hits(&server), [1, 3, 0, 0]);
}

#[test]
fn a_change_needs_the_current_etag_and_a_deleted_domain_loses_its_patterns() {
    let server = Server::with(&BASE_URL);
    let (domain, patterns) = ("/api/v1/domains/b.example", "/api/v1/domains/b.example/patterns");
    let send = |method: &str, path: &str, etag: &str, body: Value| {
        server.admin(method, path).header("If-Match", etag).json(&body).send()
    };
    let etag = |reply: Reply| reply.header("etag").unwrap().to_owned();
    send("PUT", domain, "*", json!({})).expect(412);
    let first = etag(put_domain(&server, "b.example", json!({})).expect(201));
    refused(server.admin("PUT", domain).header("If-None-Match", "*").send(), 412, "exists already");
    let empty = etag(server.admin("GET", patterns).send());
    let list = json!({"patterns": usual()});
    assert_eq!(etag(send("PUT", &format!("{patterns}?dry_run=true"), &empty, list.clone())), empty);
    send("PUT", patterns, &empty, list.clone()).expect(200);
    refused(send("PUT", patterns, &empty, list), 412, "If-Match");

    let second = etag(send("PUT", domain, &first, json!({"cache_seconds": 60})).expect(200));
    let visit = || server.request("GET", "/blog/1/a").header("Host", "b.example").send();
    assert_eq!(visit().header("cache-control"), Some("public, max-age=60"));
    for method in ["PUT", "PATCH", "DELETE"] {
        send(method, domain, &first, json!({})).expect(412);
    }
    send("DELETE", domain, &second, json!({})).expect(204);
    put_domain(&server, "b.example", json!({})).expect(201);
    visit().expect(404);
}

#[test]
fn only_a_reply_that_is_the_same_for_all_is_cached() {
    let server = Server::with(&BASE_URL);
    let german = json!({"path": "/a", "if": {"language": ["de"]}, "url": "https://de.example/", "redirect_status": 301});
    put_patterns(
        &server,
        json!([german, {"path": "/:any", "url": TARGET, "redirect_status": 301}]),
    )
    .expect(200);
    link(&server, "l/soon", json!({"redirect_status": 308, "ttl_seconds": 100}));
    link(&server, "l/few", json!({"redirect_status": 308, "max_clicks": 9}));
    link(&server, "l/found", json!({}));
    let caching = |path| server.get(path).header("cache-control").unwrap().to_owned();
    assert_eq!(
        server.request("GET", "/a").header("Accept-Language", "de").send().location(),
        Some("https://de.example/")
    );
    assert_eq!(["/a", "/b"].map(caching), ["no-store", "private, max-age=90"]);
    put_domain(&server, "sho.example", json!({"cache_seconds": 86_400})).expect(200);
    assert_eq!(
        ["/a", "/b", "/l/few", "/l/found"].map(caching),
        ["no-store", "public, max-age=86400", "no-store", "no-store"]
    );
    assert!(
        caching("/l/soon").strip_prefix("public, max-age=").unwrap().parse::<u32>().unwrap() < 100
    );
    put_domain(&server, "sho.example", json!({"cache_seconds": 0})).expect(200);
    assert_eq!(caching("/b"), "no-store");
}

#[test]
fn the_loops_that_probing_finds_are_refused() {
    let server = Server::with(&BASE_URL);
    let here = |path: &str| format!("https://sho.example{path}");
    for patterns in [
        json!([{"path": "/*", "url": here("/:splat")}]),
        json!([{"path": "/a/*", "url": here("/a/b/:splat")}]),
        json!([{"regex": "^/p/(\\d+)$", "url": here("/q/$1")}, {"path": "/q/:id", "url": here("/p/:id")}]),
        json!([{"regex": "(.*)", "url": here("/$1$1$1$1$1$1"), "if": {"device": ["ios"]}}]),
        json!([{"path": "/s", "query": {"id": ":id"}, "url": here("/s"), "forward_query": true}]),
    ] {
        refused(put_patterns(&server, patterns), 400, "patterns[0]: makes a redirect loop");
    }
    link(&server, "new/special", json!({"url": here("/old/special")}));
    let moved = json!([{"path": "/old/*", "url": here("/new/:splat")}]);
    refused(put_patterns(&server, moved.clone()), 400, "loop");
    patch(&server, "new%2Fspecial", json!({"url": TARGET})).expect(200);
    put_patterns(&server, moved).expect(200);
    refused(patch(&server, "new%2Fspecial", json!({"url": here("/old/special")})), 400, "loop");

    put_patterns(&server, json!([{"path": "/*", "url": "https://www.sho.example/:splat"}]))
        .expect(200);
    for host in ["www.sho.example", "*.sho.example"] {
        refused(put_domain(&server, "sho.example", json!({"other_hosts": [host]})), 400, "loop");
    }
}

#[test]
fn only_an_admin_takes_an_address_from_a_pattern_but_anyone_from_the_catch_all() {
    let server = Server::with(&BASE_URL);
    let bob = server.create_key("bob", "writer");
    put_patterns(&server, usual()).expect(200);
    for (mut fields, status) in [
        (json!({"alias": "blog/1/a"}), 409),
        (json!({"alias": "BLOG/1/a", "ignore_case": true}), 409),
        (json!({"alias": "p", "forward_path": true}), 409),
        (json!({"alias": "p/1.html?a", "match_query": true}), 409),
        (json!({"alias": "retired"}), 409),
        (json!({"alias": "p"}), 201),
        (json!({"alias": "other", "forward_path": true}), 201),
        (json!({}), 201),
    ] {
        fields["url"] = json!(TARGET);
        assert_eq!(post(&server, &bob, fields.clone()).status, status, "{fields}");
    }
    let forward = server
        .request("PATCH", &format!("{LINKS}/p"))
        .key(&bob)
        .json(&json!({"forward_path": true}));
    refused(forward.send(), 409, "patterns");

    put_patterns(&server, json!([{"regex": "^/[a-z0-9]\\w*$", "url": TARGET}])).expect(200);
    for _ in 0..10 {
        let code = post(&server, &bob, json!({"url": TARGET})).expect(201).json()["code"].take();
        assert!(code.as_str().unwrap().starts_with(char::is_uppercase), "{code}");
    }
    put_patterns(&server, json!([{"path": "/:any", "url": TARGET}])).expect(200);
    refused(post(&server, &bob, json!({"url": TARGET})), 409, "patterns");
    server.create(json!({"url": TARGET}));
}

#[test]
fn a_full_list_is_taken_and_a_longer_or_wrong_one_changes_nothing() {
    let server = Server::with(&BASE_URL);
    let numbered = |count| {
        let pattern =
            |n| json!({"path": format!("/:lang/page-{n}"), "url": format!("{TARGET}{n}/:lang")});
        Value::from_iter((0..count).map(pattern))
    };
    put_patterns(&server, numbered(10_000)).expect(200);
    refused(put_patterns(&server, numbered(10_001)), 400, "10000");
    let wrong = json!([{"path": "/a", "url": TARGET}, {"regex": "(a", "url": TARGET}]);
    refused(put_patterns(&server, wrong), 400, "patterns[1]: regex is not valid");
    let large = vec![json!({"regex": "(a{60}){60}", "url": TARGET}); 300];
    refused(put_patterns(&server, json!(large)), 400, "too large");
    assert_eq!(leads(&server, "/de/page-9999"), format!("{TARGET}9999/de"));
    let everything: String = (0..700).map(|n| format!("/page-{n}")).collect();
    server.get(&everything).expect(414);
}

#[test]
fn the_catch_all_does_not_lift_the_miss_rate() {
    let server = Server::with(&[BASE_URL[0], BASE_URL[1], "--miss-rate=2"]);
    put_patterns(&server, usual()).expect(200);
    (0..20).for_each(|_| drop(server.get("/p/1.html").expect(302)));
    wait_until("a refusal", || server.get("/guess").status == 429);
}

#[test]
fn the_longest_wildcard_serves_a_host_that_no_domain_has() {
    let server = Server::with(&BASE_URL);
    for (host, others) in [
        ("a.example", &["*.a.example"][..]),
        ("b.example", &["*.b.a.example"]),
        ("c.a.example", &[]),
    ] {
        let made = put_domain(&server, host, json!({"other_hosts": others})).expect(201);
        assert_eq!(made.json()["other_hosts"], json!(others));
        server.create(json!({"alias": "x", "domain": host, "url": format!("{TARGET}{host}")}));
    }
    for (host, domain) in [
        ("WWW.a.example:8080", Some("a.example")),
        ("x.y.a.example", Some("a.example")),
        ("b.a.example", Some("a.example")),
        ("x.b.a.example", Some("b.example")),
        ("c.a.example", Some("c.a.example")),
        ("xa.example", None),
    ] {
        let reply = server.request("GET", "/x").header("Host", host).send();
        assert_eq!(reply.location().map(|it| &it[TARGET.len()..]), domain, "{host}");
    }
    refused(
        put_domain(&server, "d.example", json!({"other_hosts": ["*.a.example"]})),
        409,
        "*.a.example",
    );
    refused(
        put_domain(&server, "d.example", json!({"other_hosts": ["a.*.example"]})),
        400,
        "host name",
    );
}

#[test]
fn ignoring_case_outside_ascii_takes_no_address_from_a_pattern() {
    let server = Server::start();
    let patterns = ["/docs/:page", "/CAFÉ/:page"].map(|path| json!({"path": path, "url": TARGET}));
    let path = "/api/v1/domains/127.0.0.1/patterns";
    server.admin("PUT", path).json(&json!({"patterns": patterns})).send().expect(200);
    let writer = server.create_key("ann", "writer");
    for (alias, status) in [("docſ/a", 409), ("café/a", 409), ("cafè/a", 201)] {
        let fields = json!({"alias": alias, "url": TARGET, "ignore_case": true});
        assert_eq!(post(&server, &writer, fields).status, status, "{alias}");
    }
}

#[test]
fn an_import_key_finds_its_link_after_the_pattern_that_moved_it_has_gone() {
    let server = Server::with(&BASE_URL);
    let codes = || {
        let fields = |key| json!({"url": TARGET, "import_key": format!("row-{key}")});
        let code = |key| {
            post(&server, &server.key, fields(key)).json()["code"].as_str().unwrap().to_owned()
        };
        Vec::from_iter((0..60).map(code))
    };
    put_patterns(&server, json!([{"regex": "^/[0-9]", "url": TARGET}])).expect(200);
    let first = codes();
    put_patterns(&server, json!([])).expect(200);
    assert_eq!(codes(), first);
}
