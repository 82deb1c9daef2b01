//! Nodes that each hold everything act as one.

use std::collections::HashSet;

use serde_json::json;

use super::postgres::Postgres;
use super::{aliased, assert_redirects, codes, in_parallel, listed, nodes, read};
use crate::support::{Server, wait_until};

#[test]
fn any_node_takes_any_change() {
    let Some(postgres) = Postgres::start() else { return };
    let [a, b] = &nodes(&postgres.url());
    a.wait_for_log("replication is asynchronous");
    links_are_shared(a, b);
    keys_and_domains_are_shared(a, b);
    preconditions_hold_across(a, b);
}

fn links_are_shared(a: &Server, b: &Server) {
    for (index, (maker, other)) in [(a, b), (b, a)].into_iter().cycle().take(10).enumerate() {
        maker.create(aliased(&format!("new{index}")));
        assert_redirects(other, &format!("new{index}"));
    }
    assert_eq!(codes(&listed(a, ""))[..3], ["new9", "new8", "new7"]);

    a.create(json!({"url": "https://example.com/", "alias": "moved", "redirect_status": 301}));
    let first_sight = b.request("HEAD", "/moved").send().expect(301);
    assert_eq!(first_sight.header("Cache-Control"), Some("private, max-age=90"));
    assert_eq!(read(b, "/api/v1/links/moved")["clicks"], 0);

    let edit = json!({"url": "https://example.org/"});
    b.admin("PATCH", "/api/v1/links/new0").json(&edit).send().expect(200);
    wait_until("the edit", || a.get("/new0").location() == Some("https://example.org/"));
    a.admin("DELETE", "/api/v1/links/new0").send().expect(204);
    wait_until("the delete", || b.get("/new0").status == 404);
    b.create(aliased("new0"));
    assert_redirects(a, "new0");
}

/// Shards must pass this too.
pub fn keys_and_domains_are_shared(a: &Server, b: &Server) {
    let grant = json!({"owner": "ann", "role": "writer"});
    let made = a.admin("POST", "/api/v1/keys").json(&grant).send().expect(201).json();
    let key = made["key"].as_str().unwrap();
    b.request("GET", "/api/v1/links").key(key).send().expect(200);
    b.admin("DELETE", &format!("/api/v1/keys/{}", made["id"])).send().expect(204);
    a.request("GET", "/api/v1/links").key(key).send().expect(401);

    for host in ["one.test", "two.test", "three.test", "four.test"] {
        let domain = format!("/api/v1/domains/{host}");
        a.admin("PUT", &domain).json(&json!({})).send().expect(201);
        a.create(json!({"url": "https://example.com/", "alias": "x", "domain": host}));
        b.request("GET", "/x").header("Host", host).send().expect(302);
        b.admin("DELETE", &domain).send().expect(409);
        a.admin("DELETE", &format!("/api/v1/links/x?domain={host}")).send().expect(204);
        b.admin("DELETE", &domain).send().expect(204);
    }
}

/// Shards must pass this too.
pub fn preconditions_hold_across(a: &Server, b: &Server) {
    let post = |node: &Server| node.admin("POST", "/api/v1/links");
    for round in 0..4 {
        let url = format!("https://example.com/round{round}");
        let retried = |node: &Server| {
            node.request("POST", "/api/v1/links")
                .key(&a.key)
                .header("Idempotency-Key", &url)
                .json(&json!({"url": url}))
        };
        let first = retried(a).send().expect(201).json();
        assert_eq!(retried(b).send().expect(201).json()["code"], first["code"]);

        for node in [a, b] {
            let reuse = json!({"url": url, "if_exists": "reuse"});
            assert_eq!(post(node).json(&reuse).send().expect(200).json()["code"], first["code"]);
            let taken = json!({"links": [{"url": url, "alias": first["code"]}], "dry_run": true});
            let rehearsed = node.admin("POST", "/api/v1/batch").json(&taken).send().json();
            assert_eq!(rehearsed["results"][0]["status"], 409);
        }
        let caseless =
            |alias| json!({"url": url, "alias": format!("{alias}{round}"), "ignore_case": true});
        a.create(caseless("Case"));
        post(a).json(&caseless("CASE")).send().expect(409);
        post(b).json(&caseless("cASE")).send().expect(409);
    }
}

#[test]
fn races_between_nodes_have_one_winner() {
    let Some(postgres) = Postgres::start() else { return };
    races_have_one_winner(&nodes::<3>(&postgres.url()));
}

/// Shards must pass this too.
pub fn races_have_one_winner(nodes: &[Server]) {
    const ROUNDS: usize = 15;
    nodes[0].create(json!({"url": "https://example.com/", "alias": "few", "max_clicks": 40}));
    let seen = in_parallel(6, |racer| {
        let node = &nodes[racer % nodes.len()];
        let post = || node.admin("POST", "/api/v1/links");
        let race = |round| {
            let url = format!("https://example.com/{round}");
            let alias = post().json(&aliased(&format!("prize{round}"))).send().status;
            let target = post().json(&json!({"url": url, "if_exists": "reject"})).send().status;
            let code = node.create(json!({"url": "https://example.com/"}))["code"].to_string();
            (alias, target, node.get("/few").status, code)
        };
        (0..ROUNDS).map(race).collect::<Vec<_>>()
    });
    let seen = seen.concat();
    let count = |status_of: fn(&(u16, u16, u16, String)) -> u16, [won, lost]: [u16; 2]| {
        assert!(seen.iter().all(|race| [won, lost].contains(&status_of(race))), "{seen:?}");
        seen.iter().filter(|race| status_of(race) == won).count()
    };
    assert_eq!(count(|race| race.0, [201, 409]), ROUNDS);
    assert_eq!(count(|race| race.1, [201, 409]), ROUNDS);
    assert_eq!(count(|race| race.2, [302, 404]), 40);
    assert_eq!(seen.iter().map(|race| &race.3).collect::<HashSet<_>>().len(), seen.len());
    assert_eq!(listed(&nodes[1], "").len(), 1 + 2 * ROUNDS + seen.len());
}
