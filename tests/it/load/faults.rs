//! Servers that stall, hang up or talk nonsense, and command lines that are wrong.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::Duration;

use super::{count, load, report};
use crate::support::free_address;

const REDIRECT: &[u8] = b"HTTP/1.1 302 Found\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n";
const FLAGS: &str = "--expect-location /there -c 1";
const DRIVERS: [&str; 2] = ["--io auto", "--io epoll"];

/// A server that calls `answer` for each request, with the number of requests before it on that connection.
fn mock(answer: fn(&TcpStream, usize) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let heads =
                BufReader::new(&stream).lines().map_while(Result::ok).filter(String::is_empty);
            heads.enumerate().for_each(|(number, _)| drop(answer(&stream, number)));
        }
    });
    url
}

#[test]
fn an_open_loop_charges_a_stall_to_every_request_that_it_delayed() {
    let url = mock(|mut stream, number| {
        if number == 0 {
            std::thread::sleep(Duration::from_millis(500));
        }
        stream.write_all(REDIRECT)
    });
    let report = report(&url, &format!("{FLAGS} --rate 100"), 0);
    assert!(report["redirects"]["latency_us"]["p50"].as_f64().unwrap() > 250_000.0, "{report}");
}

#[test]
fn requests_behind_an_announced_close_are_sent_again() {
    let url = mock(|mut stream, _| {
        stream.write_all(b"HTTP/1.1 302 Found\r\nLocation: /there\r\nConnection: close\r\n\r\n")?;
        stream.shutdown(Shutdown::Write)
    });
    for io in DRIVERS {
        let report = report(&url, &format!("{FLAGS} {io} --pipeline 4"), 0);
        assert_eq!(count(&report, "/connections"), count(&report, "/redirects/count"));
    }
}

#[test]
fn a_hang_up_and_nonsense_are_failures() {
    let hangs_up = mock(|stream, _| stream.shutdown(Shutdown::Both));
    let babbles = mock(|mut stream, _| stream.write_all(b"220 ready\r\n"));
    for io in DRIVERS {
        let flags = format!("{FLAGS} {io} --rate 20");
        assert_eq!(count(&report(&hangs_up, &flags, 1), "/failures/connection/count"), 5);
        assert_eq!(count(&report(&babbles, &flags, 1), "/failures/malformed/count"), 5);
    }
}

#[test]
fn a_run_ends_although_the_server_never_answers() {
    let url = mock(|_, _| Ok(()));
    for io in DRIVERS {
        let ran =
            load(&format!("run {url} {FLAGS} {io} --rate 50 -d 100ms --timeout 100ms --json"));
        let report = ran.expect(1).json();
        assert_eq!(count(&report, "/failures/timeout/count"), 1);
        assert_eq!(count(&report, "/failures/unsent/count"), 4);
    }
}

#[test]
fn wrong_usage_names_its_cause() {
    let url = format!("http://{}", free_address());
    for (words, exit_code, cause) in [
        ("run".into(), 2, "<URL>"),
        ("run localhost:80".into(), 2, "http://"),
        (format!("run {url} -d 10"), 2, "unit"),
        (format!("run {url} -d 25h"), 2, "24h"),
        (format!("run {url} --creates 2"), 2, "from 0 to 1"),
        (format!("run {url} --reconnect -p 2"), 2, "--pipeline"),
        (format!("run {url} -c 1 -t 2"), 1, "--threads"),
        (format!("run {url}"), 1, "cannot connect"),
        (format!("fill {url}"), 1, "--key"),
    ] {
        let stderr = load(&words).expect(exit_code).stderr;
        assert!(stderr.contains(cause), "{words}: {stderr}");
    }
}
