//! What every format is adapted onto: the cells of one row, by meaning, still as text.

use super::ReadError;

/// The warning for a row of two URLs, in a file that does not say which is which.
pub(super) const FIRST_URL_IS_SHORT: &str =
    "the first URL of a row is taken as the short one; if not, add the header url,short url";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Url,
    Code,
    /// A short URL, a host and a path, or just a path.
    Short,
    /// More short URLs for the same target.
    Extra,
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

/// Whose habits the cells follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileDialect {
    Plain,
    /// Our own export: every value is exact.
    Own,
    Shlink,
    Yourls,
    Dub,
    /// An nginx map, whose keys the adapter has already decoded.
    Nginx,
    /// Cloudflare and Netlify, where a rule without a status is a 301.
    Permanent,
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

    /// Empty if the file does not say.
    pub fn get(&self, field: Column) -> &'a str {
        self.cells[field as usize]
    }

    pub fn set(&mut self, field: Column, cell: &'a str) {
        self.has_code_column |= matches!(field, Column::Code | Column::Short);
        self.cells[field as usize] = cell;
    }
}

/// Takes what an adapter finds, in the order of the file.
pub(super) trait RowHandler {
    fn record(&mut self, record: &RawRow<'_>) -> Result<(), ReadError>;
    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError>;
    fn warn(&mut self, line: Option<u64>, text: &str);
}
