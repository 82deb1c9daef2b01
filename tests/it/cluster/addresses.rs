//! Addresses stay with their owners, and searches stay bounded, whichever node takes the change.

use serde_json::{Value, json};
use shorthop::limits::DEPENDENT_ROWS_MAX;

use super::postgres::Postgres;
use super::{aliased, in_parallel, nodes, shards};
use crate::support::{BINARY, Server, released_binary, wait_until};

/// A link, and one that would take an address from it. Each has an alias and perhaps a switch.
const RIVALS: [[(&str, &str); 2]; 7] = [
    [("docs", "forward_path"), ("docs/install", "")],
    [("sale", "ignore_case"), ("SALE", "")],
    [("WIKI", "forward_path"), ("wiki/start", "ignore_case")],
    [("MENU", ""), ("menu.", "ignore_case")],
    [("WineAndCheese", ""), ("wineandcheese.", "ignore_case")],
    [("dir/", "forward_path"), ("dir", "")],
    [("odd!", "forward_path ignore_case"), ("ODD", "")],
];

fn link(round: usize, (alias, switches): (&str, &str)) -> Value {
    let mut link = aliased(&format!("{round}{alias}"));
    switches.split_whitespace().for_each(|name| link[name] = json!(true));
    link
}

fn post(node: &Server, key: &str, link: &Value) -> u16 {
    node.request("POST", "/api/v1/links").key(key).json(link).send().status
}

fn addresses_have_one_owner(nodes: &[Server]) {
    let keys = ["ann", "bob"].map(|owner| nodes[0].create_key(owner, "writer"));
    for round in 0..4 {
        let (one, other) = (&nodes[round % 2], &nodes[1 - round % 2]);
        for [first, second] in RIVALS {
            assert_eq!(post(one, &keys[0], &link(round, first)), 201);
            assert_eq!(post(other, &keys[1], &link(round, second)), 409, "{second:?}");
        }
    }
    // Each of these takes an address from the other, so either order has one winner.
    let rivals = [("race", "forward_path"), ("race/", "forward_path")];
    for round in 0..15 {
        let mut statuses =
            in_parallel(2, |racer| post(&nodes[racer], &keys[racer], &link(round, rivals[racer])));
        statuses.sort_unstable();
        assert_eq!(statuses, [201, 409]);
    }
}

#[test]
fn replicas_agree_on_whose_address_it_is() {
    let Some(postgres) = Postgres::start() else { return };
    addresses_have_one_owner(&nodes::<2>(&postgres.url()));
}

#[test]
fn shards_agree_on_whose_address_it_is() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = shards::plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    addresses_have_one_owner(&nodes);
}

#[test]
fn shards_know_the_addresses_of_what_an_older_version_stored() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let mut nodes = shards::plan(&postgres.url(), 2, &[0, 1]);
    nodes[0].settings = nodes[0].settings.clone().program(&released);
    nodes[0].launch();
    // The links of round 1 are blocked and deleted.
    for [first, _] in RIVALS {
        nodes[0].create(link(0, first));
        let mut blocked = link(1, first);
        blocked["blocked"] = json!(true);
        nodes[0].create(blocked);
        let path = format!("/api/v1/links/1{}", first.0.replace('/', "%2F"));
        nodes[0].admin("DELETE", &path).send().expect(204);
    }
    nodes[0].settings = nodes[0].settings.clone().program(BINARY);
    nodes[0].restart();
    nodes[1].launch();
    let stranger = nodes[0].create_key("eve", "writer");
    for (node, [first, rival]) in nodes.iter().flat_map(|node| RIVALS.map(|pair| (node, pair))) {
        // That version's tombstones do not say whether their links ignored case.
        let rounds = if first.1.contains("ignore_case") { 1 } else { 2 };
        for (round, status) in [409, 403].into_iter().enumerate().take(rounds) {
            let batch = json!({"links": [link(round, rival)], "dry_run": true});
            let dry_run = node.request("POST", "/api/v1/batch").key(&stranger).json(&batch);
            wait_until(&format!("{rival:?} of round {round} to be refused"), || {
                let found = dry_run.send().expect(200).json()["results"][0]["status"].clone();
                // A sketch of irregular codes cannot tell why it refuses.
                found == status || (found == 409 && rival.0 == "wineandcheese.")
            });
        }
    }
}

fn only_links_that_can_be_live_crowd_a_search(node: &Server) {
    let reject = |url: &str| {
        let link = json!({"url": url, "if_exists": "reject"});
        node.admin("POST", "/api/v1/links").json(&link).send()
    };
    for (field, value, status) in [
        ("active", json!(false), 201),
        ("expires_at", json!("2020-01-01T00:00:00Z"), 201),
        ("starts_at", json!("2200-01-01T00:00:00Z"), 409),
    ] {
        let url = format!("https://example.com/{field}");
        let mut links = vec![json!({"url": url, field: value}); DEPENDENT_ROWS_MAX + 1];
        links[0]["alias"] = json!(field);
        node.admin("POST", "/api/v1/batch").json(&json!({"links": links})).send().expect(200);
        let reply = reject(&url).expect(status);
        assert_eq!(reply.text().contains("too many links"), status == 409);
        if status == 201 {
            let path = format!("/api/v1/links/{}", reply.json()["code"].as_str().unwrap());
            node.admin("DELETE", &path).send().expect(204);
        }
    }
    // An edit brings a link back into the search.
    let edit = node.admin("PATCH", "/api/v1/links/expires_at");
    edit.json(&json!({"expires_at": null})).send().expect(200);
    let refused = reject("https://example.com/expires_at").expect(409);
    assert!(refused.detail().contains("already has a live link"), "{}", refused.detail());
}

#[test]
fn a_replicas_search_by_target_depends_on_a_bounded_number_of_rows() {
    let Some(postgres) = Postgres::start() else { return };
    let [node] = &nodes(&postgres.url());
    only_links_that_can_be_live_crowd_a_search(node);
}

#[test]
fn a_shards_search_by_target_depends_on_a_bounded_number_of_rows() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = shards::plan(&postgres.url(), 4096, &[0]);
    nodes[0].launch();
    only_links_that_can_be_live_crowd_a_search(&nodes[0]);
}
