//! The settings of `shorthop serve`. Each flag here is also a variable and a key: see `setting_sources`.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::{ValueEnum, value_parser};
use ipnet::IpNet;
use url::Url;

use super::server_info::DEFAULT_DATA;
use super::{analytics, cluster, duration, sign_on, size};
use crate::link::{Product, Schemes};
use crate::server::Io;

const SOURCES_HELP: &str = "Each flag is also a variable (--base-url is SHORTHOP_BASE_URL; lists are \
comma-separated) and a key of the settings file (base_url). A flag beats a variable, and a variable \
beats the file.

Examples:
  shorthop serve
  shorthop serve --listen 0.0.0.0:8080 --base-url https://sho.example
  shorthop serve --config /etc/shorthop/shorthop.toml";

/// No log is larger.
const CACHE_MAX_BYTES: u64 = 4096 << 30;

/// An `Option` that a value can switch off. clap takes a plain one to mean that the flag is absent.
type Optional<T> = Option<T>;

#[derive(clap::Args)]
#[command(after_help = SOURCES_HELP)]
pub struct Settings {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The data folder, made if absent
    #[arg(long, value_name = "DIR", default_value = DEFAULT_DATA)]
    pub data: PathBuf,
    /// An address for plain HTTP; repeatable [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub listen: Vec<SocketAddr>,
    /// The start of short URLs, without a path [default: from --listen]
    #[arg(long, value_name = "URL", value_parser = base_url)]
    pub base_url: Option<Url>,
    /// Serve the API, console and metrics here, and not on the public addresses
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub admin_listen: Option<SocketAddr>,
    /// Threads that serve requests, each pinned to a core [default: the cores allowed]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// How workers wait for sockets
    #[arg(long, value_enum, default_value = "auto")]
    pub io: Io,
    /// Memory for the links that visitors ask for, such as 64GiB; auto is half of what the indexes leave
    #[arg(long, value_name = "SIZE", default_value = "auto", value_parser = size_or_auto)]
    pub cache_size: Optional<u64>,
    /// Ignore the checkpoint, and verify and replay the whole log before serving
    #[arg(long)]
    pub rebuild: bool,
    /// Delete links this long after they expire, such as 30d
    #[arg(long, value_name = "TIME", default_value = "never", value_parser = duration_or_never)]
    pub purge_expired_after: Optional<Duration>,
    /// How long earlier versions, the feed of changes and the trash are kept; 0s keeps none
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = duration)]
    pub history: Duration,
    /// The room for earlier versions; one owner gets a sixteenth, and the feed an eighth as much again
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = history_size)]
    pub history_size: u64,

    #[command(flatten, next_help_heading = "Guards")]
    pub guards: GuardSettings,
    #[command(flatten, next_help_heading = "Single sign-on")]
    pub oidc: sign_on::OidcSettings,
    #[command(flatten, next_help_heading = "HTTPS")]
    pub tls: TlsSettings,
    #[command(flatten, next_help_heading = "Logs")]
    pub logs: LogSettings,
    #[command(flatten, next_help_heading = "Analytics")]
    pub analytics: analytics::AnalyticsSettings,
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: cluster::ClusterSettings,
}

#[derive(clap::Args)]
pub struct GuardSettings {
    /// Let anyone create links, without a key
    #[arg(long)]
    pub anonymous: bool,
    /// Links a minute that one address may create without a key
    #[arg(long, value_name = "N", default_value = "30", value_parser = value_parser!(u32).range(1..))]
    pub anonymous_rate: u32,
    /// Let visitors preview and report links, as --anonymous also does
    #[arg(long)]
    pub abuse_pages: bool,
    /// An origin whose pages may call the API with a key; repeatable
    #[arg(long, value_name = "URL", value_parser = base_url)]
    pub cors_origin: Vec<Url>,
    /// Also serve this product's API, for its clients; repeatable
    #[arg(long, value_name = "PRODUCT")]
    pub compat: Vec<Product>,
    /// Visits a second allowed from one address
    #[arg(long, value_name = "N", default_value = "off", value_parser = rate_or_off)]
    pub redirect_rate: Optional<u32>,
    /// 404s a second allowed from one address
    #[arg(long, value_name = "N", default_value = "off", value_parser = rate_or_off)]
    pub miss_rate: Optional<u32>,
    /// A network whose X-Forwarded-For is believed; repeatable
    #[arg(long, value_name = "CIDR", value_parser = network)]
    pub trusted_proxy: Vec<IpNet>,
    /// Let a --trusted-proxy name the client in a PROXY v1 or v2 header
    #[arg(long)]
    pub proxy_protocol: bool,
    /// A scheme that targets may have besides http and https; repeatable
    #[arg(long, value_name = "NAME", value_parser = Schemes::parse_name)]
    pub allow_scheme: Vec<String>,
    /// Target hosts and URL prefixes to refuse, one a line, or a hosts file; read again on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub blocklist: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct TlsSettings {
    /// An address for HTTPS; repeatable
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub tls_listen: Vec<SocketAddr>,
    /// A PEM certificate chain; repeatable, chosen by SNI; read again on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Vec<PathBuf>,
    /// The PEM private key of each --tls-cert, in the same order
    #[arg(long, value_name = "FILE")]
    pub tls_key: Vec<PathBuf>,
    /// Offer HTTP/2 on the HTTPS addresses
    #[arg(long)]
    pub http2: bool,
    /// Serve HTTP/3 on the UDP ports of the HTTPS addresses, and announce it by Alt-Svc
    #[arg(long)]
    pub http3: bool,
    /// Get certificates for every domain by ACME, agreeing to the authority's terms
    #[arg(long, value_name = "ADDR", value_parser = email)]
    pub acme_email: Option<String>,
    /// The ACME authority
    #[arg(
        long,
        value_name = "URL",
        default_value = "https://acme-v02.api.letsencrypt.org/directory"
    )]
    pub acme_directory: Url,
    /// PEM roots to trust for --acme-directory, in place of the system's
    #[arg(long, value_name = "FILE")]
    pub acme_root: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct LogSettings {
    /// The form of log lines, on standard error and in the access log
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    pub log_format: LogFormat,
    /// The least important lines to write
    #[arg(long, value_name = "LEVEL", value_enum, default_value = "info")]
    pub log_level: LogLevel,
    /// Log every request to this file, or - for standard output; opened again on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub access_log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080 or [::]:80")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "give an address or a network, such as 10.0.0.0/8")
}

fn base_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("give an http or https URL, such as https://sho.example")?;
    if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
        return Err("it cannot have a path, query or fragment");
    }
    if url.host_str().is_some_and(|host| host.contains('*')) {
        return Err("it must name one host, without *");
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it cannot have a user name or password");
    }
    Ok(url)
}

fn email(text: &str) -> Result<String, &'static str> {
    match text.split_once('@') {
        Some((user, host)) if !user.is_empty() && host.contains('.') => Ok(text.to_owned()),
        _ => Err("give an email address"),
    }
}

fn rate_or_off(text: &str) -> Result<Option<u32>, &'static str> {
    match text.parse() {
        Ok(rate @ 1..) => Ok(Some(rate)),
        _ if text == "off" => Ok(None),
        _ => Err("give a whole number from 1, or off"),
    }
}

fn size_or_auto(text: &str) -> Result<Option<u64>, &'static str> {
    let bytes = || size(text).filter(|bytes| *bytes <= CACHE_MAX_BYTES);
    (text != "auto").then(|| bytes().ok_or("give MiB or GiB, up to 4096GiB, or auto")).transpose()
}

fn history_size(text: &str) -> Result<u64, &'static str> {
    size(text).filter(|bytes| *bytes > 0).ok_or("give MiB or GiB, such as 512MiB")
}

fn duration_or_never(text: &str) -> Result<Option<Duration>, &'static str> {
    (text != "never").then(|| duration(text)).transpose()
}
