//! How every outgoing HTTP request is set up.

use rustls::pki_types::CertificateDer;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

use super::crypto;

/// Returns the settings that all clients share: they trust `roots`, hand back any status as a
/// response, and never follow a redirect, which could carry a credential to another host.
pub fn config(roots: &[CertificateDer<'_>]) -> ConfigBuilder<AgentScope> {
    let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(crypto::provider())
        .root_certs(RootCerts::from(roots));
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("shorthop/", env!("CARGO_PKG_VERSION")))
}

/// Returns the settings of a client that sends an API key to `url`. Plain HTTP uses no proxy,
/// since one named in the environment would see the key in the clear.
pub fn config_for_key(url: &url::Url) -> ConfigBuilder<AgentScope> {
    let config = config(&system_roots(url));
    if url.scheme() == "http" { config.proxy(None) } else { config }
}

/// Returns the authorities that a client of `url` needs: none for plain HTTP, and otherwise the
/// system's, or those in `SSL_CERT_FILE`.
pub fn system_roots(url: &url::Url) -> Vec<CertificateDer<'static>> {
    if url.scheme() == "https" {
        rustls_native_certs::load_native_certs().certs
    } else {
        Vec::new()
    }
}
