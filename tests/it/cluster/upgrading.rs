//! Old and new nodes side by side, the move to format 2, and the fence against the released binary.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::{Mutex, RwLock};
use serde_json::json;

use super::postgres::{Daemon, Postgres, psql};
use super::shards::plan;
use super::{BROWSER, Raise, aliased, assert_redirects, create_when_possible, fill};
use super::{in_parallel, listed, metric, read, target_of};
use crate::support::{
    BINARY, Builder, Reply, Request, Server, Signal, released_binary, wait_until,
};

/// Field tags that no version knows. Format 2 keeps the first, and the second needs a later format.
const OPTIONAL_TAG: u8 = 250;
const REQUIRED_TAG: u8 = 126;
const NEWER_SCHEMA: &str = "its schema has version 2, from a newer shorthop";

/// History would move the cluster to format 2 with the first change.
fn node_of(database: &str) -> Builder {
    super::node_of(database).without_history()
}

fn nodes<const N: usize>(database: &str) -> [Server; N] {
    [(); N].map(|()| node_of(database).start())
}

/// Adds a field to a link's record, as a later program would.
fn add_field(postgres: &Postgres, alias: &str, tag: u8) {
    postgres.sql(&format!(
        "with head as (update shorthop.head set seq = seq + 1 returning seq)
        update shorthop.record set seq = (select seq from head),
            body = set_byte(body, 0, get_byte(body, 0) + 2) || '\\x{tag:x}07'::bytea
        where substr(key, 6) = '{alias}'"
    ));
}

/// Makes the link `modern`. An edit of it keeps its optional field, and so needs format 2.
fn create_modern(postgres: &Postgres, node: &Server) {
    node.create(aliased("modern"));
    add_field(postgres, "modern", OPTIONAL_TAG);
}

fn edit_modern(node: &Server) -> Reply {
    let title = json!({"title": fastrand::u64(..).to_string()});
    node.admin("PATCH", "/api/v1/links/modern").json(&title).send()
}

#[track_caller]
fn assert_stays_on_format_1(postgres: &Postgres, node: &Server) {
    assert!(edit_modern(node).expect(503).detail().contains("needs format 2"));
    assert_eq!(postgres.schema_version(), "1");
}

#[track_caller]
fn wait_for_format_2(postgres: &Postgres, node: &Server) {
    wait_until("a change that needs format 2", || edit_modern(node).status == 200);
    assert_eq!(postgres.schema_version(), "2");
}

#[test]
fn visits_are_spent_in_format_1_beside_an_old_node_and_in_small_records_after_it() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes[0].settings = nodes[0].settings.clone().program(&released);
    nodes.iter_mut().for_each(Server::launch);
    // Some of these are on each shard.
    let aliases = ["a", "b", "c", "d", "e", "f"];
    for alias in aliases {
        nodes[1].create(json!({"url": target_of(alias), "alias": alias, "max_clicks": 10_000}));
    }
    let mut visits = 0;
    let mut visit_all = |node: &Server| {
        aliases.iter().for_each(|alias| assert_redirects(node, alias));
        visits += 1;
    };
    nodes.iter().for_each(&mut visit_all);
    assert_eq!(postgres.schema_version(), "1");

    nodes[0].settings = nodes[0].settings.clone().program(BINARY);
    nodes[0].restart();
    let small = "select count(*) from shorthop.stored_record where get_byte(body, 8) = 14";
    wait_until("every link has a small record", || {
        visit_all(&nodes[0]);
        postgres.schema_version() == "2" && postgres.sql(small) == "6"
    });
    // Clicks reach other nodes late, so these figures come from the spent visits.
    for node in &nodes {
        assert!(listed(node, "").iter().all(|link| link["clicks"] == visits));
    }
    for alias in aliases {
        let edit = nodes[1].admin("PATCH", &format!("/api/v1/links/{alias}"));
        edit.json(&json!({"max_clicks": visits + 1})).send().expect(200);
        assert_redirects(&nodes[1], alias);
        nodes[0].get(&format!("/{alias}")).expect(404);
    }
}

#[test]
fn history_begins_when_the_last_old_node_has_gone() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let mut old = super::node_of(&postgres.url()).program(&released).start();
    let new = super::node_of(&postgres.url()).start();
    new.create(aliased("modern"));
    edit_modern(&new).expect(200);
    assert_redirects(&old, "modern");
    for path in ["/api/v1/links/modern/history", "/api/v1/changes"] {
        new.admin("GET", path).send().expect(503);
    }
    assert_eq!(postgres.schema_version(), "1");

    old.settings = super::node_of(&postgres.url());
    old.restart();
    wait_until("a change with history", || {
        edit_modern(&new).expect(200);
        postgres.schema_version() == "2"
    });
    assert_eq!(read(&old, "/api/v1/links/modern/history")["versions"].as_array().unwrap().len(), 2);
}

/// The steps of the manual. The nodes are shards, so old and new ones forward visits to each other.
#[test]
fn a_cluster_is_upgraded_node_by_node_under_visits_and_writes() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 0, 1, 1]);
    for node in &mut nodes {
        node.settings = node.settings.clone().without_history().program(&released);
        node.launch();
    }
    let (key, aliases) = (nodes[0].key.clone(), Mutex::new(fill(&nodes[0], 50)));
    let balancer: RwLock<Vec<SocketAddr>> =
        RwLock::new(nodes.iter().map(|node| node.address).collect());
    let (requests, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let load = |_| {
        while !done.load(SeqCst) {
            let (turn, backends) = (requests.fetch_add(1, SeqCst), balancer.read());
            let backend = backends[fastrand::usize(..backends.len())];
            if turn % 5 == 0 {
                let alias = format!("w{turn}");
                let create = Request::new(backend, "POST", "/api/v1/links").key(&key);
                create.json(&aliased(&alias)).send().expect(201);
                aliases.lock().push(alias);
            } else {
                let alias =
                    fastrand::choice(aliases.lock().iter().rev().take(20)).cloned().unwrap();
                let visit = Request::new(backend, "GET", &format!("/{alias}"));
                let reply = visit.header("User-Agent", BROWSER).send().expect(302);
                assert_eq!(reply.location(), Some(&*target_of(&alias)));
            }
        }
    };
    let replace = |node: &mut Server, program: &str| {
        balancer.write().retain(|address| *address != node.address);
        node.settings = node.settings.clone().program(program);
        node.restart();
        balancer.write().push(node.address);
        let before = requests.load(SeqCst);
        wait_until("more requests", || requests.load(SeqCst) > before + 100);
    };
    std::thread::scope(|scope| {
        let _stop = Raise(&done);
        scope.spawn(|| in_parallel(2, load));
        nodes.iter_mut().for_each(|node| replace(node, BINARY));
        // No change has needed format 2, so a node can still go back.
        replace(&mut nodes[0], &released);
        create_modern(&postgres, &nodes[1]);
        for node in &nodes[1..] {
            (0..10).for_each(|_| assert_stays_on_format_1(&postgres, node));
        }
        replace(&mut nodes[0], BINARY);
        wait_for_format_2(&postgres, &nodes[1]);
        replace(&mut nodes[2], BINARY);
    });
    let links = aliases.into_inner().len() + 1;
    for node in &nodes {
        assert_eq!(listed(node, "").len(), links);
        wait_for_format_2(&postgres, node);
    }
}

#[test]
fn a_paused_old_node_of_another_role_is_waited_for_and_then_fenced_off() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    // This role cannot see the old node's statements, so only its reports show it.
    postgres.sql("create role app login; grant create on database postgres to app");
    let new = node_of(&postgres.url().replace("postgres@", "app@")).start();
    let renamed = format!("{}?application_name=custom", postgres.url());
    let mut old = node_of(&renamed).program(&released).start();
    old.create(aliased("kept"));
    assert_redirects(&old, "kept");
    wait_until("its report", || read(&new, "/api/v1/links/kept")["clicks"] == 1);
    create_modern(&postgres, &new);
    assert_stays_on_format_1(&postgres, &new);

    old.signal(Signal::STOP);
    wait_for_format_2(&postgres, &new);
    new.create(aliased("later"));
    let mut queued = old.connect();
    queued.write(old.admin("POST", "/api/v1/links").json(&aliased("stale")).to_bytes()).unwrap();
    old.signal(Signal::CONT);
    queued.read_reply().unwrap().expect(503);
    // Only a node that connects anew says this, so the connection that it had was of no more use.
    // Its next poll was refused there, unless the pause fell within a poll, which then timed out.
    old.wait_for_log(&format!("cannot be used: {NEWER_SCHEMA}"));
    old.get("/later").expect(404);
    new.get("/stale").expect(404);

    // A write or a shard's look-up that comes before the poll fails too.
    let write =
        "select shorthop.write('t', token, seq, 0::int2, 4096::int2, '{}', '{}', '{}', '{}',
        '{}', 0, 1, '{}', '{}', '{}', '{}', '{}', '{}') from shorthop.head";
    for statement in [write, "select id, body from shorthop.record where key = 'none'"] {
        let refused = psql(&postgres.programs, postgres.address, statement).expect(1);
        assert!(refused.stderr.contains(NEWER_SCHEMA), "{refused:?}");
    }

    let mut fresh = node_of(&postgres.url()).program(&released).prepare();
    assert!(fresh.try_launch().unwrap_err().expect(1).stderr.contains(NEWER_SCHEMA));
    old.settings = node_of(&renamed);
    old.restart();
    assert_redirects(&old, "later");
}

#[test]
fn an_old_node_counts_before_its_first_report() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let [new] = nodes(&postgres.url());
    create_modern(&postgres, &new);
    let _old = node_of(&postgres.url()).program(&released).start();
    assert_stays_on_format_1(&postgres, &new);
}

#[test]
fn the_move_waits_for_a_backup_but_not_for_other_clients_or_stopped_new_nodes() {
    let Some(postgres) = Postgres::start() else { return };
    let [node, mut stopped] = nodes(&postgres.url());
    stopped.stop();
    create_modern(&postgres, &node);
    let _clients = ["lock shorthop.record in access share mode;", ""].map(|lock| {
        let mut client = Command::new(postgres.programs.join("psql"));
        client.args([&postgres.url(), "-Xc", &format!("{lock} select pg_sleep(120)")]);
        Daemon::start(&mut client, postgres.folder.path().join("psql.log"), Signal::KILL)
    });
    let sleeping = "from pg_stat_activity where wait_event = 'PgSleep'";
    wait_until("both clients", || postgres.sql(&format!("select count(*) {sleeping}")) == "2");

    // Changes that commit in one group with a refused one still succeed.
    in_parallel(8, |thread| {
        for round in 0..20 {
            match thread {
                0 => drop(edit_modern(&node).expect(503)),
                _ => drop(node.create(aliased(&format!("t{thread}-{round}")))),
            }
        }
    });
    assert_stays_on_format_1(&postgres, &node);
    node.wait_for_log("(psql) is reading");
    postgres.sql(&format!("select pg_terminate_backend(pid) {sleeping} and query ~ '^lock'"));
    wait_for_format_2(&postgres, &node);
}

#[test]
fn every_role_keeps_its_access_after_the_move() {
    let Some(postgres) = Postgres::start() else { return };
    postgres.sql("create role app login; grant create on database postgres to app");
    let node_as = |role| node_of(&postgres.url().replace("postgres@", role)).start();
    let owner = node_as("app@");
    postgres.sql(
        "create role guest login; grant usage on schema shorthop to guest;
        grant all on all tables in schema shorthop to guest",
    );
    let (guest, superuser) = (node_as("guest@"), node_as("postgres@"));
    create_modern(&postgres, &owner);
    wait_for_format_2(&postgres, &superuser);
    for node in [&owner, &guest] {
        wait_for_format_2(&postgres, node);
    }
}

#[test]
fn a_restore_can_cross_the_move_in_both_directions() {
    let Some(postgres) = Postgres::start() else { return };
    let [node] = nodes(&postgres.url());
    let dump = |file| postgres.client("pg_dump", &["--schema=shorthop", "--file", file]);
    create_modern(&postgres, &node);
    dump("1.sql");
    wait_for_format_2(&postgres, &node);
    dump("2.sql");
    for version in ["1", "2", "1"] {
        postgres.restore(&format!("{version}.sql"));
        create_when_possible(&node, &format!("after-{}", fastrand::u64(..)));
        assert_eq!(postgres.schema_version(), version);
    }
    wait_for_format_2(&postgres, &node);
}

#[test]
fn a_log_of_format_2_founds_a_cluster_of_schema_2() {
    let Some(postgres) = Postgres::start() else { return };
    let [mut node] = nodes(&postgres.url());
    create_modern(&postgres, &node);
    wait_for_format_2(&postgres, &node);
    // A record of the optional kind 250, whose field 1 names it "n".
    postgres.sql(
        "with head as (update shorthop.head set seq = seq + 1 returning seq)
        insert into shorthop.stored_record (seq, id, slot, key, body)
        select seq, 0, -1, '\\x55fa6e', '\\x0e00000000000000fa01016e0207' from head",
    );
    node.create(aliased("last"));
    node.restart_with(&["--base-url", "http://s.test"]);
    node.stop();
    postgres.sql("drop schema shorthop cascade");
    node.settings = node_of(&postgres.url());
    node.launch();
    assert_eq!(postgres.schema_version(), "2");
    let optional = "select count(*) from shorthop.stored_record where key = '\\x55fa6e'";
    assert_eq!(postgres.sql(optional), "1");
    assert_redirects(&node_of(&postgres.url()).start(), "modern");
}

#[test]
fn a_record_of_a_later_format_stops_the_follower() {
    let Some(postgres) = Postgres::start() else { return };
    let [node] = nodes(&postgres.url());
    let cause = "a record from a newer shorthop: upgrade this node";
    fill(&node, 2);
    add_field(&postgres, "l0", REQUIRED_TAG);
    node.wait_for_log(cause);
    assert_redirects(&node, "l1");
    let refused = node.admin("POST", "/api/v1/links").json(&aliased("new")).send().expect(503);
    assert!(refused.detail().contains(cause));
    assert_eq!(metric(&node, "cluster_database_up"), 1.0);
    let ended = node_of(&postgres.url()).prepare().try_launch().unwrap_err();
    assert!(ended.expect(1).stderr.contains(cause));
}
