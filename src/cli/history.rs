//! `history`, `revert` and `changes`.

use serde_json::{Value, json};

use super::links::LinkArg;
use super::output::{self, note};
use super::remote::ClientFlags;
use crate::limits::PAGE_MAX_CHANGES;
use crate::sys::terminal::printable;
use crate::wire::Restore;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop history sale
  shorthop revert sale 3")]
pub struct History {
    #[command(flatten)]
    link: LinkArg,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn history(History { link, flags }: History) -> anyhow::Result<()> {
    let answer = link.request(&flags.remote.connect()?, "GET", "/history").read_json()?;
    flags.report(&answer, |answer| {
        let mut versions = answer["versions"].clone();
        for version in versions.as_array_mut().into_iter().flatten() {
            version["url"] = version["link"]["url"].take();
        }
        output::print_records(&versions, &["version", "at", "by", "fields", "url"])
    })
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  shorthop revert sale 3")]
pub struct Revert {
    #[command(flatten)]
    link: LinkArg,
    /// The version to bring back, from `shorthop history`
    #[arg(value_name = "VERSION")]
    number: u64,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn revert(Revert { link, number, flags }: Revert) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    let request =
        link.request(&client, "POST", "/restore").json(&Restore { version: Some(number) });
    flags.report(&request.read_json()?, output::print_fields)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop changes
  shorthop changes --cursor 1042-0 --json")]
pub struct Changes {
    /// How many to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=PAGE_MAX_CHANGES as u64))]
    limit: u64,
    /// List those after this change, and not the latest; 0-0 is before the first
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    flags: ClientFlags,
}

/// Lists changes oldest first.
pub fn changes(Changes { limit, cursor, flags }: Changes) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    let request = client.get("/api/v1/changes").query("limit", &limit.to_string());
    let request = request.query_if("newest_first", cursor.is_none().then_some("true"));
    let mut page: Value = request.query_if("cursor", cursor.as_ref()).read_json()?;
    let mut changes: Vec<Value> = serde_json::from_value(page["changes"].take())?;
    if cursor.is_none() {
        changes.reverse();
    }
    let next_cursor = changes.last().map(|last| output::cell(&last["cursor"])).or(cursor);
    flags.report(&json!({"changes": changes, "next_cursor": next_cursor}), |_| {
        for change in &mut changes {
            let parts = ["domain", "code", "path", "id"].map(|name| &change[name]);
            let parts: Vec<_> =
                parts.into_iter().filter(|it| !it.is_null()).map(output::cell).collect();
            change["name"] = parts.join("/").into();
        }
        output::print_records(&changes.into(), &["at", "by", "action", "kind", "name", "fields"])?;
        next_cursor.inspect(|at| note(&format!("For later ones, add --cursor {}", printable(at))));
        Ok(())
    })
}
