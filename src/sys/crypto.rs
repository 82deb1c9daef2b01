//! The cryptography under every TLS connection, served or opened.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
