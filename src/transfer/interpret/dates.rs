//! Reads a row's dates, filling in what a cell leaves open: the zone, and day or month first.

use std::cell::OnceCell;

use jiff::tz::TimeZone;

use crate::link::fields::JsonTime;
use crate::transfer::error::{RowError, quoted};
use crate::transfer::raw_row::{Column, RawRow, RowHandler};
use crate::transfer::values::date::{self, DateValue, ParsedDate};
use crate::transfer::{DateOrder, ItemHandler, ReadError, ReadOptions, values};

/// What databases hold where a date is required but there is none.
const NO_DATE: [&str; 2] = ["0000-00-00", "0001-01-01"];

/// For each column of dates, the orders that its unambiguous dates have.
#[derive(Default)]
pub struct DateOrders(Vec<(Column, DateOrder)>);

impl RowHandler for DateOrders {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError> {
        for column in Column::DATES.into_iter().filter(|column| !row.get(*column).is_empty()) {
            let order = date::parse(row.get(column)).and_then(ParsedDate::proven_order);
            let entry = order.map(|order| (column, order)).filter(|entry| !self.0.contains(entry));
            self.0.extend(entry);
        }
        Ok(())
    }
}

pub struct DateReader<'a> {
    pub options: &'a ReadOptions,
    /// Filled by `scan_file`, only once a date is met that could be read in two ways.
    pub orders: &'a OnceCell<DateOrders>,
    pub scan_file: &'a dyn Fn(&mut dyn RowHandler) -> Result<(), ReadError>,
}

impl DateReader<'_> {
    /// Returns the date in one column of a row. `name` is what a message calls that column.
    pub fn read(
        &self,
        row: &RawRow<'_>,
        column: Column,
        name: &str,
        handler: &mut dyn ItemHandler,
    ) -> Result<Option<JsonTime>, RowError> {
        let cell = row.get(column);
        let is_never = column == Column::ExpiresAt && cell.starts_with("9999-12-31");
        if values::is_unlimited(cell) || is_never || NO_DATE.iter().any(|day| cell.starts_with(day))
        {
            return Ok(None);
        }
        let unreadable = |why: &str| format!("{name}: {} {why}", quoted(cell));
        let parsed = date::parse(cell)
            .ok_or_else(|| unreadable("is not a date such as 2025-12-31 23:59"))?;
        let value = match parsed {
            ParsedDate::Unambiguous(value) => Some(value),
            ParsedDate::Numeric { dmy, mdy } => match self.order(row, column, parsed)? {
                DateOrder::Dmy => dmy,
                DateOrder::Mdy => mdy,
            },
        };
        let time =
            match value.ok_or_else(|| unreadable("is not a date in the order of --date-order"))? {
                DateValue::Exact(time) => Ok(time),
                DateValue::Local(local) => self.zone(handler).to_timestamp(local),
            };
        let seconds = time.map_err(|_| unreadable("is out of range"))?.as_second();
        // A date that is about to be left out must not make its row bad.
        let is_history = matches!(column, Column::CreatedAt | Column::UpdatedAt);
        if seconds < 0 && !(is_history && self.options.no_history) {
            return Err(unreadable("must not be before 1970").into());
        }
        Ok(Some(JsonTime(seconds.unsigned_abs())))
    }

    fn order(
        &self,
        row: &RawRow<'_>,
        column: Column,
        parsed: ParsedDate,
    ) -> Result<DateOrder, ReadError> {
        if let Some(order) = self.options.date_order.or(parsed.proven_order()) {
            return Ok(order);
        }
        let mut scanned = DateOrders::default();
        if self.orders.get().is_none() {
            (self.scan_file)(&mut scanned)?;
        }
        let mut proven = self.orders.get_or_init(|| scanned).0.iter().filter(|it| it.0 == column);
        let only_order = proven.next().filter(|_| proven.next().is_none()).map(|it| it.1);
        only_order.ok_or_else(|| {
            let cell = quoted(row.get(column));
            let cause =
                format!("is the day or the month first in {cell}? Say with --date-order dmy|mdy");
            ReadError::line(row.line, cause)
        })
    }

    fn zone(&self, handler: &mut dyn ItemHandler) -> TimeZone {
        self.options.timezone.clone().unwrap_or_else(|| {
            handler.warn(None, "dates without a zone are read as UTC; change that with --timezone");
            TimeZone::UTC
        })
    }
}
