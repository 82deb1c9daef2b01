//! The form that every format's reader produces: one row's cells by their meaning, still as text.

use super::ReadError;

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
    Active,
    Blocked,
    ForwardQuery,
    ForwardPath,
    IgnoreCase,
    Regex,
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

/// The product that wrote the file, where that changes what a cell means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileDialect {
    Plain,
    /// Our own export: every value is exact.
    Shorthop,
    Shlink,
    Yourls,
    Dub,
    /// An nginx map, whose keys the reader has already decoded.
    Nginx,
    /// Cloudflare and Netlify, where a rule without a status is a 301.
    RedirectRules,
}

pub(super) struct RawRow<'a> {
    pub line: u64,
    pub dialect: FileDialect,
    /// The file has a column for codes, though this row may have none in it.
    pub has_code_column: bool,
    cells: [&'a str; Column::COUNT],
}

impl<'a> RawRow<'a> {
    pub fn new(line: u64, dialect: FileDialect) -> Self {
        Self { line, dialect, has_code_column: false, cells: [""; Column::COUNT] }
    }

    /// Returns the cell, which is empty if the file has no such column.
    pub fn get(&self, column: Column) -> &'a str {
        self.cells[column as usize]
    }

    pub fn set(&mut self, column: Column, cell: &'a str) {
        self.has_code_column |= matches!(column, Column::Code | Column::ShortUrl);
        self.cells[column as usize] = cell;
    }
}

/// Receives what a format's reader finds, in the order of the file.
pub(super) trait RowHandler {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError>;
    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError>;
    fn warn(&mut self, line: Option<u64>, text: &str);
}
