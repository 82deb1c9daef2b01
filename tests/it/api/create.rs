//! Creating one link.

use super::*;

#[test]
fn a_new_link_has_a_generated_code_and_every_default() {
    let server = Server::with(&BASE_URL);
    let made = server.create(json!({"url": format!(" {TARGET}\n")}));
    let code = made["code"].as_str().unwrap();
    assert!(code.len() == 7 && code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let expected = json!({
        "code": code, "short_url": format!("https://sho.example/{code}"), "url": TARGET, "domain": "sho.example",
        "title": null, "tags": [], "starts_at": null, "expires_at": null, "max_clicks": null,
        "has_password": false, "active": true, "blocked": false, "ban_target": false,
        "redirect_status": 302,
        "forward_query": false, "forward_path": false, "ignore_case": false, "owner": "admin", "key_id": 1,
        "created_at": made["created_at"], "updated_at": made["created_at"], "clicks": 0, "on_blocklist": false,
        "rules": [], "query_merge": "append", "exact_path": false, "match_query": false,
        "sync": null, "import_key": null, "trashed_at": null,
    });
    assert_eq!([&made, &read(&server, code)], [&expected; 2]);
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let server = Server::start();
    let key = server.create_key("ann", "writer");
    for (field, value, status) in [
        ("url", json!(null), 400),
        ("url", json!("example.com"), 400),
        ("url", json!("javascript:alert(1)"), 400),
        ("url", json!("tel:1"), 400),
        ("alias", json!("api/v1/x"), 400),
        ("domain", json!("unknown.example"), 400),
        ("title", json!("x".repeat(1025)), 400),
        ("tags", json!(["a", 1]), 400),
        ("tags", json!(vec!["a"; 33]), 400),
        ("expires_at", json!("2030-01-01T00:00:00"), 400),
        ("expires_at", json!("2001-01-01T00:00:00Z"), 400),
        ("ttl_days", json!(u64::MAX), 400),
        ("ttl_seconds", json!(0), 400),
        ("max_clicks", json!(0), 400),
        ("max_clicks", json!(-1), 400),
        ("password", json!(""), 400),
        ("active", json!("yes"), 400),
        ("redirect_status", json!(304), 400),
        ("if_exists", json!("skip"), 400),
        ("colour", json!("red"), 400),
        ("blocked", json!(true), 403),
        ("owner", json!("bob"), 403),
        ("clicks", json!(5), 403),
        ("created_at", json!("2001-01-01T00:00:00Z"), 403),
        ("password_hash", json!("x"), 403),
    ] {
        let mut body = json!({"url": TARGET});
        body[field] = value;
        refused(post(&server, &key, body), status, field);
    }
    refused(
        post(&server, &key, json!({"url": TARGET, "ttl_days": 1, "ttl_seconds": 1})),
        400,
        "only one",
    );
    refused(
        post(
            &server,
            &key,
            json!({"url": TARGET, "ttl_days": 1, "starts_at": "2999-01-01T00:00:00Z"}),
        ),
        400,
        "starts_at",
    );
    assert!(
        post(&server, &key, json!({"url": TARGET, "active": "é".repeat(9999)})).detail().len()
            < 1000
    );
    for body in [&b""[..], b"[]", b"{", b"{} {}", b"{\"url\":\"\xff\"}"] {
        server.admin("POST", LINKS).body(body).send().expect(400);
    }
    assert_eq!(server.admin("GET", LINKS).send().json()["links"], json!([]));
}

#[test]
fn wrong_paths_methods_and_parameters_are_problems() {
    let server = Server::start();
    refused(server.admin("GET", "/api/v1/nothing").send(), 404, "path");
    refused(server.admin("GET", "/api/v1/links/%ff").send(), 400, "UTF-8");
    refused(server.admin("GET", "/api/v1/links?tags=a").send(), 400, "tags");
    refused(server.admin("GET", "/api/v1/links?q=a&q=b").send(), 400, "twice");
    assert_eq!(
        server.admin("PUT", LINKS).send().expect(405).header("allow"),
        Some("POST, GET, HEAD")
    );
}

#[test]
fn if_exists_looks_at_the_owners_live_links() {
    let server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    let with =
        |key: &str, choice: &str| post(&server, key, json!({"url": TARGET, "if_exists": choice}));
    let first = with(&ann, "reject").expect(201).json();
    refused(with(&ann, "reject"), 409, "url");
    assert_eq!(with(&ann, "reuse").expect(200).json(), first);
    with(&bob, "reuse").expect(201);
    post(
        &server,
        &ann,
        json!({"url": TARGET, "if_exists": "reuse", "max_clicks": 1, "active": false}),
    )
    .expect(201);
    patch(&server, first["code"].as_str().unwrap(), json!({"active": false})).expect(200);
    with(&ann, "reject").expect(201);
}

#[test]
fn a_retry_makes_no_second_link_even_after_a_crash_or_a_delete() {
    let mut server = Server::start();
    let other = server.create_key("ann", "writer");
    let retry = server
        .admin("POST", LINKS)
        .header("Idempotency-Key", "k")
        .json(&json!({"url": TARGET, "ttl_days": 1}));
    let firsts = at_once(8, |_| retry.send().expect(201).json());
    assert!(firsts.iter().all(|made| *made == firsts[0]));
    server.kill();
    server.launch();
    assert_eq!(retry.send().expect(201).json(), firsts[0]);

    let code = firsts[0]["code"].as_str().unwrap();
    server.admin("DELETE", &format!("{LINKS}/{code}")).send().expect(204);
    assert_eq!(retry.send().expect(201).json(), firsts[0]);
    assert_eq!(server.admin("GET", LINKS).send().json()["links"], json!([]));

    let another_body = retry.json(&json!({"url": "https://example.org/"}));
    refused(another_body.send(), 409, "Idempotency-Key");
    another_body.key(&other).send().expect(201);
}

#[test]
fn an_admin_can_bring_a_links_history() {
    let server = Server::start();
    let (then, owner) = ("2001-02-03T04:05:06Z", "ann");
    let made = link(
        &server,
        "old",
        json!({"owner": owner, "created_at": then, "clicks": 41, "max_clicks": 42}),
    );
    assert_eq!([&made["owner"], &made["created_at"], &made["updated_at"]], [owner, then, then]);
    assert_eq!([server.get("/old").status, server.get("/old").status], [302, 404]);
    await_clicks(&server, "old", 42);
}

#[test]
fn changes_are_logged_without_their_secrets() {
    let server = Server::start();
    let key = server.create_key("ann", "writer");
    post(&server, &key, json!({"url": "https://hidden.example/", "alias": "traced"})).expect(201);
    server.request("DELETE", "/api/v1/links/traced").key(&key).send().expect(204);
    let lines = || {
        server.logs().lines().filter(|line| line.contains("traced") && line.contains("ann")).count()
    };
    wait_until("both lines", || lines() == 2);
    assert!(
        [&key, &server.key, "hidden.example"].iter().all(|secret| !server.logs().contains(secret))
    );
}
