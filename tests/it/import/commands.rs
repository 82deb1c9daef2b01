//! What `shorthop import` promises about checking, repeating and reporting.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{assert_links, assert_says, exported, import};
use crate::support::{Server, wait_until};

#[test]
fn one_bad_row_stops_everything_and_each_is_named() {
    let server = Server::start();
    let file = "short url,url\nnew.example/a,https://example.com/a\nb,javascript:alert(1)\n\
                new.example/a,https://example.com/other\napi/v1/x,https://example.com/\nb,javascript:alert(1)\n";
    let ran = import(&server, file, &[]).expect(1);
    for cause in
        ["line 3: url", "line 4: line 2 has", "line 5: the code", "line 6: the same as line 3"]
    {
        assert_says(&ran.stderr, cause);
    }
    assert_links(&exported(&server, &[]), json!([]));
    assert!(!server.admin("GET", "/api/v1/domains").send().text().contains("new.example"));

    let ran = import(&server, file, &["--skip-bad", "--json"]).expect(0);
    assert_eq!((&ran.json()["created"], &ran.json()["bad"]), (&json!(1), &json!(4)));
    assert_eq!(ran.stderr.matches("line 3: ").count(), 1);
    assert_links(&exported(&server, &[]), json!([{"domain": "new.example", "code": "a"}]));
}

#[test]
fn faults_far_into_a_file_are_found_before_an_empty_server_is_written() {
    let server = Server::start();
    let good: String = (0..12_000).map(|n| format!("c{n},https://example.com/{n},,\n")).collect();
    let bad = [
        "a,https://example.com/a\\b,,".to_owned(),
        "b,https://example.com:99999/,,".to_owned(),
        format!("c,https://example.com/,{},", "t".repeat(2000)),
        "d,https://example.com/,,1960-01-01".to_owned(),
        format!("e,{}/e,,", server.url()),
    ];
    let file = format!("code,url,title,created\n{good}{}", bad.join("\n"));
    assert_says(
        &import(&server, file, &[]).expect(1).stdout,
        "12000 would be created, 0 unchanged, 5 bad",
    );
}

#[test]
fn dry_run_only_reports() {
    let server = Server::start();
    let ran = import(&server, "code,url\na,https://example.com/\n", &["--dry-run"]).expect(0);
    assert_eq!(ran.stdout, "1 would be created, 0 unchanged, 0 bad, 0 warnings\n");
    assert_links(&exported(&server, &[]), json!([]));
}

#[test]
fn another_target_needs_overwrite_which_keeps_the_clicks() {
    let server = Server::start();
    let file = "code,url,clicks\na,https://example.com/old,41\n";
    import(&server, file, &[]).expect(0);
    assert_says(&import(&server, file, &[]).expect(0).stdout, "0 created, 1 unchanged");
    assert_says(&import(&server, file, &["--forward-query"]).expect(1).stderr, "--overwrite");
    let moved = "code,url,clicks\na,https://example.com/new,5\n";
    assert_says(&import(&server, moved, &[]).expect(1).stderr, "line 2: ");
    assert_says(&import(&server, moved, &["--overwrite"]).expect(0).stdout, "1 updated");
    assert_links(
        &exported(&server, &[]),
        json!([{"url": "https://example.com/new", "clicks": 41}]),
    );
}

#[test]
fn codes_that_fold_alike_conflict_only_if_they_ignore_case() {
    let server = Server::start();
    let file = "code,url\nSale,https://example.com/a\nsale,https://example.com/b\n";
    assert_says(&import(&server, file, &["--ignore-case"]).expect(1).stderr, "line 3: line 2 has");
    assert_says(&import(&server, file, &[]).expect(0).stdout, "2 created");
}

#[test]
fn a_list_gets_the_same_short_urls_on_every_run() {
    let server = Server::start();
    let list = "https://example.com/a\n\nhttps://example.com/b\nhttps://example.com/a\n";
    let short_urls = |summary| {
        assert_says(&import(&server, list, &["--output", "out.csv"]).expect(0).stdout, summary);
        let file = fs::read_to_string(server.path("out.csv")).unwrap();
        file.lines().map(|line| line.rsplit_once(',').unwrap().0.to_owned()).collect::<Vec<_>>()
    };
    let first = short_urls("2 created, 1 unchanged");
    let code = first[1].rsplit('/').next().unwrap();
    assert_eq!(first[3], format!("4,https://example.com/a,{}/{code}", server.url()));
    assert_eq!(server.get(&format!("/{code}")).header("location"), Some("https://example.com/a"));
    assert_eq!(short_urls("0 created, 3 unchanged"), first);
    import(&server, list, &["--output", "./input"]).expect(2);
}

#[test]
fn standard_input_is_read() {
    let server = Server::start();
    let mut command = server.command(&["import", "-"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"https://example.com/,007").unwrap();
    assert!(child.wait().unwrap().success());
    assert_links(&exported(&server, &[]), json!([{"code": "007"}]));
}

#[test]
fn an_interrupted_import_is_finished_by_a_second_run() {
    const ROWS: usize = 9000;
    let server = Server::start();
    let code = |n: usize| if n.is_multiple_of(2) { format!("c{n}") } else { String::new() };
    let rows: String =
        (0..ROWS).map(|n| format!("{},https://example.com/{n}\n", code(n))).collect();
    fs::write(server.path("many.csv"), format!("code,url\n{rows}")).unwrap();
    let mut command = server.command(&["import", "many.csv"]);
    let mut first = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the first link", || server.request("HEAD", "/c0").send().status == 302);
    first.kill().unwrap();
    first.wait().unwrap();

    let summary = server.cli(&["import", "many.csv", "--json"]).expect(0).json();
    assert!(summary["unchanged"].as_u64() > Some(0), "{summary}");
    assert_eq!(server.cli(&["export"]).expect(0).stdout.lines().count(), ROWS);
}

#[test]
fn two_imports_of_one_file_at_once_both_succeed() {
    let server = Server::start();
    let rows: String = (0..9000).map(|n| format!("c{n},https://example.com/{n}\n")).collect();
    fs::write(server.path("many.csv"), format!("code,url\n{rows}")).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| server.cli(&["import", "many.csv"]).expect(0));
        }
    });
    assert_eq!(server.cli(&["export"]).expect(0).stdout.lines().count(), 9000);
}

#[test]
fn a_writer_imports_links_without_their_history() {
    let server = Server::start();
    let key = server.create_key("shop", "writer");
    let file =
        "code,url,clicks,max clicks\na,https://example.com/a,41,50\nb,https://example.com/b,1,1\n";
    assert_says(&import(&server, file, &["--key", &key]).expect(0).stderr, "admin's key");
    let links = json!([
        {"code": "a", "owner": "shop", "clicks": 0, "max_clicks": 9, "active": true},
        {"code": "b", "active": false},
    ]);
    assert_links(&exported(&server, &[]), links);
}

#[test]
fn a_rate_limit_slows_an_import_and_loses_no_row() {
    let server = Server::start();
    let limited = json!({"owner": "shop", "role": "writer", "rate": 600});
    let key = server.admin("POST", "/api/v1/keys").json(&limited).send().expect(201).json();
    let list: String = (0..610).map(|n| format!("https://example.com/{n}\n")).collect();
    let ran = import(&server, list, &["--key", key["key"].as_str().unwrap()]).expect(0);
    assert_says(&ran.stdout, "610 created, 0 unchanged, 0 bad");
}

#[test]
fn text_from_the_file_cannot_steer_the_terminal() {
    let server = Server::start();
    let ran = import(&server, "code,url,\x1b[2J\na\x1b[31m,https://example.com/,\n", &[]).expect(1);
    assert!(!ran.stderr.contains('\x1b'), "{:?}", ran.stderr);
}
