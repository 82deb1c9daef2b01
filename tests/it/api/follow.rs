//! From a path to a redirect.

use super::*;

#[test]
fn a_path_is_tried_exact_then_folded_then_trimmed_then_by_prefix() {
    let server = Server::start();
    for (alias, name, mut fields) in [
        ("Doc", "folded", json!({"ignore_case": true, "forward_path": true})),
        ("doc", "exact", json!({})),
        ("doc!", "bang", json!({})),
        ("doc/api/", "deeper", json!({"forward_path": true})),
        ("doc/off", "off", json!({"active": false})),
        ("Straße", "street", json!({"ignore_case": true})),
        ("café 100%", "cafe", json!({})),
    ] {
        fields["url"] = json!(format!("{TARGET}{name}"));
        link(&server, alias, fields);
    }
    for (path, end) in [
        ("/doc", "exact"),
        ("/%64oc", "exact"),
        ("/DOC", "folded"),
        ("/doc!", "bang"),
        ("/doc).%22", "exact"),
        ("/dOc,", "folded"),
        ("/doc/a%2Fb/", "folded/a%2Fb/"),
        ("/doc/api/x", "deeper/x"),
        ("/doc/api/", "deeper"),
        ("/doc/off/x", "folded/off/x"),
        ("/doc/%ff", "folded/%ff"),
        ("/STRASSE", "street"),
        ("/cafe%CC%81%20100%25", "cafe"),
    ] {
        assert_eq!(leads(&server, path), format!("{TARGET}{end}"), "{path}");
    }
    for path in
        ["/doc/off", "/doc/off.", "/docs", "/doc!/x", "//doc", "/%ff", "/...", &"/a".repeat(4000)]
    {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
    refused(
        post(&server, &server.key, json!({"url": TARGET, "alias": "DOC", "ignore_case": true})),
        409,
        "case",
    );
    refused(patch(&server, "doc", json!({"ignore_case": true})), 409, "case");
}

#[test]
fn a_query_is_forwarded_raw_and_only_when_asked() {
    let server = Server::start();
    link(
        &server,
        "c",
        json!({"url": "https://example.com/p?a=1#f", "forward_query": true, "forward_path": true}),
    );
    assert_eq!(leads(&server, "/c/d?b=%2f+&b"), "https://example.com/p/d?a=1&b=%2f+&b#f");
    patch(&server, "c", json!({"forward_query": false})).expect(200);
    assert_eq!(leads(&server, "/c?b"), "https://example.com/p?a=1#f");
}

#[test]
fn a_permanent_redirect_is_kept_briefly_and_never_past_its_expiry() {
    let server = Server::start();
    link(&server, "long", json!({"redirect_status": 301}));
    link(&server, "short", json!({"redirect_status": 308, "ttl_seconds": 80}));
    link(&server, "once", json!({"redirect_status": 301, "max_clicks": 1}));
    let caching =
        |path, status| server.get(path).expect(status).header("cache-control").unwrap().to_owned();
    assert_eq!(caching("/long", 301), "private, max-age=90");
    assert!(
        caching("/short", 308).strip_prefix("private, max-age=").unwrap().parse::<u32>().unwrap()
            < 80
    );
    assert_eq!(caching("/once", 301), "no-store");
}

#[test]
fn head_counts_nothing_and_only_307_and_308_pass_a_post_on() {
    let server = Server::start();
    link(&server, "c", json!({}));
    link(&server, "hook", json!({"redirect_status": 307}));
    assert_eq!(server.request("HEAD", "/c").send().expect(302).location(), Some(TARGET));
    assert_eq!(server.request("POST", "/c").send().expect(405).header("allow"), Some("GET, HEAD"));
    server.request("POST", "/hook").body("x").send().expect(307);
    server.get("/c").expect(302);
    await_clicks(&server, "c", 1);
}

#[test]
fn the_servers_own_pages_need_no_key() {
    let server = Server::start();
    assert!(server.get("/").expect(200).text().contains("/-/console"));
    assert!(!server.get("/robots.txt").expect(200).text().contains("Disallow: /\n"));
    let miss = server.get("/nothing").expect(404);
    assert_eq!(miss.header("cache-control"), Some("no-store"));
    assert!(miss.text().contains("Link not found"));
}

#[test]
fn a_deleted_code_falls_through_only_to_its_own_owners_links() {
    let server = Server::start();
    link(&server, "SALE", json!({"owner": "bob", "ignore_case": true, "forward_path": true}));
    for (alias, fields, status) in [
        ("sale", json!({"owner": "ann", "forward_path": true}), 404),
        ("SALE!", json!({"owner": "ann"}), 404),
        ("SALE/2", json!({"owner": "ann"}), 404),
        ("Sale", json!({"owner": "bob", "blocked": true}), 404),
        ("salE", json!({"owner": "bob"}), 302),
    ] {
        link(&server, alias, fields);
        server
            .admin("DELETE", &format!("{LINKS}/{}", alias.replace('/', "%2F")))
            .send()
            .expect(204);
        assert_eq!(server.get(&format!("/{alias}")).status, status, "{alias}");
    }
    server.get("/sale).").expect(404);
    server.get("/sale/x").expect(404);
    server.get("/SALE/2/x").expect(302);
    link(&server, "sale!", json!({"owner": "bob"}));
    server.get("/sale%21").expect(302);
}
