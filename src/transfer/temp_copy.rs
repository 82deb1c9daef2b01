//! A nameless file in `TMPDIR` that cannot grow past a limit.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};

use super::limits::{COPY_MAX_BYTES, size};

pub(super) struct TempCopy {
    file: File,
    left_bytes: u64,
    too_large: String,
}

impl TempCopy {
    /// A write past `max_bytes` fails with a message that names `subject` and gives `advice`.
    pub fn create(max_bytes: u64, subject: &str, advice: &str) -> io::Result<BufWriter<Self>> {
        let too_large = format!("{subject} is larger than {}; {advice}", size(max_bytes));
        let file = tempfile::tempfile().map_err(in_tmpdir)?;
        Ok(BufWriter::with_capacity(64 * 1024, Self { file, left_bytes: max_bytes, too_large }))
    }

    /// Returns the file, at its start.
    pub fn finish(copy: BufWriter<Self>) -> io::Result<File> {
        let mut file = copy.into_inner()?.file;
        file.rewind()?;
        Ok(file)
    }

    /// Copies all of `input`, up to the limit for a pipe or a converted file.
    pub fn of(mut input: impl Read, subject: &str, advice: &str) -> io::Result<File> {
        let mut copy = Self::create(COPY_MAX_BYTES, subject, advice)?;
        io::copy(&mut input, &mut copy)?;
        Self::finish(copy)
    }
}

impl Write for TempCopy {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.len() as u64 > self.left_bytes {
            return Err(io::Error::other(self.too_large.clone()));
        }
        let count = self.file.write(bytes).map_err(in_tmpdir)?;
        self.left_bytes -= count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn in_tmpdir(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write a copy to TMPDIR: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_stream_ends_at_the_limit() {
        let mut copy = TempCopy::create(1 << 20, "the pipe", "save it").unwrap();
        let error = io::copy(&mut io::repeat(b'a'), &mut copy).unwrap_err();
        assert_eq!(error.to_string(), "the pipe is larger than 1 MiB; save it");
        assert!(copy.get_ref().file.metadata().unwrap().len() <= 1 << 20);
    }
}
