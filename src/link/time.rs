//! Times in JSON.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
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
