//! Clients that send frames to no purpose, or frames that are not valid.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use quinn_proto::Dir;
use shorthop::http::{RESETS_MAX, STREAMS_MAX};

use super::raw_h2::{self, RawH2};
use super::raw_h3::{self, RawH3};
use super::{Net, in_each_version};
use crate::support::multiplexed::Version;

const ENHANCE_YOUR_CALM: u64 = 0xb;
const H3_EXCESSIVE_LOAD: u64 = 0x107;
const GET: [(&str, &str); 4] =
    [(":method", "GET"), (":scheme", "https"), (":authority", "h"), (":path", "/")];

#[test]
fn resets_start_a_bounded_amount_of_work() {
    in_each_version(|net, client| {
        let mut count = 0;
        while net.seen(client).closed.is_none() {
            let stream = net.request(client, "GET /later");
            net.cancel(client, stream);
            net.settle();
            count += 1;
            assert!(count <= RESETS_MAX + 1);
        }
        assert!(matches!(net.seen(client).closed, Some(ENHANCE_YOUR_CALM | H3_EXCESSIVE_LOAD)));
    });
}

#[test]
fn finished_requests_excuse_resets_but_not_the_work_that_they_leave() {
    in_each_version(|net, client| {
        for _ in 0..2 * STREAMS_MAX - 1 {
            let stream = net.request(client, "GET /later");
            net.cancel(client, stream);
            assert_eq!(net.ask(client, "GET /"), "GET h / - ");
        }
        let (_, refused) = (net.request(client, "GET /later"), net.request(client, "GET /later"));
        assert!(net.heard(client, refused).reset.is_some());
        assert_eq!(net.rig.jobs.try_iter().count(), 2 * STREAMS_MAX);
        assert_eq!(net.ask(client, "GET /"), "GET h / - ");
    });
}

#[test]
fn a_burst_of_resets_reaches_no_service() {
    let mut net = Net::new(Version::Http2);
    let client = net.connect([10, 0, 0, 1]);
    for _ in 0..5_000 {
        let stream = net.open(client, "GET /later", &[], true);
        net.cancel(client, stream);
    }
    net.settle();
    assert_eq!(net.seen(client).closed, Some(ENHANCE_YOUR_CALM));
    assert_eq!(net.rig.jobs.try_iter().count(), 0);
}

#[test]
fn a_flood_of_any_frame_ends_its_connection() {
    let field = RawH2::block(&[("x", "y")]);
    for (kind, stream, payload) in [
        (raw_h2::SETTINGS, 0, &[0, 4, 0, 0, 1, 0][..]),
        (raw_h2::PING, 0, &[0; 8]),
        (raw_h2::PRIORITY, 9, &[0; 5]),
        (raw_h2::WINDOW_UPDATE, 0, &[0, 0, 0, 1]),
        (raw_h2::CONTINUATION, 3, &[]),
        (raw_h2::CONTINUATION, 3, &field),
        (0x42, 0, &[0; 100]),
    ] {
        let mut net = Net::new(Version::Http2);
        let client = net.connect([10, 0, 0, 1]);
        net.request(client, "GET /later");
        if kind == raw_h2::CONTINUATION {
            net.h2(client).frame(raw_h2::HEADERS, 0, stream, &RawH2::block(&GET));
        }
        (0..10_000).for_each(|_| net.h2(client).frame(kind, 0, stream, payload));
        net.settle();
        assert_eq!(net.seen(client).closed, Some(ENHANCE_YOUR_CALM), "frame type {kind}");
    }
}

#[test]
fn an_open_upload_excuses_no_flood_and_an_unread_one_is_charged_for() {
    let mut net = Net::new(Version::Http2);
    let client = net.connect([10, 0, 0, 1]);
    net.open(client, "POST /", &[], false);
    (0..10_000).for_each(|_| net.h2(client).frame(raw_h2::PING, 0, 0, &[0; 8]));
    net.settle();
    assert_eq!(net.seen(client).closed, Some(ENHANCE_YOUR_CALM));

    // With no window, the refusal cannot be sent, and its stream stays open.
    let client = net.connect([10, 0, 0, 1]);
    net.h2(client).frame(raw_h2::SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    for _ in 0..8 {
        let refused = net.open(client, "POST /", &[("expect", "miracles")], false);
        for _ in 0..60 {
            net.data(client, refused, &[0; 256], false);
            net.h2(client).frame(0x42, 0, 0, &[0; 16_000]);
        }
        net.settle();
    }
    assert!(net.rig.engine.held_bytes() > 8 * 60 * 16_000);
}

#[test]
fn resets_do_not_widen_a_quic_clients_window() {
    let mut net = Net::new(Version::Http3);
    let client = net.connect([10, 0, 0, 1]);
    for _ in 0..150 {
        let stream = net.open(client, "POST /", &[], false);
        net.settle();
        // The server learns of the reset before it has read the data.
        net.data(client, stream, &[0; 4_000], false);
        let (address, mut flight) = (net.h3(client).address, net.flight(client));
        net.cancel(client, stream);
        flight.extend(net.flight(client));
        let answer = net.reach_server(address, &flight);
        net.reach_clients(answer);
        net.settle();
    }
    // The client's library takes as much as the server's window allows.
    let raw = net.h3(client);
    let mut fill = || {
        let stream = raw.quic.streams().open(Dir::Bi).unwrap();
        raw.quic.send_stream(stream).write(&vec![0; 1 << 20]).unwrap_or(0)
    };
    assert!(fill() + fill() <= 1 << 20);
}

#[test]
fn a_client_that_reads_no_answers_is_read_no_further() {
    let mut net = Net::new(Version::Http2);
    let client = net.connect([10, 0, 0, 1]);
    net.h2(client).frame(raw_h2::SETTINGS, 0, 0, &[0, 4, 0x40, 0, 0, 0]);
    let id = net.h2(client).id;
    net.rig.stop_reading(id);
    for _ in 0..2_000 {
        net.request(client, "GET /large");
        assert!(net.rig.engine.held_bytes() < 1 << 20);
    }
}

#[test]
fn an_endless_http3_frame_is_not_buffered() {
    for (is_control, kind) in [(false, raw_h3::HEADERS), (false, 0x21), (true, 0x21)] {
        let mut net = Net::new(Version::Http3);
        let client = net.connect([10, 0, 0, 1]);
        let raw = net.h3(client);
        let stream = if is_control { raw.control } else { raw.new_stream(Dir::Bi) }.unwrap();
        raw.write(stream, &raw_h3::frame(kind, 1 << 40, &vec![0; 4 << 20]), false);
        net.settle();
        assert!(net.seen(client).closed.is_some() || net.heard(client, stream).reset.is_some());
        assert!(net.h3(client).quic.stats().udp_tx.bytes < 256 * 1024);
    }
}

#[test]
fn an_http3_body_may_come_a_byte_to_a_frame_and_have_trailers() {
    let mut net = Net::new(Version::Http3);
    let client = net.connect([10, 0, 0, 1]);
    let stream = net.open(client, "POST /", &[], false);
    (0..60_000).for_each(|_| net.data(client, stream, b"a", false));
    let end = [raw_h3::frame(0x21, 3, b"abc"), RawH3::head_frame(&[("x", "y")])].concat();
    net.h3(client).write(stream, &end, true);
    net.settle();
    assert!(net.text(client, stream) == format!("POST h / - {}", "a".repeat(60_000)));
}

/// A frame's type, its flags or the error in its length, which stream it is on, and its payload.
type Frame = (u8, u8, u8, Vec<u8>);

fn frames() -> impl Strategy<Value = Vec<Frame>> {
    let garble = |block: Vec<u8>| {
        (0..block.len(), any::<u8>(), any::<bool>()).prop_map(move |(at, byte, is_garbled)| {
            let mut block = block.clone();
            block[at] = if is_garbled { byte } else { block[at] };
            block
        })
    };
    let payload = prop_oneof![
        prop::collection::vec(prop_oneof![0..4_u8, any::<u8>()], 0..12),
        garble(RawH2::block(&GET)),
        garble(RawH3::head_frame(&GET)[2..].to_vec()),
    ];
    let kind = prop_oneof![0..2_u8, 0..2_u8, 0..14_u8, Just(0x41)];
    prop::collection::vec(
        (kind, prop_oneof![Just(0), Just(4), Just(5), any::<u8>()], 0..5_u8, payload),
        1..8,
    )
}

fn send(net: &mut Net, client: usize, frames: &[Frame]) {
    let is_http2 = net.is_http2();
    let mut streams =
        vec![net.open(client, "POST /", &[], false), net.open(client, "GET /later", &[], true)];
    for (kind, flags, stream, payload) in frames {
        if is_http2 {
            net.h2(client).frame(*kind, *flags, [0, 1, 3, 5, 7][usize::from(*stream)], payload);
        } else {
            let raw = net.h3(client);
            streams.extend(
                [raw.new_stream(Dir::Bi), raw.control, raw.new_stream(Dir::Uni)]
                    .into_iter()
                    .flatten(),
            );
            let length = if *flags > 200 { usize::from(*flags - 200) } else { payload.len() };
            let bytes = raw_h3::frame((*kind).into(), length, payload);
            raw.write(streams[usize::from(*stream) % streams.len()], &bytes, *flags == 5);
        }
        if flags % 2 == 0 {
            net.settle();
        }
    }
    net.settle();
    net.answer_jobs();
}

proptest! {
    #![proptest_config(Config { cases: 192, rng_seed: RngSeed::Fixed(21), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_frames_harm_the_worker_or_outlive_their_connection(frames in frames(), is_http2: bool) {
        let mut net = Net::new(if is_http2 { Version::Http2 } else { Version::Http3 });
        let (hostile, ordinary) = (net.connect([10, 0, 0, 1]), net.connect([10, 0, 0, 2]));
        send(&mut net, hostile, &frames);
        prop_assert_eq!(net.ask(ordinary, "GET /"), "GET h / - ");
        net.rig.engine.reset_all();
        net.rig.settle();
        prop_assert_eq!((net.rig.engine.held_bytes(), net.rig.engine.quic_connections()), (0, 0));
    }
}
