//! What a domain serves besides its links: patterns and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::link::DomainId;
use crate::pattern::PatternSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainPatterns {
    pub domain: DomainId,
    /// One more after each change. A domain that never had patterns counts as version 0.
    pub version: u64,
    pub set: Arc<PatternSet>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainFiles {
    pub domain: DomainId,
    /// By their paths, without the first slash.
    pub by_path: BTreeMap<String, DomainFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainFile {
    pub file_type: FileType,
    pub body: Arc<[u8]>,
}

/// The types that a file may have. A browser runs none of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Json,
    Text,
    Ico,
    Png,
}

impl FileType {
    /// In the order of their numbers on disk.
    pub const ALL: [Self; 4] = [Self::Json, Self::Text, Self::Ico, Self::Png];

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Text => "text/plain; charset=utf-8",
            Self::Ico => "image/x-icon",
            Self::Png => "image/png",
        }
    }
}
