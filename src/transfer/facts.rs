//! What a row's meaning may depend on in the file's other rows. Finding it takes a pass of its own.

use std::collections::{BTreeSet, HashMap};

use super::ReadError;
use super::dialect::FileDialect;
use super::limits::{ROOTS_MAX, WILDCARDS_MAX};
use super::raw_row::{Column, Columns, RawRow, RowHandler};
use super::values::{self, address};

#[derive(Default)]
pub(super) struct FileFacts {
    /// The columns that any row has.
    pub columns: Columns,
    /// Whether any of Cloudflare's rows matches subpaths.
    pub has_subpaths: bool,
    /// For each of its hosts in lower case, whether all rows include subdomains.
    pub subdomains: HashMap<String, bool>,
    /// The host and path of each row that matches subpaths but drops them.
    pub dropping_sources: BTreeSet<String>,
}

/// Returns a Cloudflare row's host in lower case, and its path without a slash at either end.
pub(super) fn cloudflare_source<'a>(row: &RawRow<'a>) -> (String, &'a str) {
    let source = row.get(Column::ShortUrl);
    let (host, path) = match address::split_short(source) {
        (None, host) if address::is_host(host) => (host, ""),
        (host, path) => (host.unwrap_or(row.get(Column::Domain)), path),
    };
    (host.to_lowercase(), path.strip_suffix('/').unwrap_or(path))
}

impl RowHandler for FileFacts {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError> {
        self.columns.add_all(row.columns);
        if row.dialect != FileDialect::Cloudflare {
            return Ok(());
        }
        let is = |column, value| values::flag(row.get(column)) == Ok(Some(value));
        let (host, path) = cloudflare_source(row);
        self.has_subpaths |= is(Column::Subpaths, true);
        if is(Column::Subpaths, true) && is(Column::KeepsPathSuffix, false) {
            self.dropping_sources.insert(format!("{host}/{path}"));
        }
        *self.subdomains.entry(host).or_insert(true) &= is(Column::Subdomains, true);
        if self.subdomains.len() > ROOTS_MAX || self.dropping_sources.len() > WILDCARDS_MAX {
            let cause = format!("more than {ROOTS_MAX} domains or wildcard rules; split the file");
            return Err(ReadError::line(row.line, cause));
        }
        Ok(())
    }
}
