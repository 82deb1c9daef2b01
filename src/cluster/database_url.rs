//! What a libpq connection string and its environment variables mean, and how to connect by them.

use std::collections::HashMap;
use std::error::Error as _;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode, TargetSessionAttrs};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Error as PgError, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{TlsSettings, Verification};
use super::{conninfo, passfile};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEPALIVE: Duration = Duration::from_secs(5);

/// Keywords that mean the same to tokio-postgres, which parses their values.
const DRIVER_KEYWORDS: [&str; 14] = [
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "connect_timeout",
    "tcp_user_timeout",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "channel_binding",
    "load_balance_hosts",
    "sslnegotiation",
];
const FILE_KEYWORDS: [&str; 4] = ["sslrootcert", "sslcert", "sslkey", "passfile"];
/// Keywords that take only these values. Every value but `sslmode`'s asks for what a node does anyway.
const CHOICES: [(&str, &[&str]); 7] = [
    ("sslmode", &["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ("target_session_attrs", &["any", "read-write", "read-only", "primary"]),
    ("gssencmode", &["disable", "prefer"]),
    ("sslcertmode", &["allow"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];
/// The variables that stand in for an absent keyword. Some are for keywords that are refused, so
/// that a demand for security is never passed over.
const VARIABLES: [(&str, &str); 18] = [
    ("PGPASSWORD", "password"),
    ("PGPASSFILE", "passfile"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
    ("PGGSSENCMODE", "gssencmode"),
    ("PGSSLCERTMODE", "sslcertmode"),
    ("PGSSLMINPROTOCOLVERSION", "ssl_min_protocol_version"),
    ("PGSSLSNI", "sslsni"),
    ("PGSSLCRL", "sslcrl"),
    ("PGSSLCRLDIR", "sslcrldir"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGREQUIREPEER", "requirepeer"),
    ("PGSERVICE", "service"),
];

/// A host's name, its `hostaddr` and its port.
type Address<'a> = (&'a str, Option<&'a str>, &'a str);
type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;
type Connected =
    (Client, Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>);

/// A parsed connection string. It can hold a password, so it has no `Debug` or `Display`.
#[derive(Clone)]
pub struct DatabaseUrl {
    /// Never empty.
    hosts: Vec<DatabaseHost>,
    pub(super) tls: TlsSettings,
}

#[derive(Clone)]
struct DatabaseHost {
    config: Config,
    /// The mode to try if the host turns down that of `config`.
    fallback: Option<SslMode>,
}

impl DatabaseUrl {
    /// Parses a connection string. The error never quotes it, because of the password.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_in(text, &|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    fn parse_in(text: &str, environment: Environment<'_>) -> Result<Self, String> {
        let environment = &|name: &str| environment(name).filter(|value| !value.is_empty());
        let keywords = Keywords::read(text, environment)?;
        let (tls, modes) = keywords.tls()?;
        let (shared, passwords) = (keywords.driver_config()?, keywords.passfile(environment));
        let user = keywords.get("user").map(String::from).or_else(|| environment("USER"));
        let user = user.unwrap_or_default();
        let database = keywords.get("dbname").unwrap_or(&user);
        let mut hosts = Vec::new();
        for (name, address, port) in keywords.addresses()? {
            let mut config = shared.clone();
            config.host(name).port(port.parse().map_err(|_| "a port is not a number to 65535")?);
            if let Some(address) = address {
                config.hostaddr(address.parse().map_err(|_| "hostaddr is not an IP address")?);
            }
            // PostgreSQL has no TLS on a Unix socket, and libpq asks for none.
            let is_socket = name.starts_with('/') && address.is_none();
            let (mode, fallback) = if is_socket { (SslMode::Disable, None) } else { modes };
            config.ssl_mode(mode);
            let is_default_socket = matches!(name, "/var/run/postgresql" | "/run/postgresql");
            let listed_as = if is_default_socket { "localhost" } else { name };
            if let Some(password) = passfile::find(&passwords, [listed_as, port, database, &user]) {
                config.password(password);
            }
            hosts.push(DatabaseHost { config, fallback });
        }
        Ok(Self { hosts, tls })
    }

    /// Returns the hosts and the database's name, which are safe to show.
    pub(super) fn address(&self) -> String {
        let host = |DatabaseHost { config, .. }: &DatabaseHost| {
            let name = config.get_hosts().first().map_or(String::new(), |host| match host {
                Host::Tcp(name) => name.clone(),
                Host::Unix(folder) => folder.display().to_string(),
            });
            format!("{name}:{}", config.get_ports().first().unwrap_or(&5432))
        };
        let (hosts, config) = (Vec::from_iter(self.hosts.iter().map(host)), &self.hosts[0].config);
        format!(
            "{}/{}",
            hosts.join(","),
            config.get_dbname().or(config.get_user()).unwrap_or_default()
        )
    }

    /// Connects to the first host that accepts writes, or returns the last host's error.
    pub(super) async fn connect(&self, tls: &MakeRustlsConnect) -> Result<Connected, PgError> {
        let mut hosts: Vec<_> = self.hosts.iter().collect();
        if hosts[0].config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }
        let mut result = hosts[0].connect(tls).await;
        for host in &hosts[1..] {
            if result.is_err() {
                result = host.connect(tls).await;
            }
        }
        result
    }

    /// Makes every later `connect` try the hosts, and their addresses, in a random order.
    pub(super) fn shuffle_hosts(&mut self) {
        for host in &mut self.hosts {
            host.config.load_balance_hosts(LoadBalanceHosts::Random);
        }
    }

    /// Returns a timeout for connecting that is long enough to try every host.
    pub(super) fn total_connect_timeout(&self) -> Duration {
        let each = self.hosts[0].config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        each.saturating_mul(self.hosts.len() as u32 + 1)
    }
}

impl DatabaseHost {
    async fn connect(&self, tls: &MakeRustlsConnect) -> Result<Connected, PgError> {
        let first = self.config.connect(tls.clone()).await;
        let Some(mode) = self.fallback.filter(|_| first.as_ref().is_err_and(is_turned_down)) else {
            return first;
        };
        match self.config.clone().ssl_mode(mode).connect(tls.clone()).await {
            // A server that wants TLS refuses all plaintext, which hides the real cause.
            Err(_) if mode == SslMode::Disable => first,
            second => second,
        }
    }
}

/// Returns true if the TLS handshake or the authentication failed.
fn is_turned_down(error: &PgError) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
    cause.is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code().is_some_and(|code| code.code().starts_with("28"))
}

/// The settings of the string and the environment together, all of them supported.
#[derive(Default)]
struct Keywords {
    values: HashMap<String, String>,
    hosts: Vec<String>,
    hostaddrs: Vec<String>,
    ports: Vec<String>,
}

impl Keywords {
    fn read(text: &str, environment: Environment<'_>) -> Result<Self, String> {
        let mut keywords = Self::default();
        for (keyword, value) in conninfo::parse(text)? {
            let list = value.split(',').map(String::from);
            match &*keyword {
                "host" => keywords.hosts.extend(list),
                "hostaddr" => keywords.hostaddrs.extend(list),
                "port" => keywords.ports.extend(list),
                "keepalives_count" => keywords.set("keepalives_retries", value)?,
                _ => keywords.set(&keyword, value)?,
            }
        }
        for (variable, keyword) in VARIABLES {
            if let (None, Some(value)) = (keywords.values.get(keyword), environment(variable)) {
                keywords.set(keyword, value).map_err(|cause| format!("{variable}: {cause}"))?;
            }
        }
        if environment("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            keywords.values.entry("sslmode".into()).or_insert("require".into());
        }
        Ok(keywords)
    }

    fn set(&mut self, keyword: &str, value: String) -> Result<(), String> {
        match CHOICES.iter().find(|(name, _)| *name == keyword) {
            Some((_, choices)) if choices.contains(&&*value) => {}
            Some((_, choices)) => {
                return Err(format!("{keyword} is supported only as {}", choices.join(", ")));
            }
            None if DRIVER_KEYWORDS.contains(&keyword) || FILE_KEYWORDS.contains(&keyword) => {}
            // Other text may be a piece of a password that lacks its quotes or escapes.
            None if keyword.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') => {
                return Err(format!("the keyword {keyword:?} is not supported"));
            }
            None => return Err("a keyword is malformed; quote or escape the password".into()),
        }
        self.values.insert(keyword.into(), value);
        Ok(())
    }

    fn get(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn addresses(&self) -> Result<Vec<Address<'_>>, String> {
        let names = if self.hosts.is_empty() { &self.hostaddrs } else { &self.hosts };
        let mut ports: Vec<&str> = self.ports.iter().map(String::as_str).collect();
        if ports.len() > names.len() {
            // A URL's host has no port, and its query gives one.
            ports.retain(|port| !port.is_empty());
        }
        if names.is_empty() {
            return Err("it names no host; give, say, postgres://USER@HOST/DATABASE".into());
        }
        if ![0, names.len()].contains(&self.hostaddrs.len()) {
            return Err("host and hostaddr are lists of different lengths".into());
        }
        if ![0, 1, names.len()].contains(&ports.len()) {
            return Err("give one port, or one for each host".into());
        }
        let addresses = names.iter().enumerate().map(|(index, name)| {
            let port = ports.get(index).or(ports.first()).copied().filter(|port| !port.is_empty());
            (&**name, self.hostaddrs.get(index).map(String::as_str), port.unwrap_or("5432"))
        });
        Ok(addresses.collect())
    }

    /// Returns the TLS settings, the mode of a first attempt, and that of a second one.
    fn tls(&self) -> Result<(TlsSettings, (SslMode, Option<SslMode>)), String> {
        let roots = self.get("sslrootcert");
        let mode = match (self.get("sslmode").unwrap_or("prefer"), roots) {
            (weak @ ("disable" | "allow"), Some("system")) => {
                return Err(format!("sslrootcert=system needs sslmode=verify-full, not {weak}"));
            }
            // Anybody can get a public authority's certificate for some name.
            (_, Some("system")) | ("verify-ca", None) => "verify-full",
            (mode, _) => mode,
        };
        let verification = match (mode, roots.filter(|roots| *roots != "system")) {
            ("verify-full", None) => Verification::SystemRoots,
            ("disable", _) | (_, None) => Verification::Off,
            (_, Some(path)) => {
                Verification::RootsFile { path: path.into(), checks_name: mode == "verify-full" }
            }
        };
        let modes = match mode {
            "disable" => (SslMode::Disable, None),
            "allow" => (SslMode::Disable, Some(SslMode::Prefer)),
            // Unlike libpq, never answer a failed verification with plaintext.
            "prefer" => (SslMode::Prefer, roots.is_none().then_some(SslMode::Disable)),
            _ => (SslMode::Require, None),
        };
        if modes.0 != SslMode::Require && self.get("sslnegotiation") == Some("direct") {
            return Err(format!(
                "sslnegotiation=direct needs sslmode=require or above, not {mode}"
            ));
        }
        if modes.0 != SslMode::Require && verification != Verification::Off {
            tracing::warn!("sslmode={mode} allows plaintext despite sslrootcert; use verify-full");
        }
        let identity = match (self.get("sslcert").filter(|_| mode != "disable"), self.get("sslkey"))
        {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (Some(_), None) => return Err("sslcert needs sslkey".into()),
            (None, _) => None,
        };
        Ok((TlsSettings { verification, identity }, modes))
    }

    /// Returns the settings that all hosts share, with the defaults that a cluster needs.
    fn driver_config(&self) -> Result<Config, String> {
        let pairs = DRIVER_KEYWORDS.iter().filter_map(|keyword| {
            let value = self.get(keyword)?.replace('\\', r"\\").replace('\'', r"\'");
            Some(format!("{keyword}='{value}' "))
        });
        let parsed = pairs.collect::<String>().parse::<Config>();
        let mut config = parsed.map_err(|error| error.source().unwrap_or(&error).to_string())?;
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        if config.get_application_name().is_none() {
            config.application_name("shorthop");
        }
        Ok(config)
    }

    /// Returns the text of the password file, or none if it is not needed or cannot be used.
    fn passfile(&self, environment: Environment<'_>) -> String {
        let default = || Some(Path::new(&environment("HOME")?).join(".pgpass"));
        let path = self.get("passfile").map(PathBuf::from);
        let path = path.or_else(|| default().filter(|path| path.exists()));
        let Some(path) = path.filter(|_| self.get("password").is_none()) else {
            return String::new();
        };
        let text = passfile::read(&path);
        text.inspect_err(|cause| tracing::warn!(cause, "the password file is not used"))
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` are written `NAME=value`, with spaces between them.
    fn parse(text: &str, variables: &str) -> Result<DatabaseUrl, String> {
        DatabaseUrl::parse_in(text, &|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        })
    }

    #[test]
    fn verification_is_read_from_both_forms() {
        let file = || Verification::RootsFile { path: "/etc/a b.pem".into(), checks_name: false };
        for (text, roots, mode) in [
            ("postgres://u@a,b/d", Verification::Off, SslMode::Prefer),
            ("postgres://u@a/d?sslmode=verify-full", Verification::SystemRoots, SslMode::Require),
            ("postgres://a?sslrootcert=/etc/a%20b.pem&sslmode=verify-ca", file(), SslMode::Require),
            ("host=a sslmode=require sslrootcert='/etc/a b.pem' user=u", file(), SslMode::Require),
        ] {
            let url = parse(text, "").unwrap();
            let found = (url.tls.verification, url.hosts[0].config.get_ssl_mode());
            assert_eq!(found, (roots, mode), "{text}");
        }
    }

    #[test]
    fn every_way_to_ask_for_verification_demands_tls() {
        for (text, variables) in [
            ("host=a sslrootcert=system", ""),
            ("host=a sslrootcert=system sslmode=prefer", ""),
            ("host=a sslrootcert=system sslmode=require", ""),
            ("host=a sslmode=verify-ca", "PGSSLMODE=disable"),
            ("host=a", "PGSSLMODE=verify-full"),
            ("host=a", "PGSSLROOTCERT=system"),
            ("host=a sslmode=disable sslmode = 'verify\\-full'", ""),
            ("host=a sslrootcert=f sslrootcert=system", ""),
            ("host=a password='sslrootcert=f sslmode=disable'sslmode=verify-full", ""),
            ("postgres://a?ssl%6dode=verify%2Dfull", ""),
            ("postgres://a/d?sslmode=verify-full&user=u@b", ""),
            ("postgres://u:sslrootcert=f@a?sslmode=verify-full", ""),
        ] {
            let DatabaseUrl { hosts, tls } = parse(text, variables).unwrap();
            let found = (tls.verification, hosts[0].config.get_ssl_mode(), hosts[0].fallback);
            assert_eq!(found, (Verification::SystemRoots, SslMode::Require, None), "{text}");
        }
    }

    #[test]
    fn a_password_is_never_read_as_settings() {
        let url = parse(r"host=a password='\\\' sslmode=verify-full sslrootcert=f'", "").unwrap();
        let password = url.hosts[0].config.get_password().unwrap();
        assert_eq!(password, br"\' sslmode=verify-full sslrootcert=f");
        assert_eq!(url.tls.verification, Verification::Off);
    }

    #[test]
    fn each_host_gets_its_port() {
        for (text, ports) in [
            ("postgres://a:1,b", [1, 5432]),
            ("postgres://a,b?port=2", [2, 2]),
            ("host=a port=1 host=b port=2", [1, 2]),
            ("hostaddr=::1,127.0.0.1", [5432, 5432]),
        ] {
            let hosts = parse(text, "").unwrap().hosts;
            let found: Vec<_> = hosts.iter().map(|host| host.config.get_ports()[0]).collect();
            assert_eq!(found, ports, "{text}");
        }
    }

    #[test]
    fn an_error_names_the_cause_and_not_the_password() {
        for (text, variables, cause) in [
            ("postgres://u:hunter2@a/d?colour=red", "", "colour"),
            ("host=a password=x hunter2=y", "", "malformed"),
            ("user=u", "", "no host"),
            ("host=a sslcrl=f", "", "sslcrl"),
            ("host=a", "PGSSLCRL=f", "PGSSLCRL"),
            ("host=a", "PGSERVICE=s", "PGSERVICE"),
            ("host=a", "PGSSLMODE=verify_full", "PGSSLMODE"),
            ("host=a sslmode=''", "", "sslmode"),
            ("host=a gssencmode=require", "", "gssencmode"),
            ("host=a target_session_attrs=standby", "", "target_session_attrs"),
            ("host=a connect_timeout=soon", "", "connect_timeout"),
            ("host=a sslmode=disable", "PGSSLROOTCERT=system", "verify-full"),
            ("host=a sslnegotiation=direct", "", "sslmode=require"),
            ("host=a sslcert=f", "", "sslkey"),
        ] {
            let error = parse(text, variables).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }
}
