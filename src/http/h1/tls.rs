//! TLS between a connection's socket and the parser: a rustls session, driven in memory.

use std::io::{BufRead, Write};
use std::sync::Arc;

use rustls::{ServerConfig, ServerConnection};

/// The state of the incoming stream after some bytes were decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TlsState {
    Open,
    /// The client has said that it will send no more.
    Ended,
    /// The stream is invalid. An alert may be waiting to go out.
    Broken,
}

pub struct TlsSession(ServerConnection);

impl TlsSession {
    pub fn new(config: &Arc<ServerConfig>) -> Result<Self, rustls::Error> {
        let mut session = ServerConnection::new(Arc::clone(config))?;
        // The engine limits how much it writes, and takes the encrypted bytes out at once.
        session.set_buffer_limit(None);
        Ok(Self(session))
    }

    /// Takes bytes from the socket, and appends what they decrypt to.
    pub(super) fn decrypt(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> TlsState {
        while !wire.is_empty() {
            let Ok(taken) = self.0.read_tls(&mut wire) else { return TlsState::Broken };
            let Ok(state) = self.0.process_new_packets() else { return TlsState::Broken };
            let mut reader = self.0.reader();
            while let Ok(piece @ [_, ..]) = reader.fill_buf() {
                let length = piece.len();
                plain.extend_from_slice(piece);
                reader.consume(length);
            }
            if state.peer_has_closed() || taken == 0 {
                return TlsState::Ended;
            }
        }
        TlsState::Open
    }

    /// Appends pending TLS messages, then `plain` encrypted, then `close_notify` if `last`.
    pub(super) fn encrypt(&mut self, plain: &[u8], last: bool, wire: &mut Vec<u8>) {
        // With no buffer limit and a vector to write to, neither write can fail.
        let _ = self.0.writer().write_all(plain);
        if last {
            self.0.send_close_notify();
        }
        while self.0.wants_write() && self.0.write_tls(wire).is_ok_and(|written| written > 0) {}
    }

    /// Whether TLS has messages of its own to send, such as a handshake.
    pub(super) fn has_output(&self) -> bool {
        self.0.wants_write()
    }
}
