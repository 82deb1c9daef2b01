//! The stretches of time that counts are kept for, and the span that a query asks for.

use std::ops::{Range, RangeInclusive};

pub use crate::sys::clock::{DAY_SECS, HOUR_SECS};

/// A quarter of an hour. Every time zone in use is a whole number of these from UTC.
pub const QUARTER_SECS: u64 = 15 * 60;
pub const QUARTERS_PER_DAY: usize = (DAY_SECS / QUARTER_SECS) as usize;
/// For how many days before the present one the counts are also kept by the hour.
pub const HOURLY_DAYS: i64 = 8;

/// A range of UTC days, counted from 1970.
pub type Days = RangeInclusive<i64>;

/// A UTC day or hour, as it is stored: a day's number, or 2^32 plus an hour's. Version 0.1.0 knows
/// only days, and never asks for one so late.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub i64);

impl Period {
    const FIRST_HOUR: i64 = 1 << 32;

    pub fn of_hour(hour: i64) -> Self {
        Self(Self::FIRST_HOUR + hour)
    }

    /// Returns the period of a run, from its columns.
    pub fn of_run(day: i64, hour: Option<i64>) -> Self {
        hour.map_or(Self(day), Self::of_hour)
    }

    /// Returns the stored numbers of the hours of some days.
    pub fn hours_of(days: Days) -> RangeInclusive<i64> {
        Self::of_hour(days.start() * 24).0..=Self::of_hour(days.end() * 24 + 23).0
    }

    /// Returns the hour, counted from 1970, unless this is a whole day.
    pub fn hour(self) -> Option<i64> {
        Some(self.0 - Self::FIRST_HOUR).filter(|hour| *hour >= 0)
    }

    pub fn day(self) -> i64 {
        self.hour().map_or(self.0, |hour| hour / 24)
    }

    /// Returns the periods whose totals include this one: itself and, for an hour, its day.
    pub fn with_day(self) -> impl Iterator<Item = Self> {
        self.hour().map(Self::of_hour).into_iter().chain([Self(self.day())])
    }

    pub fn is_within(self, other: Self) -> bool {
        self.with_day().any(|period| period == other)
    }

    fn quarters(self) -> Range<u64> {
        let (number, length) = self.hour().map_or((self.0, QUARTERS_PER_DAY as u64), |it| (it, 4));
        number as u64 * length..(number as u64 + 1) * length
    }
}

/// A range of quarters of an hour, counted from 1970.
#[derive(Clone, Debug)]
pub struct Span(pub Range<u64>);

impl Span {
    /// Widens a range of Unix seconds.
    pub fn around(from: u64, to: u64) -> Self {
        Self(from / QUARTER_SECS..to.div_ceil(QUARTER_SECS))
    }

    pub fn days(&self) -> Days {
        let day = |quarter: u64| (quarter / QUARTERS_PER_DAY as u64) as i64;
        day(self.0.start)..=day(self.0.end.saturating_sub(1))
    }

    /// Returns the part of a period that lies in the span, from 0 to 1.
    pub fn share_of(&self, period: Period) -> f64 {
        let Range { start, end } = period.quarters();
        end.min(self.0.end).saturating_sub(start.max(self.0.start)) as f64 / (end - start) as f64
    }

    /// Returns the periods that a query reads: its days, and the hours of a first and of a last day
    /// that it cuts. A range may be empty.
    pub fn periods(&self) -> [RangeInclusive<i64>; 3] {
        let (first, last) = self.days().into_inner();
        let hours = |day: i64, is_new: bool| {
            let is_cut = is_new && self.share_of(Period(day)) < 1.0;
            Period::hours_of(day..=day - i64::from(!is_cut))
        };
        [first..=last, hours(first, true), hours(last, last > first)]
    }
}
