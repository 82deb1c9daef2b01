//! A file whose encoding and format are known, ready to be read as often as needed.

use std::cell::OnceCell;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;

use super::facts::FileFacts;
use super::formats::{FormatReader, workbook};
use super::interpret::{DateOrders, DateReader, Interpreter};
use super::raw_row::RowHandler;
use super::row_limit::RowLimit;
use super::temp_copy::TempCopy;
use super::text::TextFile;
use super::{ItemHandler, ReadError, ReadOptions};

pub struct ImportFile {
    text: TextFile,
    format: FormatReader,
    options: ReadOptions,
    is_workbook: bool,
    date_orders: OnceCell<DateOrders>,
    facts: OnceCell<FileFacts>,
}

impl ImportFile {
    pub fn open(file: File, options: ReadOptions) -> Result<Self, ReadError> {
        if !file.metadata()?.is_file() {
            return Self::from_stream(file, options);
        }
        let mut magic = [0; 4];
        // A shorter file leaves zeros, which match nothing below.
        file.read_at(&mut magic, 0)?;
        let is_workbook = &magic == b"PK\x03\x04";
        let text = match &magic {
            _ if is_workbook => TextFile::utf8(workbook::to_text(file, options.sheet.as_deref())?)?,
            b"\xd0\xcf\x11\xe0" => {
                return Err(ReadError::file("an old or locked workbook; save it as .xlsx or CSV"));
            }
            [0x1f, 0x8b, ..] => return Err(ReadError::file("compressed; unpack it with gunzip")),
            b"SQLi" => return Err(ReadError::file("a database; export its table of links as CSV")),
            _ => TextFile::decode(file, options.encoding)?,
        };
        let format = FormatReader::recognise(&text, &options)?;
        // Counting is much quicker than checking, so a long file is refused early.
        let mut limit = RowLimit::new(&options);
        if text.has_more_lines_than(limit.max_rows)? {
            format.read(&text, &options, &mut limit)?;
        }
        Ok(Self {
            text,
            format,
            options,
            is_workbook,
            date_orders: OnceCell::new(),
            facts: OnceCell::new(),
        })
    }

    /// Copies the stream to a temporary file first, since a pipe can be read only once.
    pub fn from_stream(stream: impl Read, options: ReadOptions) -> Result<Self, ReadError> {
        Self::open(TempCopy::of(stream, "the piped input", "save it to a file first")?, options)
    }

    /// Returns the recognised format as a message names it, such as "an nginx map".
    pub fn format_name(&self) -> &'static str {
        self.format.name()
    }

    /// Returns the bytes that the running pass has read, and the bytes in all.
    pub fn progress(&self) -> (u64, u64) {
        self.text.progress()
    }

    pub fn read(&self, handler: &mut dyn ItemHandler) -> Result<(), ReadError> {
        if let Some(encoding) = self.text.guessed {
            let name = encoding.name();
            handler
                .warn(None, &format!("not UTF-8, so read as {name}; name another with --encoding"));
        }
        let Self { options, is_workbook, .. } = self;
        let scan_file = |rows: &mut dyn RowHandler| self.format.read(&self.text, options, rows);
        let dates = DateReader { options, orders: &self.date_orders, scan_file: &scan_file };
        let mut rows = Interpreter::new(options, *is_workbook, dates, &self.facts, handler);
        scan_file(&mut rows)?;
        rows.finish()
    }
}
