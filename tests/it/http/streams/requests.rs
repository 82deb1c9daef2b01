//! Requests, limits, time-outs and stopping, which are the same in both versions.

use std::io::Write;

use shorthop::http::{BUFFER_BUDGET_BYTES, Response, STREAMS_MAX};
use shorthop::limits::{
    BODY_MAX_BYTES, HEAD_MAX_BYTES, HEAD_TIMEOUT_SECS, HEADERS_MAX, IDLE_TIMEOUT_SECS,
    REQUEST_TARGET_MAX_BYTES, STALL_TIMEOUT_SECS,
};

use super::{Net, in_each_version, raw_h2, raw_h3};
use crate::http::rig::LARGE_REPLY_BYTES;

#[track_caller]
fn assert_status(text: &str, status: u16) {
    assert!(text.contains(&format!("\"status\":{status}")), "not {status}: {text:.200}");
}

/// The codes of a close without an error.
fn is_closed_in_order(net: &mut Net, client: usize) -> bool {
    let seen = net.seen(client);
    seen.was_told_to_go && matches!(seen.closed, Some(0 | 0x100))
}

#[test]
fn a_slow_request_holds_up_no_other() {
    in_each_version(|net, client| {
        let slow = net.request(client, "GET /later?a");
        assert_eq!(net.ask(client, "GET /b?c=d"), "GET h /b c=d ");
        assert_eq!(net.ask(client, "GET /peer"), "10.0.0.1 tls=true");
        assert_eq!(net.ask(client, "HEAD /large"), "");
        assert_eq!(net.ask(client, "GET /large").len(), LARGE_REPLY_BYTES);
        // No time-out runs while the server works, not even a QUIC client's own.
        net.wait_secs(2 * IDLE_TIMEOUT_SECS);
        assert_eq!(net.heard(client, slow).heads, 0);
        net.answer_jobs();
        assert_eq!(net.text(client, slow), "GET h /later a ");
    });
}

#[test]
fn a_connection_serves_any_number_of_requests_in_the_same_memory() {
    in_each_version(|net, client| {
        for _ in 0..12 {
            let streams: Vec<_> =
                (0..STREAMS_MAX / 2).map(|_| net.open(client, "POST /a", &[], false)).collect();
            streams.iter().for_each(|&stream| net.data(client, stream, b"b", true));
            net.settle();
            streams.iter().for_each(|&it| assert_eq!(net.text(client, it), "POST h /a - b"));
        }
        assert!(net.rig.engine.held_bytes() < 160 * 1024, "{}", net.rig.engine.held_bytes());
    });
}

#[test]
fn a_body_may_come_in_any_pieces_and_after_a_100() {
    in_each_version(|net, client| {
        let stream = net.open(client, "POST /batch", &[("expect", "100-continue")], false);
        net.settle();
        assert_eq!(net.heard(client, stream).heads, 1);
        let large = "0123456789".repeat(90_000);
        for piece in ["a", "", "b", &large, "", "c"] {
            net.data(client, stream, piece.as_bytes(), false);
            net.settle();
        }
        net.data(client, stream, b"", true);
        net.settle();
        assert!(net.text(client, stream) == format!("POST h /batch - ab{large}c"));
    });
}

#[test]
fn the_limits_are_those_of_http_1_and_spare_the_connection() {
    in_each_version(|net, client| {
        let mut ask = |line: &str, headers: &[(&str, &str)], body: &[u8]| {
            let stream = net.open(client, line, headers, body.is_empty());
            if !body.is_empty() {
                net.data(client, stream, body, true);
            }
            net.settle();
            net.text(client, stream)
        };
        let target = |bytes: usize| format!("GET /{}", "a".repeat(bytes - 1));
        assert!(ask(&target(REQUEST_TARGET_MAX_BYTES), &[], b"").starts_with("GET h /a"));
        assert_status(&ask(&target(REQUEST_TARGET_MAX_BYTES + 1), &[], b""), 414);

        let room = HEAD_MAX_BYTES - "GET / HTTP/1.1\r\nHost: h\r\nx: \r\n\r\n".len();
        assert_eq!(ask("GET /", &[("x", &"a".repeat(room))], b""), "GET h / - ");
        assert_status(&ask("GET /", &[("x", &"a".repeat(room + 1))], b""), 431);
        assert_eq!(ask("GET /", &[("x", "a"); HEADERS_MAX - 1], b""), "GET h / - ");
        assert_status(&ask("GET /", &[("x", "a"); HEADERS_MAX], b""), 431);
        assert_eq!(ask("GET /", &[("cookie", "a=b"); 2 * HEADERS_MAX], b""), "GET h / - ");

        let (most, too_much) = (vec![b'a'; BODY_MAX_BYTES], vec![b'a'; BODY_MAX_BYTES + 1]);
        assert!(ask("POST /", &[], &most).ends_with("aaa"));
        assert_status(&ask("POST /", &[], &too_much), 413);
        for _ in 0..3 {
            let length = too_much.len().to_string();
            assert_status(&ask("POST /", &[("content-length", &length)], &too_much), 413);
        }
        assert_status(&ask("POST /", &[("expect", "miracles")], b"a"), 417);
        assert_eq!(ask("GET /", &[("host", "h")], b""), "GET h / - ");
    });
}

#[test]
fn an_ambiguous_request_never_reaches_the_service() {
    in_each_version(|net, client| {
        for header in [
            ("content-length", "2"),
            ("content-length", "0"),
            ("host", "other"),
            ("transfer-encoding", "chunked"),
        ] {
            let stream = net.open(client, "POST /later", &[header], false);
            net.data(client, stream, b"a", true);
            net.settle();
            let heard = net.heard(client, stream);
            if heard.reset.is_none() {
                assert_status(&net.text(client, stream), 400);
            }
            assert!(net.rig.jobs.try_recv().is_err(), "{header:?}");
        }
        assert_eq!(net.ask(client, "GET /"), "GET h / - ");
    });
}

#[test]
fn silent_and_idle_connections_are_closed_on_time() {
    in_each_version(|net, silent| {
        let idle = net.connect([10, 0, 0, 2]);
        net.ask(idle, "GET /");
        net.wait_secs(HEAD_TIMEOUT_SECS - 1);
        assert_eq!(net.seen(silent).closed, None);
        net.wait_secs(2);
        assert!(is_closed_in_order(net, silent));
        // Pings keep the transport alive, but are no requests.
        for _ in 0..(IDLE_TIMEOUT_SECS - HEAD_TIMEOUT_SECS - 2) / 7 {
            assert_eq!(net.seen(idle).closed, None);
            match net.is_http2() {
                true => net.h2(idle).frame(raw_h2::PING, 0, 0, &[0; 8]),
                false => net.h3(idle).quic.ping(),
            }
            net.wait_secs(7);
        }
        assert_eq!(net.seen(idle).closed, None);
        net.wait_secs(2);
        assert!(is_closed_in_order(net, idle));
        assert_eq!(net.rig.engine.held_bytes(), 0);
    });
}

#[test]
fn a_head_that_trickles_in_is_cut_off() {
    in_each_version(|net, client| {
        net.ask(client, "GET /");
        let is_http2 = net.is_http2();
        let stream = match is_http2 {
            true => net.h2(client).new_stream(),
            false => net.h3(client).new_stream(quinn_proto::Dir::Bi).unwrap(),
        };
        let block = raw_h2::RawH2::block(&[("x", &"a".repeat(300))]);
        match is_http2 {
            true => net.h2(client).frame(raw_h2::HEADERS, 0, stream, &block),
            false => {
                net.h3(client).write(stream, &raw_h3::frame(raw_h3::HEADERS, 9_000, b""), false)
            }
        }
        for _ in 0..HEAD_TIMEOUT_SECS / 3 + 1 {
            assert_eq!(net.seen(client).closed, None);
            match is_http2 {
                true => net.h2(client).frame(raw_h2::CONTINUATION, 0, stream, &block),
                false => net.h3(client).write(stream, &block, false),
            }
            net.wait_secs(3);
        }
        assert!(net.seen(client).closed.is_some());
    });
}

#[test]
fn a_stalled_upload_or_download_is_reset_alone() {
    in_each_version(|net, client| {
        net.seen(client).stopped_reading = true;
        let (upload, slow) =
            (net.open(client, "POST /", &[], false), net.open(client, "POST /", &[], false));
        let download = net.request(client, "GET /large");
        net.wait_secs(STALL_TIMEOUT_SECS - 2);
        net.data(client, slow, b"a", false);
        net.wait_secs(4);
        net.data(client, slow, b"b", true);
        net.seen(client).stopped_reading = false;
        net.settle();
        assert!(
            net.heard(client, upload).reset.is_some()
                && net.heard(client, download).reset.is_some()
        );
        assert_eq!(net.text(client, slow), "POST h / - ab");
    });
}

#[test]
fn a_streamed_reply_goes_at_its_clients_pace_and_never_looks_whole_when_cut() {
    in_each_version(|net, client| {
        for is_finished in [true, false] {
            let stream = net.request(client, "GET /stream");
            let mut writer = net.rig.jobs.try_recv().unwrap().responder.stream(Response::new(200));
            let writing = std::thread::spawn(move || {
                writer.write_all(&vec![b'x'; 3 << 20]).unwrap();
                if is_finished {
                    writer.finish().unwrap();
                }
            });
            while !writing.is_finished() {
                net.settle();
                assert!(net.rig.engine.held_bytes() < 1 << 20);
            }
            net.settle();
            let heard = net.heard(client, stream);
            assert_eq!((heard.has_ended, heard.reset.is_none()), (is_finished, is_finished));
            assert!(!is_finished || heard.body.len() == 3 << 20);
        }
    });
}

#[test]
fn a_cancelled_request_is_abandoned_and_its_reply_dropped() {
    in_each_version(|net, client| {
        let stream = net.request(client, "GET /later");
        let job = net.rig.jobs.try_recv().unwrap();
        let abandoned = job.responder.abandoned();
        assert!(!abandoned.is_set());
        net.cancel(client, stream);
        net.settle();
        assert!(abandoned.is_set());
        job.answer();
        assert_eq!(net.ask(client, "GET /"), "GET h / - ");
        assert_eq!(net.heard(client, stream).heads, 0);
    });
}

#[test]
fn a_stop_finishes_what_has_begun() {
    in_each_version(|net, busy| {
        let idle = net.connect([10, 0, 0, 2]);
        net.ask(idle, "GET /");
        let (slow, upload) =
            (net.open(busy, "GET /later", &[], true), net.open(busy, "POST /", &[], false));
        net.settle();
        net.rig.engine.drain();
        net.settle();
        assert!(is_closed_in_order(net, idle));
        assert!(net.seen(busy).was_told_to_go && net.seen(busy).closed.is_none());
        net.data(busy, upload, b"a", true);
        net.answer_jobs();
        assert_eq!(
            [net.text(busy, slow), net.text(busy, upload)],
            ["GET h /later - ", "POST h / - a"]
        );
        assert!(is_closed_in_order(net, busy));
    });
}

#[test]
fn a_client_that_does_not_read_pays_for_it_and_others_do_not() {
    in_each_version(|net, ordinary| {
        let reply = net.request(ordinary, "GET /later");
        let job = net.rig.jobs.try_recv().unwrap();
        let hostile: Vec<_> = (0..3).map(|_| net.connect([10, 0, 0, 66])).collect();
        for &client in &hostile {
            net.seen(client).stopped_reading = true;
            // An upload, which could be refused instead, must not shield the rest.
            net.open(client, "POST /", &[], false);
            (1..STREAMS_MAX).for_each(|_| _ = net.open(client, "GET /later", &[], true));
        }
        net.settle();
        while let Ok(job) = net.rig.jobs.try_recv() {
            job.responder.send(Response::new(200).with_body("text/plain", vec![0; 1 << 20]));
            net.rig.settle();
            assert!(net.rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
        }
        job.answer();
        net.settle();
        assert!(hostile.iter().all(|&client| net.seen(client).closed.is_some()));
        assert_eq!(net.text(ordinary, reply), "GET h /later - ");
    });
}

#[test]
fn unfinished_uploads_stay_within_the_budget() {
    in_each_version(|net, client| {
        let streams: Vec<_> =
            (0..90).map(|_| net.open(client, "POST /batch", &[], false)).collect();
        for &stream in &streams {
            net.data(client, stream, &vec![0; 900_000], false);
            net.settle();
            assert!(net.rig.engine.held_bytes() <= BUFFER_BUDGET_BYTES);
        }
        assert_status(&net.text(client, streams[0]), 503);
    });
}

#[test]
fn a_small_upload_that_must_give_way_gets_a_503_too() {
    in_each_version(|net, client| {
        let upload = net.open(client, "POST /", &[], false);
        net.data(client, upload, &[0; 200_000], false);
        net.settle();
        net.wait_secs(STALL_TIMEOUT_SECS - 5);
        let other = net.connect([10, 0, 0, 2]);
        net.request(other, "GET /later");
        net.seen(other).stopped_reading = true;
        // It takes what the budget has, and has waited for no time at all.
        let (job, most) = (net.rig.jobs.try_recv().unwrap(), BUFFER_BUDGET_BYTES * 5 / 8);
        job.responder.send(Response::new(200).with_body("text/plain", vec![0; most]));
        net.settle();
        let last = net.connect([10, 0, 0, 3]);
        net.request(last, "GET /later");
        net.seen(last).stopped_reading = true;
        let job = net.rig.jobs.try_recv().unwrap();
        job.responder.send(Response::new(200).with_body("text/plain", vec![0; most]));
        net.settle();
        assert_status(&net.text(client, upload), 503);
    });
}

#[test]
fn trailers_are_ignored_and_limited() {
    in_each_version(|net, client| {
        let mut post = |trailer_bytes: usize| {
            let (stream, value) =
                (net.open(client, "POST /", &[], false), "a".repeat(trailer_bytes));
            net.data(client, stream, b"b", false);
            match net.is_http2() {
                true => net.h2(client).head(stream, &[("x", &value)], true),
                false => {
                    let trailers = raw_h3::RawH3::head_frame(&[("x", &value)]);
                    net.h3(client).write(stream, &trailers, true)
                }
            }
            net.settle();
            net.text(client, stream)
        };
        assert_status(&post(HEAD_MAX_BYTES + 1), 431);
        for _ in 0..4 {
            assert_eq!(post(HEAD_MAX_BYTES - 100), "POST h / - b");
        }
    });
}
