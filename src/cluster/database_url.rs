//! The connection string, in either of libpq's forms, and the defaults that a cluster needs.

use std::error::Error as _;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use regex::Regex;
use tokio_postgres::Config;
use tokio_postgres::config::TargetSessionAttrs;

use super::tls::Verification;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEPALIVE: Duration = Duration::from_secs(5);

/// A parsed connection string. It can hold a password, so it has no `Debug` or `Display`.
#[derive(Clone)]
pub struct DatabaseUrl {
    pub(super) config: Config,
    pub(super) verification: Verification,
}

impl DatabaseUrl {
    /// Parses a connection string. The error never quotes it, because of the password.
    pub fn parse(text: &str) -> Result<Self, String> {
        // tokio-postgres accepts neither `sslrootcert` nor the verify modes, so they are taken out.
        let (text, roots) = take_setting(text, "sslrootcert");
        let verifying = Regex::new(r"\bsslmode\s*=\s*'?verify-(full|ca)'?").expect("it is valid");
        let verification = match roots.as_deref() {
            Some("system") => Verification::SystemRoots,
            Some(file) => Verification::RootsFile(PathBuf::from(file)),
            None if verifying.is_match(&text) => Verification::SystemRoots,
            None => Verification::Off,
        };
        let parsed = verifying.replace(&text, "sslmode=require").parse::<Config>();
        let mut config = parsed.map_err(|error| match error.source() {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err("it names no host; give, say, postgres://USER@HOST/DATABASE".into());
        }
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        if config.get_application_name().is_none() {
            config.application_name("shorthop");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config, verification })
    }

    /// Returns a timeout for connecting that is long enough to try every host.
    pub(super) fn total_connect_timeout(&self) -> Duration {
        let hosts = self.config.get_hosts().len().max(self.config.get_hostaddrs().len());
        self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT) * (hosts as u32 + 1)
    }
}

/// Returns the text without the setting `name`, and that setting's value.
fn take_setting(text: &str, name: &str) -> (String, Option<String>) {
    let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
    let value = if is_url { "=([^&]*)&?" } else { r"\s*=\s*('[^']*'|\S*)" };
    let setting = Regex::new(&format!(r"\b{name}{value}")).expect("it is valid");
    let value = setting.captures(text).map(|found| match is_url {
        true => percent_decode_str(&found[1]).decode_utf8_lossy().into_owned(),
        false => found[1].trim_matches('\'').to_owned(),
    });
    (setting.replace(text, "").into_owned(), value)
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::SslMode;

    use super::*;

    #[test]
    fn verification_is_read_from_both_forms() {
        let file = || Verification::RootsFile("/etc/a b.pem".into());
        for (text, roots, mode) in [
            ("postgres://u@a,b/d", Verification::Off, SslMode::Prefer),
            ("postgres://u@a/d?sslmode=verify-full", Verification::SystemRoots, SslMode::Require),
            ("postgres://a?sslrootcert=/etc/a%20b.pem&sslmode=verify-ca", file(), SslMode::Require),
            ("host=a sslmode=require sslrootcert='/etc/a b.pem' user=u", file(), SslMode::Require),
        ] {
            let url = DatabaseUrl::parse(text).unwrap();
            assert_eq!((url.verification, url.config.get_ssl_mode()), (roots, mode), "{text}");
        }
    }

    #[test]
    fn an_error_names_the_cause_and_not_the_password() {
        let error = DatabaseUrl::parse("postgres://u:hunter2@a/d?colour=red").err().unwrap();
        assert!(error.contains("colour") && !error.contains("hunter2"), "{error}");
        assert!(DatabaseUrl::parse("user=u").err().unwrap().contains("no host"));
    }
}
