//! Floods of TLS handshakes: the work that they get in a round, and the memory that they hold.

use std::io::{Read, Write};
use std::net::{IpAddr, TcpStream};
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, RootCertStore};
use shorthop::http::{BUFFER_BUDGET_BYTES, HANDSHAKES_PER_ROUND, TlsConfig, TlsSession};
use shorthop::sys::crypto::provider;

use super::drivers::on_each_driver_with;
use super::rig::Rig;
use super::tls::self_signed;
use super::{get, parse_replies};
use crate::support::TIMEOUT;

const HOSTILE: [u8; 4] = [192, 0, 2, 66];
const HONEST: [u8; 4] = [192, 0, 2, 1];

struct TlsRig {
    rig: Rig,
    server: TlsConfig,
    client: Arc<ClientConfig>,
}

fn session(config: &Arc<ClientConfig>) -> ClientConnection {
    ClientConnection::new(Arc::clone(config), "localhost".try_into().unwrap()).unwrap()
}

fn output(session: &mut ClientConnection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while session.wants_write() {
        session.write_tls(&mut bytes).unwrap();
    }
    bytes
}

impl TlsRig {
    fn new() -> Self {
        let (server, certificate) = self_signed(provider());
        let mut roots = RootCertStore::empty();
        roots.add(certificate).unwrap();
        let client =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let client = client.unwrap().with_root_certificates(roots).with_no_client_auth().into();
        Self { rig: Rig::default(), server, client }
    }

    /// Opens a connection, on which `bytes` arrive in the present round.
    fn arrive(&mut self, address: impl Into<IpAddr>, bytes: &[u8]) -> usize {
        let id = self.rig.connect_from(address, Some(TlsSession::new(&self.server).unwrap()));
        self.rig.engine.receive([(id, bytes)]);
        id
    }

    /// Gives `session` what its connection has received.
    fn feed(&mut self, id: usize, session: &mut ClientConnection) {
        let received = std::mem::take(&mut self.rig.clients.get_mut(&id).unwrap().received);
        let mut rest = &received[..];
        while !rest.is_empty() {
            session.read_tls(&mut rest).unwrap();
            session.process_new_packets().unwrap();
        }
    }

    fn answered(&self, ids: &[usize]) -> usize {
        ids.iter().filter(|id| !self.rig.clients[id].received.is_empty()).count()
    }
}

#[test]
fn a_round_takes_few_handshakes_and_serves_others_meanwhile() {
    let mut tls = TlsRig::new();
    let hello = output(&mut session(&tls.client));
    let flood: Vec<_> =
        (0..5 * HANDSHAKES_PER_ROUND).map(|_| tls.arrive(HOSTILE, &hello)).collect();
    let established = tls.rig.connect();
    for round in 1..=5 {
        tls.rig.send(established, get("/"));
        assert_eq!(parse_replies(&tls.rig.clients[&established].received).len(), round);
        assert_eq!(tls.answered(&flood), round * HANDSHAKES_PER_ROUND);
        tls.rig.next_round();
    }
}

#[test]
fn a_visit_passes_another_addresss_flood_even_if_it_half_closes() {
    let mut tls = TlsRig::new();
    let hello = output(&mut session(&tls.client));
    let flood: Vec<_> =
        (0..5 * HANDSHAKES_PER_ROUND).map(|_| tls.arrive(HOSTILE, &hello)).collect();
    let mut visitor = session(&tls.client);
    let id = tls.arrive(HONEST, &output(&mut visitor));
    tls.rig.next_round();
    tls.rig.settle();
    tls.feed(id, &mut visitor);
    visitor.writer().write_all(get("/peer").as_bytes()).unwrap();

    tls.rig.next_round();
    tls.rig.engine.receive([(id, &output(&mut visitor)[..])]);
    tls.rig.engine.input_ended(id);
    tls.rig.settle();
    tls.feed(id, &mut visitor);
    let mut reply = Vec::new();
    visitor.reader().read_to_end(&mut reply).unwrap();
    assert_eq!(parse_replies(&reply)[0].text(), "192.0.2.1 tls=true");
    assert!(tls.answered(&flood) < flood.len());
}

#[test]
fn a_waiting_hello_whose_client_has_gone_costs_no_work() {
    let mut tls = TlsRig::new();
    let hello = output(&mut session(&tls.client));
    let gone: Vec<_> = (0..3 * HANDSHAKES_PER_ROUND).map(|_| tls.arrive(HOSTILE, &hello)).collect();
    let last = tls.arrive(HOSTILE, &hello);
    gone.iter().for_each(|&id| tls.rig.engine.input_ended(id));
    tls.rig.next_round();
    tls.rig.settle();
    assert_eq!(tls.answered(&[last]), 1);
}

#[test]
fn every_driver_works_off_a_burst_of_handshakes() {
    let TlsRig { server, client, .. } = TlsRig::new();
    let hello = output(&mut session(&client));
    on_each_driver_with(Some(server), |stage| {
        let mut burst =
            [(); 6 * HANDSHAKES_PER_ROUND].map(|()| TcpStream::connect(stage.address).unwrap());
        burst.iter_mut().for_each(|stream| stream.write_all(&hello).unwrap());
        for mut stream in burst {
            const HANDSHAKE_RECORD: u8 = 22;
            let mut kind = [0];
            stream.set_read_timeout(Some(TIMEOUT)).unwrap();
            stream.read_exact(&mut kind).unwrap();
            assert_eq!(kind, [HANDSHAKE_RECORD]);
        }
    });
}

#[test]
fn unfinished_hellos_count_towards_the_budget_and_give_way_first() {
    // Four records, with the start of a ClientHello that claims to be 65,000 bytes long.
    let mut message = vec![0; 63_000];
    message[..4].copy_from_slice(&[1, 0, 0xfd, 0xe8]);
    let record = |part: &[u8]| [&[22, 3, 1][..], &(part.len() as u16).to_be_bytes(), part].concat();
    let unfinished: Vec<_> = message.chunks(16_000).flat_map(record).collect();

    let mut tls = TlsRig::new();
    let honest = tls.arrive(HONEST, &output(&mut session(&tls.client)));
    tls.rig.wait_secs(2);
    let mut flood = Vec::new();
    for _ in 0..BUFFER_BUDGET_BYTES / message.len() + 100 {
        tls.rig.next_round();
        flood.push(tls.arrive(HOSTILE, &unfinished));
        tls.rig.settle();
    }
    let open = flood.iter().filter(|id| !tls.rig.clients[id].is_over()).count();
    assert!(
        (BUFFER_BUDGET_BYTES / 2..BUFFER_BUDGET_BYTES).contains(&(open * message.len())),
        "{open}"
    );
    assert!(!tls.rig.clients[&honest].is_over());
}
