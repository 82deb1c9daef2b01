//! Clicks and stats are the sum over all nodes.

use std::process::Command;

use serde_json::{Value, json};

use super::postgres::Postgres;
use super::shards::plan;
use super::{BROWSER, aliased, assert_redirects, node_of, nodes, read, target_of};
use crate::support::{Server, released_binary, run, wait_until};

/// Waits until every figure of a link has this many clicks.
pub fn await_clicks(node: &Server, alias: &str, clicks: u64) {
    wait_until(&format!("{clicks} clicks of {alias}"), || {
        let stats = read(node, &format!("/api/v1/links/{alias}/stats"));
        let top = &read(node, "/api/v1/stats")["top_links"][0];
        let total = &read(node, &format!("/api/v1/links/{alias}"))["clicks"];
        let figures = [total, &stats["humans"], &stats["browsers"][0]["clicks"], &top["clicks"]];
        figures.iter().all(|figure| **figure == clicks) && top["code"] == alias
    });
}

#[test]
fn no_click_counts_twice_after_a_restart_a_copy_or_a_wipe() {
    let Some(postgres) = Postgres::start() else { return };
    let [mut a, mut b] = nodes(&postgres.url());
    let visit = |node: &Server, times| (0..times).for_each(|_| assert_redirects(node, "hot"));
    a.create(aliased("hot"));
    visit(&a, 3);
    visit(&b, 40);
    await_clicks(&a, "hot", 43);
    await_clicks(&b, "hot", 43);

    visit(&a, 2);
    a.stop();
    await_clicks(&b, "hot", 45);

    let mut copy = node_of(&postgres.url()).prepare();
    run(Command::new("cp").arg("-a").arg(a.data()).arg(copy.data())).expect(0);
    a.launch();
    copy.launch();
    b.stop();
    std::fs::remove_dir_all(b.data()).unwrap();
    b.launch();
    visit(&a, 100);
    visit(&b, 10);
    visit(&copy, 1);
    for node in [&a, &b, &copy] {
        await_clicks(node, "hot", 156);
    }

    let limit = json!({"max_clicks": 157});
    copy.admin("PATCH", "/api/v1/links/hot").json(&limit).send().expect(200);
    for node in [&a, &b] {
        wait_until("the edit", || read(node, "/api/v1/links/hot")["max_clicks"] == 157);
    }
    visit(&a, 1);
    b.get("/hot").expect(404);
}

#[test]
fn reports_cover_every_shard() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    // Some of these are on each shard.
    let aliases = ["a", "b", "c", "d", "e", "f"];
    for alias in aliases {
        let rules = json!([{"url": target_of(alias)}]);
        nodes[0].create(
            json!({"url": target_of("own"), "alias": alias, "tags": ["t"], "rules": rules}),
        );
        for node in &nodes {
            assert_redirects(node, alias);
            node.request("GET", &format!("/no-{alias}"))
                .header("User-Agent", BROWSER)
                .send()
                .expect(404);
        }
    }
    let all_show = |path: &str, pointer: &str, expected: Value| {
        let shows =
            |node| read(node, &format!("/api/v1/{path}")).pointer(pointer) == Some(&expected);
        wait_until(&format!("{expected} at {path}"), || nodes.iter().all(shows));
    };
    all_show("stats?tag=t", "/browsers", json!([{"name": "Firefox", "clicks": 12}]));
    all_show("tags", "/tags", json!([{"name": "t", "links": 6, "clicks": 12}]));
    all_show("misses", "/misses/5/count", json!(2));
    for alias in aliases {
        all_show(
            &format!("links/{alias}/stats"),
            "/targets",
            json!([{"name": target_of(alias), "clicks": 2}]),
        );
        let edit = nodes[1].admin("PATCH", &format!("/api/v1/links/{alias}"));
        edit.json(&json!({"owner": "shop"})).send().expect(200);
    }
    all_show("stats?owner=shop", "/clicks", json!(12));
    all_show("stats?owner=admin", "/clicks", json!(0));
}

#[test]
fn hours_are_read_from_the_other_nodes_and_swept_when_old() {
    use shorthop::analytics::{Analytics, AnalyticsConfig, Click};
    let Some(postgres) = Postgres::start() else { return };
    let [a, mut b] = nodes(&postgres.url());
    a.create(aliased("one"));
    a.create(aliased("two"));
    let link = read(&b, "/api/v1/links?limit=1")["next_cursor"].as_str().unwrap().parse().unwrap();
    b.stop();
    let lookup = std::sync::Arc::new(crate::analytics::OneOwner);
    let analytics = Analytics::start(AnalyticsConfig::new(b.data()), lookup).unwrap();
    let yesterday = (shorthop::sys::clock::unix_now() / 86_400 - 1) * 86_400;
    for time in [3, 5, 7].map(|hour| yesterday + hour * 3600) {
        let user_agent = BROWSER.as_bytes();
        analytics.producer().record(&Click { link, time, user_agent, ..Click::default() });
    }
    analytics.stop();
    let expired = "from shorthop.figure where day in (4294967296 + 24, 8589934592 + 1)";
    postgres.sql("insert into shorthop.figure values (1, 4294967296 + 24, 'a', 'b'), (1, 8589934592 + 1, 'a', 'b')");
    b.launch();
    let [from, to] =
        [4, 6].map(|hour| jiff::Timestamp::from_second(yesterday as i64 + hour * 3600).unwrap());
    for path in ["stats", "links/two/stats"] {
        wait_until(path, || {
            let stats = read(&a, &format!("/api/v1/{path}?from={from}&to={to}"));
            stats["humans"] == 1 && stats["browsers"][0]["clicks"] == 1
        });
    }
    wait_until("the sweep", || postgres.sql(&format!("select count(*) {expired}")) == "0");
}

#[test]
fn an_old_node_and_a_new_one_see_each_others_clicks() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let nodes =
        [node_of(&postgres.url()).program(&released).start(), node_of(&postgres.url()).start()];
    nodes[0].create(aliased("hot"));
    nodes.iter().for_each(|node| assert_redirects(node, "hot"));
    nodes.iter().for_each(|node| await_clicks(node, "hot", 2));
}
