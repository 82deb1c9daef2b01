//! Links with `match_query`.

use super::*;

fn with_query(alias: &str, page: &str) -> Value {
    json!({"alias": alias, "match_query": true, "url": format!("{TARGET}{page}")})
}

#[test]
fn the_same_parameters_in_any_order_come_before_the_bare_path() {
    let mut server = Server::with(&BASE_URL);
    link(&server, "index.php", json!({}));
    let made = server.create(with_query("index.php?view=a b&id=12", "12"));
    assert_eq!(made["short_url"], "https://sho.example/index.php?id=12&view=a%20b");
    assert_eq!(made["match_query"], true);
    server.create(with_query("?p=7", "7"));
    server.restart();
    for (path, page) in [
        ("/index.php?id=12&view=a+b", "12"),
        ("/%69ndex.php?utm_medium=x&view=a%20b&gclid=1&id=%312", "12"),
        ("/index.php?id=12", ""),
        ("/index.php?id=12&view=a+b&more", ""),
        ("/index.php", ""),
        ("/?p=7&fbclid=1", "7"),
    ] {
        assert_eq!(leads(&server, path), format!("{TARGET}{page}"), "{path}");
    }
    server.get("/%3Fp=7").expect(404);
    server.get("/?p=8").expect(200);
    assert_eq!(read(&server, "index.php%3Fview=a+b&id=12")["clicks"], 2);
    refused(
        post(&server, &server.key, with_query("index.php?id=12&view=a+b&utm_x", "")),
        409,
        "taken",
    );
    assert_eq!(server.cli(&["show", "https://sho.example/?p=7", "--json"]).json()["code"], "?p=7");
    assert_eq!(
        server.cli(&["show", "https://sho.example/index.php?x", "--json"]).json()["code"],
        "index.php"
    );
}

#[test]
fn mistakes_name_their_cause() {
    let server = Server::with(&BASE_URL);
    let create = |fields| post(&server, &server.key, fields);
    refused(create(with_query("a?utm_source=x", "")), 400, "besides utm_*");
    refused(create(with_query("a", "")), 400, "must end in a query");
    refused(create(json!({"alias": "a?b", "url": TARGET})), 400, "match_query");
    refused(create(json!({"match_query": true, "url": TARGET})), 400, "needs an alias");
    let looping =
        json!({"alias": "a?b", "match_query": true, "url": "https://sho.example/a?utm_x&b="});
    refused(create(looping), 400, "loop");
    create(with_query("a?b", "")).expect(201);
    refused(patch(&server, "a%3Fb", json!({"forward_path": true})), 400, "match_query");
    refused(patch(&server, "a%3Fb", json!({"match_query": false})), 400, "cannot be edited");
}

#[test]
fn a_query_takes_no_address_from_a_stranger() {
    let server = Server::start();
    let bob = server.create_key("bob", "writer");
    link(&server, "menu", json!({}));
    link(&server, "docs", json!({"forward_path": true, "ignore_case": true}));
    link(&server, "bad", json!({"blocked": true, "owner": "bob"}));
    link(&server, "gone", json!({}));
    link(&server, "case?a=b", json!({"match_query": true, "ignore_case": true}));
    server.create(with_query("page?id=1", "1"));
    server.admin("DELETE", &format!("{LINKS}/gone")).send().expect(204);
    for (alias, status) in [
        ("menu?x", 409),
        ("menu.?x", 409),
        ("DOCS/a?x", 409),
        ("gone?x", 409),
        ("CASE?A=B", 409),
        ("bad?x", 403),
        ("?x", 403),
        ("page?id=2", 201),
    ] {
        assert_eq!(post(&server, &bob, with_query(alias, "bob")).status, status, "{alias}");
    }
    assert_eq!(leads(&server, "/Case?A=b"), TARGET);
    post(&server, &bob, json!({"alias": "page", "url": TARGET})).expect(201);
    let any_case = json!({"ignore_case": true});
    server
        .request("PATCH", &format!("{LINKS}/page%3Fid=2"))
        .key(&bob)
        .json(&any_case)
        .send()
        .expect(403);

    // The visitors of a deleted link go on only to its own owner's.
    for code in ["page%3Fid=1", "page%3Fid=2"] {
        server.admin("DELETE", &format!("{LINKS}/{code}")).send().expect(204);
    }
    assert_eq!([leads(&server, "/page?id=1"), leads(&server, "/page?id=2")], ["", TARGET]);
}
