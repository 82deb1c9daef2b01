//! A throwaway certificate authority, and a TLS client that trusts it.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::client::{KeyShareSelection, KeyShareSelector};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{
    ClientConfig, ClientConnection, HandshakeKind, NamedGroup, RootCertStore, StreamOwned,
};

use shorthop::sys::crypto::{provider, provider_with};

use super::{Connection, Reply, Request, TIMEOUT};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn root(&self) -> String {
        self.0.pem()
    }

    /// Writes a key and a certificate for `name` into one file.
    pub fn issue(&self, name: &str, path: &Path) {
        self.issue_as(CertificateParams::new([name.to_owned()]).unwrap(), path);
    }

    pub fn issue_as(&self, params: CertificateParams, path: &Path) {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.0).unwrap();
        std::fs::write(path, key.serialize_pem() + &certificate.pem()).unwrap();
    }
}

/// A client that verifies certificates against one root, and remembers sessions.
pub struct Browser(Arc<ClientConfig>);

pub struct Visit {
    pub reply: Reply,
    pub resumed: bool,
    /// The server asked for another key share, which cost a round trip.
    pub was_retried: bool,
    pub group: Option<NamedGroup>,
    pub certificate: Vec<u8>,
}

impl Browser {
    pub fn trusting(root: &str) -> Self {
        Self::speaking(root, &rustls::version::TLS13)
    }

    pub fn speaking(root: &str, version: &'static rustls::SupportedProtocolVersion) -> Self {
        Self::new(root, version, provider())
    }

    /// A TLS 1.3 client that lists `groups`, and sends key shares for the first `shares` of them.
    pub fn offering(root: &str, groups: &[&'static dyn SupportedKxGroup], shares: usize) -> Self {
        let mut browser = Self::new(root, &rustls::version::TLS13, provider_with(groups));
        Arc::make_mut(&mut browser.0).kx_selector = Box::leak(Box::new(FirstGroups(shares)));
        browser
    }

    fn new(
        root: &str,
        version: &'static rustls::SupportedProtocolVersion,
        provider: Arc<CryptoProvider>,
    ) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root.as_bytes()).unwrap()).unwrap();
        let config =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
        Self(Arc::new(config.unwrap().with_root_certificates(roots).with_no_client_auth()))
    }

    pub fn get(&self, address: SocketAddr, host: &str, path: &str) -> io::Result<Visit> {
        let socket = TcpStream::connect(address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        socket.set_nodelay(true)?;
        let tls =
            ClientConnection::new(self.0.clone(), host.to_owned().try_into().unwrap()).unwrap();
        let mut connection = Connection::over(StreamOwned::new(tls, socket));
        let reply = connection.send(&Request::new(address, "GET", path).header("Host", host))?;
        let tls = &connection.stream().conn;
        let was_retried = tls.handshake_kind() == Some(HandshakeKind::FullWithHelloRetryRequest);
        let resumed = tls.handshake_kind() == Some(HandshakeKind::Resumed);
        let group = tls.negotiated_key_exchange_group().map(|group| group.name());
        Ok(Visit {
            reply,
            resumed,
            was_retried,
            group,
            certificate: tls.peer_certificates().unwrap()[0].to_vec(),
        })
    }
}

#[derive(Debug)]
struct FirstGroups(usize);

impl KeyShareSelector for FirstGroups {
    fn select_key_shares(
        &self,
        _: Option<usize>,
        _: &[&dyn SupportedKxGroup],
    ) -> KeyShareSelection {
        (0..self.0).fold(KeyShareSelection::new(), KeyShareSelection::with)
    }
}
