//! Rates, proxies, the blocklist and the admin listener.

use std::time::Instant;

use super::*;
use crate::support::{Request, Signal, free_address};

const PROXIED: [&str; 4] = ["--workers", "3", "--trusted-proxy", "127.0.0.0/8"];

fn from(address: &str, request: Request) -> Reply {
    request.header("X-Forwarded-For", address).send()
}

/// Sends 30 requests at once. A full bucket of `tokens` lets that many through, and as many more
/// as it refills meanwhile.
#[track_caller]
fn assert_limited(tokens: usize, period_secs: f64, passed: u16, send: impl Fn() -> Reply + Sync) {
    let start = Instant::now();
    let replies = at_once(30, |_| send());
    let refilled = (start.elapsed().as_secs_f64() / period_secs * tokens as f64).ceil() as usize;
    let (through, limited): (Vec<_>, Vec<_>) =
        replies.iter().partition(|reply| reply.status == passed);
    assert!((tokens..=tokens + refilled).contains(&through.len()), "{} got through", through.len());
    for reply in limited {
        assert_eq!(reply.status, 429);
        assert!(reply.header("retry-after").unwrap().parse::<u32>().unwrap() >= 1);
    }
}

#[test]
fn anonymous_creates_are_limited_by_address_across_workers() {
    let server = Server::with(&[&PROXIED[..], &["--anonymous", "--anonymous-rate", "3"]].concat());
    let create = || server.request("POST", LINKS).json(&json!({"url": TARGET}));
    assert_limited(3, 60.0, 201, || from("198.51.100.7, 2001:db8::1", create()));
    from("2001:db8::2", create()).expect(429);
    from("2001:db8::2", create().key(&server.key)).expect(201);
    assert_eq!(from("2001:db8:0:1::1", create()).expect(201).json()["owner"], "anonymous");
}

#[test]
fn anonymous_callers_set_only_url_alias_and_expiry() {
    let server = Server::with(&["--anonymous"]);
    let create = |body| server.request("POST", LINKS).json(&body).send();
    create(json!({"url": TARGET, "alias": "a", "ttl_days": 1})).expect(201);
    for (field, value) in
        [("title", json!("t")), ("password", json!("p")), ("if_exists", json!("reuse"))]
    {
        refused(create(json!({"url": TARGET, field: value})), 403, field);
    }
}

#[test]
fn a_keys_rate_covers_batch_rows_and_not_retries() {
    let server = Server::start();
    let made = server
        .admin("POST", "/api/v1/keys")
        .json(&json!({"owner": "ann", "rate": 3}))
        .send()
        .json();
    let (key, row) = (made["key"].as_str().unwrap(), json!({"url": TARGET}));
    let retry = server.request("POST", LINKS).key(key).header("Idempotency-Key", "k").json(&row);
    retry.send().expect(201);
    assert_eq!(
        send_batch(&server, key, json!({"links": [row, row, row], "dry_run": true})),
        [201; 3]
    );
    assert_eq!(send_batch(&server, key, json!({"links": [row, row, row]})), [201, 201, 429]);
    refused(post(&server, key, row), 429, "3 links a minute");
    retry.send().expect(201);
}

#[test]
fn visits_are_limited_by_address_across_workers() {
    let server = Server::with(&[&PROXIED[..], &["--redirect-rate", "2"]].concat());
    link(&server, "c", json!({}));
    assert_limited(2, 1.0, 302, || from("192.0.2.1", server.request("GET", "/c")));
    from("192.0.2.2", server.request("GET", "/c")).expect(302);
    from("192.0.2.1", server.request("GET", "/-/ready")).expect(200);
}

#[test]
fn too_many_misses_also_stop_an_addresss_hits() {
    let server = Server::with(&["--miss-rate", "2"]);
    link(&server, "c", json!({}));
    (0..20).for_each(|_| assert_eq!(server.get("/c").status, 302));
    let burst =
        ["/x", "/y", "/z", "/c"].map(|path| server.request("GET", path).to_bytes()).concat();
    let mut connection = server.connect();
    connection.write(burst).unwrap();
    assert_eq!([(); 4].map(|()| connection.read_reply().unwrap().status), [404, 404, 429, 429]);
    wait_until("the bucket refills", || server.get("/c").status == 302);
}

#[test]
fn the_blocklist_stops_new_and_existing_links_after_a_reload() {
    let mut server = Server::builder().args(&["--blocklist", "blocked.txt"]).prepare();
    let file = server.path("blocked.txt");
    std::fs::write(&file, "# spam\nbad.example\n").unwrap();
    server.launch();
    link(&server, "c", json!({"url": "https://www.Later.example/"}));
    refused(
        post(&server, &server.key, json!({"url": "https://a.BAD.example./"})),
        400,
        "blocklist",
    );
    refused(patch(&server, "c", json!({"url": "https://bad.example/"})), 400, "blocklist");
    for (list, status) in [("later.example", 404), ("", 302)] {
        std::fs::write(&file, list).unwrap();
        server.signal(Signal::HUP);
        wait_until("the reload", || server.get("/c").status == status);
    }
}

#[test]
fn the_admin_listener_takes_the_api_off_the_public_port() {
    let admin = free_address();
    let server = Server::with(&["--admin-listen", &admin.to_string()]);
    let inside = |method, path| Request::new(admin, method, path);
    let create = inside("POST", LINKS).json(&json!({"url": TARGET, "alias": "c"}));
    create.send().expect(401);
    create.key(&server.key).send().expect(201);
    for path in ["/-/metrics", "/-/console", "/api/v1/openapi.json"] {
        assert_eq!(
            [inside("GET", path).send().status, server.admin("GET", path).send().status],
            [200, 404]
        );
    }
    for path in [LINKS, "/urls", "/api/shorten"] {
        server.admin("POST", path).json(&json!({"url": TARGET})).send().expect(404);
    }
    for path in ["/-/healthy", "/-/ready"] {
        assert_eq!([inside("GET", path).send().status, server.get(path).status], [200, 200]);
    }
    assert_eq!([leads(&server, "/c"), leads(&server, "/urls/c")], [TARGET; 2]);
    assert!(!server.get("/").expect(200).text().contains("console"));
}

#[test]
fn a_link_to_a_blocklisted_host_is_not_shown_as_live_and_a_failed_reload_says_so() {
    let mut server = Server::builder().args(&["--blocklist", "hosts"]).prepare();
    std::fs::write(server.path("hosts"), "").unwrap();
    server.launch();
    assert_eq!(link(&server, "a", json!({}))["on_blocklist"], false);
    let reload = |hosts: &str, logged: &str| {
        std::fs::write(server.path("hosts"), hosts).unwrap();
        server.signal(rustix::process::Signal::HUP);
        server.wait_for_log(logged);
        let metrics = server.admin("GET", "/-/metrics").send().text();
        metrics.contains("\nshorthop_reload_failed 1")
    };
    assert!(reload("example.com,example.org", "the reload failed"));
    assert!(!server.logs().contains("reloaded"));
    assert!(!reload("example.com", "reloaded"));
    assert_eq!(read(&server, "a")["on_blocklist"], true);
    assert!(server.cli(&["list"]).stdout.contains("blocklisted"));
}
