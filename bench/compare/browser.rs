//! Visits as a browser makes them, in any version of HTTP: a new connection, one request, a close.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use rustls::client::Resumption;
use rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
use rustls::crypto::aws_lc_rs::kx_group::X25519MLKEM768;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::{JoinSet, LocalSet};

use crate::bench::{Bench, Cores, HOST};
use crate::data::Links;
use crate::multiplexed::{Connector, Version};
use crate::peers::Certificate;
use crate::process::Server;
use crate::sample::Targets;
use crate::visitors::AGENTS;

const VISITORS: u64 = 32;
const VISIT_TIMEOUT: Duration = Duration::from_secs(60);
/// For the last connections' closes to go out.
const AFTERMATH: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Browser {
    connector: Connector,
    /// `None` for HTTP/1.1.
    version: Option<Version>,
}

impl Browser {
    /// It offers only the post-quantum key exchange and AES-128, so that every server does the same work.
    /// If it `resumes`, it sends early data where it can.
    pub fn new(version: Option<Version>, certificate: &Certificate, resumes: bool) -> Result<Self> {
        let mut provider =
            Arc::unwrap_or_clone(shorthop::sys::crypto::provider_with(&[X25519MLKEM768]));
        provider.cipher_suites = vec![TLS13_AES_128_GCM_SHA256];
        let root = std::fs::read(&certificate.chain)?;
        let mut connector =
            Connector::new(version.unwrap_or(Version::Http2), &root, provider.into())?;
        if version.is_none() {
            connector.tls.alpn_protocols = vec!["http/1.1".into()];
        }
        connector.tls.enable_early_data = resumes;
        if !resumes {
            connector.tls.resumption = Resumption::disabled();
            connector.tokens = Arc::new(quinn::NoneTokenStore);
        }
        Ok(Self { connector, version })
    }

    /// Returns how many visits it made and in how many seconds. Fails if a single one goes wrong.
    pub fn visit_for(
        &self,
        bench: &Bench,
        server: &Server,
        links: Links,
        duration: Duration,
    ) -> Result<(u64, f64)> {
        let (address, start) = (server.tls_address.context("it has no HTTPS")?, Instant::now());
        let visitor = |first: u64| {
            let (browser, fixed) = (self.clone(), server.fixed_location.clone());
            async move {
                let (mut targets, mut count) = (Targets::new(links.target_bytes), 0);
                while count == 0 || start.elapsed() < duration {
                    let (code, target) = targets.link(fastrand::u64(..links.count));
                    let location = browser.visit(address, code, (first + count) as usize).await?.0;
                    ensure!(location == fixed.as_deref().unwrap_or(target), "led to {location}");
                    count += 1;
                }
                Ok(count)
            }
        };
        let visits = async || {
            // A client that never sleeps costs no server a wake-up.
            tokio::spawn(async {
                loop {
                    tokio::task::yield_now().await;
                }
            });
            let counts = (0..VISITORS).map(visitor).collect::<JoinSet<_>>().join_all().await;
            let seconds = start.elapsed().as_secs_f64();
            tokio::time::sleep(AFTERMATH).await;
            Ok((counts.into_iter().sum::<Result<u64>>()?, seconds))
        };
        on_client_core(bench, visits).with_context(|| format!("visiting {}", server.name))
    }

    /// Returns where the link leads, and how long it took to learn that. It stays long enough to
    /// be given a session, if it would use one.
    pub async fn visit(
        &self,
        address: SocketAddr,
        code: &str,
        number: usize,
    ) -> Result<(String, Duration)> {
        let request = http::Request::get(format!("https://{HOST}/{code}"))
            .header("user-agent", AGENTS[number % AGENTS.len()])
            .header("accept", "text/html,*/*;q=0.8")
            .header("accept-language", "en")
            .header("accept-encoding", "gzip, deflate, br, zstd")
            .body(Bytes::new())?;
        let start = Instant::now();
        let visit = async {
            if self.version.is_none() {
                return Ok((self.exchange_http1(address, &request).await?, start.elapsed()));
            }
            let session = self.connector.connect(address, HOST).await?;
            let (reply, elapsed) = (session.exchange(request).await?, start.elapsed());
            if self.connector.tls.enable_early_data {
                tokio::time::sleep(2 * elapsed).await;
            }
            session.close();
            let location = reply.headers().get("location").context("no redirect")?;
            Ok((location.to_str()?.to_owned(), elapsed))
        };
        tokio::time::timeout(VISIT_TIMEOUT, visit).await?
    }

    async fn exchange_http1(
        &self,
        address: SocketAddr,
        request: &http::Request<Bytes>,
    ) -> Result<String> {
        let mut head = format!("GET {} HTTP/1.1\r\nHost: {HOST}\r\n", request.uri().path());
        for (name, value) in request.headers() {
            head += &format!("{name}: {}\r\n", value.to_str()?);
        }
        let mut stream = self.connector.connect_tls(address, HOST).await?;
        stream.write_all((head + "\r\n").as_bytes()).await?;
        let mut reply = Vec::new();
        while memchr::memmem::find(&reply, b"\r\n\r\n").is_none() {
            ensure!(stream.read_buf(&mut reply).await? > 0, "no reply");
        }
        stream.shutdown().await?;
        let location = str::from_utf8(&reply)?.lines().find_map(|it| it.strip_prefix("Location: "));
        Ok(location.context("no redirect")?.to_owned())
    }
}

pub fn on_client_core<T: Send>(
    bench: &Bench,
    work: impl AsyncFnOnce() -> Result<T> + Send,
) -> Result<T> {
    let run = || {
        bench.pin_this_thread(Cores::Client)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        LocalSet::new().block_on(&runtime, work())
    };
    std::thread::scope(|scope| scope.spawn(run).join().expect("the client does not panic"))
}
