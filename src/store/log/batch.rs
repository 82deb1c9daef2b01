//! A batch: records that one write and one sync make durable together.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use crate::store::record::{self, Meta, u32_at, u64_at};

const SEQUENCE_AT: usize = 8;
const LENGTH_AT: usize = 16;
const HEADER_CHECKSUM_AT: usize = 20;
const CHECKSUM_AT: usize = 24;
pub const HEADER_BYTES: usize = 32;
pub const BAD_HEADER: &str = "a batch is missing or has a damaged header";
pub const BAD_CHECKSUM: &str = "a batch fails its checksum";

/// A batch that is being filled.
pub struct Batch(Vec<u8>);

impl Default for Batch {
    fn default() -> Self {
        Self(vec![0; HEADER_BYTES])
    }
}

impl Batch {
    pub fn of(metas: impl IntoIterator<Item = Meta>) -> Self {
        let mut batch = Self::default();
        metas.into_iter().for_each(|meta| meta.encode(batch.out()));
        batch
    }

    /// Returns the buffer to append records to.
    pub fn out(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    /// The bytes so far, from the start of the header.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        record::records(&self.0[HEADER_BYTES..]).map(|(_, record)| record)
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == HEADER_BYTES
    }

    /// Fills in the header and every checksum.
    pub fn finish(&mut self, salt: u64, sequence: u64) -> &[u8] {
        let bytes = &mut self.0;
        let length = (bytes.len() - HEADER_BYTES) as u32;
        record::fill_checksums(&mut bytes[HEADER_BYTES..], salt);
        bytes[..SEQUENCE_AT].copy_from_slice(&salt.to_le_bytes());
        bytes[SEQUENCE_AT..LENGTH_AT].copy_from_slice(&sequence.to_le_bytes());
        bytes[LENGTH_AT..HEADER_CHECKSUM_AT].copy_from_slice(&length.to_le_bytes());
        let (header_sum, sum) = (header_checksum(bytes), checksum(bytes));
        bytes[HEADER_CHECKSUM_AT..CHECKSUM_AT].copy_from_slice(&header_sum.to_le_bytes());
        bytes[CHECKSUM_AT..HEADER_BYTES].copy_from_slice(&sum.to_le_bytes());
        bytes
    }
}

/// A header whose own checksum holds, so that its length can be trusted before its records are.
#[derive(Clone, Copy, Debug)]
pub struct BatchHeader {
    pub salt: u64,
    pub sequence: u64,
    /// The size of the batch, including this header.
    pub length: usize,
}

impl BatchHeader {
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES)?;
        (u32_at(bytes, HEADER_CHECKSUM_AT) == header_checksum(bytes)).then(|| Self {
            salt: u64_at(bytes, 0),
            sequence: u64_at(bytes, SEQUENCE_AT),
            length: HEADER_BYTES + u32_at(bytes, LENGTH_AT) as usize,
        })
    }
}

/// Whether a whole batch has its checksum.
pub fn is_intact(batch: &[u8]) -> bool {
    u64_at(batch, CHECKSUM_AT) == checksum(batch)
}

/// Returns the batches from `offset` on, up to the first with a bad header or a missing end.
pub fn batches(
    bytes: &[u8],
    mut offset: usize,
) -> impl Iterator<Item = (BatchHeader, Range<usize>)> {
    std::iter::from_fn(move || {
        let rest = bytes.get(offset..)?;
        let header = BatchHeader::parse(rest).filter(|header| header.length <= rest.len())?;
        offset += header.length;
        Some((header, offset - header.length..offset))
    })
}

/// Returns every intact header with this salt, at any offset.
pub fn find_headers(bytes: &[u8], salt: u64) -> Vec<(usize, BatchHeader)> {
    memchr::memmem::find_iter(bytes, &salt.to_le_bytes())
        .filter_map(|offset| Some((offset, BatchHeader::parse(&bytes[offset..])?)))
        .collect()
}

fn header_checksum(batch: &[u8]) -> u32 {
    xxh3_64(&batch[..HEADER_CHECKSUM_AT]) as u32
}

fn checksum(batch: &[u8]) -> u64 {
    xxh3_64(&batch[HEADER_BYTES..]) ^ xxh3_64(&batch[..HEADER_CHECKSUM_AT])
}
