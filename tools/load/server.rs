//! The server under test: its address, its name, and whom to trust for it.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, SECP384R1, X25519, X25519MLKEM768};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CipherSuite, ClientConfig, ClientConnection, RootCertStore};
use url::{Position, Url};

use crate::args::{Handshake, KeyExchange, RunArgs};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SESSIONS_PER_CONNECTION: usize = 32;

pub struct Server {
    pub address: SocketAddr,
    pub host: String,
    pub tls: Option<Tls>,
}

impl Server {
    /// Connects once, so that a wrong address gives one clear error instead of a run full of them.
    pub fn reach(args: &RunArgs) -> Result<Self> {
        let url = &args.server.url;
        let own_host = &url[Position::BeforeHost..Position::AfterPort];
        let host = args.host.as_deref().unwrap_or(own_host).to_owned();
        let tls = (url.scheme() == "https").then(|| Tls::new(args, &host)).transpose()?;
        Ok(Self { address: first_listening(url)?, host, tls })
    }
}

fn first_listening(url: &Url) -> Result<SocketAddr> {
    let mut failure = anyhow!("{url} has no address");
    for address in url.socket_addrs(|| None).with_context(|| format!("cannot resolve {url}"))? {
        match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
            Ok(_) => return Ok(address),
            Err(error) => failure = anyhow!("cannot connect to {address}: {error}"),
        }
    }
    Err(failure)
}

pub struct Tls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
    handshake: Handshake,
}

impl Tls {
    fn new(args: &RunArgs, host: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted(args.server.ca_cert.as_deref())?);
        let config = ClientConfig::builder_with_provider(provider(args.key_exchange))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let authority: http::uri::Authority = host.parse().context("--host is not a host name")?;
        let name = authority.host().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(name).context("--host is not a host name")?;
        Ok(Self { config: Arc::new(config), name, handshake: args.handshake })
    }

    /// A client with session tickets of its own, which other connections cannot use up.
    pub fn visitor(&self) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        config.resumption = match self.handshake {
            Handshake::Resumed => Resumption::in_memory_sessions(SESSIONS_PER_CONNECTION),
            Handshake::Full => Resumption::disabled(),
        };
        Self { config: Arc::new(config), name: self.name.clone(), handshake: self.handshake }
    }

    pub fn session(&self) -> Result<ClientConnection, rustls::Error> {
        let mut session = ClientConnection::new(self.config.clone(), self.name.clone())?;
        // The pipeline depth already bounds what waits to be sent.
        session.set_buffer_limit(None);
        Ok(session)
    }
}

/// The certificates in `file`, or the system's.
pub fn trusted(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    let Some(file) = file else { return Ok(rustls_native_certs::load_native_certs().certs) };
    let certificates = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(certificates)
}

/// The key exchanges and cipher suites to offer, in a browser's order.
pub fn provider(key_exchange: KeyExchange) -> Arc<CryptoProvider> {
    let kx_groups = match key_exchange {
        KeyExchange::Hybrid => vec![X25519MLKEM768, X25519, SECP256R1, SECP384R1],
        KeyExchange::X25519 => vec![X25519],
        KeyExchange::P256 => vec![SECP256R1],
    };
    let mut provider = CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() };
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}
