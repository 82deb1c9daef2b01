//! A file as UTF-8 that can be read more than once, whatever it was saved as.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::ReadError;

/// How much of a file is looked at to recognise its format.
const HEAD_BYTES: u64 = 256 * 1024;
const CHUNK_BYTES: usize = 128 * 1024;
/// No row is this long, so a file with such a line is not worth holding in memory.
pub(super) const LINE_MAX_BYTES: usize = 4 * 1024 * 1024;

/// UTF-8 with no byte-order mark, in which every line but perhaps the last ends in a line feed.
pub(super) struct TextFile {
    file: File,
    start: u64,
    end: u64,
    /// How far the latest reader has come, for a progress bar.
    position: AtomicU64,
    /// The encoding, if nothing but the failure of UTF-8 speaks for it.
    pub guessed: Option<&'static Encoding>,
}

impl TextFile {
    /// A file that is already in the right form is read in place; any other is copied.
    pub fn decode(file: File, named: Option<&'static Encoding>) -> Result<Self, ReadError> {
        let mut text = Self::utf8(file)?;
        let head = text.head_bytes()?;
        let marked = Encoding::for_bom(&head);
        text.start = marked.map_or(0, |(_, length)| length as u64);
        let known = marked.map(|(encoding, _)| encoding).or(named).or_else(|| utf16_kind(&head));
        let encoding = match known {
            Some(encoding) if encoding != UTF_8 => encoding,
            _ => match text.survey()? {
                Survey { invalid_at: None, .. } => return Ok(text.with_line_feeds()?),
                Survey { non_ascii: false, .. } if known.is_none() => WINDOWS_1252,
                Survey { invalid_at: Some(offset), .. } => return Err(text.not_utf8(offset)?),
            },
        };
        let mut copy = text.transcode(encoding)?.with_line_feeds()?;
        copy.guessed = (known.is_none() && encoding == WINDOWS_1252).then_some(encoding);
        Ok(copy)
    }

    pub fn utf8(file: File) -> io::Result<Self> {
        let end = file.metadata()?.len();
        Ok(Self { file, start: 0, end, position: AtomicU64::new(0), guessed: None })
    }

    pub fn len(&self) -> u64 {
        self.end
    }

    pub fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }

    pub fn reader(&self) -> BufReader<TextReader<'_>> {
        BufReader::with_capacity(CHUNK_BYTES, TextReader { text: self, offset: self.start })
    }

    /// The start of the text, in whole lines where it has any.
    pub fn head(&self) -> io::Result<String> {
        let mut head = self.head_bytes()?;
        if head.len() as u64 == HEAD_BYTES {
            head.truncate(memchr::memrchr(b'\n', &head).unwrap_or(head.len()));
        }
        Ok(String::from_utf8_lossy(&head).into_owned())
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

    fn head_bytes(&self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.reader().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(head)
    }

    /// Looks at every byte, since the one accent in a file may be on its last line.
    fn survey(&self) -> io::Result<Survey> {
        let mut survey = Survey::default();
        let mut reader = self.reader();
        let mut pending = Vec::new();
        let mut offset = 0;
        loop {
            let ended = reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut pending)? == 0;
            // A character may be split between two chunks.
            let tail = pending.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80);
            let whole = pending.len() - tail.filter(|_| !ended).map_or(0, |back| back + 1);
            survey.add(&pending[..whole], offset);
            pending.drain(..whole);
            offset += whole as u64;
            if ended {
                return Ok(survey);
            }
        }
    }

    fn not_utf8(&self, offset: u64) -> io::Result<ReadError> {
        let line = self.reader().take(offset + 1).split(b'\n').count() as u64;
        let cause = "not UTF-8, though other parts of the file are; \
                     mend the line, or name the file's encoding with --encoding";
        Ok(ReadError::line(line, cause))
    }

    fn transcode(&self, encoding: &'static Encoding) -> io::Result<Self> {
        let mut decoder =
            DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(self.reader());
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut decoder, &mut copy)?;
        Self::utf8(copy)
    }

    /// Converts the file if its first line ends in a lone carriage return, as on old Macs.
    fn with_line_feeds(self) -> io::Result<Self> {
        let head = self.head_bytes()?;
        let first_end = memchr::memchr2(b'\r', b'\n', &head).map_or(&[][..], |at| &head[at..]);
        if !first_end.starts_with(b"\r") || first_end.starts_with(b"\r\n") {
            return Ok(self);
        }
        let mut copy = BufWriter::new(tempfile::tempfile()?);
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
        Self::utf8(copy.into_inner()?)
    }
}

#[derive(Default)]
struct Survey {
    invalid_at: Option<u64>,
    /// Some sequence is valid UTF-8 beyond ASCII, which other encodings seldom are by chance.
    non_ascii: bool,
}

impl Survey {
    fn add(&mut self, bytes: &[u8], mut offset: u64) {
        if bytes.is_ascii() {
            return;
        }
        for chunk in bytes.utf8_chunks() {
            self.non_ascii |= !chunk.valid().is_ascii();
            offset += chunk.valid().len() as u64;
            if !chunk.invalid().is_empty() {
                self.invalid_at.get_or_insert(offset);
            }
            offset += chunk.invalid().len() as u64;
        }
    }
}

/// UTF-16 without a mark: URLs are ASCII, so every other byte is mostly zero.
fn utf16_kind(head: &[u8]) -> Option<&'static Encoding> {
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
