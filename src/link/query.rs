//! A query's parameters, and the one spelling under which a query is part of a code.

use std::cmp::Ordering;
use std::io::Write;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::QUERY_PARAMETERS_MAX;

/// Added by mailers and advertisers, as are all names that start with `utm_`.
const CLICK_IDS: [&str; 3] = ["fbclid", "gclid", "msclkid"];
/// Besides letters and digits, these stay unescaped in a code's query.
const PLAIN_MARKS: &[u8] = b"-._~:@,";

/// Which value is forwarded for a name that is in both the visitor's query and the target's.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum QueryMerge {
    #[default]
    Append,
    Visitor,
    Target,
}

impl QueryMerge {
    /// In the order of their numbers on disk.
    pub const ALL: [Self; 3] = [Self::Append, Self::Visitor, Self::Target];
}

/// One parameter, as it was sent.
#[derive(Clone, Copy, Debug)]
pub struct Parameter<'a> {
    pub name: &'a str,
    /// Empty if there is no `=`.
    pub value: &'a str,
}

impl<'a> Parameter<'a> {
    pub fn of(pair: &'a str) -> Self {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self { name, value }
    }

    fn is_tracking(self) -> bool {
        decoded(self.name).take(4).eq(*b"utm_") || CLICK_IDS.iter().any(|id| is(self.name, id))
    }

    /// Letter case only breaks ties, so that a link that ignores case finds the same order.
    fn order(&self, other: &Self) -> Ordering {
        let lower = |text| decoded(text).map(|byte| byte.to_ascii_lowercase());
        (lower(self.name).cmp(lower(other.name)))
            .then_with(|| lower(self.value).cmp(lower(other.value)))
            .then_with(|| decoded(self.name).cmp(decoded(other.name)))
            .then_with(|| decoded(self.value).cmp(decoded(other.value)))
    }
}

/// Returns a query's first [`QUERY_PARAMETERS_MAX`] parameters.
pub fn parameters(query: &str) -> impl Iterator<Item = Parameter<'_>> + Clone {
    query.split('&').take(QUERY_PARAMETERS_MAX).filter(|pair| !pair.is_empty()).map(Parameter::of)
}

/// As [`parameters`], without those that only track the visitor.
pub fn significant(query: &str) -> impl Iterator<Item = Parameter<'_>> + Clone {
    parameters(query).filter(|parameter| !parameter.is_tracking())
}

/// Returns the bytes that a name or a value stands for.
pub fn decoded(sent: &str) -> impl Iterator<Item = u8> {
    let pieces = sent.split('+').enumerate();
    pieces.flat_map(|(at, piece)| {
        (at > 0).then_some(b' ').into_iter().chain(percent_decode_str(piece))
    })
}

/// Whether a name or a value, as it was sent, stands for `text`.
pub fn is(sent: &str, text: &str) -> bool {
    (text.len()..=3 * text.len()).contains(&sent.len()) && decoded(sent).eq(text.bytes())
}

/// Appends a query's significant parameters, sorted and escaped in one way. It appends nothing if
/// there are none, and allocates nothing for up to eight.
pub fn write_canonical(query: &str, out: &mut Vec<u8>) {
    let (mut few, mut many) = ([Parameter::of(""); 8], Vec::new());
    let mut rest = significant(query);
    let count = few.iter_mut().zip(rest.by_ref()).map(|(slot, next)| *slot = next).count();
    let all = match rest.next() {
        Some(next) => {
            many.extend(few.into_iter().chain([next]).chain(rest));
            &mut many[..]
        }
        None => &mut few[..count],
    };
    all.sort_unstable_by(Parameter::order);
    for (place, Parameter { name, value }) in all.iter().enumerate() {
        out.extend((place > 0).then_some(b'&'));
        write_escaped(name, out);
        out.extend((name.is_empty() || !value.is_empty()).then_some(b'='));
        write_escaped(value, out);
    }
}

/// Appends a name or a value in a form that means the same in any part of a URL.
pub fn write_escaped(sent: &str, out: &mut Vec<u8>) {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || PLAIN_MARKS.contains(&byte);
    if sent.bytes().all(is_plain) {
        return out.extend_from_slice(sent.as_bytes());
    }
    for byte in decoded(sent) {
        match is_plain(byte) {
            true => out.push(byte),
            false => write!(out, "%{byte:02X}").expect("memory takes every write"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonical(query: &str) -> String {
        let mut out = Vec::new();
        write_canonical(query, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn order_spelling_and_tracking_make_no_difference() {
        for (query, expected) in [
            ("b=2&utm_source=x&a=1&&gclid=7", "a=1&b=2"),
            ("q=a+b%2fc&%69d=%C3%a9", "id=%C3%A9&q=a%20b%2Fc"),
            ("print=&B=1&a=2&a=1", "a=1&a=2&B=1&print"),
            ("j&i&h&g&f&e&d&c&b&a", "a&b&c&d&e&f&g&h&i&j"),
            ("a=%26b%3D", "a=%26b%3D"),
            ("fbclid=1&utm%5Fx", ""),
        ] {
            assert_eq!(canonical(query), expected);
            assert_eq!(canonical(expected), expected);
        }
    }
}
