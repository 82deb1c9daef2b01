//! Turns one sheet of an `.xlsx` workbook into tab-separated text, a line for each of its rows.

mod package;

use std::borrow::Cow;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use package::{ADVICE, MeteredFile};

use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::limits::unpacked_max_bytes;
use crate::transfer::temp_copy::TempCopy;
use crate::transfer::values::address::is_url;

type Workbook<'a> = Xlsx<MeteredFile<'a>>;

/// How far into a sheet a URL is looked for.
const SAMPLE_CELLS: usize = 5000;

impl From<XlsxError> for ReadError {
    fn from(error: XlsxError) -> Self {
        package::unreadable(error)
    }
}

pub fn to_text(file: File, wanted: Option<&str>) -> Result<File, ReadError> {
    let max_bytes = unpacked_max_bytes(file.metadata()?.len());
    let file = package::checked_copy(file, max_bytes)?;
    // No part is read more than twice, unless many sheets name the same one.
    let left_bytes = &Cell::new(2 * file.metadata()?.len() + 256 * 1024);
    let mut workbook = Workbook::new(MeteredFile { file: BufReader::new(file), left_bytes })?;
    let sheet = choose_sheet(&mut workbook, wanted)?;
    let mut cells = workbook.worksheet_cells_reader(&sheet)?;
    let width = cells.dimensions().end.1.min(255);
    let out = TempCopy::create(max_bytes, "the sheet's text", ADVICE)?;
    let mut tsv = TsvWriter { out, row: 0, column: 0, width };
    while let Some((cell, style)) = cells.next_cell_with_style_id()? {
        let format = cells.styles().get(style).and_then(|style| style.number_format.as_ref());
        let text = cell_text(cell.get_value(), format.map_or("", |format| &format.format_code));
        if !text.is_empty() {
            tsv.put(cell.get_position(), &text)?;
        }
    }
    tsv.end_row()?;
    Ok(TempCopy::finish(tsv.out)?)
}

fn choose_sheet(workbook: &mut Workbook<'_>, wanted: Option<&str>) -> Result<String, ReadError> {
    let listed = |names: &[String]| names.iter().map(|n| quoted(n)).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        let names = workbook.sheet_names();
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
        let missing = || format!("no sheet {}; there are {}", quoted(wanted), listed(&names));
        return found.cloned().ok_or_else(|| ReadError::file(missing()));
    }
    let mut visible = workbook.sheets_metadata().to_vec();
    visible.retain(|sheet| {
        sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible
    });
    let mut with_links = Vec::new();
    for sheet in &visible {
        if has_url(workbook, &sheet.name)? {
            with_links.push(sheet.name.clone());
        }
    }
    if with_links.len() > 1 {
        let names = listed(&with_links);
        return Err(ReadError::file(format!(
            "the sheets {names} hold URLs; choose one with --sheet"
        )));
    }
    let first = visible.into_iter().next().map(|sheet| sheet.name);
    with_links.pop().or(first).ok_or_else(|| ReadError::file("the workbook has no sheet"))
}

fn has_url(workbook: &mut Workbook<'_>, sheet: &str) -> Result<bool, ReadError> {
    let mut cells = workbook.worksheet_cells_reader(sheet)?;
    for _ in 0..SAMPLE_CELLS {
        let Some(cell) = cells.next_cell()? else { break };
        if is_url(cell_text(cell.get_value(), "").trim()) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn cell_text<'a>(value: &'a DataRef<'_>, format: &str) -> Cow<'a, str> {
    // The sheet shows the number 7 in the format 000 as 007, so that is the code.
    let digits = if format.bytes().all(|byte| byte == b'0') { format.len() } else { 0 };
    Cow::Owned(match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => format!("{number:0digits$}"),
        DataRef::Float(number) if number.fract() == 0.0 => format!("{number:0digits$}"),
        // A fourth decimal keeps 1.234 from being read as the count 1234.
        DataRef::Float(number)
            if (number * 1e3).round() / 1e3 == *number
                && (number * 1e2).round() / 1e2 != *number =>
        {
            format!("{number:.4}")
        }
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => return Cow::Borrowed(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            return Cow::Borrowed(text);
        }
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(date) => {
            let (year, month, day, hour, minute, second, _) = date.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
        }
    })
}

struct TsvWriter {
    out: BufWriter<TempCopy>,
    row: u32,
    column: u32,
    /// The last column's index. A sheet stores no empty cells, so each row is padded to this.
    width: u32,
}

impl TsvWriter {
    fn put(&mut self, (row, column): (u32, u32), text: &str) -> io::Result<()> {
        if self.row < row {
            self.end_row()?;
            (self.row + 1..row).try_for_each(|_| self.out.write_all(b"\n"))?;
            self.row = row;
        }
        self.move_to(column)?;
        let text = match memchr::memchr3(b'\r', b'\n', b'"', text.as_bytes()) {
            Some(_) => &text.replace("\r\n", " ").replace(['\r', '\n'], " ").replace('"', "\"\""),
            None => text,
        };
        ["\"", text, "\""].iter().try_for_each(|piece| self.out.write_all(piece.as_bytes()))
    }

    fn move_to(&mut self, column: u32) -> io::Result<()> {
        const TABS: [u8; 256] = [b'\t'; 256];
        let gap = column.saturating_sub(self.column) as usize;
        (0..gap)
            .step_by(TABS.len())
            .try_for_each(|done| self.out.write_all(&TABS[..TABS.len().min(gap - done)]))?;
        self.column = self.column.max(column);
        Ok(())
    }

    fn end_row(&mut self) -> io::Result<()> {
        self.move_to(self.width)?;
        self.column = 0;
        self.out.write_all(b"\n")
    }
}
