//! Shorthop's own file format: every field of a link, as JSON Lines or CSV. It imports unchanged.

use std::io::{self, BufWriter, Write};

use serde::{Serialize, Serializer};

use super::link::LinkView;
use super::spreadsheet::{self, TableWriter};
use crate::link::fields::StoredFields;

const BUFFER_BYTES: usize = 64 * 1024;

/// The first fields of a link in either format. The other stored fields follow in the order of their table, so
/// that a new one comes last and moves no other.
#[rustfmt::skip]
const FIRST_COLUMNS: [&str; 16] = [
    "domain", "code", "short_url", "url", "title", "tags", "clicks", "created_at", "updated_at",
    "starts_at", "expires_at", "max_clicks", "owner", "key_id", "has_password", "password_hash",
];

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum ExportFormat {
    /// One JSON object a line
    #[default]
    Jsonl,
    /// With a header, and safe to open in a spreadsheet
    Csv,
}

impl ExportFormat {
    pub fn name(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Jsonl => "application/x-ndjson",
            Self::Csv => spreadsheet::MEDIA_TYPE,
        }
    }
}

/// One link of an export.
#[derive(Serialize)]
pub struct ExportedLink {
    #[serde(flatten)]
    pub link: LinkView,
    /// Only in an admin's export.
    pub password_hash: Option<String>,
}

pub struct ExportWriter<W: Write> {
    columns: Vec<&'static str>,
    output: ExportOutput<W>,
}

enum ExportOutput<W: Write> {
    Jsonl(BufWriter<W>),
    Csv(Box<TableWriter<W>>),
}

impl<W: Write> ExportWriter<W> {
    pub fn new(format: ExportFormat, out: W) -> io::Result<Self> {
        let others = StoredFields::NAMES.iter().filter(|name| !FIRST_COLUMNS.contains(name));
        let columns: Vec<_> =
            FIRST_COLUMNS.iter().chain(others).copied().chain(["match_query"]).collect();
        let output = match format {
            ExportFormat::Jsonl => ExportOutput::Jsonl(BufWriter::with_capacity(BUFFER_BYTES, out)),
            ExportFormat::Csv => ExportOutput::Csv(Box::new(TableWriter::new(&columns, out)?)),
        };
        Ok(Self { columns, output })
    }

    pub fn write(&mut self, link: &ExportedLink) -> io::Result<()> {
        let link = serde_json::to_value(link)?;
        let fields = self.columns.iter().map(|&name| (name, &link[name]));
        match &mut self.output {
            ExportOutput::Jsonl(out) => {
                serde_json::Serializer::new(&mut *out).collect_map(fields)?;
                out.write_all(b"\n")
            }
            ExportOutput::Csv(out) => out.write(fields.map(|(_, value)| value)),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.output {
            ExportOutput::Jsonl(mut out) => out.flush(),
            ExportOutput::Csv(mut out) => out.flush(),
        }
    }
}
