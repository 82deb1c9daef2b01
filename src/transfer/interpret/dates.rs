//! Settles what a date's own spelling leaves open: its zone, and the order of day and month.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::transfer::error::{RowError, quoted};
use crate::transfer::record::{Column, RawRow, RowHandler};
use crate::transfer::values::date::{self, DateValue, ParsedDate};
use crate::transfer::{DateOrder, ItemHandler, ReadError, ReadOptions, values};

/// What databases hold where a date is required but there is none.
const NO_DATE: [&str; 2] = ["0000-00-00", "0001-01-01"];

/// The orders that each column of dates proves itself to have, somewhere in the file.
#[derive(Default)]
pub struct DateOrders(Vec<(Column, DateOrder)>);

impl DateOrders {
    pub fn of(&self, field: Column) -> Option<DateOrder> {
        let mut proven = self.0.iter().filter(|proof| proof.0 == field);
        proven.next().filter(|_| proven.next().is_none()).map(|proof| proof.1)
    }
}

impl RowHandler for DateOrders {
    fn record(&mut self, record: &RawRow<'_>) -> Result<(), ReadError> {
        for field in Column::DATES.into_iter().filter(|field| !record.get(*field).is_empty()) {
            let order = date::parse(record.get(field)).and_then(ParsedDate::proof);
            let proof = order.map(|order| (field, order)).filter(|proof| !self.0.contains(proof));
            self.0.extend(proof);
        }
        Ok(())
    }

    fn bad(&mut self, _: u64, _: String) -> Result<(), ReadError> {
        Ok(())
    }

    fn warn(&mut self, _: Option<u64>, _: &str) {}
}

pub struct DateReader<'a> {
    pub options: &'a ReadOptions,
    /// Scans the whole file, so it is called only for a date that could be read in two ways.
    pub proven_order: &'a dyn Fn(Column) -> Result<Option<DateOrder>, ReadError>,
}

impl DateReader<'_> {
    /// Returns the date in one column of a row. `name` is what a message calls that column.
    pub fn read(
        &self,
        record: &RawRow<'_>,
        field: Column,
        name: &str,
        handler: &mut dyn ItemHandler,
    ) -> Result<Option<Timestamp>, RowError> {
        let cell = record.get(field);
        let is_endless = field == Column::ExpiresAt && cell.starts_with("9999-12-31");
        if values::is_unlimited(cell)
            || is_endless
            || NO_DATE.iter().any(|day| cell.starts_with(day))
        {
            return Ok(None);
        }
        let unreadable = |why: &str| format!("{name}: {} {why}", quoted(cell));
        let spelling = date::parse(cell)
            .ok_or_else(|| unreadable("is not a date such as 2025-12-31 23:59"))?;
        let moment = match spelling {
            ParsedDate::Unambiguous(moment) => Some(moment),
            ParsedDate::Numeric { dmy, mdy } => match self.order(record, field, spelling)? {
                DateOrder::Dmy => dmy,
                DateOrder::Mdy => mdy,
            },
        };
        let time =
            match moment.ok_or_else(|| unreadable("is not a date in the order of --date-order"))? {
                DateValue::Exact(time) => Ok(time),
                DateValue::Local(local) => self.zone(handler).to_timestamp(local),
            };
        let whole_seconds = time.and_then(|time| Timestamp::from_second(time.as_second()));
        Ok(Some(whole_seconds.map_err(|_| unreadable("is out of range"))?))
    }

    fn order(
        &self,
        record: &RawRow<'_>,
        field: Column,
        spelling: ParsedDate,
    ) -> Result<DateOrder, ReadError> {
        if let Some(order) = self.options.date_order.or(spelling.proof()) {
            return Ok(order);
        }
        (self.proven_order)(field)?.ok_or_else(|| {
            let cell = quoted(record.get(field));
            let cause =
                format!("is the day or the month first in {cell}? Say with --date-order dmy|mdy");
            ReadError::line(record.line, cause)
        })
    }

    fn zone(&self, handler: &mut dyn ItemHandler) -> TimeZone {
        self.options.timezone.clone().unwrap_or_else(|| {
            handler.warn(None, "dates without a zone are read as UTC; change that with --timezone");
            TimeZone::UTC
        })
    }
}
