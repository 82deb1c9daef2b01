//! The `[[redirects]]` of `netlify.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::Redirect;
use crate::transfer::formats::listed::NamedHosts;
use crate::transfer::raw_row::RowHandler;
use crate::transfer::text::{LineCounter, TextFile};
use crate::transfer::{ReadError, ReadOptions};

#[derive(Deserialize)]
struct Configuration {
    #[serde(default)]
    redirects: Vec<Spanned<Value>>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(alias = "origin")]
    from: String,
    #[serde(alias = "destination")]
    to: String,
    status: Option<Value>,
    #[serde(default, alias = "params", alias = "parameters")]
    query: BTreeMap<String, Value>,
    #[serde(default)]
    conditions: BTreeMap<String, Value>,
}

pub fn is_toml(head: &str) -> bool {
    let is_table = |line: &str| {
        let name = line.split('#').next().unwrap_or_default().replace([' ', '\t'], "");
        matches!(name.as_str(), "[[redirects]]" | "[build]" | "[[headers]]")
    };
    head.lines().filter(|line| line.trim_start().starts_with('[')).any(is_table)
}

pub fn read(
    text: &TextFile,
    options: &ReadOptions,
    handler: &mut dyn RowHandler,
) -> Result<(), ReadError> {
    let whole = text.whole()?;
    let mut lines = LineCounter::new(&whole);
    let Configuration { redirects } = toml::from_str(&whole).map_err(|error| {
        let line = lines.line_at(error.span().map_or(0, |span| span.start));
        ReadError::line(line, format!("not valid TOML: {}", error.message()))
    })?;
    let read = |table: Spanned<Value>| {
        (lines.line_at(table.span().start), Entry::deserialize(table.into_inner()))
    };
    let mut entries: Vec<_> = redirects.into_iter().map(read).collect();
    let mut hosts = NamedHosts::default();
    for (line, entry) in &mut entries {
        if let Ok(entry) = entry {
            entry.query.values_mut().for_each(|value| *value = as_text(value).into());
            hosts.add(&entry.redirect(*line).rule(), options)?;
        }
    }
    entries.iter().try_for_each(|(line, entry)| match entry {
        Ok(entry) => entry.redirect(*line).emit(&hosts, handler),
        Err(cause) => handler.bad(*line, cause.message().into()),
    })
}

impl Entry {
    fn redirect(&self, line: u64) -> Redirect<'_> {
        Redirect {
            line,
            source: self.from.trim(),
            query: self
                .query
                .iter()
                .map(|(name, value)| (&**name, value.as_str().unwrap_or_default()))
                .collect(),
            target: self.to.trim(),
            status: self.status.as_ref().map(as_text).unwrap_or_default(),
            conditions: self
                .conditions
                .iter()
                .map(|(name, value)| (&**name, as_text(value)))
                .collect(),
        }
    }
}

/// Returns a value as `_redirects` would have it.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
