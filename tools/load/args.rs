//! The command line.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum, value_parser};
use url::Url;

use crate::sample;

const DURATION_MAX: Duration = Duration::from_secs(24 * 60 * 60);

/// A load tester for redirect servers. Aim it only at servers that are yours.
#[derive(Parser)]
#[command(name = "shorthop-load", version)]
pub enum Command {
    /// Create the sample links that `run` follows; safe to repeat
    Fill(FillArgs),
    /// Follow links for a while, check every reply, and report rate and latency
    Run(Box<RunArgs>),
    /// Write a man page for each command into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Args)]
pub struct ServerArgs {
    /// The server, such as http://127.0.0.1:8080
    #[arg(value_parser = server_url)]
    pub url: Url,
    /// An API key, needed to create links
    #[arg(long, env = "SHORTHOP_KEY", hide_env_values = true, value_parser = header_value)]
    pub key: Option<String>,
    /// Trust this PEM certificate instead of the system's roots
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
}

#[derive(Args)]
pub struct SampleArgs {
    /// How many sample links
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u64).range(1..=sample::LINKS_MAX))]
    pub links: u64,
    /// The length of their targets
    #[arg(long, value_name = "N", default_value_t = sample::TARGET_BYTES, value_parser = target_bytes)]
    pub target_bytes: usize,
}

#[derive(Args)]
pub struct FillArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub sample: SampleArgs,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub sample: SampleArgs,
    /// Follow your own links instead: a code, white space and its target on each line
    #[arg(long, value_name = "FILE", conflicts_with_all = ["links", "target_bytes"])]
    pub links_file: Option<PathBuf>,
    /// How long to send, such as 500ms, 30s or 5m; a day at most
    #[arg(short, long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub duration: Duration,
    /// Leave this much of the start out of the latencies
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub warmup: Option<Duration>,
    /// How long to wait for the replies still missing at the end
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    pub timeout: Duration,
    /// Connections, over all threads
    #[arg(short, long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u32).range(1..=100_000))]
    pub connections: u32,
    /// Threads that send
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub threads: u32,
    /// Requests sent together on a connection
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    pub pipeline: u32,
    /// Open a connection for each request, and reset it after the reply
    #[arg(long, conflicts_with = "pipeline")]
    pub reconnect: bool,
    /// Open loop: requests a second, timed from when each was due [default: closed loop]
    #[arg(short, long, value_name = "N", value_parser = rate)]
    pub rate: Option<f64>,
    /// Which links are followed
    #[arg(long, value_enum, default_value_t = Traffic::Uniform)]
    pub traffic: Traffic,
    /// The skew of Zipf traffic
    #[arg(long, value_name = "S", default_value_t = 1.0, value_parser = exponent)]
    pub zipf_exponent: f64,
    /// The share of requests, from 0 to 1, that create a link. These links stay on the server
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    pub creates: f64,
    /// Also create this many links a second, on connections of their own
    #[arg(long, value_name = "N", value_parser = rate)]
    pub create_rate: Option<f64>,
    /// Vary User-Agent and Referer, as real visitors do
    #[arg(long)]
    pub varied_visitors: bool,
    /// The name for the Host header and for TLS [default: the URL's]
    #[arg(long, value_name = "NAME", value_parser = header_value)]
    pub host: Option<String>,
    /// The status that every redirect must have
    #[arg(long, value_name = "CODE", default_value_t = 302, value_parser = value_parser!(u16).range(300..400))]
    pub expect_status: u16,
    /// The Location that every redirect must have [default: its link's target]
    #[arg(long, value_name = "URL")]
    pub expect_location: Option<String>,
    /// Whether a new TLS connection resumes the session of the one before
    #[arg(long, value_enum, default_value_t = Handshake::Resumed)]
    pub handshake: Handshake,
    /// The TLS key exchange to offer. The report says which was agreed
    #[arg(long, value_enum, default_value_t = KeyExchange::Hybrid)]
    pub key_exchange: KeyExchange,
    /// How to drive the sockets
    #[arg(long, value_enum, default_value_t = Io::Auto)]
    pub io: Io,
    /// Never sleep: the most exact timing, at the price of a whole core for each thread
    #[arg(long)]
    pub spin: bool,
    /// Repeat the choice of links of another run with this seed [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Traffic {
    /// Each link as often as any other
    Uniform,
    /// A few links most of the time
    Zipf,
    /// Only the first link
    Single,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Handshake {
    Resumed,
    Full,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum KeyExchange {
    /// As browsers do: the post-quantum X25519MLKEM768, and classical ones for a server without it
    Hybrid,
    /// Only X25519
    X25519,
    /// Only P-256
    P256,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Io {
    Auto,
    Uring,
    Epoll,
}

fn server_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("give a URL that starts with http:// or https://")?;
    if url.path() != "/" || url.query().is_some() || !url.username().is_empty() {
        return Err("give only the scheme, host and port".into());
    }
    Ok(url)
}

fn header_value(text: &str) -> Result<String, String> {
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("must be printable ASCII without spaces".into());
    }
    Ok(text.to_owned())
}

fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse::<jiff::SignedDuration>().ok().and_then(|span| span.try_into().ok());
    let parsed: Duration = parsed.ok_or("give a time with its unit, such as 500ms, 30s or 5m")?;
    if parsed.is_zero() || parsed > DURATION_MAX {
        return Err("must be more than zero and at most 24h".into());
    }
    Ok(parsed)
}

fn within<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: std::str::FromStr + PartialOrd + std::fmt::Display,
{
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("must be a number from {} to {}", range.start(), range.end()))
}

fn target_bytes(text: &str) -> Result<usize, String> {
    within(text, sample::TARGET_BYTES_RANGE)
}

fn rate(text: &str) -> Result<f64, String> {
    within(text, 0.01..=1e8)
}

fn share(text: &str) -> Result<f64, String> {
    within(text, 0.0..=1.0)
}

fn exponent(text: &str) -> Result<f64, String> {
    within(text, 0.1..=5.0)
}
