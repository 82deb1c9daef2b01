//! HTTP/2 clients that acknowledge a large reply after the server has written all of it.

use shorthop::http::{Response, SocketAction};
use shorthop::limits::{HEAD_TIMEOUT_SECS, IDLE_TIMEOUT_SECS};

use super::{Net, raw_h2};
use crate::support::multiplexed::Version;

const PAGE_BYTES: usize = 4 << 20;
/// The client gives its window back in steps of this size.
const STEP_BYTES: usize = 4096;

/// A net with one client, whose window takes a whole page.
fn with_wide_window() -> Net {
    let mut net = Net::new(Version::Http2);
    let client = net.connect([10, 0, 0, 1]);
    net.h2(client).frame(raw_h2::SETTINGS, 0, 0, &[0, 4, 0x10, 0, 0, 0]);
    net.seen(client).stopped_reading = true;
    net.settle();
    net
}

fn answer_with_a_page(net: &mut Net) {
    let job = net.rig.jobs.try_recv().unwrap();
    job.responder.send(Response::new(200).with_body("text/plain", vec![b'x'; PAGE_BYTES]));
    net.settle();
}

fn download(net: &mut Net) {
    let stream = net.request(0, "GET /later");
    answer_with_a_page(net);
    assert_eq!(net.text(0, stream).len(), PAGE_BYTES);
}

fn acknowledge(net: &mut Net, bytes: usize) {
    for _ in 0..bytes / STEP_BYTES {
        net.h2(0).frame(raw_h2::WINDOW_UPDATE, 0, 0, &(STEP_BYTES as u32).to_be_bytes());
    }
    net.settle();
}

#[test]
fn acknowledging_page_after_page_is_no_flood() {
    let mut net = with_wide_window();
    for _ in 0..8 {
        download(&mut net);
        acknowledge(&mut net, PAGE_BYTES);
    }
    assert_eq!(net.seen(0).closed, None);
}

#[test]
fn acknowledging_slowly_is_not_taken_for_an_unfinished_head() {
    let mut net = with_wide_window();
    download(&mut net);
    for _ in 0..4 {
        acknowledge(&mut net, PAGE_BYTES / 4);
        net.wait_secs(HEAD_TIMEOUT_SECS);
    }
    assert_eq!(net.ask(0, "GET /"), "GET h / - ");
}

#[test]
fn the_time_that_a_reply_takes_to_send_is_no_idle_time() {
    let mut net = with_wide_window();
    let id = net.h2(0).id;
    net.request(0, "GET /later");
    net.rig.stop_reading(id);
    answer_with_a_page(&mut net);
    for _ in 0..IDLE_TIMEOUT_SECS {
        net.rig.engine.sent_part(id);
        net.wait_secs(1);
    }
    net.rig.clients.get_mut(&id).unwrap().stopped_reading = false;
    net.rig.read(id);
    net.wait_secs(IDLE_TIMEOUT_SECS - 2);
    assert_eq!(net.seen(0).closed, None);
    net.wait_secs(4);
    assert!(net.seen(0).closed.is_some());
}

/// After a plain close, the next acknowledgement would draw a reset, which drops the rest of the reply.
#[test]
fn a_stop_hears_out_a_client_that_may_still_be_downloading() {
    for (is_large, action) in [(true, SocketAction::Linger), (false, SocketAction::Close)] {
        let mut net = with_wide_window();
        match is_large {
            true => download(&mut net),
            false => drop(net.ask(0, "GET /")),
        }
        net.rig.engine.drain();
        let id = net.h2(0).id;
        while !net.rig.clients[&id].is_over() {
            net.rig.tick();
        }
        assert_eq!(net.rig.clients[&id].action, Some(action));
    }
}

#[test]
fn a_descriptor_that_is_needed_is_freed_at_once_all_the_same() {
    let mut net = with_wide_window();
    download(&mut net);
    net.wait_secs(2);
    assert_eq!(net.rig.engine.shed(1), 1);
    net.rig.settle();
    let id = net.h2(0).id;
    assert!(net.rig.clients[&id].is_closed());
}
