//! The bytes of the clicks file: checksummed blocks of totals by link ID.
//!
//! A block holds totals, not increments. So reading one twice counts nothing twice, and a damaged
//! one loses only the clicks that no later block has.

use std::io::Read;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use crate::limits::CLICKS_MAX;
use crate::link::LinkId;
use crate::store::OpenError;
use crate::store::header::FileFormat;
use crate::store::record::{u32_at, u64_at};
use crate::sys::varint;

pub const FILE_NAME: &str = "clicks";
const FORMAT: FileFormat<0> = FileFormat { magic: *b"SHOP-CLK", version: 1 };
const BLOCK_MAGIC: [u8; 4] = [0xff, 0xc1, 0x1c, 0xfe];
const CHECKSUM_AT: usize = 4;
const LENGTH_AT: usize = 12;
const BLOCK_HEADER_BYTES: usize = 16;
/// A block is closed once it passes this.
const BLOCK_BYTES: usize = 16 << 10;
const ENTRY_MAX_BYTES: usize = 20;
const BLOCK_MAX_BYTES: usize = BLOCK_HEADER_BYTES + BLOCK_BYTES + ENTRY_MAX_BYTES;
const READ_BYTES: usize = 256 << 10;

pub fn header() -> Vec<u8> {
    FORMAT.encode([])
}

/// Encodes totals, given by rising ID.
#[derive(Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    /// The offset of the unfinished block, and the last ID in it.
    open: Option<(usize, LinkId)>,
}

impl Encoder {
    #[inline]
    pub fn push(&mut self, id: LinkId, total: u64) {
        let (start, previous) = self.open.unwrap_or_else(|| {
            self.bytes.extend_from_slice(&[0; BLOCK_HEADER_BYTES]);
            (self.bytes.len() - BLOCK_HEADER_BYTES, 0)
        });
        varint::put(&mut self.bytes, id - previous);
        varint::put(&mut self.bytes, total);
        self.open = Some((start, id));
        if self.bytes.len() - start >= BLOCK_BYTES {
            self.close_block();
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.close_block();
        self.bytes
    }

    fn close_block(&mut self) {
        let Some((start, _)) = self.open.take() else { return };
        let block = &mut self.bytes[start..];
        let length = (block.len() - BLOCK_HEADER_BYTES) as u32;
        block[..CHECKSUM_AT].copy_from_slice(&BLOCK_MAGIC);
        block[LENGTH_AT..BLOCK_HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
        let checksum = xxh3_64(&block[LENGTH_AT..]);
        block[CHECKSUM_AT..LENGTH_AT].copy_from_slice(&checksum.to_le_bytes());
    }
}

/// How many bytes of a clicks file could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SkippedBytes {
    /// Before some valid block, or in the header.
    pub damaged_bytes: usize,
    /// After the last valid block, as a crash leaves them.
    pub torn_bytes: usize,
    /// The whole file is gone from a folder that had one.
    pub missing: bool,
}

/// Visits every total in the valid blocks. Fails only for a newer format, or if reading fails.
pub fn read(
    mut file: impl Read,
    path: &Path,
    mut visit: impl FnMut(LinkId, u64),
) -> Result<SkippedBytes, OpenError> {
    let mut refill = |window: &mut Vec<u8>| {
        let count = file.by_ref().take(READ_BYTES as u64).read_to_end(window);
        count.map(|count| count == READ_BYTES).map_err(OpenError::io(path))
    };
    let (mut skipped, mut window) = (SkippedBytes::default(), Vec::new());
    let mut has_more = refill(&mut window)?;
    match FORMAT.decode(&window, path) {
        Err(newer @ OpenError::Newer { .. }) => return Err(newer),
        Err(_) => skipped.damaged_bytes = FileFormat::<0>::BYTES,
        Ok(_) => {}
    }
    let mut at = FileFormat::<0>::BYTES.min(window.len());
    loop {
        if has_more && window.len() - at < BLOCK_MAX_BYTES {
            window.drain(..std::mem::take(&mut at));
            has_more = refill(&mut window)?;
        }
        if at == window.len() {
            return Ok(skipped);
        }
        let Some(mut entries) = block_entries(&window[at..]) else {
            (at, skipped.torn_bytes) = (at + 1, skipped.torn_bytes + 1);
            continue;
        };
        skipped.damaged_bytes += std::mem::take(&mut skipped.torn_bytes);
        at += BLOCK_HEADER_BYTES + entries.len();
        let mut id: LinkId = 0;
        while let (Some(step), Some(total)) =
            (varint::take(&mut entries), varint::take(&mut entries))
        {
            id = id.saturating_add(step);
            visit(id, total.min(CLICKS_MAX));
        }
    }
}

fn block_entries(bytes: &[u8]) -> Option<&[u8]> {
    let header = bytes.get(..BLOCK_HEADER_BYTES).filter(|it| it.starts_with(&BLOCK_MAGIC))?;
    let length = u32_at(header, LENGTH_AT) as usize;
    let block =
        bytes.get(..BLOCK_HEADER_BYTES + length).filter(|block| block.len() <= BLOCK_MAX_BYTES)?;
    (u64_at(block, CHECKSUM_AT) == xxh3_64(&block[LENGTH_AT..]))
        .then(|| &block[BLOCK_HEADER_BYTES..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_and_damage_are_found_across_the_ends_of_reads() {
        let mut encoder = Encoder::default();
        (1..=100_000).for_each(|id| encoder.push(id, id));
        let blocks = encoder.finish();
        assert!(blocks.len() > READ_BYTES);
        let file = [&header()[..], &blocks, &[0xff; READ_BYTES], &blocks, &blocks[..100]].concat();
        let mut sum = 0;
        let skipped = read(&file[..], Path::new(FILE_NAME), |_, total| sum += total).unwrap();
        assert_eq!(
            (sum, skipped.damaged_bytes, skipped.torn_bytes),
            (100_000 * 100_001, READ_BYTES, 100)
        );
    }
}
