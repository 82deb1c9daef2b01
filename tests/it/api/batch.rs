//! Creating many links at once.

use super::*;

const BATCH: &str = "/api/v1/batch";

fn row(alias: &str, url: &str) -> Value {
    json!({"alias": alias, "url": url})
}

#[test]
fn each_row_succeeds_or_fails_alone_and_a_dry_run_agrees() {
    let server = Server::start();
    let rows = json!([row("a", TARGET), row("a", TARGET), row("b", "no"), {"url": TARGET, "tilte": 1}, 7, {"url": TARGET}]);
    let expected = [201, 409, 400, 400, 400, 201];
    assert_eq!(send_batch(&server, &server.key, json!({"links": rows, "dry_run": true})), expected);
    server.get("/a").expect(404);
    let reply = server.admin("POST", BATCH).json(&json!({"links": rows})).send().expect(200);
    assert_eq!(statuses(&reply), expected);
    assert_eq!(reply.json()["results"][0]["link"], read(&server, "a"));
    assert!(reply.json()["results"][3]["detail"].as_str().unwrap().contains("tilte"));
    assert!(send_batch(&server, &server.key, json!({"links": []})).is_empty());
}

#[test]
fn overwrite_keeps_clicks_and_stops_at_other_owners() {
    let server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    post(&server, &ann, row("a", TARGET)).expect(201);
    server.get("/a").expect(302);
    let batch = json!({"links": [row("a", "https://example.org/")], "overwrite": true});
    assert_eq!(send_batch(&server, &bob, batch.clone()), [409]);
    assert_eq!(send_batch(&server, &ann, batch), [200]);
    assert_eq!(leads(&server, "/a"), "https://example.org/");
    await_clicks(&server, "a", 2);
}

#[test]
fn skip_same_makes_a_second_run_harmless() {
    let server = Server::with(&BASE_URL);
    let bob = server.create_key("bob", "writer");
    link(&server, "a", json!({}));
    link(&server, "b", json!({"title": "t"}));
    let batch = json!({"links": [row("a", TARGET), row("b", TARGET)], "skip_same": true});
    let reply = server.admin("POST", BATCH).header("Prefer", "return=minimal").json(&batch).send();
    let expected = json!([
        {"status": 200, "link": {"code": "a", "short_url": "https://sho.example/a"}},
        {"status": 409, "detail": "alias: is taken by a link with another title"},
    ]);
    assert_eq!(reply.json()["results"], expected);
    assert_eq!(send_batch(&server, &bob, batch), [409, 409]);
}

#[test]
fn create_domains_is_for_admins_and_valid_rows() {
    let server = Server::start();
    let bob = server.create_key("bob", "writer");
    let rows = json!([{"url": TARGET, "domain": "new.example"}, {"url": "no", "domain": "unmade.example"}]);
    let domains = || {
        server.admin("GET", "/api/v1/domains").send().json()["domains"].as_array().unwrap().len()
    };
    assert_eq!(
        send_batch(&server, &bob, json!({"links": rows, "create_domains": true})),
        [403, 403]
    );
    for (dry_run, domains_after) in [(true, 1), (false, 2)] {
        let batch = json!({"links": rows, "create_domains": true, "dry_run": dry_run});
        assert_eq!(send_batch(&server, &server.key, batch), [201, 400]);
        assert_eq!(domains(), domains_after);
    }
}

#[test]
fn a_retried_batch_gets_its_first_answer() {
    let mut server = Server::start();
    let batch =
        json!({"links": [{"url": TARGET}, row("a", TARGET), row("a", TARGET), row("b", "no")]});
    let retry = server.admin("POST", BATCH).header("Idempotency-Key", "k").json(&batch);
    let first = retry.send().expect(200).json();
    server.restart();
    assert_eq!(retry.send().expect(200).json(), first);
    refused(retry.json(&json!({"links": []})).send(), 409, "Idempotency-Key");
}

#[test]
fn a_batch_holds_ten_thousand_links_and_needs_a_key_to_be_large() {
    let server = Server::start();
    let batch = |rows| {
        server.admin("POST", BATCH).json(&json!({"links": vec![json!({"url": TARGET}); rows]}))
    };
    assert_eq!(
        statuses(&batch(10_000).header("Prefer", "return=minimal").send().expect(200)),
        [201; 10_000]
    );
    refused(batch(10_001).send(), 413, "links");

    let mut connection = server.connect();
    connection
        .write("POST /api/v1/batch HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n")
        .unwrap();
    connection.read_reply().unwrap().expect(401);
}

#[test]
fn an_overwrite_lifts_a_block_only_when_it_says_so() {
    let server = Server::start();
    link(&server, "bad", json!({"blocked": true}));
    for (row, status) in [
        (json!({"url": TARGET, "alias": "bad"}), 404),
        (json!({"url": TARGET, "alias": "bad", "blocked": false}), 302),
    ] {
        send_batch(&server, &server.key, json!({"links": [row], "overwrite": true}));
        server.get("/bad").expect(status);
    }
}
