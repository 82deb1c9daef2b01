//! YOURLS's API.

use super::*;
use crate::support::{Request, python_with, run};

const API: &str = "/yourls-api.php";

fn start(flags: &[&str]) -> Server {
    Server::with(&[&["--compat=yourls"], flags].concat())
}

fn ask(server: &Server, key: &str, query: &str) -> Reply {
    server.get(&format!("{API}?signature={key}&{query}"))
}

#[test]
fn two_public_clients_work_through_all_of_their_calls() {
    let Some(mut python) = python_with("yourls", "yourls").and(python_with("pyourls3", "pyourls3"))
    else {
        return;
    };
    let server = start(&[]);
    link(
        &server,
        "popular",
        json!({"url": "https://example.com/p", "clicks": 7, "created_at": rfc3339(now() - 99)}),
    );
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/api/yourls_clients.py");
    run(python.args([script, &server.url(), &server.key]).env("no_proxy", "*")).expect(0);
}

#[test]
fn each_format_has_the_fields_and_the_status_and_keeps_text_as_text() {
    let server = start(&BASE_URL);
    let ask = |query: &str| ask(&server, &server.key, query);
    let made =
        ask("action=shorturl&url=https://example.com/?a%26b&keyword=k&title=%3Cb%3E").expect(200);
    assert_eq!(made.header("content-type"), Some("application/xml; charset=utf-8"));
    for part in [
        "<result>",
        "<title>&lt;b&gt;</title>",
        "?a&amp;b</url>",
        "<shorturl>https://sho.example/k</shorturl>",
        "<statusCode>200<",
    ] {
        assert!(made.text().contains(part), "{}", made.text());
    }
    for (query, status, line) in [
        ("action=expand&shorturl=http://SHO.example/k", 200, "https://example.com/?a&b"),
        ("action=shorturl&url=https://example.com/?a%26b", 400, "https://sho.example/k"),
        ("action=expand&shorturl=https://other.example/k", 404, "not found"),
        ("action=version", 200, "1.10.0"),
        ("action=db-stats", 200, "Need either XML or JSON format for stats"),
        ("action=none", 400, "Unknown or missing \"action\" parameter"),
    ] {
        assert_eq!(ask(&format!("format=simple&{query}")).expect(status).text(), line);
    }
    for (query, code) in [
        ("url=https://example.com/?a%26b", "error:url"),
        ("url=https://example.com/&keyword=k", "error:keyword"),
        ("url=https://example.com/&keyword=yourls-api.php", "error:keyword"),
        ("url=example", "error:nourl"),
        ("url=https://sho.example/k", "error:noloop"),
    ] {
        let failed = ask(&format!("format=json&action=shorturl&{query}")).expect(400).json();
        assert_eq!(
            [&failed["status"], &failed["code"], &failed["errorCode"]],
            ["fail", code, "400"]
        );
    }
    assert!(
        ask("action=expand&shorturl=%00%3C").expect(404).text().contains("<keyword>\u{fffd}&lt;<")
    );
    assert_eq!(
        ask("action=version&db=1&format=jsonp&callback=my.f").text(),
        r#"my.f({"version":"1.10.0","db_version":"507"})"#
    );
    ask("action=version&format=jsonp&callback=alert(1)//").expect(400);
    ask("action=stats&limit=-1").expect(400);
    ask(&"a&".repeat(200)).expect(400);
    server
        .request("HEAD", &format!("{API}?signature={}&action=shorturl&url={TARGET}", server.key))
        .send()
        .expect(400);
    assert_eq!(found(&server, ""), json!(["k"]));
    link(&server, "locked", json!({"password": "pw"}));
    let open = [200, 400].map(|status| {
        ask(&format!("format=simple&action=shorturl&url={TARGET}")).expect(status).text()
    });
    assert!(open[0] == open[1] && !open[0].ends_with("locked"), "{open:?}");
}

#[test]
fn a_form_in_parts_works_as_php_sends_it_and_the_host_chooses_the_domain() {
    let server = start(&BASE_URL);
    put_domain(&server, "go.example", json!({})).expect(201);
    let fields = [
        ("username", "ann"),
        ("password", &server.key),
        ("action", "shorturl"),
        ("url", TARGET),
        ("keyword", "é"),
    ];
    let parts = fields.map(|(name, value)| {
        format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    });
    let post = |body: String| {
        let request =
            server.request("POST", &format!("{API}?format=simple")).header("Host", "go.example");
        request.header("Content-Type", "multipart/form-data; boundary=cut").body(body).send()
    };
    assert!(post(parts.concat()).expect(400).text().contains("not whole"));
    assert_eq!(
        post(parts.concat() + "--cut--\r\n").expect(200).text(),
        "https://go.example/%C3%A9"
    );
}

#[test]
fn keys_have_their_roles_and_limits_and_a_timed_signature_is_explained() {
    let server = start(&[]);
    link(&server, "foreign", json!({}));
    let limited = server
        .admin("POST", "/api/v1/keys")
        .json(&json!({"owner": "ann", "rate": 1}))
        .send()
        .json();
    let (ann, reader) = (limited["key"].as_str().unwrap(), server.create_key("ann", "reader"));
    let shorten =
        |key, n| ask(&server, key, &format!("format=json&action=shorturl&url={TARGET}{n}"));
    shorten(ann, 1).expect(200);
    assert_eq!(shorten(ann, 2).expect(429).json()["code"], "error:flood");
    assert_eq!(shorten(&reader, 3).expect(403).json()["code"], "error:forbidden");
    ask(&server, &reader, "action=expand&shorturl=foreign").expect(404);
    assert_eq!(
        ask(&server, &reader, "format=json&action=db-stats").json()["db-stats"]["total_links"],
        1
    );
    ask(&server, &server.create_key("ann", "metrics"), "action=version").expect(403);
    assert!(
        ask(&server, "", "action=version")
            .expect(403)
            .text()
            .contains("<errorCode>403</errorCode>")
    );
    assert!(
        ask(&server, "abc", "timestamp=1&format=simple").expect(403).text().contains("only hashes")
    );
    server.admin("DELETE", "/api/v1/links/foreign?trash=true").send().expect(204);
    ask(&server, &server.key, "action=url-stats&shorturl=foreign").expect(404);
}

#[test]
fn with_anonymous_links_anyone_can_shorten_and_nobody_can_list() {
    let server = start(&["--anonymous"]);
    let post = |form: &str| {
        Request::new(server.address, "POST", API).body(format!("format=json&{form}")).send()
    };
    let made = post(&format!("action=shorturl&url={TARGET}")).expect(200).json();
    assert_eq!(
        post(&format!("action=shorturl&url={TARGET}")).expect(400).json()["shorturl"],
        made["shorturl"]
    );
    post("action=stats&limit=9").expect(403);
}
