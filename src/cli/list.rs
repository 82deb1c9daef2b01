//! `list`: pages of links, as a table or as one JSON document.

use std::io::{self, Write};

use serde::Deserialize;
use serde_json::{Value, json};

use super::filters::FilterFlags;
use super::output::{TextTable, cell, json_text, note};
use super::remote::ClientFlags;
use crate::limits::{PAGE_DEFAULT_LINKS, PAGE_MAX_LINKS};
use crate::link::fields::StoredFields;
use crate::sys::clock::unix_now;
use crate::sys::terminal::printable;
use crate::wire::{LinkOrder, LinkPage, LinkView};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop list
  shorthop list example.com --tag print
  shorthop list --target-host example.com --sort clicks
  shorthop list --all --json")]
pub struct Args {
    #[command(flatten)]
    filters: FilterFlags,
    /// The order
    #[arg(long, value_enum, value_name = "BY", default_value_t)]
    sort: LinkOrder,
    /// How many to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = PAGE_DEFAULT_LINKS as u64)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// List every match
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on from where an earlier list ended
    #[arg(long, allow_hyphen_values = true)]
    cursor: Option<String>,
    #[command(flatten)]
    flags: ClientFlags,
}

/// Each page is printed as it comes, so that a million links need no more memory than one page.
pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let wanted = if args.all { u64::MAX } else { args.limit };
    let (mut listed, mut cursor) = (0, args.cursor.clone());
    loop {
        let limit = wanted.saturating_sub(listed).min(PAGE_MAX_LINKS as u64).to_string();
        let request = args.filters.apply(client.get("/api/v1/links")).query("limit", &limit);
        let request =
            request.query_if("sort", (args.sort == LinkOrder::Clicks).then_some("clicks"));
        // The links stay JSON, so that `--json` prints all that the server sent.
        let page: LinkPage<Value> = request.query_if("cursor", cursor).read_json()?;
        let print = if args.flags.json { print_json_items } else { print_rows };
        if !page.links.is_empty() {
            print(&page.links, listed == 0)?;
        }
        listed += page.links.len() as u64;
        cursor = page.next_cursor;
        if cursor.is_none() || listed >= wanted {
            return Ok(finish(&args, listed, cursor)?);
        }
    }
}

fn finish(args: &Args, listed: u64, cursor: Option<String>) -> io::Result<()> {
    if args.flags.json {
        let start = if listed == 0 { JSON_START } else { "\n" };
        return writeln!(io::stdout(), "{start}], \"next_cursor\": {}}}", Value::from(cursor));
    }
    match cursor {
        Some(at) => note(&format!("There are more: add --all, or --cursor {}", printable(&at))),
        None if listed == 0 => note("No links found."),
        None => {}
    }
    Ok(())
}

const JSON_START: &str = "{\"links\": [";

fn print_json_items(links: &[Value], first: bool) -> io::Result<()> {
    let items: Vec<String> = links.iter().map(json_text).collect();
    let text = format!("{}\n{}", if first { JSON_START } else { "," }, items.join(",\n"));
    io::stdout().write_all(text.as_bytes())
}

fn print_rows(links: &[Value], first: bool) -> io::Result<()> {
    let headings = ["SHORT URL", "CLICKS", "STATE", "CREATED", "TARGET", "TITLE"];
    let mut table = TextTable::new(if first { &headings } else { &[] }).numeric(1);
    for link in links {
        let link = LinkView::deserialize(link)?;
        let (clicks, state) = (link.clicks.to_string(), link.state(unix_now()).into());
        let StoredFields { created_at, url, title, .. } = link.fields;
        let day = cell(&json!(created_at)).split('T').take(1).collect();
        table.row(vec![link.short_url, clicks, state, day, cell(&url.into()), cell(&title.into())]);
    }
    table.print()
}
