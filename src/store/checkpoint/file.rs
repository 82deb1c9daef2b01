//! The bytes of the checkpoint file: a header, and sections of checksummed blocks.
//!
//! Each section holds one value in Borsh's encoding. The header leads to the last section, which
//! says where the others are.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::store::OpenError;
use crate::store::disk::{Disk, File};
use crate::store::header::FileFormat;
use crate::sys::random;

pub const FILE_NAME: &str = "checkpoint";
/// Raise the version with any change to what an index holds or how it hashes. Others are ignored.
const FORMAT: FileFormat<3> = FileFormat { magic: *b"SHOP-IDX", version: 1 };
const BLOCK_BYTES: usize = 256 << 10;
const CHECKSUM_BYTES: usize = 8;
/// The log's syncs may have to wait for all that is unsynced on the same disk.
const UNSYNCED_MAX_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, BorshDeserialize, BorshSerialize)]
pub struct Section {
    start: u64,
    end: u64,
}

pub struct SectionWriter<'a> {
    file: &'a mut dyn File,
    /// Random, so that no block of another checkpoint passes for one of this.
    salt: u64,
    block: Vec<u8>,
    offset: u64,
    synced_offset: u64,
    is_cancelled: &'a AtomicBool,
}

impl<'a> SectionWriter<'a> {
    pub fn new(file: &'a mut dyn File, is_cancelled: &'a AtomicBool) -> Self {
        let (salt, offset) = (random::number(), FileFormat::<3>::BYTES as u64);
        Self { file, salt, block: Vec::new(), offset, synced_offset: 0, is_cancelled }
    }

    pub fn add(&mut self, value: impl BorshSerialize) -> io::Result<Section> {
        let start = self.offset;
        let mut out = BufWriter::new(&mut *self);
        value.serialize(&mut out)?;
        out.flush()?;
        drop(out);
        Ok(Section { start, end: self.offset })
    }

    /// Adds the last section and the header.
    pub fn finish(mut self, last: impl BorshSerialize) -> io::Result<()> {
        let Section { start, end } = self.add(last)?;
        self.file.write_at(&FORMAT.encode([self.salt, start, end]), 0)
    }
}

impl Write for SectionWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() >= BLOCK_BYTES - CHECKSUM_BYTES {
            self.flush()?;
        }
        let count = bytes.len().min(BLOCK_BYTES - CHECKSUM_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// Ends a block. Only a section's last block may be short.
    fn flush(&mut self) -> io::Result<()> {
        if self.is_cancelled.load(Relaxed) {
            return Err(io::Error::other("it is no longer wanted"));
        }
        self.block.extend(checksum(&self.block, self.salt, self.offset));
        let written = self.file.write_at(&self.block, self.offset);
        self.offset += self.block.len() as u64;
        self.block.clear();
        written?;
        if self.offset - self.synced_offset >= UNSYNCED_MAX_BYTES {
            self.synced_offset = self.offset;
            self.file.sync()?;
        }
        Ok(())
    }
}

/// An open checkpoint file. It stays readable when it is replaced or deleted.
pub struct Sections {
    file: std::fs::File,
    salt: u64,
    pub last: Section,
}

impl Sections {
    /// Returns `None` if the folder has no checkpoint of this version.
    pub fn open(disk: &dyn Disk) -> io::Result<Option<Self>> {
        let file = match disk.open(FILE_NAME) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?.contents().try_clone()?,
        };
        let mut header = [0; FileFormat::<3>::BYTES];
        file.read_exact_at(&mut header, 0)?;
        match FORMAT.decode(&header, Path::new(FILE_NAME)) {
            Ok((version, [salt, start, end])) if version == FORMAT.version => {
                Ok(Some(Self { file, salt, last: Section { start, end } }))
            }
            Ok(_) | Err(OpenError::Newer { .. }) => Ok(None),
            Err(_) => Err(io::Error::other("its header is damaged")),
        }
    }

    /// Reads a section. No byte is decoded before its block's checksum holds.
    pub fn read<T: BorshDeserialize>(&self, section: Section) -> io::Result<T> {
        let blocks = Blocks { sections: self, rest: section, block: io::Cursor::default() };
        T::try_from_reader(&mut BufReader::new(blocks))
    }
}

struct Blocks<'a> {
    sections: &'a Sections,
    rest: Section,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Blocks<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Section { start, end } = self.rest;
        if self.block.fill_buf()?.is_empty() && start < end {
            let mut block = std::mem::take(&mut self.block).into_inner();
            block.resize((end - start).min(BLOCK_BYTES as u64) as usize, 0);
            self.sections.file.read_exact_at(&mut block, start)?;
            let (body, _) = (block.split_last_chunk())
                .filter(|(body, sum)| **sum == checksum(body, self.sections.salt, start))
                .ok_or_else(|| io::Error::other(format!("it is damaged at offset {start}")))?;
            self.rest.start += block.len() as u64;
            block.truncate(body.len());
            self.block = io::Cursor::new(block);
        }
        self.block.read(out)
    }
}

fn checksum(body: &[u8], salt: u64, offset: u64) -> [u8; CHECKSUM_BYTES] {
    xxh3_64_with_seed(body, salt ^ offset).to_le_bytes()
}
