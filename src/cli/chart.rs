//! Stats as text: a bar chart of clicks over time, and where they came from.

use serde::Deserialize;
use unicode_width::UnicodeWidthStr;

use crate::analytics::{Interval, Point, Share, Stats};

const BAR_COLUMNS: u64 = 40;
const SHARES_SHOWN: usize = 5;

#[derive(Deserialize)]
pub struct StatsReport {
    #[serde(flatten)]
    stats: Stats,
    #[serde(default)]
    top_links: Vec<TopLink>,
    top_links_exact: Option<bool>,
    #[serde(default)]
    targets: Vec<Share>,
}

#[derive(Deserialize)]
struct TopLink {
    short_url: String,
    clicks: u64,
}

pub fn report(
    StatsReport { stats, top_links, top_links_exact, targets }: StatsReport,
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
    let title = if top_links_exact == Some(false) { "Top links (estimated)" } else { "Top links" };
    lines.extend(section(title, &top_links, clicks));
    if (&stats.lists_from, &stats.lists_to) != (&stats.from, &stats.to) {
        let [from, to] =
            [&stats.lists_from, &stats.lists_to].map(|time| label(time, Interval::Hour));
        lines.extend([String::new(), format!("The lists below count humans from {from} to {to}.")]);
    }
    lines.extend(section("Targets", &targets, targets.iter().map(|it| it.clicks).sum()));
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
    let line = |point: &Point| {
        let label = label(&point.at, interval);
        let bars = bar("█", point.humans) + &bar("░", point.bots);
        format!("{label}  {:>width$} {bars}", clicks(point)).trim_end().to_owned()
    };
    series.iter().skip_while(|point| clicks(point) == 0).map(line).collect()
}

fn label(time: &str, interval: Interval) -> String {
    time.replace('T', " ").chars().take(if interval == Interval::Hour { 16 } else { 10 }).collect()
}

fn section(title: &str, shares: &[Share], total: u64) -> Vec<String> {
    let Some(most) = shares.iter().map(|share| share.clicks).max() else { return Vec::new() };
    let count_width = most.to_string().len();
    let name_width = shares.iter().map(|share| share.name.width()).max().unwrap_or(0);
    let line = |Share { name, clicks }: &Share| {
        let padding = " ".repeat(name_width - name.width());
        let percent = 100.0 * *clicks as f64 / total.max(1) as f64;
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
