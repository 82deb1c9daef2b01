//! Recognises a file's format. Each format has a reader that turns text into raw rows.

mod cloudflare;
mod delimited;
mod json;
mod layout;
mod netlify;
mod nginx;
mod table;
pub(super) mod workbook;

use super::columns::header_score;
use super::raw_row::RowHandler;
use super::text::TextFile;
use super::{FileFormat, ReadError, ReadOptions};

pub(super) enum FormatReader {
    Table(table::TableLayout),
    Json(json::JsonLayout),
    Nginx,
    Netlify,
}

impl FormatReader {
    pub fn recognise(text: &TextFile, options: &ReadOptions) -> Result<Self, ReadError> {
        let head = text.head()?;
        if head.trim().is_empty() {
            return Err(ReadError::file("the file is empty"));
        }
        if head.trim_start().starts_with("```") {
            return Err(ReadError::file("the file starts with a Markdown code fence; take it out"));
        }
        Ok(match options.format.unwrap_or_else(|| guess_format(&head, options)) {
            FileFormat::Json => Self::Json(json::JsonLayout::of(&head, options)),
            FileFormat::Nginx => Self::Nginx,
            FileFormat::Netlify => Self::Netlify,
            _ => Self::Table(layout::find(text, &head, options)?),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Table(table) => table.name(),
            Self::Json(_) => "JSON",
            Self::Nginx => "an nginx map",
            Self::Netlify => "Netlify redirects",
        }
    }

    pub fn read(
        &self,
        text: &TextFile,
        options: &ReadOptions,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        match self {
            Self::Table(table) => table.read(text, handler),
            Self::Json(layout) => layout.read(text, options, handler),
            Self::Nginx => nginx::read(text, handler),
            Self::Netlify => netlify::read(text, handler),
        }
    }
}

fn guess_format(head: &str, options: &ReadOptions) -> FileFormat {
    let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
    let lines = head.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line));
    let lines: Vec<&str> = lines.take(200).collect();
    let most = |test: fn(&str) -> bool| lines.iter().filter(|l| test(l)).count() * 2 > lines.len();
    let first = lines.first().copied().unwrap_or_default();
    if first.starts_with('{') || first.strip_prefix('[').is_some_and(starts_a_json_list) {
        FileFormat::Json
    } else if header_score(first.split(','), options) > Some(1) {
        FileFormat::Table
    } else if lines.iter().any(|line| nginx::opens_a_map(line)) || most(nginx::is_entry) {
        FileFormat::Nginx
    } else if netlify::is_rule(first) && most(netlify::is_rule) {
        FileFormat::Netlify
    } else {
        FileFormat::Table
    }
}

fn starts_a_json_list(rest: &str) -> bool {
    rest.is_empty() || rest.trim_start().starts_with(['{', '"', '[', ']'])
}
