//! Cloudflare Bulk Redirects: seven columns in a fixed order, all but two optional, and no header.

use super::delimited::too_many_cells;
use crate::transfer::dialect::FileDialect;
use crate::transfer::raw_row::Column::{self, *};
use crate::transfer::raw_row::RawRow;

const COLUMNS: [Column; 7] =
    [ShortUrl, Url, Status, ForwardQuery, Subdomains, Subpaths, KeepsPathSuffix];

pub fn raw_row<'a>(line: u64, cells: &[&'a str]) -> Result<RawRow<'a>, String> {
    if cells.len() > COLUMNS.len() {
        return Err(too_many_cells(cells.len(), COLUMNS.len(), "Cloudflare's format"));
    }
    let mut raw_row = RawRow::new(line, FileDialect::Cloudflare);
    let cells = cells.iter().copied().chain(std::iter::repeat(""));
    COLUMNS.into_iter().zip(cells).for_each(|(column, cell)| raw_row.set(column, cell));
    Ok(raw_row)
}
