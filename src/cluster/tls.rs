//! TLS for connections to the database and to peers.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::{Error, Result};
use crate::sys::crypto;

/// What a server's certificate is verified against.
#[derive(Clone, Debug, PartialEq)]
pub enum Verification {
    /// Encryption without verification, which is what libpq's `prefer` and `require` mean.
    Off,
    SystemRoots,
    RootsFile(PathBuf),
}

pub fn client_config(verification: &Verification) -> Result<ClientConfig> {
    match verification {
        Verification::Off => {
            let verifier = AnyCertificate(crypto::provider().signature_verification_algorithms);
            let mut config = trusting(Vec::new());
            config.dangerous().set_certificate_verifier(Arc::new(verifier));
            Ok(config)
        }
        Verification::SystemRoots => Ok(trusting(rustls_native_certs::load_native_certs().certs)),
        Verification::RootsFile(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map(trusting)
            .map_err(|why| Error::Local(format!("cannot read {}: {why}", path.display()).into())),
    }
}

/// Returns a configuration that verifies servers against these authorities.
pub fn trusting(authorities: Vec<CertificateDer<'static>>) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder = ClientConfig::builder_with_provider(crypto::provider());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has them");
    builder.with_root_certificates(roots).with_no_client_auth()
}

#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
