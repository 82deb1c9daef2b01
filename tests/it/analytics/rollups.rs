//! The rollups through stops, deletions, backups and trouble with their file.

use std::fs;
use std::path::PathBuf;

use super::*;

fn file(server: &Server) -> PathBuf {
    server.data().join(shorthop::analytics::ROLLUPS_FILE)
}

#[test]
fn a_clean_stop_loses_no_event() {
    let mut server = Server::with(&["--workers", "2"]);
    create(&server, "a");
    (0..10).for_each(|_| click(&server, "a", 100));
    server.restart();
    assert_eq!(get(&server, "/api/v1/links/a/stats")["clicks"], 1000);
    assert_eq!(get(&server, "/api/v1/links/a")["clicks"], 1000);
}

#[test]
fn a_deleted_link_takes_its_clicks_with_it_even_while_analytics_is_off() {
    let mut server = Server::start();
    for (code, clicks) in [("a", 1), ("b", 2), ("c", 4)] {
        create(&server, code);
        click(&server, code, clicks);
    }
    server.restart();
    server.admin("DELETE", "/api/v1/links/c").send().expect(204);
    create(&server, "c");
    assert_eq!(get(&server, "/api/v1/links/c/stats")["clicks"], 0);
    stats_with(&server, "/api/v1/stats", 3);

    server.restart_with(&["--analytics", "off"]);
    server.admin("DELETE", "/api/v1/links/b").send().expect(204);
    server.restart_with(&[]);
    assert_eq!(stats_with(&server, "/api/v1/stats", 1)["browsers"][0]["clicks"], 1);
}

/// The stats of the link `a`, on a new server restored from a backup of this one.
fn restored_stats(server: &Server) -> Value {
    let backup = server.path("backup");
    server.cli(&["backup", backup.to_str().unwrap()]).expect(0);

    let mut restored = Server::builder().prepare();
    run(shorthop().arg("restore").arg(&backup).arg("--data").arg(restored.data())).expect(0);
    restored.launch();
    let stats = restored.request("GET", "/api/v1/links/a/stats").key(&server.key).send();
    stats.expect(200).json()
}

#[test]
fn a_backup_holds_the_rollups() {
    let server = Server::start();
    create(&server, "a");
    click(&server, "a", 5);
    assert_eq!(restored_stats(&server)["clicks"], 5);
}

#[test]
fn a_backup_holds_the_rollups_with_analytics_off_after_a_crash() {
    let mut server = Server::start();
    create(&server, "a");
    click(&server, "a", 5);
    stats_with(&server, "/api/v1/links/a/stats", 5);
    server.kill();
    server.settings = Server::builder().args(&["--analytics", "off"]);
    server.launch();
    assert_eq!(restored_stats(&server)["clicks"], 5);
}

#[test]
fn damaged_rollups_are_set_aside_and_redirects_go_on() {
    let mut server = Server::start();
    create(&server, "a");
    click(&server, "a", 5);
    server.stop();
    let mut bytes = fs::read(file(&server)).unwrap();
    bytes[4096..].fill(0xaa);
    fs::write(file(&server), &bytes).unwrap();
    assert!(shorthop::analytics::check(&server.data()).is_err());

    server.launch();
    click(&server, "a", 2);
    stats_with(&server, "/api/v1/links/a/stats", 2);
    server.wait_for_log("damaged");
    assert!(fs::read(file(&server).with_extension("sqlite.damaged")).unwrap() == bytes);
}

#[test]
fn clicks_wait_in_memory_while_the_rollups_cannot_be_written() {
    let mut server = Server::start();
    server.stop();
    fs::remove_file(file(&server)).unwrap();
    fs::create_dir(file(&server)).unwrap();
    server.launch();
    create(&server, "a");
    click(&server, "a", 5);
    wait_until("the events", || metric(&server, "analytics_events_total") == 5);
    assert!(metric(&server, "rollups_failures_total") > 0);
    server.admin("GET", "/api/v1/stats").send().expect(503);

    fs::remove_dir(file(&server)).unwrap();
    stats_with(&server, "/api/v1/stats", 5);
}

#[test]
fn rollups_in_a_newer_format_are_refused_untouched() {
    let mut server = Server::start();
    server.stop();
    rusqlite::Connection::open(file(&server))
        .unwrap()
        .pragma_update(None, "user_version", 2)
        .unwrap();
    let before = fs::read(file(&server)).unwrap();
    let stderr = server.try_launch().unwrap_err().expect(1).stderr;
    assert!(stderr.contains("format version 2"), "{stderr}");
    assert!(fs::read(file(&server)).unwrap() == before);
}

#[test]
fn the_released_version_and_this_one_can_take_turns_on_the_rollups() {
    let Some(released) = released_binary() else { return };
    let mut server = Server::builder().without_history().program(&released).start();
    let mut clicks = 0;
    for (turn, program) in [BINARY, &released, BINARY, BINARY].into_iter().enumerate() {
        let (kept, deleted) = (format!("kept{turn}"), format!("deleted{turn}"));
        for code in [&kept, &deleted] {
            create(&server, code);
            click(&server, code, 3);
        }
        server.settings = server.settings.clone().program(program);
        server.restart();
        server.admin("DELETE", &format!("/api/v1/links/{deleted}")).send().expect(204);
        clicks += 3;
        let stats = stats_with(&server, "/api/v1/stats", clicks);
        assert_eq!(stats["browsers"], shares(&[("Firefox", clicks)]));
        assert_eq!(stats["top_links"].as_array().unwrap().len(), turn + 1);
    }
    server.stop();
    shorthop::analytics::check(&server.data()).unwrap();
}
