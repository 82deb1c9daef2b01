//! The real binary, on each driver.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use super::{get, post};
use crate::support::{Builder, Connection, Server, find_program, skip, wait_until};

const TARGET: &str = "https://example.com/landing";

/// Runs `test` on a server for each driver, with `/hop` leading to [`TARGET`].
fn on_each_driver(builder: impl Fn() -> Builder, test: impl Fn(&mut Server)) {
    for (io, logged) in [("uring", "io_uring"), ("monoio", "io_uring (monoio)"), ("epoll", "epoll")]
    {
        let mut server = builder().args(&["--io", io, "--analytics", "off"]).prepare();
        if let Err(refused) = server.try_launch() {
            assert!(refused.stderr.contains("cannot use io_uring"), "{}", refused.stderr);
            skip("io_uring is not allowed here");
            continue;
        }
        server.wait_for_log(logged);
        server.create(json!({"url": TARGET, "alias": "hop"}));
        test(&mut server);
    }
}

fn follow(connection: &mut Connection) {
    connection.write(get("/hop")).unwrap();
    assert_eq!(connection.read_reply().unwrap().location(), Some(TARGET));
}

/// The number that follows `label` in one of the server's files under `/proc`.
fn proc_figure(server: &Server, file: &str, label: &str) -> usize {
    let text = fs::read_to_string(format!("/proc/{}/{file}", server.pid())).unwrap();
    let (_, rest) = text.split_once(label).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

fn metric(server: &Server, series: &str) -> f64 {
    let text = server.admin("GET", "/-/metrics").send().expect(200).text();
    let line = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    line.unwrap().parse().unwrap()
}

#[test]
fn every_driver_serves_and_counts_with_one_worker_and_with_several() {
    for workers in ["1", "3"] {
        on_each_driver(
            || Server::builder().args(&["--workers", workers]),
            |server| {
                let pipeline = get("/hop") + &get("/none") + &get("/api/v1/links") + &get("/hop");
                for _ in 0..12 {
                    let mut connection = server.connect();
                    for piece in pipeline.as_bytes().chunks(7) {
                        connection.write(piece).unwrap();
                    }
                    let statuses = [(); 4].map(|()| connection.read_reply().unwrap().status);
                    assert_eq!(statuses, [302, 404, 401, 302]);
                    connection.write(get("/hop").replace("GET", "HEAD")).unwrap();
                    assert_eq!(connection.read_head().unwrap().location(), Some(TARGET));
                    connection.write(post("/api/v1/links", 1 << 20)).unwrap();
                    connection.read_reply().unwrap().expect(413);
                    assert!(connection.is_closed());
                }
                server.restart();
                assert_eq!(server.admin("GET", "/api/v1/links/hop").send().json()["clicks"], 24);
            },
        );
    }
}

#[test]
fn an_idle_connection_takes_under_8_kib() {
    const CONNECTIONS: usize = 3000;
    let maximum = getrlimit(Resource::Nofile).maximum;
    if maximum.is_some_and(|files| files < 2 * CONNECTIONS as u64) {
        return skip("the limit on open files is too low");
    }
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    on_each_driver(Server::builder, |server| {
        let open_one = |_| {
            let mut connection = server.connect();
            follow(&mut connection);
            connection
        };
        // The buffers that all connections share are touched first.
        (0..600).map(open_one).for_each(drop);
        let before_kib = proc_figure(server, "status", "RssAnon:");
        let mut idle: Vec<_> = (0..CONNECTIONS).map(open_one).collect();
        let grown_kib = proc_figure(server, "status", "RssAnon:").saturating_sub(before_kib);
        println!("{:?}: {} bytes each", server.settings.args, grown_kib * 1024 / CONNECTIONS);
        assert!(grown_kib <= 8 * CONNECTIONS, "{grown_kib} KiB");
        // All of them wake together, which is more than the ring has buffers for.
        idle.iter_mut().for_each(|connection| connection.write(get("/hop")).unwrap());
        idle.iter_mut().for_each(|connection| drop(connection.read_reply().unwrap().expect(302)));
    });
}

#[test]
fn out_of_descriptors_the_server_sheds_idle_clients_without_spinning() {
    if find_program("prlimit").is_none() {
        return skip("prlimit is not installed");
    }
    on_each_driver(
        || Server::builder().wrapper(&["prlimit", "--nofile=128:128"]),
        |server| {
            let cpu_secs = metric(server, "shorthop_cpu_seconds_total");
            let crowd: Vec<_> = (0..150).map(|_| server.connect()).collect();
            // This waits in the queue until two batches of the crowd have had their second each.
            follow(&mut server.connect());
            server.create(json!({"url": TARGET}));
            server.wait_for_log("out of descriptors");
            drop(crowd);
            wait_until("the crowd to leave", || metric(server, "shorthop_connections") < 5.0);
            assert!(
                metric(server, "shorthop_connections_shed_total{lacking=\"descriptors\"}") > 0.0
            );
            assert!(metric(server, "shorthop_cpu_seconds_total") - cpu_secs < 0.5);
        },
    );
}

#[test]
fn accepting_rests_and_recovers_when_the_system_refuses_a_descriptor() {
    on_each_driver(Server::builder, |server| {
        let pid = rustix::process::Pid::from_raw(server.pid() as i32);
        let maximum = Some(proc_figure(server, "limits", "Max open files") as u64);
        let limit =
            |current| rustix::process::prlimit(pid, Resource::Nofile, Rlimit { current, maximum });
        let cpu_secs = metric(server, "shorthop_cpu_seconds_total");
        limit(Some(3)).unwrap();
        let mut waiting = server.connect();
        waiting.write(get("/hop")).unwrap();
        // A multishot accept keeps the limit that it began with, and then succeeds all the same.
        waiting.stream().set_read_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        let _ = waiting.stream().peek(&mut [0]);
        waiting.stream().set_read_timeout(Some(crate::support::TIMEOUT)).unwrap();
        limit(maximum).unwrap();
        waiting.read_reply().unwrap().expect(302);
        assert!(metric(server, "shorthop_cpu_seconds_total") - cpu_secs < 0.5);
    });
}
