//! `shorthop stats`: a bar chart of clicks over time, and where they came from.

use serde::Deserialize;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::links::LinkArg;
use super::output::{print, print_json};
use super::remote::ServerFlags;
use crate::analytics::{Interval, Point, Share, Stats};
use crate::sys::terminal::printable;

const BAR_COLUMNS: u64 = 40;
const SHARES_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(
    mut_arg("link", |code| code.required(false).help("A link's code or short URL [default: all your links]")),
    after_help = "Examples:
  shorthop stats
  shorthop stats sale --from 2026-03-01 --to 2026-03-31 --tz Europe/Paris
  shorthop stats sale --interval hour --json"
)]
pub struct Args {
    #[command(flatten)]
    code: Option<LinkArg>,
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
    #[command(flatten)]
    remote: ServerFlags,
}

#[derive(Deserialize)]
struct StatsReport {
    #[serde(flatten)]
    stats: Stats,
    #[serde(default)]
    top_links: Vec<TopLink>,
}

#[derive(Deserialize)]
struct TopLink {
    short_url: String,
    clicks: u64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.remote.connect()?;
    let request = match &args.code {
        Some(code) => code.request(&client, "GET", "/stats"),
        None => client.get("/api/v1/stats"),
    };
    let hourly = args.interval == Interval::Hour;
    let from = args.from.or_else(|| hourly.then(|| start_of_last_day(args.to.as_deref()))?);
    let local_zone = || jiff::tz::TimeZone::system().iana_name().map(str::to_owned);
    let zone = args.tz.or_else(local_zone).unwrap_or_else(|| "UTC".to_owned());
    let answer: Value = request
        .query_if("from", from)
        .query_if("to", args.to)
        .query("interval", if hourly { "hour" } else { "day" })
        .query("tz", &zone)
        .read_json()?;
    if args.json {
        return Ok(print_json(&answer)?);
    }
    for line in report(serde_json::from_value(answer)?, args.interval, &zone) {
        print(&printable(&line))?;
    }
    Ok(())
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

fn report(
    StatsReport { stats, top_links }: StatsReport,
    interval: Interval,
    zone: &str,
) -> Vec<String> {
    let Stats { clicks, humans, bots, .. } = stats;
    let mut lines =
        vec![format!("Clicks: {clicks}   █ humans: {humans}   ░ bots: {bots}   ({zone})")];
    if clicks == 0 {
        return lines;
    }
    lines.push(String::new());
    lines.extend(chart(&stats.series, interval));
    let top_links: Vec<_> = top_links
        .into_iter()
        .map(|top| Share { name: top.short_url, clicks: top.clicks })
        .collect();
    lines.extend(section("Top links", &top_links, clicks));
    for (title, shares) in [
        ("Referrers", stats.referrers),
        ("Countries", stats.countries),
        ("Browsers", stats.browsers),
        ("Systems", stats.systems),
        ("Devices", stats.devices),
    ] {
        let total = shares.iter().map(|share| share.clicks).sum();
        lines.extend(section(title, &shares[..shares.len().min(SHARES_SHOWN)], total));
    }
    lines
}

/// Returns a bar for each point from the first that has a click. Bars round up, so one click shows.
fn chart(series: &[Point], interval: Interval) -> Vec<String> {
    let clicks = |point: &Point| point.humans + point.bots;
    let peak = series.iter().map(clicks).max().unwrap_or(0);
    let width = peak.to_string().len();
    let bar = |mark: &str, count: u64| mark.repeat((count * BAR_COLUMNS).div_ceil(peak) as usize);
    let label_chars = if interval == Interval::Hour { 16 } else { 10 };
    let line = |point: &Point| {
        let label: String = point.at.replace('T', " ").chars().take(label_chars).collect();
        let bars = bar("█", point.humans) + &bar("░", point.bots);
        format!("{label}  {:>width$} {bars}", clicks(point)).trim_end().to_owned()
    };
    series.iter().skip_while(|point| clicks(point) == 0).map(line).collect()
}

fn section(title: &str, shares: &[Share], total: u64) -> Vec<String> {
    let Some(first) = shares.first() else { return Vec::new() };
    let count_width = first.clicks.to_string().len();
    let name_width = shares.iter().map(|share| share.name.width()).max().unwrap_or(0);
    let line = |Share { name, clicks }: &Share| {
        let padding = " ".repeat(name_width - name.width());
        let percent = 100.0 * *clicks as f64 / total as f64;
        format!("  {name}{padding}  {clicks:>count_width$}  {percent:3.0}%")
    };
    [String::new(), title.to_owned()].into_iter().chain(shares.iter().map(line)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_scaled_to_the_busiest_point_and_never_hide_a_click() {
        let point =
            |hour, humans, bots| Point { at: format!("2026-03-01T0{hour}:00:00Z"), humans, bots };
        let series = [point(0, 0, 0), point(1, 300, 100), point(2, 0, 0), point(3, 1, 0)];
        assert_eq!(
            chart(&series, Interval::Hour),
            [
                &format!("2026-03-01 01:00  400 {}{}", "█".repeat(30), "░".repeat(10)),
                "2026-03-01 02:00    0",
                "2026-03-01 03:00    1 █",
            ]
        );
    }
}
