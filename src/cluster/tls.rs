//! TLS for connections to the database and to peers.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::certificate::Certificate;
use super::{Error, Result};
use crate::sys::crypto;

#[derive(Clone)]
pub struct TlsSettings {
    pub verification: Verification,
    /// The files of this node's own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// What the database's certificate is verified against.
#[derive(Clone, Debug, PartialEq)]
pub enum Verification {
    /// Encryption without verification, which is what libpq's `prefer` and `require` mean.
    Off,
    /// The host name is always checked.
    SystemRoots,
    RootsFile {
        path: PathBuf,
        checks_name: bool,
    },
}

/// Returns the configuration for connections to the database.
pub fn client_config(settings: &TlsSettings) -> Result<ClientConfig> {
    let (roots, checks_name) = match &settings.verification {
        Verification::Off => (None, false),
        Verification::SystemRoots => (Some(rustls_native_certs::load_native_certs().certs), true),
        Verification::RootsFile { path, checks_name } => {
            (Some(read_certificates(path)?), *checks_name)
        }
    };
    let mut anchors = RootCertStore::empty();
    anchors.add_parsable_certificates(roots.iter().flatten().cloned());
    let algorithms = crypto::provider().signature_verification_algorithms;
    let verifier = DatabaseVerifier { roots, anchors, checks_name, algorithms };
    let mut config = trusting(Vec::new());
    config.dangerous().set_certificate_verifier(Arc::new(verifier));
    // A server needs this to accept `sslnegotiation=direct`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    if let Some((certificate, key)) = &settings.identity {
        let identity = SingleCertAndKey::from(read_identity(certificate, key)?);
        config.client_auth_cert_resolver = Arc::new(identity);
    }
    Ok(config)
}

/// Returns a configuration that verifies servers against these authorities.
pub fn trusting(authorities: Vec<CertificateDer<'static>>) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let builder = ClientConfig::builder_with_provider(crypto::provider());
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has them");
    builder.with_root_certificates(roots).with_no_client_auth()
}

/// Returns at least one certificate.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(path, "it holds no PEM certificate")),
        read => read.map_err(|why| unreadable(path, why)),
    }
}

fn read_identity(certificate: &Path, key_path: &Path) -> Result<CertifiedKey> {
    let chain = read_certificates(certificate)?;
    let file = key_path.metadata().map_err(|why| unreadable(key_path, why))?;
    if file.mode() & (if file.uid() == 0 { 0o037 } else { 0o077 }) != 0 {
        return Err(unreadable(key_path, "its mode must be 0600, or 0640 if root owns it"));
    }
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|why| {
        unreadable(key_path, format!("{why} (it must be PEM, and not encrypted)"))
    })?;
    let key = crypto::provider().key_provider.load_private_key(key);
    let key = key.map_err(|why| unreadable(key_path, why))?;
    // rustls's own check of the pair cannot read a v1 certificate.
    let own = Certificate::parse(&chain[0]).map_err(|why| unreadable(certificate, why))?;
    if key.public_key().is_some_and(|public| public != own.public_key()) {
        return Err(unreadable(key_path, "it is not the key of sslcert"));
    }
    Ok(CertifiedKey::new(chain, key))
}

fn unreadable(path: &Path, why: impl Display) -> Error {
    Error::Local(format!("cannot read {}: {why}", path.display()).into())
}

/// Accepts a certificate that is valid by webpki's rules or by libpq's.
#[derive(Debug)]
struct DatabaseVerifier {
    /// `None` accepts any certificate, though the server must still hold its key.
    roots: Option<Vec<CertificateDer<'static>>>,
    /// The same roots, for webpki.
    anchors: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for DatabaseVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let (anchors, all) = (&self.anchors, self.algorithms.all);
        let by_webpki = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, anchors, intermediates, now, all)?;
            if self.checks_name { verify_server_name(&parsed, host) } else { Ok(()) }
        });
        if by_webpki.is_err() {
            let certificate = Certificate::parse(certificate)?;
            if self.checks_name && !certificate.names(&host.to_str()) {
                return Err(CertificateError::NotValidForName.into());
            }
            certificate.check_chain(intermediates, roots, now, all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.map_or(&[][..], |(_, algorithms)| algorithms);
        match Certificate::parse(certificate)?.has_signed(message, signed.signature(), algorithms) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let certificate = Certificate::parse(certificate)?;
        let key = certificate.public_key();
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
