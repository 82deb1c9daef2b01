//! What is accepted as a request, what is refused, and how replies are framed.

use shorthop::http::h1::parse_head;
use shorthop::http::{Reply, ReplyHead, Response};
use shorthop::limits::*;

use super::rig::{Rig, replies};
use super::{get, parse_replies, post};

const CHUNKED: &str = "POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n";

fn exchange(stream: &str) -> (String, bool) {
    let (output, closed) = replies(stream.as_bytes(), &[usize::MAX], 1);
    (String::from_utf8(output).unwrap(), closed)
}

#[track_caller]
fn assert_heard(request: &str, heard: &str) {
    let (output, closed) = exchange(&format!("{request}{}", get("/next")));
    let texts: Vec<_> = parse_replies(output.as_bytes()).iter().map(|reply| reply.text()).collect();
    assert_eq!(texts, [heard, "GET h /next - "], "{request:.200}");
    assert!(!closed);
}

/// The request behind the refused one must not be answered.
#[track_caller]
fn assert_refused(request: &str, status: u16, cause: &str) {
    let (output, closed) = exchange(&format!("{request}{}", get("/smuggled")));
    let [reply] = &parse_replies(output.as_bytes())[..] else { panic!("{request:.200}: {output}") };
    assert_eq!(reply.status, status, "{request:.200}");
    assert!(reply.detail().contains(cause), "{request:.200}: {}", reply.detail());
    assert_eq!(reply.header("connection"), Some("close"));
    assert!(closed);
}

fn with_headers(lines: &str) -> String {
    format!("POST /a HTTP/1.1\r\nHost: h\r\n{lines}\r\n\r\n")
}

#[test]
fn every_form_of_target_is_understood() {
    assert_heard(&get("/a%20b?x=1?y#z"), "GET h /a%20b x=1?y ");
    assert_heard(&get("/é#?"), "GET h /é - ");
    assert_heard(&get("HTTP://other:80/a?b"), "GET other:80 /a b ");
    assert_heard(&get("https://[::1]?b"), "GET [::1] / b ");
    assert_heard("OPTIONS * HTTP/1.1\r\nhOsT:\th \r\n\r\n", "OPTIONS h * - ");
    assert_heard("\r\n\nPURGE /a HTTP/1.1\nHost: h\n\n", "OTHER h /a - ");
    for target in ["a", "*", "ftp://h/a", "http:///a", "h:443"] {
        assert_refused(&get(target), 400, "request target");
    }
    assert_refused(&get("http://user@h/a"), 400, "host");
}

#[test]
fn bodies_end_where_their_framing_says() {
    assert_heard(&format!("{}hello", post("/a", 5)), "POST h /a - hello");
    assert_heard(&post("/a", 0), "POST h /a - ");
    let chunks = "2\r\nhe\r\n00A ;a=\"b\"\r\nllo, world\r\n0\r\nHost: other\r\n\r\n";
    assert_heard(&format!("{CHUNKED}{chunks}"), "POST h /a - hello, world");
}

#[test]
fn framing_that_parsers_could_read_differently_is_refused() {
    for (lines, cause) in [
        ("Content-Length: 0\r\nTransfer-Encoding: chunked", "both"),
        ("Content-Length: 0\r\nContent-Length: 0", "repeated"),
        ("Content-Length: 0, 0", "decimal"),
        ("Content-Length: +0", "decimal"),
        ("Content-Length:", "decimal"),
        ("Content-Length : 0", "name"),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", "repeated"),
        ("Transfer-Encoding: chunked, chunked", "once"),
        ("Transfer-Encoding: chunked, gzip", "end in chunked"),
        ("Transfer-Encoding:\r\n chunked", "folded"),
        ("Host: h", "repeated"),
        ("A: b\0", "control"),
        ("A: b\rContent-Length: 5", "control"),
    ] {
        assert_refused(&with_headers(lines), 400, cause);
    }
    assert_refused(&with_headers("Transfer-Encoding: gzip, chunked"), 501, "coding");
    assert_refused("GET /a HTTP/1.1\r\n\r\n", 400, "Host");
    assert_refused("GET /a HTTP/1.1\r\nHost: a/b\r\n\r\n", 400, "host");
    assert_refused("POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "HTTP/1.0");
    assert_refused("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "HTTP/1.1");
}

#[test]
fn malformed_chunks_are_refused() {
    let long_size = "00000000000000001\r\n";
    for chunks in
        ["\r\n", "1\na", "1;x\ny\r\n", "1\r\nab", "1\r\na\n", "0x1", "1 1", "0\r\n\n", long_size]
    {
        assert_refused(&format!("{CHUNKED}{chunks}"), 400, "chunked");
    }
    assert_refused(&format!("{CHUNKED}1;{}", "x".repeat(HEAD_MAX_BYTES)), 431, "extensions");
}

#[test]
fn head_limits_are_exact() {
    let target = format!("/{}", "a".repeat(REQUEST_TARGET_MAX_BYTES - 1));
    assert_heard(&get(&target), &format!("GET h {target} - "));
    assert_refused(&get(&format!("{target}a")), 414, "8 KiB");
    assert_refused(&get(&target.repeat(10)), 414, "8 KiB");

    let padding = format!("A: {}", "b".repeat(HEAD_MAX_BYTES - with_headers("A: ").len()));
    assert_heard(&with_headers(&padding), "POST h /a - ");
    assert_refused(&with_headers(&format!("{padding}b")), 431, "32 KiB");

    assert_heard(&with_headers(&["A: b"; HEADERS_MAX - 1].join("\r\n")), "POST h /a - ");
    assert_refused(&with_headers(&["A: b"; HEADERS_MAX].join("\r\n")), 431, "100 headers");
}

#[test]
fn body_limits_are_exact_and_set_by_the_service() {
    let body = "b".repeat(BODY_MAX_BYTES);
    assert_heard(&(post("/a", body.len()) + &body), &format!("POST h /a - {body}"));
    assert_refused(&post("/a", body.len() + 1), 413, "body");
    assert_heard(
        &format!("{}{body}b", post("/batch", body.len() + 1)),
        &format!("POST h /batch - {body}b"),
    );
    assert_refused(&post("/batch", BATCH_MAX_BYTES + 1), 413, "body");
    assert_refused(&with_headers("Content-Length: 18446744073709551617"), 413, "body");

    let full = format!("{CHUNKED}{:x}\r\n{body}\r\n", body.len());
    assert_heard(&format!("{full}0\r\n\r\n"), &format!("POST h /a - {body}"));
    assert_refused(&format!("{full}1\r\n"), 413, "body");
}

#[test]
fn continue_is_sent_only_for_a_body_that_will_be_taken() {
    let expecting =
        |length| with_headers(&format!("Expect: 100-Continue\r\nContent-Length: {length}"));
    assert_eq!(exchange(&expecting(1)).0, "HTTP/1.1 100 Continue\r\n\r\n");
    assert_refused(&expecting(BODY_MAX_BYTES + 1), 413, "body");
    assert_refused(&with_headers("Expect: more"), 417, "Expect");
    assert_eq!(exchange(&expecting(1).replace("1.1", "1.0")).0, "");
}

#[test]
fn connections_persist_as_version_and_header_say() {
    for (version, option, answer, closes) in [
        ("1.1", "x", None, false),
        ("1.1", "TE, Close", Some("close"), true),
        ("1.0", "x", Some("close"), true),
        ("1.0", "Keep-Alive", Some("keep-alive"), false),
    ] {
        let request = format!("GET / HTTP/{version}\r\nHost: h\r\nConnection: {option}\r\n\r\n");
        let (output, closed) = exchange(&request.repeat(2));
        let replies = parse_replies(output.as_bytes());
        assert_eq!(replies[0].header("connection"), answer, "{request}");
        assert_eq!((replies.len(), closed), (if closes { 1 } else { 2 }, closes), "{request}");
    }
}

#[test]
fn head_gets_the_headers_of_get_and_no_body() {
    let head = |target| exchange(&get(target).replace("GET", "HEAD")).0;
    assert_eq!(
        head("/large"),
        "HTTP/1.1 200 OK\r\nDate: Tue, 14 Nov 2023 22:13:20 GMT\r\n\
         Content-Type: text/plain\r\nContent-Length: 100000\r\n\r\n"
    );
    for target in ["/later", "/stream", "refused"] {
        let output = head(target);
        assert_eq!(output.find("\r\n\r\n"), Some(output.len() - 4), "{output}");
    }
}

#[test]
fn an_old_client_gets_a_stream_without_chunks() {
    let (output, closed) = exchange("GET /stream HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert!(
        output.ends_with("close\r\nContent-Type: text/plain\r\n\r\nGET  /stream - "),
        "{output}"
    );
    assert!(closed);
}

#[test]
fn deferred_replies_keep_their_place_in_a_pipeline() {
    let targets = ["/a", "/later", "/b", "/stream", "/later", "/c"];
    let (output, _) = exchange(&targets.map(get).concat());
    let texts: Vec<_> = parse_replies(output.as_bytes()).iter().map(|reply| reply.text()).collect();
    assert_eq!(texts, targets.map(|target| format!("GET h {target} - ")));
}

#[test]
fn a_dropped_responder_answers_503_and_a_header_cannot_be_split() {
    let mut rig = Rig::default();
    let id = rig.connect();
    rig.send(id, get("/later").repeat(2));
    drop(rig.jobs.recv());
    rig.settle();
    let forged = Response::new(204).with_header("Location", "a\r\nSet-Cookie: b");
    rig.jobs.recv().unwrap().responder.send(forged);
    rig.settle();
    let replies = parse_replies(&rig.clients[&id].received);
    assert_eq!((replies[0].status, replies[0].header("retry-after")), (503, Some("1")));
    assert_eq!(replies[1].location(), Some("a%0D%0ASet-Cookie: b"));
    assert_eq!(replies[1].header("content-length"), None);
}

#[test]
fn a_late_answer_does_not_reach_the_next_user_of_a_connections_number() {
    let mut rig = Rig::default();
    let id = rig.connect();
    rig.send(id, get("/later?first"));
    rig.engine.failed(id);
    rig.settle();
    rig.engine.release(id);
    assert_eq!(rig.connect(), id);
    rig.send(id, get("/later?second"));
    rig.answer_jobs();
    let [reply] = &parse_replies(&rig.clients[&id].received)[..] else { panic!("not one reply") };
    assert_eq!(reply.text(), "GET h /later second ");
}

#[test]
fn headers_are_found_by_name_in_a_request_and_in_its_copy() {
    let text = with_headers(
        "X-A: 1\r\nX-AB: 2\r\nx-a:\t3 \r\nUser-Agent: u\r\nSec-Purpose: prefetch;prerender",
    );
    let request = parse_head(text.as_bytes()).unwrap().unwrap().request;
    let copy = request.to_owned();
    for request in [request, copy.as_request()] {
        assert_eq!(request.headers("x-a").collect::<Vec<_>>(), [b"1", b"3"]);
        assert_eq!(request.header("x"), None);
        let listed = request.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("x-a"));
        assert_eq!(listed.map(|(_, value)| value).collect::<Vec<_>>(), [b"1", b"3"]);
        assert_eq!(
            (request.user_agent, request.referer, request.prefetch),
            (&b"u"[..], &b""[..], true)
        );
    }
}

#[test]
fn a_copy_keeps_every_header_that_the_parser_accepts() {
    for byte in 0..=u8::MAX {
        for line in [[b'a', byte, b':', b'v', b'v'], [b'a', b':', b'v', byte, b'v']] {
            let text = [b"GET /a:b HTTP/1.0\r\n", &line[..], b"\r\n\r\n"].concat();
            if let Ok(Some(head)) = parse_head(&text) {
                // This is how a copy's headers go on to a peer.
                let copy = head.request.to_owned();
                let passed = (copy.headers.as_headers().iter())
                    .fold(http::Request::builder(), |to, (name, value)| to.header(name, value));
                assert_eq!(passed.body(()).unwrap().headers().len(), 1, "{line:?}");
            }
        }
    }
}

#[test]
fn a_responder_can_be_written_to_as_a_reply() {
    let mut rig = Rig::default();
    let id = rig.connect();
    rig.send(id, get("/later"));
    let head = rig.jobs.recv().unwrap().responder.status(301).no_store();
    let handled = head.header("Location", "a\nb").body("text/plain", b"moved");
    rig.settle();
    let reply = &parse_replies(&rig.clients[&id].received)[0];
    assert_eq!((handled.status(), reply.status), (Some(301), 301));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    assert_eq!(reply.location(), Some("a%0Ab"));
    assert_eq!(reply.text(), "moved");
}
