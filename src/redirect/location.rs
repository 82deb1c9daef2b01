//! The `Location` of a visit: the target's own bytes, with what the link forwards spliced in.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::link::{Flags, host_of};

/// What would end the query or the header early. Bytes past ASCII are always escaped.
const ESCAPED_IN_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'#');
/// Browsers read a backslash as a slash.
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.add(b'\\');

/// The parts of a request that go on to the target, as sent. Either may be empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forward<'a> {
    path: &'a str,
    query: &'a str,
}

impl<'a> Forward<'a> {
    #[inline]
    pub(super) fn new(flags: Flags, rest: &'a str, query: Option<&'a str>) -> Self {
        Self { path: rest, query: query.filter(|_| flags.forward_query).unwrap_or_default() }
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
        join_path(base, forward.path, out);
    }
    out.extend_from_slice(query);
    if !forward.query.is_empty() {
        match query {
            [] => out.push(b'?'),
            b"?" | [.., b'&'] => {}
            _ => out.push(b'&'),
        }
        escape(forward.query, ESCAPED_IN_QUERY, out);
    }
    out.extend_from_slice(fragment);
}

/// Dot segments are resolved here, so that a visitor stays below the target's path.
fn join_path(base: &[u8], path: &str, out: &mut Vec<u8>) {
    // After `app:`, an empty segment would make `app://` and so a host.
    let has_host = host_of(base).is_some();
    let bare_scheme = !has_host && base.ends_with(b"//");
    out.extend_from_slice(base.strip_suffix(b"/").filter(|_| !bare_scheme).unwrap_or(base));
    let base_end = out.len();
    for segment in path.split('/').skip(1) {
        match dots(segment) {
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

/// Returns the number of dots in a segment that has nothing else.
fn dots(segment: &str) -> Option<usize> {
    percent_encoding::percent_decode_str(segment)
        .try_fold(0, |dots, byte| (byte == b'.').then_some(dots + 1))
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
        write_location(target.as_bytes(), Forward { path, query }, &mut out);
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
