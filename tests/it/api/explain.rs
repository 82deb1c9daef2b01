//! Explaining an address.

use super::*;

fn explain(server: &Server, key: &str, url: &str, more: &str) -> Value {
    let url = shorthop::client::escape(url);
    server
        .request("GET", &format!("/api/v1/explain?url={url}{more}"))
        .key(key)
        .send()
        .expect(200)
        .json()
}

#[test]
fn an_explanation_is_what_a_visitor_gets_and_counts_nothing() {
    let server = Server::with(&BASE_URL);
    let rules = json!([{"if": {"language": ["de"]}, "url": "https://de.example/"}, {"if": {"device": ["ios"]}, "url": "https://ios.example/"}]);
    link(&server, "app", json!({"rules": rules, "forward_path": true, "forward_query": true}));
    link(&server, "once", json!({"max_clicks": 1}));
    link(&server, "off", json!({"active": false}));
    link(&server, "locked", json!({"password": "pw"}));
    put_patterns(&server, json!([{"path": "/x/*", "redirect_status": 410}, {"path": "/p/:id", "url": "https://example.com/:id"}])).expect(200);
    server
        .admin("PUT", "/api/v1/domains/sho.example/files/robots.txt")
        .body("a")
        .send()
        .expect(201);
    let cases = [
        ("/app/a?b", "link"),
        ("/once", "link"),
        ("/off", "link"),
        ("/locked", "link"),
        ("/p/7", "pattern"),
        ("/x", "pattern"),
        ("/robots.txt", "file"),
        ("/", "server"),
        ("/none", "nothing"),
    ];
    let told =
        cases.map(|(path, _)| explain(&server, &server.key, &format!("sho.example{path}"), ""));
    assert_eq!((&told[2]["state"], &told[4]["index"]), (&json!("inactive"), &json!(1)));
    assert_eq!(explain(&server, &server.key, "/p/1", "")["pattern"]["hits"], 0);
    assert_eq!(read(&server, "app")["clicks"], 0);
    for ((path, by), told) in cases.iter().zip(&told) {
        let reply = server.get(path);
        assert_eq!(
            json!([told["by"], told["status"], told["location"]]),
            json!([by, reply.status, reply.location()]),
            "{path}"
        );
    }
    let printed = server
        .cli(&["explain", "https://sho.example/app", "--user-agent", "iPhone"])
        .expect(0)
        .stdout;
    assert!(
        printed
            .starts_with("302 https://ios.example/\nby rule 2 of the link https://sho.example/app"),
        "{printed}"
    );
    assert_eq!(explain(&server, &server.key, "/app", "&language=de-AT")["index"], 0);
    refused(
        server.admin("GET", "/api/v1/explain?url=/a&at=noon").send(),
        400,
        "at: must be an RFC 3339",
    );
    refused(server.admin("GET", "/api/v1/explain").send(), 400, "url");
}

#[test]
fn an_owner_learns_nothing_of_other_addresses() {
    let server = Server::with(&BASE_URL);
    let bob = server.create_key("bob", "reader");
    link(&server, "mine", json!({"owner": "bob"}));
    link(&server, "theirs", json!({}));
    put_patterns(&server, json!([{"path": "/p/*", "url": TARGET}])).expect(200);
    assert_eq!(explain(&server, &bob, "/mine", "")["location"], TARGET);
    let [theirs, pattern, free] = ["/theirs", "/p/a", "/free"].map(|path| {
        let mut told = explain(&server, &bob, path, "");
        told["url"].take();
        told
    });
    assert!(
        theirs == pattern
            && theirs == free
            && theirs["by"] == "hidden"
            && theirs["status"].is_null()
    );
}
