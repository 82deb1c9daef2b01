//! Rules, queries, patterns and files on shards.

use serde_json::json;

use super::postgres::Postgres;
use super::read;
use super::shards::plan;
use crate::support::{Server, wait_until};

const PATTERNS: &str = "/api/v1/domains/s.test/patterns";

#[test]
fn every_shard_serves_and_explains_all_of_them() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    let patterns = ["a", "b"].map(
        |it| json!({"regex": format!("^/\\d/{it}$"), "url": format!("https://example.com/{it}")}),
    );
    nodes[0].admin("PUT", PATTERNS).json(&json!({"patterns": patterns})).send().expect(200);
    nodes[1]
        .admin("PUT", "/api/v1/domains/s.test/files/robots.txt")
        .body("ours")
        .send()
        .expect(201);
    let rules = json!([{"if": {"language": ["de"]}, "url": "https://example.com/de"}]);
    let aliases = ["index.php?id=1", "b.php?id=1", "c.php?id=1", "?p=1"];
    for (alias, node) in aliases.iter().zip(nodes.iter().cycle()) {
        node.create(json!({"alias": alias, "match_query": true, "url": "https://example.com/", "rules": rules}));
    }
    for node in &nodes {
        wait_until("the file", || node.get("/robots.txt").text() == "ours");
        for digit in 0..10 {
            assert_eq!(node.get(&format!("/{digit}/b")).location(), Some("https://example.com/b"));
        }
        for alias in aliases {
            let visit = node.request("GET", &format!("/{alias}")).header("Accept-Language", "de");
            assert_eq!(visit.send().location(), Some("https://example.com/de"), "{alias}");
            let told = read(node, &format!("/api/v1/explain?language=de&url=/{alias}"));
            assert_eq!(told["location"], "https://example.com/de", "{alias}");
        }
    }
    for node in &nodes {
        let hits = || [0, 1].map(|at| read(node, PATTERNS)["patterns"][at]["hits"].clone());
        wait_until("all nodes' hits", || hits() == [0, 20]);
    }
    let (bob, taken) = (
        nodes[0].create_key("bob", "writer"),
        json!({"alias": "1/a", "url": "https://example.com/"}),
    );
    nodes[1].request("POST", "/api/v1/links").key(&bob).json(&taken).send().expect(409);
}
