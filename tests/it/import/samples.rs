//! Each product's sample gives its right result on a server.

use serde_json::json;

use super::{assert_links, assert_says, exported, import};
use crate::support::Server;

fn location(server: &Server, target: &str) -> (u16, String) {
    let reply = server.request("GET", target).header("Host", "s.example").send();
    (reply.status, reply.header("location").unwrap_or_default().to_owned())
}

#[test]
fn shlink_keeps_codes_tags_and_instants_and_warns_of_lost_limits() {
    let server = Server::start();
    let ran = import(&server, include_str!("samples/shlink.csv"), &[]).expect(0);
    assert_says(&ran.stderr, "no expiry or visit limit");
    let links = json!([
        {"domain": "s.example", "code": "café", "clicks": 0, "title": null, "tags": [],
         "created_at": "2024-08-31T22:30:00Z", "forward_query": true},
        {"domain": "s.example", "code": "spring", "clicks": 41, "title": "Spring, part 1",
         "tags": ["mail", "2024"], "created_at": "2024-08-15T19:03:56Z"},
    ]);
    assert_links(&exported(&server, &[]), links);
    assert_eq!(
        location(&server, "/spring?a=b"),
        (302, "https://example.com/sale?p=1,2&a=b".into())
    );
    assert_eq!(location(&server, "/caf%C3%A9"), (302, "https://example.com/menu".into()));
}

#[test]
fn yourls_loses_its_slashes() {
    let server = Server::start();
    import(&server, include_str!("samples/yourls.csv"), &[]).expect(0);
    let links = json!([
        {"code": "2x", "url": "https://example.com/c%2B%2B.png", "clicks": 7},
        {"code": "spring", "url": "https://example.com/sale?p=1,2", "clicks": 41},
    ]);
    assert_links(&exported(&server, &[]), links);
}

#[test]
fn yourls_table_is_read_in_the_given_zone() {
    let server = Server::start();
    let dump = "keyword,url,title,timestamp,ip,clicks\n\
                007,https://example.com/,Bond,2024-07-01 12:00:00,192.0.2.1,3\n";
    assert_says(&import(&server, dump, &["--dry-run"]).expect(0).stderr, "read as UTC");
    import(&server, dump, &["--timezone", "Europe/Paris"]).expect(0);
    let link = json!([{"code": "007", "created_at": "2024-07-01T10:00:00Z", "clicks": 3}]);
    assert_links(&exported(&server, &[]), link);
}

#[test]
fn bitly_keeps_both_back_halves_and_counts_clicks_once() {
    let server = Server::start();
    import(&server, include_str!("samples/bitly.csv"), &[]).expect(0);
    let links = json!([
        {"code": "3xYz", "domain": "s.example", "clicks": 41, "created_at": "2025-07-28T14:30:00Z"},
        {"code": "4aBc", "url": "https://example.com/menu", "clicks": 7, "active": true},
        {"code": "spring", "domain": "s.example", "clicks": 0, "title": "Spring"},
    ]);
    assert_links(&exported(&server, &[]), links);
    for path in ["/3xYz", "/spring"] {
        assert_eq!(location(&server, path), (302, "https://example.com/sale".into()));
    }
}

#[test]
fn dub_loses_the_apostrophe_before_a_formula() {
    let server = Server::start();
    import(&server, include_str!("samples/dub.csv"), &[]).expect(0);
    let titled =
        "Short link,Destination URL,Title\nhttps://s.example/z,https://example.com/,'-50% off\n";
    import(&server, titled, &[]).expect(0);
    let links = json!([
        {"code": "spring", "domain": "s.example", "clicks": 41, "created_at": "2026-01-05T09:30:00Z"},
        {"code": "z", "title": "-50% off"},
    ]);
    assert_links(&exported(&server, &[]), links);
}

#[test]
fn cloudflare_is_permanent_and_forwards_what_it_did() {
    let server = Server::start();
    import(&server, include_str!("samples/cloudflare.csv"), &[]).expect(0);
    assert_eq!(location(&server, "/spring?a"), (301, "https://example.com/sale".into()));
    assert_eq!(location(&server, "/spring/more").0, 404);
    assert_eq!(location(&server, "/docs/a/b?c"), (302, "https://example.com/help/a/b?c".into()));
}

#[test]
fn nginx_map_ignores_case_and_refuses_its_regex() {
    let server = Server::start();
    let map = include_str!("samples/nginx.map");
    assert_says(&import(&server, map, &[]).expect(1).stderr, "line 5: a regular expression");
    assert_links(&exported(&server, &[]), json!([]));
    let ran = import(&server, map, &["--skip-bad"]).expect(0);
    assert_says(&ran.stderr, "--status");
    assert_eq!(ran.stdout, "2 created, 0 unchanged, 1 bad, 1 warning\n");
    assert_eq!(location(&server, "/SPRING"), (302, "https://example.com/sale".into()));
    assert_eq!(location(&server, "/old/page.html"), (302, "https://example.com/new#top".into()));
}

#[test]
fn nginx_root_key_sets_the_root_url() {
    let server = Server::start();
    let map = "/ https://example.com/home;\n/a https://example.com/a;\n";
    let flags = ["--status", "308", "--domain", "s.example"];
    import(&server, map, &flags).expect(0);
    assert_eq!(location(&server, "/").1, "https://example.com/home");
    assert_eq!(location(&server, "/a").0, 308);
    assert_says(&import(&server, map, &flags).expect(0).stdout, "0 created, 2 unchanged");
    let moved = import(&server, "/ https://example.com/other;\n", &flags).expect(1);
    assert_says(&moved.stderr, "another root_url");
}

#[test]
fn netlify_forwards_a_splat_and_refuses_a_rewrite() {
    let server = Server::start();
    let ran = import(&server, include_str!("samples/_redirects"), &["--skip-bad"]).expect(0);
    assert_says(&ran.stderr, "line 4: status 200 is a rewrite");
    assert_eq!(exported(&server, &[]).len(), 2);
    assert_eq!(location(&server, "/spring"), (301, "https://example.com/sale".into()));
    assert_eq!(location(&server, "/docs/a"), (302, "https://example.com/help/a".into()));
}

#[test]
fn kutt_link_with_a_lost_password_arrives_inactive() {
    let server = Server::start();
    let ran = import(&server, include_str!("samples/kutt.json"), &[]).expect(0);
    assert_says(&ran.stderr, "line 3: had a password");
    let links = json!([
        {"code": "payroll", "active": false, "clicks": 2},
        {"code": "spring", "active": true, "clicks": 41, "title": "Spring",
         "created_at": "2025-03-01T09:30:00Z"},
    ]);
    assert_links(&exported(&server, &[]), links);
    assert_eq!(location(&server, "/payroll").0, 404);
}

#[test]
fn chhoto_expiry_is_unix_time_and_zero_is_never() {
    let server = Server::start();
    import(&server, include_str!("samples/chhoto.json"), &[]).expect(0);
    let ended =
        r#"[{"shortlink": "was", "longlink": "https://example.com/", "expiry_time": 1700000000}]"#;
    import(&server, ended, &[]).expect(0);
    let links = json!([
        {"code": "spring", "clicks": 41, "title": "Spring", "expires_at": null},
        {"code": "was", "expires_at": "2023-11-14T22:13:20Z"},
    ]);
    assert_links(&exported(&server, &[]), links);
}
