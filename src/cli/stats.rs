//! `shorthop stats`: the clicks of some links, the tags, or the misses.

use std::io::{self, Write};

use serde_json::Value;

use super::chart;
use super::links::LinkArg;
use super::output::{cell, note, print, print_json, print_records};
use super::remote::ServerFlags;
use crate::analytics::Interval;
use crate::client::{ApiRequest, Client};
use crate::limits::MISSES_MAX_ROWS;
use crate::sys::terminal::printable;
use crate::wire::TagPage;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop stats
  shorthop stats sale --from 2026-03-01 --to 2026-03-31 --tz Europe/Paris
  shorthop stats --tag spring --interval hour --csv > spring.csv
  shorthop stats --tags
  shorthop stats --misses --domain www.example.com")]
pub struct Args {
    /// A link's code or short URL [default: all your links]
    #[arg(value_name = "CODE", conflicts_with_all = ["tag", "owner", "tags", "misses"])]
    link: Option<String>,
    /// The code's domain or, without a code, only this domain
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
    /// Only links that have this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only this owner's links
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// List the tags instead, with their links and all those links' clicks
    #[arg(long, conflicts_with_all = ["tag", "from", "to", "interval", "tz", "misses"])]
    tags: bool,
    /// List the paths that most often led nowhere instead
    #[arg(long, conflicts_with_all = ["tag", "owner", "interval"])]
    misses: bool,
    /// The span's first day, or an RFC 3339 time [default: 30 days before its end; by hour, one]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The span's last day, or an RFC 3339 time [default: now]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// What one bar stands for
    #[arg(long, value_enum, default_value = "day")]
    interval: Interval,
    /// An IANA time zone [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// Print the server's JSON
    #[arg(long)]
    json: bool,
    /// Print the series, or the list, as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    remote: ServerFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.remote.connect()?;
    if args.tags {
        return tags(&args, &client);
    }
    let hourly = args.interval == Interval::Hour;
    let interval = if hourly { "hour" } else { "day" };
    let request = match &args.link {
        Some(code) => {
            LinkArg::new(code.clone(), args.domain.clone()).request(&client, "GET", "/stats")
        }
        None if args.misses => args.filtered(client.get("/api/v1/misses")),
        None => args.filtered(client.get("/api/v1/stats")),
    };
    let from =
        args.from.clone().or_else(|| hourly.then(|| start_of_last_day(args.to.as_deref()))?);
    let local_zone = || jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
    let zone = args.tz.clone().or_else(local_zone).unwrap_or_else(|| "UTC".to_owned());
    let request = request
        .query_if("from", from)
        .query_if("to", args.to.as_ref())
        .query_if("interval", (!args.misses).then_some(interval))
        .query_if(
            "limit",
            (args.misses && (args.csv || args.json)).then(|| MISSES_MAX_ROWS.to_string()),
        )
        .query("tz", &zone);
    if args.csv {
        return Ok(io::stdout().write_all(&request.query("format", "csv").read_bytes()?)?);
    }
    let answer: Value = request.read_json()?;
    if args.json {
        print_json(&answer)?;
    } else if args.misses {
        note(&format!("From {} to {}", cell(&answer["from"]), cell(&answer["to"])));
        print_records(&answer["misses"], &["count", "domain", "path", "last_at"])?;
    } else {
        for line in chart::report(serde_json::from_value(answer)?, args.interval, &zone) {
            print(&printable(&line))?;
        }
    }
    Ok(())
}

fn tags(args: &Args, client: &Client) -> anyhow::Result<()> {
    let mut all = TagPage { tags: Vec::new(), next_cursor: None };
    loop {
        let request = args.filtered(client.get("/api/v1/tags")).query_if("cursor", all.next_cursor);
        let page: TagPage = request.read_json()?;
        all.tags.extend(page.tags);
        all.next_cursor = page.next_cursor;
        if all.next_cursor.is_none() {
            break;
        }
    }
    if args.csv {
        return Ok(io::stdout().write_all(&all.to_csv())?);
    }
    let all = serde_json::to_value(all)?;
    Ok(if args.json {
        print_json(&all)
    } else {
        print_records(&all["tags"], &["name", "links", "clicks"])
    }?)
}

impl Args {
    fn filtered<'a>(&self, request: ApiRequest<'a>) -> ApiRequest<'a> {
        request
            .query_if("tag", self.tag.as_ref())
            .query_if("owner", self.owner.as_ref())
            .query_if("domain", self.domain.as_ref())
            .without_read_timeout()
    }
}

/// Returns the start of the day that ends at `to`. An invalid `to` is left for the server to report.
fn start_of_last_day(to: Option<&str>) -> Option<String> {
    let end = match to {
        Some(date) if date.len() == "2026-03-01".len() => {
            return date.parse::<jiff::civil::Date>().ok().map(|date| date.to_string());
        }
        Some(time) => time.parse().ok()?,
        None => jiff::Timestamp::now(),
    };
    jiff::Timestamp::from_second(end.as_second() - 24 * 60 * 60).ok().map(|time| time.to_string())
}
