//! A node that does not follow the journal: its keys, its readiness, and its recovery.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::peers::code_in_part_1;
use super::postgres::{Postgres, url_of};
use super::shards::plan;
use super::wire::{Faults, lay};
use super::{aliased, assert_redirects, metric, node_of, nodes, read};
use crate::support::{Builder, Server, wait_until};

/// Makes a write past the limit of [`set_disk_full`] fail rather than end the process. The log is
/// piped, as the limit would apply to its file too.
fn with_failing_disk(node: Builder) -> Builder {
    node.wrapper(&["bash", "-c", "trap '' XFSZ; exec \"$0\" \"$@\" > >(cat) 2>&1"])
}

fn set_disk_full(node: &Server, is_full: bool) {
    let limit = Rlimit { current: is_full.then_some(1), maximum: None };
    prlimit(Pid::from_raw(node.pid() as i32), Resource::Fsize, limit).unwrap();
}

#[track_caller]
fn await_readiness(node: &Server, status: u16) {
    wait_until(&format!("/-/ready to answer {status}"), || node.get("/-/ready").status == status);
    node.get("/-/healthy").expect(200);
}

#[track_caller]
fn assert_refuses_keys(node: &Server, cause: &str) {
    let refused = node.admin("GET", "/api/v1/backup").send().expect(503);
    assert!(refused.detail().contains(cause), "{}", refused.detail());
    assert_eq!(metric(node, "cluster_takes_keys"), 0.0);
}

#[test]
fn a_node_whose_disk_fails_takes_no_keys_and_is_unready_until_it_has_caught_up() {
    let Some(postgres) = Postgres::start() else { return };
    let [sound] = nodes(&postgres.url());
    let failing = with_failing_disk(node_of(&postgres.url())).start();
    let key = sound.admin("POST", "/api/v1/keys").json(&json!({"owner": "ann", "role": "admin"}));
    let key = key.send().expect(201).json();
    let backup = failing.request("GET", "/api/v1/backup").key(key["key"].as_str().unwrap());
    backup.send().expect(200);

    set_disk_full(&failing, true);
    let id = key["id"].to_string().replace('"', "");
    sound.admin("DELETE", &format!("/api/v1/keys/{id}")).send().expect(204);
    await_readiness(&failing, 503);
    backup.send().expect(503);
    assert_refuses_keys(&failing, "disk");
    assert_eq!(metric(&failing, "cluster_ready"), 0.0);
    sound.get("/-/ready").expect(200);

    set_disk_full(&failing, false);
    await_readiness(&failing, 200);
    backup.send().expect(401);
}

#[test]
fn a_running_export_is_cut_off_when_its_node_stops_following() {
    let Some(postgres) = Postgres::start() else { return };
    let [sound] = nodes(&postgres.url());
    // More text than the buffers of a connection hold.
    let link = json!({"url": format!("https://example.com/{}", "a".repeat(32_000))});
    let batch = sound.admin("POST", "/api/v1/batch").header("Prefer", "return=minimal");
    batch.json(&json!({"links": vec![link; 300]})).send().expect(200);
    let failing = with_failing_disk(node_of(&postgres.url())).start();
    let mut export = failing.connect();
    export.write(failing.admin("GET", "/api/v1/export").to_bytes()).unwrap();
    export.stream().peek(&mut [0]).unwrap();

    set_disk_full(&failing, true);
    sound.create(aliased("missed"));
    await_readiness(&failing, 503);
    assert!(export.read_reply().is_err());
}

#[test]
fn a_peer_that_is_not_ready_answers_only_if_no_other_does() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1, 1]);
    nodes[1].settings = with_failing_disk(nodes[1].settings.clone());
    nodes.iter_mut().for_each(Server::launch);
    let code = code_in_part_1();
    nodes[1].create(aliased(&code));
    set_disk_full(&nodes[1], true);
    nodes[2].admin("DELETE", &format!("/api/v1/links/{code}")).send().expect(204);
    await_readiness(&nodes[1], 503);
    nodes[0].get(&format!("/{code}")).expect(404);
    nodes[2].kill();
    assert_redirects(&nodes[0], &code);
}

#[test]
fn a_fenced_node_is_unready_but_a_replaced_database_leaves_nodes_ready() {
    let Some(postgres) = Postgres::start() else { return };
    let [mut node] = nodes(&postgres.url());
    postgres.sql(
        "update shorthop.version set number = 1000;
        select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'shorthop'",
    );
    await_readiness(&node, 503);
    assert_refuses_keys(&node, "from a newer shorthop");
    postgres.sql("update shorthop.version set number = 1");
    await_readiness(&node, 200);

    node.create(aliased("kept"));
    postgres.sql("drop schema shorthop cascade");
    let [_stranger] = nodes(&postgres.url());
    node.wait_for_log("holds another cluster");
    assert_refuses_keys(&node, "another cluster");
    node.get("/-/ready").expect(200);

    // A node that finds another cluster when it starts has probably been given the wrong database.
    node.stop();
    node.spawn();
    let ready = node.request("GET", "/-/ready");
    wait_until("a refusal", || ready.try_send().is_ok_and(|reply| reply.status == 503));
}

#[test]
fn a_node_asks_its_peers_whether_it_alone_has_lost_the_database() {
    let Some(mut postgres) = Postgres::start() else { return };
    let faults = Arc::<Faults>::default();
    let sound = node_of(&postgres.url()).start();
    let peer = ["--shard=0/1", &format!("--peer=0={}", sound.url())];
    let cut_off = node_of(&url_of(&[lay(postgres.address, &faults)])).args(&peer).start();
    let other = node_of(&postgres.url()).args(&peer).start();
    cut_off.create(aliased("kept"));
    faults.cut.store(true, SeqCst);
    await_readiness(&cut_off, 503);
    assert_refuses_keys(&cut_off, "other nodes follow");
    assert_redirects(&cut_off, "kept");

    postgres.crash();
    await_readiness(&cut_off, 200);
    assert_refuses_keys(&cut_off, "other nodes follow");
    wait_until("a node to have asked", || metric(&other, "cluster_lag_seconds") > 6.5);
    other.get("/-/ready").expect(200);
    read(&other, "/api/v1/links/kept");
}
