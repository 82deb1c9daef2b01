//! The store as of one moment, for exports and backups. Changes and compaction go on beside it.

use std::sync::Arc;

use super::index::Index;
use super::index::by_id::ById;
use super::log::{Segments, segment};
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

    pub fn format(&self) -> u32 {
        self.segments.format()
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn contains(&self, id: LinkId) -> bool {
        self.by_id.get(id).is_some()
    }

    pub fn get(&self, id: LinkId) -> Option<LinkRef<'_>> {
        self.by_id.link(id, &self.segments)
    }

    /// Returns the links, oldest first.
    pub fn links(&self) -> impl DoubleEndedIterator<Item = LinkRef<'_>> {
        self.by_id.links(&self.segments)
    }

    /// The names and contents of the log's files.
    pub fn files(&self) -> impl Iterator<Item = (String, &[u8])> {
        let newest = self.segments.newest().header.number;
        self.segments.all().iter().map(move |segment| {
            let (number, bytes) = (segment.header.number, segment.bytes());
            let length = if number == newest { self.newest_bytes } else { bytes.len() };
            (segment::file_name(number), &bytes[..length])
        })
    }
}
