//! The database stops, stalls, or goes back in time.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::postgres::{Postgres, url_of};
use super::wire::{Faults, lay};
use super::{aliased, assert_redirects, codes, create_when_possible, fill, listed, metric};
use super::{node_of, nodes, read};
use crate::support::{Server, wait_until};

#[test]
fn redirects_outlive_the_database() {
    let Some(mut postgres) = Postgres::start() else { return };
    let [mut a, b] = nodes(&postgres.url());
    a.create(aliased("kept"));
    a.create(json!({"url": "https://example.com/", "alias": "once", "max_clicks": 1}));
    b.request("HEAD", "/once").send().expect(200);
    assert_redirects(&b, "kept");

    postgres.crash();
    a.kill();
    a.launch();
    for node in [&a, &b] {
        wait_until("the outage to show", || metric(node, "cluster_database_up") == 0.0);
        assert_redirects(node, "kept");
        node.get("/unknown").expect(404);
        node.get("/once").expect(503);
        read(node, "/api/v1/links/kept");
        let refused = node.admin("POST", "/api/v1/links").json(&aliased("new")).send().expect(503);
        assert!(refused.detail().contains("database") && refused.header("Retry-After").is_some());
    }
    wait_until("the lag to grow", || metric(&b, "cluster_lag_seconds") > 1.0);

    let mut late = node_of(&postgres.url()).prepare();
    late.spawn();
    late.wait_for_log("waiting to join");
    assert!(late.request("GET", "/-/ready").try_send().is_err());
    late.stop();
    late.spawn();

    postgres.resume();
    wait_until("the new node", || late.request("GET", "/-/ready").try_send().is_ok());
    assert_redirects(&late, "kept");
    create_when_possible(&a, "new");
    create_when_possible(&b, "newer");
    b.get("/once").expect(302);
    a.get("/once").expect(404);
    wait_until("the clicks of the outage", || read(&a, "/api/v1/links/kept")["clicks"] == 4);
}

#[test]
fn a_change_is_answered_once_and_only_when_it_is_safe() {
    let Some(postgres) = Postgres::start() else { return };
    let faults = Arc::<Faults>::default();
    let node = node_of(&url_of(&[lay(postgres.address, &faults)])).start();

    faults.lose_a_receipt.store(true, SeqCst);
    node.create(aliased("resent"));
    node.wait_for_log("the outcome of a batch is unknown");
    assert_eq!(codes(&listed(&node, "")), ["resent"]);

    // A cancelled wait for the standby ends in success, with only a warning.
    postgres.set("synchronous_standby_names", "absent");
    let waiting = "from pg_stat_activity where wait_event = 'SyncRep' and query ~ 'shorthop.write'";
    std::thread::scope(|scope| {
        let create = node.admin("POST", "/api/v1/links").json(&aliased("unreplicated"));
        let create = scope.spawn(move || create.send());
        wait_until("a commit to cancel", || {
            postgres.sql(&format!("select pg_cancel_backend(pid) {waiting}")) == "t"
        });
        node.wait_for_log("canceling wait for synchronous replication");
        wait_until("the resent batch to wait too", || {
            postgres.sql(&format!("select 1 {waiting}")) == "1"
        });
        let unanswered = !create.is_finished();
        postgres.set("synchronous_standby_names", "");
        let status = create.join().unwrap().status;
        assert!(status == 503 || (unanswered && status == 201), "{status}");
    });
    wait_until("the link", || node.get("/unreplicated").status == 302);
}

#[test]
fn nodes_rebuild_from_a_restored_backup_and_keep_the_former_log() {
    let Some(postgres) = Postgres::start() else { return };
    let [a, mut b] = nodes(&postgres.url());
    fill(&a, 20);
    postgres.client("pg_dump", &["--schema=shorthop", "--format=custom", "--file=backup"]);
    a.create(aliased("lost"));
    a.admin("DELETE", "/api/v1/links/l0").send().expect(204);
    for node in [&a, &b] {
        assert_redirects(node, "lost");
        assert_redirects(node, "l1");
    }
    b.stop();

    postgres.client("pg_restore", &["--clean", "--single-transaction", "backup"]);
    wait_until("the rebuild", || {
        a.request("HEAD", "/l2").send().expect(302);
        a.request("HEAD", "/lost").send().status == 404
    });
    create_when_possible(&a, "after");
    b.launch();
    for node in [&a, &b] {
        assert_eq!(metric(node, "cluster_rewinds_total"), 1.0);
        assert_eq!(listed(node, "").len(), 21);
        assert_eq!(read(node, "/api/v1/links/after")["clicks"], 0);
        wait_until("the clicks to be sent again", || read(node, "/api/v1/links/l1")["clicks"] == 2);
        assert_redirects(node, "l0");
    }

    let folders = std::fs::read_dir(a.data()).unwrap().map(|entry| entry.unwrap().path());
    let mut former = folders.filter(|path| path.to_string_lossy().contains("former-log-"));
    let rescue = Server::with(&["--data", former.next().unwrap().to_str().unwrap()]);
    assert_redirects(&rescue, "lost");
}

#[test]
fn a_restore_issues_no_code_again_even_if_no_node_remembers_it() {
    let Some(postgres) = Postgres::start() else { return };
    let generate =
        |node: &Server| node.create(json!({"url": "https://example.com/"}))["code"].take();
    let id_of = |node: &Server, code: &serde_json::Value| {
        let path = format!("/api/v1/links/{}", code.as_str().unwrap());
        node.admin("GET", &path).send().header("ETag").unwrap().to_owned()
    };
    let [first] = nodes(&postgres.url());
    first.create(aliased("before"));
    postgres.client("pg_dump", &["--schema=shorthop", "--format=custom", "--file=backup"]);
    let lost = generate(&first);
    let lost_id = id_of(&first, &lost);
    drop(first);

    postgres.client("pg_restore", &["--clean", "--single-transaction", "backup"]);
    let [second] = nodes(&postgres.url());
    let new = generate(&second);
    assert_ne!(new, lost);
    assert_ne!(id_of(&second, &new), lost_id);
}

#[test]
fn a_node_keeps_its_links_when_another_cluster_is_founded_in_its_database() {
    let Some(postgres) = Postgres::start() else { return };
    let [old] = nodes(&postgres.url());
    old.create(aliased("kept"));
    postgres.client("pg_dump", &["--schema=shorthop", "--format=custom", "--file=backup"]);
    postgres.sql("drop schema shorthop cascade");
    let [stranger] = nodes(&postgres.url());
    stranger.create(aliased("first"));

    old.wait_for_log("holds another cluster");
    assert_redirects(&old, "kept");
    let refused = old.admin("POST", "/api/v1/links").json(&aliased("new")).send().expect(503);
    assert!(refused.detail().contains("cluster"));
    old.admin("GET", "/api/v1/stats").send().expect(503);
    assert_eq!(read(&stranger, "/api/v1/links/first")["clicks"], 0);

    drop(stranger);
    postgres.client("pg_restore", &["--clean", "--single-transaction", "backup"]);
    create_when_possible(&old, "new");
    assert_eq!(codes(&listed(&old, "")), ["new", "kept"]);
}
