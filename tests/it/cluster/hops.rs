//! Which signatures of forwarded visits a node believes.

use std::net::TcpListener;

use super::node_of;
use super::peers::{REDIRECT, accept, answer, code_in_part_1, node_with_mock_peers};
use super::postgres::Postgres;
use crate::support::{BINARY, Request, Server, released_binary, wait_until};

fn visit(node: &Server, method: &str, host: &str, rest: &str) -> Request {
    node.request(method, &format!("/{}{rest}", code_in_part_1())).header("Host", host)
}

/// Returns the values of the header with which `node` forwards a visit.
fn signatures(node: &Server, peer: &TcpListener) -> Vec<String> {
    let mut visitor = node.connect();
    visitor.write(visit(node, "GET", "s.test", "").to_bytes()).unwrap();
    let head = answer(&accept(peer), REDIRECT);
    visitor.read_reply().unwrap().expect(302);
    head.lines().filter_map(|line| Some(line.strip_prefix("shorthop-hop: ")?.into())).collect()
}

/// A node without peers refuses a forwarded visit for another part, and fails to forward any other.
fn is_believed(visit: Request, signature: &str) -> bool {
    let status = visit.header("Shorthop-Hop", signature).send().status;
    assert!(matches!(status, 421 | 503), "{status}");
    status == 421
}

#[test]
fn a_signature_is_good_only_for_its_own_request() {
    let Some(postgres) = Postgres::start() else { return };
    let (sender, [peer]) = node_with_mock_peers(&postgres);
    let judge = node_of(&postgres.url()).args(&["--shard=0/2"]).start();
    let [signature] = signatures(&sender, &peer).try_into().unwrap();
    assert!(is_believed(visit(&judge, "GET", "s.test", ""), &signature));
    for (method, host, rest) in [
        ("POST", "s.test", ""),
        ("GET", "t.test", ""),
        ("GET", "s.test", "/x"),
        ("GET", "s.test", "?x"),
    ] {
        assert!(!is_believed(visit(&judge, method, host, rest), &signature));
    }
}

#[test]
fn an_old_signature_is_sent_and_believed_only_while_an_old_node_runs() {
    let Some((postgres, released)) = Postgres::start().zip(released_binary()) else { return };
    let (mut sender, [peer]) = node_with_mock_peers(&postgres);
    let mut old = node_of(&postgres.url()).args(&["--shard=0/2"]).program(&released).start();
    let judge = node_of(&postgres.url()).args(&["--shard=0/2"]).start();
    sender.restart();
    let [old_form, _] = signatures(&sender, &peer).try_into().unwrap();
    let believes = |node: &Server| is_believed(visit(node, "GET", "s.test", "/any"), &old_form);
    assert!(believes(&old) && believes(&judge));

    old.settings = old.settings.clone().program(BINARY);
    old.restart();
    wait_until("the old form to be refused", || !believes(&judge) && !believes(&old));
    sender.restart();
    assert_eq!(signatures(&sender, &peer).len(), 1);
}

#[test]
fn the_access_log_shows_the_visitor_of_a_signed_hop() {
    let Some(postgres) = Postgres::start() else { return };
    let holder = node_of(&postgres.url()).args(&["--shard=1/2", "--access-log=access.log"]).start();
    let peer = format!("--peer=1={}", holder.url());
    let front =
        node_of(&postgres.url()).args(&["--shard=0/2", "--trusted-proxy=127.0.0.1", &peer]).start();
    visit(&front, "GET", "s.test", "").header("X-Forwarded-For", "192.0.2.7").send().expect(404);
    let log = holder.path("access.log");
    wait_until("the visitor's line", || {
        std::fs::read_to_string(&log).unwrap().contains(" 192.0.2.7 404 GET")
    });
}
