//! An engine driven in memory under a virtual clock, with a service that says what it was asked.
//! The fuzz target uses it too.

use std::collections::HashMap;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock, mpsc};

use shorthop::http::{
    ClientId, Handled, ListenerKind, Mailbox, Peer, Reply, Request, Responder, Response, Service,
    TOO_EARLY,
};
use shorthop::http::{Engine, SocketAction, TlsSession};
use shorthop::limits::{BATCH_MAX_BYTES, BODY_MAX_BYTES};
use shorthop::sys::clock::Time;
use shorthop::sys::metrics::WorkerMetrics;

pub const LARGE_REPLY_BYTES: usize = 100_000;
/// The one peer that may send a PROXY header.
pub const BALANCER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 9);

/// Answers with the request's parts. `/later` and `/stream` are left to whoever holds the channel.
pub struct Echo(pub mpsc::Sender<Job>);

pub struct Job {
    pub responder: Responder,
    pub response: Response,
    pub streamed: bool,
}

impl Job {
    pub fn answer(self) {
        if !self.streamed {
            return self.responder.send(self.response);
        }
        let body = self.response.body.clone();
        let mut writer = self.responder.stream(self.response);
        // The client may have gone.
        let _ = writer.write_all(&body).and_then(|()| writer.finish());
    }
}

impl Service for Echo {
    fn may_send_proxy_header(&mut self, peer: &Peer) -> bool {
        peer.address() == BALANCER
    }

    fn client_id(&mut self, head: &Request<'_>, peer: &Peer) -> ClientId {
        let key = head.query.and_then(|query| query.strip_prefix("key=")?.parse().ok());
        key.map_or(peer.address().into(), ClientId::Key)
    }

    fn body_limit_bytes(&mut self, head: &Request<'_>, _: &Peer) -> usize {
        if head.path == "/batch" { BATCH_MAX_BYTES } else { BODY_MAX_BYTES }
    }

    /// Like the real service, it answers early only what has no effect. `/later` decides later.
    fn handle_early(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        match request.path {
            "/guarded" => reply.send(&Response::new(TOO_EARLY)),
            _ => self.handle(request, peer, reply),
        }
    }

    fn handle(&mut self, request: &Request<'_>, peer: &Peer, reply: impl Reply) -> Handled {
        let Request { method, host, path, query, body, .. } = *request;
        let summary = format!("{} {host} {path} {} ", method.as_str(), query.unwrap_or("-"));
        let text = match path {
            "/large" => vec![b'x'; LARGE_REPLY_BYTES],
            "/peer" => format!("{} tls={}", peer.address(), peer.is_tls()).into_bytes(),
            "/proof" => {
                format!("early={} validated={}", peer.is_early(), peer.is_validated()).into()
            }
            "/stream" => summary.into_bytes(),
            _ => [summary.as_bytes(), body].concat(),
        };
        let response = Response::new(200).with_body("text/plain", text);
        if !["/later", "/stream"].contains(&path) {
            return reply.send(&response);
        }
        let (responder, handled) = reply.defer();
        let _ = self.0.send(Job { responder, response, streamed: path == "/stream" });
        handled
    }
}

/// What a client has seen of its connection.
#[derive(Debug, Default)]
pub struct Client {
    pub received: Vec<u8>,
    pub action: Option<SocketAction>,
    pub stopped_reading: bool,
    unread: Option<Vec<u8>>,
}

impl Client {
    /// Whether the server has sent its FIN or reset.
    pub fn is_over(&self) -> bool {
        matches!(
            self.action,
            Some(SocketAction::Linger | SocketAction::Close | SocketAction::Reset)
        )
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.action, Some(SocketAction::Close | SocketAction::Reset))
    }
}

/// Connections are never released, so a number names one client for good.
pub struct Rig {
    pub engine: Engine<Echo>,
    pub jobs: mpsc::Receiver<Job>,
    pub clients: HashMap<usize, Client>,
    now: Time,
}

impl Default for Rig {
    fn default() -> Self {
        static METRICS: LazyLock<Arc<WorkerMetrics>> = LazyLock::new(WorkerMetrics::register);
        let (sender, jobs) = mpsc::channel();
        let mut engine = Engine::new(Echo(sender), Mailbox::new(|| ()), Arc::clone(&METRICS), None);
        let now = Time { unix_millis: 1_700_000_000_000, steady_millis: 0 };
        engine.begin_round(now);
        Self { engine, jobs, clients: HashMap::new(), now }
    }
}

impl Rig {
    pub fn connect(&mut self) -> usize {
        self.connect_from(Ipv4Addr::LOCALHOST, None)
    }

    pub fn connect_from(&mut self, address: impl Into<IpAddr>, tls: Option<TlsSession>) -> usize {
        let kind = ListenerKind { tls: tls.is_some(), ..ListenerKind::default() };
        let id = self.engine.open(Peer::new(address.into(), kind), tls.map(Box::new));
        self.clients.insert(id, Client::default());
        id
    }

    pub fn send(&mut self, id: usize, bytes: impl AsRef<[u8]>) {
        self.engine.receive([(id, bytes.as_ref())]);
        self.settle();
    }

    /// Carries out steps until there are none.
    pub fn settle(&mut self) {
        self.engine.deliver_deferred();
        while let Some(step) = self.engine.next_step() {
            let client = self.clients.get_mut(&step.connection).expect("a known connection");
            assert!(!client.is_closed(), "a step came after the close");
            assert!(step.output.is_none() || !client.is_over(), "output came after the FIN");
            assert!(step.output.is_none() || client.unread.is_none(), "two outputs at once");
            if !(client.is_over()
                && matches!(step.action, SocketAction::Read | SocketAction::Pause))
            {
                client.action = Some(step.action);
            }
            client.unread = client.unread.take().or(step.output);
            if !client.stopped_reading {
                self.read(step.connection);
            }
        }
    }

    pub fn stop_reading(&mut self, id: usize) {
        self.clients.get_mut(&id).expect("a known connection").stopped_reading = true;
    }

    /// Has the client take the output that waits for it.
    pub fn read(&mut self, id: usize) {
        let client = self.clients.get_mut(&id).expect("a known connection");
        if let Some(output) = client.unread.take() {
            client.received.extend_from_slice(&output);
            self.engine.sent(id, output);
        }
    }

    /// Answers deferred requests, and those behind them, until none is left.
    pub fn answer_jobs(&mut self) {
        while let Ok(job) = self.jobs.try_recv() {
            job.answer();
            self.settle();
        }
    }

    /// Starts another round at the same time.
    pub fn next_round(&mut self) {
        self.engine.begin_round(self.now);
    }

    /// Lets time pass, tick by tick.
    pub fn wait_secs(&mut self, secs: u64) {
        for _ in 0..secs * 4 {
            self.tick();
        }
    }

    pub fn tick(&mut self) {
        self.now.steady_millis += 250;
        self.next_round();
        self.engine.tick();
        self.settle();
    }
}

/// All that a client gets for `stream`, sent in pieces of these lengths (over and over) and then
/// ended, and whether the server had ended the connection by itself.
///
/// Up to `per_round` pieces arrive together, before deferred requests are answered.
pub fn replies(mut stream: &[u8], lengths: &[usize], per_round: usize) -> (Vec<u8>, bool) {
    let mut rig = Rig::default();
    let id = rig.connect();
    let mut lengths = lengths.iter().cycle();
    while !stream.is_empty() {
        let pieces = lengths.by_ref().take(per_round).map(|&length| {
            let piece;
            (piece, stream) = stream.split_at(length.min(stream.len()));
            (id, piece)
        });
        rig.engine.receive(pieces);
        rig.settle();
        rig.answer_jobs();
    }
    let was_over = rig.clients[&id].is_over();
    rig.engine.input_ended(id);
    rig.settle();
    assert!(rig.clients[&id].is_closed(), "the connection outlived its input");
    assert_eq!(rig.engine.held_bytes(), 0, "a closed connection holds memory");
    (rig.clients.remove(&id).expect("connected above").received, was_over)
}
