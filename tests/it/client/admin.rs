//! `keys`, `domains`, `backup` and `compact`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Server, run, shorthop};

const TARGET: &str = "https://example.com/";

#[test]
fn a_key_works_until_it_is_revoked() {
    let server = Server::start();
    let made = server.cli(&["keys", "add", "ann", "--rate", "60"]).expect(0);
    let key = made.stdout.trim();
    assert_eq!(server.cli(&["add", TARGET, "--key", key, "--json"]).json()["owner"], "ann");
    server.cli(&["keys", "list", "--key", key]).expect(1);

    let table = server.cli(&["keys"]).expect(0).stdout;
    let row = table.lines().find(|line| line.contains("ann")).unwrap();
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert_eq!(cells[1..4], ["ann", "writer", "60"]);
    assert!(!table.contains(key));

    server.cli(&["keys", "revoke", cells[0]]).expect(0);
    assert!(server.cli(&["list", "--key", key]).expect(1).stderr.contains("SHORTHOP_KEY"));
}

#[test]
fn a_domain_is_added_edited_and_removed() {
    let server = Server::start();
    let visit = |host, path| server.request("GET", path).header("Host", host).send();
    server.cli(&["domains", "add", "go.example", "--root-url", TARGET]).expect(0);
    server.cli(&["domains", "edit", "go.example", "--other-host", "www.go.example"]).expect(0);
    assert_eq!(visit("www.go.example", "/").location(), Some(TARGET));
    assert!(server.cli(&["domains", "list"]).expect(0).stdout.contains("www.go.example"));
    let cleared = server.cli(&["domains", "edit", "go.example", "--clear", "root-url", "--json"]);
    assert_eq!(cleared.expect(0).json()["root_url"], json!(null));

    server.cli(&["add", TARGET, "--alias", "x", "--domain", "go.example"]).expect(0);
    server.cli(&["domains", "remove", "go.example"]).expect(1);
    server.cli(&["remove", "x", "--domain", "go.example"]).expect(0);
    server.cli(&["domains", "remove", "go.example"]).expect(0);
    assert!(!server.cli(&["domains"]).expect(0).stdout.contains("go.example"));
}

#[test]
fn a_backup_is_private_and_restores() {
    let server = Server::start();
    server.create(json!({"url": TARGET, "alias": "kept"}));
    let saved = server.cli(&["backup", "copy", "--json"]).expect(0).json();
    let file = server.path("copy").metadata().unwrap();
    assert_eq!(
        (file.permissions().mode() & 0o777, json!(file.len())),
        (0o600, saved["bytes"].clone())
    );

    let mut second = Server::builder().prepare();
    run(shorthop().arg("restore").arg(server.path("copy")).arg("--data").arg(second.data()))
        .expect(0);
    second.launch();
    assert_eq!(second.get("/kept").location(), Some(TARGET));
}

#[test]
fn compact_reports_the_room_won() {
    let server = Server::start();
    server.create(json!({"url": format!("{TARGET}{}", "x".repeat(20_000)), "alias": "big"}));
    server.cli(&["remove", "big"]).expect(0);
    let sizes = server.cli(&["compact", "--json"]).expect(0).json();
    assert!(sizes["bytes_after"].as_u64().unwrap() < sizes["bytes_before"].as_u64().unwrap());
    assert!(server.cli(&["compact"]).expect(0).stdout.starts_with("Compacted the log from"));
}
