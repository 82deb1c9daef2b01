//! Dates in the spellings of exports and spreadsheets. The order of day and month is never guessed.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use crate::transfer::DateOrder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateValue {
    Exact(Timestamp),
    /// A wall-clock time that still needs a zone.
    Local(DateTime),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParsedDate {
    Unambiguous(DateValue),
    /// Two numbers and a year, read in both orders. A reading is `None` if there is no such day.
    Numeric {
        dmy: Option<DateValue>,
        mdy: Option<DateValue>,
    },
}

impl ParsedDate {
    /// Returns the order of day and month, if only one order gives a real date.
    pub fn proven_order(self) -> Option<DateOrder> {
        match self {
            Self::Numeric { dmy: Some(_), mdy: None } => Some(DateOrder::Dmy),
            Self::Numeric { dmy: None, mdy: Some(_) } => Some(DateOrder::Mdy),
            _ => None,
        }
    }
}

pub fn parse(cell: &str) -> Option<ParsedDate> {
    if let Some(value) = parse_number(cell).or_else(|| parse_iso_or_rfc2822(cell)) {
        return Some(ParsedDate::Unambiguous(value));
    }
    let words = cell.replace(['\u{a0}', '\u{202f}'], " ").to_ascii_uppercase();
    let (words, offset) = split_zone(&words);
    let (day, time) = split_time(words)?;
    let at = |date: Date| {
        let local = date.to_datetime(time);
        match offset {
            Some(offset) => TimeZone::fixed(offset).to_timestamp(local).ok().map(DateValue::Exact),
            None => Some(DateValue::Local(local)),
        }
    };
    let parts: Vec<&str> = day.split(['/', '-', '.', ',', ' ']).filter(|p| !p.is_empty()).collect();
    let [first, second, third] = parts[parts.len().min(usize::from(starts_with_weekday(day)))..]
    else {
        return None;
    };
    let unambiguous = |date: Option<Date>| date.and_then(at).map(ParsedDate::Unambiguous);
    if first.len() == 4 && first.bytes().all(|b| b.is_ascii_digit()) {
        unambiguous(date(first, second, third))
    } else if first.starts_with(char::is_alphabetic) {
        unambiguous(date(third, first, second))
    } else if second.starts_with(char::is_alphabetic)
        || date(third, first, second) == date(third, second, first)
    {
        unambiguous(date(third, second, first))
    } else {
        let (dmy, mdy) = (date(third, second, first), date(third, first, second));
        Some(ParsedDate::Numeric { dmy: dmy.and_then(at), mdy: mdy.and_then(at) })
    }
}

fn parse_iso_or_rfc2822(cell: &str) -> Option<DateValue> {
    // jiff would read the first four digits of `01022024` as a year.
    if cell.as_bytes().get(4) != Some(&b'-') {
        let time = rfc2822::DateTimeParser::new().parse_timestamp(cell).ok();
        return time.filter(|_| !has_unknown_zone(cell)).map(DateValue::Exact);
    }
    cell.parse().map(DateValue::Exact).or_else(|_| cell.parse().map(DateValue::Local)).ok()
}

/// Returns true for a zone such as CEST, which RFC 2822 (4.3) would have read as UTC.
fn has_unknown_zone(cell: &str) -> bool {
    const KNOWN: [&str; 12] =
        ["UT", "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
    let zone = cell.split('(').next().and_then(|rest| rest.split_whitespace().last());
    zone.is_some_and(|zone| zone.starts_with(char::is_alphabetic) && !super::is_any(zone, &KNOWN))
}

/// Parses a spreadsheet's day number, `20240815`, or Unix time. Their ranges do not overlap.
fn parse_number(cell: &str) -> Option<DateValue> {
    if !cell.bytes().all(|b| b.is_ascii_digit() || b == b'.' || b == b',') {
        return None;
    }
    let number: f64 = cell.replace(',', ".").parse().ok()?;
    let unix = |seconds: f64| Timestamp::from_second(seconds as i64).ok().map(DateValue::Exact);
    match number {
        25_569.0..100_000.0 => {
            let since = SignedDuration::from_secs((number * 86_400.0).round() as i64);
            DateTime::new(1899, 12, 30, 0, 0, 0, 0)
                .ok()?
                .checked_add(since)
                .ok()
                .map(DateValue::Local)
        }
        19_700_101.0..22_000_000.0 => cell.parse().ok().map(DateValue::Local),
        1e8..1e11 => unix(number),
        1e11..1e13 => unix(number / 1e3),
        _ => None,
    }
}

fn split_zone(text: &str) -> (&str, Option<Offset>) {
    fn without_name(text: &str) -> Option<&str> {
        ["UTC", "GMT", "Z"].iter().find_map(|name| text.trim_end().strip_suffix(name))
    }
    let text = text.trim();
    let numeric = text.rfind(['+', '-']).filter(|at| text[..*at].contains(':')).and_then(|at| {
        let parsed =
            ["%z", "%:z", "%:::z"].iter().find_map(|f| strtime::parse(f, &text[at..]).ok());
        Some((&text[..at], parsed?.offset()?))
    });
    match (numeric, without_name(text)) {
        (Some((rest, offset)), _) => (without_name(rest).unwrap_or(rest), Some(offset)),
        (None, Some(rest)) => (rest, Some(Offset::UTC)),
        (None, None) => (text, None),
    }
}

fn split_time(text: &str) -> Option<(&str, Time)> {
    const TIME_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"];
    let Some(colon) = text.find(':') else { return Some((text, Time::midnight())) };
    let start = text[..colon].rfind([' ', 'T'])?;
    let clock = text[start + 1..].replace(' ', "");
    let time = TIME_FORMATS.iter().find_map(|format| Time::strptime(format, &clock).ok())?;
    Some((text[..start].trim_end_matches(" AT"), time))
}

fn starts_with_weekday(text: &str) -> bool {
    ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"].iter().any(|day| text.starts_with(day))
}

fn date(year: &str, month: &str, day: &str) -> Option<Date> {
    let year_format = if year.len() == 4 { "%Y" } else { "%y" };
    let month = if month == "SEPT" { "SEP" } else { month };
    let day = ["ST", "ND", "RD", "TH"].iter().find_map(|end| day.strip_suffix(end)).unwrap_or(day);
    let text = format!("{year} {month} {day}");
    let read =
        |month_format| Date::strptime(format!("{year_format} {month_format} %d"), &text).ok();
    matches!(year.len(), 2 | 4).then(|| ["%m", "%b", "%B"].into_iter().find_map(read))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_instant_agree() {
        let instant = DateValue::Exact("2024-08-15T19:03:56Z".parse().unwrap());
        for cell in [
            "2024-08-15T15:03:56-04:00",
            "2024-08-15T19:03:56+0000",
            "2024-08-15 19:03:56 UTC",
            "2024-08-15 21:03:56 +0200",
            "2024/08/15 21:03:56+02:00",
            "Thu, 15 Aug 2024 19:03:56 GMT",
            "August 15th, 2024 at 7:03:56 pm UTC",
            "1723748636",
            "1723748636000",
        ] {
            assert_eq!(parse(cell), Some(ParsedDate::Unambiguous(instant)), "{cell}");
        }
    }

    #[test]
    fn spellings_without_a_zone_stay_local() {
        let noon = DateValue::Local("2024-08-08T12:00".parse().unwrap());
        for cell in ["2024-08-08 12:00:00", "8-Aug-24 12:00", "8/8/2024 12:00 PM", "45512.5"] {
            assert_eq!(parse(cell), Some(ParsedDate::Unambiguous(noon)), "{cell}");
        }
    }

    #[test]
    fn only_a_day_past_the_twelfth_proves_an_order() {
        assert_eq!(parse("13.02.2024").unwrap().proven_order(), Some(DateOrder::Dmy));
        assert_eq!(parse("2/13/24").unwrap().proven_order(), Some(DateOrder::Mdy));
        assert_eq!(parse("01/02/2024").unwrap().proven_order(), None);
    }

    #[test]
    fn what_is_no_date_is_refused() {
        for cell in
            ["soon", "30", "2024", "01022024", "2024-02-30", "13/13/2024", "2024-08-15 10:00 IST"]
        {
            assert_eq!(parse(cell), None, "{cell}");
        }
    }
}
