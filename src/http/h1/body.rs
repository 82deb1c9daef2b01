//! Collects a request's body from pieces of any size, undoing the chunked coding.
//!
//! `httparse` has a reader for chunk sizes, but it lets a bare line feed through in an extension,
//! which a proxy in front may take for the end of the line. This one accepts only CRLF.

use super::head::BodyFraming;
use crate::http::RequestError;
use crate::http::context::append_within;
use crate::http::error::TOO_LARGE;
use crate::limits::HEAD_MAX_BYTES;

const MALFORMED: RequestError = RequestError::bad("the chunked body is malformed");
const SIZE_MAX_DIGITS: u8 = 16;

/// What the reader expects next, in the grammar of RFC 9112 7.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Size { digits: u8 },
    SpaceAfterSize,
    Extension,
    SizeLineFeed,
    Data,
    DataReturn,
    DataLineFeed,
    TrailerOrEnd,
    Trailer,
    TrailerLineFeed,
    LastLineFeed,
    Nothing,
}

pub(in crate::http) struct BodyReader {
    /// Grows as bytes arrive, so that a declared length alone costs no memory.
    pub bytes: Vec<u8>,
    next: Next,
    chunked: bool,
    /// What is left of the body, or of this chunk.
    left_bytes: u64,
    limit_bytes: usize,
    /// How much of chunk extensions and trailers has been skipped. It is limited too.
    ignored_bytes: usize,
}

impl BodyReader {
    pub fn new(framing: BodyFraming, limit_bytes: usize) -> Result<Self, RequestError> {
        let (next, left_bytes, limit_bytes) = match framing {
            BodyFraming::Length(length) if length > limit_bytes as u64 => return Err(TOO_LARGE),
            BodyFraming::Length(length) => (Next::Data, length, length as usize),
            BodyFraming::Chunked => (Next::Size { digits: 0 }, 0, limit_bytes),
        };
        let chunked = framing == BodyFraming::Chunked;
        Ok(Self { bytes: Vec::new(), next, chunked, left_bytes, limit_bytes, ignored_bytes: 0 })
    }

    pub fn is_complete(&self) -> bool {
        self.next == Next::Nothing
    }

    /// Consumes the part of `input` that belongs to the body, and returns its length.
    pub fn read(&mut self, input: &[u8]) -> Result<usize, RequestError> {
        let mut used = 0;
        while used < input.len() && !self.is_complete() {
            if self.next == Next::Data {
                used += self.read_data(&input[used..]);
            } else {
                self.next = self.read_framing(input[used])?;
                used += 1;
            }
        }
        Ok(used)
    }

    fn read_data(&mut self, input: &[u8]) -> usize {
        let data = &input[..input.len().min(self.left_bytes as usize)];
        append_within(&mut self.bytes, data, self.limit_bytes);
        self.left_bytes -= data.len() as u64;
        if self.left_bytes == 0 {
            self.next = if self.chunked { Next::DataReturn } else { Next::Nothing };
        }
        data.len()
    }

    fn read_framing(&mut self, byte: u8) -> Result<Next, RequestError> {
        use Next::*;
        let is_text = byte == b'\t' || !byte.is_ascii_control();
        match (self.next, byte) {
            (Size { digits }, _) if byte.is_ascii_hexdigit() => self.read_digit(digits, byte),
            (Size { digits: 1.. } | SpaceAfterSize, b' ' | b'\t') => self.ignore(SpaceAfterSize),
            (Size { digits: 1.. } | SpaceAfterSize, b';') => self.ignore(Extension),
            (Size { digits: 1.. } | Extension, b'\r') => Ok(SizeLineFeed),
            (Extension, _) if is_text => self.ignore(Extension),
            (SizeLineFeed, b'\n') => Ok(if self.left_bytes == 0 { TrailerOrEnd } else { Data }),
            (DataReturn, b'\r') => Ok(DataLineFeed),
            (DataLineFeed, b'\n') => Ok(Size { digits: 0 }),
            (TrailerOrEnd, b'\r') => Ok(LastLineFeed),
            (Trailer, b'\r') => Ok(TrailerLineFeed),
            (TrailerOrEnd | Trailer, _) if is_text => self.ignore(Trailer),
            (TrailerLineFeed, b'\n') => Ok(TrailerOrEnd),
            (LastLineFeed, b'\n') => Ok(Nothing),
            _ => Err(MALFORMED),
        }
    }

    fn read_digit(&mut self, digits: u8, byte: u8) -> Result<Next, RequestError> {
        let digit = char::from(byte).to_digit(16).filter(|_| digits < SIZE_MAX_DIGITS);
        self.left_bytes = self.left_bytes << 4 | u64::from(digit.ok_or(MALFORMED)?);
        if self.left_bytes > (self.limit_bytes - self.bytes.len()) as u64 {
            return Err(TOO_LARGE);
        }
        Ok(Next::Size { digits: digits + 1 })
    }

    fn ignore(&mut self, next: Next) -> Result<Next, RequestError> {
        self.ignored_bytes += 1;
        let detail = "the chunk extensions and trailers are longer than 32 KiB";
        if self.ignored_bytes > HEAD_MAX_BYTES {
            Err(RequestError { status: 431, detail })
        } else {
            Ok(next)
        }
    }
}
