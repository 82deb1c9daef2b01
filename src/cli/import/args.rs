//! The flags of `shorthop import`.

use std::path::PathBuf;

use encoding_rs::Encoding;
use jiff::tz::{Offset, TimeZone};
use url::Url;

use crate::cli::remote::ServerFlags;
use crate::link::{Host, RedirectStatus};
use crate::transfer::{DateOrder, FileFormat, ReadOptions};

const READING: &str = "Reading the file";
const FILLING: &str = "What the file does not say";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop import bitly.csv --dry-run
  shorthop import redirects.map --status 301 --skip-bad
  shorthop import urls.txt --output short.csv")]
pub struct Args {
    /// A shortener's export, an nginx map, _redirects, a table or a list of URLs; - for standard input
    pub(super) file: PathBuf,
    /// Check and report, but import nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Import the good rows even if some are bad
    #[arg(long)]
    pub(super) skip_bad: bool,
    /// Replace links that exist with another target or other options; their clicks are kept
    #[arg(long)]
    pub(super) overwrite: bool,
    /// Write each row's short URL to this CSV file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Put every row on this domain [default: the host of its short URL, or the server's]
    #[arg(long, value_name = "HOST", value_parser = Host::parse)]
    domain: Option<Host>,

    /// The redirect status: 301, 302, 307 or 308
    #[arg(long, value_name = "N", value_parser = status, help_heading = FILLING)]
    status: Option<u16>,
    /// Add the visitor's query to the target
    #[arg(long, help_heading = FILLING)]
    forward_query: bool,
    /// Match codes in any letter case
    #[arg(long, help_heading = FILLING)]
    ignore_case: bool,
    /// What relative targets are resolved against
    #[arg(long, value_name = "URL", help_heading = FILLING)]
    target_base: Option<Url>,
    /// The zone of dates that have none, such as Europe/Paris or +02:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = zone, allow_hyphen_values = true, help_heading = FILLING)]
    timezone: Option<TimeZone>,
    /// How to read 01/02/2025
    #[arg(long, value_name = "ORDER", ignore_case = true, help_heading = FILLING)]
    date_order: Option<DateOrder>,

    /// The format, if it is not recognised
    #[arg(long, ignore_case = true, help_heading = READING)]
    format: Option<FileFormat>,
    /// The encoding, such as shift_jis, if it is not UTF-8, UTF-16 or Windows-1252
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = READING)]
    encoding: Option<&'static Encoding>,
    /// The workbook's sheet [default: the one that holds URLs]
    #[arg(long, value_name = "NAME", help_heading = READING)]
    sheet: Option<String>,
    /// The column that holds the targets
    #[arg(long, value_name = "NAME", help_heading = READING)]
    url_column: Option<String>,
    /// The column that holds the codes
    #[arg(long, value_name = "NAME", help_heading = READING)]
    code_column: Option<String>,

    #[command(flatten)]
    pub(super) remote: ServerFlags,
}

impl Args {
    pub(super) fn options(&self, is_admin: bool) -> ReadOptions {
        ReadOptions {
            format: self.format,
            encoding: self.encoding,
            sheet: self.sheet.clone(),
            url_column: self.url_column.clone(),
            code_column: self.code_column.clone(),
            domain: self.domain.as_ref().map(Host::to_string),
            target_base: self.target_base.clone(),
            timezone: self.timezone.clone(),
            date_order: self.date_order,
            status: self.status,
            forward_query: self.forward_query,
            ignore_case: self.ignore_case,
            no_history: !is_admin,
        }
    }
}

fn status(text: &str) -> Result<u16, &'static str> {
    let status = text.parse().ok().and_then(RedirectStatus::from_number);
    status.map(RedirectStatus::number).ok_or("give 301, 302, 307 or 308")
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
