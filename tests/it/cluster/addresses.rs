//! Addresses stay with their owners, and searches stay bounded, whichever node takes the change.

use serde_json::{Value, json};
use shorthop::limits::DEPENDENT_ROWS_MAX;

use super::postgres::Postgres;
use super::{aliased, in_parallel, nodes, shards};
use crate::support::{Server, wait_until};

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

    // Older versions stored these rows without a hash.
    let rows = "key like '%WIKI' or key like '%WineAndCheese' or key like '%dir/'";
    postgres.sql(&format!("update shorthop.record set folded = null where {rows}"));
    nodes.iter_mut().for_each(Server::restart);
    let unfilled =
        format!("select count(*) from shorthop.record where folded is null and ({rows})");
    wait_until("the hashes", || postgres.sql(&unfilled).trim() == "0");
    let stranger = nodes[0].create_key("eve", "writer");
    for (node, [_, rival]) in nodes.iter().flat_map(|node| RIVALS.map(|pair| (node, pair))) {
        assert_eq!(post(node, &stranger, &link(0, rival)), 409, "{rival:?}");
    }
}

#[test]
fn a_search_by_target_depends_on_a_bounded_number_of_rows() {
    let Some(postgres) = Postgres::start() else { return };
    let [node] = &nodes(&postgres.url());
    for (field, value, status) in
        [("active", json!(false), 201), ("expires_at", json!("2020-01-01T00:00:00Z"), 409)]
    {
        let url = format!("https://example.com/{field}");
        let links = vec![json!({"url": url, field: value}); DEPENDENT_ROWS_MAX + 1];
        node.admin("POST", "/api/v1/batch").json(&json!({"links": links})).send().expect(200);
        let reject = json!({"url": url, "if_exists": "reject"});
        let reply = node.admin("POST", "/api/v1/links").json(&reject).send().expect(status);
        assert_eq!(reply.text().contains("too many links"), status == 409);
    }
}
