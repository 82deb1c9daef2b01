//! The flags that name a running server and the API key to send to it.

use super::local::FolderFlags;
use super::output;
use crate::app::UsageError;
use crate::client::Client;

// Flatten these into a command's own flags.
#[derive(clap::Args, Clone)]
#[command(mut_args = make_global)]
pub struct ServerFlags {
    /// The server's URL [default: the one running on the local data folder]
    #[arg(long, value_name = "URL", env = "SHORTHOP_SERVER")]
    server: Option<String>,
    /// An API key [default: the local server's admin key]
    #[arg(long, env = "SHORTHOP_KEY", hide_env_values = true, allow_hyphen_values = true)]
    key: Option<String>,
    #[command(flatten)]
    local: FolderFlags,
}

/// Gives these flags their own heading in the help, and lets them follow a subcommand too.
fn make_global(flag: clap::Arg) -> clap::Arg {
    match flag.get_id().as_str() {
        "server" | "key" | "data" | "config" => flag.global(true).help_heading("Server"),
        _ => flag,
    }
}

impl ServerFlags {
    pub fn connect(&self) -> anyhow::Result<Client> {
        let server = self.server.clone().map_or_else(|| self.local.server(), Ok)?;
        let key = match &self.key {
            Some(key) => Some(key.clone()),
            None => self.local_key_for(&server)?,
        };
        Client::new(&server, key.as_deref()).map_err(|error| UsageError(error.to_string()).into())
    }

    /// Returns the local admin key, but only if the user named its folder too or `server` runs on
    /// that folder. Otherwise the key could be sent to a stranger.
    fn local_key_for(&self, server: &str) -> anyhow::Result<Option<String>> {
        if self.server.is_none() || self.local.data.is_some() || self.local.config.is_some() {
            return self.local.key().map(Some);
        }
        let is_local = self.local.server().is_ok_and(|own| own == server.trim_end_matches('/'));
        Ok(self.local.key().ok().filter(|_| is_local))
    }
}

// The flags that most commands that call the API share.
#[derive(clap::Args)]
pub struct ClientFlags {
    /// Print the server's answer as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub remote: ServerFlags,
}

impl ClientFlags {
    /// Prints `answer` as JSON with `--json`, and otherwise calls `print_text`.
    pub fn report(
        &self,
        answer: &serde_json::Value,
        print_text: impl FnOnce(&serde_json::Value) -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        Ok(if self.json { output::print_json(answer) } else { print_text(answer) }?)
    }
}
