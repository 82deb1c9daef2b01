//! Pages of other origins.

use super::*;

#[test]
fn only_a_named_origin_may_read_replies_and_never_with_credentials() {
    let server = Server::with(&["--cors-origin", "https://App.example:443/"]);
    link(&server, "c", json!({}));
    let from = |origin: &str| {
        [
            server.request("OPTIONS", "/api/v1/links/c"),
            server.admin("GET", "/api/v1/links/c"),
            server.admin("GET", "/api/v1/export"),
            server.admin("GET", "/api/v1/links?colour=red"),
            server.admin("GET", "/api/v1/links/none"),
            server.request("GET", LINKS),
            server.admin("POST", LINKS).body(vec![b' '; 300_000]),
        ]
        .map(|request| request.header("Origin", origin).send())
    };
    let replies = from("https://app.example");
    assert_eq!(replies.each_ref().map(|reply| reply.status), [204, 200, 200, 400, 404, 401, 413]);
    for reply in &replies {
        assert_eq!(
            reply.header("access-control-allow-origin"),
            Some("https://app.example"),
            "{reply:?}"
        );
        assert_eq!(reply.header("access-control-allow-credentials"), None);
    }
    assert!(replies[0].header("access-control-allow-methods").unwrap().contains("PATCH"));
    assert!(replies[0].header("access-control-allow-headers").unwrap().contains("Authorization"));
    for origin in ["https://app.example.org", "http://app.example", "null"] {
        assert!(
            from(origin).iter().all(|reply| reply.header("access-control-allow-origin").is_none())
        );
    }
}
