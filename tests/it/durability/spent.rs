//! Spent visits: each is a small record, and the count is exact wherever it is read.

use shorthop::store::record::CodeRecord;
use shorthop::store::{Lookup, Store, StoreOptions};

use super::backups::back_up;
use super::*;

fn limited(alias: &str, max_clicks: u64) -> Value {
    json!({"url": target_of(alias), "alias": alias, "max_clicks": max_clicks})
}

/// Uses up the link, and requires that exactly `visits` were left.
#[track_caller]
pub fn assert_has_left(server: &Server, alias: &str, visits: u64) {
    (0..visits).for_each(|_| assert_serves(server, alias));
    server.get(&format!("/{alias}")).expect(404);
}

pub fn log_bytes(server: &Server) -> usize {
    let is_segment = |path: &Path| path.extension().is_some_and(|it| it == "log");
    files(&server.data()).iter().filter(|(path, _)| is_segment(path)).map(|it| it.1.len()).sum()
}

#[test]
fn a_spent_visit_writes_a_few_bytes_however_large_the_link() {
    let server = Server::start();
    let url = target_of(&"x".repeat(30_000));
    server.create(json!({"url": url, "alias": "large", "max_clicks": 21}));
    server.get("/large").expect(302);
    let before = log_bytes(&server);
    (0..20).for_each(|_| drop(server.get("/large").expect(302)));
    server.get("/large").expect(404);
    assert!(log_bytes(&server) - before <= 20 * 50);
}

#[test]
fn the_last_visit_of_a_small_link_is_in_the_links_own_record() {
    let mut server = Server::start();
    server.create(limited("few", 3));
    assert_has_left(&server, "few", 3);
    server.stop();
    let store = Store::open(&server.data(), StoreOptions::default()).unwrap();
    let view = store.view();
    let record =
        CodeRecord::parse(Lookup::blocking(&view).find_code(0, b"few").unwrap().bytes()).unwrap();
    assert!(!record.link().unwrap().can_be_live());
}

#[test]
fn the_count_survives_edits_and_starts_anew_with_a_new_link() {
    let mut server = Server::start();
    for alias in ["edited", "overwritten", "remade"] {
        server.create(limited(alias, 5));
        (0..2).for_each(|_| assert_serves(&server, alias));
    }
    let edit = json!({"title": "new", "ignore_case": true});
    server.admin("PATCH", "/api/v1/links/edited").json(&edit).send().expect(200);
    let batch = json!({"links": [limited("overwritten", 6)], "overwrite": true});
    server.admin("POST", "/api/v1/batch").json(&batch).send().expect(200);
    server.admin("DELETE", "/api/v1/links/remade").send().expect(204);
    server.create(limited("remade", 5));
    server.get("/EDITED").expect(302);
    server.kill();
    server.launch();
    assert_has_left(&server, "edited", 2);
    server.request("HEAD", "/EDITED").send().expect(404);
    assert_has_left(&server, "overwritten", 4);
    assert_has_left(&server, "remade", 5);
}

#[test]
fn the_count_survives_backup_repair_export_and_compaction() {
    let mut server = Server::start();
    server.create(limited("few", 5));
    add(&server, "other");
    (0..3).for_each(|_| assert_serves(&server, "few"));
    let (backup, mut copy) = (back_up(&server), Server::builder().prepare());
    on_folder(&copy, &["restore", backup.to_str().unwrap()]).expect(0);
    copy.launch();
    assert_has_left(&copy, "few", 2);

    server.stop();
    // Without the click totals, `clicks` shows the spent visits.
    std::fs::remove_file(server.data().join("clicks")).unwrap();
    damage_log(&server, &target_of("other"));
    on_folder(&server, &["repair"]).expect(0);
    server.launch();
    let listed = server.admin("GET", "/api/v1/links").send().expect(200).json();
    assert_eq!([&show(&server, "few")["clicks"], &listed["links"][0]["clicks"]], [3, 3]);
    let export = server.admin("GET", "/api/v1/export").send().expect(200).text();
    assert!(export.contains(r#""clicks":3"#), "{export}");

    server.cli(&["compact"]).expect(0);
    server.restart();
    assert_has_left(&server, "few", 2);
}
