//! `bulk`: counts the links that match a filter, asks, and changes them all.

use std::io::{self, IsTerminal};

use anyhow::bail;
use serde_json::json;

use super::filters::FilterFlags;
use super::link_flags::{EditFlags, require_change};
use super::output::{note, print};
use super::remote::ClientFlags;
use crate::app::UsageError;
use crate::sys::terminal::printable;
use crate::wire::{BulkInput, BulkResult};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop bulk --tag spring edit --active=false --dry-run
  shorthop bulk --target-host bad.example edit --blocked --ban-target
  shorthop bulk --key-id 7 --created-from 2026-03-01 trash --yes")]
pub struct Args {
    #[command(flatten)]
    filters: FilterFlags,
    #[command(subcommand)]
    action: Action,
    /// Only count
    #[arg(long, global = true)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long, global = true)]
    yes: bool,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Change the links
    Edit {
        #[command(flatten)]
        change: Box<EditFlags>,
        /// Add a tag, and keep the others; repeat it for more
        #[arg(long = "add-tag", value_name = "TAG")]
        add_tags: Vec<String>,
        /// Take a tag away; repeat it for more
        #[arg(long = "remove-tag", value_name = "TAG")]
        remove_tags: Vec<String>,
    },
    /// Move them to the trash
    Trash,
    /// Take them out of the trash
    Untrash,
    /// Delete them, with their clicks and history
    #[command(alias = "remove")]
    Delete,
}

pub fn run(Args { filters, action, dry_run, yes, flags }: Args) -> anyhow::Result<()> {
    let mut input = BulkInput { filter: filters.filter(), dry_run: true, ..BulkInput::default() };
    if input.filter.is_empty() {
        return Err(UsageError(
            "choose the links first, as in `shorthop bulk --tag old trash`".into(),
        )
        .into());
    }
    let verb = action.fill_in(&mut input)?;
    let client = flags.remote.connect()?;
    let send = |input: &BulkInput| {
        client.post("/api/v1/bulk").json(input).without_read_timeout().read_json()
    };
    let mut result: BulkResult = send(&input)?;
    let count = result.would_change.unwrap_or(0);
    let mut summary = format!("{} matched, {count} would be {verb}", result.matched);
    if !dry_run && count > 0 {
        note(&summary);
        if !yes {
            confirm()?;
        }
        result = send(&BulkInput { dry_run: false, ..input })?;
    }
    if !dry_run {
        (summary, result.would_change) =
            (format!("{} matched, {} {verb}", result.matched, result.changed), None);
    }
    for refusal in &result.refusals {
        note(&printable(&format!("{}/{}: {}", refusal.domain, refusal.code, refusal.detail)));
    }
    flags.report(&json!(result), |_| print(&summary))?;
    if result.refused > 0 {
        bail!("{} of the links cannot be {verb}", result.refused);
    }
    Ok(())
}

impl Action {
    /// Returns what then happens to a link.
    fn fill_in(self, input: &mut BulkInput) -> anyhow::Result<&'static str> {
        let (switch, verb) = match self {
            Self::Edit { change, add_tags, remove_tags } => {
                let (patch, changes_tags) =
                    (change.into_patch()?, add_tags.len() + remove_tags.len() > 0);
                let patch = if changes_tags { patch } else { require_change(patch)? };
                input.set = Some(serde_json::from_value(patch.into())?);
                (input.add_tags, input.remove_tags) = (add_tags, remove_tags);
                return Ok("changed");
            }
            Self::Trash => (&mut input.trash, "moved to the trash"),
            Self::Untrash => (&mut input.restore, "restored"),
            Self::Delete => (&mut input.delete, "deleted"),
        };
        *switch = true;
        Ok(verb)
    }
}

fn confirm() -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        bail!("nothing was changed: there is no terminal to ask on, so add --yes");
    }
    note("Go on? [y/N]");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        bail!("nothing was changed");
    }
    Ok(())
}
