//! The records of the log. Each starts with a frame: its length, a short checksum and its kind.

mod key;
mod link;
mod meta;
mod note;
mod site;
mod version;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::link::{CodeRecord, LinkRef, LinkSettings, encode_link, encode_tombstone, set_id};
pub use self::meta::{Cursor, Meta, Secrets, Spent};
pub use self::note::note_id;
pub use self::version::{FORMAT_VERSION, VOCABULARY, format_needed};
use crate::sys::tagged::FieldReader;

const CHECKSUM_AT: usize = 4;
const KIND_AT: usize = 8;
pub const FRAME_BYTES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Link = 1,
    Tombstone = 2,
    Key = 3,
    Domain = 4,
    DefaultDomain = 5,
    Secrets = 6,
    CodeBlock = 7,
    LinkIdFloor = 8,
    Receipt = 9,
    LogStart = 10,
    /// The server stopped cleanly here.
    Seal = 11,
    /// The log goes on in the next segment.
    Continued = 12,
    /// How far a cluster's journal has been followed.
    Cursor = 13,
    /// How many visits of a link are spent. It needs format 2.
    Spent = 14,
    /// The notes of each [`Topic`](super::Topic). They need format 2.
    History = 15,
    Feed = 16,
    Report = 17,
    /// All of a domain's patterns. It needs format 2.
    Patterns = 18,
    /// All of a domain's files. It needs format 2.
    Files = 19,
    /// The targets that one link bans. It needs format 2.
    Ban = 21,
}

const NOTE_TAGS: &[u8] = &[2, 4, 6, 8, 10, 11, 13];
/// Each kind, with the tags that it has in the first format that holds it. These lists never grow.
const KINDS: [(Kind, &[u8]); 20] = [
    (Kind::Link, &[2, 4, 6, 8, 9, 33, 34, 36, 38, 40, 42, 43, 45]),
    (Kind::Tombstone, &[33]),
    (Kind::Key, &[2, 3, 5, 6, 8, 10, 12, 14, 16]),
    (Kind::Domain, &[2, 3, 4, 5, 7, 9, 10]),
    (Kind::DefaultDomain, &[2]),
    (Kind::Secrets, &[1, 3]),
    (Kind::CodeBlock, &[2, 4]),
    (Kind::LinkIdFloor, &[2]),
    (Kind::Receipt, &[1, 3, 4, 5]),
    (Kind::LogStart, &[2]),
    (Kind::Seal, &[]),
    (Kind::Continued, &[]),
    (Kind::Cursor, &[1, 2, 3, 4, 6]),
    (Kind::Spent, &[2, 4]),
    (Kind::Patterns, &[2, 4, 5]),
    (Kind::Files, &[2, 5]),
    (Kind::History, NOTE_TAGS),
    (Kind::Feed, NOTE_TAGS),
    (Kind::Report, NOTE_TAGS),
    (Kind::Ban, &[2, 4]),
];

impl Kind {
    /// Returns the kind of a record, if this version knows it.
    pub fn of(record: &[u8]) -> Option<Self> {
        KINDS.iter().map(|(kind, _)| *kind).find(|kind| record.get(KIND_AT) == Some(&(*kind as u8)))
    }
}

/// Appends a record. Its checksum is left to [`fill_checksums`].
pub fn frame(kind: Kind, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; KIND_AT]);
    out.push(kind as u8);
    body(out);
    let length = (out.len() - start) as u32;
    out[start..start + CHECKSUM_AT].copy_from_slice(&length.to_le_bytes());
}

/// Returns the record at the start of `bytes`, if its length fits.
#[inline]
pub fn framed(bytes: &[u8]) -> Option<&[u8]> {
    let length = u32::from_le_bytes(*bytes.first_chunk()?) as usize;
    bytes.get(..length).filter(|record| record.len() >= FRAME_BYTES)
}

/// The records in `bytes` with their offsets, up to the first whose length does not fit.
pub fn records(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, record) = (next, framed(&bytes[next..])?);
        next += record.len();
        Some((at, record))
    })
}

/// Whether a [`framed`] record could be one of any version. A new kind is made of fields alone.
pub fn is_plausible(record: &[u8]) -> bool {
    Kind::of(record).is_some() || FieldReader::new(&record[FRAME_BYTES..]).is_whole()
}

/// Fills in the checksum of each record. The salt keeps text inside a link from passing for a
/// record when repair searches damaged bytes.
pub fn fill_checksums(mut records: &mut [u8], salt: u64) {
    while let Some(length) = framed(records).map(<[u8]>::len) {
        let (record, rest) = records.split_at_mut(length);
        let sum = checksum(record, salt);
        record[CHECKSUM_AT..KIND_AT].copy_from_slice(&sum.to_le_bytes());
        records = rest;
    }
}

/// Returns a record for use inside another. Without its checksum, repair cannot take it for one of
/// the log's own.
pub fn without_checksum(record: &[u8]) -> Vec<u8> {
    let mut copy = record.to_vec();
    copy[CHECKSUM_AT..KIND_AT].fill(0);
    copy
}

/// Whether a [`framed`] record has its checksum.
pub fn is_intact(record: &[u8], salt: u64) -> bool {
    u32_at(record, CHECKSUM_AT) == checksum(record, salt)
}

fn checksum(record: &[u8], salt: u64) -> u32 {
    xxh3_64_with_seed(&record[KIND_AT..], salt) as u32
}

#[inline]
fn array_at<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes[at..at + N]);
    array
}

#[inline]
fn u16_at(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes(array_at(bytes, at))
}

/// The little-endian number at `at`, which the caller knows to be within `bytes`.
#[inline]
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(array_at(bytes, at))
}

/// As [`u32_at`].
#[inline]
pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(array_at(bytes, at))
}
