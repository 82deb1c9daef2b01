//! One of several databases is down, hangs, or is restored.

use serde_json::json;

use super::{
    Map, add, add_all, await_clicks, cluster_command, generate, link, servers, status, try_create,
};
use crate::cluster::postgres::Postgres;
use crate::cluster::shards::{on_disk, plan};
use crate::cluster::{
    aliased, assert_redirects, create_when_possible, fill, listed, metric, node_of, nodes,
};
use crate::support::{Server, run, wait_until};

fn dump(database: &Postgres) {
    database
        .client("pg_dump", &["--schema=shorthop", "--no-unlogged-table-data", "--file=dump.sql"]);
}

#[test]
fn while_a_further_database_is_down_only_changes_to_its_slots_fail() {
    let Some(mut servers @ [_, _, _]) = servers() else { return };
    let [mut node, other]: [Server; 2] = nodes(&servers[0].url());
    add_all(&servers);
    let (aliases, map) = (fill(&node, 60), Map::of(&servers[0]));
    servers[1].crash();
    wait_until("the outage to show", || metric(&node, "cluster_database_up") == 0.0);
    assert_eq!(status(&servers[0])[1]["state"], "down");
    node.restart();

    aliases.iter().for_each(|alias| assert_redirects(&node, alias));
    let mut counts = [0; 3];
    for number in 0..40 {
        let link = json!({"url": format!("https://example.com/{number}"), "if_exists": if number < 20 { "create" } else { "reuse" }});
        counts[map.database_of(node.create(link)["code"].as_str().unwrap())] += 1;
    }
    assert!(counts[0] >= 10 && counts[1] == 0 && counts[2] >= 10, "{counts:?}");
    let each = [0, 1, 2].map(|database| map.alias_in(database, "new"));
    assert_eq!(each.each_ref().map(|it| try_create(&node, aliased(it)).status), [201, 503, 201]);
    assert_redirects(&other, &each[2]);
    node.create_key("ann", "writer");
    node.get("/-/ready").expect(200);

    // A batch's other rows are stored, and a retry adds the rest.
    let rows = [0, 1, 2].map(|database| aliased(&map.alias_in(database, "row")));
    let send = |to: &Server, rows: &[_]| {
        to.request("POST", "/api/v1/batch")
            .key(&node.key)
            .header("Idempotency-Key", "k")
            .json(&json!({"links": rows}))
            .send()
    };
    let statuses = |node| {
        Vec::from_iter(
            send(node, &rows).expect(200).json()["results"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["status"].clone()),
        )
    };
    assert_eq!(statuses(&node), [201, 503, 201]);
    servers[1].resume();
    [&node, &other].iter().enumerate().for_each(|(number, node)| {
        create_when_possible(node, &map.alias_in(1, &format!("back{number}-")))
    });
    send(&other, &rows[..2]).expect(409);
    assert_eq!([statuses(&other), statuses(&node)], [[201; 3]; 2]);
    // What was counted meanwhile is reported now.
    aliases.iter().for_each(|alias| await_clicks(&other, alias, 1));
    wait_until("codes to go there again", || {
        map.database_of(&generate(&node, "https://example.com/")) == 1
    });
}

#[test]
fn a_database_that_hangs_holds_up_no_other() {
    let Some(servers @ [_, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).start();
    add_all(&servers);
    let (map, mut stuck) = (Map::of(&servers[0]), node.connect());
    let _lock = servers[1].lock("shorthop.head in exclusive mode");
    stuck
        .write(node.admin("POST", "/api/v1/links").json(&aliased(&map.alias_in(1, "a"))).to_bytes())
        .unwrap();
    let waits = || {
        servers[1].sql("select count(*) from pg_stat_activity where wait_event_type = 'Lock'")
            != "0"
    };
    wait_until("the write to wait", waits);
    node.create(aliased(&map.alias_in(0, "a")));
    (0..4).for_each(|_| assert_eq!(map.database_of(&generate(&node, "https://example.com/")), 0));
    stuck.stream().set_nonblocking(true).unwrap();
    assert!(
        stuck.stream().peek(&mut [0]).is_err(),
        "the others were made only after it had failed"
    );
}

#[test]
fn a_database_that_is_read_but_cannot_commit_gets_no_codes_until_it_can() {
    let Some(servers @ [_, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).start();
    add_all(&servers);
    let (map, require_standby) = (Map::of(&servers[0]), |name: &str| {
        servers[1].sql(&format!("alter system set synchronous_standby_names = '{name}'"));
        servers[1].sql("select pg_reload_conf()");
    });
    let next_database = || map.database_of(&generate(&node, "https://example.com/"));
    create_when_possible(&node, &map.alias_in(1, "before"));
    require_standby("absent");
    let mut aliases = (0..).map(|number| map.alias_in(1, &format!("a{number}-")));
    wait_until("a commit to fail", || {
        try_create(&node, aliased(&aliases.next().unwrap())).status == 503
    });
    // For longer than the node leaves it alone.
    for _ in 0..14 {
        assert_eq!([next_database(), next_database()], [0; 2]);
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    require_standby("");
    wait_until("codes to go there again", || next_database() == 1);
}

#[test]
fn a_domain_that_cannot_be_deleted_fails_no_change_that_waited_with_it() {
    let Some(mut servers @ [_, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).start();
    add_all(&servers);
    node.admin("PUT", "/api/v1/domains/d.test").json(&json!({})).send().expect(201);
    let map = Map::of(&servers[0]);
    create_when_possible(&node, &map.alias_in(1, "before"));
    servers[1].crash();
    let create = |prefix| try_create(&node, aliased(&map.alias_in(0, prefix))).status;
    let waiting = |count| metric(&node, r#"queue_depth{queue="changes"}"#) == count;
    // The first commit keeps the database's thread busy, so the other two make one group.
    servers[0].sql(
        "create function shorthop.dawdle() returns trigger language plpgsql as 'begin perform pg_sleep(2); return null; end';
         create trigger dawdle after insert on shorthop.batch execute function shorthop.dawdle()",
    );
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    std::thread::scope(|scope| {
        let first = scope.spawn(|| create("first"));
        wait_until("the first commit", || servers[0].sql(sleepers) == "1" || first.is_finished());
        let delete = scope.spawn(|| node.admin("DELETE", "/api/v1/domains/d.test").send().status);
        wait_until("the delete", || waiting(1.0) || first.is_finished());
        assert_eq!([create("second"), delete.join().unwrap()], [201, 503]);
    });
}

#[test]
fn while_the_first_is_down_redirects_go_on_and_no_link_id_is_dealt_twice_after_it() {
    let Some(mut servers @ [_, _]) = servers() else { return };
    let mut node = node_of(&servers[0].url()).start();
    add_all(&servers);
    let (aliases, map) = (fill(&node, 40), Map::of(&servers[0]));
    servers[0].crash();
    node.restart();
    aliases.iter().for_each(|alias| assert_redirects(&node, alias));
    try_create(&node, aliased(&map.alias_in(1, "a"))).expect(503);
    node.stop();

    // It holds no link, so it knows nothing of the IDs that the other database has.
    servers[0].resume();
    let mut shard = plan(&servers[0].url(), 4096, &[0]).remove(0);
    shard.launch();
    shard.create(aliased("newest"));
    let all = listed(&shard, "");
    assert_eq!((all.len(), &all[0]["code"]), (41, &json!("newest")));
}

#[test]
fn a_shard_follows_only_the_databases_of_its_slots() {
    let Some(mut servers @ [_, _, _]) = servers() else { return };
    let aliases = fill(&node_of(&servers[0].url()).start(), 400);
    add_all(&servers);
    // Its slots are 2048 to 3071, which are all the second database's.
    let mut shard = plan(&servers[0].url(), 4, &[2]).remove(0);
    shard.launch();
    let (map, held) = (Map::of(&servers[0]), on_disk(&shard, &aliases));
    assert!((70..130).contains(&held.len()) && held.iter().all(|it| map.database_of(it) == 1));
    let elsewhere = map.alias_in(2, "far");
    shard.create(aliased(&elsewhere));
    assert_eq!(link(&shard, &elsewhere)["code"], *elsewhere);
    let polls = "select count(*) from pg_stat_activity where query like '%page.seq%' and pid <> pg_backend_pid()";
    wait_until("polls", || servers[1].sql(polls) == "1");
    assert!((0..10).all(|_| servers[2].sql(polls) == "0"));

    servers[2].crash();
    let mut late = plan(&servers[0].url(), 4, &[2]).remove(0);
    late.launch();
    assert_redirects(&late, held[0]);
}

#[test]
fn one_database_is_restored_alone_and_the_others_keep_their_links() {
    let Some(servers @ [_, _, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).start();
    let aliases = fill(&node, 90);
    add(&servers[0], &servers[1]);
    // From before it gave slots to the third.
    dump(&servers[1]);
    add(&servers[0], &servers[2]);
    let map = Map::of(&servers[0]);
    let later = [0, 1, 2].map(|database| map.alias_in(database, "later"));
    later.iter().for_each(|alias| _ = node.create(aliased(alias)));
    let moved: Vec<_> = aliases.iter().filter(|it| map.database_of(it) == 2).collect();
    moved
        .iter()
        .for_each(|it| _ = node.admin("DELETE", &format!("/api/v1/links/{it}")).send().expect(204));

    servers[1].restore("dump.sql");
    wait_until("the rebuild", || node.get(&format!("/{}", later[1])).status == 404);
    create_when_possible(&node, &map.alias_in(1, "after"));
    assert_eq!(metric(&node, "cluster_rewinds_total"), 1.0);
    add(&servers[0], &servers[2]);
    for node in [&node, &node_of(&servers[0].url()).start()] {
        assert_eq!(listed(node, "").len(), aliases.len() - moved.len() + 3);
        [0, 2].iter().for_each(|&kept| assert_redirects(node, &later[kept]));
    }
    assert!(status(&servers[0]).iter().all(|it| it["state"] == "ready"));
}

#[test]
fn a_first_database_that_has_forgotten_the_others_is_told_of_them_again() {
    let Some(servers @ [_, _, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).start();
    let aliases = fill(&node, 90);
    dump(&servers[0]);
    add_all(&servers);
    let map = Map::of(&servers[0]);
    let later = [0, 1, 2].map(|database| map.alias_in(database, "later"));
    later.iter().for_each(|alias| _ = node.create(aliased(alias)));

    servers[0].restore("dump.sql");
    wait_until("the node to notice", || {
        try_create(&node, aliased("no")).text().contains("cluster add")
    });
    aliases.iter().chain(&later).for_each(|alias| assert_redirects(&node, alias));
    let early = run(&mut cluster_command(&servers[0], &["add", &servers[2].url()])).expect(1);
    assert!(early.stderr.contains("add database 1 again first"), "{early:?}");
    for database in &servers[1..] {
        wait_until("it to be added", || {
            run(&mut cluster_command(&servers[0], &["add", &database.url()])).code == Some(0)
        });
    }
    create_when_possible(&node, "after");
    for node in [&node, &node_of(&servers[0].url()).start()] {
        assert_eq!(listed(node, "").len(), aliases.len() + 3);
        later[1..].iter().for_each(|alias| assert_redirects(node, alias));
    }
}

#[test]
fn changes_that_a_forgetful_first_database_has_taken_are_not_deleted() {
    let Some(servers @ [_, _]) = servers() else { return };
    node_of(&servers[0].url()).start().stop();
    dump(&servers[0]);
    add_all(&servers);
    let alias = Map::of(&servers[0]).alias_in(1, "stray");
    servers[0].restore("dump.sql");
    let node = node_of(&servers[0].url()).start();
    node.create(aliased(&alias));
    let refused = run(&mut cluster_command(&servers[0], &["add", &servers[1].url()])).expect(1);
    assert!(refused.stderr.contains("slots that it had given away"), "{refused:?}");
    assert_redirects(&node_of(&servers[0].url()).start(), &alias);
}

#[test]
fn a_node_that_alone_has_lost_a_database_is_not_ready() {
    let Some(mut servers @ [_, _]) = servers() else { return };
    let mut nodes = plan(&servers[0].url(), 1, &[0, 0]);
    let passwords = nodes[1].path("passwords");
    std::fs::write(&passwords, "*:*:*:*:secret\n").unwrap();
    std::fs::set_permissions(&passwords, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .unwrap();
    nodes[1].settings.env.push(("PGPASSFILE".into(), passwords.display().to_string()));
    nodes.iter_mut().for_each(Server::launch);
    add_all(&servers);
    let is_ready = |node: &Server| node.get("/-/ready").status == 200;

    // An outage that all share stops no redirect.
    servers[1].sql("alter role postgres password 'secret'");
    servers[1].crash();
    wait_until("the peers to be asked", || {
        nodes.iter().all(|it| metric(it, "cluster_lag_seconds") > 7.0)
    });
    assert!(nodes.iter().all(is_ready));
    let rules = servers[1].folder.path().join("data/pg_hba.conf");
    let trusting = std::fs::read_to_string(&rules).unwrap();
    servers[1].resume();
    std::fs::write(&rules, trusting.replace("trust", "scram-sha-256")).unwrap();
    servers[1].sql("select pg_reload_conf(), pg_sleep(0.2); select pg_terminate_backend(pid) from pg_stat_activity where pid <> pg_backend_pid() and backend_type = 'client backend'");
    wait_until("the node without the password to step back", || !is_ready(&nodes[0]));
    assert!(is_ready(&nodes[1]));
    nodes[0].create_key("ann", "writer");
}
