//! What a shard sends to its peers, and what it does when they fail.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use shorthop::cluster::{Shard, slot_of_path};

use super::postgres::Postgres;
use super::shards::plan;
use super::{aliased, assert_redirects, metric, node_of};
use crate::support::{Server, TIMEOUT, free_address, wait_for};

pub const REDIRECT: &str = "HTTP/1.1 302 Found\r\nLocation: https://example.com/\r\n\
    Set-Cookie: a=b\r\nContent-Length: 0\r\n\r\n";

/// Returns a code that lies in part 1 of 2.
pub fn code_in_part_1() -> String {
    let slots = Shard { index: 1, parts: 2 }.slots();
    (0..).map(|n| format!("c{n}")).find(|code| slots.contains(&slot_of_path(0, code))).unwrap()
}

/// Starts a node for part 0, whose peers for part 1 are sockets that the test answers itself.
pub fn node_with_mock_peers<const N: usize>(postgres: &Postgres) -> (Server, [TcpListener; N]) {
    let peers = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let mut node = node_of(&postgres.url()).args(&["--shard=0/2"]);
    for peer in &peers {
        peer.set_nonblocking(true).unwrap();
        node = node.args(&[&format!("--peer=1=http://{}", peer.local_addr().unwrap())]);
    }
    (node.start(), peers)
}

pub fn accept(peer: &TcpListener) -> TcpStream {
    let (stream, _) = wait_for("a connection", || peer.accept().ok());
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream
}

/// Reads a request's head, sends `reply`, and returns the head in lower case.
pub fn answer(mut stream: &TcpStream, reply: &str) -> String {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    stream.write_all(reply.as_bytes()).unwrap();
    head.join("\n").to_lowercase()
}

/// Visits a code of part 1 while `peer` plays the peers, and returns the status and its result.
fn visit<T>(node: &Server, peer: impl FnOnce() -> T) -> (u16, T) {
    let mut visitor = node.connect();
    visitor.write(node.request("GET", &format!("/{}", code_in_part_1())).to_bytes()).unwrap();
    let result = peer();
    (visitor.read_reply().unwrap().status, result)
}

#[test]
fn a_peer_gets_the_visitors_headers_but_no_credentials() {
    let Some(postgres) = Postgres::start() else { return };
    let (node, [peer]) = node_with_mock_peers(&postgres);
    let (code, mut visitor) = (code_in_part_1(), node.connect());
    let request = node.request("GET", &format!("/{code}?a=1")).header("Host", "s.test");
    let request = request.header("Referer", "https://r.example/").header("Cookie", "secret");
    visitor.write(request.key("secret").header("Shorthop-Hop", "secret").to_bytes()).unwrap();
    let head = answer(&accept(&peer), REDIRECT);
    let start = format!("get /{code}?a=1 http/1.1\nhost: s.test\nreferer: https://r.example/\n");
    assert!(head.starts_with(&(start + "shorthop-hop: 127.0.0.1 direct ")), "{head}");
    assert!(!head.contains("secret"), "{head}");
    let reply = visitor.read_reply().unwrap().expect(302);
    assert_eq!(
        (reply.location(), reply.header("Set-Cookie")),
        (Some("https://example.com/"), None)
    );
}

#[test]
fn a_visit_is_sent_again_only_once_and_only_after_an_idle_connection_failed() {
    let Some(postgres) = Postgres::start() else { return };
    let (node, [peer]) = node_with_mock_peers(&postgres);
    let hang_up = |stream: TcpStream| drop(answer(&stream, ""));
    assert_eq!(visit(&node, || hang_up(accept(&peer))).0, 503);
    for (reply_to_retry, status) in [(REDIRECT, 302), ("", 503)] {
        assert!(peer.accept().is_err(), "an unexpected retry");
        let (_, idle) =
            visit(&node, || Some(accept(&peer)).inspect(|it| drop(answer(it, REDIRECT))));
        let fail_idle_connection = || {
            hang_up(idle.unwrap());
            answer(&accept(&peer), reply_to_retry)
        };
        assert_eq!(visit(&node, fail_idle_connection).0, status);
    }
    assert!(peer.accept().is_err(), "an unexpected retry");
}

#[test]
fn a_silent_peer_is_not_asked_twice_and_then_goes_last() {
    let Some(postgres) = Postgres::start() else { return };
    let (node, [first, second]) = node_with_mock_peers(&postgres);
    let (_, idle) = visit(&node, || Some(accept(&first)).inspect(|it| drop(answer(it, REDIRECT))));
    let (status, other) = visit(&node, || {
        answer(idle.as_ref().unwrap(), "");
        Some(accept(&second)).inspect(|it| drop(answer(it, REDIRECT)))
    });
    assert_eq!((status, metric(&node, "cluster_peer_failures_total")), (302, 1.0));
    assert_eq!(visit(&node, || answer(&other.unwrap(), REDIRECT)).0, 302);
    assert!(first.accept().is_err());
}

#[test]
fn an_oversized_response_is_refused() {
    let Some(postgres) = Postgres::start() else { return };
    let (node, [peer]) = node_with_mock_peers(&postgres);
    let huge = "HTTP/1.1 200 OK\r\nContent-Length: 1000000000\r\n\r\n";
    assert_eq!(visit(&node, || answer(&accept(&peer), huge)).0, 503);
    node.wait_for_log("no usable Content-Length");
}

#[test]
fn every_character_that_a_visitor_can_send_reaches_the_peer() {
    let Some(postgres) = Postgres::start() else { return };
    let mut nodes = plan(&postgres.url(), 2, &[0, 1]);
    nodes.iter_mut().for_each(Server::launch);
    let (code, url) = (code_in_part_1(), "https://example.com/d");
    nodes[0]
        .create(json!({"url": url, "alias": code, "forward_path": true, "forward_query": true}));
    let text: String = ('!'..='~').filter(|it| !"#?".contains(*it)).chain(['é']).collect();
    let [forwarded, direct] = [0, 1].map(|index| {
        let reply = nodes[index].get(&format!("/{code}/{text}?{text}")).expect(302);
        percent_encoding::percent_decode_str(reply.location().unwrap()).collect::<Vec<u8>>()
    });
    assert_eq!(forwarded, direct);
    nodes[0].get(&format!("/{code}>")).expect(302);
}

#[test]
fn an_https_peer_is_verified() {
    let Some(postgres) = Postgres::start() else { return };
    let [own, other] = ["own.pem", "other.pem"].map(|name| {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let path = postgres.folder.path().join(name);
        std::fs::write(&path, made.signing_key.serialize_pem() + &made.cert.pem()).unwrap();
        path.display().to_string()
    });
    let (address, code) = (free_address().to_string(), code_in_part_1());
    let tls = ["--shard=1/2", "--tls-listen", &address, "--tls-cert", &own, "--tls-key", &own];
    let holder = node_of(&postgres.url()).args(&tls).start();
    holder.create(aliased(&code));
    let peer = format!("--peer=1=https://{address}");
    let [trusting, wary] = [own, other].map(|roots| {
        let node = node_of(&postgres.url()).args(&["--shard=0/2", &peer]);
        node.env("SSL_CERT_FILE", &roots).start()
    });
    assert_redirects(&trusting, &code);
    wary.get(&format!("/{code}")).expect(503);
    wary.wait_for_log("invalid peer certificate");
}
