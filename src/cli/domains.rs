//! `domains`: list, add, change and remove domains.

use serde_json::json;

use super::link_flags::{merge_patch, non_empty, require_change};
use super::output::{self, note};
use super::remote::ClientFlags;
use crate::client::domain_path;
use crate::sys::terminal::printable;
use crate::wire::DomainInput;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop domains add go.example.com --root-url https://example.com
  shorthop domains edit go.example.com --other-host www.go.example.com --clear root-url
  shorthop domains list
  shorthop domains remove go.example.com")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the domains (the default)
    List,
    /// Add a domain, or replace all of its settings
    Add(DomainFlags),
    /// Change some of a domain's settings
    Edit {
        #[command(flatten)]
        domain: DomainFlags,
        /// Unset a setting; repeat it for more
        #[arg(long, value_name = "SETTING")]
        #[arg(value_parser = ["root-url", "not-found-url", "other-hosts", "cache-seconds"])]
        clear: Vec<String>,
    },
    /// Remove a domain that has no links
    Remove {
        /// Its host name
        host: String,
    },
}

#[derive(clap::Args)]
struct DomainFlags {
    /// Its host name, such as go.example.com
    host: String,
    /// Where `/` leads
    #[arg(long, value_name = "URL")]
    root_url: Option<String>,
    /// Where unknown and ended links lead, instead of a 404
    #[arg(long, value_name = "URL")]
    not_found_url: Option<String>,
    /// For how long anyone may cache its 301s and 308s [default: only browsers, for 90]
    #[arg(long, value_name = "N")]
    cache_seconds: Option<u32>,
    /// Another host name that serves the same links, or *.example.com; repeat it for more
    #[arg(long = "other-host", value_name = "HOST")]
    other_hosts: Vec<String>,
}

impl DomainFlags {
    fn settings(self) -> DomainInput {
        DomainInput {
            root_url: self.root_url.into(),
            not_found_url: self.not_found_url.into(),
            other_hosts: non_empty(self.other_hosts).into(),
            cache_seconds: self.cache_seconds.into(),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { action, flags } = args;
    let client = flags.remote.connect()?;
    let at = |method, host: &str| client.request(method, &domain_path(host));
    let change = match action.unwrap_or(Action::List) {
        Action::Add(domain) => at("PUT", &domain.host).json(&domain.settings()),
        Action::Edit { domain, clear } => at("PATCH", &domain.host)
            .json(&require_change(merge_patch(&domain.settings(), &clear)?)?),
        Action::List => {
            return flags.report(&client.get("/api/v1/domains").read_json()?, |answer| {
                let fields = ["host", "default", "root_url", "not_found_url", "other_hosts"];
                output::print_records(&answer["domains"], &fields)
            });
        }
        Action::Remove { host } => {
            at("DELETE", &host).send()?;
            note(&format!("Removed {}", printable(&host)));
            return flags.report(&json!({"removed": host}), |_| Ok(()));
        }
    };
    flags.report(&change.read_json()?, output::print_fields)
}
