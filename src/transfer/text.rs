//! A file as UTF-8 that can be read more than once, whatever it was saved as.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::ReadError;
use super::limits::{COPY_MAX_BYTES, DOCUMENT_MAX_BYTES, LINE_MAX_BYTES, size};
use super::temp_copy::TempCopy;

/// How much of a file is looked at to recognise its format.
const HEAD_BYTES: u64 = 256 * 1024;
const CHUNK_BYTES: usize = 128 * 1024;
const CONVERTED: &str = "the converted text";
const SAVE_AS_UTF8: &str = "save it as UTF-8 with line feeds";

const MIXED_ENCODINGS: &str = "not UTF-8, though other parts of the file are; \
                               mend the line, or name the file's encoding with --encoding";

/// UTF-8 with no byte-order mark, in which every line but perhaps the last ends in a line feed.
pub(super) struct TextFile {
    file: File,
    start: u64,
    end: u64,
    /// How far the latest reader has come, for a progress bar.
    position: AtomicU64,
    /// The encoding that was assumed because the file is not UTF-8.
    pub guessed: Option<&'static Encoding>,
}

impl TextFile {
    /// Reads `file` in the encoding of its byte-order mark, or else in the `named` one, or else as
    /// UTF-8, UTF-16 or Windows-1252. UTF-8 is read in place, and any other encoding is copied.
    pub fn decode(file: File, named: Option<&'static Encoding>) -> Result<Self, ReadError> {
        let mut text = Self::utf8(file)?;
        let head = text.head_bytes()?;
        let (marked, mark_bytes) = Encoding::for_bom(&head).unzip();
        text.start = mark_bytes.unwrap_or(0) as u64;
        let known = marked.or(named).or_else(|| utf16_without_mark(&head));
        if let Some(encoding) = known.filter(|encoding| *encoding != UTF_8) {
            return Ok(text.transcode(encoding)?);
        }
        match text.validate_utf8()? {
            (None, _) => Ok(text.with_line_feeds()?),
            (Some(_), true) if known.is_none() => {
                Ok(Self { guessed: Some(WINDOWS_1252), ..text.transcode(WINDOWS_1252)? })
            }
            (Some(line), _) => Err(ReadError::line(line, MIXED_ENCODINGS)),
        }
    }

    pub fn utf8(file: File) -> io::Result<Self> {
        let end = file.metadata()?.len();
        Ok(Self { file, start: 0, end, position: AtomicU64::new(0), guessed: None })
    }

    /// Returns the bytes that the latest reader has read, and the bytes in all.
    pub fn progress(&self) -> (u64, u64) {
        (self.position.load(Relaxed), self.end)
    }

    pub fn reader(&self) -> BufReader<TextReader<'_>> {
        BufReader::with_capacity(CHUNK_BYTES, TextReader { text: self, offset: self.start })
    }

    /// Returns the start of the text, cut at the end of a line if there is one.
    pub fn head(&self) -> io::Result<String> {
        let mut head = self.head_bytes()?;
        if head.len() as u64 == HEAD_BYTES {
            head.truncate(memchr::memrchr(b'\n', &head).unwrap_or(head.len()));
        }
        Ok(String::from_utf8_lossy(&head).into_owned())
    }

    /// Returns the whole text, for a format that cannot be read row by row.
    pub fn whole(&self) -> Result<String, ReadError> {
        if self.end > DOCUMENT_MAX_BYTES {
            return Err(ReadError::file(format!("larger than {}", size(DOCUMENT_MAX_BYTES))));
        }
        Ok(io::read_to_string(self.reader())?)
    }

    /// Calls `take` with each line, trimmed, and its number.
    pub fn each_line(
        &self,
        mut take: impl FnMut(u64, &str) -> Result<(), ReadError>,
    ) -> Result<(), ReadError> {
        let mut reader = self.reader();
        let mut line = String::new();
        for number in 1.. {
            line.clear();
            match reader.by_ref().take(LINE_MAX_BYTES as u64).read_line(&mut line)? {
                0 => break,
                LINE_MAX_BYTES => return Err(ReadError::line(number, "longer than 4 MiB")),
                _ => take(number, line.trim())?,
            }
        }
        Ok(())
    }

    pub fn has_more_lines_than(&self, most: u64) -> io::Result<bool> {
        let (mut reader, mut lines) = (self.reader(), 1);
        while self.end >= most && lines <= most && !reader.fill_buf()?.is_empty() {
            lines += memchr::memchr_iter(b'\n', reader.buffer()).count() as u64;
            reader.consume(reader.buffer().len());
        }
        Ok(lines > most)
    }

    fn head_bytes(&self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.reader().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(head)
    }

    /// Returns the first line that is not UTF-8, and whether all the valid text is ASCII. Reads
    /// the whole file, since its only accent may be on the last line.
    fn validate_utf8(&self) -> io::Result<(Option<u64>, bool)> {
        let (mut reader, mut decoder) = (self.reader(), UTF_8.new_decoder_without_bom_handling());
        let (mut valid, mut line) = (vec![0; CHUNK_BYTES], 1);
        let (mut invalid_line, mut is_ascii) = (None, true);
        loop {
            let bytes = reader.fill_buf()?;
            let is_end = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, &mut valid, is_end);
            reader.consume(read);
            is_ascii &= valid[..written].is_ascii();
            line += memchr::memchr_iter(b'\n', &valid[..written]).count() as u64;
            if let DecoderResult::Malformed(..) = result {
                invalid_line.get_or_insert(line);
            }
            if is_end {
                return Ok((invalid_line, is_ascii));
            }
        }
    }

    fn transcode(&self, encoding: &'static Encoding) -> io::Result<Self> {
        let decoder = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(self.reader());
        Self::utf8(TempCopy::of(decoder, CONVERTED, SAVE_AS_UTF8)?)?.with_line_feeds()
    }

    /// Converts the file if its first line ends in a lone carriage return, as on old Macs.
    fn with_line_feeds(self) -> io::Result<Self> {
        let head = self.head_bytes()?;
        let first_end = memchr::memchr2(b'\r', b'\n', &head).map_or(&[][..], |at| &head[at..]);
        if !first_end.starts_with(b"\r") || first_end.starts_with(b"\r\n") {
            return Ok(self);
        }
        let mut copy = TempCopy::create(COPY_MAX_BYTES, CONVERTED, SAVE_AS_UTF8)?;
        let mut after_return = false;
        for byte in self.reader().bytes() {
            match byte? {
                b'\n' if after_return => after_return = false,
                byte => {
                    after_return = byte == b'\r';
                    copy.write_all(&[if after_return { b'\n' } else { byte }])?;
                }
            }
        }
        Self::utf8(TempCopy::finish(copy)?)
    }
}

/// Recognises UTF-16 that has no byte-order mark: URLs are ASCII, so most high bytes are zero.
fn utf16_without_mark(head: &[u8]) -> Option<&'static Encoding> {
    let mostly_zero = |skip| {
        head.iter().skip(skip).step_by(2).filter(|byte| **byte == 0).count() * 4 > head.len()
    };
    [(1, UTF_16LE), (0, UTF_16BE)].into_iter().find(|kind| mostly_zero(kind.0)).map(|kind| kind.1)
}

/// A reader with a position of its own, so that one pass can run inside another.
pub(super) struct TextReader<'a> {
    text: &'a TextFile,
    offset: u64,
}

impl Read for TextReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = usize::try_from(self.text.end - self.offset).unwrap_or(usize::MAX);
        let wanted = buffer.len().min(left);
        let count = self.text.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += count as u64;
        self.text.position.store(self.offset, Relaxed);
        Ok(count)
    }
}

/// Finds the lines of places in a text, quickly if they are asked for in order.
pub(super) struct LineCounter<'a> {
    text: &'a [u8],
    offset: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, line: 1 }
    }

    pub fn line_at(&mut self, offset: usize) -> u64 {
        if offset < self.offset {
            (self.offset, self.line) = (0, 1);
        }
        self.line += memchr::memchr_iter(b'\n', &self.text[self.offset..offset]).count() as u64;
        self.offset = offset;
        self.line
    }
}
