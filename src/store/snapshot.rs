//! The store as of one moment, for exports and backups. Changes and compaction go on beside it.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::index::Index;
use super::index::by_id::ById;
use super::log::{Segments, batch, segment};
use super::record::{CodeRecord, records};
use super::{Catalog, LinkRef};
use crate::link::LinkId;

pub struct Snapshot {
    by_id: ById,
    catalog: Arc<Catalog>,
    segments: Arc<Segments>,
    newest_bytes: usize,
}

impl Snapshot {
    pub(super) fn new(index: &Index, newest_bytes: usize) -> Self {
        Self {
            by_id: index.by_id.clone(),
            catalog: index.catalog.clone(),
            segments: index.segments.clone(),
            newest_bytes,
        }
    }

    pub fn len(&self) -> u64 {
        self.by_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns about how much memory it takes while the index shares all of its pages.
    pub fn own_bytes(&self) -> usize {
        self.by_id.page_count() * 32
    }

    pub fn format(&self) -> u32 {
        self.segments.format()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn contains(&self, id: LinkId) -> bool {
        self.by_id.get(id).is_some()
    }

    /// Returns a test of whether an ID is a link's or a pattern's, whose clicks are to be kept.
    pub fn has_clicks(&self) -> impl Fn(LinkId) -> bool {
        let patterns = self.catalog.all_patterns().flat_map(|it| it.set.patterns());
        let pattern_ids: FxHashSet<_> = patterns.map(|pattern| pattern.id).collect();
        move |id| self.contains(id) || pattern_ids.contains(&id)
    }

    pub fn get(&self, id: LinkId) -> Option<LinkRef<'_>> {
        self.by_id.link(id, &self.segments)
    }

    /// Returns the links, oldest first.
    pub fn links(&self) -> impl DoubleEndedIterator<Item = LinkRef<'_>> {
        self.by_id.links(&self.segments)
    }

    /// Reads the whole log for its tombstones, including those that a later record has replaced.
    pub fn all_tombstones(&self) -> impl Iterator<Item = CodeRecord<'_>> {
        let batches = self.files().flat_map(|(_, bytes)| {
            batch::batches(bytes, segment::HEADER_BYTES)
                .map(move |(_, place)| &bytes[place.start + batch::HEADER_BYTES..place.end])
        });
        (batches.flat_map(records))
            .filter_map(|(_, record)| CodeRecord::parse(record))
            .filter(|record| record.link().is_none())
    }

    /// The names and contents of the log's files.
    pub fn files(&self) -> impl Iterator<Item = (String, &[u8])> {
        let newest = self.segments.newest().header.number;
        self.segments.all().iter().map(move |segment| {
            let (number, bytes) = (segment.header.number, segment.bytes());
            let length = if number == newest { self.newest_bytes } else { bytes.len() };
            segment.mapping.read_ahead(segment.mapping.pinned().len(), length);
            (segment::file_name(number), &bytes[..length])
        })
    }
}
