//! Each product's sample gives its right result on a server.

use serde_json::json;

use super::{assert_links, assert_says, assert_visits, exported, import, visit};
use crate::support::Server;

fn location(server: &Server, target: &str) -> (u16, String) {
    visit(server, "s.example", target)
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
fn nginx_map_ignores_case_and_keeps_its_regex() {
    let server = Server::start();
    let ran = import(&server, include_str!("samples/nginx.map"), &[]).expect(0);
    assert_says(&ran.stderr, "--status");
    assert_eq!(ran.stdout, "3 created, 0 unchanged, 0 bad, 1 warning\n");
    assert_visits(&server, "/blog/a/b 302 /news/a/b");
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

#[test]
fn every_old_address_answers_as_it_did() {
    let base = ["--target-base", "https://example.com"];
    for (file, flags, visits) in [
        (
            include_str!("samples/escaped-keys.map"),
            &[][..],
            "/price%20list 302 /prices\n/caf%C3%A9 302 /cafe",
        ),
        (include_str!("samples/polr.csv"), &[], "/a2 404\n/a3 404\n/a3/k7f2 404"),
        (
            include_str!("samples/cloudflare-header.csv"),
            &[],
            "/docs/a 301 /help/a\n/docs/ 301 /help/\n/docs 301 /help",
        ),
        (
            include_str!("samples/vercel.json"),
            &["--skip-bad"],
            "/chat?a 308 /chat?a\n/m 404\nm.example/m 308 /m\nm.example/chat 308 /chat\n/stats.js 404",
        ),
        (include_str!("samples/dub.csv"), &[], "/SPRING?a=1 302 /sale?a=1"),
        (
            include_str!("samples/_redirects"),
            &["--skip-bad"],
            "/spring/?a 301 /sale?a\n/docs 302 /help/\n/docs/a/?b 302 /help/a/?b",
        ),
        (include_str!("samples/shlink.csv"), &[], "/spring?p=3 302 /sale?p=3"),
        (
            include_str!("samples/kutt.json"),
            &["--domain", "s.example"],
            "www.s.example/spring 302 /sale",
        ),
        (
            include_str!("samples/htaccess"),
            &base,
            "/old-menu 301 /menu\n/old-hours/?a 301 /hours/?a\n/old-menus 404",
        ),
        (include_str!("samples/wordpress.csv"), &[], "/old-menu 301 /menu"),
        (include_str!("samples/netlify.toml"), &[], "/a?b 301 /a?b"),
        (
            include_str!("samples/colon_redirects"),
            &[],
            "/handbook 302 https://team.example.com/:f:/g/docs/AbC123",
        ),
        (
            include_str!("samples/pair_redirects"),
            &[],
            "/blog 301 /news\n/blog/ 301 /news\n/blog/post 301 /news/post",
        ),
        (include_str!("samples/fallback_redirects"), &[], "/old/a 301 /new\n/other 301 /\n/ 301 /"),
        (
            include_str!("samples/query-source.csv"),
            &[],
            "/manual.html?lang=en 302 /manual\n/manual.html 404",
        ),
    ] {
        let server = Server::start();
        import(&server, file, flags).expect(0);
        assert_visits(&server, visits);
        assert!(import(&server, file, flags).expect(0).stdout.starts_with("0 created"), "{file}");
    }
}

#[test]
fn what_the_released_version_imported_is_unchanged_until_it_is_overwritten() {
    let Some(released) = crate::support::released_binary() else { return };
    for (file, before, after) in [
        (include_str!("samples/dub.csv"), "/SPRING 404", "/SPRING 302 /sale"),
        (include_str!("samples/_redirects"), "/docs?a 302 /help", "/docs?a 302 /help/?a"),
        (
            include_str!("samples/shlink.csv"),
            "/spring?p=3 302 /sale?p=1,2&p=3",
            "/spring?p=3 302 /sale?p=3",
        ),
        (include_str!("samples/cloudflare.csv"), "/docs/ 302 /help", "/docs/ 302 /help/"),
        (
            "map $uri $to { /a https://example.com/a; }\nserver { if ($to) { return 308 $to; } }",
            "/a 302 /a",
            "/a 308 /a",
        ),
    ] {
        let mut server = Server::builder().program(&released).start();
        std::fs::write(server.path("input"), file).unwrap();
        let mut old_import = crate::support::isolated(&released);
        old_import
            .args(["import", "input", "--skip-bad", "--server", &server.url()])
            .env("SHORTHOP_KEY", &server.key);
        crate::support::run(old_import.current_dir(server.folder())).expect(0);
        server.stop();
        server.settings = Server::builder();
        server.launch();

        let again = import(&server, file, &["--skip-bad"]).expect(0);
        assert_says(&again.stderr, "--overwrite corrects");
        assert!(
            again.stdout.starts_with("0 created") && !again.stderr.contains("is taken"),
            "{}",
            again.stderr
        );
        assert_visits(&server, before);
        import(&server, file, &["--skip-bad", "--overwrite"]).expect(0);
        assert_visits(&server, after);
    }
}
