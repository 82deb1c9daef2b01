//! Sends the tests' requests over HTTP/2 or HTTP/3.
//!
//! With `SHORTHOP_TEST_HTTP` set to 2 or 3, every [`Server`](super::Server) gets an HTTPS address too,
//! and [`Request::send`] goes there instead. So the tests of behaviour check every version.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use parking_lot::Mutex;
use shorthop::sys::crypto::provider;
use tokio::runtime::Runtime;

use super::multiplexed::{Connector, Session, Version};
use super::pki::Authority;
use super::{Port, Reply, Request, TIMEOUT};

pub const HOST: &str = "localhost";

static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::new);
/// The HTTPS address that stands for each plain one.
static DETOURS: LazyLock<Mutex<HashMap<SocketAddr, SocketAddr>>> = LazyLock::new(Mutex::default);

/// The version that the tests were asked to use in place of HTTP/1.1.
pub fn chosen_version() -> Option<Version> {
    match std::env::var("SHORTHOP_TEST_HTTP").ok()?.as_str() {
        "2" => Some(Version::Http2),
        "3" => Some(Version::Http3),
        other => panic!("SHORTHOP_TEST_HTTP is {other:?}, and not 2 or 3"),
    }
}

pub fn root_certificate() -> String {
    AUTHORITY.root()
}

/// Writes a key and a certificate for [`HOST`] into one file.
pub fn write_certificate(folder: &Path) -> PathBuf {
    let path = folder.join("localhost.pem");
    AUTHORITY.issue(HOST, &path);
    path
}

pub fn connector(version: Version) -> Connector {
    Connector::new(version, root_certificate().as_bytes(), provider()).unwrap()
}

/// A server's HTTPS address, on which it speaks every version.
pub struct HttpsPort {
    port: Port,
    plain: SocketAddr,
}

impl HttpsPort {
    pub fn beside(plain: SocketAddr) -> Self {
        Self { port: Port::claim(), plain }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// Writes a certificate into `folder`, and returns the flags to serve with.
    pub fn flags(&self, folder: &Path) -> Vec<String> {
        let path = write_certificate(folder);
        let (address, path) = (self.address(), path.display());
        let flags = [
            format!("--tls-listen={address}"),
            format!("--tls-cert={path}"),
            format!("--tls-key={path}"),
        ];
        flags.into_iter().chain(["--http2".into(), "--http3".into()]).collect()
    }

    /// Whether requests for the plain address come here, if a version has been chosen.
    pub fn set_detour(&self, is_taken: bool) {
        match is_taken {
            true => DETOURS.lock().insert(self.plain, self.address()),
            false => DETOURS.lock().remove(&self.plain),
        };
    }
}

impl Drop for HttpsPort {
    fn drop(&mut self) {
        self.set_detour(false);
    }
}

/// Sends a request in the chosen version, unless there is none or only HTTP/1.1 can express it.
pub(super) fn send_by_detour(request: &Request, plain: SocketAddr) -> Option<io::Result<Reply>> {
    let (version, address) = (chosen_version()?, *DETOURS.lock().get(&plain)?);
    request.to_multiplexed().ok()?;
    let send = || {
        // A QUIC client would wait in vain for a server that is down.
        std::net::TcpStream::connect(address)?;
        Multiplexed::open(&connector(version), address)?.send(request)
    };
    Some(send())
}

/// One connection of HTTP/2 or HTTP/3, which does nothing between calls.
pub struct Multiplexed {
    pub session: Session,
    pub runtime: Runtime,
}

impl Multiplexed {
    pub fn open(connector: &Connector, address: SocketAddr) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { session: in_time(&runtime, connector.connect(address, HOST))?, runtime })
    }

    pub fn send(&self, request: &Request) -> io::Result<Reply> {
        self.send_together(std::slice::from_ref(request)).map(|mut replies| replies.remove(0))
    }

    /// Has all of them under way at once.
    pub fn send_together(&self, requests: &[Request]) -> io::Result<Vec<Reply>> {
        in_time(&self.runtime, async {
            let start = |request: &Request| {
                let (session, request) = (self.session.clone(), request.to_multiplexed().unwrap());
                tokio::spawn(async move { session.exchange(request).await })
            };
            let mut replies = Vec::new();
            for task in requests.iter().map(start).collect::<Vec<_>>() {
                let (head, body) = task.await??.into_parts();
                let text = |value: &[u8]| String::from_utf8_lossy(value).into_owned();
                let headers = head
                    .headers
                    .iter()
                    .map(|(name, value)| (name.to_string(), text(value.as_bytes())));
                replies.push(Reply {
                    status: head.status.as_u16(),
                    headers: headers.collect(),
                    body,
                });
            }
            Ok(replies)
        })
    }
}

impl Drop for Multiplexed {
    fn drop(&mut self) {
        self.session.clone().close();
        self.runtime.block_on(async {
            for _ in 0..4 {
                tokio::task::yield_now().await;
            }
        });
    }
}

fn in_time<T>(runtime: &Runtime, work: impl Future<Output = anyhow::Result<T>>) -> io::Result<T> {
    runtime.block_on(async { tokio::time::timeout(TIMEOUT, work).await })?.map_err(io::Error::other)
}
