//! What every start prints: enough to make a first link, and never the key itself.

use std::io::{self, Write};
use std::path::Path;

use super::server_info::ServerInfo;
use super::settings::LogFormat;

pub fn print(info: &ServerInfo, links: u64, key_path: &Path, format: LogFormat) {
    let ServerInfo { api, base_url, .. } = info;
    let site = if info.admin_listen.is_empty() { base_url } else { api };
    let console = format!("{site}/-/console");
    let key = key_path.display().to_string();
    let curl = format!(
        r#"curl {api}/api/v1/links -H "Authorization: Bearer $(cat {})" -H 'Content-Type: application/json' -d '{{"url": "https://example.com/"}}'"#,
        shell_word(&key)
    );
    if format == LogFormat::Json {
        return tracing::info!(links, base_url, console, key_file = key, curl, "starting");
    }
    let version = env!("CARGO_PKG_VERSION");
    let noun = if links == 1 { "link" } else { "links" };
    let banner = format!(
        "Shorthop {version} serves {links} {noun} at {base_url}\n  Console:   {console}\n  \
         Admin key: {key}\n  Try:       {curl}\n"
    );
    // A closed standard output is no reason not to serve.
    let _ = io::stdout().write_all(banner.as_bytes());
}

fn shell_word(text: &str) -> String {
    match text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
