//! What the service answers from early data, and what waits for the handshake.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::json;

use super::{TARGET, make_poster, metric, poster_clicks};
use crate::support::multiplexed::{Connector, Version};
use crate::support::versions::{Multiplexed, connector};
use crate::support::*;

const HOME: [u8; 4] = [127, 0, 0, 2];
const ELSEWHERE: [u8; 4] = [127, 0, 0, 3];

/// Carries a client's datagrams to the server from another address, when it is told to.
struct Relay {
    near: UdpSocket,
    far: UdpSocket,
    client: Option<SocketAddr>,
}

impl Relay {
    fn new(server: &Server, from: [u8; 4]) -> Self {
        let [near, far] =
            [[127, 0, 0, 1], from].map(|ip| UdpSocket::bind((IpAddr::from(ip), 0)).unwrap());
        far.connect(server.https.address()).unwrap();
        [&near, &far]
            .iter()
            .for_each(|it| it.set_read_timeout(Some(Duration::from_millis(2))).unwrap());
        Self { near, far, client: None }
    }

    /// Returns what it has passed on.
    fn pass_to_server(&mut self) -> Vec<Vec<u8>> {
        let (mut buffer, mut passed) = ([0; 2048], Vec::new());
        while let Ok((length, client)) = self.near.recv_from(&mut buffer) {
            self.client = Some(client);
            self.far.send(&buffer[..length]).unwrap();
            passed.push(buffer[..length].to_vec());
        }
        passed
    }

    /// Passes datagrams both ways until the visit has ended.
    fn serve(&mut self, visit: JoinHandle<Reply>) -> Reply {
        let mut buffer = [0; 2048];
        while !visit.is_finished() {
            self.pass_to_server();
            while let Ok(length) = self.far.recv(&mut buffer) {
                self.near.send_to(&buffer[..length], self.client.unwrap()).unwrap();
            }
        }
        self.pass_to_server();
        visit.join().unwrap()
    }
}

struct EarlyVisit {
    reply: Reply,
    was_held: bool,
    first_flight: Vec<Vec<u8>>,
}

fn early_counts(server: &Server) -> [f64; 2] {
    let series = |outcome| format!("shorthop_early_requests_total{{outcome=\"{outcome}\"}}");
    ["answered", "held"].map(|outcome| metric(server, &series(outcome)).unwrap())
}

fn spawn_visit(connector: &Connector, relay: &Relay, requests: Vec<Request>) -> JoinHandle<Reply> {
    let (connector, address) = (connector.clone(), relay.near.local_addr().unwrap());
    std::thread::spawn(move || {
        let client = Multiplexed::open(&connector, address).unwrap();
        requests.iter().map(|request| client.send(request).unwrap()).last().unwrap()
    })
}

/// Gets a session and a token at [`HOME`], and then sends `request` as early data `from` there or from
/// elsewhere. The client hears nothing until the server has answered or held it, and `meanwhile` has run.
fn visit_early(
    server: &Server,
    from: [u8; 4],
    request: &Request,
    meanwhile: impl FnOnce(),
) -> EarlyVisit {
    let mut connector = connector(Version::Http3);
    connector.tls.enable_early_data = true;
    connector.tokens = Arc::new(quinn::TokenMemoryCache::new(1, 1));
    let mut relay = Relay::new(server, HOME);
    let first = spawn_visit(&connector, &relay, vec![server.request("GET", "/-/ready"); 2]);
    relay.serve(first);

    let (mut relay, before, mut first_flight) =
        (Relay::new(server, from), early_counts(server), Vec::new());
    let visit = spawn_visit(&connector, &relay, vec![request.clone()]);
    let after = wait_for("the early request", || {
        first_flight.extend(relay.pass_to_server());
        Some(early_counts(server)).filter(|counts| *counts != before)
    });
    meanwhile();
    EarlyVisit { reply: relay.serve(visit), was_held: after[1] > before[1], first_flight }
}

fn start(args: &[&str]) -> Server {
    let server = Server::builder().https().args(args).start();
    make_poster(&server);
    server
}

#[test]
fn a_plain_redirect_is_answered_early_and_its_replay_counts_no_click() {
    let mut server = start(&[]);
    let visit = visit_early(&server, ELSEWHERE, &server.request("GET", "/poster"), || ());
    assert_eq!((visit.reply.location(), visit.was_held), (Some(TARGET), false));
    // Until then, the server would take the replay for a late copy of that connection's packets.
    wait_until("the close", || metric(&server, "shorthop_connections") == Some(1.0));
    let replayer = Relay::new(&server, ELSEWHERE).far;
    visit.first_flight.iter().for_each(|datagram| _ = replayer.send(datagram).unwrap());
    replayer.set_read_timeout(Some(TIMEOUT)).unwrap();
    replayer.recv(&mut [0; 2048]).unwrap();
    assert_eq!(early_counts(&server), [1.0, 0.0]);
    server.restart();
    assert_eq!(poster_clicks(&server), 1);
}

#[test]
fn a_spent_visit_a_password_and_the_api_wait_for_the_handshake() {
    let server = start(&[]);
    server.create(json!({"url": TARGET, "alias": "once", "max_clicks": 1}));
    server.create(json!({"url": TARGET, "alias": "locked", "password": "sesame"}));
    let is_unspent = || assert_eq!(server.request("HEAD", "/once").send().status / 100, 2);
    let form = server
        .request("POST", "/locked")
        .header("Content-Type", "application/x-www-form-urlencoded");
    let visit = visit_early(&server, HOME, &server.request("GET", "/once"), is_unspent);
    assert_eq!((visit.reply.location(), visit.was_held), (Some(TARGET), true));
    for (request, status) in [
        (form.body("password=sesame"), 303),
        (server.admin("GET", "/api/v1/links/poster"), 200),
        (server.admin("POST", "/api/v1/links").json(&json!({"url": TARGET})), 201),
    ] {
        let visit = visit_early(&server, HOME, &request, || ());
        assert_eq!((visit.reply.status, visit.was_held), (status, true), "{request:?}");
    }
}

#[test]
fn an_unvalidated_address_meets_no_network_rule() {
    let server = start(&[]);
    let inside = "https://example.com/inside";
    let rules = json!([{"if": {"network": ["127.0.0.2/31"]}, "url": inside}]);
    server.create(json!({"url": TARGET, "alias": "staff", "rules": rules}));
    for (from, is_held) in [(HOME, false), (ELSEWHERE, true)] {
        let visit = visit_early(&server, from, &server.request("GET", "/staff"), || ());
        assert_eq!((visit.reply.location(), visit.was_held), (Some(inside), is_held));
    }
}

#[test]
fn an_unvalidated_address_is_no_trusted_proxy() {
    let server = start(&["--trusted-proxy", "127.0.0.3/32"]);
    let request = server.request("GET", "/poster").header("X-Forwarded-For", "192.0.2.7");
    assert!(visit_early(&server, ELSEWHERE, &request, || ()).was_held);
}

#[test]
fn an_unvalidated_address_spends_no_rate_and_a_held_visit_spends_it_once() {
    for (flag, path, status) in [
        ("--redirect-rate", "/poster", 302),
        ("--miss-rate", "/missing", 404),
        ("--redirect-rate", "/few", 302),
    ] {
        for from in [HOME, ELSEWHERE] {
            let server = start(&[flag, "1"]);
            server.create(json!({"url": TARGET, "alias": "few", "max_clicks": 9}));
            let visit = visit_early(&server, from, &server.request("GET", path), || ());
            assert_eq!(
                (visit.reply.status, visit.was_held),
                (status, from == ELSEWHERE || path == "/few")
            );
        }
    }
}
