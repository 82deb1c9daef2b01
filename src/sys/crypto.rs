//! The cryptography under every TLS connection, served or opened.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};

/// Returns the provider for connections that we open. Like a browser, it sends key shares for the
/// post-quantum hybrid and for X25519. A server that has neither asks for another.
pub fn provider() -> Arc<CryptoProvider> {
    use kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
    provider_with(&[X25519MLKEM768, X25519, SECP256R1, SECP384R1])
}

/// Returns a provider with just these key exchanges.
pub fn provider_with(groups: &[&'static dyn SupportedKxGroup]) -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider { kx_groups: groups.to_vec(), ..aws_lc_rs::default_provider() })
}
