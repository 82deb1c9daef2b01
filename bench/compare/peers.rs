//! The servers that Shorthop is compared with, each set up as well as we know how.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use tempfile::TempDir;

use crate::bench::{Bench, Cores, HOST, installed};
use crate::data::Links;
use crate::process::{Server, free_address};
use crate::sample::{self, Targets};

/// The length of the load tester's requests, by which the floor counts them.
const REQUEST_BYTES: usize = 259;

/// One self-signed ECDSA P-256 certificate, for every server.
pub struct Certificate {
    pub chain: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificate {
    pub fn new(bench: &Bench) -> Result<Self> {
        let (folder, pair) = (bench.scratch()?, KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?);
        let signed = CertificateParams::new([HOST.into()])?.self_signed(&pair)?;
        let (chain, key) = (folder.path().join("chain.pem"), folder.path().join("key.pem"));
        fs::write(&chain, signed.pem())?;
        fs::write(&key, pair.serialize_pem())?;
        Ok(Self { chain, key, _folder: folder })
    }

    /// Turns the load tester to a server's TLS port.
    pub fn aim(&self, server: &mut Server, address: std::net::SocketAddr) {
        server.tls_address = Some(address);
        server.load_args[0] = format!("https://{address}");
        server.load_args.push(format!("--ca-cert={}", self.chain.display()));
    }
}

/// A request for the first sample link, as long as the load tester's.
pub fn visit() -> Vec<u8> {
    let head =
        format!("GET /{} HTTP/1.1\r\nHost: {HOST}\r\nUser-Agent: ", sample::code(0).escape_ascii());
    format!("{head:x<width$}\r\n\r\n", width = REQUEST_BYTES - 4).into_bytes()
}

pub fn floor(bench: &Bench, links: Links) -> Result<Server> {
    let (address, location) =
        (free_address()?, Targets::new(links.target_bytes).link(0).1.to_owned());
    let mut command = bench.command(&bench.binary("examples/floor"), Cores::Server);
    command.args([
        format!("--listen={address}"),
        format!("--location={location}"),
        format!("--request-bytes={REQUEST_BYTES}"),
    ]);
    let mut server = Server::start("floor", command, address, &visit(), bench.scratch()?)?;
    server.fixed_location = Some(location);
    Ok(server)
}

#[derive(Default)]
pub struct Nginx<'a> {
    pub access_log: bool,
    pub http2: bool,
    pub certificate: Option<&'a Certificate>,
}

impl Nginx<'_> {
    pub fn start(self, bench: &Bench, links: Links) -> Result<Server> {
        self.start_with(bench, &links.nginx_map(bench)?, &visit())
    }

    /// `probe` is a request that the map redirects.
    pub fn start_with(self, bench: &Bench, map: &Path, probe: &[u8]) -> Result<Server> {
        let program = match self.certificate {
            Some(_) => bench.tls_peer("nginx", "nginx-light")?,
            None => installed("nginx", "nginx-light")?,
        };
        let (scratch, address, tls_address) = (bench.scratch()?, free_address()?, free_address()?);
        // Debian's nginx is too old for this directive.
        let http2 = if self.http2 { "http2 on;" } else { "" };
        let tls = self.certificate.map(|Certificate { chain, key, .. }| {
            format!("listen {tls_address} ssl deferred backlog=4096; {http2} ssl_certificate {chain:?}; ssl_certificate_key {key:?};")
        });
        let config = include_str!("nginx.conf")
            .replace("@map@", &format!("{map:?}"))
            .replace("@address@", &address.to_string())
            .replace(
                "@access_log@",
                if self.access_log { "access.log combined buffer=64k" } else { "off" },
            )
            .replace("@tls@", &tls.unwrap_or_default());
        fs::write(scratch.path().join("nginx.conf"), config)?;
        let mut command = bench.command(&program, Cores::Server);
        command.arg("-p").arg(scratch.path()).args(["-e", "stderr", "-c", "nginx.conf"]);
        let mut server = Server::start("nginx", command, address, probe, scratch)?;
        self.certificate.inspect(|certificate| certificate.aim(&mut server, tls_address));
        Ok(server)
    }
}

/// Caddy with one fixed redirect, because it would search a map of links from top to bottom.
pub fn caddy(
    bench: &Bench,
    program: &Path,
    links: Links,
    certificate: &Certificate,
) -> Result<Server> {
    let (scratch, address, tls_address) = (bench.scratch()?, free_address()?, free_address()?);
    let location = Targets::new(links.target_bytes).link(0).1.to_owned();
    let config = include_str!("Caddyfile")
        .replace("@port@", &address.port().to_string())
        .replace("@tls_port@", &tls_address.port().to_string())
        .replace("@certificate@", &format!("{:?} {:?}", certificate.chain, certificate.key))
        .replace("@location@", &format!("{location:?}"));
    fs::write(scratch.path().join("Caddyfile"), config)?;
    let mut command = bench.command(program, Cores::Server);
    command.current_dir(scratch.path()).arg("run");
    command.env("XDG_DATA_HOME", scratch.path()).env("XDG_CONFIG_HOME", scratch.path());
    // Spends memory so that it collects garbage less often.
    command.env("GOGC", "800");
    let mut server = Server::start("Caddy", command, address, &visit(), scratch)?;
    certificate.aim(&mut server, tls_address);
    server.fixed_location = Some(location);
    Ok(server)
}

pub fn haproxy(bench: &Bench, links: Links) -> Result<Server> {
    let program = installed("haproxy", "haproxy")?;
    let map = links
        .file(bench, "haproxy.map", "", |out, code, target| writeln!(out, "/{code} {target}"))?;
    let (scratch, address) = (bench.scratch()?, free_address()?);
    std::os::unix::fs::symlink(map, scratch.path().join("links.map"))?;
    let config = include_str!("haproxy.cfg").replace("@address@", &address.to_string());
    fs::write(scratch.path().join("haproxy.cfg"), config)?;
    let mut command = bench.command(&program, Cores::Server);
    command.current_dir(scratch.path()).args(["-db", "-f", "haproxy.cfg"]);
    Server::start("HAProxy", command, address, &visit(), scratch)
}
