//! Clicks and stats are the sum over all nodes.

use std::process::Command;

use super::postgres::Postgres;
use super::{aliased, assert_redirects, node_of, nodes, read};
use crate::support::{Server, run, wait_until};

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

    let limit = serde_json::json!({"max_clicks": 157});
    copy.admin("PATCH", "/api/v1/links/hot").json(&limit).send().expect(200);
    for node in [&a, &b] {
        wait_until("the edit", || read(node, "/api/v1/links/hot")["max_clicks"] == 157);
    }
    visit(&a, 1);
    b.get("/hot").expect(404);
}
