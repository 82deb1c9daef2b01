//! HTTP/2 and HTTP/3 in the real binary, also with clients that share no code with it.

use std::net::UdpSocket;
use std::process::Command;

use serde_json::{Value, json};

use super::{TARGET, make_poster, metric, poster_clicks};
use crate::support::multiplexed::Version::{Http2, Http3};
use crate::support::pki::Browser;
use crate::support::versions::{HOST, Multiplexed, connector, root_certificate, write_certificate};
use crate::support::*;

fn start() -> Server {
    let server = Server::builder().https().start();
    make_poster(&server);
    server
}

fn https_url(server: &Server) -> String {
    format!("https://{HOST}:{}", server.https.address().port())
}

fn connections(server: &Server, protocol: &str) -> f64 {
    let series = format!("shorthop_multiplexed_connections_total{{protocol=\"{protocol}\"}}");
    metric(server, &series).unwrap()
}

#[test]
fn every_driver_serves_both_versions_with_the_replies_counts_and_log_lines_of_the_first() {
    for io in ["auto", "monoio", "epoll"] {
        let args =
            ["--io", io, "--workers", "2", "--access-log", "access.log", "--log-format", "json"];
        let mut server = Server::builder().https().args(&args).prepare();
        if let Err(refused) = server.try_launch() {
            skip(&refused.stderr);
            continue;
        }
        make_poster(&server);
        let rows: Vec<_> =
            (0..1_000).map(|_| json!({"url": format!("{TARGET}/{}", "a".repeat(2_000))})).collect();
        let requests = [
            server
                .request("GET", "/poster?a=b")
                .header("User-Agent", "é")
                .header("Referer", "https://r.example/"),
            server.request("HEAD", "/missing"),
            server.request("DELETE", "/poster"),
            server.request("GET", "/api/v1/openapi.json"),
            server.request("POST", "/api/v1/links").json(&json!({"url": TARGET})),
            server.admin("POST", "/api/v1/links").json(&json!({"url": "nonsense"})),
            server.admin("POST", "/api/v1/batch").json(&json!({"links": rows, "unknown": 1})),
        ]
        .map(|request| request.header("Host", "sho.example"));
        let essence = |reply: Reply| {
            let headers =
                reply.headers.into_iter().map(|(name, value)| (name.to_lowercase(), value));
            let headers = headers.filter(|(name, _)| !["date", "alt-svc"].contains(&name.as_str()));
            (reply.status, headers.collect::<Vec<_>>(), reply.body)
        };
        let first = requests.clone().map(|it| essence(server.connect().send(&it).unwrap()));
        for version in [Http2, Http3] {
            let client = Multiplexed::open(&connector(version), server.https.address()).unwrap();
            let replies = client.send_together(&requests).unwrap();
            for (reply, first) in replies.into_iter().map(essence).zip(&first) {
                assert!(reply == *first, "{version:?} on {io}: {:?} {:?}", reply.1, first.1);
            }
        }
        wait_until("three clicks", || poster_clicks(&server) == 3);
        server.stop();

        let log = std::fs::read_to_string(server.path("access.log")).unwrap();
        let mut lines: Vec<_> = (log.lines().filter(|line| line.contains("sho.example")))
            .map(|line| {
                let mut line: Value = serde_json::from_str(line).unwrap();
                line.as_object_mut().unwrap().remove("time").unwrap();
                line.to_string()
            })
            .collect();
        lines.sort();
        let counts: Vec<_> = lines.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
        assert_eq!(counts, vec![3; requests.len()], "{lines:#?}");
    }
}

#[test]
fn a_session_counts_when_each_cookie_is_a_header_of_its_own() {
    let mut servers = [Server::builder().prepare()];
    let Some(provider) = Provider::start(&mut servers) else { return };
    let [mut server] = servers;
    server.settings = server.settings.clone().https();
    server.launch();
    let cookies = format!(
        "a=b; {}; c=d",
        provider.sign_on(&server, "ann").replace("shorthop", "__Host-shorthop")
    );
    for version in [Http2, Http3] {
        let client = Multiplexed::open(&connector(version), server.https.address()).unwrap();
        client
            .send(&with_session(server.request("GET", "/api/v1/links"), &cookies))
            .unwrap()
            .expect(200);
    }
}

#[test]
fn only_https_announces_http3_and_each_version_is_off_unless_asked_for() {
    let mut server = start();
    let (address, browser) = (server.https.address(), Browser::trusting(&root_certificate()));
    let announced = format!("h3=\":{}\"; ma=86400", address.port());
    let visit = server.request("GET", "/poster");
    for version in [Http2, Http3] {
        let reply = Multiplexed::open(&connector(version), address).unwrap().send(&visit).unwrap();
        assert_eq!(reply.header("alt-svc"), Some(&*announced));
    }
    assert_eq!(
        browser.get(address, HOST, "/poster").unwrap().reply.header("alt-svc"),
        Some(&*announced)
    );
    assert_eq!(server.connect().send(&visit).unwrap().header("alt-svc"), None);

    let certificate = write_certificate(server.folder()).display().to_string();
    let tls = [
        "--tls-listen",
        &address.to_string(),
        "--tls-cert",
        &certificate,
        "--tls-key",
        &certificate,
    ];
    server.settings = Server::builder();
    server.restart_with(&tls);
    assert_eq!(browser.get(address, HOST, "/poster").unwrap().reply.header("alt-svc"), None);
    assert!(Multiplexed::open(&connector(Http2), address).is_err());

    let _taken = UdpSocket::bind(address).unwrap();
    server.stop();
    server.settings.args.push("--http3".into());
    let refusal = server.try_launch().unwrap_err().stderr;
    assert!(refusal.contains(&format!("UDP {address}, for --http3: address already")), "{refusal}");
    server.settings = Server::builder().plain_only().args(&["--http3"]);
    assert!(server.try_launch().unwrap_err().stderr.contains("--http3 needs --tls-listen"));
}

#[test]
fn after_a_stop_or_a_kill_a_quic_client_does_not_wait_for_a_time_out() {
    let mut server = start();
    let visit = server.request("GET", "/poster");
    for is_killed in [true, false] {
        let client = Multiplexed::open(&connector(Http3), server.https.address()).unwrap();
        client.send(&visit).unwrap().expect(302);
        if is_killed {
            server.kill()
        } else {
            server.stop()
        }
        server.launch();
        client.send(&visit).unwrap_err();
        let multiplexed::Session::Http3(_, quic) = &client.session else { unreachable!() };
        match client.runtime.block_on(quic.closed()) {
            quinn::ConnectionError::Reset => {}
            quinn::ConnectionError::ApplicationClosed(_) => assert!(!is_killed),
            other => panic!("{other}"),
        }
    }
}

#[test]
fn nghttp_follows_a_link_and_uses_the_api() {
    let Some(program) = find_program("nghttp") else {
        return skip("nghttp is not installed (apt install nghttp2-client)");
    };
    let server = start();
    let url = format!("https://{}", server.https.address());
    let nghttp = |path: &str, args: &[&str]| {
        let mut command = Command::new(&program);
        command.args([
            "--no-verify-peer",
            "--header",
            &format!("authorization: Bearer {}", server.key),
        ]);
        run(command.args(args).arg(format!("{url}{path}"))).stdout
    };
    // It takes several frames, and more than the first window.
    let padding = " ".repeat(200_000);
    std::fs::write(
        server.path("link.json"),
        format!(r#"{{"url": "{TARGET}",{padding}"alias": "made"}}"#),
    )
    .unwrap();
    let body = server.path("link.json").display().to_string();
    let made =
        nghttp("/api/v1/links", &["--data", &body, "--header", "content-type: application/json"]);
    assert_eq!(serde_json::from_str::<Value>(&made).unwrap()["code"], "made");
    let frames = nghttp("/made", &["--verbose", "--continuation", "--padding", "7"]);
    assert!(
        frames.contains(":status: 302") && frames.contains(&format!("location: {TARGET}")),
        "{frames}"
    );
    assert_eq!(nghttp("/api/v1/export?format=jsonl", &["--window-bits", "8"]).lines().count(), 2);
}

#[test]
fn aioquic_follows_a_link_also_in_early_data_and_uses_the_api() {
    let Some(mut python) = python_with("aioquic", "aioquic") else { return };
    let server = start();
    std::fs::write(server.path("root.pem"), root_certificate()).unwrap();
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/operations/aioquic_client.py"));
    python.arg(server.https.address().port().to_string()).arg(server.path("root.pem"));
    let ran = run(python.args([&server.key, TARGET]));
    let seen: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    assert_eq!(
        seen,
        json!({"made": "201", "location": TARGET, "early_location": TARGET, "was_early": true})
    );
    assert_eq!(metric(&server, "shorthop_early_requests_total{outcome=\"answered\"}"), Some(1.0));
}

#[test]
fn chromium_follows_a_link_and_uses_the_api_and_moves_to_http3_when_told_of_it() {
    let Some(mut node) = node_with("versions.js", "playwright-core") else { return };
    let (server, site) = (start(), Server::builder().plain_only().start());
    let landing = format!("http://{HOST}:{}/robots.txt", site.address.port());
    let ran = run(node
        .args([&https_url(&server), &server.key, &landing])
        .arg(server.path("localhost.pem")));
    let seen: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    let expected =
        |protocol| json!({"api": [201, protocol], "redirect": [302, protocol], "landed": landing});
    assert_eq!(seen, json!([expected("h2"), expected("h3")]));
    assert!(connections(&server, "h2") > 0.0 && connections(&server, "h3") > 0.0);
}

#[test]
fn the_other_tests_use_the_version_that_was_chosen() {
    let server = Server::start();
    let counts = ["h2", "h3"].map(|protocol| connections(&server, protocol) > 0.0);
    assert_eq!(counts, [Http2, Http3].map(|it| versions::chosen_version() == Some(it)));
}
