//! An HTTP/3 client that sends whatever frames it is told to.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use quinn_proto::coding::Codec;
use quinn_proto::crypto::rustls::QuicClientConfig;
use quinn_proto::{
    ClientConfig, Connection, ConnectionError, ConnectionHandle, DatagramEvent, Dir, Endpoint,
    Event, ReadError, StreamId, TransportConfig, VarInt, WriteError,
};

use super::net::{Seen, prefixed};
use crate::support::multiplexed::Connector;
use crate::support::versions::HOST;

pub const DATA: u64 = 0;
pub const HEADERS: u64 = 1;
pub const SETTINGS: u64 = 4;
const GOAWAY: u64 = 7;
const REQUEST_CANCELLED: u32 = 0x10c;
/// Stands for the close of a connection that the server has forgotten.
pub const STATELESS_RESET: u64 = u64::MAX - 1;
const SERVER: &str = "192.0.2.1:443";
const SERVER_CONTROL_STREAM: u64 = 3;

pub struct RawH3 {
    pub address: SocketAddr,
    pub seen: Seen,
    pub quic: Connection,
    pub control: Option<u64>,
    endpoint: Endpoint,
    /// By stream: what is still to be written, and whether the stream ends there.
    unsent: BTreeMap<u64, (Vec<u8>, bool)>,
    unparsed: HashMap<u64, Vec<u8>>,
}

pub fn frame(kind: u64, length: usize, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    [kind, length as u64].iter().for_each(|&it| VarInt::from_u64(it).unwrap().encode(&mut bytes));
    [&bytes, payload].concat()
}

fn id_of(stream: u64) -> StreamId {
    VarInt::from_u64(stream).unwrap().into()
}

impl RawH3 {
    pub fn new(address: SocketAddr, connector: &Connector, now: Instant) -> Self {
        let mut config =
            ClientConfig::new(Arc::new(QuicClientConfig::try_from(connector.tls.clone()).unwrap()));
        let mut transport = TransportConfig::default();
        transport.stream_receive_window(65_535_u32.into()).mtu_discovery_config(None);
        config.token_store(connector.tokens.clone()).transport_config(transport.into());
        let mut endpoint = Endpoint::new(Arc::default(), None, false, None);
        let (_, quic) = endpoint.connect(now, config, SERVER.parse().unwrap(), HOST).unwrap();
        let (unsent, unparsed) = Default::default();
        Self { address, seen: Seen::default(), quic, control: None, endpoint, unsent, unparsed }
    }

    pub fn new_stream(&mut self, direction: Dir) -> Option<u64> {
        let stream = self.quic.streams().open(direction)?.into();
        self.unparsed.extend((direction == Dir::Bi).then(|| (stream, Vec::new())));
        Some(stream)
    }

    pub fn write(&mut self, stream: u64, bytes: &[u8], is_last: bool) {
        let unsent = self.unsent.entry(stream).or_default();
        unsent.0.extend(bytes);
        unsent.1 = is_last;
    }

    pub fn head_frame(fields: &[(&str, &str)]) -> Vec<u8> {
        let field = |&(name, value): &(&str, &str)| {
            [prefixed(0x20, 3, name.len()), name.into(), prefixed(0, 7, value.len()), value.into()]
                .concat()
        };
        let block: Vec<_> = [0, 0].into_iter().chain(fields.iter().flat_map(field)).collect();
        frame(HEADERS, block.len(), &block)
    }

    pub fn open(&mut self, fields: &[(&str, &str)], is_last: bool) -> u64 {
        let stream = self.new_stream(Dir::Bi).expect("the server allows no more streams");
        self.write(stream, &Self::head_frame(fields), is_last);
        stream
    }

    pub fn data(&mut self, stream: u64, bytes: &[u8], is_last: bool) {
        self.write(stream, &frame(DATA, bytes.len(), bytes), is_last);
    }

    pub fn cancel(&mut self, stream: u64) {
        self.unsent.remove(&stream);
        let _ = self.quic.send_stream(id_of(stream)).reset(REQUEST_CANCELLED.into());
        let _ = self.quic.recv_stream(id_of(stream)).stop(REQUEST_CANCELLED.into());
    }

    pub fn timer(&mut self) -> Option<Instant> {
        self.quic.poll_timeout().filter(|_| self.seen.closed.is_none())
    }

    pub fn transmit(&mut self, now: Instant) -> Vec<Vec<u8>> {
        self.quic.handle_timeout(now);
        self.read();
        if self.control.is_none()
            && let Some(stream) = self.new_stream(Dir::Uni)
        {
            self.control = Some(stream);
            self.write(stream, &[&[0][..], &frame(SETTINGS, 0, &[])].concat(), false);
        }
        self.unsent.retain(|&stream, (bytes, is_last)| {
            let mut stream = self.quic.send_stream(id_of(stream));
            match stream.write(bytes) {
                Ok(count) => drop(bytes.drain(..count)),
                Err(WriteError::Blocked) => {}
                Err(_) => {
                    let _ = stream.reset(REQUEST_CANCELLED.into());
                    return false;
                }
            }
            if bytes.is_empty() && *is_last {
                let _ = stream.finish();
            }
            !bytes.is_empty()
        });
        let next = || {
            let mut datagram = Vec::new();
            self.quic.poll_transmit(now, 1, &mut datagram).map(|_| datagram)
        };
        std::iter::from_fn(next).collect()
    }

    pub fn receive(&mut self, now: Instant, bytes: &[u8]) {
        let event = self.endpoint.handle(
            now,
            SERVER.parse().unwrap(),
            None,
            None,
            bytes.into(),
            &mut Vec::new(),
        );
        if let Some(DatagramEvent::ConnectionEvent(_, event)) = event {
            self.quic.handle_event(event);
        }
        self.read();
    }

    fn read(&mut self) {
        while let Some(event) = self.quic.poll_endpoint_events() {
            if let Some(answer) = self.endpoint.handle_event(ConnectionHandle(0), event) {
                self.quic.handle_event(answer);
            }
        }
        while let Some(event) = self.quic.poll() {
            if let Event::ConnectionLost { reason } = event {
                self.seen.closed.get_or_insert(match reason {
                    ConnectionError::ApplicationClosed(close) => close.error_code.into(),
                    ConnectionError::Reset => STATELESS_RESET,
                    _ => u64::MAX,
                });
            }
        }
        if self.quic.streams().accept(Dir::Uni) == Some(id_of(SERVER_CONTROL_STREAM)) {
            // A stream's type reads as a frame's, and with this length as an empty frame.
            self.unparsed.insert(SERVER_CONTROL_STREAM, vec![0x21]);
        }
        let is_read = |stream| !self.seen.stopped_reading || stream == SERVER_CONTROL_STREAM;
        let streams: Vec<_> = self.unparsed.keys().copied().filter(|&it| is_read(it)).collect();
        streams.into_iter().for_each(|stream| self.read_stream(stream));
    }

    fn read_stream(&mut self, stream: u64) {
        let (heard, unparsed) =
            (self.seen.streams.entry(stream).or_default(), self.unparsed.get_mut(&stream).unwrap());
        let mut incoming = self.quic.recv_stream(id_of(stream));
        let Ok(mut chunks) = incoming.read(true) else { return };
        loop {
            match chunks.next(usize::MAX) {
                Ok(Some(chunk)) => unparsed.extend(chunk.bytes),
                Ok(None) => break heard.has_ended = true,
                Err(ReadError::Reset(code)) => break heard.reset = Some(code.into()),
                Err(ReadError::Blocked) => break,
            }
        }
        let _ = chunks.finalize();
        loop {
            let mut rest = &unparsed[..];
            let (Ok(kind), Ok(length)) = (VarInt::decode(&mut rest), VarInt::decode(&mut rest))
            else {
                break;
            };
            let Some((payload, rest)) = rest.split_at_checked(length.into_inner() as usize) else {
                break;
            };
            match kind.into_inner() {
                DATA => heard.body.extend(payload),
                HEADERS => heard.heads += 1,
                GOAWAY => self.seen.was_told_to_go = true,
                _ => {}
            }
            unparsed.drain(..unparsed.len() - rest.len());
        }
        if heard.has_ended || heard.reset.is_some() {
            self.unparsed.remove(&stream);
        }
    }
}
