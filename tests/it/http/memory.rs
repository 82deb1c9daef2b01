//! Who gives way when a worker's memory or descriptors run short.

use std::io::Write;
use std::net::{IpAddr, Ipv6Addr};

use shorthop::http::Response;
use shorthop::http::{BUFFER_BUDGET_BYTES, DEFERRED_BUDGET_BYTES};
use shorthop::limits::BODY_MAX_BYTES;

use super::rig::Rig;
use super::{get, parse_replies, post};

const MIB: usize = 1 << 20;
const HOSTILE: [u8; 4] = [192, 0, 2, 66];
const HONEST: [u8; 4] = [192, 0, 2, 1];

fn page(bytes: usize) -> Response {
    Response::new(200).with_body("text/plain", vec![0; bytes])
}

/// Returns a connection whose client has not read its reply of this size.
fn leave_unread(rig: &mut Rig, address: impl Into<IpAddr>, target: &str, bytes: usize) -> usize {
    let id = rig.connect_from(address, None);
    rig.stop_reading(id);
    rig.send(id, get(target));
    rig.jobs.recv().unwrap().responder.send(page(bytes));
    rig.settle();
    id
}

/// Sends a request on a new connection, and returns its status, or `None` if it was deferred.
fn ask(rig: &mut Rig, address: impl Into<IpAddr>, request: &str) -> Option<u16> {
    let id = rig.connect_from(address, None);
    rig.send(id, request);
    let status = parse_replies(&rig.clients[&id].received).first().map(|reply| reply.status);
    rig.engine.failed(id);
    rig.settle();
    status
}

fn upload(target: &str, bytes: usize) -> String {
    post(target, bytes) + &"b".repeat(bytes)
}

#[test]
fn unread_pages_do_not_end_a_backup_even_from_the_same_address() {
    let mut rig = Rig::default();
    let backup = rig.connect_from(HOSTILE, None);
    rig.stop_reading(backup);
    rig.send(backup, get("/stream"));
    let mut writer = rig.jobs.recv().unwrap().responder.stream(Response::new(200));
    let mut pages = Vec::new();
    for _ in 0..20 {
        rig.read(backup);
        writer.write_all(&[0; 64 * 1024]).and_then(|()| writer.flush()).unwrap();
        rig.wait_secs(1);
        pages.push(leave_unread(&mut rig, HOSTILE, "/later", 8 * MIB));
        assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
    }
    assert!(rig.clients[&pages[0]].is_closed());
    rig.engine.shed(usize::MAX);
    rig.settle();
    assert!(!rig.clients[&backup].is_closed());
}

#[test]
fn the_client_that_holds_most_gives_way_to_an_older_and_larger_reply() {
    let in_one_network = |n| IpAddr::from(Ipv6Addr::new(0x2001, 0xdb8, 0, 1, n, 0, 0, 1));
    let hostile: [(&dyn Fn(u16) -> IpAddr, _); 4] = [
        (&|_| HOSTILE.into(), "/later"),
        (&in_one_network, "/later"),
        (&|_| HONEST.into(), "/later?key=2"),
        (&|n| [198, 51, 100, n as u8].into(), "/later?key=2"),
    ];
    for (address, target) in hostile {
        let mut rig = Rig::default();
        let honest = leave_unread(&mut rig, HONEST, "/later?key=1", 4 * MIB);
        rig.wait_secs(1);
        for n in 0..40 {
            leave_unread(&mut rig, address(n), target, 2 * MIB);
            assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
        }
        assert!(!rig.clients[&honest].is_closed(), "{} {target}", address(0));
    }
}

#[test]
fn a_reply_that_is_being_read_outlasts_smaller_ones_that_are_not() {
    let mut rig = Rig::default();
    let reading = leave_unread(&mut rig, HONEST, "/later", 8 * MIB);
    for n in 0..20 {
        rig.wait_secs(1);
        rig.engine.sent_part(reading);
        leave_unread(&mut rig, [198, 51, 100, n], "/later", 4 * MIB);
        assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
    }
    assert!(!rig.clients[&reading].is_closed());
}

#[test]
fn one_reply_may_exceed_the_budget_and_costs_nobody_else_a_connection() {
    let mut rig = Rig::default();
    let small = leave_unread(&mut rig, HONEST, "/later", MIB);
    let first = leave_unread(&mut rig, HOSTILE, "/later", BUFFER_BUDGET_BYTES);
    rig.wait_secs(1);
    assert!(!rig.clients[&first].is_closed());
    let second = leave_unread(&mut rig, HOSTILE, "/later", BUFFER_BUDGET_BYTES);
    assert_eq!([small, first, second].map(|id| rig.clients[&id].is_closed()), [false, true, false]);
}

#[test]
fn queued_bodies_count_after_their_connections_are_gone_and_leave_room_for_others() {
    let mut rig = Rig::default();
    let request = upload("/later", BODY_MAX_BYTES);
    let queued = (0..1000).take_while(|_| ask(&mut rig, HOSTILE, &request).is_none()).count();
    assert!((queued * BODY_MAX_BYTES).abs_diff(DEFERRED_BUDGET_BYTES / 2) < MIB, "{queued}");
    assert!(rig.engine.held_bytes() > queued * BODY_MAX_BYTES);

    let large_head = get("/later").replace("Host", &format!("A: {}\r\nHost", "a".repeat(30_000)));
    assert_eq!(ask(&mut rig, HOSTILE, &large_head), Some(503));
    assert_eq!(ask(&mut rig, HOSTILE, &post("/later", 1)), Some(503), "before its body is read");
    assert_eq!(ask(&mut rig, HOSTILE, &get("/redirect")), Some(200));
    assert_eq!(ask(&mut rig, HOSTILE, &upload("/later?key=1", BODY_MAX_BYTES)), None);
    assert_eq!(ask(&mut rig, HONEST, &request), None);

    rig.jobs.try_iter().for_each(drop);
    rig.settle();
    assert_eq!(rig.engine.held_bytes(), 0);
    assert_eq!(ask(&mut rig, HOSTILE, &request), None);
}

#[test]
fn small_requests_past_one_clients_share_leave_the_rest_to_others() {
    let mut rig = Rig::default();
    let request = get("/later").replace("Host", &format!("A: {}\r\nHost", "a".repeat(8000)));
    while rig.engine.held_bytes() <= DEFERRED_BUDGET_BYTES {
        assert_eq!(ask(&mut rig, HOSTILE, &request), None);
    }
    assert_eq!(ask(&mut rig, HOSTILE, &upload("/later", BODY_MAX_BYTES)), Some(503));
    assert_eq!(ask(&mut rig, HONEST, &upload("/later", BODY_MAX_BYTES)), None);
}

#[test]
fn many_clients_cannot_queue_more_than_the_budget_or_keep_out_a_small_call() {
    let mut rig = Rig::default();
    // All begin while there is room, and are judged again when they end.
    let start = |n| {
        let id = rig.connect_from([198, 51, 100, n], None);
        rig.send(id, post("/later", BODY_MAX_BYTES));
        id
    };
    let ids: Vec<_> = (0..=255).map(start).collect();
    ids.iter().for_each(|&id| rig.send(id, vec![0; BODY_MAX_BYTES]));
    assert!(rig.engine.held_bytes() <= DEFERRED_BUDGET_BYTES);
    let refusal = &parse_replies(&rig.clients[&ids[255]].received)[0];
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, Some("1")));
    assert_eq!(ask(&mut rig, HONEST, &upload("/later", 1000)), None);
}

#[test]
fn a_reply_counts_while_it_waits_in_the_mailbox() {
    let mut rig = Rig::default();
    assert_eq!(ask(&mut rig, HONEST, &get("/later")), None);
    rig.jobs.recv().unwrap().responder.send(page(MIB));
    assert!(rig.engine.held_bytes() > MIB);
    rig.settle();
    assert_eq!(rig.engine.held_bytes(), 0);
}

#[test]
fn input_that_waits_behind_deferred_requests_is_shed_too() {
    let mut rig = Rig::default();
    let request = get("/later") + &"\n".repeat(MIB);
    for _ in 0..80 {
        let id = rig.connect();
        rig.send(id, &request);
        assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
    }
    assert!(rig.jobs.recv().unwrap().responder.abandoned().is_set());
}

#[test]
fn descriptors_are_taken_from_the_client_that_has_most() {
    let mut rig = Rig::default();
    let honest = rig.connect_from(HONEST, None);
    rig.wait_secs(1);
    (0..10).for_each(|_| _ = rig.connect_from(HOSTILE, None));
    rig.wait_secs(1);
    assert_eq!(rig.engine.shed(5), 5);
    rig.settle();
    assert!(!rig.clients[&honest].is_closed());
}
