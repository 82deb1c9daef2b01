//! `sessions`: list and end the sessions of people who have signed on.

use serde_json::json;

use super::output::{self, note};
use super::remote::ClientFlags;
use crate::client::escape;
use crate::sys::terminal::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop sessions
  shorthop sessions revoke ID

To end all of a person's sessions, use `shorthop keys revoke KEY_ID`.")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the sessions (the default)
    List,
    /// End a session at once
    Revoke {
        /// The session's ID, from `shorthop sessions list`
        id: String,
    },
}

pub fn run(Args { action, flags }: Args) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    let Some(Action::Revoke { id }) = action else {
        return flags.report(&client.get("/api/v1/sessions").read_json()?, |answer| {
            let fields = ["id", "key_id", "name", "owner", "role", "created_at", "expires_at"];
            output::print_records(&answer["sessions"], &fields)
        });
    };
    client.request("DELETE", &format!("/api/v1/sessions/{}", escape(&id))).send()?;
    note(&format!("Ended session {}", printable(&id)));
    flags.report(&json!({"revoked": id}), |_| Ok(()))
}
