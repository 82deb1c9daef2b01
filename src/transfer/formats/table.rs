//! Reads a table whose layout is known.

use super::cloudflare;
use super::delimited::{self, CsvRow, too_many_cells};
use crate::transfer::ReadError;
use crate::transfer::columns::ColumnMap;
use crate::transfer::record::{Column, FileDialect, RawRow, RowHandler};
use crate::transfer::text::TextFile;
use crate::transfer::values;

pub struct TableLayout {
    pub separator: u8,
    /// Lines before this one are a title or the header.
    pub first_line: u64,
    pub kind: TableKind,
    pub warnings: Vec<String>,
}

pub enum TableKind {
    Header(TableHeader),
    /// No header: the order of the columns shows in their values.
    Fixed(&'static [Column]),
    Cloudflare,
    List,
}

pub struct TableHeader {
    pub columns: ColumnMap,
    pub names: Vec<String>,
    /// How many cells a row may have, counting empty ones at its end.
    pub width: usize,
}

impl TableLayout {
    pub fn name(&self) -> &'static str {
        match &self.kind {
            TableKind::Header(header) => match header.columns.dialect {
                FileDialect::Own => "a Shorthop export",
                FileDialect::Shlink => "a Shlink export",
                FileDialect::Yourls => "a YOURLS export",
                _ => "a table",
            },
            TableKind::Fixed(_) => "a table without a header",
            TableKind::Cloudflare => "Cloudflare Bulk Redirects",
            TableKind::List => "a list of URLs",
        }
    }

    pub fn read(&self, text: &TextFile, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
        self.warnings.iter().for_each(|warning| handler.warn(None, warning));
        delimited::each_row(text.reader(), self.separator, |row| {
            if row.line < self.first_line {
                return Ok(());
            }
            match self.record(row, handler) {
                Ok(Some(record)) => handler.record(&record),
                Ok(None) => Ok(()),
                Err(cause) => handler.bad(row.line, cause),
            }
        })
    }

    fn record<'a>(
        &self,
        row: &CsvRow<'a>,
        handler: &mut dyn RowHandler,
    ) -> Result<Option<RawRow<'a>>, String> {
        let is_own =
            matches!(&self.kind, TableKind::Header(h) if h.columns.dialect == FileDialect::Own);
        if !is_own && row.swallows_rows(self.separator) {
            return Err("a quote is not closed on this line, and takes in the rows below".into());
        }
        match &self.kind {
            TableKind::Header(header) => header.record(row, handler),
            _ if row.is_comment() => Ok(None),
            TableKind::Fixed(fields) if row.filled() > fields.len() => {
                Err(too_many_cells(row.filled(), fields.len(), "a table without a header"))
            }
            TableKind::Fixed(fields) => {
                let mut record = RawRow::new(row.line, FileDialect::Plain);
                fields
                    .iter()
                    .zip(row.cells())
                    .for_each(|(f, cell)| record.set(*f, values::trim(cell)));
                Ok(Some(record))
            }
            TableKind::Cloudflare => cloudflare::record(row.line, &row.trimmed()).map(Some),
            TableKind::List => listed(row, handler).map(Some),
        }
    }
}

impl TableHeader {
    fn record<'a>(
        &self,
        row: &CsvRow<'a>,
        handler: &mut dyn RowHandler,
    ) -> Result<Option<RawRow<'a>>, String> {
        // An empty cell counts too: an unquoted comma moves the last, empty one past the header.
        if row.len() > self.width || row.filled() > self.names.len() {
            return Err(too_many_cells(row.len(), self.names.len(), "the header"));
        }
        // Pages of an export that were joined repeat the header.
        if row.cells().map(values::trim).take(self.names.len()).eq(&self.names) {
            return Ok(None);
        }
        if row.len() < self.names.len() {
            handler.warn(Some(row.line), "fewer cells than the header; the rest count as empty");
        }
        Ok(Some(self.columns.record(row.line, row.cells(), true)))
    }
}

fn listed<'a>(row: &CsvRow<'a>, handler: &mut dyn RowHandler) -> Result<RawRow<'a>, String> {
    let url = values::trim(row.cells().next().unwrap_or_default());
    if row.filled() > 1 || url.contains('\t') {
        return Err("more than a URL on a line of a list; add a header such as url,code".into());
    }
    if url.contains([',', ';', '|', ' ']) {
        let text = "the whole line is taken as the URL; if a code follows it, add a header such as url,code";
        handler.warn(Some(row.line), text);
    }
    let mut record = RawRow::new(row.line, FileDialect::Plain);
    record.set(Column::Url, url);
    Ok(record)
}
