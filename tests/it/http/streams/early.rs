//! What only QUIC has: early data, addresses that may be forged, and stateless resets.

use std::net::SocketAddr;
use std::sync::Arc;

use shorthop::http::{
    BUFFER_BUDGET_BYTES, HANDSHAKES_PER_ROUND, Response, TOO_EARLY, UNVALIDATED_HANDSHAKES_MAX,
};
use shorthop::limits::HEAD_TIMEOUT_SECS;

use super::Net;
use super::raw_h3::STATELESS_RESET;
use crate::support::multiplexed::Version;

const HOME: [u8; 4] = [10, 0, 0, 1];

/// A net whose next client has a session, and a token for [`HOME`].
fn visited() -> Net {
    let mut net = Net::new(Version::Http3);
    let client = net.connect(HOME);
    net.ask(client, "GET /");
    net
}

/// Returns the reply to a new connection's first request, and the round trips that it took.
fn visit(net: &mut Net, address: [u8; 4], line: &str) -> (String, usize) {
    let (client, mut stream) = (net.add_client(address), None);
    for round_trips in 1..10 {
        let quic = &net.h3(client).quic;
        if stream.is_none() && (quic.has_0rtt() || !quic.is_handshaking()) {
            stream = Some(net.open(client, line, &[], true));
        }
        net.round_trip(client);
        if let Some(stream) = stream.filter(|&it| net.heard(client, it).has_ended) {
            net.settle();
            return (net.text(client, stream), round_trips);
        }
    }
    panic!("no reply");
}

#[test]
fn a_first_visit_takes_two_round_trips_and_a_later_one_takes_one() {
    let mut net = Net::new(Version::Http3);
    let mut visit = |address| visit(&mut net, address, "GET /proof");
    assert_eq!(visit(HOME), ("early=false validated=true".into(), 2));
    assert_eq!(visit([10, 0, 0, 2]), ("early=true validated=false".into(), 1));
    assert_eq!(visit([10, 0, 0, 2]), ("early=true validated=true".into(), 1));
}

#[test]
fn all_but_a_plain_get_or_head_waits_for_the_handshake() {
    let mut net = visited();
    assert_eq!(visit(&mut net, HOME, "HEAD /").1, 1);
    for line in ["POST /proof", "DELETE /proof", "OPTIONS /proof"] {
        assert_eq!(visit(&mut net, HOME, line), ("early=false validated=true".into(), 2));
    }
    assert_eq!(visit(&mut net, HOME, "GET /guarded"), ("GET h /guarded - ".into(), 2));

    let client = net.add_client(HOME);
    let with_body = net.open(client, "GET /proof", &[], false);
    net.data(client, with_body, b"a", true);
    net.settle();
    assert_eq!(net.text(client, with_body), "early=false validated=true");
}

#[test]
fn a_request_that_turns_out_too_early_is_handled_again() {
    for ends_handshake_first in [false, true] {
        let mut net = visited();
        let client = net.add_client(HOME);
        let stream = net.open(client, "GET /later", &[], true);
        net.round_trip(client);
        let job = net.rig.jobs.try_recv().unwrap();
        if ends_handshake_first {
            net.settle();
        }
        job.responder.send(Response::new(TOO_EARLY));
        net.rig.settle();
        net.settle();
        net.answer_jobs();
        assert_eq!(net.text(client, stream), "GET h /later - ");
        assert_eq!(net.heard(client, stream).heads, 1);
    }
}

#[test]
fn a_replay_reaches_no_service() {
    let mut net = visited();
    let client = net.add_client(HOME);
    net.open(client, "GET /later", &[], true);
    let (flight, address) = (net.flight(client), net.h3(client).address);
    net.reach_server(address, &flight);
    assert_eq!(net.rig.jobs.try_iter().count(), 1);
    // While its connection lives, after that has gone, and after a restart.
    for step in 0..3 {
        match step {
            1 => net.pass_secs(HEAD_TIMEOUT_SECS + 2, false),
            2 => net.crash(),
            _ => {}
        }
        net.reach_server(address, &flight);
        net.reach_server(SocketAddr::from(([10, 0, 0, 66], 7)), &flight);
        assert_eq!(net.rig.jobs.try_iter().count(), 0);
    }
}

#[test]
fn an_unvalidated_address_is_sent_at_most_three_times_what_it_sent() {
    let mut net = visited();
    let client = net.add_client([10, 0, 0, 2]);
    (0..50).for_each(|_| _ = net.open(client, "GET /large", &[], true));
    let (flight, address) = (net.flight(client), net.h3(client).address);
    let received: usize = net.reach_server(address, &flight).iter().map(|(_, it)| it.len()).sum();
    // The last datagram may begin within the limit.
    assert!(received < 3 * flight.concat().len() + 1200);
}

#[test]
fn under_a_flood_of_hellos_clients_must_prove_their_addresses() {
    let mut net = visited();
    let returning = net.connector.clone();
    net.connector.tokens = Arc::new(quinn::NoneTokenStore);
    net.connector.tls.resumption = rustls::client::Resumption::disabled();
    for number in 0..UNVALIDATED_HANDSHAKES_MAX + 50 {
        let forger = net.add_client([10, 1, (number >> 8) as u8, number as u8]);
        let (flight, address) = (net.flight(forger), net.h3(forger).address);
        net.clients.pop();
        net.reach_server(address, &flight);
    }
    assert_eq!(net.rig.engine.quic_connections(), 1 + UNVALIDATED_HANDSHAKES_MAX);
    assert!(net.rig.engine.held_bytes() < BUFFER_BUDGET_BYTES / 2);
    assert_eq!(visit(&mut net, [10, 0, 0, 2], "GET /").1, 3);
    let newcomer = std::mem::replace(&mut net.connector, returning);
    assert_eq!(visit(&mut net, HOME, "GET /").1, 1);

    net.pass_secs(HEAD_TIMEOUT_SECS + 2, false);
    net.connector = newcomer;
    assert_eq!(visit(&mut net, [10, 0, 0, 2], "GET /").1, 2);
}

#[test]
fn a_round_does_a_bounded_number_of_handshakes() {
    let mut net = Net::new(Version::Http3);
    let clients: Vec<_> = (0..3 * HANDSHAKES_PER_ROUND).map(|_| net.add_client(HOME)).collect();
    let flights: Vec<_> = clients.iter().flat_map(|&client| net.flight(client)).collect();
    let address = net.h3(0).address;
    for round in 1..=3 {
        net.reach_server(address, if round == 1 { &flights } else { &[] });
        assert_eq!(net.rig.engine.quic_connections(), round * HANDSHAKES_PER_ROUND);
    }
}

#[test]
fn a_hello_that_comes_in_two_halves_waits_for_its_turn_too() {
    let mut net = Net::new(Version::Http3);
    let clients: Vec<_> = (0..3 * HANDSHAKES_PER_ROUND).map(|_| net.add_client(HOME)).collect();
    let (address, mut rests) = (net.h3(0).address, Vec::new());
    for client in clients {
        let mut flight = net.flight(client);
        rests.extend(flight.split_off(1));
        net.reach_server(address, &flight);
    }
    assert_eq!(rests.len(), 3 * HANDSHAKES_PER_ROUND, "a post-quantum hello takes two datagrams");
    let answered = [&rests[..], &[], &[]].map(|flight| net.reach_server(address, flight).len());
    assert!(answered[0] > 0 && answered == [answered[0]; 3], "{answered:?}");
}

#[test]
fn after_a_crash_a_client_learns_at_once_that_its_connection_is_gone() {
    let mut net = visited();
    net.crash();
    net.open(0, "GET /", &[], true);
    net.round_trip(0);
    assert_eq!(net.seen(0).closed, Some(STATELESS_RESET));
}

#[test]
fn a_client_that_moves_is_answered_and_then_asked_to_connect_anew() {
    let mut net = visited();
    net.h3(0).address.set_ip([10, 0, 0, 2].into());
    assert_eq!(net.ask(0, "GET /peer"), "10.0.0.1 tls=true");
    assert!(net.seen(0).was_told_to_go && net.seen(0).closed.is_some());
}

#[test]
fn a_stopping_worker_leaves_new_clients_to_the_next() {
    let mut net = Net::new(Version::Http3);
    net.rig.engine.drain();
    let client = net.add_client(HOME);
    let (flight, address) = (net.flight(client), net.h3(client).address);
    assert_eq!(
        (net.reach_server(address, &flight).len(), net.rig.engine.quic_connections()),
        (0, 0)
    );
}

#[test]
fn a_client_that_has_vanished_does_not_hold_up_a_stop() {
    let mut net = visited();
    let (waiting, handshaking) = (net.connect(HOME), net.add_client(HOME));
    net.open(0, "GET /", &[], true);
    net.open(waiting, "GET /later", &[], true);
    for client in [0, waiting, handshaking] {
        let (flight, address) = (net.flight(client), net.h3(client).address);
        net.reach_server(address, &flight);
    }
    net.rig.engine.drain();
    net.pass_secs(3, false);
    assert_eq!(net.rig.engine.quic_connections(), 1);
    net.rig.answer_jobs();
    net.pass_secs(3, false);
    assert_eq!(net.rig.engine.quic_connections(), 0);
}

#[test]
fn a_stop_waits_for_a_slow_client_that_is_still_there() {
    let mut net = visited();
    let upload = net.open(0, "POST /", &[], false);
    net.settle();
    net.rig.engine.drain();
    net.wait_secs(5);
    net.data(0, upload, b"a", true);
    net.settle();
    assert_eq!(net.text(0, upload), "POST h / - a");
}
