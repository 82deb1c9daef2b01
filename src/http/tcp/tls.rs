//! TLS between a connection's socket and the parser: a rustls session, driven in memory.

use std::io::{BufRead, Write};
use std::sync::Arc;

use rustls::{HandshakeKind, ServerConfig, ServerConnection};

/// A ClientHello longer than this is not kept for a second configuration. Browsers send about 2 KiB.
const KEPT_HELLO_MAX_BYTES: usize = 8 * 1024;
/// About how much rustls holds for a session's keys and state.
const STATE_BYTES: usize = 4 * 1024;
/// rustls's buffer for incomplete messages starts at this size, and doubles up to the next.
const MESSAGE_BUFFER_MIN_BYTES: usize = 4 * 1024;
const MESSAGE_BUFFER_MAX_BYTES: usize = 64 * 1024;

/// A listener's TLS settings.
///
/// rustls picks the best group that a client lists, and spends a round trip on asking for a key share
/// if the client sent none for it. So there may be a fallback with fewer groups, which takes the
/// connection if it can answer the ClientHello at once.
#[derive(Clone)]
pub struct TlsConfig {
    preferred: Arc<ServerConfig>,
    fallback: Option<Arc<ServerConfig>>,
}

impl TlsConfig {
    pub fn new(preferred: ServerConfig, fallback: Option<ServerConfig>) -> Self {
        Self { preferred: preferred.into(), fallback: fallback.map(Arc::new) }
    }
}

/// The state of the incoming stream after some bytes were decrypted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TlsState {
    Open,
    /// The client has said that it will send no more.
    Ended,
    /// The stream is invalid. An alert may be waiting to go out.
    Broken,
}

pub struct TlsSession {
    session: ServerConnection,
    /// `None` once the ClientHello is answered.
    hello: Option<PendingHello>,
    /// What has come in since plain text last came out, and the most that this has been. They stand
    /// for the size of rustls's buffer, which rustls does not tell.
    pending_bytes: usize,
    pending_peak_bytes: usize,
}

/// What is needed to give a ClientHello to another configuration.
struct PendingHello {
    received: Vec<u8>,
    fallback: Arc<ServerConfig>,
}

impl TlsSession {
    pub fn new(config: &TlsConfig) -> Result<Self, rustls::Error> {
        let fallback = config.fallback.clone();
        let hello = fallback.map(|fallback| PendingHello { received: Vec::new(), fallback });
        Ok(Self { hello, ..Self::without_fallback(&config.preferred)? })
    }

    fn without_fallback(config: &Arc<ServerConfig>) -> Result<Self, rustls::Error> {
        let mut session = ServerConnection::new(Arc::clone(config))?;
        // The engine limits how much it writes, and takes the encrypted bytes out at once.
        session.set_buffer_limit(None);
        Ok(Self { session, hello: None, pending_bytes: 0, pending_peak_bytes: 0 })
    }

    /// Takes bytes from the socket, and appends what they decrypt to.
    pub(super) fn decrypt(&mut self, wire: &[u8], plain: &mut Vec<u8>) -> TlsState {
        let state = self.process(wire, plain);
        if let Some(mut hello) = self.hello.take()
            && state == TlsState::Open
            && hello.received.len() + wire.len() <= KEPT_HELLO_MAX_BYTES
        {
            if !self.has_output() {
                hello.received.extend_from_slice(wire);
                self.hello = Some(hello);
            } else if self.asks_for_key_share() {
                hello.received.extend_from_slice(wire);
                self.fall_back(&hello);
            }
        }
        state
    }

    /// Whether the answer to the ClientHello is a HelloRetryRequest, which took no public-key work.
    fn asks_for_key_share(&self) -> bool {
        self.session.handshake_kind() == Some(HandshakeKind::FullWithHelloRetryRequest)
            && self.session.negotiated_key_exchange_group().is_none()
    }

    /// Replaces the session, which has sent nothing yet, if the fallback can use the client's key share.
    #[cold]
    fn fall_back(&mut self, hello: &PendingHello) {
        if let Ok(mut other) = Self::without_fallback(&hello.fallback)
            && other.process(&hello.received, &mut Vec::new()) == TlsState::Open
            && !other.asks_for_key_share()
        {
            self.session = other.session;
        }
    }

    fn process(&mut self, mut wire: &[u8], plain: &mut Vec<u8>) -> TlsState {
        while !wire.is_empty() {
            let Ok(taken) = self.session.read_tls(&mut wire) else { return TlsState::Broken };
            self.pending_bytes += taken;
            self.pending_peak_bytes = self.pending_peak_bytes.max(self.pending_bytes);
            let Ok(state) = self.session.process_new_packets() else { return TlsState::Broken };
            let mut reader = self.session.reader();
            while let Ok(piece @ [_, ..]) = reader.fill_buf() {
                let length = piece.len();
                plain.extend_from_slice(piece);
                reader.consume(length);
                self.pending_bytes = 0;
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
        let _ = self.session.writer().write_all(plain);
        if last {
            self.session.send_close_notify();
        }
        while self.session.wants_write()
            && self.session.write_tls(wire).is_ok_and(|written| written > 0)
        {}
    }

    /// About how much memory the session holds, including any message that is still incomplete.
    pub(super) fn held_bytes(&self) -> usize {
        let buffer_bytes =
            self.pending_peak_bytes.clamp(MESSAGE_BUFFER_MIN_BYTES, MESSAGE_BUFFER_MAX_BYTES);
        let hello_bytes = self.hello.as_ref().map_or(0, |hello| hello.received.capacity());
        STATE_BYTES + buffer_bytes.next_power_of_two() + hello_bytes
    }

    /// Whether more input may cost public-key work.
    pub(super) fn is_handshaking(&self) -> bool {
        self.session.is_handshaking()
    }

    pub(super) fn has_agreed_on_http2(&self) -> bool {
        self.session.alpn_protocol() == Some(b"h2")
    }

    /// Whether TLS has messages of its own to send, such as a handshake.
    pub(super) fn has_output(&self) -> bool {
        self.session.wants_write()
    }
}

#[cfg(test)]
mod tests {
    use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519};
    use rustls::{ClientConfig, ClientConnection, RootCertStore};

    use super::*;
    use crate::sys::crypto::provider_with;

    #[test]
    fn a_hello_in_pieces_gets_a_fallback_only_if_that_saves_the_round_trip() {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let server = |groups: &[_]| {
            let key = made.signing_key.serialize_der().try_into().unwrap();
            let builder = ServerConfig::builder_with_provider(provider_with(groups));
            let builder = builder.with_safe_default_protocol_versions().unwrap();
            builder
                .with_no_client_auth()
                .with_single_cert(vec![made.cert.der().clone()], key)
                .unwrap()
        };
        let config = TlsConfig::new(server(&[SECP384R1, X25519]), Some(server(&[X25519])));
        // The client sends a key share for its first group, and rustls prefers P-384.
        for (groups, kind) in [
            (&[X25519, SECP384R1][..], HandshakeKind::Full),
            (&[SECP256R1, X25519, SECP384R1], HandshakeKind::FullWithHelloRetryRequest),
            (&[SECP256R1, SECP384R1], HandshakeKind::FullWithHelloRetryRequest),
        ] {
            let client = ClientConfig::builder_with_provider(provider_with(groups))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(RootCertStore::empty())
                .with_no_client_auth();
            let client = ClientConnection::new(client.into(), "localhost".try_into().unwrap());
            let (mut hello, mut tls) = (Vec::new(), TlsSession::new(&config).unwrap());
            client.unwrap().write_tls(&mut hello).unwrap();
            for piece in hello.chunks(7) {
                assert_eq!(tls.decrypt(piece, &mut Vec::new()), TlsState::Open);
            }
            assert_eq!(tls.session.handshake_kind(), Some(kind), "{groups:?}");
        }
    }
}
