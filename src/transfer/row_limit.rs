//! Counts a file's rows against `--max-rows`.

use super::limits::ROWS_MAX;
use super::raw_row::{RawRow, RowHandler};
use super::{ReadError, ReadOptions};

pub(super) struct RowLimit {
    pub max_rows: u64,
    rows: u64,
}

impl RowLimit {
    pub fn new(options: &ReadOptions) -> Self {
        Self { max_rows: options.max_rows.unwrap_or(ROWS_MAX), rows: 0 }
    }

    pub fn count_row(&mut self) -> Result<(), ReadError> {
        self.rows += 1;
        if self.rows <= self.max_rows {
            return Ok(());
        }
        let most = self.max_rows;
        Err(ReadError::file(format!("more than {most} rows; split the file, or raise --max-rows")))
    }
}

impl RowHandler for RowLimit {
    fn row(&mut self, _: &RawRow<'_>) -> Result<(), ReadError> {
        self.count_row()
    }

    fn bad(&mut self, _: u64, _: String) -> Result<(), ReadError> {
        self.count_row()
    }
}
