//! `shorthop cluster add`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::{
    Map, add, add_all, await_clicks, cluster_command, follow_feed, generate, link, link_count,
    servers, status, try_create,
};
use crate::cluster::postgres::Postgres;
use crate::cluster::shards::plan;
use crate::cluster::{
    aliased, assert_redirects, codes, fill, listed, metric, node_of, nodes, read, target_of,
};
use crate::support::{Server, Signal, released_binary, run, wait_until};

#[test]
fn a_move_that_is_killed_at_any_step_is_finished_by_running_it_again() {
    let Some([first, second, third]) = servers() else { return };
    let [node, mut retired]: [Server; 2] = nodes(&first.url());
    let mut aliases = fill(&node, 3_000);
    // Clicks on many pages of totals, which only the database will remember.
    let clicked: Vec<_> = aliases.iter().step_by(150).cloned().collect();
    clicked.iter().for_each(|alias| assert_redirects(&retired, alias));
    retired.stop();
    add(&first, &second);

    let mut steps = Vec::new();
    for lines in 0.. {
        let mut command = cluster_command(&first, &["add", &third.url()]);
        let mut child = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        // Each run gets one step further than the one before.
        let said = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        let step =
            said.filter(|line| !line.starts_with("Copied")).find(|line| !steps.contains(line));
        std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..8)));
        let Some(step) = step else {
            assert!(child.wait().unwrap().success());
            break;
        };
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!step.starts_with("error"), "{step}");
        steps.push(step);
        // Whatever state that has left, redirects and generated codes go on.
        assert_redirects(&node, &aliases[lines]);
        (0..6).for_each(|_| _ = generate(&node, "https://example.com/meanwhile"));
        let alias = format!("meanwhile{lines}");
        let made = try_create(&node, aliased(&alias));
        assert!(made.status == 201 || made.detail().contains("being moved"), "{made:?}");
        aliases.extend((made.status == 201).then_some(alias));
    }
    assert!(steps.len() >= 5, "{steps:?}");

    let states = status(&first);
    assert!(states.iter().all(|it| it["state"] == "ready"), "{states:?}");
    let fresh = node_of(&first.url()).start();
    let (all, map) = (listed(&fresh, ""), Map::of(&first));
    assert_eq!(all.len(), aliases.len() + 6 * steps.len());
    assert_eq!(codes(&listed(&node, "")), codes(&all));
    for (number, database) in [&first, &second, &third].into_iter().enumerate() {
        let own = codes(&all).into_iter().filter(|it| map.database_of(it) == number).count();
        assert_eq!(
            (link_count(database), states[number]["links"].as_u64()),
            (own, Some(own as u64))
        );
        assert!((900..1_150).contains(&own));
        assert_ne!(database.sql("select count(*) from shorthop.figure"), "0");
    }
    clicked[1..].iter().for_each(|alias| await_clicks(&fresh, alias, 1));
}

#[test]
fn a_links_history_visits_reports_and_receipt_move_with_it() {
    let Some(servers @ [_, _]) = servers() else { return };
    let node = node_of(&servers[0].url()).args(&["--abuse-pages"]).start();
    let aliases: Vec<_> = (0..12).map(|number| format!("a{number}")).collect();
    let create = |to: &Server, key: &str| {
        let request =
            to.request("POST", "/api/v1/links").key(&node.key).header("Idempotency-Key", key);
        request.json(&json!({"url": target_of(key)})).send().expect(201).json()["code"].clone()
    };
    let generated: Vec<_> = aliases.iter().map(|key| create(&node, key)).collect();
    for alias in &aliases {
        node.create(json!({"url": "https://example.com/old", "alias": alias, "max_clicks": 2}));
        let edit = node.admin("PATCH", &format!("/api/v1/links/{alias}"));
        edit.json(&json!({"url": target_of(alias)})).send().expect(200);
        assert_redirects(&node, alias);
    }
    node.create(aliased("gone"));
    node.admin("DELETE", "/api/v1/links/gone").send();
    add_all(&servers);

    // It holds nearly nothing, so it asks the databases.
    let mut shard = plan(&servers[0].url(), 4096, &[0]).remove(0);
    shard.launch();
    let fresh = node_of(&servers[0].url()).start();
    for (alias, code) in aliases.iter().zip(&generated) {
        for node in [&shard, &fresh] {
            assert_eq!(create(node, alias), *code);
            assert!(
                read(node, &format!("/api/v1/links/{alias}/history"))
                    .to_string()
                    .contains("example.com/old")
            );
        }
        assert_redirects(&fresh, alias);
        node.get(&format!("/{alias}")).expect(404);
    }
    let other = fresh.create_key("other", "writer");
    fresh.request("POST", "/api/v1/links").key(&other).json(&aliased("gone")).send().expect(409);
}

#[test]
fn a_node_that_follows_reads_no_link_twice_and_one_that_slept_misses_none() {
    let Some(servers @ [_, _, _]) = servers() else { return };
    let [awake, paused, mut stopped]: [Server; 3] = nodes(&servers[0].url());
    let aliases = fill(&awake, 3_000);
    [&paused, &stopped].iter().for_each(|node| assert_redirects(node, "l2999"));
    let log_bytes = metric(&awake, "log_bytes");
    stopped.stop();
    paused.signal(Signal::STOP);
    let edit = |alias: &String| {
        let edit = awake.admin("PATCH", &format!("/api/v1/links/{alias}"));
        edit.json(&json!({"title": "edited"})).send().expect(200);
    };
    aliases[..20].iter().for_each(edit);
    add_all(&servers);
    aliases[20..40].iter().for_each(edit);
    assert_eq!(metric(&awake, "cluster_databases"), 3.0);
    assert!(metric(&awake, "log_bytes") < 1.1 * log_bytes);

    // Its request is there when it wakes, with a map that is two moves old.
    let map = Map::of(&servers[0]);
    let (taken, mut connection) = (map.alias_in(2, "late"), paused.connect());
    awake.create(aliased(&taken));
    let late = paused.admin("POST", "/api/v1/links").json(&aliased(&taken));
    connection.write(late.to_bytes()).unwrap();
    paused.signal(Signal::CONT);
    let mut reply = connection.read_reply().unwrap();
    // If the pause fell within a poll, that has timed out, and the node must connect anew.
    wait_until("a decision", || {
        if reply.status == 503 {
            reply = late.send();
        }
        reply.status != 503
    });
    reply.expect(409);
    stopped.launch();
    for node in [&paused, &stopped] {
        wait_until("the edits", || listed(node, "&q=edited").len() == 40);
        assert_eq!(link(node, &taken)["url"], target_of(&taken));
    }
}

#[test]
fn the_database_itself_refuses_a_stale_map() {
    let Some(servers @ [_, _]) = servers() else { return };
    let _node = node_of(&servers[0].url()).start();
    add_all(&servers);
    servers[0].sql("alter database postgres set shorthop.format = 2");
    let nothing = "'{}', '{}', '{}', '{}', '{}'";
    let writes = format!("{nothing}, '{{}}'");
    let (held, verdict) = ("0, 0::smallint, 0::smallint", |call: String| {
        servers[0].sql(&format!("select verdict from {call}"))
    });
    assert_eq!(
        verdict(format!("shorthop.write('t', '', {held}, {nothing}, 0, 0, {writes})")),
        "moved"
    );
    for (map_size, expected) in [(1, "moved"), (2, "stored")] {
        let batch =
            format!("'t', (select journal from shorthop.head), null, {map_size}, 0, false, 0");
        let call = format!(
            "shorthop.write_part({batch}, '', 1000, 0::smallint, 0::smallint, {nothing}, {writes})"
        );
        assert_eq!(verdict(call), expected);
        let is_refused = servers[0].sql(&format!(
            "select shorthop.report_part(1, '{{}}', '{{}}', '{{}}', {map_size}, 0) is null"
        ));
        assert_eq!(is_refused == "t", map_size == 1);
    }
}

#[test]
fn a_wrong_database_is_refused_with_the_reason_and_nothing_changes() {
    let Some([first, second, other]) = servers() else { return };
    let refusal =
        |first, url: &str| run(&mut cluster_command(first, &["add", url])).expect(1).stderr;
    assert!(refusal(&first, &second.url()).contains("start a node on it first"));
    let _nodes = [&first, &other].map(|database| node_of(&database.url()).start());
    assert!(refusal(&first, &first.url()).contains("the cluster's first database"));
    assert!(refusal(&first, &other.url()).contains("holds another cluster"));
    let unreachable =
        refusal(&first, &format!("postgres://u:secret@{}/d", crate::support::free_address()));
    assert!(
        unreachable.contains("cannot be reached") && !unreachable.contains("secret"),
        "{unreachable}"
    );
    assert_eq!(status(&first).len(), 1);

    add(&first, &second);
    add(&first, &second);
    let table = run(&mut cluster_command(&first, &["status"])).expect(0).stdout;
    assert!(table.contains("0-2047") && table.contains("2048-4095"), "{table}");
    assert!(refusal(&second, &other.url()).contains("--cluster must name its first"));
    assert!(
        node_of(&second.url())
            .prepare()
            .try_launch()
            .unwrap_err()
            .stderr
            .contains("must name its first")
    );
}

#[test]
fn the_released_versions_database_takes_a_second_once_its_nodes_are_upgraded() {
    let (Some(released), Some(servers @ [_, _])) = (released_binary(), servers()) else { return };
    let mut node = node_of(&servers[0].url()).program(&released).start();
    let aliases = fill(&node, 200);
    assert_redirects(&node, "l7");
    wait_until("its first report", || {
        servers[0].sql("select count(*) from shorthop.figure") != "0"
    });
    let refused = run(&mut cluster_command(&servers[0], &["add", &servers[1].url()])).expect(1);
    assert!(refused.stderr.contains("cannot have several databases yet"), "{refused:?}");
    assert_eq!(servers[0].schema_version(), "1");

    node.stop();
    node.settings = node_of(&servers[0].url());
    node.launch();
    wait_until("the move", || {
        run(&mut cluster_command(&servers[0], &["add", &servers[1].url()])).code == Some(0)
    });
    let fresh = node_of(&servers[0].url()).start();
    await_clicks(&fresh, "l7", 1);
    aliases.iter().for_each(|alias| assert_redirects(&fresh, alias));
    assert!(servers.iter().all(|it| link_count(it) > 70));
}

#[test]
fn a_shard_knows_a_receipt_that_came_from_a_database_it_does_not_follow() {
    let Some(servers @ [_, _, _]) = servers() else { return };
    let mut shard = plan(&servers[0].url(), 2, &[0]).remove(0);
    shard.launch();
    add(&servers[0], &servers[1]);
    let create = |key: usize| {
        let request =
            shard.admin("POST", "/api/v1/links").header("Idempotency-Key", &key.to_string());
        request.json(&json!({"url": "https://example.com/"})).send().expect(201).json()["code"]
            .clone()
    };
    let made: Vec<_> = (0..60).map(create).collect();
    add(&servers[0], &servers[2]);
    assert_eq!(Vec::from_iter((0..60).map(create)), made);
}

#[test]
fn a_copy_is_given_up_if_its_source_has_gone_back_in_time() {
    let Some([first, second]) = servers() else { return };
    let node = node_of(&first.url()).start();
    (0..10).for_each(|_| _ = generate(&node, "https://example.com/lost"));
    let mut child =
        cluster_command(&first, &["add", &second.url()]).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stderr.as_mut().unwrap())
        .lines()
        .find(|it| it.as_ref().unwrap().starts_with("Copied"));
    child.kill().unwrap();
    child.wait().unwrap();
    // As a failover would, which keeps the schema and the notice of the move.
    first.sql("delete from shorthop.batch where seq > 1");
    let refused = run(&mut cluster_command(&first, &["add", &second.url()])).expect(1);
    assert!(refused.stderr.contains("gone back in time"), "{refused:?}");
}

/// Kills the first `add` while it waits to build an index in `slow`, so the cluster keeps its one database.
fn abandon_an_add(first: &Postgres, new: &Postgres, slow: &Postgres) {
    let count = |rows: &str| slow.sql(&format!("select count(*) from {rows}"));
    let _older_transaction = slow.lock("pg_catalog.pg_description in access share mode");
    let mut command = cluster_command(first, &["add", &new.url()]);
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let building = "pg_stat_activity where query like 'create index%' and wait_event_type = 'Lock'";
    wait_until("the index", || count(building) == "1");
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("the next run's way to be free", || count(building) == "0");
    slow.sql("select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'");
}

#[test]
fn a_run_that_is_killed_in_a_long_statement_does_not_keep_the_next_one_out() {
    let Some([first, second]) = servers() else { return };
    let _node = node_of(&first.url()).start();
    abandon_an_add(&first, &second, &first);
    assert_eq!(first.sql("select to_regclass('shorthop.member') is null"), "t");
    add(&first, &second);
    assert_eq!(status(&first).len(), 2);
}

#[test]
fn a_reader_of_the_feed_misses_no_slow_commit_from_the_first_step_of_an_add() {
    let Some([first, second]) = servers() else { return };
    let [slow, fast]: [Server; 2] = nodes(&first.url());
    abandon_an_add(&first, &second, &second);
    // Such a commit has its ID, and is overtaken on its way to the database's lock.
    first.sql(
        "do $$ begin execute replace(pg_get_functiondef('shorthop.write_part'::regproc), 'select * into h',
            'perform pg_sleep(2) from unnest(keys) k where position(''slow'' in k) > 0 limit 1; select * into h');
         end $$",
    );
    let sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    for (round, newest_first) in [false, true].into_iter().enumerate() {
        let (mut cursor, mut seen) = (None, Vec::new());
        std::thread::scope(|scope| {
            let create = scope.spawn(|| slow.create(aliased(&format!("slow{round}"))));
            wait_until("the create", || first.sql(sleepers) == "1" || create.is_finished());
            fast.create(aliased(&format!("fast{round}")));
            if newest_first {
                let page = read(&fast, "/api/v1/changes?newest_first=true");
                seen = page["changes"].as_array().unwrap().clone();
                cursor = seen[0]["cursor"].as_str().map(String::from);
            } else {
                seen = follow_feed(&fast, &mut cursor);
            }
        });
        wait_until("the slow create in the feed", || {
            seen.extend(follow_feed(&fast, &mut cursor));
            seen.iter().any(|it| it["code"] == format!("slow{round}"))
        });
    }
}
