//! No caller takes an address from another owner's link, or from a blocked one.

use super::*;

const OTHER: &str = "https://other.example/";
const ANY_CASE: &[&str] = &["ignore_case"];
const FORWARDS: &[&str] = &["forward_path"];
const BOTH: &[&str] = &["ignore_case", "forward_path"];

fn with(alias: &str, switches: &[&str]) -> Value {
    let mut link = json!({"url": OTHER, "alias": alias});
    switches.iter().for_each(|name| link[name] = json!(true));
    link
}

fn path_of(code: &str) -> String {
    format!("{LINKS}/{}", code.replace('/', "%2F"))
}

#[test]
fn a_link_that_would_take_another_owners_address_is_refused() {
    let server = Server::start();
    let bob = server.create_key("bob", "writer");
    for (alias, switches) in [
        ("docs", FORWARDS),
        ("sale", ANY_CASE),
        ("menu", &[]),
        ("WIKI", FORWARDS),
        ("Bar", &[]),
        ("WineAndCheese", &[]),
        ("CAFÉ", &[]),
        ("dir/", FORWARDS),
        ("100%", FORWARDS),
    ] {
        server.create(with(alias, switches));
    }
    for (alias, switches, status) in [
        ("docs/install", &[][..], 409),
        ("docs/", FORWARDS, 409),
        ("SALE", &[], 409),
        ("Sale!", &[], 409),
        ("menu/", &[], 409),
        ("menu.", &[], 409),
        ("wiki/start", ANY_CASE, 409),
        ("bar.", ANY_CASE, 409),
        ("wineandcheese/", BOTH, 409),
        ("café.", ANY_CASE, 409),
        ("dir", &[], 409),
        ("100%/x", &[], 409),
        ("wiki/start", &[], 201),
        ("Menu", BOTH, 201),
        ("menu/lunch", &[], 201),
        ("DOCS", BOTH, 201),
        ("OwnLongAlias", &[], 201),
        ("ownlongalias/", BOTH, 201),
        ("ownlongalias/a", &[], 201),
    ] {
        assert_eq!(post(&server, &bob, with(alias, switches)).status, status, "{alias}");
    }
    refused(post(&server, &bob, with("docs/a", &[])), 409, "another owner's link");
    server.create(with("menu/lunch.", &[]));
}

#[test]
fn edits_overwrites_and_batch_rows_are_checked_for_what_they_add() {
    let server = Server::start();
    let bob = server.create_key("bob", "writer");
    server.create(with("docs", FORWARDS));
    link(&server, "docs/old", json!({"owner": "bob"}));
    let edit =
        |fields| server.request("PATCH", &path_of("docs/old")).key(&bob).json(&fields).send();
    edit(json!({"title": "Still editable"})).expect(200);
    edit(json!({"forward_path": true})).expect(409);
    edit(json!({"ignore_case": true})).expect(409);
    let rows = [with("docs/old", FORWARDS), with("docs/new", &[]), with("docs/old", &[])];
    let batch = json!({"links": rows, "overwrite": true});
    assert_eq!(send_batch(&server, &bob, batch), [409, 409, 200]);
    patch(&server, "docs%2Fold", json!({"forward_path": true})).expect(200);
}

#[test]
fn a_blocked_links_addresses_stay_closed_even_once_it_is_deleted() {
    let server = Server::start();
    let (ann, bob) = (server.create_key("ann", "writer"), server.create_key("bob", "writer"));
    let blocked = [("files", FORWARDS), ("deal", ANY_CASE), ("top/secret", ANY_CASE)];
    for (alias, switches) in blocked {
        post(&server, &ann, with(alias, switches)).expect(201);
        server.admin("PATCH", &path_of(alias)).json(&json!({"blocked": true})).send().expect(200);
    }
    post(&server, &ann, with("top", FORWARDS)).expect(201);
    let assert_closed = || {
        for alias in ["files", "files/login", "DEAL", "deal."] {
            for key in [&ann, &bob] {
                refused(post(&server, key, with(alias, &[])), 403, "blocked");
            }
        }
        server.get("/top/SECRET").expect(404);
    };
    assert_closed();
    for (alias, _) in blocked {
        server.admin("DELETE", &path_of(alias)).send().expect(204);
    }
    assert_closed();
}

#[test]
fn a_delete_closes_no_address_of_another_owner() {
    let server = Server::start();
    let bob = server.create_key("bob", "writer");
    link(&server, "docs/", json!({"forward_path": true, "ignore_case": true}));
    link(&server, "docs", json!({"forward_path": true, "owner": "bob"}));
    server.request("DELETE", &path_of("docs")).key(&bob).send().expect(204);
    assert_eq!(leads(&server, "/docs/a"), format!("{TARGET}a"));
}

#[test]
fn anonymous_callers_are_strangers_even_with_a_key() {
    let server = Server::with(&["--anonymous"]);
    let made = server.cli(&["keys", "add", "anonymous"]).expect(0);
    assert!(made.stderr.contains("every link that was made without a key"));
    server.wait_for_log("every link that was made without a key");
    let keyless = |alias| server.request("POST", LINKS).json(&with(alias, &[])).send().status;
    assert_eq!(keyless("menu"), 201);
    for (alias, status) in [("menu.", 409), (".well-known/security.txt", 403), ("favicon.ico", 403)]
    {
        assert_eq!(keyless(alias), status, "{alias}");
        assert_eq!(post(&server, made.stdout.trim(), with(alias, &[])).status, status, "{alias}");
    }
    post(&server, made.stdout.trim(), with("FAVICON.ICO", ANY_CASE)).expect(403);
    post(&server, &server.create_key("ann", "writer"), with("favicon.ico", &[])).expect(201);
}
