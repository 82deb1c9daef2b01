//! The trash.

use super::*;

fn trash(server: &Server, key: &str, code: &str) -> Reply {
    server.request("DELETE", &format!("{LINKS}/{code}?trash=true")).key(key).send()
}

fn restore(server: &Server, key: &str, code: &str) -> Reply {
    server.request("POST", &format!("{LINKS}/{code}/restore")).key(key).json(&json!({})).send()
}

fn listed(server: &Server, query: &str) -> usize {
    server.admin("GET", &format!("{LINKS}{query}")).send().expect(200).json()["links"]
        .as_array()
        .unwrap()
        .len()
}

#[test]
fn a_trashed_link_stops_but_keeps_its_code_and_clicks() {
    let mut server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    link(&server, "a", json!({"owner": "ann"}));
    server.get("/a").expect(302);
    trash(&server, &bob, "a").expect(404);
    refused(restore(&server, &ann, "a"), 409, "not in the trash");
    trash(&server, &ann, "a").expect(204);
    server.restart();
    server.get("/a").expect(404);
    assert_eq!(
        ["", "?state=trashed", "?state=live"].map(|query| listed(&server, query)),
        [0, 1, 0]
    );
    refused(post(&server, &ann, json!({"url": TARGET, "alias": "a"})), 409, "in the trash");
    post(&server, &bob, json!({"url": TARGET, "alias": "a."})).expect(409);
    post(&server, &ann, json!({"url": TARGET, "if_exists": "reject"})).expect(201);
    let restored = restore(&server, &ann, "a").expect(200).json();
    assert_eq!(json!([restored["clicks"], restored["trashed_at"]]), json!([1, null]));
    server.get("/a").expect(302);

    patch(&server, "a", json!({"blocked": true})).expect(200);
    trash(&server, &ann, "a").expect(403);
    trash(&server, &server.key, "a").expect(204);
    assert_eq!(restore(&server, &server.key, "a").json()["blocked"], true);
}

#[test]
fn its_visitors_go_on_as_a_deleted_links_do() {
    let server = Server::with(&BASE_URL);
    put_patterns(&server, json!([{"path": "/*", "url": "https://pattern.example/"}])).expect(200);
    link(&server, "docs", json!({"forward_path": true}));
    link(&server, "docs/own", json!({"url": "https://own.example/"}));
    link(&server, "docs/bobs", json!({"url": "https://bob.example/", "owner": "bob"}));
    link(&server, "Sale", json!({"ignore_case": true}));
    for code in ["docs%2Fown", "docs%2Fbobs", "Sale"] {
        trash(&server, &server.key, code).expect(204);
    }
    assert_eq!(leads(&server, "/docs/own"), format!("{TARGET}own"));
    assert_eq!(
        ["/docs/bobs", "/SALE"].map(|path| leads(&server, path)),
        ["https://pattern.example/"; 2]
    );
    let similar = json!({"alias": "sale", "ignore_case": true, "url": TARGET});
    refused(post(&server, &server.key, similar), 409, "ignores case");
}

#[test]
fn a_restore_reopens_no_address_that_was_blocked_meanwhile() {
    let server = Server::start();
    let ann = server.create_key("ann", "writer");
    link(&server, "docs", json!({"forward_path": true, "owner": "ann"}));
    link(&server, "docs/a", json!({"owner": "ann"}));
    trash(&server, &ann, "docs%2Fa").expect(204);
    patch(&server, "docs", json!({"blocked": true})).expect(200);
    refused(restore(&server, &ann, "docs%2Fa"), 403, "blocked");
}

#[test]
fn a_restore_makes_no_loop() {
    let server = Server::with(&BASE_URL);
    link(&server, "a", json!({"url": "https://sho.example/b"}));
    trash(&server, &server.key, "a").expect(204);
    link(&server, "b", json!({"url": "https://sho.example/a"}));
    refused(restore(&server, &server.key, "a"), 400, "loop");
}

#[test]
fn the_trash_is_emptied_after_the_history_time() {
    let server = Server::with(&["--history=1h"]);
    link(&server, "recent", json!({"trashed_at": rfc3339(now() - 60)}));
    link(&server, "old", json!({"trashed_at": rfc3339(now() - 3601)}));
    wait_until("the purge", || server.admin("GET", &format!("{LINKS}/old")).send().status == 404);
    assert_eq!(listed(&server, "?state=trashed"), 1);
}
