//! The form that every format's reader produces: one row's cells by their meaning, still as text.

use super::dialect::FileDialect;
use super::{Corrected, ReadError};
use crate::pattern::PatternJson;

/// The warning for a row of two URLs, in a file that does not say which is which.
pub(super) const FIRST_URL_IS_SHORT: &str =
    "the first URL of a row is taken as the short one; if not, add the header url,short url";

/// What a column of the file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Url,
    Code,
    /// A short URL, a host and a path, or just a path.
    ShortUrl,
    /// More short URLs for the same target.
    OtherShortUrls,
    Domain,
    Title,
    Tags,
    Clicks,
    MaxClicks,
    CreatedAt,
    UpdatedAt,
    StartsAt,
    ExpiresAt,
    /// A redirect status, or a word such as "active".
    Status,
    /// Whether the status is 301 or 302.
    Permanent,
    Active,
    /// Any value but a false one means that the link is off.
    Disabled,
    /// Any value but a false one means that not everybody may follow the link.
    Secret,
    Blocked,
    BanTarget,
    ForwardQuery,
    ForwardPath,
    QueryMerge,
    ExactPath,
    IgnoreCase,
    CaseSensitive,
    Regex,
    Subpaths,
    KeepsPathSuffix,
    Subdomains,
    /// A link's rules as JSON.
    Rules,
    IosUrl,
    AndroidUrl,
    /// JSON with a target for each of some countries.
    CountryUrls,
    /// The name of a column that changes what the row means, and that cannot be kept.
    Unkept,
    TrashedAt,
    Sync,
    ImportKey,
    Password,
    HasPassword,
    PasswordHash,
    Owner,
    KeyId,
}

impl Column {
    const COUNT: usize = Self::KeyId as usize + 1;
    pub const DATES: [Self; 4] =
        [Self::CreatedAt, Self::UpdatedAt, Self::StartsAt, Self::ExpiresAt];
}

/// A set of columns.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Columns(u64);

impl Columns {
    pub fn has(self, column: Column) -> bool {
        self.0 >> column as u32 & 1 != 0
    }

    pub fn add_all(&mut self, others: Self) {
        self.0 |= others.0;
    }
}

/// What a reader knows of a row in a site's list of redirects, besides its cells.
#[derive(Clone, Copy, Default)]
pub(super) struct ListEntry<'a> {
    /// The row as a pattern, without its status and its forwarding. If the row has a short URL and a
    /// target too, it becomes a link where it can.
    pub pattern: Option<&'a PatternJson>,
    /// The first row that matches wins, so an earlier one may hide this one.
    pub is_ordered: bool,
    /// Why the row is bad, though it hides later ones.
    pub refusal: Option<&'a str>,
    /// It repeats a row that holds for every host on one that the file names.
    pub is_copy: bool,
    /// Its host is a condition, which `--domain` does not replace.
    pub keeps_host: bool,
    pub corrected: Corrected,
}

#[derive(Clone)]
pub(super) struct RawRow<'a> {
    pub line: u64,
    pub dialect: FileDialect,
    pub entry: ListEntry<'a>,
    /// The columns that the file has, though this row may have nothing in them.
    pub columns: Columns,
    /// Every cell with its name, if the options ask for them.
    pub named_cells: Vec<(&'a str, &'a str)>,
    cells: [&'a str; Column::COUNT],
}

impl<'a> RawRow<'a> {
    pub fn new(line: u64, dialect: FileDialect) -> Self {
        let (entry, columns, named_cells) = Default::default();
        Self { line, dialect, entry, columns, named_cells, cells: [""; Column::COUNT] }
    }

    /// Returns the cell, which is empty if the file has no such column.
    pub fn get(&self, column: Column) -> &'a str {
        self.cells[column as usize]
    }

    pub fn set(&mut self, column: Column, cell: &'a str) {
        self.columns.0 |= 1 << column as u32;
        self.cells[column as usize] = cell;
    }

    pub fn set_switch(&mut self, column: Column, is_on: bool) {
        self.set(column, if is_on { "true" } else { "" });
    }

    pub fn has_code_column(&self) -> bool {
        self.columns.has(Column::Code) || self.columns.has(Column::ShortUrl)
    }
}

/// Receives what a format's reader finds, in the order of the file.
pub(super) trait RowHandler {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError>;

    fn bad(&mut self, _line: u64, _cause: String) -> Result<(), ReadError> {
        Ok(())
    }

    /// Takes another host of a domain.
    fn host(&mut self, _line: u64, _domain: &str, _host: &str) -> Result<(), ReadError> {
        Ok(())
    }

    fn warn(&mut self, _line: Option<u64>, _text: &str) {}
}
