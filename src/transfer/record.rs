//! What every format is adapted onto: the cells of one row, by meaning, still as text.

use super::ReadError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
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

impl Field {
    const COUNT: usize = Self::KeyId as usize + 1;
    pub const DATES: [Self; 4] =
        [Self::CreatedAt, Self::UpdatedAt, Self::StartsAt, Self::ExpiresAt];
}

/// Whose habits the cells follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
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

pub(super) struct Record<'a> {
    pub line: u64,
    pub dialect: Dialect,
    /// The file has a column for codes, though this row may have none in it.
    pub has_code_column: bool,
    cells: [&'a str; Field::COUNT],
}

impl<'a> Record<'a> {
    pub fn new(line: u64, dialect: Dialect) -> Self {
        Self { line, dialect, has_code_column: false, cells: [""; Field::COUNT] }
    }

    /// Empty if the file does not say.
    pub fn get(&self, field: Field) -> &'a str {
        self.cells[field as usize]
    }

    pub fn set(&mut self, field: Field, cell: &'a str) {
        self.has_code_column |= matches!(field, Field::Code | Field::Short);
        self.cells[field as usize] = cell;
    }
}

/// Takes what an adapter finds, in the order of the file.
pub(super) trait Records {
    fn record(&mut self, record: &Record<'_>) -> Result<(), ReadError>;
    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError>;
    fn warn(&mut self, line: Option<u64>, text: &str);
}
