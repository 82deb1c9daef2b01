//! Writes CSV in which users' text does not run as a formula when it is opened in a spreadsheet.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

pub const MEDIA_TYPE: &str = "text/csv; charset=utf-8";
const BUFFER_BYTES: usize = 64 << 10;

pub struct TableWriter<W: Write>(csv::Writer<W>);

impl<W: Write> TableWriter<W> {
    pub fn new(columns: &[&str], mut out: W) -> io::Result<Self> {
        writeln!(out, "{}", columns.join(","))?;
        // Quotes keep a semicolon or tab from starting a cell where that is the local separator.
        let mut writer = csv::WriterBuilder::new();
        writer.quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(BUFFER_BYTES);
        Ok(Self(writer.from_writer(out)))
    }

    pub fn write<'a>(&mut self, mut row: impl Iterator<Item = &'a Value>) -> io::Result<()> {
        row.try_for_each(|value| self.0.write_field(guard(&cell(value)).as_bytes()))?;
        Ok(self.0.write_record(None::<&[u8]>)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Returns a whole table, with a column for each of these fields of the rows.
pub fn table(columns: &[&str], rows: &[impl Serialize]) -> Vec<u8> {
    let mut out = Vec::new();
    let written = TableWriter::new(columns, &mut out).and_then(|mut table| {
        for row in rows.iter().map(serde_json::to_value) {
            let row = row?;
            table.write(columns.iter().map(|name| &row[name]))?;
        }
        table.flush()
    });
    written.expect("memory takes every write");
    out
}

/// Returns a value as the text of a CSV cell. A list of texts is joined by `|`, unless that would
/// not read back the same. Any other list is written as JSON.
fn cell(value: &Value) -> Cow<'_, str> {
    let is_plain = |text: &&str| !text.contains(['|', '[']) && text.trim() == *text;
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(items) => {
            let texts: Option<Vec<_>> =
                items.iter().map(|it| it.as_str().filter(is_plain)).collect();
            texts.map_or_else(|| value.to_string(), |texts| texts.join("|")).into()
        }
        other => other.to_string().into(),
    }
}

/// Whether our CSV puts an apostrophe before this text: a spreadsheet would run it, or a reader
/// would drop its first character.
fn needs_guard(text: &str) -> bool {
    let bare = text.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || bare.starts_with(char::is_whitespace)
}

/// A cell that a spreadsheet shows as text, and never runs.
pub fn guard(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// Undoes [`guard`].
pub fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_apostrophe_that_guards_is_taken_off() {
        assert_eq!(unguard("'=1+1"), "=1+1");
        assert_eq!(unguard("''=1+1"), "'=1+1");
        assert_eq!(unguard("'tis the season"), "'tis the season");
    }
}
