//! `keys`: list, make and revoke API keys.

use std::num::NonZeroU32;

use serde_json::json;

use super::link_flags::{non_empty, time};
use super::output::{self, cell, note};
use super::remote::ClientFlags;
use crate::client::escape;
use crate::link::ANONYMOUS;
use crate::link::fields::JsonTime;
use crate::sys::terminal::printable;
use crate::wire::{ANONYMOUS_KEY_WARNING, KeyInput};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop keys add marketing --role writer --rate 600
  shorthop keys list
  shorthop keys revoke ID")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the keys, without their secrets (the default)
    List,
    /// Make a key, and print it this once
    #[command(alias = "create")]
    Add {
        /// Whose key it is. Keys of one owner share their links
        owner: String,
        /// admin: everything; editor: every link; writer: its owner's links; reader: only sees those;
        /// auditor: sees everything; metrics: only metrics
        #[arg(long, default_value = "writer")]
        #[arg(value_parser = ["admin", "editor", "writer", "reader", "auditor", "metrics"])]
        role: String,
        /// The most links that it may make in a minute [default: no limit]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        rate: Option<u32>,
        /// A domain that it may make links on; repeat it for more [default: all]
        #[arg(long = "domain", value_name = "HOST")]
        domains: Vec<String>,
        /// Who or what uses it; its changes are signed with this
        #[arg(long)]
        name: Option<String>,
        /// When it stops working: RFC 3339, or a local date or time [default: never]
        #[arg(long, value_name = "WHEN", value_parser = time)]
        expires_at: Option<JsonTime>,
    },
    /// Revoke a key at once. Its links stay live
    #[command(alias = "remove")]
    Revoke {
        /// The key's ID, from `shorthop keys list`
        id: String,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { action, flags } = args;
    let client = flags.remote.connect()?;
    match action.unwrap_or(Action::List) {
        Action::List => flags.report(&client.get("/api/v1/keys").read_json()?, |answer| {
            let fields =
                ["id", "owner", "role", "rate", "domains", "created_at", "expires_at", "name"];
            output::print_records(&answer["keys"], &fields)
        }),
        Action::Add { owner, role, rate, domains, name, expires_at } => {
            let (rate, domains) = (rate.and_then(NonZeroU32::new), non_empty(domains));
            let key = KeyInput { owner, role: Some(role), rate, domains, name, expires_at };
            let made = client.post("/api/v1/keys").json(&key).read_json()?;
            if key.owner == ANONYMOUS {
                note(&format!("warning: {ANONYMOUS_KEY_WARNING}"));
            }
            flags.report(&made, |made| {
                let [id, key] = ["id", "key"].map(|name| printable(&cell(&made[name])));
                note(&format!("Made key {id}. Keep it now: it cannot be shown again."));
                output::print(&key)
            })
        }
        Action::Revoke { id } => {
            client.request("DELETE", &format!("/api/v1/keys/{}", escape(&id))).send()?;
            note(&format!("Revoked key {}", printable(&id)));
            flags.report(&json!({"revoked": id}), |_| Ok(()))
        }
    }
}
