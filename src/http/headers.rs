//! A request's headers, in whichever form its protocol delivered them.

use ::http::{HeaderMap, HeaderName, HeaderValue};

/// The headers of a request, borrowed.
#[derive(Clone, Copy, Debug)]
pub struct Headers<'a> {
    /// A valid HTTP/1.1 head as received, with its request line. It is empty if there is a `map`.
    text: &'a [u8],
    map: Option<&'a HeaderMap>,
}

impl<'a> From<&'a HeaderMap> for Headers<'a> {
    fn from(map: &'a HeaderMap) -> Self {
        Self { text: &[], map: Some(map) }
    }
}

impl<'a> Headers<'a> {
    #[inline]
    pub(super) fn in_h1_head(text: &'a [u8]) -> Self {
        Self { text, map: None }
    }

    /// The values of every header of this name, in order. Names ignore case.
    pub fn get_all(self, name: &str) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        let Self { text, map } = self;
        let in_text = memchr::memchr_iter(b'\n', text).filter_map(move |line_break| {
            let (found, rest) = text[line_break + 1..].split_at_checked(name.len())?;
            let rest = rest.strip_prefix(b":")?;
            found
                .eq_ignore_ascii_case(name.as_bytes())
                .then(|| rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())].trim_ascii())
        });
        let in_map = map.into_iter().flat_map(move |map| map.get_all(name));
        in_text.chain(in_map.map(HeaderValue::as_bytes))
    }

    /// Every header's name, in any case, and value. Those of one name keep their order.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        let lines = self.text.trim_ascii_start().split(|&byte| byte == b'\n').skip(1);
        let in_text = lines.filter_map(|line| {
            let (name, rest) = line.split_at(memchr::memchr(b':', line)?);
            Some((str::from_utf8(name).ok()?, rest[1..].trim_ascii()))
        });
        let in_map = self.map.into_iter().flatten();
        in_text.chain(in_map.map(|(name, value)| (name.as_str(), value.as_bytes())))
    }

    /// A copy in the same form, as building a table would cost more than the few look-ups in it.
    pub fn to_owned(self) -> OwnedHeaders {
        OwnedHeaders { text: self.text.into(), map: self.map.cloned().map(Box::new) }
    }
}

/// [`Headers`] that own their bytes.
#[derive(Clone, Debug)]
pub struct OwnedHeaders {
    text: Box<[u8]>,
    map: Option<Box<HeaderMap>>,
}

impl OwnedHeaders {
    pub fn as_headers(&self) -> Headers<'_> {
        Headers { text: &self.text, map: self.map.as_deref() }
    }

    /// About how much memory they hold.
    pub fn held_bytes(&self) -> usize {
        let Some(map) = &self.map else { return self.text.len() };
        let table = map.capacity() * size_of::<(HeaderName, HeaderValue)>();
        table + map.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
    }
}
