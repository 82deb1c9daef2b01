//! The settings of QUIC, which all workers share.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::{hkdf, hmac};
use quinn_proto::crypto::rustls::QuicServerConfig;
use quinn_proto::{
    BloomTokenLog, Endpoint, EndpointConfig, HashedConnectionIdGenerator, ServerConfig,
    TransportConfig, ValidationTokenConfig, VarInt,
};

use crate::http::STREAMS_MAX;
use crate::limits::IDLE_TIMEOUT_SECS;

/// How much a client may send ahead, until one of its uploads has been admitted.
pub(super) const FIRST_WINDOW_BYTES: u32 = 32 * 1024;
pub(super) const WINDOW_BYTES: u32 = 1024 * 1024;
/// HTTP/3 needs three, and a client may open a few more of unknown types.
pub(super) const CONTROL_STREAMS_MAX: u32 = 6;
/// What may wait for a handshake's turn: connections, the early data of one, and that of all.
const INCOMING_MAX: usize = 2048;
const INCOMING_EACH_MAX_BYTES: u64 = 16 * 1024;
const INCOMING_MAX_BYTES: u64 = 4 * 1024 * 1024;
/// A returning client's token shows for this long that its address is its own. Each works once.
const TOKEN_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const USED_TOKENS_MAX_BYTES: usize = 8 * 1024 * 1024;
const USED_TOKENS_EXPECTED: u64 = 2_000_000;
/// QUIC version 1, without the drafts that came before it.
const VERSION: u32 = 1;

#[derive(Clone)]
pub struct QuicConfig {
    endpoint: Arc<EndpointConfig>,
    server: Arc<ServerConfig>,
}

impl QuicConfig {
    /// With the same `secret`, a later process can tell this one's clients that their connections
    /// are gone, and takes their tokens.
    pub fn new(tls: rustls::ServerConfig, secret: &[u8; 32]) -> anyhow::Result<Self> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let derive = |purpose: &str| hmac::sign(&secret, purpose.as_bytes());
        let reset_key = hmac::Key::new(hmac::HMAC_SHA256, derive("stateless resets").as_ref());
        let token_key = hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, derive("tokens").as_ref());
        let id_key = u64::from_le_bytes(derive("connection IDs").as_ref()[..8].try_into()?);

        let mut endpoint = EndpointConfig::new(Arc::new(reset_key));
        endpoint
            .cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)))
            .supported_versions(vec![VERSION])
            .grease_quic_bit(false)
            // A reset is smaller than the packet that causes it, so there is nothing to amplify.
            .min_reset_interval(Duration::ZERO);

        let mut transport = TransportConfig::default();
        transport
            .max_concurrent_bidi_streams(VarInt::from_u32(STREAMS_MAX as u32))
            .max_concurrent_uni_streams(CONTROL_STREAMS_MAX.into())
            .max_idle_timeout(Some(Duration::from_secs(IDLE_TIMEOUT_SECS).try_into()?))
            .receive_window(FIRST_WINDOW_BYTES.into())
            .stream_receive_window(WINDOW_BYTES.into())
            .send_window(WINDOW_BYTES.into())
            // The probes would cost a visit more than all its other packets.
            .mtu_discovery_config(None)
            .datagram_receive_buffer_size(None);

        let mut tokens = ValidationTokenConfig::default();
        let used = BloomTokenLog::new_expected_items(USED_TOKENS_MAX_BYTES, USED_TOKENS_EXPECTED);
        tokens.sent(1).lifetime(TOKEN_LIFETIME).log(Arc::new(used));

        let crypto = Arc::new(QuicServerConfig::try_from(tls)?);
        let mut server = ServerConfig::new(crypto, Arc::new(token_key));
        server
            .transport_config(Arc::new(transport))
            .validation_token_config(tokens)
            .max_incoming(INCOMING_MAX)
            .incoming_buffer_size(INCOMING_EACH_MAX_BYTES)
            .incoming_buffer_size_total(INCOMING_MAX_BYTES);
        Ok(Self { endpoint: endpoint.into(), server: server.into() })
    }

    pub(super) fn endpoint(&self) -> Endpoint {
        Endpoint::new(self.endpoint.clone(), Some(self.server.clone()), false, None)
    }
}
