//! Single cells as people spell them: counts, flags, tags, addresses and dates.

pub(super) mod address;
pub(super) mod date;

use unicode_normalization::UnicodeNormalization;

use super::error::quoted;
use crate::link::RedirectStatus;

/// Trims white space, and the invisible characters that come with text copied from a page.
pub(super) fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}' | '\u{200b}'))
}

pub(super) fn is_any(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Returns true for an empty cell, and for a database's null.
pub(super) fn is_null(cell: &str) -> bool {
    cell.is_empty() || is_any(cell, &["null", "\\N"])
}

/// Returns true for the ways in which people write that a link has no expiry or limit.
pub(super) fn is_unlimited(cell: &str) -> bool {
    is_null(cell) || is_any(cell, &["0", "0.0", "-", "never", "none", "unlimited"])
}

pub(super) fn flag(cell: &str) -> Result<Option<bool>, String> {
    if is_null(cell) {
        Ok(None)
    } else if is_any(cell, &["true", "yes", "1", "1.0", "t", "y", "on"]) {
        Ok(Some(true))
    } else if is_any(cell, &["false", "no", "0", "0.0", "f", "n", "off"]) {
        Ok(Some(false))
    } else {
        Err(format!("{} is neither true nor false", quoted(cell)))
    }
}

/// Returns true for any value but an empty one or a false one, such as a date or a key.
pub(super) fn is_set(cell: &str) -> bool {
    !matches!(cell, "[]" | "{}") && !matches!(flag(cell), Ok(None | Some(false)))
}

/// Parses a whole number. A point before three digits groups thousands, just as a comma does.
pub(super) fn count(cell: &str) -> Result<u64, String> {
    let parsed = cell.parse().ok().or_else(|| {
        // Full-width digits and the narrow spaces become plain ones.
        let plain: String = cell.nfkc().collect();
        plain.parse().ok().or_else(|| grouped(&plain)).or_else(|| whole_decimal(&plain))
    });
    parsed.ok_or_else(|| format!("{} is not a whole number of zero or more", quoted(cell)))
}

fn grouped(cell: &str) -> Option<u64> {
    let separator = cell.chars().find(|c| !c.is_ascii_digit())?;
    let groups: Vec<&str> = cell.split(separator).collect();
    let (first, rest) = groups.split_first()?;
    let well_formed = ",.' ’".contains(separator)
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && rest.iter().all(|group| group.len() == 3);
    well_formed.then(|| groups.concat().parse().ok())?
}

/// Parses `41.0`, `1,234.00` or `4.1e1`.
fn whole_decimal(cell: &str) -> Option<u64> {
    if cell.contains(['e', 'E']) {
        let number: f64 = cell.replace(',', ".").parse().ok()?;
        return (number.fract() == 0.0 && (0.0..1e15).contains(&number)).then_some(number as u64);
    }
    let (whole, fraction) = cell.rsplit_once(['.', ','])?;
    let is_zero = !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0');
    is_zero.then(|| whole.parse().ok().or_else(|| grouped(whole)))?
}

/// Parses a JSON array, or a list joined by `|` or, unless `exact`, by commas or semicolons.
pub(super) fn tags(cell: &str, exact: bool) -> Vec<String> {
    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    enum Tag {
        Text(String),
        Number(serde_json::Number),
        Named { name: String },
    }
    if cell.starts_with('[')
        && let Ok(tags) = serde_json::from_str::<Vec<Tag>>(cell)
    {
        let text = |tag| match tag {
            Tag::Text(name) | Tag::Named { name } => name,
            Tag::Number(number) => number.to_string(),
        };
        return tags.into_iter().map(text).collect();
    }
    let separators: &[char] = if exact || cell.contains('|') { &['|'] } else { &[',', ';'] };
    cell.split(separators).map(str::trim).filter(|tag| !tag.is_empty()).map(String::from).collect()
}

pub(super) fn redirect_status(cell: &str) -> Option<u16> {
    let number = u16::try_from(count(cell).ok()?).ok()?;
    RedirectStatus::from_number(number).map(RedirectStatus::number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_in_any_grouping() {
        for cell in [
            "1234",
            "１２３４",
            "1,234",
            "1.234",
            "1 234",
            "1'234",
            "1234.0",
            "1.234,00",
            "1.234e3",
        ] {
            assert_eq!(count(cell), Ok(1234), "{cell}");
        }
    }

    #[test]
    fn what_is_no_count_is_refused() {
        for cell in ["12.5", "1,23", "0.500", "-3", "1.2k", "NaN", "inf", "n/a", "#REF!", "1e99"] {
            assert!(count(cell).is_err(), "{cell}");
        }
    }
}
