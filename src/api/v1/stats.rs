//! The stats routes: one link's clicks, and those of all the caller's links.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use crate::analytics::{self, Interval, Stats, StatsQuery, StatsScope};
use crate::api::{Allow, Answer, Call, Lane, Problem, Reply, Route};
use crate::http::Method;

const DEFAULT_SPAN_SECS: u64 = 30 * 24 * 60 * 60;

/// The stats of many links.
#[derive(Serialize, JsonSchema)]
struct OverallStats {
    #[serde(flatten)]
    stats: Stats,
    /// Up to ten, most clicked first.
    top_links: Vec<TopLink>,
}

/// A link and its clicks in the span.
#[derive(Serialize, JsonSchema)]
struct TopLink {
    code: String,
    domain: String,
    short_url: String,
    url: String,
    title: Option<String>,
    clicks: u64,
    humans: u64,
    bots: u64,
}

pub fn routes() -> Vec<Route> {
    let route = |path, handler: fn(&Call) -> Answer| {
        Route::new(Method::Get, path, Allow::Readers, Lane::Slow, handler)
            .query::<String>("from", "An RFC 3339 time, or the first day; 30 days before `to`")
            .query::<String>("to", "An RFC 3339 time, left out, or the last day; now")
            .query::<Interval>("interval", "The width of a point in the series; `day`")
            .query::<String>("tz", "The IANA time zone of days and hours; `UTC`")
    };
    vec![
        route("/api/v1/links/{code}/stats", link_stats)
            .summary("getLinkStats", "A link's clicks over time, and where they came from")
            .link_in_path()
            .returns::<Stats>(200, "The link's stats"),
        route("/api/v1/stats", overall_stats)
            .summary("getStats", "The clicks of all the links that the caller can see")
            .query::<String>("owner", "Only this owner's links")
            .returns::<OverallStats>(200, "The stats, with the most clicked links")
            .fails(404, "Analytics is off"),
    ]
}

fn link_stats(call: &Call) -> Answer {
    let stats = ask(call, StatsScope::Link(call.link()?.id))?;
    Ok(Reply::json(200, &stats))
}

fn overall_stats(call: &Call) -> Answer {
    let owner = match (call.caller.only_owner(), call.query("owner")) {
        (Some(own), Some(asked)) if own != asked => {
            return Err(Problem::forbidden("owner: this key sees only its own owner's links"));
        }
        (own, asked) => own.or(asked),
    };
    let scope = owner.map_or(StatsScope::Everyone, |owner| StatsScope::Owner(owner.to_owned()));
    let stats = ask(call, scope)?;
    let top_links = stats.top_links.iter().filter_map(|top| describe(call, top, owner)).collect();
    Ok(Reply::json(200, &OverallStats { stats, top_links }))
}

/// `None` for a link that has been deleted, or given to another owner, since its clicks.
fn describe(call: &Call, top: &analytics::LinkClicks, owner: Option<&str>) -> Option<TopLink> {
    let store = &call.app.store;
    let link = call
        .app
        .link(top.link)
        .filter(|link| owner.is_none_or(|owner| owner == link.spec.owner))?;
    Some(TopLink {
        code: link.code.to_string(),
        domain: store.view().catalog().domain(link.domain)?.host.to_string(),
        short_url: call.app.short_url(&link),
        url: link.spec.target.to_string(),
        title: link.spec.title,
        clicks: top.humans + top.bots,
        humans: top.humans,
        bots: top.bots,
    })
}

fn ask(call: &Call, scope: StatsScope) -> Result<Stats, Problem> {
    let off = || Problem::not_found("there are no stats: the server runs with --analytics off");
    let analytics = call.app.analytics.as_ref().ok_or_else(off)?;
    analytics.stats(&query(call, scope)?).map_err(|error| match error {
        analytics::Error::Invalid(cause) => Problem::invalid(cause),
        error => {
            tracing::warn!("cannot answer for stats: {error}");
            Problem::unavailable("the rollups cannot be read; the server's log has the cause")
        }
    })
}

fn query(call: &Call, scope: StatsScope) -> Result<StatsQuery, Problem> {
    // An unescaped plus, as in `Etc/GMT+1` or an offset, arrives as a space.
    let given =
        |name| call.query(name).filter(|text| !text.is_empty()).map(|t| t.replace(' ', "+"));
    let interval = match given("interval").as_deref() {
        None | Some("day") => Interval::Day,
        Some("hour") => Interval::Hour,
        Some(_) => return Err(Problem::field("interval", "must be hour or day")),
    };
    let zone = given("tz").map_or(Ok(TimeZone::UTC), |name| TimeZone::get(&name));
    let zone = zone.map_err(|_| Problem::field("tz", "is no IANA time zone, like Europe/Paris"))?;
    let time = |name| {
        let invalid =
            || Problem::field(name, "must be an RFC 3339 time or a date, like 2026-03-01");
        given(name)
            .map(|text| parse_time(&text, &zone, name == "to").ok_or_else(invalid))
            .transpose()
    };
    let to = time("to")?.unwrap_or(call.now + 1);
    let from = time("from")?.unwrap_or(to.saturating_sub(DEFAULT_SPAN_SECS));
    if from > to {
        return Err(Problem::field("from", "must not be after `to`, which is now by default"));
    }
    Ok(StatsQuery { scope, from, to, interval, zone })
}

/// Unix seconds. A date stands for its start in `zone`, or for its end.
fn parse_time(text: &str, zone: &TimeZone, end_of_day: bool) -> Option<u64> {
    let time = if text.len() == "2026-03-01".len() {
        let date: Date = text.parse().ok()?;
        let date = if end_of_day { date.tomorrow().ok()? } else { date };
        date.to_zoned_datetime(zone.clone()).ok()?.timestamp()
    } else {
        text.parse::<Timestamp>().ok()?
    };
    Some(u64::try_from(time.as_second()).unwrap_or(0))
}
