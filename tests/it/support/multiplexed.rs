//! A client of HTTP/2 and HTTP/3. The benchmark harness compiles this file too.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::{BufMut, Bytes};
use quinn::crypto::rustls::QuicClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Http2,
    Http3,
}

/// Opens connections. Its clones share the sessions and tokens that it has been given.
#[derive(Clone)]
pub struct Connector {
    pub version: Version,
    pub tls: ClientConfig,
    pub tokens: Arc<dyn quinn::TokenStore>,
}

#[derive(Clone)]
pub enum Session {
    Http2(h2::client::SendRequest<Bytes>),
    Http3(h3::client::SendRequest<h3_quinn::OpenStreams, Bytes>, quinn::Connection),
}

impl Connector {
    /// `root` is PEM.
    pub fn new(version: Version, root: &[u8], provider: Arc<CryptoProvider>) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(root)?)?;
        let mut tls = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![if version == Version::Http2 { "h2" } else { "h3" }.into()];
        Ok(Self { version, tls, tokens: Arc::new(quinn::TokenMemoryCache::default()) })
    }

    /// Over QUIC, it returns before the handshake if it has a session and `tls` allows early data.
    pub async fn connect(&self, address: SocketAddr, host: &str) -> Result<Session> {
        match self.version {
            Version::Http2 => self.connect_tcp(address, host).await,
            Version::Http3 => self.connect_quic(address, host).await,
        }
    }

    pub async fn connect_tls(
        &self,
        address: SocketAddr,
        host: &str,
    ) -> Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let connector = tokio_rustls::TlsConnector::from(Arc::new(self.tls.clone()));
        Ok(connector.connect(host.to_owned().try_into()?, socket).await?)
    }

    async fn connect_tcp(&self, address: SocketAddr, host: &str) -> Result<Session> {
        let stream = self.connect_tls(address, host).await?;
        ensure!(stream.get_ref().1.alpn_protocol() == Some(b"h2"), "the server lacks HTTP/2");
        let (sender, driver) =
            h2::client::Builder::new().enable_push(false).handshake(stream).await?;
        tokio::spawn(driver);
        Ok(Session::Http2(sender))
    }

    async fn connect_quic(&self, address: SocketAddr, host: &str) -> Result<Session> {
        let mut config =
            quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(self.tls.clone())?));
        let mut transport = quinn::TransportConfig::default();
        // Browsers send no probes, and know nothing of this extension.
        transport.mtu_discovery_config(None).ack_frequency_config(None);
        config.token_store(self.tokens.clone()).transport_config(transport.into());
        let endpoint = quinn::Endpoint::client((Ipv4Addr::LOCALHOST, 0).into())?;
        let quic = match endpoint.connect_with(config, address, host)?.into_0rtt() {
            Ok((quic, _)) => quic,
            Err(connecting) => connecting.await?,
        };
        let mut builder = h3::client::builder();
        let (mut driver, sender) =
            builder.send_grease(false).build(h3_quinn::Connection::new(quic.clone())).await?;
        tokio::spawn(async move { driver.wait_idle().await });
        Ok(Session::Http3(sender, quic))
    }
}

impl Session {
    /// A server may answer before it has the whole body, so a failure to send that is no error.
    pub async fn exchange(&self, request: http::Request<Bytes>) -> Result<http::Response<Vec<u8>>> {
        let ((head, body), mut received) = (request.into_parts(), Vec::new());
        let head = http::Request::from_parts(head, ());
        let response = match self.clone() {
            Self::Http2(sender) => {
                let (reply, mut stream) =
                    sender.ready().await?.send_request(head, body.is_empty())?;
                if !body.is_empty() {
                    let _ = stream.send_data(body, true);
                }
                let (head, mut pieces) = reply.await?.into_parts();
                // The server resets a stream whose request it has not read, once it has answered.
                while !pieces.is_end_stream()
                    && let Some(piece) = pieces.data().await
                {
                    let piece = piece?;
                    pieces.flow_control().release_capacity(piece.len())?;
                    received.put(piece);
                }
                head
            }
            Self::Http3(mut sender, _) => {
                let mut stream = sender.send_request(head).await?;
                if !body.is_empty() {
                    let _ = stream.send_data(body).await;
                }
                let _ = stream.finish().await;
                let mut head = stream.recv_response().await?;
                while head.status().is_informational() {
                    head = stream.recv_response().await?;
                }
                while let Some(piece) = stream.recv_data().await? {
                    received.put(piece);
                }
                head.into_parts().0
            }
        };
        Ok(http::Response::from_parts(response, received))
    }

    /// Tells the server that the connection has ended, once the runtime has had a turn.
    pub fn close(self) {
        if let Self::Http3(_, quic) = self {
            quic.close(quinn::VarInt::from_u32(0x100), b"");
        }
    }
}
