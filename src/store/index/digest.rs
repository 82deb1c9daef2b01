//! The part of applying a record that needs no index, and so can run on any thread: checking and
//! hashing it.

use std::ops::Range;

use super::table::Seeds;
use crate::link::{DomainId, LinkId};
use crate::store::OpenError;
use crate::store::log::{Position, Segment, batch};
use crate::store::record::{CodeRecord, FORMAT_VERSION, Meta, format_needed, records};

const LINK_ID_END: LinkId = 1 << 48;

/// A record, ready to be applied.
pub enum Entry {
    Code(CodeEntry),
    Meta { position: Position, bytes: usize, meta: Box<Meta> },
}

pub struct CodeEntry {
    pub position: Position,
    pub code_hash: u64,
    pub id: LinkId,
    pub domain: DomainId,
    pub bytes: u32,
    /// `None` for a tombstone.
    pub link: Option<Keys>,
}

/// What the other indexes hold a link under.
#[derive(Clone, Copy)]
pub struct Keys {
    pub owner_hash: u32,
    pub target_hash: u64,
    pub expires_at: Option<u64>,
    pub ignore_case: bool,
}

impl CodeEntry {
    #[inline]
    pub fn of(record: CodeRecord<'_>, position: Position, seeds: Seeds) -> Self {
        Self {
            position,
            code_hash: seeds.code(record.domain(), record.code()),
            id: record.id(),
            domain: record.domain(),
            bytes: record.bytes().len() as u32,
            link: record.link().map(|link| {
                let owner = link.owner_bytes();
                Keys {
                    owner_hash: seeds.owner(owner) as u32,
                    target_hash: seeds.target(link.domain(), owner, link.target()),
                    expires_at: link.limits().expires_at,
                    ignore_case: link.flags().ignore_case,
                }
            }),
        }
    }
}

/// Digests the whole batches in `range`, verifying their checksums.
pub fn digest(
    segment: &Segment,
    range: Range<usize>,
    seeds: Seeds,
) -> Result<Vec<Entry>, OpenError> {
    let (bytes, number) = (&segment.bytes()[..range.end], segment.header.number);
    let mut entries = Vec::with_capacity(range.len() / 128);
    for (_, place) in batch::batches(bytes, range.start) {
        if !batch::is_sound(&bytes[place.clone()]) {
            return Err(segment.damaged(place.start, batch::BAD_CHECKSUM));
        }
        let mut offset = place.start + batch::HEADER_BYTES;
        for (_, record) in records(&bytes[offset..place.end]) {
            // Format 1 has nothing unknown in it, and starts faster without the check.
            if segment.header.format > 1 && format_needed(record) > FORMAT_VERSION {
                return Err(OpenError::NewerRecord { path: segment.path.clone(), offset });
            }
            let Some(entry) = Entry::of(record, Position::new(number, offset), seeds) else {
                break;
            };
            entries.push(entry);
            offset += record.len();
        }
        if offset != place.end {
            return Err(segment.damaged(offset, "a record cannot be read"));
        }
    }
    Ok(entries)
}

impl Entry {
    #[inline]
    fn of(bytes: &[u8], position: Position, seeds: Seeds) -> Option<Self> {
        let Some(record) = CodeRecord::parse(bytes) else {
            let meta = Box::new(Meta::decode(bytes)?);
            return Some(Self::Meta { position, bytes: bytes.len(), meta });
        };
        (record.id() < LINK_ID_END).then(|| Self::Code(CodeEntry::of(record, position, seeds)))
    }
}
