//! Reports: the statistics of one link or of many, the tags, and the misses.

use std::num::NonZeroU64;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::list::filter;
use crate::access::Allow;
use crate::analytics::Interval;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::limits::{MISSES_DEFAULT_ROWS, PAGE_MAX_TAGS};
use crate::link::parse_time_or_date;
use crate::service::{Error, Lane, LinkStats, OverallStats, StatsSpan};
use crate::wire::{MissList, TagPage, spreadsheet};

#[derive(Clone, Copy, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReportFormat {
    Json,
    Csv,
}

pub(super) fn routes() -> Vec<Route> {
    let with_dates = |route: Route| {
        route
            .query::<String>("from", "An RFC 3339 time, or the first day; 30 days before `to`")
            .query::<String>("to", "An RFC 3339 time, left out, or the last day; now")
            .query::<String>("tz", "The IANA time zone of days and hours; `UTC`")
    };
    let with_span = |route: Route| {
        with_dates(route).query::<Interval>("interval", "The width of a point in the series; `day`")
    };
    let with_owner_and_domain = |route: Route| {
        route
            .query::<String>("owner", "Only this owner's links")
            .query::<String>("domain", "Only links on this domain")
    };
    let routes = [
        with_span(Route::new(
            Method::Get,
            "/api/v1/links/{code}/stats",
            Allow::Readers,
            Lane::Slow,
            one,
        ))
        .summary("getLinkStats", "A link's clicks over time, and where they came from")
        .link_in_path()
        .returns::<LinkStats>(200, "The link's stats, or their series as CSV"),
        with_owner_and_domain(with_span(Route::new(
            Method::Get,
            "/api/v1/stats",
            Allow::Readers,
            Lane::Slow,
            all,
        )))
        .summary("getStats", "The clicks of all the links that the caller can see")
        .query::<String>("tag", "Only links that have this tag now")
        .returns::<OverallStats>(200, "The stats with the top links, or their series as CSV")
        .fails(404, "Analytics is off"),
        with_owner_and_domain(Route::new(
            Method::Get,
            "/api/v1/tags",
            Allow::Readers,
            Lane::Slow,
            tags,
        ))
        .summary("listTags", "The tags of the links that the caller can see")
        .paged("Tags a page: 10,000 by default, and at most")
        .returns::<TagPage>(
            200,
            "A page; as CSV, with a `Next-Cursor` header unless it is the last",
        ),
        with_dates(Route::new(Method::Get, "/api/v1/misses", Allow::Auditors, Lane::Slow, misses))
            .summary("listMisses", "The paths that most often led nowhere, in the last 30 days")
            .query::<String>("domain", "Only on this domain")
            .query::<NonZeroU64>("limit", "How many: 100 by default; more than 1,000 gives 1,000")
            .returns::<MissList>(200, "The misses")
            .fails(404, "Analytics is off"),
    ];
    let also_as_csv = |route: Route| {
        route.query::<ReportFormat>("format", "`json` by default").returns_raw(200, "text/csv", "")
    };
    routes.map(also_as_csv).into()
}

async fn one(call: Call) -> Answer {
    let format = ReportFormat::of(&call)?;
    let found = call.shortener.link_stats(&call.caller, call.link_name(), span(&call)?).await?;
    Ok(format.reply("clicks", &found, |it| it.stats.series_as_csv()))
}

async fn all(call: Call) -> Answer {
    let format = ReportFormat::of(&call)?;
    let found = call.shortener.overall_stats(&call.caller, filter(&call)?, span(&call)?).await?;
    Ok(format.reply("clicks", &found, |it| it.stats.series_as_csv()))
}

async fn tags(call: Call) -> Answer {
    let (format, limit) = (ReportFormat::of(&call)?, call.limit(PAGE_MAX_TAGS)?);
    let page =
        call.shortener.tags(&call.caller, filter(&call)?, call.query("cursor"), limit).await?;
    let reply = format.reply("tags", &page, TagPage::to_csv);
    Ok(match (format, &page.next_cursor) {
        (ReportFormat::Csv, Some(cursor)) => reply.header(
            "Next-Cursor",
            url::form_urlencoded::byte_serialize(cursor.as_bytes()).collect::<String>(),
        ),
        _ => reply,
    })
}

async fn misses(call: Call) -> Answer {
    let (format, limit) = (ReportFormat::of(&call)?, call.limit(MISSES_DEFAULT_ROWS)?);
    let list =
        call.shortener.misses(&call.caller, call.query("domain"), span(&call)?, limit).await?;
    Ok(format.reply("misses", &list, MissList::to_csv))
}

impl ReportFormat {
    fn of(call: &Call) -> Result<Self, Error> {
        match call.query("format").map(str::to_ascii_lowercase).as_deref() {
            None | Some("json") => Ok(Self::Json),
            Some("csv") => Ok(Self::Csv),
            Some(_) => Err(Error::field("format", "must be json or csv")),
        }
    }

    fn reply<T: Serialize>(self, name: &str, report: &T, to_csv: fn(&T) -> Vec<u8>) -> ApiReply {
        match self {
            Self::Json => ApiReply::json(200, report),
            Self::Csv => ApiReply::bytes(200, spreadsheet::MEDIA_TYPE, to_csv(report))
                .header("Content-Disposition", format!("attachment; filename=\"{name}.csv\"")),
        }
    }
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
        let time = given(name).map(|text| parse_time_or_date(&text, &zone, name == "to"));
        time.transpose().map_err(|cause| Error::field(name, cause))
    };
    Ok(StatsSpan { to: time("to")?, from: time("from")?, interval, zone })
}
