//! What waits for a peer is bounded, and shared among clients.

use std::net::TcpListener;

use shorthop::cluster::{Shard, slot_of_path};

use super::peers::{REDIRECT, accept, answer};
use super::postgres::Postgres;
use super::{metric, node_of};
use crate::support::{Connection, Request, Server, wait_until};

const BODY_BYTES: usize = 250_000;
/// Half of a waiting room, and one more request.
const SHARE_MAX_BYTES: f64 = (17 << 20) as f64;

fn begin(node: &Server, request: &Request) -> Connection {
    let mut connection = node.connect();
    connection.write(request.to_bytes()).unwrap();
    connection
}

/// Repeats a request until its client has used up its share of what waits for `waits_for`.
fn flood(node: &Server, request: &Request, waits_for: &str) -> Vec<Connection> {
    let figure = |name| metric(node, &format!("cluster_{name}{{for=\"{waits_for}\"}}"));
    let mut connections = Vec::new();
    wait_until("the share to be used up", || {
        connections.extend((0..12).map(|_| begin(node, request)));
        figure("turned_away_total") > 0.0
    });
    assert!(figure("waiting_bytes") < SHARE_MAX_BYTES);
    connections
}

#[test]
fn a_flood_to_a_paused_peer_leaves_room_for_other_peers_and_other_visitors() {
    let Some(postgres) = Postgres::start() else { return };
    let [paused, sound] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let origin = |peer: &TcpListener| format!("http://{}", peer.local_addr().unwrap());
    let peers = [format!("--peer=1={}", origin(&paused)), format!("--peer=2={}", origin(&sound))];
    let args = ["--shard=0/3", "--trusted-proxy=127.0.0.1", &peers[0], &peers[1]];
    let node = node_of(&postgres.url()).args(&args).start();
    [&paused, &sound].iter().for_each(|peer| peer.set_nonblocking(true).unwrap());
    let visit = |method, index, address| {
        let is_in_part =
            |code: &String| Shard { index, parts: 3 }.slots().contains(&slot_of_path(0, code));
        let code = (0..).map(|n| format!("c{n}")).find(is_in_part).unwrap();
        node.request(method, &format!("/{code}")).header("X-Forwarded-For", address)
    };
    let heavy = visit("POST", 1, "192.0.2.1").body(vec![b'a'; BODY_BYTES]);
    let _flood = flood(&node, &heavy, &origin(&paused));

    let mut same_visitor = begin(&node, &visit("GET", 2, "192.0.2.1"));
    answer(&accept(&sound), REDIRECT);
    same_visitor.read_reply().unwrap().expect(302);

    let mut other_visitor = begin(&node, &visit("GET", 1, "192.0.2.2"));
    let mut unanswered = Vec::new();
    let stream = loop {
        let (stream, mut first) = (accept(&paused), [0]);
        if stream.peek(&mut first).is_ok() && first == *b"G" {
            break stream;
        }
        unanswered.push(stream);
    };
    answer(&stream, REDIRECT);
    other_visitor.read_reply().unwrap().expect(302);
}
