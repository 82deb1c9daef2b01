//! Backup, restore and compaction of a running server.

use std::os::unix::fs::PermissionsExt;

use super::*;

pub fn back_up(server: &Server) -> PathBuf {
    let file = server.path("shorthop.backup");
    server.cli(&["backup", file.to_str().unwrap()]).expect(0);
    file
}

fn generate(server: &Server) -> Value {
    server.create(json!({"url": "https://example.com/"}))["code"].clone()
}

#[test]
fn a_backup_restores_links_keys_domains_clicks_and_stats_as_of_its_moment() {
    let server = Server::start();
    let key = server.create_key("ann", "writer");
    server
        .admin("PUT", "/api/v1/domains/go.example")
        .json(&json!({"root_url": "https://example.com/"}))
        .send();
    add(&server, "kept");
    (0..3).for_each(|_| assert_serves(&server, "kept"));
    let stats_clicks = |server: &Server| {
        server.admin("GET", "/api/v1/links/kept/stats").send().json()["clicks"].clone()
    };
    wait_until("the stats have the clicks", || stats_clicks(&server) == 3);
    generate(&server);
    let file = back_up(&server);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    add(&server, "later");
    let later_codes = [generate(&server), generate(&server)];

    let mut copy = Server::builder().prepare();
    on_folder(&copy, &["restore", file.to_str().unwrap()]).expect(0);
    on_folder(&copy, &["check"]).expect(0);
    copy.launch();
    assert_eq!(show(&copy, "kept")["clicks"], 3);
    assert_eq!(stats_clicks(&copy), 3);
    copy.get("/later").expect(404);
    copy.request("GET", "/api/v1/links").key(&key).send().expect(200);
    copy.request("GET", "/").header("Host", "go.example").send().expect(302);
    assert!(!later_codes.contains(&generate(&copy)));
}

#[test]
fn two_restores_of_one_backup_go_on_with_different_codes() {
    let server = Server::start();
    let file = back_up(&server);
    let codes = [(); 2].map(|()| {
        let mut copy = Server::builder().prepare();
        on_folder(&copy, &["restore", file.to_str().unwrap()]).expect(0);
        copy.launch();
        generate(&copy)
    });
    assert_ne!(codes[0], codes[1]);
}

#[test]
fn restore_refuses_a_used_folder_and_a_backup_that_is_not_whole() {
    let mut server = Server::start();
    add(&server, "link");
    let file = back_up(&server);
    server.stop();
    assert!(
        on_folder(&server, &["restore", file.to_str().unwrap()])
            .expect(1)
            .stderr
            .contains("already holds data")
    );

    let whole = std::fs::read(&file).unwrap();
    let changed = |at: usize, byte| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let empty = Server::builder().prepare();
    for (bytes, cause) in [
        (changed(find(&whole, "target-of").unwrap(), b'T'), "checksum"),
        (whole[..find(&whole, "manifest.json").unwrap()].to_vec(), "cut short"),
        (changed(512, b'9'), "newer"),
        (b"url,code\n".to_vec(), "not a whole Shorthop backup"),
    ] {
        std::fs::write(&file, bytes).unwrap();
        let message = on_folder(&empty, &["restore", file.to_str().unwrap()]).expect(1).stderr;
        assert!(message.contains(cause), "{message}");
        assert!(files(&empty.data()).is_empty());
    }
}

#[test]
fn compaction_erases_a_deleted_link_and_leaves_totals_with_theirs() {
    let mut server = Server::start();
    let secret = json!({"url": "https://example.com/secret-target", "alias": "gone", "title": "secret title", "tags": ["secret-tag"]});
    server
        .admin("POST", "/api/v1/links")
        .header("Idempotency-Key", "one")
        .json(&secret)
        .send()
        .expect(201);
    add(&server, "kept");
    server.get("/gone").expect(302);
    (0..2).for_each(|_| assert_serves(&server, "kept"));
    server.admin("DELETE", "/api/v1/links/gone").send().expect(204);
    server.cli(&["compact"]).expect(0);
    server.stop();
    for (path, bytes) in files(&server.data()) {
        assert!(find(&bytes, "secret").is_none(), "{} still holds the link", path.display());
    }
    server.launch();
    server.get("/gone").expect(404);
    assert_eq!(show(&server, "kept")["clicks"], 2);
    let stranger = server.create_key("stranger", "writer");
    server.request("POST", "/api/v1/links").key(&stranger).json(&secret).send().expect(409);
    assert_eq!(add(&server, "gone")["clicks"], 0);
}
