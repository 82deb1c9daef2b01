//! Several nodes on one database or more: real servers, all on loopback.

mod addresses;
mod counting;
mod databases;
mod failover;
mod fixtures;
mod health;
mod history;
mod hops;
mod joining;
mod memory;
mod outages;
mod patroni;
mod peers;
pub mod postgres;
mod products;
mod reads;
mod replicas;
mod shards;
mod site;
mod space;
mod tls;
mod upgrading;
mod waiting;
mod wire;

use serde_json::{Value, json};

use crate::support::{Builder, Server};

const BROWSER: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";

fn node_of(database: &str) -> Builder {
    Server::builder().args(&["--cluster", database, "--base-url", "http://s.test"])
}

/// Starts them all at once, so that they race to found the cluster.
fn nodes<const N: usize>(database: &str) -> [Server; N] {
    let started = in_parallel(N, |_| node_of(database).start());
    started.try_into().ok().unwrap()
}

fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn target_of(alias: &str) -> String {
    format!("https://example.com/{alias}")
}

fn aliased(alias: &str) -> Value {
    json!({"url": target_of(alias), "alias": alias})
}

/// Makes the links `l0`, `l1` and so on.
fn fill(node: &Server, count: usize) -> Vec<String> {
    let aliases: Vec<_> = (0..count).map(|index| format!("l{index}")).collect();
    let links: Vec<_> = aliases.iter().map(|alias| aliased(alias)).collect();
    node.admin("POST", "/api/v1/batch").json(&json!({"links": links})).send().expect(200);
    aliases
}

#[track_caller]
fn assert_redirects(node: &Server, alias: &str) {
    let reply = node.request("GET", &format!("/{alias}")).header("User-Agent", BROWSER).send();
    assert_eq!(reply.expect(302).location(), Some(&*target_of(alias)));
}

fn read(node: &Server, path: &str) -> Value {
    node.admin("GET", path).send().expect(200).json()
}

/// Every link that a node lists, last added first.
fn listed(node: &Server, query: &str) -> Vec<Value> {
    let (mut links, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = read(node, &format!("/api/v1/links?limit=150&cursor={cursor}{query}"));
        links.extend(page["links"].as_array().unwrap().iter().cloned());
        let Some(next) = page["next_cursor"].as_str() else { return links };
        cursor = next.into();
    }
}

fn codes(links: &[Value]) -> Vec<&str> {
    links.iter().map(|link| link["code"].as_str().unwrap()).collect()
}

fn metric(node: &Server, name: &str) -> f64 {
    let (text, prefix) =
        (node.admin("GET", "/-/metrics").send().text(), format!("shorthop_{name} "));
    text.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
}

/// Waits until the node takes changes again, with this one.
fn create_when_possible(node: &Server, alias: &str) {
    let create = node.admin("POST", "/api/v1/links").header("Idempotency-Key", alias);
    let create = create.json(&aliased(alias));
    crate::support::wait_until("a change to be taken", || create.send().status == 201);
}

/// Raises a flag when dropped, so that a failing test still ends its threads.
struct Raise<'a>(&'a std::sync::atomic::AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, std::sync::atomic::Ordering::SeqCst);
    }
}
