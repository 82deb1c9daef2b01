//! `add`, `show`, `list`, `edit` and `remove`.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Server, run};

const TARGET: &str = "https://example.com/page?a=b";

fn codes(page: &Value) -> Vec<&str> {
    page["links"].as_array().unwrap().iter().map(|link| link["code"].as_str().unwrap()).collect()
}

#[test]
fn add_prints_just_a_short_url_that_redirects() {
    let server = Server::start();
    let added = server.cli(&["add", TARGET]).expect(0);
    let path = added.stdout.strip_prefix(&server.url()).unwrap().strip_suffix('\n').unwrap();
    assert_eq!(server.get(path).location(), Some(TARGET));
    assert_eq!(added.stderr, "");
}

#[test]
fn every_option_reaches_the_link() {
    let server = Server::start();
    fs::write(server.path("secret"), "open sesame\n").unwrap();
    let flags = "--alias a/b --title T --tag x --tag y --starts-at 2001-02-03T04:05:06+01:00 \
        --expires-at 2099-07-01 --max-clicks 3 --redirect-status 308 --forward-query --forward-path \
        --ignore-case --owner ann --password-stdin --json";
    let mut add = server.command(&["add", TARGET]);
    add.args(flags.split_whitespace()).env("TZ", "Asia/Tokyo");
    let link = run(add.stdin(File::open(server.path("secret")).unwrap())).expect(0).json();
    let expected = json!({
        "code": "a/b", "title": "T", "tags": ["x", "y"], "starts_at": "2001-02-03T03:05:06Z",
        "expires_at": "2099-06-30T15:00:00Z", "max_clicks": 3, "redirect_status": 308,
        "forward_query": true, "forward_path": true, "ignore_case": true, "owner": "ann",
        "has_password": true,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&link[field], value, "{field}");
    }
    assert_eq!(server.cli(&["show", "a/b", "--json"]).expect(0).json(), link);
    let form = server.request("POST", "/a/b").body("password=open+sesame");
    form.header("Content-Type", "application/x-www-form-urlencoded").send().expect(303);
}

#[test]
fn edit_changes_only_what_is_named() {
    let server = Server::start();
    server.cli(&["add", TARGET, "--alias", "e", "--title", "Kept", "--ttl", "1d"]).expect(0);
    let edit = ["edit", "e", "--url", "https://example.org/", "--clear", "expires-at", "--json"];
    let link = server.cli(&edit).expect(0).json();
    assert_eq!((&link["title"], &link["expires_at"]), (&json!("Kept"), &Value::Null));
    assert_eq!(server.get("/e").location(), Some("https://example.org/"));

    server.cli(&["edit", "e", "--active=false"]).expect(0);
    server.get("/e").expect(404);
    assert!(server.cli(&["list"]).stdout.contains("inactive"));

    assert!(server.cli(&["edit", "e"]).expect(2).stderr.contains("nothing to change"));
    let both = server.cli(&["edit", "e", "--title", "x", "--clear", "title"]).expect(2);
    assert!(both.stderr.contains("both set and cleared"));
}

#[test]
fn remove_goes_on_past_a_missing_link_and_then_fails() {
    let server = Server::start();
    server.create(json!({"url": TARGET, "alias": "one"}));
    let two = server.create(json!({"url": TARGET, "alias": "zwö"}));
    let short_url = two["short_url"].as_str().unwrap();
    let removed = server.cli(&["remove", "one", "missing", short_url, "--json"]).expect(1);
    assert_eq!(removed.json(), json!({"removed": ["one", short_url]}));
    assert!(removed.stderr.contains("Cannot remove missing"), "{removed:?}");
    assert_eq!(server.cli(&["list", "--json"]).json(), json!({"links": [], "next_cursor": null}));
}

#[test]
fn list_filters_and_pages() {
    let server = Server::start();
    let link =
        |n| json!({"url": TARGET, "alias": format!("n{n}"), "tags": [format!("t{}", n % 500)]});
    let links: Vec<Value> = (0..1100).map(link).collect();
    server.admin("POST", "/api/v1/batch").json(&json!({"links": links})).send().expect(200);
    let list = |flags: &[&str]| server.cli(&[&["list", "--json"], flags].concat()).expect(0).json();

    assert_eq!(codes(&list(&["--all"])).len(), 1100);
    assert_eq!(codes(&list(&["--tag", "t7"])), ["n1007", "n507", "n7"]);
    assert_eq!(codes(&list(&["N999"])), ["n999"]);
    let first = list(&["-n", "2"]);
    assert_eq!(codes(&first), ["n1099", "n1098"]);
    let cursor = first["next_cursor"].as_str().unwrap();
    assert_eq!(codes(&list(&["-n", "1", "--cursor", cursor])), ["n1097"]);

    let table = server.cli(&["list"]).expect(0);
    assert_eq!(table.stdout.lines().count(), 51);
    assert!(table.stdout.starts_with("SHORT URL") && table.stderr.contains("--all"));
}

#[test]
fn a_title_cannot_reorder_the_terminal() {
    let server = Server::start();
    server.create(json!({"url": TARGET, "alias": "t", "title": "a\u{202e}b"}));
    for args in [&["list"][..], &["show", "t"], &["show", "t", "--json"], &["list", "--json"]] {
        let printed = server.cli(args).expect(0).stdout;
        assert!(printed.is_ascii() && printed.contains("202e"), "{printed}");
    }
}

#[test]
fn refusals_go_to_standard_error_with_their_cause() {
    let server = Server::start();
    server.create(json!({"url": TARGET, "alias": "taken"}));
    for (args, code, cause) in [
        (&["add", "example.com"][..], 1, "scheme"),
        (&["add", TARGET, "--alias", "taken"], 1, "alias"),
        (&["add", TARGET, "--if-exists", "reject"], 1, "already"),
        (&["show", "missing"], 1, "link"),
        (&["add", TARGET, "--expires-at", "soon"], 2, "2030-05-17"),
    ] {
        let refused = server.cli(args).expect(code);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(cause), "{refused:?}");
    }
}
