//! Time-outs, back-pressure and budgets, under a virtual clock.

use std::io::{ErrorKind, Write};

use shorthop::http::Response;
use shorthop::http::{BUFFER_BUDGET_BYTES, SocketAction};
use shorthop::limits::*;

use super::rig::{LARGE_REPLY_BYTES, Rig};
use super::{get, parse_replies, post};

fn connected() -> (Rig, usize) {
    let mut rig = Rig::default();
    let id = rig.connect();
    rig.settle();
    (rig, id)
}

/// Deadlines are checked once a second.
#[track_caller]
fn assert_closes_after(rig: &mut Rig, id: usize, secs: u64) {
    rig.wait_secs(secs - 1);
    assert!(!rig.clients[&id].is_closed(), "closed early");
    rig.wait_secs(2);
    assert!(rig.clients[&id].is_closed(), "still open");
}

#[test]
fn a_silent_new_connection_gets_the_time_of_one_head() {
    let (mut rig, id) = connected();
    assert_closes_after(&mut rig, id, HEAD_TIMEOUT_SECS);
}

#[test]
fn an_idle_connection_holds_no_buffer_and_is_closed_in_time() {
    let (mut rig, id) = connected();
    rig.send(id, post("/a", 1) + "b\r\n");
    assert_eq!(rig.engine.held_bytes(), 0);
    assert_closes_after(&mut rig, id, IDLE_TIMEOUT_SECS);
}

#[test]
fn trickling_a_head_does_not_extend_its_time() {
    let (mut rig, id) = connected();
    rig.send(id, get("/"));
    rig.wait_secs(60);
    for _ in 0..HEAD_TIMEOUT_SECS - 2 {
        rig.send(id, "A");
        rig.wait_secs(1);
    }
    assert_closes_after(&mut rig, id, 2);
}

#[test]
fn a_body_may_be_slow_but_may_not_stall() {
    let (mut rig, id) = connected();
    rig.send(id, post("/a", 10));
    for _ in 0..3 {
        rig.wait_secs(STALL_TIMEOUT_SECS - 1);
        rig.send(id, "b");
    }
    assert_closes_after(&mut rig, id, STALL_TIMEOUT_SECS);
}

#[test]
fn a_reader_may_be_slow_but_may_not_stall() {
    let (mut rig, id) = connected();
    rig.stop_reading(id);
    rig.send(id, get("/large"));
    for _ in 0..3 {
        rig.wait_secs(STALL_TIMEOUT_SECS - 1);
        rig.engine.sent_part(id);
    }
    assert_closes_after(&mut rig, id, STALL_TIMEOUT_SECS);
    assert_eq!(rig.clients[&id].action, Some(SocketAction::Reset));
}

#[test]
fn a_client_is_not_timed_out_while_the_server_works() {
    let (mut rig, id) = connected();
    rig.send(id, get("/later"));
    rig.engine.input_ended(id);
    rig.wait_secs(10 * IDLE_TIMEOUT_SECS);
    rig.answer_jobs();
    assert_eq!(parse_replies(&rig.clients[&id].received)[0].status, 200);
    assert!(rig.clients[&id].is_closed());
}

#[test]
fn a_refused_client_is_heard_out_but_not_for_ever() {
    let (mut rig, id) = connected();
    rig.send(id, post("/a", BODY_MAX_BYTES + 1));
    assert_eq!(rig.clients[&id].action, Some(SocketAction::Linger));
    for _ in 0..STALL_TIMEOUT_SECS - 2 {
        rig.send(id, [b'b'; 1000]);
        assert_eq!(rig.engine.held_bytes(), 0);
        rig.wait_secs(1);
    }
    assert_closes_after(&mut rig, id, 2);
}

#[test]
fn a_client_that_never_reads_is_paused_and_later_gets_every_reply() {
    let (mut rig, id) = connected();
    rig.stop_reading(id);
    rig.send(id, get("/large").repeat(50));
    assert_eq!(rig.clients[&id].action, Some(SocketAction::Read));
    rig.send(id, get("/large"));
    assert_eq!(rig.clients[&id].action, Some(SocketAction::Pause));
    assert!(rig.engine.held_bytes() < 3 * LARGE_REPLY_BYTES);

    rig.clients.get_mut(&id).unwrap().stopped_reading = false;
    rig.read(id);
    rig.settle();
    assert_eq!(parse_replies(&rig.clients[&id].received).len(), 51);
    assert_eq!((rig.clients[&id].action, rig.engine.held_bytes()), (Some(SocketAction::Read), 0));
}

#[test]
fn unfinished_bodies_share_a_budget_and_the_oldest_give_way() {
    let mut rig = Rig::default();
    let almost_all = post("/a", BODY_MAX_BYTES) + &"b".repeat(BODY_MAX_BYTES - 1);
    let mut ids = Vec::new();
    for count in 0..2 * BUFFER_BUDGET_BYTES / BODY_MAX_BYTES {
        ids.push(rig.connect());
        rig.send(ids[count], &almost_all);
        assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
        rig.wait_secs(u64::from(count % 64 == 0));
    }
    assert_eq!(parse_replies(&rig.clients[&ids[0]].received)[0].status, 503);
    let newest = ids[ids.len() - 1];
    rig.send(newest, "b");
    assert_eq!(parse_replies(&rig.clients[&newest].received)[0].status, 200);
}

#[test]
fn unread_replies_share_that_budget() {
    let mut rig = Rig::default();
    for _ in 0..BUFFER_BUDGET_BYTES / LARGE_REPLY_BYTES + 10 {
        let id = rig.connect();
        rig.stop_reading(id);
        rig.send(id, get("/large"));
        assert!(rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
    }
    assert!(rig.clients.values().any(|client| client.action == Some(SocketAction::Reset)));
}

#[test]
fn a_stream_waits_for_its_reader_and_fails_when_the_reader_is_gone() {
    let (mut rig, id) = connected();
    rig.stop_reading(id);
    rig.send(id, get("/stream"));
    let mut writer = rig.jobs.recv().unwrap().responder.stream(Response::new(200));
    let writing = std::thread::spawn(move || writer.write_all(&vec![0; 8 << 20]));
    crate::support::wait_until("the stream to back up", || {
        rig.settle();
        rig.clients[&id].action == Some(SocketAction::Pause)
    });
    assert!(rig.engine.held_bytes() < 1 << 20);
    assert_closes_after(&mut rig, id, STALL_TIMEOUT_SECS);
    assert_eq!(writing.join().unwrap().unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[test]
fn an_unfinished_stream_breaks_its_connection() {
    let (mut rig, id) = connected();
    rig.send(id, get("/stream"));
    drop(rig.jobs.recv().unwrap().responder.stream(Response::new(200)));
    rig.settle();
    assert_eq!(rig.clients[&id].action, Some(SocketAction::Reset));
}

#[test]
fn shedding_takes_the_longest_idle_and_spares_new_and_working_connections() {
    let (mut rig, working) = connected();
    rig.send(working, get("/later"));
    let idle = [(); 2].map(|()| {
        let id = rig.connect();
        rig.wait_secs(1);
        id
    });
    let new = rig.connect();
    for (wanted, closed) in [(1, [true, false, false, false]), (9, [true, true, false, false])] {
        assert_eq!(rig.engine.shed(wanted), 1);
        rig.settle();
        assert_eq!([idle[0], idle[1], new, working].map(|id| rig.clients[&id].is_closed()), closed);
    }
}

#[test]
fn draining_closes_idle_connections_and_finishes_the_others() {
    let (mut rig, idle) = connected();
    let [new, half_sent, working] = [(); 3].map(|()| rig.connect());
    rig.send(idle, get("/"));
    rig.send(half_sent, post("/a", 1));
    rig.send(working, get("/later"));
    rig.engine.drain();
    rig.wait_secs(1);
    assert!(rig.clients[&idle].is_closed());

    rig.send(new, get("/"));
    rig.send(half_sent, "b");
    rig.answer_jobs();
    for id in [new, half_sent, working] {
        let reply = &parse_replies(&rig.clients[&id].received)[0];
        assert_eq!((reply.status, reply.header("connection")), (200, Some("close")));
        assert!(rig.clients[&id].is_over());
    }
}
