//! Nodes that each hold a part of the links.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::RwLock;
use serde_json::json;

use super::counting::await_clicks;
use super::postgres::Postgres;
use super::{BROWSER, assert_redirects, codes, fill, in_parallel, listed, metric, node_of};
use super::{read, replicas, target_of};
use crate::support::{Request, Server, wait_until};

/// A prepared node for each entry of `holders`, which names its part. Each has the rest as peers.
pub fn plan(database: &str, parts: usize, holders: &[usize]) -> Vec<Server> {
    let mut nodes: Vec<_> = holders.iter().map(|_| node_of(database).prepare()).collect();
    assign(&mut nodes, parts, holders);
    nodes
}

fn assign(nodes: &mut [Server], parts: usize, holders: &[usize]) {
    let peer = |(part, node): (&usize, &Server)| format!("--peer={part}={}", node.url());
    let peers: Vec<_> = holders.iter().zip(&*nodes).map(peer).collect();
    for (node, part) in nodes.iter_mut().zip(holders) {
        let args = &mut node.settings.args;
        args.retain(|arg| !arg.starts_with("--peer") && !arg.starts_with("--shard"));
        args.extend(peers.iter().cloned().chain([format!("--shard={part}/{parts}")]));
    }
}

/// The aliases whose targets are in the node's log.
pub fn on_disk<'a>(node: &Server, aliases: &'a [String]) -> Vec<&'a String> {
    let files = std::fs::read_dir(node.data()).unwrap().map(|entry| entry.unwrap().path());
    let logs = files.filter(|path| path.extension().is_some_and(|it| it == "log"));
    let bytes = logs.map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>().concat();
    // A record has its code before its target.
    let stored = |alias: &&String| {
        memchr::memmem::find(&bytes, format!("{alias}{}", target_of(alias)).as_bytes()).is_some()
    };
    aliases.iter().filter(stored).collect()
}

#[test]
fn shards_act_as_one_shortener() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    let (a, b) = (&nodes[0], &nodes[1]);
    replicas::races_have_one_winner(&nodes);
    replicas::keys_and_domains_are_shared(a, b);
    replicas::preconditions_hold_across(a, b);

    let options = json!({"ignore_case": true, "forward_path": true, "forward_query": true});
    let mut docs = json!({"url": "https://example.com/d", "alias": "Café"});
    docs.as_object_mut().unwrap().extend(options.as_object().unwrap().clone());
    a.create(docs);
    a.create(json!({"url": "https://example.com/s", "alias": "secret", "password": "open sesame"}));
    for node in &nodes {
        node.get("/CAFE%CC%81).").expect(302);
        assert_eq!(node.get("/caf%C3%A9/x?y=1").location(), Some("https://example.com/d/x?y=1"));
        assert!(node.get("/urls/Caf%C3%A9").expect(301).json()["shortUrl"].is_string());
        let form = node.get("/secret").expect(200);
        let head = node.request("HEAD", "/secret").send().expect(200);
        for name in ["Content-Length", "Content-Security-Policy", "Cache-Control"] {
            assert!(form.header(name).is_some() && form.header(name) == head.header(name));
        }
        node.request("POST", "/secret").body("password=open+sesame").send().expect(303);
        node.get("/unknown").expect(404);
        node.admin("PATCH", "/api/v1/links/secret").json(&json!({"title": "t"})).send().expect(200);
    }

    for round in 0..4 {
        let hop = |from, to| json!({"alias": format!("{from}{round}"), "url": format!("http://s.test/{to}{round}")});
        a.create(hop("ping", "PONG"));
        let mut back = hop("pong", "ping");
        back["ignore_case"] = true.into();
        for node in &nodes {
            node.admin("POST", "/api/v1/links").json(&back).send().expect(400);
            let rows = json!({"links": [hop("ping", "elsewhere"), back]});
            let batch = node.admin("POST", "/api/v1/batch").json(&rows).send().expect(200).json();
            assert_eq!(batch["results"][1]["status"], 400);
        }
    }
}

#[test]
fn a_shard_holds_its_part_and_passes_on_the_rest() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1, 1]);
    nodes[0].settings.args.extend(["--trusted-proxy=127.0.0.1".into()]);
    nodes[1].settings.args.extend(["--miss-rate=1".into()]);
    nodes.iter_mut().for_each(Server::launch);
    let aliases = fill(&nodes[0], 400);
    let newest_first: Vec<_> = aliases.iter().rev().collect();
    for node in &nodes {
        assert_eq!(codes(&listed(node, "")), newest_first);
        assert_eq!(listed(node, "&q=L39").len(), 11);
        assert_eq!(node.admin("GET", "/api/v1/export").send().text().lines().count(), 400);
    }
    let (own, foreign) = (on_disk(&nodes[0], &aliases), on_disk(&nodes[1], &aliases));
    assert!(own.len() > 150 && foreign.len() > 150 && own.len() + foreign.len() == 400);
    assert_eq!(metric(&nodes[0], "links"), own.len() as f64);

    (0..5).for_each(|_| assert_redirects(&nodes[0], foreign[0]));
    assert_eq!(metric(&nodes[0], "cluster_passed_total"), 5.0);
    nodes.iter().for_each(|node| await_clicks(node, foreign[0], 5));

    // The holder limits the visitor, not the node that passed the visit, and believes no other.
    let from =
        |address, path: &str| nodes[0].request("GET", path).header("X-Forwarded-For", address);
    let (hit, miss) = (format!("/{}", foreign[1]), format!("/{}/missing", foreign[1]));
    wait_until("the limit", || from("192.0.2.1", &miss).send().status == 429);
    from("192.0.2.2", &hit).send().expect(302);
    let forged = format!("192.0.2.3 direct {}", "0".repeat(64));
    let foreign_here = nodes[2].request("GET", &format!("/{}", own[0]));
    foreign_here.header("Shorthop-Hop", &forged).send().expect(302);

    nodes[1].kill();
    foreign.iter().take(20).for_each(|alias| assert_redirects(&nodes[0], alias));
    nodes[2].kill();
    nodes[0].get(&hit).expect(503);
    assert_redirects(&nodes[0], own[0]);
}

/// The steps of `docs/cluster.md`, under a steady stream of visits.
#[test]
fn two_parts_become_four_with_no_failed_redirect() {
    let Some(postgres) = Postgres::start() else { return };
    let mut old = plan(&postgres.url(), 2, &[0, 1]);
    old.iter_mut().for_each(Server::launch);
    let aliases = fill(&old[0], 200);
    let balancer = RwLock::new(old.iter().map(|node| node.address).collect::<Vec<_>>());
    let (visits, done) = (AtomicUsize::new(0), AtomicBool::new(false));
    let visit = |_| {
        while !done.load(SeqCst) {
            let (turn, backends) = (visits.fetch_add(1, SeqCst), balancer.read());
            let alias = &aliases[turn / 7 % aliases.len()];
            let request =
                Request::new(backends[turn % backends.len()], "GET", &format!("/{alias}"));
            let reply = request.header("User-Agent", BROWSER).send().expect(302);
            assert_eq!(reply.location(), Some(&*target_of(alias)));
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    };
    let more_visits = || {
        let before = visits.load(SeqCst);
        wait_until("more visits", || visits.load(SeqCst) > before + 200);
    };
    let mut new = plan(&postgres.url(), 4, &[0, 1, 2, 3]);
    std::thread::scope(|scope| {
        let _stop = super::Raise(&done);
        scope.spawn(|| in_parallel(2, visit));
        more_visits();
        new.iter_mut().for_each(Server::launch);
        *balancer.write() = new.iter().map(|node| node.address).collect();
        old.iter_mut().for_each(Server::stop);
        more_visits();
    });
    let clicks =
        |node| listed(node, "").iter().map(|it| it["clicks"].as_u64().unwrap()).sum::<u64>();
    let visits = visits.into_inner() as u64;
    wait_until("every click, once", || clicks(&new[0]) == visits);

    // An old node's folder can be used again: it gives up the half that is no longer its own.
    assign(&mut old[..1], 4, &[1]);
    old[0].launch();
    assert_eq!(on_disk(&old[0], &aliases), on_disk(&new[1], &aliases));
    assert!((25..75).contains(&on_disk(&old[0], &aliases).len()));
    old[0].stop();
    wait_until("every click, still", || {
        clicks(&new[3]) == visits && read(&new[3], "/api/v1/stats")["clicks"] == visits
    });
}
