//! The server's half of systemd's protocols, against a stand-in manager.
//! `systemd/check-package.sh` runs the real one.

#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, kill_process};

use super::{TARGET, make_poster, poster_clicks};
use crate::support::multiplexed::Version;
use crate::support::*;

/// Starts the server as systemd does, reads its notifications and keeps its descriptors.
struct Manager {
    server: Server,
    notifications: UnixDatagram,
    store: Vec<(String, OwnedFd)>,
    child: Option<Child>,
}

impl Manager {
    fn new() -> Self {
        let wrapper = ["sh", "-c", r#"LISTEN_PID=$$ exec "$@""#, "sh"];
        let server = Server::builder().plain_only().wrapper(&wrapper).prepare();
        let notifications = UnixDatagram::bind(server.path("notify")).unwrap();
        notifications.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self { server, notifications, store: Vec::new(), child: None }
    }

    fn start(&mut self, args: &[&str]) {
        self.server.settings.args = args.iter().map(|&arg| arg.into()).collect();
        let names: Vec<_> = self.store.iter().map(|(name, _)| name.as_str()).collect();
        let mut command = self.server.serve_command();
        command.env("NOTIFY_SOCKET", self.server.path("notify")).stdout(Stdio::null());
        command.stderr(std::fs::File::create(self.server.path("server.log")).unwrap());
        if !names.is_empty() {
            command
                .env("LISTEN_FDS", names.len().to_string())
                .env("LISTEN_FDNAMES", names.join(":"));
        }
        // Copies with high numbers, so that moving one into place overwrites no other.
        let copy =
            |(_, socket): &(_, OwnedFd)| rustix::io::fcntl_dupfd_cloexec(socket, 100).unwrap();
        let copies: Vec<_> = self.store.iter().map(copy).collect();
        let pass = move || {
            for (number, socket) in (3..).zip(&copies) {
                // SAFETY: this child is about to exec, so nothing in it uses the number any more.
                if unsafe { libc::dup2(socket.as_raw_fd(), number) } < 0 {
                    return Err(io::Error::last_os_error());
                }
            }
            Ok(())
        };
        // SAFETY: `pass` calls only dup2, which is safe between fork and exec.
        self.child = Some(unsafe { command.pre_exec(pass) }.spawn().unwrap());
        self.wait_for("READY=1");
        let key = std::fs::read_to_string(self.server.data().join("admin.key")).unwrap();
        self.server.key = key.trim().to_owned();
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    fn stop(&mut self) {
        self.signal(Signal::TERM);
        self.wait_for("STOPPING=1");
        assert!(self.child.take().unwrap().wait().unwrap().success());
    }

    fn wait_for(&mut self, state: &str) {
        while !self.receive().lines().any(|line| line == state) {}
    }

    fn receive(&mut self) -> String {
        let mut text = [0; 1024];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut text)];
        let received = recvmsg(&self.notifications, buffers, &mut control, RecvFlags::CMSG_CLOEXEC);
        let text = String::from_utf8_lossy(&text[..received.expect("no notification").bytes]);
        let name = text.lines().find_map(|line| line.strip_prefix("FDNAME=")).unwrap_or_default();
        if let Some(RecvAncillaryMessage::ScmRights(sockets)) = control.drain().next() {
            assert!(text.contains("FDSTORE=1"));
            self.store.extend(sockets.map(|socket| (name.to_owned(), socket)));
        } else if text.contains("FDSTOREREMOVE=1") {
            self.store.retain(|(kept, _)| kept != name);
        }
        text.into_owned()
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Ends the visitors however the test ends.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn restarts_refuse_no_connection_and_lose_no_click(io: &str) {
    let mut manager = Manager::new();
    manager.start(&["--io", io, "--workers", "2"]);
    make_poster(&manager.server);
    let visit = manager.server.request("GET", "/poster").header("Connection", "close");
    let (done, visits) = (AtomicBool::new(false), AtomicU64::new(0));
    let visitor = || {
        let _done = Done(&done);
        while !done.load(Relaxed) {
            assert_eq!(visit.send().location(), Some(TARGET));
            visits.fetch_add(1, Relaxed);
        }
    };
    let let_visits_pass = || {
        let enough = visits.load(Relaxed) + 200;
        wait_until("more visits", || visits.load(Relaxed) > enough || done.load(Relaxed));
    };
    std::thread::scope(|scope| {
        let _done = Done(&done);
        (0..4).for_each(|_| drop(scope.spawn(visitor)));
        // With fewer workers than before, a socket that nobody accepted from would hang a visitor.
        for (workers, sockets) in [("2", 2), ("3", 3), ("1", 3)] {
            let_visits_pass();
            manager.stop();
            manager.start(&["--io", io, "--workers", workers]);
            assert_eq!(manager.store.len(), sockets);
        }
        let_visits_pass();
    });
    manager.stop();
    manager.start(&[]);
    assert_eq!(poster_clicks(&manager.server), visits.load(Relaxed));
}

#[test]
fn restarts_under_load_refuse_no_connection_and_lose_no_click() {
    restarts_refuse_no_connection_and_lose_no_click("auto");
}

#[test]
fn restarts_on_epoll_refuse_no_connection_and_lose_no_click() {
    restarts_refuse_no_connection_and_lose_no_click("epoll");
}

#[test]
fn an_address_that_left_the_settings_is_closed() {
    let mut manager = Manager::new();
    manager.start(&[]);
    manager.stop();
    let moved = free_address();
    manager.start(&["--listen", &moved.to_string()]);
    Request::new(moved, "GET", "/-/ready").send().expect(200);
    assert_eq!(manager.store.len(), 1);
    wait_until("the old port to close", || TcpStream::connect(manager.server.address).is_err());
}

#[test]
fn a_socket_units_sockets_are_served_by_their_names() {
    let mut manager = Manager::new();
    let [public, admin] = ["http", "admin"].map(|name| {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        manager.store.push((name.to_owned(), socket.into()));
        address
    });
    manager.start(&["--workers", "2"]);
    Request::new(public, "GET", "/-/ready").send().expect(200);
    Request::new(public, "GET", "/-/metrics").send().expect(404);
    Request::new(admin, "GET", "/-/metrics").send().expect(200);
    manager.stop();
    assert_eq!(manager.store.len(), 4, "only the two sockets of --listen are stored");
}

#[test]
fn udp_sockets_are_kept_and_a_hello_sent_during_a_restart_is_answered() {
    let mut manager = Manager::new();
    manager.server.settings = manager.server.settings.clone().https();
    manager.start(&["--workers", "2"]);
    make_poster(&manager.server);
    manager.stop();
    assert_eq!(manager.store.len(), 6);

    // A client that sends its first flight once, and gets it to the server before that has started.
    let (client, connector) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), versions::connector(Version::Http3));
    let crypto = quinn::crypto::rustls::QuicClientConfig::try_from(connector.tls).unwrap();
    let (now, address) = (std::time::Instant::now(), manager.server.https.address());
    let mut endpoint = quinn_proto::Endpoint::new(Default::default(), None, false, None);
    let config = quinn_proto::ClientConfig::new(std::sync::Arc::new(crypto));
    let (mut quic, mut hello) =
        (endpoint.connect(now, config, address, versions::HOST).unwrap().1, Vec::new());
    let _ = quic.poll_transmit(now, 1, &mut hello).unwrap();
    client.send_to(&hello, address).unwrap();
    manager.start(&["--workers", "1"]);
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    client.recv(&mut hello).unwrap();
    manager.stop();
    assert_eq!(manager.store.len(), 6);
}

#[test]
fn a_socket_units_udp_socket_is_served() {
    let mut manager = Manager::new();
    manager.server.settings = manager.server.settings.clone().https();
    let address = manager.server.https.address();
    manager.store.push(("https".to_owned(), UdpSocket::bind(address).unwrap().into()));
    manager.start(&["--workers", "2"]);
    for _ in 0..8 {
        let client =
            versions::Multiplexed::open(&versions::connector(Version::Http3), address).unwrap();
        client.send(&manager.server.request("GET", "/-/ready")).unwrap().expect(200);
    }
    manager.stop();
}

#[test]
fn the_udp_port_takes_ipv4_if_a_socket_units_ipv6_socket_does() {
    let mut manager = Manager::new();
    let address = manager.server.https.address();
    // It is what IPv4 visitors of `[::]` reach, but on loopback alone.
    let mapped = SocketAddr::from((Ipv4Addr::LOCALHOST.to_ipv6_mapped(), address.port()));
    manager.store.push(("https".to_owned(), TcpListener::bind(mapped).unwrap().into()));
    let flags = manager.server.https.flags(manager.server.folder());
    let flags = flags.iter().map(String::as_str).filter(|it| !it.starts_with("--tls-listen"));
    manager.start(&Vec::from_iter(flags.chain(["--workers", "2"])));
    let client =
        versions::Multiplexed::open(&versions::connector(Version::Http3), address).unwrap();
    client.send(&manager.server.request("GET", "/-/ready")).unwrap().expect(200);
    drop(client);
    manager.stop();
}

#[test]
fn the_watchdog_is_fed_and_a_reload_is_announced() {
    let mut manager = Manager::new();
    manager.server.settings.env.push(("WATCHDOG_USEC".into(), "1000000".into()));
    manager.start(&["--workers", "2"]);
    manager.wait_for("WATCHDOG=1");
    manager.signal(Signal::HUP);
    manager.wait_for("RELOADING=1");
    manager.wait_for("READY=1");
    manager.wait_for("WATCHDOG=1");
    manager.stop();
}

#[test]
fn one_stuck_worker_starves_the_watchdog() {
    let mut manager = Manager::new();
    manager.server.settings.env.push(("WATCHDOG_USEC".into(), "400000".into()));
    manager.start(&["--workers", "2"]);
    let Some(frozen) = Frozen::thread(manager.child.as_ref().unwrap(), "worker-1") else {
        return skip("this system does not let a process trace its child");
    };
    // The server decides about the watchdog after each reload, so reloads mark its decisions.
    let mut fed_before_the_next_reload = || {
        manager.signal(Signal::HUP);
        let notices = std::iter::repeat_with(|| manager.receive());
        let notices: String = notices.take_while(|text| !text.contains("READY=1")).collect();
        notices.contains("WATCHDOG=1")
    };
    // Progress made before the freeze may still earn one more feed.
    fed_before_the_next_reload();
    fed_before_the_next_reload();
    // Long enough for the other worker to tick; a slow machine cannot make this fail.
    std::thread::sleep(std::time::Duration::from_millis(800));
    assert!(!fed_before_the_next_reload());
    drop(frozen);
    manager.wait_for("WATCHDOG=1");
}

/// One thread of our own child, held still as a debugger would hold it.
struct Frozen(libc::pid_t);

impl Frozen {
    fn thread(child: &Child, name: &str) -> Option<Self> {
        let mut tasks = std::fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().flatten();
        let named = |task: &std::fs::DirEntry| {
            std::fs::read_to_string(task.path().join("comm")).is_ok_and(|comm| comm.trim() == name)
        };
        let id: libc::pid_t = tasks.find(named).unwrap().file_name().to_str()?.parse().unwrap();
        // SAFETY: these requests read and write none of this process's memory.
        let held = unsafe {
            libc::ptrace(libc::PTRACE_SEIZE, id, 0_usize, 0_usize) == 0
                && libc::ptrace(libc::PTRACE_INTERRUPT, id, 0_usize, 0_usize) == 0
                && libc::waitpid(id, std::ptr::null_mut(), libc::__WALL) == id
        };
        held.then_some(Self(id))
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.0, 0_usize, 0_usize) };
    }
}
