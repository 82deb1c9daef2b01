//! Finds a text in a link's fields, in any case and any URL encoding.
//!
//! The time is linear in a field's length. With a regular expression it would be that length times
//! the text's, and a caller chooses both.

use std::borrow::Cow;

use memchr::memmem::Finder;
use percent_encoding::{percent_decode, percent_decode_str};
use unicode_normalization::UnicodeNormalization;

/// In a URL that is a parameter of another URL, the escapes are themselves escaped.
const DECODINGS_MAX: usize = 4;

pub(super) struct Search {
    /// The forms of the text, each folded.
    forms: Vec<Finder<'static>>,
    folding: Folding,
    folded_field: Vec<u8>,
}

impl Search {
    /// Titles are kept as they came, codes in NFC, and hosts in punycode, so the text is looked for
    /// in each form.
    pub fn new(text: &str) -> Self {
        // The text may itself be copied from a URL.
        let decoded = percent_decode_str(text).decode_utf8().unwrap_or(text.into());
        let folding = Folding { unicode: !decoded.is_ascii(), plus: decoded.contains(' ') };
        let host = (!text.is_ascii()).then(|| idna::domain_to_ascii(text).ok()).flatten();
        let mut forms = vec![text.into(), text.nfc().collect(), decoded.nfc().collect()];
        forms.extend(host.filter(|host| !host.is_empty()));
        forms.dedup();
        let finder = |form: &String| {
            let mut folded = Vec::new();
            folding.apply(form.as_bytes(), &mut folded);
            Finder::new(&folded).into_owned()
        };
        Self { forms: forms.iter().map(finder).collect(), folding, folded_field: Vec::new() }
    }

    pub fn is_in(&mut self, field: &[u8]) -> bool {
        let mut field = Cow::Borrowed(field);
        for _ in 0..=DECODINGS_MAX {
            self.folding.apply(&field, &mut self.folded_field);
            if self.forms.iter().any(|form| form.find(&self.folded_field).is_some()) {
                return true;
            }
            match memchr::memchr(b'%', &field).map(|_| percent_decode(&field).into()) {
                Some(Cow::Owned(decoded)) => field = Cow::Owned(decoded),
                _ => break,
            }
        }
        false
    }
}

/// The differences that are ignored, besides the case of ASCII letters.
#[derive(Clone, Copy)]
struct Folding {
    /// The case of other letters. That is slower, and a text in ASCII does not need it.
    unicode: bool,
    /// That between a space and a plus, as a query writes it.
    plus: bool,
}

impl Folding {
    fn apply(self, text: &[u8], out: &mut Vec<u8>) {
        out.clear();
        if self.unicode && !text.is_ascii() {
            for lower in String::from_utf8_lossy(text).chars().flat_map(char::to_lowercase) {
                let lower = if lower == 'ς' { 'σ' } else { lower };
                out.extend_from_slice(lower.encode_utf8(&mut [0; 4]).as_bytes());
            }
        } else {
            out.extend(text.iter().map(u8::to_ascii_lowercase));
        }
        if self.plus {
            out.iter_mut().filter(|byte| **byte == b'+').for_each(|byte| *byte = b' ');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_encoding_are_ignored_and_nothing_else() {
        for (text, field, is_found) in [
            ("ann lee", "?to=Ann%252BLee", true),
            ("ann+lee", "?to=ann%2Blee", true),
            ("ann+lee", "Ann Lee", false),
            ("οδός", "/%CE%9F%CE%94%CE%8C%CE%A3", true),
            ("cafe\u{301}", "CAFÉ", true),
            ("%C3%A9", "É", true),
            ("50% de", "50%25%20de", true),
            ("40m", "ann%40mail", true),
            ("é", "e%ff%", false),
        ] {
            assert_eq!(Search::new(text).is_in(field.as_bytes()), is_found, "{text} in {field}");
        }
    }
}
