//! Reads a table whose layout is known.

use super::cloudflare;
use super::delimited::{self, Row};
use crate::transfer::ReadError;
use crate::transfer::columns::Columns;
use crate::transfer::record::{Dialect, Field, Record, Records};
use crate::transfer::text::Text;
use crate::transfer::values;

pub struct Table {
    pub separator: u8,
    /// Lines before this one are a title or the header.
    pub first_line: u64,
    pub kind: Kind,
    pub warnings: Vec<String>,
}

pub enum Kind {
    Header(Header),
    /// No header: the order of the columns shows in their values.
    Fixed(&'static [Field]),
    Cloudflare,
    List,
}

pub struct Header {
    pub columns: Columns,
    pub names: Vec<String>,
    /// How many cells a row may have, counting empty ones at its end.
    pub width: usize,
}

impl Table {
    pub fn name(&self) -> &'static str {
        match &self.kind {
            Kind::Header(header) => match header.columns.dialect {
                Dialect::Own => "a Shorthop export",
                Dialect::Shlink => "a Shlink export",
                Dialect::Yourls => "a YOURLS export",
                _ => "a table",
            },
            Kind::Fixed(_) => "a table without a header",
            Kind::Cloudflare => "Cloudflare Bulk Redirects",
            Kind::List => "a list of URLs",
        }
    }

    pub fn read(&self, text: &Text, records: &mut dyn Records) -> Result<(), ReadError> {
        self.warnings.iter().for_each(|warning| records.warn(None, warning));
        delimited::each_row(text.reader(), self.separator, |row| {
            if row.line < self.first_line {
                return Ok(());
            }
            match self.record(row, records) {
                Ok(Some(record)) => records.record(&record),
                Ok(None) => Ok(()),
                Err(cause) => records.bad(row.line, cause),
            }
        })
    }

    fn record<'a>(
        &self,
        row: &Row<'a>,
        records: &mut dyn Records,
    ) -> Result<Option<Record<'a>>, String> {
        let is_own = matches!(&self.kind, Kind::Header(h) if h.columns.dialect == Dialect::Own);
        if !is_own && row.swallows_rows(self.separator) {
            return Err("a quote is not closed on this line, and takes in the rows below".into());
        }
        match &self.kind {
            Kind::Header(header) => header.record(row, records),
            _ if row.is_comment() => Ok(None),
            Kind::Fixed(fields) if row.filled() > fields.len() => {
                Err(too_many_cells(row.filled(), fields.len(), "a table without a header"))
            }
            Kind::Fixed(fields) => {
                let mut record = Record::new(row.line, Dialect::Plain);
                fields
                    .iter()
                    .zip(row.cells())
                    .for_each(|(f, cell)| record.set(*f, values::trim(cell)));
                Ok(Some(record))
            }
            Kind::Cloudflare => cloudflare::record(row.line, &row.trimmed()).map(Some),
            Kind::List => listed(row, records).map(Some),
        }
    }
}

impl Header {
    fn record<'a>(
        &self,
        row: &Row<'a>,
        records: &mut dyn Records,
    ) -> Result<Option<Record<'a>>, String> {
        // An empty cell counts too: an unquoted comma moves the last, empty one past the header.
        if row.len() > self.width || row.filled() > self.names.len() {
            return Err(too_many_cells(row.len(), self.names.len(), "the header"));
        }
        // Pages of an export that were joined repeat the header.
        if row.cells().map(values::trim).take(self.names.len()).eq(&self.names) {
            return Ok(None);
        }
        if row.len() < self.names.len() {
            records.warn(Some(row.line), "fewer cells than the header; the rest count as empty");
        }
        Ok(Some(self.columns.record(row.line, row.cells(), true)))
    }
}

fn listed<'a>(row: &Row<'a>, records: &mut dyn Records) -> Result<Record<'a>, String> {
    let url = values::trim(row.cells().next().unwrap_or_default());
    if row.filled() > 1 || url.contains('\t') {
        return Err("more than a URL on a line of a list; add a header such as url,code".into());
    }
    if url.contains([',', ';', '|', ' ']) {
        let text = "the whole line is taken as the URL; if a code follows it, add a header such as url,code";
        records.warn(Some(row.line), text);
    }
    let mut record = Record::new(row.line, Dialect::Plain);
    record.set(Field::Url, url);
    Ok(record)
}

pub fn too_many_cells(cells: usize, allowed: usize, by: &str) -> String {
    format!(
        "{cells} cells, where {by} has {allowed}; put quotes round a value that holds the separator"
    )
}
