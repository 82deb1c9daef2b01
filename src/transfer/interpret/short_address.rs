//! Finds a row's domain and code, from a code column, a short URL, or both.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::link::fields::{LinkInput, Patch};
use crate::link::{Code, Host};
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::quoted;
use crate::transfer::limits::SHORT_URLS_PER_ROW_MAX;
use crate::transfer::raw_row::{Column, RawRow};
use crate::transfer::values::{self, address};

const HOST_CACHE_MAX: usize = 1024;
const CACHED_HOST_MAX_BYTES: usize = 1024;

#[derive(PartialEq)]
pub struct ShortAddress<'a> {
    pub host: Option<&'a str>,
    /// `None` for a domain's root, and where the server is to generate one.
    pub code: Option<Code>,
    pub is_root: bool,
}

impl ShortAddress<'_> {
    /// Returns a warning if the link may not be at the address that the user expects.
    pub fn warning(&self, row: &RawRow<'_>) -> Option<&'static str> {
        match self.code.as_ref().map(Code::as_str) {
            _ if self.is_root => None,
            Some(code) if row.dialect == FileDialect::Shorthop => differing_path(row, code)
                .map(|_| "the code is taken as it stands, though short_url has another"),
            None => row.has_code_column().then_some("has no code, so it gets a generated one"),
            Some(code)
                if code.ends_with('/')
                    && matches!(row.dialect, FileDialect::Plain | FileDialect::WordPress) =>
            {
                Some("the code ends in a slash, so its URL works only with that slash")
            }
            Some(code) if code.contains("E+") && code.replace(',', ".").parse::<f64>().is_ok() => {
                Some("the code looks like a number that a spreadsheet has rounded")
            }
            Some(code) if code.starts_with('\'') => {
                Some("the code starts with an apostrophe, which is kept")
            }
            Some(code) if code.contains(char::REPLACEMENT_CHARACTER) => {
                Some("the code has a character that was lost to a wrong encoding")
            }
            Some("NULL") => Some("NULL is taken as a code; empty the cell to have one generated"),
            Some(_) if code_has_host(row) => Some(
                "the code starts with a host, which is taken as its domain; if not, put / first",
            ),
            Some(_) => None,
        }
    }
}

/// Returns the row's main address. May set the status of `link`, if that is what the code column has.
pub fn first<'a>(row: &RawRow<'a>, link: &mut LinkInput) -> Result<ShortAddress<'a>, String> {
    let (code, short) = (row.get(Column::Code), row.get(Column::ShortUrl));
    if row.dialect == FileDialect::Shorthop && !code.is_empty() && !address::is_url(code) {
        check_not_renumbered(row, code)?;
        return Ok(ShortAddress {
            host: domain(row),
            code: Some(parse_code(code)?),
            is_root: false,
        });
    }
    // People write ="007" to make a spreadsheet keep the zeros.
    let code = code.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).unwrap_or(code);
    match (code, short) {
        ("", "") => match other_short_urls(row).next() {
            Some(short_url) => from_short_url(row, short_url),
            None => Ok(ShortAddress { host: domain(row), code: None, is_root: false }),
        },
        ("", short) => from_short_url(row, short),
        (code, "") if address::is_url(code) || code.starts_with('/') || code_has_host(row) => {
            from_short_url(row, code)
        }
        (code, "") => from_path(row, None, code),
        (code, short) => reconcile(from_short_url(row, short)?, code, link),
    }
}

/// Returns true if the code looks like `host/path`, and no other column gives a domain.
fn code_has_host(row: &RawRow<'_>) -> bool {
    let cell = row.get(Column::Code);
    let stands_alone = row.get(Column::ShortUrl).is_empty() && domain(row).is_none();
    stands_alone && !address::is_url(cell) && address::split_short(cell).0.is_some()
}

/// Returns the path of an exported row's short URL, if it is not the row's code.
fn differing_path<'a>(row: &RawRow<'a>, code: &str) -> Option<Cow<'a, str>> {
    let path = address::decode(address::split_short(row.get(Column::ShortUrl)).1).ok()?;
    (!path.is_empty() && path != code && !code.contains('?')).then_some(path)
}

/// Catches an export that was saved from a spreadsheet: it has `7` for `007`, but not in `short_url`.
fn check_not_renumbered(row: &RawRow<'_>, code: &str) -> Result<(), String> {
    let is_number = |text: &str| text.replace(',', ".").parse::<f64>().is_ok();
    match differing_path(row, code).filter(|path| is_number(path) && is_number(code)) {
        Some(path) => Err(mismatch_error(code, &path)),
        None => Ok(()),
    }
}

fn mismatch_error(code: &str, path: &str) -> String {
    let (code, path) = (quoted(code), quoted(path));
    format!("the code is {code}, but {path} in the short URL; choose one with --code-column")
}

/// Returns the row's further addresses, such as Bitly's custom back-halves.
pub fn others<'a>(
    row: &RawRow<'a>,
    first: &ShortAddress<'_>,
) -> Result<Vec<ShortAddress<'a>>, String> {
    let mut addresses = Vec::new();
    for short_url in other_short_urls(row) {
        if addresses.len() == SHORT_URLS_PER_ROW_MAX {
            return Err(format!("the row has more than {SHORT_URLS_PER_ROW_MAX} short URLs"));
        }
        let mut found = from_short_url(row, short_url)?;
        found.host = found.host.or(address::split_short(row.get(Column::ShortUrl)).0);
        if found != *first {
            addresses.push(found);
        }
    }
    Ok(addresses)
}

fn other_short_urls<'a>(row: &RawRow<'a>) -> impl Iterator<Item = &'a str> {
    let pieces = row.get(Column::OtherShortUrls).split([',', ';', '|', ' ', '\n', '[', ']', '"']);
    pieces.map(values::trim).filter(|piece| !values::is_null(piece))
}

/// Handles a row with both a short URL and a code. The short URL wins if it ends in the code.
fn reconcile<'a>(
    short: ShortAddress<'a>,
    code: &str,
    link: &mut LinkInput,
) -> Result<ShortAddress<'a>, String> {
    let path = short.code.as_ref().map_or("", Code::as_str);
    let parsed = Code::parse_any(&address::decode(code.trim_start_matches('/'))?).ok();
    let folder = parsed.as_ref().and_then(|parsed| {
        path.trim_end_matches('/').strip_suffix(parsed.as_str().trim_end_matches('/'))
    });
    if folder.is_some_and(|folder| folder.is_empty() || folder.ends_with('/')) || path == code {
        return Ok(short);
    }
    // Lists of redirects call the status a code.
    link.redirect_status =
        Patch::Set(values::redirect_status(code).ok_or_else(|| mismatch_error(code, path))?);
    Ok(short)
}

fn from_short_url<'a>(row: &RawRow<'a>, short: &'a str) -> Result<ShortAddress<'a>, String> {
    if short.contains('*') {
        return Err(format!("{} has a wildcard, which a code cannot be", quoted(short)));
    }
    let (host, path) = address::split_short(short);
    from_path(row, host, path)
}

fn from_path<'a>(
    row: &RawRow<'a>,
    host: Option<&'a str>,
    path: &str,
) -> Result<ShortAddress<'a>, String> {
    let (path, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    let path = match row.dialect {
        FileDialect::Yourls => address::decode(path.trim_end_matches('/'))?,
        FileDialect::Dub if path == "_root" => Cow::Borrowed(""),
        _ => address::decode(path)?,
    };
    if path.contains('?') {
        return Err(format!("the code {} must not hold an escaped ?", quoted(&path)));
    }
    let path = if query.is_empty() { path } else { path + query };
    let code = (!path.is_empty()).then(|| parse_code(&path)).transpose()?;
    Ok(ShortAddress { host: host.or(domain(row)), is_root: code.is_none(), code })
}

fn parse_code(code: &str) -> Result<Code, String> {
    Code::parse_any(code).map_err(|cause| format!("the code {} {cause}", quoted(code)))
}

pub fn domain<'a>(row: &RawRow<'a>) -> Option<&'a str> {
    let cell = row.get(Column::Domain);
    // Shlink writes DEFAULT for its default domain.
    let is_default = values::is_null(cell) || cell == "DEFAULT";
    (!is_default).then(|| address::split_short(cell).0.unwrap_or(cell))
}

/// Returns a host in its normal form, without any port.
pub fn host(cache: &mut HashMap<String, String>, written: &str) -> Result<String, String> {
    if let Some(host) = cache.get(written) {
        return Ok(host.clone());
    }
    let port = written.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = Host::parse(port.map_or(written, |(name, _)| name));
    let host = host.map_err(|cause| format!("the domain {} {cause}", quoted(written)))?;
    if written.len() > CACHED_HOST_MAX_BYTES {
        return Ok(host.to_string());
    }
    if cache.len() == HOST_CACHE_MAX {
        cache.clear();
    }
    Ok(cache.entry(written.into()).or_insert(host.to_string()).clone())
}

/// Refuses a code that became a date, as `mar1` does when it is typed into a spreadsheet.
pub fn check_not_a_date(code: &Code) -> Result<(), String> {
    let code = code.as_str();
    if code.ends_with("T00:00:00") && code.parse::<jiff::civil::DateTime>().is_ok() {
        return Err("the spreadsheet has made a date of the code; type it again as text".into());
    }
    Ok(())
}
