//! `shorthop sync`.

use serde_json::{Value, json};

use super::{assert_links, assert_says, assert_visits, exported};
use crate::support::{Ran, Server};

const BASE: [&str; 2] = ["--target-base", "https://example.com"];

fn sync(server: &Server, content: &str, flags: &[&str]) -> Ran {
    std::fs::write(server.path("input"), content).unwrap();
    server.cli(&[&["sync", "input", "--name", "site"], &BASE[..], flags].concat())
}

fn edit(server: &Server, code: &str, fields: Value) {
    server.admin("PATCH", &format!("/api/v1/links/{code}")).json(&fields).send().expect(200);
}

#[test]
fn a_list_follows_its_file_and_nothing_else_changes() {
    let server = Server::start();
    server.create(json!({"alias": "other", "url": "https://example.com/other"}));
    let mine = json!({"patterns": [{"path": "/mine/*", "url": "https://example.com/mine"}]});
    server.admin("PUT", "/api/v1/domains/127.0.0.1/patterns").json(&mine).send().expect(200);
    let first = "/ /home\n/a /a 302\n/b /b\n/docs/x /x\n/docs/* /help/:splat\n/p/:id /p/:id\n/q/:id /q\nhttps://t.example/:x /t\n";
    sync(&server, first, &[]).expect(0);
    assert_visits(&server, "/ 301 /home\n/a 302 /a\n/docs/x 301 /x\nt.example/z 301 /t");
    edit(&server, "a", json!({"title": "Kept", "max_clicks": 9}));
    assert_says(&sync(&server, first, &[]).expect(0).stdout, "0 created, 0 removed");

    let second = "/ /home\n/a /new\n/b /b\n/c /c\n/docs/* /help/:splat\n/p/:id /products/:id\nhttps://t.example/:x /t\n";
    let told = sync(&server, second, &["--dry-run"]).expect(0).stdout;
    for line in [
        r#"~ 127.0.0.1/a  url "https://example.com/a" -> "https://example.com/new", redirect_status 302 -> 301"#,
        "+ 127.0.0.1/c  https://example.com/c",
        "- 127.0.0.1/docs/x  https://example.com/x",
        "- 127.0.0.1 /q/:id  https://example.com/q",
        "~ 127.0.0.1 /p/:id  url",
    ] {
        assert_says(&told, line);
    }
    assert_visits(&server, "/c 404");
    sync(&server, second, &[]).expect(0);
    let visits = "/a 301 /new\n/docs/x 301 /help/x\n/p/1 301 /products/1\n/q/1 404\n/other 302 /other\n/mine/a 302 /mine";
    assert_visits(&server, visits);
    assert_links(
        &exported(&server, &["/new", "--domain", "127.0.0.1"]),
        json!([{"title": "Kept", "max_clicks": 9, "clicks": 2}]),
    );

    assert_says(
        &sync(&server, first, &["--dry-run"]).stdout,
        "+ 127.0.0.1/docs/x  https://example.com/x (from the trash)",
    );
    sync(&server, first, &[]).expect(0);
    assert_links(
        &exported(&server, &["docs/x", "--domain", "127.0.0.1"]),
        json!([{"clicks": 1, "trashed_at": null}]),
    );
}

#[test]
fn a_column_that_the_file_has_is_reset_when_its_cell_is_emptied() {
    let server = Server::start();
    sync(&server, "code,url,title,password\na,/a,Title,secret\n,/generated,,\n", &[]).expect(0);
    edit(&server, "a", json!({"tags": ["kept"]}));
    let generated = exported(&server, &["generated"]).remove(0)["code"].take();
    assert_says(
        &sync(&server, "code,url,title,password\na,/a,Title,secret\n,/generated,,\n", &[]).stdout,
        "2 unchanged",
    );
    assert_says(
        &sync(&server, "code,url,title,password\na,/a,,\n,/generated,New,\n", &[]).stdout,
        "0 created, 2 updated, 0 removed",
    );
    assert_links(
        &exported(&server, &["--tag", "kept"]),
        json!([{"title": null, "has_password": false}]),
    );
    assert_links(&exported(&server, &["generated"]), json!([{"code": generated, "title": "New"}]));
}

#[test]
fn it_adopts_only_with_overwrite_and_never_another_owners_or_past_a_block() {
    let server = Server::start();
    let [ann, bob] = ["ann", "bob"].map(|owner| server.create_key(owner, "writer"));
    server.create(
        json!({"alias": "a", "url": "https://example.com/a", "owner": "ann", "title": "Kept"}),
    );
    let file = "code,url\na,/a\nb,/b\nc,/c\n";
    assert_says(&sync(&server, file, &["--key", &ann]).expect(1).stderr, "not in this list");
    sync(&server, file, &["--key", &ann, "--overwrite"]).expect(0);
    assert_links(&exported(&server, &["--sync", "site"]), json!([{"title": "Kept"}, {}, {}]));

    sync(&server, "code,url\na,/bob\n", &["--key", &bob, "--overwrite"]).expect(1);
    assert_says(
        &sync(&server, "code,url\nz,/z\n", &["--key", &bob]).expect(0).stdout,
        "1 created, 0 removed",
    );
    assert_says(&sync(&server, "code,url\ny,/y\n", &[]).expect(0).stdout, "1 created, 0 removed");

    ["b", "y"].iter().for_each(|code| edit(&server, code, json!({"blocked": true})));
    assert_says(
        &sync(&server, "code,url\na,/a\nb,/new\nc,/c\n", &["--key", &ann]).expect(1).stderr,
        "blocked",
    );
    assert_says(
        &sync(&server, "code,url\na,/a\nc,/c\n", &["--key", &ann]).expect(0).stderr,
        "so stays",
    );
    sync(&server, "code,url,blocked\ny,/new,false\n", &["--overwrite"]).expect(0);
    assert_visits(&server, "/a 302 /a\n/b 404\n/y 404");
}

#[test]
fn a_doubtful_removal_needs_force() {
    let server = Server::start();
    sync(&server, "code,url\na,/a\nb,/b\nc,/c\nd,/d\n", &[]).expect(0);
    assert_says(&sync(&server, "code,url\na,/a\n", &[]).expect(1).stderr, "3 of the list's 4");
    let bad_target =
        sync(&server, "code,url\na,/a\nb,javascript:1\nc,\nd,/d\n", &["--skip-bad"]).expect(0);
    assert_says(&bad_target.stdout, "0 removed, 2 unchanged, 2 bad");
    assert_says(
        &sync(&server, "code,url\na,/a\nb,/b,c\nc,/c\nd,/d\n", &["--skip-bad"]).expect(1).stderr,
        "bad line 3",
    );
    assert_visits(&server, "/b 302 /b\n/c 302 /c");
    assert_eq!(
        sync(&server, "code,url\na,/a\n", &["--force", "--json"]).expect(0).json()["removed"],
        3
    );
    assert_eq!(exported(&server, &["--state", "trashed"]).len(), 3);
}

#[test]
fn a_row_that_needs_a_pattern_neither_opens_nor_loses_its_link() {
    let server = Server::start();
    let rest = "/a /a\n/b /b\n/c /c\n/d /d\n/e /e\n";
    sync(&server, rest, &[]).expect(0);
    edit(&server, "a", json!({"password": "secret"}));
    // This server cannot tell countries.
    let file = format!("/a /de 302 Language=de\n{}", rest.replace("/b /b", "/b /b 301 Country=de"));
    let ran = sync(&server, &file, &["--skip-bad"]).expect(0);
    assert_says(&ran.stderr, "cannot keep its link's password");
    assert_says(&ran.stdout, "0 removed");
    assert_visits(&server, "/a 200\n/b 301 /b");
}

#[test]
fn a_bad_row_that_may_be_a_pattern_makes_removing_one_need_force() {
    let server = Server::start();
    let file = "/:any /de 302 Language=de\n/a /a 301\n/p/:id /p\n/q/r/s /q\n";
    sync(&server, file, &[]).expect(0);
    for (old, new) in [("/a 301", "/a 3O1"), (":id /p", ":id /p 301 Country=de")] {
        let refused = sync(&server, &file.replace(old, new), &["--skip-bad"]).expect(1);
        assert_says(&refused.stderr, "--force");
    }
    assert_visits(&server, "/a 301 /a\n/p/1 301 /p");

    server.create(json!({"alias": "a", "url": "https://example.com/own"}));
    assert_says(&sync(&server, file, &[]).expect(0).stderr, "line 2: has no effect");
}
