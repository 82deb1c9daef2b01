//! History, the feed, reports, bans and sessions are the same on every node, shards too.

use serde_json::{Value, json};

use super::postgres::Postgres;
use super::shards::plan;
use super::{aliased, codes, fill, in_parallel, listed, node_of, nodes, read, target_of};
use crate::support::{Provider, Server, holds, wait_until, with_session};

fn edit(node: &Server, alias: &str, fields: Value) {
    node.admin("PATCH", &format!("/api/v1/links/{alias}")).json(&fields).send().expect(200);
}

fn rows_with(postgres: &Postgres, text: &str) -> String {
    postgres.sql(&format!(
        "select count(*) from shorthop.stored_record where position('{text}'::bytea in body) > 0"
    ))
}

#[test]
fn shards_share_history_reports_and_bans_and_a_delete_erases_them_from_the_database() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    for node in &mut nodes {
        node.settings.args.push("--abuse-pages".into());
        node.launch();
    }
    let (a, b) = (&nodes[0], &nodes[1]);
    let ann = a.create_key("ann", "writer");
    // Some are on each shard. Each is made and replaced before its ID is known.
    let aliases = ["a", "b", "c", "d", "e", "f"];
    let rows = aliases.map(|alias| {
        [json!({"url": target_of(alias), "alias": alias, "title": "secret"}), aliased(alias)]
    });
    a.admin("POST", "/api/v1/batch")
        .json(&json!({"overwrite": true, "links": rows.concat()}))
        .send()
        .expect(200);
    for alias in aliases {
        edit(b, alias, json!({"tags": ["t"]}));
        a.request("POST", "/-/report")
            .body(format!("url={alias}&reason=secret"))
            .send()
            .expect(200);
        let [one, other] = [a, b].map(|node| read(node, &format!("/api/v1/links/{alias}/history")));
        assert!(one == other && one["versions"][2]["link"]["title"] == "secret", "{one} {other}");
    }
    assert_eq!(listed(b, "&q=secret&with_history=true").len(), 6);
    let reports = read(b, "/api/v1/reports");
    assert_eq!((&reports["total"], &reports), (&json!(6), &read(a, "/api/v1/reports")));
    for report in &reports["reports"].as_array().unwrap()[1..] {
        b.admin("DELETE", &format!("/api/v1/reports/{}", report["id"].as_str().unwrap()))
            .send()
            .expect(204);
    }
    assert_eq!(read(a, "/api/v1/reports")["total"], 1);

    let bulk = |node: &Server, change: Value| {
        node.admin("POST", "/api/v1/bulk").json(&change).send().expect(200).json()
    };
    assert_eq!(
        bulk(a, json!({"filter": {"tag": "t"}, "set": {"blocked": true, "ban_target": true}}))["changed"],
        6
    );
    let shorten = |alias| {
        b.request("POST", "/api/v1/links")
            .key(&ann)
            .json(&json!({"url": target_of(alias)}))
            .send()
            .status
    };
    assert_eq!(aliases.map(shorten), [403; 6]);
    assert_eq!(rows_with(&postgres, "secret"), "7");
    assert_eq!(bulk(a, json!({"filter": {"tag": "t"}, "delete": true}))["changed"], 6);
    assert_eq!((aliases.map(shorten), rows_with(&postgres, "secret")), ([201; 6], "0".into()));
    for node in [a, b] {
        node.admin("POST", "/api/v1/compact").send().expect(200);
        assert!(!holds(&node.data(), "secret"));
    }
}

#[test]
fn a_reader_of_the_feed_can_change_nodes_under_racing_writers_and_misses_nothing() {
    let Some(postgres) = Postgres::start() else { return };
    // The first entries come from the founder's own log.
    let mut founder = Server::with(&["--base-url", "http://s.test"]);
    let mut expected = fill(&founder, 3);
    edit(&founder, "l0", json!({"title": "before"}));
    expected.push("l0".into());
    founder.settings = node_of(&postgres.url());
    founder.restart();
    let [other] = nodes(&postgres.url());
    assert_eq!(read(&other, "/api/v1/links/l0/history")["versions"][1]["version"], 1);
    let nodes = [founder, other];
    let aliases = |thread| (0..40).map(move |n| format!("t{thread}-{n}"));
    expected.extend((1..3).flat_map(aliases).flat_map(|alias| [alias.clone(), alias]));
    let mut seen = in_parallel(3, |thread| {
        let (mut seen, mut cursor, mut turn) = (Vec::new(), String::new(), 0);
        for alias in aliases(thread).filter(|_| thread > 0) {
            nodes[thread % 2].create(aliased(&alias));
            edit(&nodes[thread % 2], &alias, json!({"title": "edited"}));
        }
        wait_until("every change", || {
            turn += 1;
            let page = read(&nodes[turn % 2], &format!("/api/v1/changes?limit=50&cursor={cursor}"));
            seen.extend(codes(page["changes"].as_array().unwrap()).into_iter().map(String::from));
            page["next_cursor"].as_str().inspect(|next| cursor = (*next).into());
            seen.len() >= expected.len()
        });
        seen
    });
    assert!(seen.iter().all(|it| *it == seen[0]));
    seen[0].sort_unstable();
    expected.sort_unstable();
    assert_eq!(seen[0], expected);
}

#[test]
fn what_is_too_old_leaves_the_database() {
    let Some(postgres) = Postgres::start() else { return };
    let node = node_of(&postgres.url()).args(&["--history", "2s"]).start();
    node.create(json!({"url": target_of("c"), "alias": "c", "title": "secret"}));
    edit(&node, "c", json!({"title": null}));
    assert_eq!(postgres.schema_version(), "2");
    let notes =
        "select count(*) from shorthop.stored_record where get_byte(body, 8) between 15 and 17";
    wait_until("the rows to go", || postgres.sql(notes) == "0");
    assert_eq!(rows_with(&postgres, "secret"), "0");
}

#[test]
fn a_session_works_and_ends_on_every_node() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    let Some(provider) = Provider::start(&mut nodes) else { return };
    nodes.iter_mut().for_each(Server::launch);
    let sessions = in_parallel(4, |thread| provider.sign_on(&nodes[thread % 2], "bob"));
    let me = |node: usize, session| {
        with_session(nodes[node].request("GET", "/api/v1/me"), session).send()
    };
    let person = me(0, &sessions[0]).expect(200).json()["key_id"].take();
    for session in &sessions {
        assert!((0..2).all(|node| me(node, session).expect(200).json()["key_id"] == person));
    }
    with_session(nodes[1].request("DELETE", "/api/v1/session"), &sessions[0]).send().expect(204);
    assert_eq!([me(0, &sessions[0]).status, me(0, &sessions[1]).status], [401, 200]);
}
