//! Validates bytes against a set of ASCII characters and returns them as text, in one pass. For a
//! short code, a second pass by `str::from_utf8` would cost more than the first.

#![allow(unsafe_code)]

/// A set of characters. All of them are ASCII, which `split` relies on.
pub(super) struct AsciiSet([bool; 256]);

impl AsciiSet {
    /// The visible characters, except these.
    pub const fn visible_except(mut excluded: &[u8]) -> Self {
        let mut members = [false; 256];
        let mut byte = b'!';
        while byte <= b'~' {
            members[byte as usize] = true;
            byte += 1;
        }
        while let [byte, rest @ ..] = excluded {
            members[*byte as usize] = false;
            excluded = rest;
        }
        Self(members)
    }

    /// Returns the longest prefix of `bytes` that is in the set, and the rest.
    #[inline]
    pub fn split<'a>(&self, bytes: &'a [u8]) -> (&'a str, &'a [u8]) {
        let end = bytes.iter().position(|&byte| !self.0[usize::from(byte)]);
        let (text, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
        // SAFETY: every byte of `text` is in the set, and so is ASCII.
        (unsafe { str::from_utf8_unchecked(text) }, rest)
    }
}
