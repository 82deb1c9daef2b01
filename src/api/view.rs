//! A link, and a time, as JSON.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::app::host_name;
use super::{App, Reply};
use crate::link::{KeyId, Link};
use crate::store::Catalog;
use crate::sys::clock::UnixSecs;

/// Read as RFC 3339 with any offset, dropping fractions of a second; written in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Time(pub UnixSecs);

impl Time {
    /// The last that can be written, late in the year 9999.
    pub(super) fn latest() -> UnixSecs {
        Timestamp::MAX.as_second().unsigned_abs()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = Timestamp::from_second(self.0.cast_signed()).map_err(ser::Error::custom)?;
        serializer.collect_str(&time)
    }
}

impl<'de> Deserialize<'de> for Time {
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

impl JsonSchema for Time {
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

/// A link.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Link")]
pub struct LinkView<'a> {
    code: &'a str,
    short_url: String,
    url: &'a str,
    domain: &'a str,
    title: Option<&'a str>,
    tags: &'a [String],
    starts_at: Option<Time>,
    expires_at: Option<Time>,
    max_clicks: Option<u64>,
    has_password: bool,
    active: bool,
    blocked: bool,
    redirect_status: u16,
    forward_query: bool,
    forward_path: bool,
    ignore_case: bool,
    owner: &'a str,
    /// The key that made it.
    key_id: Option<KeyId>,
    created_at: Time,
    updated_at: Time,
    /// Every counted visit, bots included.
    clicks: u64,
}

impl<'a> LinkView<'a> {
    pub fn new(app: &App, catalog: &'a Catalog, link: &'a Link) -> Self {
        let (spec, limits, flags) = (&link.spec, link.spec.limits, link.spec.flags);
        Self {
            code: link.code.as_str(),
            short_url: app.short_url_in(catalog, link.domain, &link.code),
            url: spec.target.as_str(),
            domain: host_name(catalog, link.domain),
            title: spec.title.as_deref(),
            tags: &spec.tags,
            starts_at: limits.starts_at.map(Time),
            expires_at: limits.expires_at.map(Time),
            max_clicks: limits.max_clicks,
            has_password: spec.password_hash.is_some(),
            active: flags.active,
            blocked: flags.blocked,
            redirect_status: flags.status.number(),
            forward_query: flags.forward_query,
            forward_path: flags.forward_path,
            ignore_case: flags.ignore_case,
            owner: &spec.owner,
            key_id: spec.key_id,
            created_at: Time(spec.created_at),
            updated_at: Time(spec.updated_at),
            clicks: app.clicks.total(link),
        }
    }
}

pub(super) fn link_reply(app: &App, status: u16, link: &Link) -> Reply {
    let view = app.store.view();
    Reply::json(status, &LinkView::new(app, view.catalog(), link)).header("ETag", etag(link))
}

/// It holds the ID, so that a remade alias never matches its forerunner's tag.
pub(super) fn etag(link: &Link) -> String {
    format!("\"{}-{}\"", link.id, link.version)
}
