//! The real binary on a log that is large enough for checkpoints.

use std::os::unix::fs::PermissionsExt;

use shorthop::link::{Code, Host};
use shorthop::store::{Create, Store, StoreOptions, Transaction};

use super::model::spec;
use super::*;

/// Returns a server that has not started, with the links `first` and `second` and 260 MiB of others.
fn large_server() -> Server {
    let server = Server::builder().args(&["--base-url", "http://s.example"]).prepare();
    let options = StoreOptions::new(Host::parse("s.example").unwrap());
    let options = StoreOptions { checkpoint_min_log_bytes: u64::MAX, ..options };
    let store = Store::open(&server.data(), options).unwrap();
    for alias in ["first", "second"] {
        let create = Create::new(0, Code::parse(alias).ok(), spec(&target_of(alias)));
        store.change(create.into(), 1).unwrap();
    }
    let filler = Create::new(0, None, spec(&target_of(&"a".repeat(32_000))));
    while store.status().log_bytes < 260 << 20 {
        store.commit(Transaction::new(vec![filler.clone().into(); 200], 1)).unwrap();
    }
    store.close().unwrap();
    server
}

fn wait_until_verified(server: &Server) {
    wait_until("the log to be verified", || metric(server, "log_unverified_bytes") == 0.0);
}

#[test]
fn a_restart_replays_only_the_tail_and_loses_nothing() {
    let mut server = large_server();
    server.settings = server.settings.clone().without_history();
    server.launch();
    server.wait_for_log("wrote a checkpoint");
    let mode = std::fs::metadata(server.data().join("checkpoint")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    add(&server, "before-a-kill");
    server.admin("DELETE", "/api/v1/links/second").send().expect(204);
    server.kill();
    server.launch();
    (0..3).for_each(|_| assert_serves(&server, "before-a-kill"));
    server.get("/second").expect(404);
    wait_until("a short tail", || (1.0..1e4).contains(&metric(&server, "log_tail_bytes")));

    server.restart();
    assert_serves(&server, "before-a-kill");
    assert_eq!(show(&server, "before-a-kill")["clicks"], 4);
    wait_until_verified(&server);
    let figures = ["log_tail_bytes", "log_damaged_segments_total"].map(|it| metric(&server, it));
    assert_eq!(figures, [0.0; 2]);
    server.stop();
    assert!(on_folder(&server, &["check"]).expect(0).stdout.contains("checkpoint agrees"));

    // The released version ignores the file, and what it appends is a tail like any other.
    let Some(released) = released_binary() else { return };
    server.settings = server.settings.clone().program(&released);
    server.launch();
    add(&server, "by-the-old-version");
    server.settings = server.settings.clone().program(BINARY);
    server.restart();
    assert_serves(&server, "by-the-old-version");
    server.wait_for_log("verified the log");
}

#[test]
fn damage_that_a_start_did_not_read_is_found_later_and_never_served() {
    let mut server = large_server();
    server.launch();
    server.stop();
    damage_log(&server, "target-of-first");
    server.launch();
    for _ in 0..2 {
        server.get("/first").expect(503);
        assert_serves(&server, "second");
        for path in ["/api/v1/links/first", "/api/v1/links?q=none&owner=ann"] {
            assert!(server.admin("GET", path).send().expect(503).detail().contains("damaged"));
        }
        wait_until_verified(&server);
    }
    assert_eq!(metric(&server, "log_damaged_segments_total"), 1.0);
    server.wait_for_log("links-00000001.log is damaged at offset");
    server.cli(&["export", "--tag", "none"]).expect(1);
    server.cli(&["backup", "copy"]).expect(1);
    add(&server, "third");
    server.stop();

    on_folder(&server, &["check"]).expect(1);
    server.settings.args.push("--rebuild".into());
    assert!(server.try_launch().unwrap_err().stderr.contains("is damaged at offset"));
    server.settings.args.pop();
    on_folder(&server, &["repair"]);
    server.launch();
    server.get("/first").expect(404);
    ["second", "third"].into_iter().for_each(|alias| assert_serves(&server, alias));
    server.stop();

    alter(&server.data().join("checkpoint"), |bytes| bytes[100] ^= 1);
    assert!(on_folder(&server, &["check"]).expect(1).stdout.contains("checkpoint is faulty"));
    server.launch();
    assert_serves(&server, "third");
    server.wait_for_log("cannot read the checkpoint");
    server.wait_for_log("wrote a checkpoint");
}
