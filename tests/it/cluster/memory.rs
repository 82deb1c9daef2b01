//! Requests that wait for a paused peer or database count towards their worker's memory.

use super::peers::{code_in_part_1, node_with_mock_peers};
use super::postgres::Postgres;
use super::{aliased, metric, node_of};
use crate::support::{Request, Server, wait_until};

const BODY_BYTES: usize = 200_000;
const REQUESTS: usize = 5;

fn assert_is_counted_while_waiting(node: &Server, request: &Request) {
    let mut connections = [(); REQUESTS].map(|()| node.connect());
    connections.iter_mut().for_each(|connection| connection.write(request.to_bytes()).unwrap());
    let bodies_bytes = (REQUESTS * BODY_BYTES) as f64;
    wait_until("the bodies to be counted", || {
        metric(node, "connection_buffer_bytes") > bodies_bytes
    });
}

#[test]
fn visits_that_wait_for_a_peer_are_counted() {
    let Some(postgres) = Postgres::start() else { return };
    let (node, [_silent_peer]) = node_with_mock_peers(&postgres);
    let visit = node.request("POST", &format!("/{}", code_in_part_1()));
    assert_is_counted_while_waiting(&node, &visit.body(vec![b'a'; BODY_BYTES]));
}

#[test]
fn creates_that_wait_for_the_database_are_counted() {
    let Some(postgres) = Postgres::start() else { return };
    let node = node_of(&postgres.url()).start();
    let _lock = postgres.lock("shorthop.head in exclusive mode");
    let body = aliased("a").to_string() + &" ".repeat(BODY_BYTES);
    assert_is_counted_while_waiting(&node, &node.admin("POST", "/api/v1/links").body(body));
}
