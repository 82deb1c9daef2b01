//! Cloudflare Bulk Redirects: seven columns in a fixed order, all but two optional, and no header.

use super::delimited::too_many_cells;
use crate::transfer::raw_row::{Column, FileDialect, RawRow};
use crate::transfer::values::{self, address};

const COLUMNS: usize = 7;

pub fn raw_row<'a>(line: u64, cells: &[&'a str]) -> Result<RawRow<'a>, String> {
    if cells.len() > COLUMNS {
        return Err(too_many_cells(cells.len(), COLUMNS, "Cloudflare's format"));
    }
    let cell = |index: usize| cells.get(index).copied().unwrap_or_default();
    let flag = |index, name| values::flag(cell(index)).map_err(|cause| format!("{name}: {cause}"));
    if flag(4, "include subdomains")? == Some(true) {
        return Err("the rule includes subdomains, which a link cannot; list each host".into());
    }
    let subpaths = flag(5, "subpath matching")? == Some(true);
    if flag(6, "preserve path suffix")? == Some(false) && subpaths {
        return Err("the rule matches subpaths but drops them, which a link cannot".into());
    }
    let mut raw_row = RawRow::new(line, FileDialect::RedirectRules);
    if address::is_host(cell(0)) {
        raw_row.set(Column::Domain, cell(0));
        raw_row.set(Column::ShortUrl, "/");
    } else {
        let source = cell(0).strip_suffix('/').filter(|source| subpaths && source.contains('/'));
        raw_row.set(Column::ShortUrl, source.unwrap_or(cell(0)));
    }
    raw_row.set(Column::Url, cell(1));
    raw_row.set(Column::Status, cell(2));
    raw_row.set(Column::ForwardQuery, cell(3));
    raw_row.set(Column::ForwardPath, if subpaths { "true" } else { "" });
    Ok(raw_row)
}
