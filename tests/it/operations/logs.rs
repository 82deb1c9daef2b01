//! The server's log, the record of changes in it, and the access log.

use std::fs;

use serde_json::{Value, json};

use super::{TARGET, make_poster};
use crate::support::*;

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}")))
        .collect()
}

#[test]
fn changes_are_recorded_without_targets_keys_or_passwords() {
    let flags = ["--log-format", "json", "--log-level", "debug", "--access-log", "-"];
    let mut server = Server::with(&flags);
    let key = server.create_key("sales", "writer");
    let link = json!({"url": TARGET, "alias": "poster", "password": "open-sesame"});
    server.request("POST", "/api/v1/links").key(&key).json(&link).send().expect(201);
    let form = server
        .request("POST", "/poster")
        .header("Content-Type", "application/x-www-form-urlencoded");
    form.body("password=open-sesame").send().expect(303);
    let edit = json!({"title": "Spring"});
    server.request("PATCH", "/api/v1/links/poster").key(&key).json(&edit).send().expect(200);
    server.request("DELETE", "/api/v1/links/poster").key(&key).send().expect(204);
    server.stop();

    let logs = server.logs();
    for secret in [TARGET, &key, &server.key, "open-sesame"] {
        assert!(!logs.contains(secret), "{secret} is in the log");
    }
    let lines = json_lines(&logs);
    let changes = lines.iter().filter(|line| line["target"] == "audit" && line["code"] == "poster");
    let changes: Vec<_> = changes.collect();
    assert_eq!(changes.len(), 3, "{logs}");
    assert!(changes.iter().all(|line| line["owner"] == "sales" && !line["key_id"].is_null()));
}

#[test]
fn a_quiet_log_still_records_changes() {
    let mut server = Server::with(&["--log-level", "error"]);
    make_poster(&server);
    server.stop();
    assert!(server.logs().contains("poster") && !server.logs().contains("stopping"));
}

#[test]
fn the_access_log_keeps_a_visitors_text_in_its_field_and_follows_rotation() {
    let mut server = Server::with(&["--access-log", "access.log", "--trusted-proxy", "127.0.0.1"]);
    let log = server.path("access.log");
    let visit = server.request("GET", "/first?token=secret").header("X-Forwarded-For", "192.0.2.7");
    let visit = visit
        .header("User-Agent", "a\" \"b\t\u{85}")
        .header("Referer", "https://user:secret@r.example/@a?secret");
    visit.send().expect(404);
    let line = wait_for("its line", || {
        fs::read_to_string(&log)
            .ok()?
            .lines()
            .find(|line| line.contains("/first"))
            .map(str::to_owned)
    });
    let host = server.address;
    let rest = format!(
        r#"192.0.2.7 404 GET "{host}" "/first" "https://r.example/@a" "a\" \"b\t\xc2\x85""#
    );
    assert_eq!(line.split_once(' ').unwrap().1, rest);

    fs::rename(&log, server.path("access.log.1")).unwrap();
    server.signal(Signal::HUP);
    wait_until("a new file", || log.exists());
    server.get("/second").expect(404);
    server.stop();
    let text = fs::read_to_string(&log).unwrap();
    assert!(text.contains("/second") && !text.contains("/first"), "{text}");
}

#[test]
fn the_access_log_has_a_json_line_for_every_request() {
    let flags = ["--access-log", "access.log", "--log-format", "json", "--workers", "2"];
    let mut server = Server::with(&flags);
    make_poster(&server);
    for _ in 0..50 {
        server.request("GET", "/poster").header("User-Agent", "\"}\\").send().expect(302);
    }
    server.stop();
    let lines = json_lines(&fs::read_to_string(server.path("access.log")).unwrap());
    let visits: Vec<_> = lines.iter().filter(|line| line["path"] == "/poster").collect();
    assert_eq!(visits.len(), 50);
    assert!(visits.iter().all(|line| line["status"] == 302 && line["user_agent"] == "\"}\\"));
}
