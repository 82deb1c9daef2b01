//! Our own format: every field of a link, as JSON Lines or CSV, in a form that imports unchanged.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::guard;
use crate::link::{KeyId, Link};
use crate::sys::clock::UnixSecs;

const BUFFER_BYTES: usize = 64 * 1024;

/// The names of [`Fields`], in order: a file with no links still has its header.
#[rustfmt::skip]
const HEADER: [&str; 22] = [
    "domain", "code", "short_url", "url", "title", "tags", "clicks", "created_at", "updated_at",
    "starts_at", "expires_at", "max_clicks", "owner", "key_id", "has_password", "password_hash",
    "active", "blocked", "redirect_status", "forward_query", "forward_path", "ignore_case",
];

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    /// One JSON object a line
    #[default]
    Jsonl,
    /// With a header, and safe to open in a spreadsheet
    Csv,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/x-ndjson",
            Self::Csv => "text/csv; charset=utf-8",
        }
    }
}

/// A link, with what the store keeps apart from it.
pub struct Exported<'a> {
    pub link: &'a Link,
    pub domain: &'a str,
    pub short_url: &'a str,
    pub clicks: u64,
    pub with_password_hash: bool,
}

#[derive(Serialize)]
struct Fields<'a, Tags> {
    domain: Cow<'a, str>,
    code: Cow<'a, str>,
    short_url: &'a str,
    url: &'a str,
    title: Option<Cow<'a, str>>,
    tags: Tags,
    clicks: u64,
    created_at: Timestamp,
    updated_at: Timestamp,
    starts_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    max_clicks: Option<u64>,
    owner: Cow<'a, str>,
    key_id: Option<KeyId>,
    has_password: bool,
    password_hash: Option<&'a str>,
    active: bool,
    blocked: bool,
    redirect_status: u16,
    forward_query: bool,
    forward_path: bool,
    ignore_case: bool,
}

impl<'a> Exported<'a> {
    /// `text` is applied to whatever a user could start with any character.
    fn fields<Tags>(&self, tags: Tags, text: fn(&'a str) -> Cow<'a, str>) -> Fields<'a, Tags> {
        let spec = &self.link.spec;
        Fields {
            domain: text(self.domain),
            code: text(self.link.code.as_str()),
            short_url: self.short_url,
            url: spec.target.as_str(),
            title: spec.title.as_deref().map(text),
            tags,
            clicks: self.clicks,
            created_at: time(spec.created_at),
            updated_at: time(spec.updated_at),
            starts_at: spec.limits.starts_at.map(time),
            expires_at: spec.limits.expires_at.map(time),
            max_clicks: spec.limits.max_clicks,
            owner: text(&spec.owner),
            key_id: spec.key_id,
            has_password: spec.password_hash.is_some(),
            password_hash: spec.password_hash.as_deref().filter(|_| self.with_password_hash),
            active: spec.flags.active,
            blocked: spec.flags.blocked,
            redirect_status: spec.flags.status.number(),
            forward_query: spec.flags.forward_query,
            forward_path: spec.flags.forward_path,
            ignore_case: spec.flags.ignore_case,
        }
    }
}

fn time(seconds: UnixSecs) -> Timestamp {
    Timestamp::from_second(seconds.try_into().unwrap_or(i64::MAX)).unwrap_or(Timestamp::MAX)
}

/// Tags joined by `|`, or as JSON where that would not read back the same.
fn tags_cell(tags: &[String]) -> io::Result<String> {
    let is_plain = |tag: &String| !tag.contains(['|', '[']) && tag.trim() == tag;
    let cell =
        if tags.iter().all(is_plain) { tags.join("|") } else { serde_json::to_string(tags)? };
    Ok(guard(&cell).into_owned())
}

pub enum Writer<W: Write> {
    Jsonl(BufWriter<W>),
    Csv(Box<csv::Writer<W>>),
}

impl<W: Write> Writer<W> {
    pub fn new(format: Format, mut out: W) -> io::Result<Self> {
        if let Format::Jsonl = format {
            return Ok(Self::Jsonl(BufWriter::with_capacity(BUFFER_BYTES, out)));
        }
        writeln!(out, "{}", HEADER.join(","))?;
        // Quotes keep a semicolon or tab from starting a cell where that is the local separator.
        let writer = csv::WriterBuilder::new()
            .has_headers(false)
            .quote_style(csv::QuoteStyle::NonNumeric)
            .buffer_capacity(BUFFER_BYTES)
            .from_writer(out);
        Ok(Self::Csv(Box::new(writer)))
    }

    pub fn write(&mut self, link: &Exported<'_>) -> io::Result<()> {
        let tags = &link.link.spec.tags;
        match self {
            Self::Jsonl(out) => {
                serde_json::to_writer(&mut *out, &link.fields(tags, Cow::Borrowed))?;
                out.write_all(b"\n")
            }
            Self::Csv(out) => Ok(out.serialize(link.fields(tags_cell(tags)?, guard))?),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::Jsonl(mut out) => out.flush(),
            Self::Csv(mut out) => out.flush(),
        }
    }
}
