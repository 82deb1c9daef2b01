//! The user's choices for reading a file, and defaults for what it leaves out.

use jiff::tz::TimeZone;
use url::Url;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    /// CSV, TSV or a workbook, with or without a header
    #[value(aliases = ["csv", "tsv", "xlsx", "bitly", "shlink", "yourls", "dub"])]
    Table,
    /// One URL a line
    List,
    /// JSON or JSON Lines
    #[value(aliases = ["jsonl", "kutt", "chhoto"])]
    Json,
    /// Cloudflare Bulk Redirects
    Cloudflare,
    /// An nginx map
    Nginx,
    /// Netlify's _redirects
    Netlify,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub format: Option<FileFormat>,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub sheet: Option<String>,
    pub url_column: Option<String>,
    pub code_column: Option<String>,
    /// Every row goes on this domain.
    pub domain: Option<String>,
    pub target_base: Option<Url>,
    /// For dates without a zone; UTC if absent.
    pub timezone: Option<TimeZone>,
    pub date_order: Option<DateOrder>,
    pub status: Option<u16>,
    pub forward_query: bool,
    pub ignore_case: bool,
    /// Leave out clicks, dates, owners and password hashes, which only an admin may set.
    pub no_history: bool,
}
