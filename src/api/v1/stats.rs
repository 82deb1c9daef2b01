//! The statistics of one link, and of all the caller's links.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::access::Allow;
use crate::analytics::{Interval, Stats};
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::{Error, Lane, OverallStats, StatsSpan};
use crate::sys::clock::UnixSecs;

pub(super) fn routes() -> Vec<Route> {
    let with_span = |route: Route| {
        route
            .query::<String>("from", "An RFC 3339 time, or the first day; 30 days before `to`")
            .query::<String>("to", "An RFC 3339 time, left out, or the last day; now")
            .query::<Interval>("interval", "The width of a point in the series; `day`")
            .query::<String>("tz", "The IANA time zone of days and hours; `UTC`")
    };
    vec![
        with_span(Route::new(
            Method::Get,
            "/api/v1/links/{code}/stats",
            Allow::Readers,
            Lane::Slow,
            one,
        ))
        .summary("getLinkStats", "A link's clicks over time, and where they came from")
        .link_in_path()
        .returns::<Stats>(200, "The link's stats"),
        with_span(Route::new(Method::Get, "/api/v1/stats", Allow::Readers, Lane::Slow, all))
            .summary("getStats", "The clicks of all the links that the caller can see")
            .query::<String>("owner", "Only this owner's links")
            .returns::<OverallStats>(200, "The stats, with the most clicked links")
            .fails(404, "Analytics is off"),
    ]
}

async fn one(call: Call) -> Answer {
    let stats = call.shortener.link_stats(&call.caller, call.link_name(), span(&call)?).await?;
    Ok(ApiReply::json(200, &stats))
}

async fn all(call: Call) -> Answer {
    let stats =
        call.shortener.overall_stats(&call.caller, call.query("owner"), span(&call)?).await?;
    Ok(ApiReply::json(200, &stats))
}

fn span(call: &Call) -> Result<StatsSpan, Error> {
    // An unescaped plus, as in `Etc/GMT+1` or an offset, arrives as a space.
    let given = |name| call.query(name).map(|text| text.replace(' ', "+"));
    let interval = match given("interval").as_deref() {
        None | Some("day") => Interval::Day,
        Some("hour") => Interval::Hour,
        Some(_) => return Err(Error::field("interval", "must be hour or day")),
    };
    let zone = given("tz").map_or(Ok(TimeZone::UTC), |name| TimeZone::get(&name));
    let zone = zone.map_err(|_| Error::field("tz", "is no IANA time zone, like Europe/Paris"))?;
    let time = |name| {
        let invalid = || Error::field(name, "must be an RFC 3339 time or a date, like 2026-03-01");
        given(name)
            .map(|text| parse_time(&text, &zone, name == "to").ok_or_else(invalid))
            .transpose()
    };
    Ok(StatsSpan { to: time("to")?, from: time("from")?, interval, zone })
}

/// A date stands for its start in `zone` or, with `end_of_day`, for its end.
fn parse_time(text: &str, zone: &TimeZone, end_of_day: bool) -> Option<UnixSecs> {
    let time = if text.len() == "2026-03-01".len() {
        let date: Date = text.parse().ok()?;
        let date = if end_of_day { date.tomorrow().ok()? } else { date };
        date.to_zoned_datetime(zone.clone()).ok()?.timestamp()
    } else {
        text.parse::<Timestamp>().ok()?
    };
    Some(u64::try_from(time.as_second()).unwrap_or(0))
}
