//! Times in JSON and in queries.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::sys::clock::UnixSecs;

/// A time in JSON. It is read as RFC 3339 with any offset, dropping fractions of a second, and is
/// written in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JsonTime(pub UnixSecs);

impl JsonTime {
    /// Returns the last time that can be written, late in the year 9999.
    pub fn latest() -> UnixSecs {
        Timestamp::MAX.as_second().unsigned_abs()
    }
}

impl Serialize for JsonTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = Timestamp::from_second(self.0.cast_signed()).map_err(ser::Error::custom)?;
        serializer.collect_str(&time)
    }
}

impl<'de> Deserialize<'de> for JsonTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time = text.parse().ok().or_else(|| end_of_time(&text)).ok_or_else(|| {
            de::Error::custom(
                "must be an RFC 3339 time with an offset, such as 2030-01-01T12:00:00Z",
            )
        })?;
        time.as_second()
            .try_into()
            .map(Self)
            .map_err(|_| de::Error::custom("must not be before 1970"))
    }
}

/// Clients send `9999-12-31T23:59:59Z` for "never", which is a day past the last timestamp.
fn end_of_time(text: &str) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    (pieces.date().year() == 9999 && pieces.offset().is_some()).then_some(Timestamp::MAX)
}

impl JsonSchema for JsonTime {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// Reads one end of a span. A date stands for its start in `zone` or, with `end_of_day`, for its end.
pub fn parse_time_or_date(
    text: &str,
    zone: &TimeZone,
    end_of_day: bool,
) -> Result<UnixSecs, &'static str> {
    let of_date = |date: Date| {
        let date = if end_of_day { date.tomorrow()? } else { date };
        Ok(date.to_zoned_datetime(zone.clone())?.timestamp())
    };
    let is_date = text.len() == "2026-03-01".len();
    let time = if is_date { text.parse().and_then(of_date) } else { text.parse::<Timestamp>() };
    let time = time.map_err(|_| "must be an RFC 3339 time or a date, like 2026-03-01")?;
    Ok(u64::try_from(time.as_second()).unwrap_or(0))
}
