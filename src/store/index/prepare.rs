//! Verifies, parses and hashes records for the index. This needs no index, so any thread can do it.

use std::ops::Range;

use super::by_target::Lifetime;
use super::table::Seeds;
use crate::link::{DomainId, LinkId, Product};
use crate::store::OpenError;
use crate::store::log::{Position, Segment, batch};
use crate::store::record::{
    CodeRecord, FORMAT_VERSION, LinkSettings, Meta, Spent, format_needed, records,
};

const LINK_ID_END: LinkId = 1 << 48;

/// A record, ready to be applied.
pub enum PreparedRecord {
    Code(PreparedCode),
    Spent { at: Position, spent: Spent },
    Meta { at: Position, bytes: usize, meta: Box<Meta> },
}

pub struct PreparedCode {
    pub position: Position,
    pub code_hash: u64,
    pub id: LinkId,
    pub domain: DomainId,
    pub bytes: u32,
    pub is_folded: bool,
    pub has_query: bool,
    /// Whether the index by stem takes it.
    pub has_stem_entry: bool,
    /// `None` for a tombstone.
    pub link: Option<SecondaryKeys>,
}

/// The keys under which the indexes other than the code table hold a link.
#[derive(Clone, Copy)]
pub struct SecondaryKeys {
    pub owner_hash: u32,
    pub target_hash: u64,
    /// The purge goes by these two. It must not end a ban, so a link with one has neither.
    pub expiry: Option<u64>,
    pub trashed_at: Option<u64>,
    pub lifetime: Lifetime,
    pub hidden_by: Option<Product>,
}

impl PreparedCode {
    #[inline]
    pub fn of(record: CodeRecord<'_>, position: Position, seeds: Seeds) -> Self {
        Self {
            position,
            code_hash: seeds.code(record.domain(), record.code()),
            id: record.id(),
            domain: record.domain(),
            bytes: record.bytes().len() as u32,
            is_folded: record.ignores_case(),
            has_query: record.has_query(),
            has_stem_entry: record.is_forwarder() || record.is_irregular(),
            link: record.link().map(|link| {
                let (owner, LinkSettings { flags, limits, .. }) =
                    (link.owner_bytes(), link.settings());
                SecondaryKeys {
                    owner_hash: seeds.owner(owner) as u32,
                    target_hash: seeds.target(link.domain(), owner, link.target()),
                    expiry: limits.expires_at.filter(|_| !flags.ban_target),
                    trashed_at: limits.trashed_at.filter(|_| !flags.ban_target),
                    lifetime: Lifetime::of(link),
                    hidden_by: Product::hiding(link.code(), flags.forward_path),
                }
            }),
        }
    }
}

/// Prepares the records of the complete batches in `range`, and verifies their checksums.
pub fn prepare(
    segment: &Segment,
    range: Range<usize>,
    seeds: Seeds,
) -> Result<Vec<PreparedRecord>, OpenError> {
    let (bytes, number) = (&segment.bytes()[..range.end], segment.header.number);
    let mut prepared = Vec::with_capacity(range.len() / 128);
    for (_, place) in batch::batches(bytes, range.start) {
        if !batch::is_intact(&bytes[place.clone()]) {
            return Err(segment.damaged(place.start, batch::BAD_CHECKSUM));
        }
        let mut offset = place.start + batch::HEADER_BYTES;
        for (_, record) in records(&bytes[offset..place.end]) {
            // Format 1 has nothing unknown in it, and starts faster without the check.
            if segment.header.format > 1 && format_needed(record) > FORMAT_VERSION {
                return Err(OpenError::NewerRecord { path: segment.path.clone(), offset });
            }
            let position = Position::new(number, offset);
            let Some(next) = PreparedRecord::of(record, position, seeds) else { break };
            prepared.push(next);
            offset += record.len();
        }
        if offset != place.end {
            return Err(segment.damaged(offset, "a record cannot be read"));
        }
    }
    Ok(prepared)
}

impl PreparedRecord {
    #[inline]
    fn of(bytes: &[u8], position: Position, seeds: Seeds) -> Option<Self> {
        let Some(record) = CodeRecord::parse(bytes) else {
            if let Some(spent) = Spent::parse(bytes) {
                return Some(Self::Spent { at: position, spent });
            }
            let meta = Box::new(Meta::decode(bytes)?);
            if matches!(&*meta, Meta::Note(note) if note.key.id >= LINK_ID_END) {
                return None;
            }
            return Some(Self::Meta { at: position, bytes: bytes.len(), meta });
        };
        (record.id() < LINK_ID_END).then(|| Self::Code(PreparedCode::of(record, position, seeds)))
    }
}
