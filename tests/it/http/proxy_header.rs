//! The PROXY header in the engine: its forms, its limits, and who may send it.

use std::net::Ipv4Addr;

use shorthop::limits::HEAD_TIMEOUT_SECS;

use super::rig::{BALANCER, Rig};
use super::{get, parse_replies};
use crate::support::Reply;

const V1: &[u8] = b"PROXY TCP4 192.0.2.7 10.0.0.5 50000 443\r\n";
const V4_ADDRESSES: [u8; 12] = [192, 0, 2, 7, 10, 0, 0, 5, 195, 80, 1, 187];
const LOCAL: u8 = 0x20;
const PROXY: u8 = 0x21;

fn v2(command: u8, family: u8, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u16).to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[command, family], &length, payload].concat()
}

/// A version 2 header for 192.0.2.7, with a padding extension of this length.
fn padded(bytes: u16) -> Vec<u8> {
    let extension = [&[4][..], &bytes.to_be_bytes(), &vec![0; bytes.into()]].concat();
    v2(PROXY, 0x11, &[&V4_ADDRESSES[..], &extension].concat())
}

/// The first reply to `start` and a request for the peer's address, which is the same however they
/// are split.
fn reply_after(peer: Ipv4Addr, start: &[u8]) -> Reply {
    let stream = [start, get("/peer").as_bytes()].concat();
    let [first, others @ ..] = [stream.len(), 1, 5, 13].map(|length| {
        let mut rig = Rig::default();
        let id = rig.connect_from(peer, None);
        stream.chunks(length).for_each(|piece| rig.send(id, piece));
        assert_eq!(rig.engine.held_bytes(), 0);
        rig.clients.remove(&id).unwrap().received
    });
    assert!(others.iter().all(|other| *other == first), "{}", start.escape_ascii());
    parse_replies(&first).remove(0)
}

#[test]
fn the_address_in_a_header_replaces_the_peers() {
    let longest = format!("{0} {0} 65535 65535\r\n", ["ffff"; 8].join(":"));
    let v6 = [&[0x20, 1, 0xd, 0xb8][..], &[0; 11], &[7], &[0; 20]].concat();
    for (header, address) in [
        (V1.to_vec(), "192.0.2.7"),
        (b"PROXY TCP6 2001:db8::7 ::1 1 2\r\n".to_vec(), "2001:db8::7"),
        (b"PROXY TCP6 ::ffff:192.0.2.7 ::1 1 2\r\n".to_vec(), "192.0.2.7"),
        (v2(PROXY, 0x11, &V4_ADDRESSES), "192.0.2.7"),
        (v2(PROXY, 0x21, &v6), "2001:db8::7"),
        (padded(3000), "192.0.2.7"),
        (b"PROXY UNKNOWN\r\n".to_vec(), "10.0.0.9"),
        (format!("PROXY UNKNOWN {longest}").into_bytes(), "10.0.0.9"),
        (v2(LOCAL, 0, &[]), "10.0.0.9"),
        (v2(LOCAL, 0x11, &V4_ADDRESSES), "10.0.0.9"),
        (v2(PROXY, 0x31, &[0; 216]), "10.0.0.9"),
    ] {
        assert_eq!(reply_after(BALANCER, &header).text(), format!("{address} tls=false"));
    }
}

#[test]
fn a_balancer_need_not_send_a_header() {
    for start in ["", "\r\n\r\n", "PROXYFIND /peer HTTP/1.1\r\nHost: h\r\n\r\n"] {
        assert_eq!(reply_after(BALANCER, start.as_bytes()).text(), "10.0.0.9 tls=false");
    }
}

#[test]
fn no_header_is_taken_from_another_peer_or_after_the_first() {
    let names_balancer = b"PROXY TCP4 10.0.0.9 10.0.0.5 1 2\r\n";
    for header in [V1, &v2(PROXY, 0x11, &V4_ADDRESSES)] {
        reply_after(Ipv4Addr::LOCALHOST, header).expect(400);
        reply_after(BALANCER, &[names_balancer, header].concat()).expect(400);
    }
}

#[test]
fn a_malformed_or_long_header_is_refused() {
    for header in [
        b"PROXY TCP4 192.0.2.777 10.0.0.5 1 2\r\n".to_vec(),
        b"PROXY TCP4 192.0.2.7 10.0.0.5 1 2\n".to_vec(),
        b"PROXY TCP4 192.0.2.7\r\n".to_vec(),
        b"PROXY \xff\r\n".to_vec(),
        format!("PROXY UNKNOWN {}\r\n", "a".repeat(100)).into_bytes(),
        v2(0x31, 0x11, &V4_ADDRESSES),
        v2(PROXY, 0x21, &V4_ADDRESSES),
        padded(16 * 1024),
    ] {
        assert!(reply_after(BALANCER, &header).expect(400).detail().contains("PROXY header"));
    }
}

#[test]
fn an_unfinished_header_has_the_time_of_one_head() {
    let mut rig = Rig::default();
    let [slow, ended] = [(); 2].map(|()| rig.connect_from(BALANCER, None));
    rig.send(ended, &V1[..9]);
    rig.engine.input_ended(ended);
    for byte in &V1[..HEAD_TIMEOUT_SECS as usize - 1] {
        rig.send(slow, [*byte]);
        rig.wait_secs(1);
        assert!(rig.clients[&ended].is_closed() && !rig.clients[&slow].is_closed());
    }
    rig.wait_secs(2);
    assert!(rig.clients[&slow].is_closed());
}
