//! Certificates: read from files or issued by ACME, chosen by SNI, and replaced while serving.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::kx_group::{SECP256R1, X25519, X25519MLKEM768};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert, ServerSessionMemoryCache};
use rustls::sign::CertifiedKey;
use x509_parser::extensions::GeneralName;

use super::sessions::SingleUseSessions;
use super::tickets::Ticketer;
use crate::http::{QuicConfig, TlsConfig};
use crate::sys::crypto::{provider, provider_with};
use crate::sys::metrics;

/// For TLS 1.2 clients that resume by session ID. All others carry their session in a ticket.
const SESSIONS_MAX: usize = 4096;
const EXPIRY: &str = "certificate_expiry_timestamp_seconds";
/// How many issued certificates get a series of that metric: those that expire first.
const REPORTED_HOSTS_MAX: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub struct Error {
    path: PathBuf,
    cause: String,
}

impl Error {
    fn at(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A chain with its private key.
#[derive(Clone, Debug)]
pub struct Certificate {
    key: Arc<CertifiedKey>,
    /// In lower case; may start with `*.`.
    names: Vec<String>,
    pub not_before: u64,
    pub not_after: u64,
}

impl Certificate {
    /// Reads PEM files, which may be one and the same.
    pub fn read(chain_path: &Path, key_path: &Path) -> Result<Self, Error> {
        let read = |path| std::fs::read(path).map_err(|error| Error::at(path, error));
        Self::parse((&read(chain_path)?, chain_path), (&read(key_path)?, key_path))
    }

    /// Parses the contents of PEM files. The paths are for error messages.
    pub fn parse(
        (chain, chain_path): (&[u8], &Path),
        (key, key_path): (&[u8], &Path),
    ) -> Result<Self, Error> {
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
        let chain = chain.map_err(|error| Error::at(chain_path, error))?;
        let leaf =
            chain.first().ok_or_else(|| Error::at(chain_path, "it holds no PEM certificate"))?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf)
            .map_err(|error| Error::at(chain_path, error))?;
        let names = dns_names(&leaf);
        let [not_before, not_after] = [leaf.validity().not_before, leaf.validity().not_after]
            .map(|time| time.timestamp().max(0) as u64);

        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| Error::at(key_path, "it holds no unencrypted PEM private key"))?;
        match CertifiedKey::from_der(chain, key, &provider()) {
            Ok(key) => Ok(Self { key: Arc::new(key), names, not_before, not_after }),
            Err(rustls::Error::InconsistentKeys(_)) => {
                Err(Error::at(key_path, format!("it is not the key of {}", chain_path.display())))
            }
            Err(error) => Err(Error::at(key_path, error)),
        }
    }
}

fn dns_names(leaf: &x509_parser::certificate::X509Certificate) -> Vec<String> {
    let extension = leaf.subject_alternative_name().ok().flatten();
    let names = extension.iter().flat_map(|extension| &extension.value.general_names);
    let dns = |name: &GeneralName| match name {
        GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
        _ => None,
    };
    names.filter_map(dns).collect()
}

/// The certificates by host name, for handshakes. It is replaced whole, so reading takes no lock.
#[derive(Debug, Default)]
struct NameIndex {
    /// A name may have several, such as an ECDSA and an RSA one. `*.a.example` is kept as `.a.example`.
    by_name: HashMap<String, Vec<Arc<CertifiedKey>>>,
    /// For a client that names no host, or one that we have no certificate for.
    fallback: Vec<Arc<CertifiedKey>>,
}

impl NameIndex {
    fn of<'a>(certificates: impl Iterator<Item = &'a Certificate>) -> Self {
        let mut index = Self::default();
        for Certificate { key, names, .. } in certificates {
            index.fallback.push(key.clone());
            for name in names {
                let name = name.strip_prefix('*').unwrap_or(name);
                index.by_name.entry(name.to_owned()).or_default().push(key.clone());
            }
        }
        index
    }

    fn find(&self, host: &str) -> Option<&Vec<Arc<CertifiedKey>>> {
        self.by_name.get(host).or_else(|| self.by_name.get(&host[host.find('.')?..]))
    }
}

#[derive(Debug, Default)]
struct Sources {
    /// In the order of the settings.
    from_files: Vec<Certificate>,
    /// By host.
    issued: BTreeMap<String, Certificate>,
    /// The hosts that have a series.
    reported: HashSet<String>,
}

impl Sources {
    fn report_first_to_expire(&mut self) {
        let mut first: Vec<_> = self.issued.iter().collect();
        if first.len() > REPORTED_HOSTS_MAX {
            first
                .select_nth_unstable_by_key(REPORTED_HOSTS_MAX, |&(host, it)| (it.not_after, host));
            first.truncate(REPORTED_HOSTS_MAX);
        }
        first.iter().for_each(|(host, certificate)| report_expiry(host, certificate));
        let reported = first.into_iter().map(|(host, _)| host.clone()).collect();
        for host in self.reported.difference(&reported) {
            metrics::unregister(EXPIRY, &[("certificate", host)]);
        }
        self.reported = reported;
    }
}

/// All of the server's certificates.
#[derive(Debug)]
pub struct Certificates {
    /// Pairs of a chain and its key.
    files: Vec<(PathBuf, PathBuf)>,
    sources: Mutex<Sources>,
    index: ArcSwap<NameIndex>,
    pub ticketer: Arc<Ticketer>,
}

impl Certificates {
    pub fn open(files: Vec<(PathBuf, PathBuf)>) -> Result<Arc<Self>, Error> {
        let certificates = Self {
            files,
            sources: Mutex::default(),
            index: ArcSwap::default(),
            ticketer: Arc::default(),
        };
        certificates.reload()?;
        Ok(Arc::new(certificates))
    }

    /// Reads the files again. If any is wrong, those read earlier stay in use.
    pub fn reload(&self) -> Result<(), Error> {
        let read = self.files.iter().map(|(chain, key)| Certificate::read(chain, key));
        let fresh = read.collect::<Result<Vec<_>, _>>()?;
        for ((path, _), certificate) in self.files.iter().zip(&fresh) {
            report_expiry(&path.to_string_lossy(), certificate);
        }
        self.change(|sources| sources.from_files = fresh);
        Ok(())
    }

    /// Whether one of the operator's own certificates is good for `host`.
    pub fn files_cover(&self, host: &str) -> bool {
        NameIndex::of(self.sources.lock().from_files.iter()).find(host).is_some()
    }

    /// Serves each host's issued certificate, or for `None` stops doing so.
    pub fn install(&self, changes: Vec<(String, Option<Certificate>)>) {
        self.change(|sources| {
            for (host, certificate) in changes {
                match certificate {
                    Some(certificate) => sources.issued.insert(host, certificate),
                    None => sources.issued.remove(&host),
                };
            }
            sources.report_first_to_expire();
        });
    }

    fn change(&self, change: impl FnOnce(&mut Sources)) {
        let mut sources = self.sources.lock();
        change(&mut sources);
        let all = sources.from_files.iter().chain(sources.issued.values());
        let mut index = NameIndex::of(all);
        // Issued keys are all of one kind, and a handshake must not try them one by one.
        index.fallback.truncate(sources.from_files.len() + 1);
        self.index.store(Arc::new(index));
    }

    /// One configuration for all workers, so that any of them can resume another's session.
    pub fn server_config(self: &Arc<Self>, http2: bool) -> Result<TlsConfig, rustls::Error> {
        let sessions = ServerSessionMemoryCache::new(SESSIONS_MAX);
        let protocols = [&b"h2"[..], b"http/1.1", b"http/1.0"];
        let with = |groups: &[_]| {
            let mut config = self.config_with(groups, &protocols[usize::from(!http2)..])?;
            config.ticketer = self.ticketer.clone();
            config.session_storage = sessions.clone();
            Ok::<_, rustls::Error>(config)
        };
        // A round trip is worth spending on the hybrid, but not on X25519 in place of P-256.
        Ok(TlsConfig::new(with(&key_exchanges())?, Some(with(&[X25519MLKEM768, SECP256R1])?)))
    }

    /// Like `server_config`, for QUIC. It has no ticketer, as rustls would then refuse early data.
    pub fn quic_config(self: &Arc<Self>, secret: &[u8; 32]) -> anyhow::Result<QuicConfig> {
        let mut config = self.config_with(&key_exchanges(), &[b"h3"])?;
        config.session_storage = Arc::new(SingleUseSessions::default());
        // The only size that QUIC allows (RFC 9001 4.6.1). Flow control limits the early data.
        config.max_early_data_size = u32::MAX;
        QuicConfig::new(config, secret)
    }

    fn config_with(
        self: &Arc<Self>,
        groups: &[&'static dyn SupportedKxGroup],
        protocols: &[&[u8]],
    ) -> Result<ServerConfig, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(provider_with(groups))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        // A visitor opens one connection at a time, and each handshake replaces the ticket it used.
        config.send_tls13_tickets = 1;
        Ok(config)
    }
}

/// P-384 is left out: rustls would prefer it to X25519, and it takes several times the CPU.
fn key_exchanges() -> [&'static dyn SupportedKxGroup; 3] {
    [X25519MLKEM768, X25519, SECP256R1]
}

fn report_expiry(name: &str, certificate: &Certificate) {
    let help = "When a certificate expires, by its file or, for ACME, its host.";
    metrics::gauge(EXPIRY, help, &[("certificate", name)]).set(certificate.not_after as i64);
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let index = self.index.load();
        let named = hello.server_name().and_then(|host| index.find(host));
        let mut choices = named.unwrap_or(&index.fallback).iter();
        choices
            .find(|choice| choice.key.choose_scheme(hello.signature_schemes()).is_some())
            .cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_certificates_that_expire_first_have_a_series() {
        let made = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
        let pem = made.cert.pem() + &made.signing_key.serialize_pem();
        let file = (pem.as_bytes(), Path::new("a.pem"));
        let sample = Certificate::parse(file, file).unwrap();
        let issued = |host: usize, not_after: usize| {
            let certificate = Certificate { not_after: not_after as u64, ..sample.clone() };
            (format!("{host}.example"), Some(certificate))
        };
        let reported = || {
            let series = format!("shorthop_{EXPIRY}{{certificate=\"");
            let host = |line: &str| line.strip_prefix(&series)?.split_once('.')?.0.parse().ok();
            let mut hosts: Vec<usize> = metrics::render().lines().filter_map(host).collect();
            hosts.sort_unstable();
            hosts
        };
        let certificates = Certificates::open(Vec::new()).unwrap();
        certificates.install((0..REPORTED_HOSTS_MAX + 9).map(|host| issued(host, host)).collect());
        assert_eq!(reported(), Vec::from_iter(0..REPORTED_HOSTS_MAX));
        certificates.install(vec![issued(0, usize::MAX), ("1.example".into(), None)]);
        assert_eq!(reported(), Vec::from_iter(2..REPORTED_HOSTS_MAX + 2));
    }
}
