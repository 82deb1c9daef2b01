//! However a byte stream is split, it gets the same replies.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use shorthop::limits::{HEAD_MAX_BYTES, REQUEST_TARGET_MAX_BYTES};

use super::rig::replies;
use super::{get, parse_replies, post};

fn valid_requests() -> Vec<String> {
    let chunked = "PUT /later HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n";
    vec![
        get("/a?b"),
        get("http://other/a"),
        get("/later"),
        get("/stream"),
        format!("\r\n{}", get("/")),
        "GET /old HTTP/1.0\nConnection: keep-alive\n\n".to_owned(),
        // A body that looks like a request must never be taken for one.
        post("/a", get("/inside").len()) + &get("/inside"),
        format!("{chunked}3;x\r\nabc\r\n1\r\nd\r\n0\r\nA: b\r\n\r\n"),
    ]
}

/// Mostly valid requests, with a few bytes overwritten.
fn stream() -> impl Strategy<Value = Vec<u8>> {
    let request = prop_oneof![
        40 => select(valid_requests()),
        1 => Just(get("/large")),
        1 => Just("HEAD / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n".to_owned()),
    ];
    let damage = (any::<Index>(), prop_oneof![any::<u8>(), select(&b"\r\n :;0"[..])]);
    (vec(request, 1..48), vec(damage, 0..3)).prop_map(|(requests, damage)| {
        let mut stream = requests.concat().into_bytes();
        for (place, byte) in damage {
            *place.get_mut(&mut stream) = byte;
        }
        stream
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_split_gives_the_same_replies(
        stream in stream(),
        lengths in vec(prop_oneof![1..8_usize, 1..400_usize], 1..12),
        per_round in 1..40_usize,
    ) {
        prop_assert!(replies(&stream, &lengths, per_round) == replies(&stream, &[usize::MAX], 1));
    }
}

#[test]
fn a_pipeline_is_answered_in_full_when_cut_at_any_byte() {
    let stream = valid_requests().concat().into_bytes();
    let whole = replies(&stream, &[usize::MAX], 1);
    let statuses: Vec<_> = parse_replies(&whole.0).iter().map(|reply| reply.status).collect();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 100, 200]);
    for cut in 1..stream.len() {
        for per_round in [1, 2] {
            assert!(replies(&stream, &[cut, usize::MAX], per_round) == whole, "cut at {cut}");
        }
    }
    assert!(replies(&stream, &[1], 1) == whole);
}

#[test]
fn a_request_that_resembles_the_one_before_it_is_read_as_it_would_be_alone() {
    let longest = format!("/{}", "a".repeat(REQUEST_TARGET_MAX_BYTES - 1));
    let mut targets = ["/", "/é", "/a?b#c", "/a b", "/\x7f", "a", "http://other/", &longest]
        .map(str::to_owned)
        .to_vec();
    targets.push(format!("{longest}a"));
    targets.extend((b'!'..=b'~').map(|byte| format!("/{}", char::from(byte))));
    for padding in [0, HEAD_MAX_BYTES - 100] {
        let request = |target| {
            format!("GET {target} HTTP/1.1\r\nHost: h\r\nA: {}\r\n\r\n", "b".repeat(padding))
        };
        for first in ["/first", "http://first/"].map(request) {
            for target in targets.iter().take(if padding == 0 { usize::MAX } else { 9 }) {
                let stream = (first.clone() + &request(target)).into_bytes();
                let apart = replies(&stream, &[first.len(), usize::MAX], 1);
                assert!(replies(&stream, &[usize::MAX], 1) == apart, "{target:.20}");
            }
        }
    }
}

#[test]
fn the_first_fault_decides_the_status_when_a_limit_is_also_passed() {
    let long = "a".repeat(REQUEST_TARGET_MAX_BYTES);
    for (stream, status) in [
        (format!("GET /{long}\0"), 414),
        (format!("GET /\0{long}"), 400),
        (format!("GET /{long} HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n"), 414),
        (format!("GET / HTTP/1.1\r\nA: {}\0", "b".repeat(HEAD_MAX_BYTES)), 431),
    ] {
        for length in [1021, usize::MAX] {
            let (output, _) = replies(stream.as_bytes(), &[length], 1);
            assert_eq!(parse_replies(&output)[0].status, status, "{stream:.40} by {length}");
        }
    }
}
