//! Reads of the database that fail or hang: what they may delay, and what they may not leave behind.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;

use super::peers::code_in_part_1;
use super::postgres::{Postgres, url_of};
use super::wire::{Faults, lay};
use super::{aliased, assert_redirects, listed, metric, node_of, nodes, read};
use crate::support::{wait_for, wait_until};

#[test]
fn clicks_that_cannot_be_read_are_never_stored() {
    let Some(postgres) = Postgres::start() else { return };
    let [a, mut b] = nodes(&postgres.url());
    a.create(aliased("hot"));
    (0..5).for_each(|_| assert_redirects(&b, "hot"));
    b.stop();

    postgres.sql("alter table shorthop.figure rename to hidden");
    let edit = |fields| a.admin("PATCH", "/api/v1/links/hot").json(&fields).send();
    edit(json!({"max_clicks": 5})).expect(503);
    edit(json!({"clicks": 7})).expect(503);
    let row = json!({"url": "https://example.com/", "alias": "hot", "max_clicks": 5});
    let overwrite = json!({"links": [row], "overwrite": true});
    a.admin("POST", "/api/v1/batch").json(&overwrite).send().expect(503);
    a.admin("GET", "/api/v1/export").send().expect(503);
    edit(json!({"title": "needs no clicks"})).expect(200);

    postgres.sql("alter table shorthop.hidden rename to figure");
    wait_until("the edit", || edit(json!({"max_clicks": 5})).status == 200);
    a.get("/hot").expect(404);
}

#[test]
fn a_retry_does_not_take_an_unread_link_for_a_deleted_one() {
    let Some(mut postgres) = Postgres::start() else { return };
    let shard = node_of(&postgres.url()).args(&["--shard=0/2"]).start();
    let link = aliased(&code_in_part_1());
    let requests = [
        ("/api/v1/links", link.clone()),
        ("/api/v1/batch", json!({"links": [link], "skip_same": true})),
        ("/api/v1/batch", json!({"links": [link], "overwrite": true})),
    ];
    let requests = requests.map(|(path, body)| {
        shard.admin("POST", path).header("Idempotency-Key", &body.to_string()).json(&body)
    });
    assert_eq!(requests.each_ref().map(|request| request.send().status), [201, 200, 200]);
    postgres.crash();
    assert_eq!(requests.map(|request| request.send().status), [503; 3]);
}

#[test]
fn creates_and_metrics_do_not_wait_behind_reads_of_the_database() {
    let Some(postgres) = Postgres::start() else { return };
    let [node] = nodes(&postgres.url());
    node.create(aliased("shown"));
    let _lock = postgres.lock("shorthop.figure");

    let blocked = "select 1 from pg_stat_activity where wait_event_type = 'Lock'
        and query ~ '^select body from shorthop.figure'";
    let paths = ["/api/v1/links/shown", "/api/v1/links", "/api/info?sid=shown"].repeat(2);
    wait_until("a create to overtake all reads", || {
        std::thread::scope(|scope| {
            let requests = paths.iter().map(|path| node.admin("GET", path));
            let reads: Vec<_> = requests.map(|it| scope.spawn(move || it.send())).collect();
            let any_ended = || reads.iter().any(|read| read.is_finished());
            wait_until("a blocked read", || any_ended() || !postgres.sql(blocked).is_empty());
            node.create(json!({"url": "https://example.com/"}));
            metric(&node, "links");
            !any_ended()
        })
    });
}

#[test]
fn a_stalled_scan_neither_delays_nor_fails_look_ups() {
    let Some(postgres) = Postgres::start() else { return };
    let faults = Arc::<Faults>::default();
    let shard = node_of(&url_of(&[lay(postgres.address, &faults)])).args(&["--shard=0/2"]).start();
    let code = code_in_part_1();
    shard.create(aliased(&code));
    faults.stall_a_scan.store(true, SeqCst);
    let mut scanner = shard.connect();
    scanner.write(shard.admin("GET", "/api/v1/links").to_bytes()).unwrap();
    wait_until("the scan", || !faults.stall_a_scan.load(SeqCst));
    read(&shard, &format!("/api/v1/links/{code}"));
    scanner.read_reply().unwrap().expect(503);
    read(&shard, &format!("/api/v1/links/{code}"));
    let list = shard.admin("GET", "/api/v1/links");
    let page = wait_for("scans to resume", || Some(list.send()).filter(|it| it.status == 200));
    assert_eq!(page.json()["links"][0]["code"], code);
}

#[test]
fn a_scan_of_large_links_misses_none() {
    let Some(postgres) = Postgres::start() else { return };
    let shard = node_of(&postgres.url()).args(&["--shard=0/2"]).start();
    let link = json!({"url": format!("https://example.com/{}", "a".repeat(30_000))});
    shard
        .admin("POST", "/api/v1/batch")
        .json(&json!({"links": vec![link; 140]}))
        .send()
        .expect(200);
    assert_eq!(listed(&shard, "").len(), 140);
    assert_eq!(shard.admin("GET", "/api/v1/export").send().text().lines().count(), 140);
}
