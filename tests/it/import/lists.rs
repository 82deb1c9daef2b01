//! Sites' lists of redirects: what becomes a link, what a pattern, and what a bad row.

use serde_json::json;

use super::reading::{assert_bad, read};
use super::{assert_links, assert_says, assert_visits, exported, import};
use crate::support::Server;

const BASE: [&str; 2] = ["--target-base", "https://example.com"];
const PATTERNS: &str = "/api/v1/domains/127.0.0.1/patterns";

fn behind_proxy() -> Server {
    Server::with(&["--trusted-proxy=127.0.0.1", "--country-header=CF-IPCountry"])
}

fn leads_with(server: &Server, path: &str, header: (&str, &str)) -> String {
    server
        .request("GET", path)
        .header(header.0, header.1)
        .send()
        .location()
        .unwrap()
        .replace("https://example.com", "")
}

#[test]
fn netlify_keeps_placeholders_conditions_and_fallbacks_in_their_order() {
    let toml = r#"
        [build]
        publish = "site"
        [[redirects]]
        from = "/app"
        to = "/no/app"
        status = 302
        force = true
        conditions = {Country = ["NO", "SE"]}
        [[redirects]]
        from = "/app"
        to = "/app"
        status = 302
        [[redirects]]
        from = "/store"
        query = {id = ":id"}
        to = "/products/:id"
    "#;
    for file in [toml, include_str!("samples/site_redirects")] {
        let server = behind_proxy();
        import(&server, file, &BASE).expect(0);
        assert_visits(&server, "/app 302 /app\n/store?id=7 301 /products/7?id=7");
        assert_eq!(leads_with(&server, "/app", ("CF-IPCountry", "SE")), "/no/app");
        assert_eq!(
            exported(&server, &[])[0]["rules"].as_array().unwrap().last().unwrap()["if"]["country"],
            json!(["NO", "SE"])
        );
        if file == toml {
            continue;
        }
        assert_eq!(
            ["/app", "/"].map(|path| leads_with(&server, path, ("Accept-Language", "de-CH"))),
            ["/de/app", "/de/"]
        );
        let visits = "
            / 301 /en/
            /blog/2024/hi/ 301 /posts/hi/2024
            /blog 301 /posts
            /store?id=5 301 /products/five?id=5
            /store?other 301 /products?all
            /gone 410
            /help/a?b 308 /manual/a
            /blog/2024 302 /fallback
            old.example/blog 301 /from-old/blog";
        assert_visits(&server, visits);
    }
}

#[test]
fn netlify_rules_that_cannot_be_kept_are_bad_and_still_hide_later_ones() {
    let rules = "/a/* /index.html 200\n/a/b https://example.com/\n/c https://example.com/ 302 Role=admin\n\
                 /d/*/e https://example.com/\n/e https://example.com/ 404\n/api/v1/* https://example.com/\n\
                 /f/* https://example.com/:splat 301!\n/f/g https://example.com/g\n/h https://example.com/:splat\n\
                 /* /index.html 200\n/i https://example.com/\n/* https://example.com/\n/j https://example.com/\n/k/* https://example.com/\n";
    let causes = [
        (1, "rewrite"),
        (2, "line 1 matches first"),
        (3, "Role"),
        (4, "only at its end"),
        (5, "404"),
        (6, "own paths"),
        (8, "line 7 matches first"),
        (9, "no *"),
        (10, "rewrite"),
        (13, "line 12 matches"),
        (14, "line 12 matches"),
    ];
    assert_bad(rules, &causes);
}

#[test]
fn a_wildcard_below_an_earlier_pattern_does_not_hide_it() {
    let server = Server::start();
    import(&server, "/docs/:page/old /archive/:page\n/docs/* /help/:splat\n", &BASE).expect(0);
    assert_visits(&server, "/docs/a/old 301 /archive/a\n/docs/a 301 /help/a");
}

#[test]
fn vercel_keeps_its_parameters_statuses_and_conditions() {
    let server = behind_proxy();
    let file = json!({"redirects": [
        {"source": "/blog/:path*", "destination": "/news/:path*"},
        {"source": "/post/:id(\\d{1,})/:tab?", "destination": "/p/:id?tab=:tab", "permanent": false},
        {"source": "/old/(.*)", "destination": "https://example.com/$1", "statusCode": 301},
        {"source": "/a", "destination": "/nordic", "has": [{"type": "header", "key": "x-vercel-ip-country", "value": "(NO|SE)"}]},
        {"source": "/a", "destination": "/asked", "has": [{"type": "query", "key": "q"}]},
        {"source": "/a", "destination": "/plain?v=1"},
        {"source": "/b", "destination": "/c", "has": [{"type": "cookie", "key": "seen"}]},
        {"source": "/((?!api).*)", "destination": "/c"},
        {"source": "/:host", "destination": "https://:host.example/"},
    ]});
    let ran = import(
        &server,
        format!("{file:#}").replace("\n     ", ""),
        &[BASE[0], BASE[1], "--skip-bad"],
    )
    .expect(0);
    for cause in ["cookie seen", "look ahead", "whole host"] {
        assert_says(&ran.stderr, cause);
    }
    let visits = "
        /blog 308 /news/
        /blog/a/b?c 308 /news/a/b?c
        /blog/a/ 404
        /post/12/edit?tab=x 307 /p/12?tab=edit
        /post/x 404
        /old/a/ 301 /a/
        /a?q 308 /asked?q
        /a?v=2&w 308 /plain?v=1&w
        /a/ 404";
    assert_visits(&server, visits);
    assert_eq!(leads_with(&server, "/a", ("CF-IPCountry", "NO")), "/nordic");
}

#[test]
fn cloudflare_keeps_all_of_its_columns_and_the_longest_source_wins() {
    let server = Server::start();
    let rules = "s.example/,https://example.com/all/,302,,TRUE,TRUE,TRUE\n\
                 s.example/docs,https://example.com/help,301,TRUE,TRUE,TRUE,TRUE\n\
                 s.example/docs/old/,https://example.com/archive,308,,TRUE,TRUE,FALSE\n\
                 s.example/docs/a,https://example.com/a,,,TRUE\n\
                 t.example/a,https://example.com/t,301,,TRUE\nt.example/b,https://example.com/t\n";
    assert_says(
        &import(&server, rules, &["--skip-bad"]).expect(0).stderr,
        "line 5: includes subdomains, but other rows",
    );
    let visits = "
        /x/y 302 /all/x/y
        /docs/?q 301 /help/?q
        /docs/old/a 308 /archive
        /docs/a 301 /a
        /docs/a/ 301 /help/a/
        deep.www.s.example/docs/a 301 /a
        www.t.example/b 404";
    assert_visits(&server, visits);
    let item = json!({"result": [{"id": "1", "redirect": {"source_url": "s.example/a", "target_url": "https://example.com/", "subpath_matching": true}}]});
    assert_links(
        &read(item.to_string()).links,
        json!([{"alias": "a", "redirect_status": 301, "forward_path": true}]),
    );
}

#[test]
fn wordpress_keeps_its_regexes_gone_pages_and_disabled_rows() {
    let server = Server::start();
    let file = "source,target,regex,code,type,hits,title,status\n^/old/(.*),/new/$1,1,301,url,3,,active\n\
                /gone,,0,410,error,0,,active\n/off,/on,0,302,url,0,,disabled\n/?p=7,/seven,0,301,url,0,,active\n\
                /part,/whole,1,301,url,0,,active\n/login,/unknown,0,301,url,0,,active\n";
    assert_says(
        &import(&server, file, &[BASE[0], BASE[1], "--skip-bad"]).expect(0).stdout,
        "4 created, 0 unchanged, 2 bad",
    );
    assert_visits(&server, "/old/a?b 301 /new/a?b\n/gone 410\n/off 404\n/?p=7 301 /seven");
}

#[test]
fn a_column_that_changes_a_links_meaning_is_kept_or_makes_its_row_bad() {
    let dub = json!([{"shortLink": "https://s.example/a", "key": "a", "url": "https://example.com/", "ios": "https://ios.example/",
                      "geo": {"NO": "https://no.example/"}, "disabledAt": "2025-01-01T00:00:00Z", "rewrite": false}]);
    let rules = json!([{"if": {"device": ["ios"]}, "url": "https://ios.example/"}, {"if": {"country": ["NO"]}, "url": "https://no.example/"}]);
    assert_links(
        &read(dub.to_string()).links,
        json!([{"rules": rules, "active": false, "ignore_case": true}]),
    );
    let older = read(
        "link,url,clicks,createdAt\nhttps://s.example/a,https://example.com/,1,2025-01-01T00:00:00Z\n",
    );
    assert_links(&older.links, json!([{"ignore_case": true, "query_merge": "visitor"}]));
    let table = "code,url,permanent,private,has redirect rules\na,https://example.com/,yes,yes,no\nb,https://example.com/,,,yes\n";
    assert_links(&read(table).links, json!([{"redirect_status": 301, "active": false}]));
    assert_bad(table, &[(3, "\"has redirect rules\" changes what visitors get")]);
}

#[test]
fn an_nginx_map_is_read_by_what_it_looks_at_and_what_it_is_used_for() {
    let server = Server::start();
    let config = "map $request_uri $to {\n/index.php?id=1 /one;\n~^/old/(.*)$ /new/$1;\n~^/q\\?id=(\\d+) /q/$1;\ndefault /rest;\n}\n\
                  map $uri $backend { /a http://192.0.2.1; }\n\
                  server { location /p { proxy_pass $backend; }\nif ($to) { return 308 https://example.com$to; }\n\
                  if ($http_user_agent ~ Bot) { return 301 https://example.com/bots; } }\n";
    let ran = import(&server, config, &["--skip-bad"]).expect(0);
    for cause in [
        "line 4: the regular expression looks at the query",
        "line 7: its map is used by proxy_pass",
        "line 10: a redirect under this if",
    ] {
        assert_says(&ran.stderr, cause);
    }
    assert_visits(&server, "/index.php?id=1 308 /one\n/old/a?b 308 /new/a?b\n/a 308 /rest");
}

#[test]
fn a_server_that_only_upgrades_to_https_hides_nothing() {
    let config = "server { listen 80; server_name s.example www.s.example; return 301 https://www.s.example$request_uri; }\n\
                  server { listen 443 ssl; server_name www.s.example; location = /a { return 301 https://example.com/a; } }\n\
                  server { server_name t.example; return 301 https://t.example$request_uri; }\n\
                  server { server_name u.example v.example;\nif ($host = v.example) { return 302 https://example.com/v; }\n\
                  return 301 $scheme://example.com/u; }";
    let server = Server::start();
    let ran = import(&server, config, &["--skip-bad"]).expect(0);
    assert_says(&ran.stderr, "line 3: sends every path to its own host");
    assert_says(&ran.stderr, "line 6: the target has $scheme");
    assert_visits(
        &server,
        "/a 301 https://www.s.example/a\nwww.s.example/a 301 /a\nv.example/x 302 /v",
    );
}

#[test]
fn apache_lines_that_are_not_read_are_bad() {
    let file = "RewriteEngine On\nRewriteRule ^a$ /b [R=301,L]\nRewriteRule . /index.php [L]\n<If \"%{HTTPS} == 'off'\">\n\
                Redirect / https://example.com/\n</If>\nRedirect 404 /c\nRedirect 301 /d\nRedirect e https://example.com/\n";
    assert_bad(
        file,
        &[
            (2, "RewriteRule"),
            (5, "inside \"<if\""),
            (7, "404"),
            (8, "not a status, a source"),
            (9, "slash"),
        ],
    );
}

#[test]
fn a_files_patterns_join_the_domains_own_before_its_catch_all() {
    let server = Server::start();
    let own = json!([{"path": "/mine/*", "url": "https://example.com/mine"}, {"path": "/*", "url": "https://example.com/rest"}]);
    server.admin("PUT", PATTERNS).json(&json!({"patterns": own})).send().expect(200);
    let file = "/a/* https://example.com/a\n/mine/* https://example.com/other\n/loop/* http://127.0.0.1/loop/x\n/c/* ftp://example.com/\n";
    let refused = import(&server, file, &[]).expect(1).stderr;
    for cause in [
        "line 2: the domain has another pattern",
        "line 3: makes a redirect loop",
        "line 4: url: has the scheme",
    ] {
        assert_says(&refused, cause);
    }
    assert_visits(&server, "/a/b 302 /rest");
    assert_says(
        &import(&server, file, &["--skip-bad"]).expect(0).stdout,
        "1 created, 0 unchanged, 3 bad",
    );
    assert_visits(&server, "/a/b 301 /a\n/mine/b 302 /mine\n/z 302 /rest");
    assert_says(
        &import(&server, file, &["--skip-bad", "--overwrite"]).expect(0).stdout,
        "0 created, 1 updated, 1 unchanged",
    );
    assert_visits(&server, "/mine/b 301 /other");

    let writer = server.create_key("ann", "writer");
    assert_says(
        &import(&server, "/w/* https://example.com/\n", &["--key", &writer]).expect(1).stderr,
        "admin's key",
    );
}

#[test]
fn a_redirect_that_not_every_visitor_gets_to_is_bad() {
    let config = "server { server_name s.example;\nlocation = /a { if ($remote_addr != 10.0.0.1) { return 403; }\n\
                  return 302 https://example.com/a; }\nlocation = /b { return 302 https://example.com/b; internal; }\n\
                  location = /c { if ($arg_stay) { break; } return 302 https://example.com/c; }\n\
                  location = /open { return 302 https://example.com/open; } }\n\
                  server { server_name t.example; if ($bad_bot) { return 444; }\n\
                  location / { return 302 https://example.com/; } }\n";
    let causes =
        [(3, "line 2 keeps"), (4, "line 4 keeps"), (5, "line 5 keeps"), (8, "line 7 keeps")];
    assert_bad(config, &causes);
    let redirect = "Redirect 301 /a https://example.com/a\n";
    assert_bad(
        &format!("{redirect}<RequireAll>\nRequire ip 10\n</RequireAll>\n"),
        &[(1, "line 3 keeps")],
    );

    let open = "Require all granted\n<Files a>\nDeny from all\n</Files>\nRewriteRule ^b - [F,L]\n";
    let ran = import(&Server::start(), format!("{open}{redirect}"), &[]).expect(0);
    assert_says(&ran.stderr, "lines 3, 5: what Apache forbids is left out");
}

#[test]
fn what_would_be_misread_is_bad() {
    let dump = "http { map $uri $page { /b /b2; }\nserver { server_name s.example; include snippet; rewrite ^/c$ $page last; } }\n\
                # configuration file snippet:\nlocation = /a { return 301 https://example.com/a; }\n";
    assert_bad(dump, &[(1, "used by rewrite"), (4, "outside any server")]);
    assert_bad("Define T a\nRedirect /a https://example.com/${T}\n", &[(2, "variable")]);
    let has = json!([{"type": "query", "key": "id"}]);
    let redirect = json!({"source": "/a", "destination": "https://example.com/?x=:id", "has": has});
    assert_bad(&json!({"redirects": [redirect]}).to_string(), &[(1, "query id")]);
}

#[test]
fn each_nginx_host_gets_what_its_own_server_does() {
    let config = "server { listen 443 ssl; server_name app.example; location / { proxy_pass http://app; } }\n\
                  server { server_name app.example; return 301 https://example.com$request_uri; }\n\
                  server { server_name s.example www.s.example;\n\
                  if ($host = www.s.example) { rewrite ^/a$ https://example.com/www permanent; }\n\
                  location = /b { return 302 https://example.com/b; }\n\
                  location /h { rewrite .* https://example.com/h$1 permanent; }\n\
                  location /blog/ { rewrite ^/blog/(\\d+)$ https://example.com/$1 permanent; } }\n";
    let server = Server::start();
    let ran = import(&server, config, &[]).expect(0);
    assert_says(&ran.stderr, "line 2: this server is left out");
    assert_says(&ran.stderr, "7: what nginx answers without a redirect");
    let visits =
        "app.example/x 404\nwww.s.example/a 301 /www\nwww.s.example/b 302 /b\n/a 404\n/h/z 301 /h";
    assert_visits(&server, visits);
}
