//! An engine and its clients, joined without sockets.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::rc::Rc;
use std::time::{Duration, Instant};

use shorthop::http::{Datagram, DatagramSockets, TlsConfig, TlsSession};
use shorthop::server::certificates::Certificates;

use super::raw_h2::RawH2;
use super::raw_h3::RawH3;
use crate::http::rig::Rig;
use crate::support::multiplexed::{Connector, Version};
use crate::support::versions::{connector, write_certificate};

/// Timers that are nearer than this, as for pacing and acknowledgements, fire while the net settles.
const SOON: Duration = Duration::from_millis(30);

/// What a client has seen of one stream.
#[derive(Clone, Debug, Default)]
pub struct Heard {
    pub heads: usize,
    pub body: Vec<u8>,
    pub has_ended: bool,
    pub reset: Option<u64>,
}

/// What a client has seen of its connection.
#[derive(Debug, Default)]
pub struct Seen {
    pub streams: HashMap<u64, Heard>,
    pub was_told_to_go: bool,
    /// The code with which the server has closed it.
    pub closed: Option<u64>,
    /// It takes no more of any body.
    pub stopped_reading: bool,
}

pub enum Raw {
    H2(Box<RawH2>),
    H3(Box<RawH3>),
}

#[derive(Default)]
struct Sockets {
    now: Cell<Option<Instant>>,
    wake_at: Cell<Option<Instant>>,
    sent: RefCell<Vec<(SocketAddr, Vec<u8>)>>,
}

impl DatagramSockets for Sockets {
    fn now(&self) -> Instant {
        self.now.get().unwrap()
    }

    fn wake_at(&self, deadline: Instant) {
        self.wake_at.set(Some(deadline));
    }

    fn port(&self, _: usize) -> Option<NonZeroU16> {
        NonZeroU16::new(443)
    }

    fn segments_max(&self, _: usize) -> usize {
        1
    }

    fn send(&self, _: usize, transmit: &quinn_proto::Transmit, bytes: &[u8]) {
        self.sent.borrow_mut().push((transmit.destination, bytes.to_vec()));
    }
}

pub struct Net {
    pub rig: Rig,
    pub connector: Connector,
    pub clients: Vec<Raw>,
    tls: TlsConfig,
    sockets: Rc<Sockets>,
}

impl Net {
    pub fn new(version: Version) -> Self {
        let sockets = Rc::new(Sockets { now: Some(Instant::now()).into(), ..Sockets::default() });
        let mut connector = connector(version);
        connector.tls.enable_early_data = true;
        let (rig, tls) = start_server(&sockets);
        Self { rig, connector, clients: Vec::new(), tls, sockets }
    }

    /// Replaces the server by one that has only its secret.
    pub fn crash(&mut self) {
        (self.rig, self.tls) = start_server(&self.sockets);
    }

    pub fn is_http2(&self) -> bool {
        self.connector.version == Version::Http2
    }

    /// Adds a client that has sent nothing yet.
    pub fn add_client(&mut self, address: [u8; 4]) -> usize {
        let raw = if self.is_http2() {
            let id = self.rig.connect_from(address, Some(TlsSession::new(&self.tls).unwrap()));
            Raw::H2(Box::new(RawH2::new(id, &self.connector)))
        } else {
            let address = SocketAddr::new(IpAddr::from(address), 1024 + self.clients.len() as u16);
            Raw::H3(Box::new(RawH3::new(address, &self.connector, self.sockets.now())))
        };
        self.clients.push(raw);
        self.clients.len() - 1
    }

    pub fn connect(&mut self, address: [u8; 4]) -> usize {
        let client = self.add_client(address);
        self.settle();
        client
    }

    pub fn h2(&mut self, client: usize) -> &mut RawH2 {
        let Raw::H2(raw) = &mut self.clients[client] else { panic!("not HTTP/2") };
        raw
    }

    pub fn h3(&mut self, client: usize) -> &mut RawH3 {
        let Raw::H3(raw) = &mut self.clients[client] else { panic!("not HTTP/3") };
        raw
    }

    pub fn seen(&mut self, client: usize) -> &mut Seen {
        match &mut self.clients[client] {
            Raw::H2(raw) => &mut raw.seen,
            Raw::H3(raw) => &mut raw.seen,
        }
    }

    pub fn heard(&mut self, client: usize, stream: u64) -> Heard {
        self.seen(client).streams.get(&stream).cloned().unwrap_or_default()
    }

    /// The body of a reply that must be complete.
    #[track_caller]
    pub fn text(&mut self, client: usize, stream: u64) -> String {
        let heard = self.heard(client, stream);
        assert!(
            heard.has_ended,
            "{:?} with {} bytes, {:?}",
            heard.reset,
            heard.body.len(),
            self.seen(client).closed
        );
        String::from_utf8(heard.body).unwrap()
    }

    /// Queues a head, and returns its stream.
    pub fn open(
        &mut self,
        client: usize,
        line: &str,
        headers: &[(&str, &str)],
        is_last: bool,
    ) -> u64 {
        let (method, path) = line.split_once(' ').unwrap();
        let first =
            [(":method", method), (":scheme", "https"), (":authority", "h"), (":path", path)];
        let fields = [&first, headers].concat();
        match &mut self.clients[client] {
            Raw::H2(raw) => raw.open(&fields, is_last),
            Raw::H3(raw) => raw.open(&fields, is_last),
        }
    }

    pub fn data(&mut self, client: usize, stream: u64, bytes: &[u8], is_last: bool) {
        match &mut self.clients[client] {
            Raw::H2(raw) => raw.data(stream, bytes, is_last),
            Raw::H3(raw) => raw.data(stream, bytes, is_last),
        }
    }

    pub fn cancel(&mut self, client: usize, stream: u64) {
        match &mut self.clients[client] {
            Raw::H2(raw) => raw.cancel(stream),
            Raw::H3(raw) => raw.cancel(stream),
        }
    }

    /// Sends a request without a body, and returns its stream.
    pub fn request(&mut self, client: usize, line: &str) -> u64 {
        let stream = self.open(client, line, &[], true);
        self.settle();
        stream
    }

    #[track_caller]
    pub fn ask(&mut self, client: usize, line: &str) -> String {
        let stream = self.request(client, line);
        self.text(client, stream)
    }

    /// What a QUIC client would send now.
    pub fn flight(&mut self, client: usize) -> Vec<Vec<u8>> {
        let now = self.sockets.now();
        self.h3(client).transmit(now)
    }

    /// Gives the server datagrams in one round, and returns what it sends to anyone.
    pub fn reach_server(
        &mut self,
        remote: SocketAddr,
        flight: &[Vec<u8>],
    ) -> Vec<(SocketAddr, Vec<u8>)> {
        self.rig.next_round();
        for bytes in flight {
            self.rig.engine.receive_datagram(Datagram {
                socket: 0,
                remote,
                local_ip: None,
                ecn: None,
                bytes,
            });
        }
        self.rig.settle();
        self.sockets.sent.take()
    }

    pub fn reach_clients(&mut self, datagrams: Vec<(SocketAddr, Vec<u8>)>) {
        let now = self.sockets.now();
        for (address, bytes) in datagrams {
            self.h3(usize::from(address.port() - 1024)).receive(now, &bytes);
        }
    }

    /// One flight of a QUIC client, and the server's answer. Returns whether either sent anything.
    pub fn round_trip(&mut self, client: usize) -> bool {
        let (flight, address) = (self.flight(client), self.h3(client).address);
        let answer = self.reach_server(address, &flight);
        let has_moved = !flight.is_empty() || !answer.is_empty();
        self.reach_clients(answer);
        has_moved
    }

    /// Carries bytes both ways until all is quiet.
    pub fn settle(&mut self) {
        loop {
            let mut has_moved = false;
            for client in 0..self.clients.len() {
                has_moved |= match &mut self.clients[client] {
                    Raw::H2(raw) => raw.round_trip(&mut self.rig),
                    Raw::H3(_) => self.round_trip(client),
                };
            }
            let of_clients = self.clients.iter_mut().filter_map(|raw| match raw {
                Raw::H2(_) => None,
                Raw::H3(raw) => raw.timer(),
            });
            let (now, timer) =
                (self.sockets.now(), of_clients.chain(self.sockets.wake_at.take()).min());
            match timer.filter(|&timer| timer < now + SOON) {
                _ if has_moved => self.sockets.now.set(Some(now + Duration::from_micros(100))),
                Some(timer) => {
                    self.sockets.now.set(Some(timer.max(now + Duration::from_micros(100))))
                }
                None => return,
            }
        }
    }

    pub fn answer_jobs(&mut self) {
        self.rig.answer_jobs();
        self.settle();
    }

    /// Lets time pass for the server. Unless `are_clients_there`, they neither hear nor say anything.
    pub fn pass_secs(&mut self, secs: u64, are_clients_there: bool) {
        for _ in 0..secs * 4 {
            self.sockets.now.set(Some(self.sockets.now() + Duration::from_millis(250)));
            self.rig.tick();
            if are_clients_there {
                self.settle();
            }
            self.sockets.sent.take();
        }
    }

    pub fn wait_secs(&mut self, secs: u64) {
        self.pass_secs(secs, true);
    }
}

fn start_server(sockets: &Rc<Sockets>) -> (Rig, TlsConfig) {
    let folder = tempfile::tempdir().unwrap();
    let path = write_certificate(folder.path());
    let (certificates, mut rig) =
        (Certificates::open(vec![(path.clone(), path)]).unwrap(), Rig::default());
    rig.engine.enable_quic(&certificates.quic_config(&[7; 32]).unwrap(), sockets.clone());
    (rig, certificates.server_config(true).unwrap())
}

/// An integer of HPACK and QPACK, in the low `bits` of a first byte that starts as `flags`.
pub fn prefixed(flags: u8, bits: u32, value: usize) -> Vec<u8> {
    let max = (1 << bits) - 1;
    let Some(mut rest) = value.checked_sub(max) else { return vec![flags | value as u8] };
    let mut bytes = vec![flags | max as u8];
    while rest >= 128 {
        bytes.push(rest as u8 | 128);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}
