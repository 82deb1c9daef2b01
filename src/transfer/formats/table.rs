//! Reads a table whose layout is known.

use super::cloudflare;
use super::delimited::{self, CsvRow, too_many_cells};
use crate::transfer::columns::ColumnMap;
use crate::transfer::dialect::FileDialect;
use crate::transfer::raw_row::{Column, RawRow, RowHandler};
use crate::transfer::text::TextFile;
use crate::transfer::{ReadError, values};

pub struct TableLayout {
    pub separator: u8,
    /// Lines before this one are a title or the header.
    pub first_line: u64,
    pub kind: TableKind,
    pub warnings: Vec<String>,
}

pub enum TableKind {
    Header(TableHeader),
    /// There is no header, and the cells' values show that the columns are these.
    Fixed(&'static [Column], FileDialect),
    Cloudflare,
    List,
}

pub struct TableHeader {
    pub columns: ColumnMap,
    /// How many cells a row may have, counting empty ones at its end.
    pub width: usize,
}

impl TableLayout {
    pub fn name(&self) -> &'static str {
        match &self.kind {
            TableKind::Header(header) => header.columns.dialect.table_name(),
            TableKind::Fixed(_, FileDialect::Plain) => "a table without a header",
            TableKind::Fixed(_, dialect) => dialect.table_name(),
            TableKind::Cloudflare => FileDialect::Cloudflare.table_name(),
            TableKind::List => "a list of URLs",
        }
    }

    pub fn read(&self, text: &TextFile, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
        self.warnings.iter().for_each(|warning| handler.warn(None, warning));
        delimited::each_row(text.reader(), self.separator, |row| {
            if row.line < self.first_line {
                return Ok(());
            }
            match self.raw_row(row, handler) {
                Ok(Some(raw_row)) => handler.row(&raw_row),
                Ok(None) => Ok(()),
                Err(cause) => handler.bad(row.line, cause),
            }
        })
    }

    fn raw_row<'a>(
        &'a self,
        row: &CsvRow<'a>,
        handler: &mut dyn RowHandler,
    ) -> Result<Option<RawRow<'a>>, String> {
        let is_our_export = matches!(&self.kind, TableKind::Header(h) if h.columns.dialect == FileDialect::Shorthop);
        if !is_our_export && row.swallows_rows(self.separator) {
            return Err("a quote is not closed on this line, and takes in the rows below".into());
        }
        match &self.kind {
            TableKind::Header(header) => header.raw_row(row, handler),
            _ if row.is_comment() => Ok(None),
            TableKind::Fixed(columns, _) if row.filled_len() > columns.len() => {
                Err(too_many_cells(row.filled_len(), columns.len(), "a table without a header"))
            }
            TableKind::Fixed(columns, dialect) => {
                let mut raw_row = RawRow::new(row.line, *dialect);
                columns
                    .iter()
                    .zip(row.cells())
                    .for_each(|(f, cell)| raw_row.set(*f, values::trim(cell)));
                Ok(Some(raw_row))
            }
            TableKind::Cloudflare => cloudflare::raw_row(row.line, &row.trimmed()).map(Some),
            TableKind::List => list_row(row, handler).map(Some),
        }
    }
}

impl TableHeader {
    fn raw_row<'a>(
        &'a self,
        row: &CsvRow<'a>,
        handler: &mut dyn RowHandler,
    ) -> Result<Option<RawRow<'a>>, String> {
        // An empty cell counts too: an unquoted comma moves the last, empty one past the header.
        if row.len() > self.width || row.filled_len() > self.columns.names.len() {
            return Err(too_many_cells(row.len(), self.columns.names.len(), "the header"));
        }
        // Pages of an export that were joined repeat the header.
        if row.cells().map(values::trim).take(self.columns.names.len()).eq(&self.columns.names) {
            return Ok(None);
        }
        if row.len() < self.columns.names.len() {
            handler.warn(Some(row.line), "fewer cells than the header; the rest count as empty");
        }
        Ok(Some(self.columns.raw_row(row.line, row.cells(), true)))
    }
}

fn list_row<'a>(row: &CsvRow<'a>, handler: &mut dyn RowHandler) -> Result<RawRow<'a>, String> {
    let url = values::trim(row.cells().next().unwrap_or_default());
    if row.filled_len() > 1 || url.contains('\t') {
        return Err("more than a URL on a line of a list; add a header such as url,code".into());
    }
    if url.contains([',', ';', '|', ' ']) {
        let text = "the whole line is taken as the URL; if a code follows it, add a header such as url,code";
        handler.warn(Some(row.line), text);
    }
    let mut raw_row = RawRow::new(row.line, FileDialect::Plain);
    raw_row.set(Column::Url, url);
    Ok(raw_row)
}
