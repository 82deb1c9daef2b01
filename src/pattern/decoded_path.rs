//! A request's path as patterns see it, with the way back to what the visitor sent.

use std::ops::Range;

use percent_encoding::percent_decode;

/// Buffers for one path at a time.
#[derive(Default)]
pub struct DecodedPath {
    /// The path as it was sent, but with its `.` and `..` segments resolved.
    sent: Vec<u8>,
    decoded: Vec<u8>,
    /// Where in `decoded` the bytes are that were escaped.
    escapes: Vec<usize>,
}

impl DecodedPath {
    /// Takes a path that starts with a slash. `%2F` stays as it is, and so ends no segment.
    pub fn set(&mut self, path: &str) {
        let Self { sent, decoded, escapes } = self;
        sent.clear();
        let mut ends_in_dots = false;
        for segment in path.as_bytes().split(|byte| *byte == b'/').skip(1) {
            let dots = count_dots(segment).filter(|dots| matches!(dots, 1 | 2));
            match dots {
                Some(2) => sent.truncate(memchr::memrchr(b'/', sent).unwrap_or(0)),
                Some(_) => {}
                None => {
                    sent.push(b'/');
                    sent.extend_from_slice(segment);
                }
            }
            ends_in_dots = dots.is_some();
        }
        sent.extend(ends_in_dots.then_some(b'/'));
        decoded.clear();
        escapes.clear();
        let mut copied = 0;
        for at in memchr::memchr_iter(b'%', sent) {
            let byte = percent_decode(&sent[at..sent.len().min(at + 3)]).next();
            let is_escape = byte != Some(b'%') || sent[at..].starts_with(b"%25");
            if is_escape && byte != Some(b'/') {
                decoded.extend_from_slice(&sent[copied..at]);
                escapes.push(decoded.len());
                decoded.extend(byte);
                copied = at + 3;
            }
        }
        decoded.extend_from_slice(&sent[copied..]);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.decoded
    }

    /// Returns a part of the decoded path as the visitor spelled it.
    pub fn as_sent(&self, part: Range<usize>) -> &[u8] {
        let sent_at = |at: usize| at + 2 * self.escapes.partition_point(|escape| *escape < at);
        &self.sent[sent_at(part.start)..sent_at(part.end)]
    }
}

/// Returns the number of dots in a segment that has nothing else.
pub fn count_dots(segment: &[u8]) -> Option<usize> {
    percent_decode(segment).try_fold(0, |dots, byte| (byte == b'.').then_some(dots + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_leads_back_to_its_spelling() {
        let mut path = DecodedPath::default();
        path.set("/x/%2e./caf%C3%a9/./a%2Fb%25%zz%/%4");
        assert_eq!(path.bytes(), "/café/a%2Fb%%zz%/%4".as_bytes());
        assert_eq!(path.as_sent(1..6), b"caf%C3%a9");
        assert_eq!(path.as_sent(7..path.bytes().len()), b"a%2Fb%25%zz%/%4");
        path.set("/a/../..");
        assert_eq!(path.bytes(), b"/");
    }
}
