//! Starting and stopping.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde_json::json;
use shorthop::app::server_info::ServerInfo;

use super::{TARGET, make_poster, poster_clicks};
use crate::support::*;

#[test]
fn the_banner_has_a_curl_line_that_works_and_never_the_key() {
    let mut server = Server::start();
    let logs = server.logs();
    assert!(logs.contains("0 links") && logs.contains(&format!("{}/-/console", server.url())));
    if find_program("curl").is_none() {
        return skip("curl is not installed");
    }
    let curl = logs.lines().find_map(|line| line.trim().strip_prefix("Try:")).unwrap();
    let made = run(Command::new("sh").args(["-c", curl]).env("no_proxy", "*")).expect(0).json();
    assert_eq!(made["url"], "https://example.com/");
    server.restart();
    assert!(server.logs().contains("1 link at"));
    assert!(!server.logs().contains(&server.key));
}

#[test]
fn port_zero_gets_one_port_for_all_workers() {
    let mut server =
        Server::builder().args(&["--listen", "127.0.0.1:0", "--workers", "3"]).prepare();
    server.spawn();
    let running = wait_for("server.json", || fs::read(server.data().join("server.json")).ok());
    let running: ServerInfo = serde_json::from_slice(&running).unwrap();
    assert_eq!(running.base_url, format!("http://{}", running.listen[0]));
    for _ in 0..30 {
        Request::new(running.listen[0], "GET", "/-/ready").send().expect(200);
    }
    server.stop();
    assert!(!server.data().join("server.json").exists());
}

#[test]
fn a_second_server_shares_neither_the_port_nor_the_folder() {
    let first = Server::start();
    let refused = |flag, value: &str| {
        let second = Server::builder().args(&[flag, value]).prepare();
        run(&mut second.serve_command()).expect(1).stderr
    };
    let address = first.address.to_string();
    assert!(refused("--listen", &address).contains(&format!("{address}: address already in use")));
    let data = first.data().display().to_string();
    assert!(refused("--data", &data).contains(&data));
    assert!(first.data().join("server.json").exists());
    first.get("/-/ready").expect(200);
}

#[test]
fn a_stop_finishes_an_open_request_and_keeps_every_click() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = Server::start();
        make_poster(&server);
        server.get("/poster").expect(302);
        let create = server.admin("POST", "/api/v1/links").header("Expect", "100-continue");
        let bytes = create.json(&json!({"url": TARGET, "alias": "late"})).to_bytes();
        let (most, last) = bytes.split_at(bytes.len() - 1);
        let head = most.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4;
        let mut open = server.connect();
        open.write(&most[..head]).unwrap();
        open.read_reply().unwrap().expect(100);
        open.write(&most[head..]).unwrap();

        server.signal(signal);
        wait_until("the port to close", || TcpStream::connect(server.address).is_err());
        open.write(last).unwrap();
        open.read_reply().unwrap().expect(201);
        drop(open);
        assert!(server.wait().success());

        server.launch();
        server.get("/late").expect(302);
        assert_eq!(poster_clicks(&server), 1);
    }
}

#[test]
fn each_worker_is_pinned_to_one_core() {
    let server = Server::with(&["--workers", "2"]);
    server.wait_for_log(" ready ");
    let read = |task: fs::DirEntry| fs::read_to_string(task.path().join("status")).ok();
    let tasks = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap().flatten();
    let workers: Vec<_> =
        tasks.filter_map(read).filter(|task| task.starts_with("Name:\tworker")).collect();
    assert_eq!(workers.len(), 2);
    for worker in workers {
        let cores = worker.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t"));
        assert!(cores.unwrap().parse::<u32>().is_ok(), "{cores:?}");
    }
}
