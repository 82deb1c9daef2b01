//! Cloudflare Bulk Redirects: seven columns in a fixed order, all but two optional, and no header.

use super::delimited::too_many_cells;
use crate::transfer::record::{Column, FileDialect, RawRow};
use crate::transfer::values::{self, address};

const COLUMNS: usize = 7;

pub fn record<'a>(line: u64, cells: &[&'a str]) -> Result<RawRow<'a>, String> {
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
    let mut record = RawRow::new(line, FileDialect::Permanent);
    if address::is_host(cell(0)) {
        record.set(Column::Domain, cell(0));
        record.set(Column::Short, "/");
    } else {
        let source = cell(0).strip_suffix('/').filter(|source| subpaths && source.contains('/'));
        record.set(Column::Short, source.unwrap_or(cell(0)));
    }
    record.set(Column::Url, cell(1));
    record.set(Column::Status, cell(2));
    record.set(Column::ForwardQuery, cell(3));
    record.set(Column::ForwardPath, if subpaths { "true" } else { "" });
    Ok(record)
}
