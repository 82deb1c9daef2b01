//! Where a row's link lives: its domain and code, from a code column, a short URL, or both.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::link::{Code, Host};
use crate::transfer::Row;
use crate::transfer::error::quoted;
use crate::transfer::record::{Column, FileDialect, RawRow};
use crate::transfer::values::{self, address};

const HOSTS_REMEMBERED: usize = 1024;

#[derive(PartialEq)]
pub struct ShortAddress<'a> {
    pub host: Option<&'a str>,
    /// Absent at the root, and where the server is to make one.
    pub code: Option<Code>,
    pub is_root: bool,
}

impl ShortAddress<'_> {
    /// Why the link may not answer where the user expects it to.
    pub fn surprise(&self, record: &RawRow<'_>) -> Option<&'static str> {
        match self.code.as_ref().map(Code::as_str) {
            _ if self.is_root => None,
            Some(code) if record.dialect == FileDialect::Own => other_path(record, code)
                .map(|_| "the code is taken as it stands, though short_url has another"),
            None => record.has_code_column.then_some("has no code, so it gets a generated one"),
            Some(code) if code.ends_with('/') && record.dialect == FileDialect::Plain => {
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
            Some(_) if code_has_host(record) => Some(
                "the code starts with a host, which is taken as its domain; if not, put / first",
            ),
            Some(_) => None,
        }
    }
}

pub fn first<'a>(record: &RawRow<'a>, row: &mut Row<'_>) -> Result<ShortAddress<'a>, String> {
    let (code, short) = (record.get(Column::Code), record.get(Column::Short));
    if record.dialect == FileDialect::Own && !code.is_empty() && !address::is_url(code) {
        check_not_renumbered(record, code)?;
        return Ok(ShortAddress { host: domain(record), code: Some(valid(code)?), is_root: false });
    }
    // People write ="007" to make a spreadsheet keep the zeros.
    let code = code.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).unwrap_or(code);
    match (code, short) {
        ("", "") => match extras(record).next() {
            Some(extra) => of_short(record, extra),
            None => Ok(ShortAddress { host: domain(record), code: None, is_root: false }),
        },
        ("", short) => of_short(record, short),
        (code, "") if address::is_url(code) || code.starts_with('/') || code_has_host(record) => {
            of_short(record, code)
        }
        (code, "") => of_path(record, None, code),
        (code, short) => reconcile(of_short(record, short)?, code, row),
    }
}

/// Whether the code looks like a host and a path, with no scheme or other column to settle it.
fn code_has_host(record: &RawRow<'_>) -> bool {
    let cell = record.get(Column::Code);
    let stands_alone = record.get(Column::Short).is_empty() && domain(record).is_none();
    stands_alone && !address::is_url(cell) && address::split_short(cell).0.is_some()
}

/// The path of an exported row's short URL, if it is not the row's code.
fn other_path<'a>(record: &RawRow<'a>, code: &str) -> Option<Cow<'a, str>> {
    let path = address::decode(address::split_short(record.get(Column::Short)).1).ok()?;
    (!path.is_empty() && path != code).then_some(path)
}

/// An export that was saved from a spreadsheet has `7` for `007`, but its short URLs are whole.
fn check_not_renumbered(record: &RawRow<'_>, code: &str) -> Result<(), String> {
    let is_number = |text: &str| text.replace(',', ".").parse::<f64>().is_ok();
    match other_path(record, code).filter(|path| is_number(path) && is_number(code)) {
        Some(path) => Err(disagreement(code, &path)),
        None => Ok(()),
    }
}

fn disagreement(code: &str, path: &str) -> String {
    let (code, path) = (quoted(code), quoted(path));
    format!("the code is {code}, but {path} in the short URL; choose one with --code-column")
}

/// Bitly's custom back-halves.
pub fn others<'a>(
    record: &RawRow<'a>,
    first: &ShortAddress<'_>,
) -> Result<Vec<ShortAddress<'a>>, String> {
    let mut places = Vec::new();
    for extra in extras(record) {
        let mut place = of_short(record, extra)?;
        place.host = place.host.or(address::split_short(record.get(Column::Short)).0);
        if place != *first {
            places.push(place);
        }
    }
    Ok(places)
}

fn extras<'a>(record: &RawRow<'a>) -> impl Iterator<Item = &'a str> {
    let pieces = record.get(Column::Extra).split([',', ';', '|', ' ', '\n', '[', ']', '"']);
    pieces.map(values::trim).filter(|piece| !values::is_null(piece))
}

/// The short URL is what was printed, so it wins over a code that agrees with its end.
fn reconcile<'a>(
    short: ShortAddress<'a>,
    code: &str,
    row: &mut Row<'_>,
) -> Result<ShortAddress<'a>, String> {
    let path = short.code.as_ref().map_or("", Code::as_str);
    let named = Code::parse(&address::decode(code.trim_start_matches('/'))?).ok();
    let folder = named.as_ref().and_then(|named| {
        path.trim_end_matches('/').strip_suffix(named.as_str().trim_end_matches('/'))
    });
    if folder.is_some_and(|folder| folder.is_empty() || folder.ends_with('/')) || path == code {
        return Ok(short);
    }
    // Lists of redirects call the status a code.
    row.redirect_status =
        Some(values::redirect_status(code).ok_or_else(|| disagreement(code, path))?);
    Ok(short)
}

fn of_short<'a>(record: &RawRow<'a>, short: &'a str) -> Result<ShortAddress<'a>, String> {
    if short.contains('*') && record.dialect != FileDialect::Nginx {
        return Err(format!("{} has a wildcard, which a code cannot be", quoted(short)));
    }
    let (host, path) = address::split_short(short);
    of_path(record, host, path)
}

fn of_path<'a>(
    record: &RawRow<'a>,
    host: Option<&'a str>,
    path: &str,
) -> Result<ShortAddress<'a>, String> {
    let path = match record.dialect {
        FileDialect::Nginx => Cow::Borrowed(path),
        FileDialect::Yourls => address::decode(path.trim_end_matches('/'))?,
        FileDialect::Dub if path == "_root" => Cow::Borrowed(""),
        _ => address::decode(path)?,
    };
    let code = (!path.is_empty()).then(|| valid(&path)).transpose()?;
    Ok(ShortAddress { host: host.or(domain(record)), is_root: code.is_none(), code })
}

fn valid(code: &str) -> Result<Code, String> {
    Code::parse(code).map_err(|cause| format!("the code {} {cause}", quoted(code)))
}

fn domain<'a>(record: &RawRow<'a>) -> Option<&'a str> {
    let cell = record.get(Column::Domain);
    // Shlink writes DEFAULT for its default domain.
    let is_default = values::is_null(cell) || cell == "DEFAULT";
    (!is_default).then(|| address::split_short(cell).0.unwrap_or(cell))
}

pub fn host<'a>(known: &'a mut HashMap<String, Host>, written: &str) -> Result<&'a Host, String> {
    if !known.contains_key(written) {
        let port = written.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let host = Host::parse(port.map_or(written, |(name, _)| name));
        let host = host.map_err(|cause| format!("the domain {} {cause}", quoted(written)))?;
        if known.len() == HOSTS_REMEMBERED {
            known.clear();
        }
        known.insert(written.to_owned(), host);
    }
    Ok(&known[written])
}

/// A spreadsheet turns `mar1` into a date as it is typed, and the code is then lost.
pub fn check_not_converted(code: &Code) -> Result<(), String> {
    let code = code.as_str();
    if code.ends_with("T00:00:00") && code.parse::<jiff::civil::DateTime>().is_ok() {
        return Err("the spreadsheet has made a date of the code; type it again as text".into());
    }
    Ok(())
}
