//! An HTTP/2 client that sends whatever frames it is told to.

use std::io::{Read, Write};
use std::sync::Arc;

use rustls::ClientConnection;
use shorthop::http::SocketAction;

use super::net::{Seen, prefixed};
use crate::http::rig::Rig;
use crate::support::multiplexed::Connector;
use crate::support::versions::HOST;

pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const PRIORITY: u8 = 2;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const PING: u8 = 6;
pub const GOAWAY: u8 = 7;
pub const WINDOW_UPDATE: u8 = 8;
pub const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;
const FRAME_MAX_BYTES: usize = 16 * 1024;

pub struct RawH2 {
    pub id: usize,
    pub seen: Seen,
    tls: ClientConnection,
    unsent: Vec<u8>,
    unparsed: Vec<u8>,
    next_stream: u64,
    goaway_code: u64,
}

impl RawH2 {
    pub fn new(id: usize, connector: &Connector) -> Self {
        let mut tls =
            ClientConnection::new(Arc::new(connector.tls.clone()), HOST.try_into().unwrap())
                .unwrap();
        tls.set_buffer_limit(None);
        let (unsent, unparsed) = (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".to_vec(), Vec::new());
        let mut raw = Self {
            id,
            seen: Seen::default(),
            tls,
            unsent,
            unparsed,
            next_stream: 1,
            goaway_code: u64::MAX,
        };
        raw.frame(SETTINGS, 0, 0, &[]);
        raw.frame(WINDOW_UPDATE, 0, 0, &(1_u32 << 30).to_be_bytes());
        raw
    }

    pub fn frame(&mut self, kind: u8, flags: u8, stream: u64, payload: &[u8]) {
        self.unsent.extend(&(payload.len() as u32).to_be_bytes()[1..]);
        self.unsent
            .extend([kind, flags].iter().chain(&(stream as u32).to_be_bytes()).chain(payload));
    }

    pub fn new_stream(&mut self) -> u64 {
        self.next_stream += 2;
        self.next_stream - 2
    }

    pub fn block(fields: &[(&str, &str)]) -> Vec<u8> {
        let text = |text: &str| [prefixed(0, 7, text.len()), text.into()].concat();
        fields
            .iter()
            .flat_map(|(name, value)| [vec![0], text(name), text(value)].concat())
            .collect()
    }

    pub fn open(&mut self, fields: &[(&str, &str)], is_last: bool) -> u64 {
        let stream = self.new_stream();
        self.head(stream, fields, is_last);
        stream
    }

    pub fn head(&mut self, stream: u64, fields: &[(&str, &str)], is_last: bool) {
        let block = Self::block(fields);
        let count = block.len().div_ceil(FRAME_MAX_BYTES);
        for (index, part) in block.chunks(FRAME_MAX_BYTES).enumerate() {
            let (kind, flags) =
                if index == 0 { (HEADERS, u8::from(is_last)) } else { (CONTINUATION, 0) };
            self.frame(
                kind,
                flags | if index + 1 == count { END_HEADERS } else { 0 },
                stream,
                part,
            );
        }
    }

    /// It does not look at the server's window.
    pub fn data(&mut self, stream: u64, bytes: &[u8], is_last: bool) {
        bytes.chunks(FRAME_MAX_BYTES).for_each(|part| self.frame(DATA, 0, stream, part));
        if is_last || bytes.is_empty() {
            self.frame(DATA, u8::from(is_last), stream, &[]);
        }
    }

    pub fn cancel(&mut self, stream: u64) {
        self.frame(RST_STREAM, 0, stream, &8_u32.to_be_bytes());
    }

    /// Sends one buffer's worth, if the server is reading. Returns whether any byte went either way.
    pub fn round_trip(&mut self, rig: &mut Rig) -> bool {
        let mut wire = Vec::new();
        if matches!(rig.clients[&self.id].action, None | Some(SocketAction::Read)) {
            let part: Vec<_> =
                self.unsent.drain(..self.unsent.len().min(FRAME_MAX_BYTES)).collect();
            self.tls.writer().write_all(&part).unwrap();
            while self.tls.wants_write() {
                self.tls.write_tls(&mut wire).unwrap();
            }
        }
        rig.next_round();
        rig.send(self.id, &wire);
        let client = rig.clients.get_mut(&self.id).unwrap();
        let received = std::mem::take(&mut client.received);
        let mut rest = &received[..];
        while !rest.is_empty() {
            self.tls.read_tls(&mut rest).unwrap();
            self.tls.process_new_packets().unwrap();
            let _ = self.tls.reader().read_to_end(&mut self.unparsed);
        }
        self.parse();
        self.seen.closed = client.is_over().then_some(self.goaway_code);
        !wire.is_empty() || !received.is_empty()
    }

    fn parse(&mut self) {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        let unparsed = std::mem::take(&mut self.unparsed);
        let mut rest = &unparsed[..];
        while let Some((head, after)) = rest.split_at_checked(9)
            && let Some((payload, after)) = after.split_at_checked(number(&head[..3]) as usize)
        {
            rest = after;
            let (kind, flags, stream) = (head[3], head[4], number(&head[5..]));
            let heard = self.seen.streams.entry(stream).or_default();
            heard.has_ended |= matches!(kind, DATA | HEADERS) && flags & END_STREAM != 0;
            match kind {
                DATA => {
                    heard.body.extend(payload);
                    if !self.seen.stopped_reading && !heard.has_ended && !payload.is_empty() {
                        self.frame(WINDOW_UPDATE, 0, stream, &(payload.len() as u32).to_be_bytes());
                    }
                }
                HEADERS => heard.heads += 1,
                RST_STREAM => heard.reset = Some(number(payload)),
                SETTINGS if flags != ACK => self.frame(SETTINGS, ACK, 0, &[]),
                PING if flags != ACK => self.frame(PING, ACK, 0, payload),
                GOAWAY => {
                    (self.seen.was_told_to_go, self.goaway_code) = (true, number(&payload[4..8]))
                }
                _ => {}
            }
        }
        self.unparsed = rest.to_vec();
    }
}
