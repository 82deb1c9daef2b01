//! Each driver on real sockets, with the echoing service.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use shorthop::http::Response;
use shorthop::http::TlsConfig;
use shorthop::server::{Io, Listener, WorkerPlan, WorkerSockets, Workers};

use super::rig::{Echo, Job, LARGE_REPLY_BYTES};
use super::{get, post};
use crate::support::{Connection, TIMEOUT, skip, wait_until};

/// One worker on a loopback port. The test keeps the listener open, as systemd would.
pub struct Stage {
    pub address: SocketAddr,
    pub jobs: mpsc::Receiver<Job>,
    workers: Option<Workers>,
    listener: TcpListener,
    io: Io,
}

impl Stage {
    fn on(listener: TcpListener, io: Io, tls: Option<TlsConfig>) -> std::io::Result<Self> {
        let (sender, jobs) = mpsc::channel();
        let listeners =
            vec![Listener { socket: listener.try_clone()?, tls, admin: false, http3_port: None }];
        let sockets = WorkerSockets { listeners, quic: None };
        let plan =
            WorkerPlan { core: None, sockets, access_log: None, service: move || Echo(sender) };
        let workers = Some(Workers::start(io, vec![plan])?);
        Ok(Self { address: listener.local_addr()?, jobs, workers, listener, io })
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.address).unwrap()
    }

    pub fn next_job(&self) -> Job {
        self.jobs.recv_timeout(TIMEOUT).unwrap()
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some(workers) = self.workers.take() {
            workers.drain(Duration::ZERO);
        }
    }
}

/// Runs `test` on all three drivers at once.
pub fn on_each_driver_with(tls: Option<TlsConfig>, test: impl Fn(Stage) + Sync) {
    thread::scope(|scope| {
        for io in [Io::Uring, Io::Monoio, Io::Epoll] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            rustix::net::listen(&listener, 4096).unwrap();
            match Stage::on(listener, io, tls.clone()) {
                Ok(stage) => {
                    let named = thread::Builder::new().name(format!("{io:?}"));
                    named.spawn_scoped(scope, || test(stage)).unwrap();
                }
                Err(error) if io != Io::Epoll => skip(&error.to_string()),
                Err(error) => panic!("{error}"),
            }
        }
    });
}

fn on_each_driver(test: impl Fn(Stage) + Sync) {
    on_each_driver_with(None, test);
}

fn ask(connection: &mut Connection, target: &str) -> String {
    connection.write(get(target)).unwrap();
    connection.read_reply().unwrap().expect(200).text()
}

#[test]
fn a_connection_is_kept_alive_and_knows_its_peer() {
    on_each_driver(|stage| {
        let mut connection = stage.connect();
        for _ in 0..4 {
            assert_eq!(ask(&mut connection, "/peer"), "127.0.0.1 tls=false");
        }
        connection.write("GET / HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n").unwrap();
        connection.read_reply().unwrap().expect(200);
        assert!(connection.is_closed());
    });
}

#[test]
fn a_long_pipeline_is_answered_in_order_after_a_half_close() {
    on_each_driver(|stage| {
        let target = |n| format!("{}?{n}", if n % 500 == 7 { "/later" } else { "/a" });
        let mut connection = stage.connect();
        ask(&mut connection, "/");
        let mut writer = connection.stream().try_clone().unwrap();
        let writing = thread::spawn(move || {
            writer.write_all((0..3000).map(|n| get(&target(n))).collect::<String>().as_bytes())?;
            writer.shutdown(Shutdown::Write)
        });
        for n in 0..3000 {
            if n % 500 == 7 {
                stage.next_job().answer();
            }
            let heard = format!("GET h {} ", target(n).replace('?', " "));
            assert_eq!(connection.read_reply().unwrap().text(), heard);
        }
        assert!(connection.is_closed());
        writing.join().unwrap().unwrap();
    });
}

#[test]
fn a_request_is_abandoned_once_its_client_has_closed() {
    on_each_driver(|stage| {
        // With that much behind the request, the server has stopped reading before the close.
        for behind in [String::new(), get("/").repeat(1500)] {
            let mut connection = stage.connect();
            connection.write(get("/later") + &behind).unwrap();
            let job = stage.next_job();
            let abandoned = job.responder.abandoned();
            assert!(!abandoned.is_set());
            drop(connection);
            wait_until("the close to be noticed", || abandoned.is_set());
        }
    });
}

#[test]
fn the_body_of_a_stream_is_abandoned_if_only_its_head_was_asked_for() {
    on_each_driver(|stage| {
        let mut connection = stage.connect();
        connection.write(get("/stream").replace("GET", "HEAD")).unwrap();
        let responder = stage.next_job().responder;
        let abandoned = responder.abandoned();
        let _body = responder.stream(Response::new(200));
        wait_until("the body to be abandoned", || abandoned.is_set());
    });
}

#[test]
fn a_client_that_half_closes_is_probed_and_still_gets_its_answer() {
    on_each_driver(|stage| {
        let mut connection = stage.connect();
        connection.write(get("/later")).unwrap();
        connection.stream().shutdown(Shutdown::Write).unwrap();
        let job = stage.next_job();
        let abandoned = job.responder.abandoned();
        wait_until("three probes", || connection.stream().peek(&mut [0; 3]).unwrap() == 3);
        job.answer();
        assert_eq!(connection.read_reply().unwrap().expect(200).text(), "GET h /later - ");
        assert!(connection.is_closed() && !abandoned.is_set());
    });
}

#[test]
fn large_bodies_pass_unchanged_in_both_directions() {
    on_each_driver(|stage| {
        let body: Vec<u8> = (0..251).collect::<Vec<_>>().repeat(32 * 1024);
        let mut connection = stage.connect();
        connection.write([post("/batch", body.len()).as_bytes(), &body].concat()).unwrap();
        assert!(connection.read_reply().unwrap().body == [b"POST h /batch - ", &body[..]].concat());

        connection.write(get("/stream")).unwrap();
        let response = Response::new(200).with_body("text/plain", body.clone());
        let job = Job { response, ..stage.next_job() };
        thread::spawn(|| job.answer());
        assert!(connection.read_reply().unwrap().body == body);
        ask(&mut connection, "/");
    });
}

#[test]
fn a_refusal_reaches_a_client_that_writes_everything_before_reading() {
    on_each_driver(|stage| {
        let mut connection = stage.connect();
        connection.write([post("/a", 8 << 20).into_bytes(), vec![b'b'; 8 << 20]].concat()).unwrap();
        connection.read_reply().unwrap().expect(413);
        assert!(connection.is_closed());
    });
}

#[test]
fn an_aborted_stream_is_an_error_even_without_chunks() {
    on_each_driver(|stage| {
        let mut connection = stage.connect();
        connection.write("GET /stream HTTP/1.0\r\n\r\n").unwrap();
        let writer = stage.next_job().responder.stream(Response::new(200));
        connection.read_head().unwrap();
        drop(writer);
        let error = connection.stream().read_to_end(&mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_client_that_never_reads_is_held_back_and_starves_no_one() {
    on_each_driver(|stage| {
        let mut deaf = stage.connect();
        ask(&mut deaf, "/");
        deaf.stream().set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        let requests = get("/large").repeat(100);
        let was_stopped = (0..20_000).any(|_| deaf.write(&requests).is_err());
        assert!(was_stopped, "the server went on reading");
        ask(&mut stage.connect(), "/");
        for _ in 0..200 {
            assert_eq!(deaf.read_reply().unwrap().body.len(), LARGE_REPLY_BYTES);
        }
    });
}

#[test]
fn small_replies_that_meet_a_full_socket_arrive_whole() {
    on_each_driver(|stage| {
        let mut slow = stage.connect();
        let target = |n| format!("/{n:07000}");
        let mut writer = slow.stream().try_clone().unwrap();
        rustix::net::sockopt::set_socket_send_buffer_size(&writer, 16 * 1024).unwrap();
        writer.set_write_timeout(Some(Duration::from_millis(300))).unwrap();
        writer.set_nodelay(true).unwrap();
        // A request on another connection between each two gives each a round, and a send, of its own.
        let mut other = stage.connect();
        let sent = (0..10_000).take_while(|&n| {
            ask(&mut other, "/");
            writer.write_all(get(&target(n)).as_bytes()).is_ok()
        });
        for n in 0..sent.count() {
            assert!(slow.read_reply().unwrap().text() == format!("GET h {} - ", target(n)), "{n}");
        }
    });
}

#[test]
fn workers_show_progress_while_idle_and_none_once_ended() {
    on_each_driver(|stage| {
        let mut watch = stage.workers.as_ref().unwrap().watch();
        for _ in 0..3 {
            wait_until("a tick", || watch.all_progressed());
        }
        drop(stage);
        watch.all_progressed();
        assert!(!watch.all_progressed());
    });
}

#[test]
fn draining_finishes_open_requests() {
    on_each_driver(|mut stage| {
        let (mut idle, mut working) = (stage.connect(), stage.connect());
        ask(&mut idle, "/");
        working.write(get("/later")).unwrap();
        let job = stage.next_job();
        let workers = stage.workers.take().unwrap();
        let draining = thread::spawn(|| workers.drain(TIMEOUT));
        assert!(idle.is_closed());
        job.answer();
        assert_eq!(working.read_reply().unwrap().expect(200).header("connection"), Some("close"));
        draining.join().unwrap();
    });
}

#[test]
fn no_connection_is_lost_when_a_listener_passes_from_worker_to_worker() {
    on_each_driver(|mut stage| {
        let (address, served, done) = (stage.address, AtomicUsize::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            let clients = [(); 2].map(|()| {
                scope.spawn(|| {
                    while !done.load(Ordering::Relaxed) {
                        ask(&mut Connection::open(address).unwrap(), "/");
                        served.fetch_add(1, Ordering::Relaxed);
                    }
                })
            });
            for _ in 0..5 {
                stage.workers.take().unwrap().drain(TIMEOUT);
                let mut waiting = TcpStream::connect(address).unwrap();
                waiting.write_all(get("/").as_bytes()).unwrap();
                stage = Stage::on(stage.listener.try_clone().unwrap(), stage.io, None).unwrap();
                Connection::over(waiting).read_reply().unwrap().expect(200);
                let enough = served.load(Ordering::Relaxed) + 20;
                let has_failed = || clients.iter().any(|client| client.is_finished());
                wait_until("requests", || served.load(Ordering::Relaxed) > enough || has_failed());
            }
            done.store(true, Ordering::Relaxed);
        });
    });
}
