//! Recognises a file's format. Each format has a reader that turns text into raw rows.

mod apache;
mod cloudflare;
mod delimited;
mod json;
mod layout;
mod listed;
mod netlify;
mod nginx;
pub(super) mod pcre;
mod table;
mod vercel;
mod virtual_hosts;
pub(super) mod workbook;

use super::columns::header_score;
use super::raw_row::RowHandler;
use super::text::TextFile;
use super::{FileFormat, ReadError, ReadOptions};

pub(super) enum FormatReader {
    Table(table::TableLayout),
    Json(json::JsonLayout),
    Nginx(nginx::Configuration),
    Apache,
    Netlify,
    NetlifyToml,
    Vercel,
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
        Ok(match options.format.unwrap_or_else(|| guess_format(text, &head, options)) {
            FileFormat::Json => Self::Json(json::JsonLayout::of(&head, options)),
            FileFormat::Nginx => Self::Nginx(nginx::Configuration::parse(text)?),
            FileFormat::Apache => Self::Apache,
            FileFormat::Vercel => Self::Vercel,
            FileFormat::Netlify if netlify::toml::is_toml(&head) => Self::NetlifyToml,
            FileFormat::Netlify => Self::Netlify,
            _ => Self::Table(layout::find(text, &head, options)?),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Table(table) => table.name(),
            Self::Json(_) => "JSON",
            Self::Nginx(configuration) => configuration.name(),
            Self::Apache => "Apache redirects",
            Self::Netlify | Self::NetlifyToml => "Netlify redirects",
            Self::Vercel => "Vercel redirects",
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
            Self::Nginx(configuration) => nginx::read(configuration, text, options, handler),
            Self::Apache => apache::read(text, handler),
            Self::Netlify => netlify::read(text, options, handler),
            Self::NetlifyToml => netlify::toml::read(text, options, handler),
            Self::Vercel => vercel::read(text, options, handler),
        }
    }
}

fn guess_format(text: &TextFile, head: &str, options: &ReadOptions) -> FileFormat {
    let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
    let lines = head.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line));
    let lines: Vec<&str> = lines.take(200).collect();
    let most = |test: fn(&str) -> bool| lines.iter().filter(|l| test(l)).count() * 2 > lines.len();
    let first = lines.first().copied().unwrap_or_default();
    if netlify::toml::is_toml(head) {
        FileFormat::Netlify
    } else if first.starts_with('{') && vercel::is_configuration(text, head) {
        FileFormat::Vercel
    } else if first.starts_with('{') || first.strip_prefix('[').is_some_and(starts_a_json_list) {
        FileFormat::Json
    } else if header_score(first.split(','), options) > Some(1) {
        FileFormat::Table
    } else if head.lines().any(nginx::is_directive) || most(nginx::is_entry) {
        FileFormat::Nginx
    } else if head.lines().any(apache::is_directive) {
        FileFormat::Apache
    } else if netlify::is_rule(first) && most(netlify::is_rule) {
        FileFormat::Netlify
    } else {
        FileFormat::Table
    }
}

fn starts_a_json_list(rest: &str) -> bool {
    rest.is_empty() || rest.trim_start().starts_with(['{', '"', '[', ']'])
}
