//! `shorthop import --from`, against another Shorthop and against servers that misbehave.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;
use crate::support::{Ran, run};

fn pull(into: &Server, (product, url, key): (&str, &str, &str), flags: &[&str]) -> Ran {
    let mut command =
        into.command(&[&["import", "--json", "--from", product, url], flags].concat());
    run(command.env("SHORTHOP_SOURCE_KEY", key).env("TMPDIR", into.folder()))
}

fn exported(server: &Server, fields: &[&str]) -> Vec<String> {
    let text = server.admin("GET", "/api/v1/export").send().text();
    let chosen = |line: &str| {
        line.parse::<Value>()
            .map(|link| json!(Vec::from_iter(fields.iter().map(|it| &link[it]))).to_string())
    };
    let mut links = Vec::from_iter(text.lines().map(|line| chosen(line).unwrap()));
    links.sort();
    links
}

/// Answers each request, by its number, path and parameters. A status of 0 hangs up. Returns its URL.
fn source(
    answer: impl Fn(usize, &str, HashMap<String, String>) -> (u16, Value) + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (number, socket) in listener.incoming().enumerate() {
            let mut socket = BufReader::new(socket.unwrap());
            let head = Vec::from_iter(
                socket.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()),
            );
            let length = head
                .iter()
                .find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = String::new();
            socket.by_ref().take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
            let target = head[0].split(' ').nth(1).unwrap();
            let (path, query) = target.split_once('?').unwrap_or((target, &body));
            let (status, body) = answer(
                number,
                path,
                url::form_urlencoded::parse(query.as_bytes()).into_owned().collect(),
            );
            if status > 0 {
                let head =
                    "Connection: close\r\nRetry-After: 0\r\nLocation: http://127.0.0.1:1/moved";
                write!(socket.get_mut(), "HTTP/1.1 {status} X\r\n{head}\r\n\r\n{body}").unwrap();
            }
        }
    });
    url
}

#[test]
fn one_shorthop_pulls_from_another_through_each_api() {
    let from = Server::with(&[&BASE_URL[..], &["--compat=shlink", "--compat=yourls"]].concat());
    put_domain(&from, "go.example", json!({})).expect(201);
    let rules =
        json!([{"if": {"device": ["ios"], "query": {"a": true}}, "url": "https://apps.example/"}]);
    link(
        &from,
        "dir/café 100%",
        json!({"rules": rules, "domain": "go.example", "title": "null", "tags": ["a, b", "c"]}),
    );
    link(
        &from,
        "007",
        json!({"max_clicks": 5, "clicks": 5, "forward_query": true, "query_merge": "visitor"}),
    );
    link(
        &from,
        "ended",
        json!({"starts_at": rfc3339(1000), "expires_at": rfc3339(2000), "created_at": rfc3339(500)}),
    );
    let rows = (0..2100).map(|n| json!({"url": format!("{TARGET}{n}"), "clicks": n % 3}));
    send_batch(&from, &from.key, json!({"links": Vec::from_iter(rows)}));
    let common = ["short_url", "url", "title", "created_at", "clicks"];
    let more =
        ["tags", "rules", "max_clicks", "starts_at", "expires_at", "forward_query", "query_merge"];
    for (product, path, fields) in [
        ("yourls", "/yourls-api.php", common.to_vec()),
        ("shlink", "/", [&common[..], &more].concat()),
    ] {
        let (into, url) = (Server::with(&BASE_URL), from.url() + path);
        let summary = |flags| {
            pull(&into, (product, &url, &from.key), flags)
                .expect(0)
                .stdout
                .parse::<Value>()
                .unwrap()
        };
        assert_eq!(
            (&summary(&["--dry-run"])["created"], found(&into, "")),
            (&json!(2103), json!([]))
        );
        let first = summary(&[]);
        assert_eq!((&first["created"], &first["bad"]), (&json!(2103), &json!(0)), "{first}");
        assert!(exported(&into, &fields) == exported(&from, &fields), "{product}");
        assert_eq!(summary(&[])["unchanged"], 2103);
        let message = pull(&into, (product, &url, "wrong"), &[]).expect(1).stderr;
        assert!(message.contains("unknown or revoked (check SHORTHOP_SOURCE_KEY)"), "{message}");
    }
}

#[test]
fn a_pull_tries_again_and_finds_the_link_that_a_delete_has_moved_past_it() {
    let url = source(|number, path, form| {
        assert_eq!((path, &*form["signature"]), ("/go/yourls-api.php", "secret"));
        let [start, limit] = ["start", "limit"].map(|name| form[name].parse::<usize>().unwrap());
        // After the first page, one link is deleted and one is added. Numbers are texts, as from older PHP.
        let first = usize::from(number > 2);
        let link = |n| json!({"shorturl": format!("https://sho.example/go/{n}"), "url": TARGET, "title": "", "timestamp": "2020-06-01 12:00:00", "ip": "192.0.2.1", "clicks": "3"});
        let links =
            (first..first + 1030).skip(start).take(limit).map(|n| (format!("link_{n}"), link(n)));
        let page =
            json!({"links": serde_json::Map::from_iter(links), "stats": {"total_links": "1030"}});
        (*[0, 503].get(number).unwrap_or(&200), page)
    });
    let into = Server::with(&BASE_URL);
    let ran = pull(
        &into,
        ("yourls", &format!("{url}/go/"), "secret"),
        &["--timezone=+02:00", "--status=301"],
    )
    .expect(0);
    assert!(
        ran.stderr.contains("answered 503; trying again") && ran.stderr.contains("read again"),
        "{ran:?}"
    );
    let moved = read(&into, "go%2F1024");
    assert_eq!(
        json!([moved["clicks"], moved["created_at"], moved["redirect_status"]]),
        json!([3, "2020-06-01T10:00:00Z", 301])
    );
}

#[test]
fn a_link_with_a_rule_that_cannot_be_kept_is_a_bad_row_and_older_replies_are_read() {
    let url = source(|_, path, query| {
        let link = |code: &str, mut fields: Value| {
            (fields["shortCode"], fields["longUrl"]) = (json!(code), json!(TARGET));
            fields["shortUrl"] = json!(format!("https://sho.example/{code}"));
            fields
        };
        let links = [
            link("city", json!({})),
            link(
                "never",
                json!({"hasRedirectRules": false, "meta": {"maxVisits": 0}, "title": "字".repeat(400)}),
            ),
            link(
                "third",
                json!({"visitsCount": 4, "deviceLongUrls": {"ios": "https://apps.example/", "android": null}}),
            ),
        ];
        let city = json!([{"longUrl": TARGET, "conditions": [{"type": "geolocation-city-name", "matchValue": "Graz"}]}]);
        match path {
            "/rest/v3/short-urls" if query["itemsPerPage"].len() > 2 => (413, json!({})),
            "/rest/v3/short-urls" => {
                (200, json!({"shortUrls": {"data": links, "pagination": {"totalItems": 3}}}))
            }
            "/rest/v3/short-urls/city/redirect-rules" => (200, json!({"redirectRules": city})),
            _ => (404, json!({})),
        }
    });
    let into = Server::with(&BASE_URL);
    let message = pull(&into, ("shlink", &url, "key"), &[]).expect(1).stderr;
    assert!(
        message.contains("line 1: ") && message.contains("the pulled links stay in"),
        "{message}"
    );
    assert!(holds(into.folder(), "geolocation-city-name") && found(&into, "") == json!([]));
    pull(&into, ("shlink", &url, "key"), &["--skip-bad"]).expect(0);
    let third = read(&into, "third");
    assert_eq!(
        (&third["clicks"], &third["rules"][0]["if"]),
        (&json!(4), &json!({"device": ["ios"]}))
    );
    assert_eq!(read(&into, "never")["title"], "字".repeat(341));
    ["/city", "/never"].iter().for_each(|path| drop(into.get(path).expect(404)));
}

#[test]
fn a_source_that_is_not_what_it_should_be_imports_nothing_and_is_named() {
    let into = Server::start();
    let never_all = json!({"links": {"link_1": {"shorturl": "https://a.example/a", "url": TARGET}}, "stats": {"total_links": 2}});
    for (status, body, cause) in [
        (301, json!(null), "redirects to http://127.0.0.1:1/moved"),
        (200, json!("<html>"), "not as that product's API does"),
        (502, json!(null), "answered 502, in each of 8 tries"),
        (200, json!({"stats": {"total_links": u64::MAX}}), "--max-rows"),
        (200, never_all, "kept moving between pages"),
    ] {
        let url = source(move |_, _, _| (status, body.clone()));
        let message = pull(&into, ("yourls", &url, "key"), &[]).expect(1).stderr;
        assert!(message.contains(cause), "{message}");
    }
    let message =
        pull(&into, ("yourls", "http://127.0.0.1:1/?signature=secret", ""), &[]).expect(1).stderr;
    assert!(
        message.contains("put the key in")
            && !message.contains("secret")
            && found(&into, "") == json!([])
    );
}
