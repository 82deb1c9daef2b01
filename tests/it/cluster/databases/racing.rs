//! Writers and visitors go on while a database is added, a primary is killed and a node is killed.

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Map, add, follow_feed, link_count, servers};
use crate::cluster::{Raise, codes, listed, node_of, nodes};
use crate::support::{Request, Server, wait_until};

/// What the clients have been told.
#[derive(Default)]
struct Ledger {
    /// The target of each link that was acknowledged, by code.
    links: Mutex<HashMap<String, String>>,
    order: Mutex<Vec<String>>,
    /// The titles that edits were acknowledged with.
    titles: Mutex<HashMap<String, usize>>,
    /// How many of the links in `order` all nodes had before a database was killed.
    settled: AtomicUsize,
    visits: AtomicUsize,
    is_over: AtomicBool,
}

impl Ledger {
    fn note(&self, link: &Value, target: &str) {
        let code = link["code"].as_str().unwrap().to_owned();
        assert_eq!(link["url"], target);
        let earlier = self.links.lock().insert(code.clone(), target.into());
        assert_eq!(earlier, None, "{code} was given out twice");
        self.order.lock().push(code);
    }

    fn is_unconfirmed(&self, code: &str) -> bool {
        self.order.lock()[self.settled.load(SeqCst)..].iter().any(|it| it == code)
    }

    fn pick(&self) -> Option<String> {
        fastrand::choice(&*self.order.lock()).cloned()
    }

    #[track_caller]
    fn let_traffic_pass(&self) {
        let (links, visits) = (self.order.lock().len(), self.visits.load(SeqCst));
        wait_until("more traffic", || {
            assert!(!self.is_over.load(SeqCst), "a client has failed");
            self.order.lock().len() > links + 120 && self.visits.load(SeqCst) > visits + 120
        });
    }
}

/// A node as its clients know it, so that it can be killed meanwhile.
struct Client(std::net::SocketAddr, String);

impl Client {
    /// Returns the reply if it is a success. The only failures allowed are a conflict and an outage.
    fn call(&self, method: &str, path: &str, body: &Value, key: Option<&str>) -> Option<Value> {
        let request = Request::new(self.0, method, path).key(&self.1).json(body);
        let request = key.into_iter().fold(request, |it, key| it.header("Idempotency-Key", key));
        let reply = request.try_send().ok();
        assert!(
            reply.as_ref().is_none_or(|it| matches!(it.status, 200 | 201 | 409 | 503)),
            "{reply:?}"
        );
        if reply.as_ref().is_none_or(|it| it.status == 503) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        reply.filter(|it| it.status < 300).map(|it| it.json())
    }
}

fn write(ledger: &Ledger, clients: &[Client], me: usize) {
    let client = &clients[me];
    for round in (0..).take_while(|_| !ledger.is_over.load(SeqCst)) {
        let target = |kind| format!("https://example.com/{kind}/{me}/{round}");
        for link in [
            json!({"url": target("plain")}),
            json!({"url": target("race"), "alias": format!("race{round}")}),
        ] {
            if let Some(made) = client.call("POST", "/api/v1/links", &link, None) {
                ledger.note(&made, link["url"].as_str().unwrap());
            }
        }
        // Only its own writer edits a link, so its titles rise.
        let mine = |code: &String| ledger.links.lock()[code].contains(&format!("plain/{me}/"));
        if let Some(code) = ledger.pick().filter(mine) {
            let title = json!({"title": round.to_string()});
            if client.call("PATCH", &format!("/api/v1/links/{code}"), &title, None).is_some() {
                ledger.titles.lock().insert(code, round);
            }
        }
    }
}

/// Sends each batch to one node after another, until all its rows have succeeded.
fn write_with_retries(ledger: &Ledger, clients: &[Client]) {
    for round in (0..).take_while(|_| !ledger.is_over.load(SeqCst)) {
        let target = |row| format!("https://example.com/retried/{round}/{row}");
        let rows = (0..6).map(|row| match row % 2 {
            0 => json!({"url": target(row)}),
            _ => json!({"url": target(row), "alias": format!("batch{round}-{row}")}),
        });
        let (batch, key) = (json!({"links": rows.collect::<Vec<_>>()}), format!("batch {round}"));
        let mut answers = clients
            .iter()
            .cycle()
            .skip(round)
            .take_while(|_| !ledger.is_over.load(SeqCst))
            .filter_map(|client| {
                let rows = client.call("POST", "/api/v1/batch", &batch, Some(&key))?["results"]
                    .as_array()
                    .unwrap()
                    .clone();
                assert!(
                    rows.iter().all(|row| row["status"] == 201 || row["status"] == 503),
                    "{rows:?}"
                );
                rows.iter().all(|row| row["status"] == 201).then_some(rows)
            });
        for (row, result) in answers.next().into_iter().flatten().enumerate() {
            ledger.note(&result["link"], &target(row));
        }
    }
}

#[test]
fn nothing_is_lost_or_doubled_and_no_redirect_fails() {
    let Some([first, mut second, third]) = servers() else { return };
    let [one, two, mut doomed]: [Server; 3] = nodes(&first.url());
    add(&first, &second);
    let clients = [&one, &two, &doomed].map(|node| Client(node.address, one.key.clone()));
    let (ledger, is_down, feed) =
        (Ledger::default(), AtomicBool::new(false), Mutex::new((None, Vec::new())));
    let map = &OnceLock::<Map>::new();
    let read_feed = || {
        let (cursor, changes) = &mut *feed.lock();
        changes.extend(follow_feed(&two, cursor));
    };
    std::thread::scope(|scope| {
        let (_over, ledger, clients, is_down) =
            (Raise(&ledger.is_over), &ledger, &clients, &is_down);
        (0..3).for_each(|me| {
            _ = scope.spawn(move || (Raise(&ledger.is_over), write(ledger, clients, me)).1)
        });
        scope.spawn(|| (Raise(&ledger.is_over), write_with_retries(ledger, clients)).1);
        for node in [&one, &two] {
            scope.spawn(move || {
                let _over = Raise(&ledger.is_over);
                while !ledger.is_over.load(SeqCst) {
                    let Some(code) = ledger.pick() else { continue };
                    let was_down = is_down.load(SeqCst);
                    let (reply, target) =
                        (node.get(&format!("/{code}")), ledger.links.lock()[&code].clone());
                    // The node has no way to learn of a link whose database died a moment after storing it.
                    let is_unheard_of = reply.status == 404
                        && (was_down || is_down.load(SeqCst))
                        && ledger.is_unconfirmed(&code)
                        && map.wait().database_of(&code) == 1;
                    assert!(
                        is_unheard_of || reply.location() == Some(&target),
                        "{code}: {reply:?}"
                    );
                    ledger.visits.fetch_add(1, SeqCst);
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
            });
        }
        scope.spawn(|| {
            while !ledger.is_over.load(SeqCst) {
                read_feed();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        ledger.let_traffic_pass();
        add(&first, &third);
        map.get_or_init(|| Map::of(&first));
        ledger.let_traffic_pass();

        // Every link so far has reached the nodes once an API call has been answered.
        let settled = ledger.order.lock().len();
        [&one, &two]
            .iter()
            .for_each(|node| _ = node.admin("GET", "/api/v1/links?limit=1").send().expect(200));
        ledger.settled.store(settled, SeqCst);
        is_down.store(true, SeqCst);
        second.crash();
        ledger.let_traffic_pass();
        doomed.kill();
        ledger.let_traffic_pass();
        second.resume();
        for node in [&one, &two] {
            wait_until("the database's return", || {
                crate::cluster::metric(node, "cluster_lag_seconds") < 0.5
            });
        }
        is_down.store(false, SeqCst);
        ledger.let_traffic_pass();
    });

    let (acknowledged, titles, map) =
        (ledger.links.into_inner(), ledger.titles.into_inner(), map.wait());
    let fresh = node_of(&first.url()).start();
    doomed.launch();
    let all = listed(&fresh, "");
    for node in [&one, &two, &doomed] {
        assert_eq!(codes(&listed(node, "")), codes(&all));
    }
    let by_code: HashMap<_, _> = codes(&all).into_iter().zip(&all).collect();
    for (code, target) in &acknowledged {
        assert_eq!(by_code[&**code]["url"], **target, "{code}");
    }
    for (code, title) in &titles {
        assert!(
            by_code[&**code]["title"].as_str().unwrap().parse::<usize>().unwrap() >= *title,
            "{code}"
        );
    }
    let targets: HashSet<_> = all.iter().map(|link| link["url"].as_str().unwrap()).collect();
    assert_eq!(targets.len(), all.len(), "a request was carried out twice");
    for (number, database) in [&first, &second, &third].into_iter().enumerate() {
        assert_eq!(
            link_count(database),
            by_code.keys().filter(|it| map.database_of(it) == number).count()
        );
    }
    read_feed();
    let (_, feed) = feed.into_inner();
    let created = feed.iter().filter(|it| it["kind"] == "link" && it["action"] == "create");
    let mut created: Vec<_> = created.map(|it| it["code"].as_str().unwrap()).collect();
    created.reverse();
    assert_eq!(created, codes(&all), "the feed's reader missed a change, or saw another order");
}
