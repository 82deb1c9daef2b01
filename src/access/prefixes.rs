//! The blocked prefixes of one host's paths and queries.

use memchr::memmem;
use percent_encoding::percent_decode;
use url::{Position, Url};

use crate::link::{after_host, is_route};

/// A longer prefix is cut to this.
const COMPARED_MAX_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub struct Prefixes(Vec<Box<[u8]>>);

impl Prefixes {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// `rest` is what follows the host. Call [`Self::prepare`] after the last.
    pub fn add(&mut self, rest: &[u8]) {
        self.0.push(normalized(rest, &mut [0; COMPARED_MAX_BYTES]).into());
    }

    /// Sorts them, and drops each that another covers. Only a text's predecessor can then start it.
    pub fn prepare(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|longer, kept| longer.starts_with(kept));
    }

    pub fn cover(&self, target: &[u8]) -> bool {
        let rest = after_host(target);
        let path = &rest[..memchr::memchr(b'?', rest).unwrap_or(rest.len())];
        // A browser resolves dot segments before it asks for anything.
        let may_climb =
            [&b"/.."[..], b"/./", b"%2e", b"%2E"].iter().any(|it| memmem::find(path, it).is_some());
        let url = may_climb.then(|| Url::parse(str::from_utf8(target).ok()?).ok()).flatten();
        let rest = url.as_ref().map_or(rest, |url| url[Position::BeforePath..].as_bytes());
        let buffer = &mut [0; COMPARED_MAX_BYTES];
        let length = normalized(rest, buffer).len();
        let path_end = memchr::memchr2(b'?', b'#', &buffer[..length]).unwrap_or(length);
        // Servers redirect a folder's name to the one with a slash.
        self.start(&buffer[..length])
            || (path_end < COMPARED_MAX_BYTES && {
                buffer[path_end] = b'/';
                self.start(&buffer[..=path_end])
            })
    }

    fn start(&self, text: &[u8]) -> bool {
        let before = &self.0[..self.0.partition_point(|prefix| **prefix <= *text)];
        before.last().is_some_and(|prefix| text.starts_with(prefix))
    }
}

/// Returns the start of a path, query and route, decoded, with no slash at the start or after another.
fn normalized<'a>(rest: &[u8], buffer: &'a mut [u8; COMPARED_MAX_BYTES]) -> &'a [u8] {
    let mut last = b'/';
    let fragment = memchr::memchr(b'#', rest).filter(|at| !is_route(&rest[at + 1..]));
    let decoded = percent_decode(&rest[..fragment.unwrap_or(rest.len())]);
    let kept = decoded.filter(|&byte| [std::mem::replace(&mut last, byte), byte] != *b"//");
    let length = buffer.iter_mut().zip(kept).map(|(place, byte)| *place = byte).count();
    &buffer[..length]
}
