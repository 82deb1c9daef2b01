//! A domain's files.

use super::*;

const FILES: &str = "/api/v1/domains/sho.example/files";
const APPS: &str = ".well-known/apple-app-site-association";

fn put(server: &Server, path: &str, media_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    server
        .admin("PUT", &format!("{FILES}/{path}"))
        .header("Content-Type", media_type)
        .body(body)
        .send()
}

#[test]
fn a_file_is_served_on_its_own_domain_until_it_is_deleted() {
    let mut server = Server::with(&BASE_URL);
    link(&server, ".well-known", json!({"forward_path": true}));
    put(&server, APPS, "application/x-www-form-urlencoded", "{}").expect(201);
    put(&server, &APPS.replace('/', "%2F"), "application/json", r#"{"applinks": {}}"#).expect(200);
    put(&server, "robots.txt", "text/plain; charset=utf-8", "<script>").expect(201);
    put(&server, "favicon.ico", "", &b"\x89PNG\r\n"[..]).expect(201);
    put_domain(&server, "sho.example", json!({})).expect(200);
    put_domain(&server, "b.example", json!({})).expect(201);
    server.admin("POST", "/api/v1/compact").send().expect(200);
    server.restart();
    for (path, media_type, body) in [
        (APPS, "application/json", &br#"{"applinks": {}}"#[..]),
        ("robots.txt", "text/plain; charset=utf-8", b"<script>"),
        ("favicon.ico", "image/png", b"\x89PNG\r\n"),
    ] {
        let reply = server.get(&format!("/{path}?x")).expect(200);
        assert_eq!((reply.header("content-type"), &reply.body[..]), (Some(media_type), body));
        assert_eq!(reply.header("x-content-type-options"), Some("nosniff"));
        assert!(reply.header("content-security-policy").unwrap().starts_with("sandbox"));
        assert_eq!(server.admin("GET", &format!("{FILES}/{path}")).send().body, body);
    }
    server.request("GET", "/favicon.ico").header("Host", "b.example").send().expect(404);
    assert_eq!(server.admin("GET", FILES).send().json()["files"].as_array().unwrap().len(), 3);
    for path in [APPS, "robots.txt"] {
        let delete = server.admin("DELETE", &format!("{FILES}/{path}"));
        assert_eq!([delete.send().status, delete.send().status], [204, 404]);
    }
    server.get(&format!("/{APPS}")).expect(302);
    assert!(server.get("/robots.txt").text().contains("Disallow"));
}

#[test]
fn other_paths_types_and_sizes_are_refused() {
    let server = Server::with(&BASE_URL);
    for path in [
        "index.html",
        ".well-known/acme-challenge/a",
        ".well-known/",
        ".well-known/a/../b",
        ".well-known/a%20b",
    ] {
        refused(put(&server, path, "text/plain", ""), 400, "path");
    }
    refused(put(&server, ".well-known/a", "text/html", ""), 400, "Content-Type");
    refused(put(&server, "favicon.ico", "image/svg+xml", "<svg/>"), 400, "ICO or PNG");
    refused(put(&server, ".well-known/assetlinks.json", "", "[{},]"), 400, "not valid JSON");
    refused(put(&server, "robots.txt", "text/plain", vec![b'a'; 131_073]), 413, "131072");
    let large = |number| {
        put(&server, &format!(".well-known/{number}"), "text/plain", vec![b'a'; 131_072]).status
    };
    assert_eq!(Vec::from_iter((0..9).map(large)), [201, 201, 201, 201, 201, 201, 201, 201, 409]);
}

#[test]
fn no_owner_makes_a_link_at_a_files_address() {
    let server = Server::with(&BASE_URL);
    let bob = server.create_key("bob", "writer");
    put(&server, APPS, "application/json", "{}").expect(201);
    for (alias, switch) in
        [(APPS, "active"), (&APPS.to_uppercase(), "ignore_case"), (".well-known", "forward_path")]
    {
        refused(
            post(&server, &bob, json!({"url": TARGET, "alias": alias, switch: true})),
            409,
            "files",
        );
    }
    post(&server, &bob, json!({"url": TARGET, "alias": ".well-known/other"})).expect(201);
}
