//! The part of a short URL after the host, in its decoded form.

use std::fmt;

use caseless::Caseless;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use unicode_normalization::UnicodeNormalization;

use super::query;
use crate::limits::CODE_MAX_BYTES;

const OWN_PATHS: [&str; 4] = ["api/shorten", "api/info", "urls", "robots.txt"];
const OWN_PREFIXES: [&str; 4] = ["-/", "api/v1/", "urls/", ".well-known/acme-challenge/"];

/// Every character that RFC 3986 does not allow in a path.
const ESCAPED_IN_PATH: &AsciiSet = &{
    let plain = b"-._~/!$&'()*+,;=:@";
    let mut set = NON_ALPHANUMERIC.remove(plain[0]);
    let mut index = 1;
    while index < plain.len() {
        set = set.remove(plain[index]);
        index += 1;
    }
    set
};

/// A valid code: UTF-8 in NFC, not percent-encoded. That of a link with `match_query` goes on with `?`
/// and a [canonical](query::write_canonical) query, and may have nothing before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Code(String);

/// Why a text is not a valid code. Each message is worded to follow a field's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodeError {
    #[error("must not be empty")]
    Empty,
    #[error("is too long: {0} bytes, where the limit is {CODE_MAX_BYTES}")]
    TooLong(usize),
    #[error("must not hold control characters")]
    Control,
    #[error("must not hold the character {0}")]
    Character(char),
    #[error("must not start or end with white space")]
    WhiteSpace,
    #[error("must not start with a slash, or have an empty segment between two")]
    EmptySegment,
    #[error("must not have a . or .. segment, which browsers remove")]
    DotSegment,
    #[error("is reserved: it is one of the server's own paths")]
    Reserved,
    #[error("must not hold the character ?, unless match_query is set")]
    Query,
    #[error("must end in a query with a parameter besides utm_*, fbclid, gclid and msclkid")]
    NoQuery,
}

impl Code {
    /// Validates an alias, and brings it into NFC.
    pub fn parse(text: &str) -> Result<Self, CodeError> {
        let code: String = if text.is_ascii() { text.into() } else { text.nfc().collect() };
        check_characters(&code)?;
        check_segments(&code)?;
        if OWN_PATHS.contains(&code.as_str()) || OWN_PREFIXES.iter().any(|p| code.starts_with(p)) {
            return Err(CodeError::Reserved);
        }
        Ok(Self(code))
    }

    /// Validates the alias of a link with `match_query`. Its query is as in a URL.
    pub fn parse_with_query(text: &str) -> Result<Self, CodeError> {
        let (path, query) = text.split_once('?').ok_or(CodeError::NoQuery)?;
        if query.contains('#') {
            return Err(CodeError::Character('#'));
        }
        let mut code = if path.is_empty() { Vec::new() } else { Self::parse(path)?.0.into_bytes() };
        code.push(b'?');
        query::write_canonical(query, &mut code);
        match code.len() {
            _ if code.ends_with(b"?") => Err(CodeError::NoQuery),
            bytes if bytes > CODE_MAX_BYTES => Err(CodeError::TooLong(bytes)),
            _ => Ok(Self::from_stored(&code)),
        }
    }

    /// Validates the name of a link of either kind.
    pub fn parse_any(text: &str) -> Result<Self, CodeError> {
        if text.contains('?') { Self::parse_with_query(text) } else { Self::parse(text) }
    }

    pub fn has_query(&self) -> bool {
        self.0.contains('?')
    }

    /// Returns the code without its query.
    pub fn path(&self) -> &str {
        self.0.split_once('?').map_or(&self.0, |(path, _)| path)
    }

    /// Wraps a code from the store, which holds only valid ones.
    pub(crate) fn from_stored(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    /// Returns the code as it is written in a short URL: percent-encoded, with its slashes.
    pub fn url_path(&self) -> impl fmt::Display + '_ {
        let (path, query) = self.0.split_at(self.path().len());
        fmt::from_fn(move |f| write!(f, "{}{query}", utf8_percent_encode(path, ESCAPED_IN_PATH)))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn check_characters(code: &str) -> Result<(), CodeError> {
    if code.is_empty() {
        Err(CodeError::Empty)
    } else if code.len() > CODE_MAX_BYTES {
        Err(CodeError::TooLong(code.len()))
    } else if code.contains(char::is_control) {
        Err(CodeError::Control)
    } else if code.contains('?') {
        Err(CodeError::Query)
    } else if let Some(found) = code.chars().find(|c| matches!(c, '#' | '\\')) {
        Err(CodeError::Character(found))
    } else if code.trim() != code {
        Err(CodeError::WhiteSpace)
    } else {
        Ok(())
    }
}

fn check_segments(code: &str) -> Result<(), CodeError> {
    code.strip_suffix('/').unwrap_or(code).split('/').try_for_each(|segment| match segment {
        "" => Err(CodeError::EmptySegment),
        "." | ".." => Err(CodeError::DotSegment),
        _ => Ok(()),
    })
}

/// Appends the form under which codes that ignore case are compared: Unicode's canonical
/// caseless match, in NFC. For ASCII it allocates nothing beyond the growth of `out`.
pub fn fold_into(code: &[u8], out: &mut Vec<u8>) {
    if code.is_ascii() {
        out.extend(code.iter().map(u8::to_ascii_lowercase));
        return;
    }
    for character in String::from_utf8_lossy(code).nfd().default_case_fold().nfc() {
        out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
}

/// As [`fold_into`], into a new vector.
pub fn fold(code: &[u8]) -> Vec<u8> {
    let mut folded = Vec::with_capacity(code.len());
    fold_into(code, &mut folded);
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_keep_their_spelling() {
        for alias in ["MyLink", "007", "a/b", "a/", "two words", "100%", "api", "-", "urls2", "😀"]
        {
            assert_eq!(Code::parse(alias).unwrap().as_str(), alias);
        }
        assert_eq!(Code::parse("cafe\u{301}").unwrap().as_str(), "caf\u{e9}");
    }

    #[test]
    fn unreachable_aliases_are_refused_with_their_cause() {
        use CodeError::*;
        let long = "é".repeat(257);
        for (alias, cause) in [
            ("", Empty),
            (long.as_str(), TooLong(514)),
            ("a\nb", Control),
            ("a\u{85}b", Control),
            ("a?b=1", Query),
            ("a#b", Character('#')),
            ("a\\b", Character('\\')),
            (" a", WhiteSpace),
            ("a\u{a0}", WhiteSpace),
            ("/", EmptySegment),
            ("/a", EmptySegment),
            ("a//", EmptySegment),
            ("a/../b", DotSegment),
            (".", DotSegment),
            ("-/", Reserved),
            ("api/v1/links", Reserved),
            ("urls", Reserved),
            (".well-known/acme-challenge/x", Reserved),
        ] {
            assert_eq!(Code::parse(alias), Err(cause), "{alias:?}");
        }
    }

    #[test]
    fn url_path_escapes_what_a_browser_would_misread() {
        let code = Code::parse("café 100%/a+b\"").unwrap();
        assert_eq!(code.url_path().to_string(), "caf%C3%A9%20100%25/a+b%22");
    }

    #[test]
    fn a_query_is_part_of_a_code_in_one_spelling() {
        let code = Code::parse_any("é.php?t=a/b&utm_x=1&id=12").unwrap();
        assert_eq!(code.url_path().to_string(), "%C3%A9.php?id=12&t=a%2Fb");
        assert_eq!(Code::parse_any("?p=1").unwrap().path(), "");
        assert_eq!(Code::parse_any("a?utm_x=1"), Err(CodeError::NoQuery));
        assert_eq!(Code::parse_any("urls?a"), Err(CodeError::Reserved));
    }

    #[test]
    fn folding_covers_more_than_ascii() {
        assert_eq!(fold(b"MyLink"), b"mylink");
        assert_eq!(fold("STRASSE".as_bytes()), fold("Straße".as_bytes()));
        assert_eq!(fold("CAFÉ".as_bytes()), "café".as_bytes());
    }
}
