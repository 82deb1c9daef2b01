//! The `Location` of a visit: the target's own bytes, with what the link forwards spliced in.

use std::borrow::Cow;
use std::collections::HashSet;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::link::query::{self, Parameter};
use crate::link::{Flags, QueryMerge, host_of};
use crate::pattern::count_dots;

/// What would end the query or the header early. Bytes past ASCII are always escaped.
const ESCAPED_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'#');
/// Browsers read a backslash as a slash.
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.add(b'\\');

/// The parts of a request that go on to the target, as sent. Either may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forward<'a> {
    path: &'a str,
    query: &'a str,
    merge: QueryMerge,
    /// Whether a slash at the end of the target's path stays before the one that starts `path`.
    keeps_slash: bool,
}

impl<'a> Forward<'a> {
    #[inline]
    pub(super) fn new(flags: Flags, code: &[u8], rest: &'a str, query: Option<&'a str>) -> Self {
        // After a code that ends in a slash, `rest` starts with that same slash.
        let keeps_slash = flags.exact_path && !code.ends_with(b"/");
        Self {
            path: rest,
            keeps_slash,
            ..Self::of_query(flags.forward_query, flags.query_merge, query)
        }
    }

    pub(super) fn is_empty(self) -> bool {
        self.path.is_empty() && self.query.is_empty()
    }

    #[inline]
    pub(super) fn of_query(forwards: bool, merge: QueryMerge, query: Option<&'a str>) -> Self {
        Self { query: query.filter(|_| forwards).unwrap_or_default(), merge, ..Self::default() }
    }
}

#[inline]
pub fn write_location(target: &[u8], forward: Forward<'_>, out: &mut Vec<u8>) {
    if forward.path.is_empty() && forward.query.is_empty() {
        out.extend_from_slice(target);
    } else {
        splice(target, forward, out);
    }
}

fn splice(target: &[u8], forward: Forward<'_>, out: &mut Vec<u8>) {
    let (rest, fragment) = split_before(b'#', target);
    let (base, query) = split_before(b'?', rest);
    if forward.path.is_empty() {
        out.extend_from_slice(base);
    } else {
        join_path(base, forward, out);
    }
    let (query, sent) = (String::from_utf8_lossy(query), forward.query);
    let own = query.get(1..).unwrap_or_default();
    let (own, sent) = match forward.merge {
        _ if own.is_empty() || sent.is_empty() => (own.into(), sent.into()),
        QueryMerge::Append => (own.into(), sent.into()),
        QueryMerge::Visitor => (without_names_in(sent, own), Cow::from(sent)),
        QueryMerge::Target => (Cow::from(own), without_names_in(own, sent)),
    };
    out.extend((!query.is_empty() || !sent.is_empty()).then_some(b'?'));
    out.extend_from_slice(own.as_bytes());
    out.extend((!own.is_empty() && !own.ends_with('&') && !sent.is_empty()).then_some(b'&'));
    escape(&sent, ESCAPED_IN_QUERY, out);
    out.extend_from_slice(fragment);
}

/// Returns `query` without the parameters whose names `winner` has, in time linear in both.
fn without_names_in<'a>(winner: &str, query: &str) -> Cow<'a, str> {
    let name = |pair: &str| Vec::from_iter(query::decoded(Parameter::of(pair).name));
    let names: HashSet<_> = winner.split('&').map(name).collect();
    Vec::from_iter(query.split('&').filter(|pair| !names.contains(&name(pair)))).join("&").into()
}

/// Dot segments are resolved here, so that a visitor stays below the target's path.
fn join_path(base: &[u8], forward: Forward<'_>, out: &mut Vec<u8>) {
    // After `app:`, an empty segment would make `app://` and so a host.
    let has_host = host_of(base).is_some();
    let keeps_slash = if has_host { forward.keeps_slash } else { base.ends_with(b"//") };
    out.extend_from_slice(base.strip_suffix(b"/").filter(|_| !keeps_slash).unwrap_or(base));
    let base_end = out.len();
    for segment in forward.path.split('/').skip(1) {
        match count_dots(segment.as_bytes()) {
            Some(0) if !has_host => {}
            Some(1) => {}
            Some(2) => {
                out.truncate(base_end + memchr::memrchr(b'/', &out[base_end..]).unwrap_or(0))
            }
            _ => {
                out.push(b'/');
                escape(segment, ESCAPED_IN_PATH, out);
            }
        }
    }
}

fn split_before(byte: u8, text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(memchr::memchr(byte, text).unwrap_or(text.len()))
}

fn escape(text: &str, set: &'static AsciiSet, out: &mut Vec<u8>) {
    utf8_percent_encode(text, set).for_each(|piece| out.extend_from_slice(piece.as_bytes()));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn location(target: &str, path: &str, query: &str) -> String {
        let mut out = Vec::new();
        write_location(target.as_bytes(), Forward { path, query, ..Forward::default() }, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn path_and_query_go_before_the_fragment() {
        for (target, path, query, joined) in [
            ("https://e.example/a?x=1#f", "/b%2f", "y=%2b", "https://e.example/a/b%2f?x=1&y=%2b#f"),
            ("https://e.example/#f?g", "", "y", "https://e.example/?y#f?g"),
            ("https://e.example/a/?", "/b/", "y", "https://e.example/a/b/?y"),
            ("https://e.example", "/@x.example", "", "https://e.example/@x.example"),
            ("https://e.example/a", "/b/../%2E%2e/./c", "", "https://e.example/a/c"),
            ("https://e.example/a", "/\\é", "#", "https://e.example/a/%5C%C3%A9?%23"),
            ("app:/", "//x.example", "", "app:/x.example"),
        ] {
            assert_eq!(location(target, path, query), joined);
        }
    }

    #[test]
    fn a_name_in_both_queries_goes_by_the_merge() {
        for (merge, query, joined) in [
            (QueryMerge::Append, "a=2&c", "?a=1&b&a=2&c#f"),
            (QueryMerge::Visitor, "%61=2&a=3&c", "?b&%61=2&a=3&c#f"),
            (QueryMerge::Visitor, "b=1&a", "?b=1&a#f"),
            (QueryMerge::Target, "a=2&c&a=3", "?a=1&b&c#f"),
            (QueryMerge::Target, "b=2", "?a=1&b#f"),
        ] {
            let mut out = Vec::new();
            write_location(b"?a=1&b#f", Forward::of_query(true, merge, Some(query)), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), joined);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_visitor_cannot_leave_the_targets_host_or_path(
            target in "https://e\\.example(:81)?(/|/a|/a/)?(\\?q)?(#f)?|app:(/|//|///)?",
            path in "/(/|\\.|%2e|\\\\|@|:|#|x){0,10}",
            query in "[#@/\\\\x]{0,4}",
        ) {
            let (before, after) = (url::Url::parse(&target)?, url::Url::parse(&location(&target, &path, &query))?);
            prop_assert_eq!((after.host(), after.port()), (before.host(), before.port()));
            prop_assert_eq!(after.fragment(), before.fragment());
            prop_assert!(after.path().starts_with(before.path().trim_end_matches('/')));
        }
    }
}
