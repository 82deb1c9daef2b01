//! Three nodes behind HAProxy under racing writers, while the primary is killed, a node is killed,
//! and a node is cut off from the database.

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::patroni::Patroni;
use super::postgres::{Daemon, open_folder, unprivileged, url_of};
use super::wire::{Faults, lay};
use super::{Raise, create_when_possible, fill, listed, metric, node_of, target_of};
use crate::support::{Request, Server, Signal, find_program, free_address, skip, wait_until};

const PAUSE: Duration = Duration::from_millis(20);

/// What the writers were told.
#[derive(Default)]
struct Ledger {
    /// By code, the targets that it may have now; `None` for deleted. A change whose answer was
    /// lost adds one, and an acknowledged change leaves only its own.
    allowed: Mutex<BTreeMap<String, Vec<Option<String>>>>,
    /// By node.
    acknowledged: [AtomicUsize; 3],
    /// Writers race for the alias with this number.
    prize: AtomicUsize,
    lost_races: AtomicUsize,
}

struct Writer<'a> {
    node: usize,
    address: SocketAddr,
    key: &'a str,
    ledger: &'a Ledger,
}

impl Writer<'_> {
    fn round(&self, name: &str) {
        let prize = self.ledger.prize.load(SeqCst);
        self.create(json!({"url": target_of(name), "alias": format!("prize{prize}")}));
        self.ledger.prize.fetch_max(prize + 1, SeqCst);
        let Some(code) = self.create(json!({"url": target_of(name)})) else { return };
        match fastrand::u8(..3) {
            0 => self.change("PATCH", &code, Some(target_of(&format!("{name}/edited")))),
            1 => self.change("DELETE", &code, None),
            _ => {}
        }
    }

    fn create(&self, link: Value) -> Option<String> {
        let code = self.send("POST", "/api/v1/links", &link)?.json()["code"].as_str()?.to_owned();
        let targets = vec![link["url"].as_str().map(String::from)];
        let earlier = self.ledger.allowed.lock().insert(code.clone(), targets);
        assert_eq!(earlier, None, "{code} was given out twice");
        Some(code)
    }

    fn change(&self, method: &str, code: &str, target: Option<String>) {
        let answer = self.send(method, &format!("/api/v1/links/{code}"), &json!({"url": target}));
        let mut allowed = self.ledger.allowed.lock();
        let targets = allowed.get_mut(code).unwrap();
        targets.retain(|_| answer.is_none());
        targets.push(target);
    }

    /// The reply, if it acknowledges the change.
    fn send(&self, method: &str, path: &str, body: &Value) -> Option<crate::support::Reply> {
        let reply =
            Request::new(self.address, method, path).key(self.key).json(body).try_send().ok()?;
        let tally = match reply.status {
            200..300 => &self.ledger.acknowledged[self.node],
            409 => &self.ledger.lost_races,
            503 => return None,
            _ => panic!("{method} {path}: {}", reply.text()),
        };
        tally.fetch_add(1, SeqCst);
        (reply.status != 409).then_some(reply)
    }
}

/// The sample in the manual, with the test's addresses.
fn haproxy_settings(front: SocketAddr, nodes: &[Server]) -> String {
    let manual = include_str!("../../../docs/cluster.md");
    let sample = manual.split("```haproxy\n").nth(1).unwrap().split("```").next().unwrap();
    nodes
        .iter()
        .zip(1..)
        .fold(sample.replace("bind :80", &format!("bind {front}")), |text, (node, n)| {
            text.replace(&format!("10.0.0.{n}:8080"), &node.address.to_string())
        })
}

#[test]
fn nothing_acknowledged_is_lost_and_no_redirect_fails() {
    let Some((haproxy, mut database)) =
        find_program("haproxy").and_then(|it| Some((it, Patroni::start()?)))
    else {
        return skip("it needs PostgreSQL, Patroni, etcd and HAProxy");
    };
    let faults = Arc::<Faults>::default();
    let wired = database.addresses.map(|address| lay(address, &faults));
    let urls = [&database.addresses, &database.addresses, &wired].map(|hosts| url_of(hosts));
    let mut nodes = urls.map(|url| node_of(&url).start());
    assert!(!nodes[0].logs().contains("asynchronous"));
    let (aliases, key) = (fill(&nodes[0], 50), nodes[0].key.clone());
    nodes.iter().for_each(|node| super::assert_redirects(node, "l49"));

    let (front, folder) = (free_address(), open_folder());
    std::fs::write(folder.path().join("haproxy.cfg"), haproxy_settings(front, &nodes)).unwrap();
    let mut command = unprivileged(&haproxy, folder.path());
    let _haproxy = Daemon::start(
        command.args(["-db", "-f", "haproxy.cfg"]),
        folder.path().join("log"),
        Signal::KILL,
    );
    wait_until("HAProxy", || Request::new(front, "GET", "/-/ready").try_send().is_ok());

    let (ledger, done, visits) = (&Ledger::default(), &AtomicBool::new(false), AtomicUsize::new(0));
    let until_done =
        || (0..).take_while(|_| !done.load(SeqCst)).inspect(|_| std::thread::sleep(PAUSE));
    let writes_go_on = |nodes: &[usize]| {
        for count in nodes.iter().map(|node| &ledger.acknowledged[*node]) {
            let before = count.load(SeqCst);
            wait_until("more acknowledged changes", || count.load(SeqCst) > before + 20);
        }
    };
    std::thread::scope(|scope| {
        let _stop = Raise(done);
        for (number, node) in [0, 1, 2, 0, 1, 2].into_iter().enumerate() {
            let writer = Writer { node, address: nodes[node].address, key: &key, ledger };
            scope.spawn(move || {
                until_done().for_each(|round: usize| writer.round(&format!("{number}-{round}")))
            });
        }
        for address in [front, nodes[0].address, nodes[2].address] {
            let (aliases, visits) = (&aliases, &visits);
            scope.spawn(move || {
                for alias in until_done().map(|turn| &aliases[turn % aliases.len()]) {
                    let reply = Request::new(address, "GET", &format!("/{alias}")).send();
                    assert_eq!(reply.expect(302).location(), Some(&*target_of(alias)));
                    visits.fetch_add(1, SeqCst);
                }
            });
        }
        writes_go_on(&[0, 1, 2]);
        database.kill_primary();
        database.primary();
        writes_go_on(&[0, 1, 2]);
        nodes[1].kill();
        faults.cut.store(true, SeqCst);
        wait_until("the cut to show", || metric(&nodes[2], "cluster_database_up") == 0.0);
        writes_go_on(&[0]);
        faults.cut.store(false, SeqCst);
        nodes[1].launch();
        writes_go_on(&[0, 1, 2]);
    });
    assert!(visits.into_inner() > 100 && ledger.lost_races.load(SeqCst) > 0);
    assert_all_agree(&nodes, ledger);
}

fn assert_all_agree(nodes: &[Server], ledger: &Ledger) {
    nodes
        .iter()
        .zip(["end0", "end1", "end2"])
        .for_each(|(node, alias)| create_when_possible(node, alias));
    let contents = |node| {
        let mut links = listed(node, "");
        // The killed node's last clicks may be known to some nodes only.
        links.iter_mut().for_each(|link| link["clicks"] = json!(0));
        links
    };
    let links = contents(&nodes[0]);
    assert_eq!(super::codes(&links).iter().collect::<HashSet<_>>().len(), links.len());
    for node in nodes {
        wait_until("all nodes to be equal", || contents(node) == links);
        assert_eq!(metric(node, "cluster_rewinds_total"), 0.0);
    }
    let text = |link: &Value, field: &str| link[field].as_str().unwrap().to_owned();
    let links: BTreeMap<_, _> =
        links.iter().map(|link| (text(link, "code"), text(link, "url"))).collect();
    for (code, allowed) in ledger.allowed.lock().iter() {
        let found = links.get(code).cloned();
        assert!(allowed.contains(&found), "{code} leads to {found:?}, not one of {allowed:?}");
    }
}
