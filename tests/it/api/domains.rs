//! Many domains on one server.

use super::*;

fn visit(server: &Server, host: &str, path: &str) -> String {
    server
        .request("GET", path)
        .header("Host", host)
        .send()
        .location()
        .unwrap_or_default()
        .to_owned()
}

#[test]
fn the_host_picks_the_domain_and_its_fallbacks() {
    let server = Server::with(&BASE_URL);
    let (home, gone, book) =
        ("https://example.org/home", "https://example.org/gone", "https://example.org/book");
    let settings =
        json!({"root_url": home, "not_found_url": gone, "other_hosts": ["WWW.example", "[::1]"]});
    assert_eq!(
        put_domain(&server, "b%C3%BCcher.example", settings).expect(201).json()["host"],
        "xn--bcher-kva.example"
    );
    link(&server, "c", json!({}));
    link(&server, "off", json!({"domain": "www.example", "active": false}));
    let made = link(&server, "c", json!({"url": book, "domain": "bücher.example"}));
    assert_eq!(made["short_url"], "https://xn--bcher-kva.example/c");
    assert_eq!(read(&server, "c?domain=b%C3%BCcher.example"), made);
    for (host, path, location) in [
        ("XN--bcher-kva.example:8443", "/c", book),
        ("www.example.", "/c", book),
        ("[::1]:80", "/c", book),
        ("unknown.example", "/c", TARGET),
        ("www.example", "/", home),
        ("www.example", "/nothing", gone),
        ("www.example", "/off", gone),
        ("sho.example", "/nothing", ""),
    ] {
        assert_eq!(visit(&server, host, path), location, "{host}{path}");
    }
}

#[test]
fn a_domain_is_patched_and_deleted_only_when_empty() {
    let server = Server::with(&BASE_URL);
    let on = |method, host: &str| server.admin(method, &format!("/api/v1/domains/{host}"));
    put_domain(&server, "b.example", json!({"root_url": TARGET, "other_hosts": ["c.example"]}))
        .expect(201);
    let patched =
        on("PATCH", "b.example").json(&json!({"root_url": null, "not_found_url": TARGET})).send();
    let expected = json!({"host": "b.example", "default": false, "root_url": null, "not_found_url": TARGET, "other_hosts": ["c.example"], "cache_seconds": null});
    assert_eq!(patched.expect(200).json(), expected);
    refused(put_domain(&server, "c.example", json!({})), 409, "c.example");
    refused(
        put_domain(&server, "d.example", json!({"other_hosts": ["sho.example"]})),
        409,
        "sho.example",
    );
    refused(put_domain(&server, "d.example:80", json!({})), 400, "host");
    refused(put_domain(&server, "d.example", json!({"root_url": "javascript:1"})), 400, "root_url");

    link(&server, "c", json!({"domain": "b.example"}));
    refused(on("DELETE", "b.example").send(), 409, "links");
    refused(on("DELETE", "sho.example").send(), 409, "default");
    server.admin("DELETE", "/api/v1/links/c?domain=b.example").send().expect(204);
    on("DELETE", "b.example").send().expect(204);
    on("GET", "b.example").send().expect(404);
}

#[test]
fn a_new_base_url_strands_no_link() {
    let mut server = Server::with(&BASE_URL);
    put_domain(&server, "b.example", json!({})).expect(201);
    link(&server, "c", json!({}));
    server.restart_with(&["--base-url", "https://new.example"]);
    assert_eq!(read(&server, "c")["short_url"], "https://new.example/c");
    assert_eq!(
        [visit(&server, "new.example", "/c"), visit(&server, "sho.example", "/c")],
        [TARGET; 2]
    );

    server.restart_with(&["--base-url", "https://b.example"]);
    assert_eq!(link(&server, "d", json!({}))["short_url"], "https://b.example/d");
    assert_eq!(
        [visit(&server, "new.example", "/c"), visit(&server, "b.example", "/c")],
        [TARGET, ""]
    );
}
