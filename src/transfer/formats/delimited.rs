//! Reads separated cells with the `csv` crate, and gives each row the line on which it starts.

use std::io::{self, BufRead, Read};

use csv::{ReaderBuilder, StringRecord, Terminator};

use crate::transfer::limits::LINE_MAX_BYTES;
use crate::transfer::{ReadError, values};

/// A separator that no text holds, for reading each line as one cell.
pub const WHOLE_LINE: u8 = 0x1f;

pub struct CsvRow<'a> {
    pub line: u64,
    record: &'a StringRecord,
}

impl<'a> CsvRow<'a> {
    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// Returns the cells as written, without the carriage return of a CRLF.
    pub fn cells(&self) -> impl DoubleEndedIterator<Item = &'a str> + use<'a> {
        let record = self.record;
        (0..record.len()).map(move |index| match record[index].strip_suffix('\r') {
            Some(cell) if index + 1 == record.len() => cell,
            _ => &record[index],
        })
    }

    /// Returns the number of cells up to the last that is not empty.
    pub fn filled_len(&self) -> usize {
        self.len() - self.cells().rev().take_while(|cell| values::trim(cell).is_empty()).count()
    }

    pub fn trimmed(&self) -> Vec<&'a str> {
        self.cells().take(self.filled_len()).map(values::trim).collect()
    }

    /// Returns true if the row starts with `#`, unless that is a spreadsheet's error value.
    pub fn is_comment(&self) -> bool {
        const ERRORS: [&str; 8] =
            ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#ERROR!"];
        self.cells().next().is_some_and(|first| first.starts_with('#') && !ERRORS.contains(&first))
    }

    /// Returns true if a stray quote has pulled the rows below into one cell.
    pub fn swallows_rows(&self, separator: u8) -> bool {
        let is_row = |line: &str| line.contains("://") && line.contains(char::from(separator));
        self.record.as_slice().contains('\n')
            && self.cells().any(|cell| cell.lines().skip(1).any(is_row))
    }
}

pub fn too_many_cells(cells: usize, allowed: usize, by: &str) -> String {
    format!(
        "{cells} cells, where {by} has {allowed}; put quotes round a value that holds the separator"
    )
}

/// Calls `take` with each row that is not empty.
pub fn each_row(
    input: impl BufRead,
    separator: u8,
    mut take: impl FnMut(&CsvRow<'_>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    // With line feeds as the only row end, and one after the last row, lines can be counted.
    let input = QuoteFilter {
        input: input.chain(&b"\n"[..]),
        separator,
        state: QuoteState::CellStart,
        row_bytes: 0,
    };
    let mut reader = ReaderBuilder::new()
        .delimiter(separator)
        .terminator(Terminator::Any(b'\n'))
        .has_headers(false)
        .flexible(true)
        .buffer_capacity(64 * 1024)
        .from_reader(input);
    let mut record = StringRecord::new();
    loop {
        let next_line = reader.position().line();
        match reader.read_record(&mut record) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) => return Err(ReadError::line(next_line, error.to_string())),
        }
        let inner_lines = memchr::memchr_iter(b'\n', record.as_slice().as_bytes()).count() as u64;
        let row = CsvRow { line: reader.position().line() - 1 - inner_lines, record: &record };
        if row.filled_len() > 0 {
            take(&row)?;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum QuoteState {
    CellStart,
    Unquoted,
    Quoted,
    /// After a quote inside quotes: the end, or the first of a pair.
    AfterQuote,
}

/// Drops spaces before a cell, which would make its quotes literal, and fails on a quote that is
/// never closed. The `csv` crate accepts both silently.
struct QuoteFilter<R> {
    input: R,
    separator: u8,
    state: QuoteState,
    row_bytes: usize,
}

impl<R> QuoteFilter<R> {
    /// Removes the spaces in place, and returns how many bytes are left.
    fn filter(&mut self, bytes: &mut [u8]) -> usize {
        let is_end = |byte: u8| byte == self.separator || byte == b'\n';
        if self.state != QuoteState::Quoted
            && memchr::memchr2(b'"', b' ', bytes).is_none()
            && let Some(last) = bytes.last()
        {
            self.state = if is_end(*last) { QuoteState::CellStart } else { QuoteState::Unquoted };
            self.row_bytes = if bytes.contains(&b'\n') { 0 } else { self.row_bytes + bytes.len() };
            return bytes.len();
        }
        let mut kept = 0;
        for index in 0..bytes.len() {
            let byte = bytes[index];
            self.state = match (self.state, byte) {
                (QuoteState::CellStart, b' ') => continue,
                (QuoteState::CellStart | QuoteState::AfterQuote, b'"') => QuoteState::Quoted,
                (QuoteState::Quoted, b'"') => QuoteState::AfterQuote,
                (QuoteState::Quoted, _) => QuoteState::Quoted,
                _ if is_end(byte) => QuoteState::CellStart,
                _ => QuoteState::Unquoted,
            };
            let ends_row = byte == b'\n' && self.state == QuoteState::CellStart;
            self.row_bytes = if ends_row { 0 } else { self.row_bytes + 1 };
            bytes[kept] = byte;
            kept += 1;
        }
        kept
    }
}

impl<R: Read> Read for QuoteFilter<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.input.read(buffer)?;
            let overlong = self.row_bytes > LINE_MAX_BYTES;
            if self.state == QuoteState::Quoted && (count == 0 || overlong) {
                return Err(io::Error::other("a quote is never closed; is the file cut short?"));
            }
            if overlong {
                return Err(io::Error::other("longer than 4 MiB"));
            }
            let kept = self.filter(&mut buffer[..count]);
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}
