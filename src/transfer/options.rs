//! The user's choices for reading a file, and defaults for what it leaves out.

use encoding_rs::Encoding;
use jiff::tz::{Offset, TimeZone};
use url::Url;

use crate::link::{Host, RedirectStatus};

const READING: &str = "Reading the file";
const FILLING: &str = "What the file does not say";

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
    /// An nginx configuration, or a map's entries
    Nginx,
    /// Netlify's _redirects or netlify.toml
    Netlify,
    /// vercel.json
    Vercel,
    /// An Apache configuration or .htaccess
    #[value(alias = "htaccess")]
    Apache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReadOptions {
    /// Put every row on this domain [default: the host of its short URL, or the server's]
    #[arg(long, value_name = "HOST", value_parser = host)]
    pub domain: Option<String>,

    /// Add this tag to every link; repeat it for more
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// How many characters the generated codes have, from 7 to 22
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(7..=22))]
    pub code_length: Option<u8>,
    /// Give each row without a code a link of its own, even if targets are equal; safe to run again
    #[arg(long)]
    pub distinct: bool,

    /// The redirect status: 301, 302, 303, 307, 308 or 410
    #[arg(long, value_name = "N", value_parser = status, help_heading = FILLING)]
    pub status: Option<u16>,
    /// Add the visitor's query to the target
    #[arg(long, help_heading = FILLING)]
    pub forward_query: bool,
    /// Match codes in any letter case
    #[arg(long, help_heading = FILLING)]
    pub ignore_case: bool,
    /// What relative targets are resolved against
    #[arg(long, value_name = "URL", help_heading = FILLING)]
    pub target_base: Option<Url>,
    /// The zone of dates that have none, such as Europe/Paris or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, allow_hyphen_values = true, help_heading = FILLING)]
    pub timezone: Option<TimeZone>,
    /// How to read 01/02/2025
    #[arg(long, value_name = "ORDER", ignore_case = true, help_heading = FILLING)]
    pub date_order: Option<DateOrder>,

    /// The format, if it is not recognised
    #[arg(long, ignore_case = true, help_heading = READING)]
    pub format: Option<FileFormat>,
    /// The encoding, such as shift_jis, if it is not UTF-8, UTF-16 or Windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = READING)]
    pub encoding: Option<&'static Encoding>,
    /// The workbook's sheet [default: the one that holds URLs]
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub sheet: Option<String>,
    /// The most rows that the file may have; each takes up to 60 bytes of memory [default: 12000000]
    #[arg(long, value_name = "N", help_heading = READING)]
    pub max_rows: Option<u64>,
    /// The column that holds the targets
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub url_column: Option<String>,
    /// The column that holds the codes
    #[arg(long, value_name = "NAME", help_heading = READING)]
    pub code_column: Option<String>,

    /// Leave out clicks, dates, owners and password hashes, which only an admin may set.
    #[arg(skip)]
    pub no_history: bool,
    /// Hand on each row's own columns.
    #[arg(skip)]
    pub keeps_cells: bool,
    /// Make each row the whole truth about its link, as part of the synced list of this name.
    #[arg(skip)]
    pub sync: Option<String>,
    /// The name of the server's default domain.
    #[arg(skip)]
    pub default_domain: Option<String>,
}

fn host(text: &str) -> Result<String, String> {
    Host::parse(text).map(|host| host.to_string()).map_err(|cause| cause.to_string())
}

fn status(text: &str) -> Result<u16, String> {
    let status = text.parse().ok().and_then(RedirectStatus::from_number);
    status.map(RedirectStatus::number).ok_or_else(|| format!("give {}", RedirectStatus::CHOICES))
}

fn zone(text: &str) -> Result<TimeZone, &'static str> {
    let offset = || -> Option<Offset> { jiff::fmt::strtime::parse("%:z", text).ok()?.offset() };
    let zone = TimeZone::get(text).ok().or_else(|| offset().map(TimeZone::fixed));
    zone.ok_or("give an IANA name such as Europe/Paris, or an offset such as +02:00")
}

fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    let known = Encoding::for_label_no_replacement(label.as_bytes());
    known.ok_or("give a name such as utf-8, windows-1251, shift_jis or gbk")
}
