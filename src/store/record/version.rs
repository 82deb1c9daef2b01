//! Which format version a record needs.
//!
//! Record kinds and field tags from 128 up are optional: a program that does not know one ignores
//! it, but keeps it. Those below are required: a program that does not know one refuses the data.

use super::fields::{FIRST_OPTIONAL, Fields};
use super::link::CodeRecord;
use super::meta::Meta;
use super::{FRAME_BYTES, Kind, link};
use crate::store::catalog::Role;

/// The newest format of the log and of backups that this program reads and writes.
pub const FORMAT_VERSION: u32 = 2;
const NEWER: u32 = FORMAT_VERSION + 1;

/// Returns the oldest format that may hold this record. That is more than [`FORMAT_VERSION`] if
/// the record holds something required that this program does not know.
pub fn format_needed(record: &[u8]) -> u32 {
    let Some(kind) = Kind::of(record) else {
        return if matches!(Meta::decode(record), Some(Meta::Unknown { .. })) { 2 } else { NEWER };
    };
    let fields = match kind {
        Kind::Link | Kind::Tombstone => CodeRecord::parse(record).map(CodeRecord::fields),
        _ => Some(Fields::new(&record[FRAME_BYTES..])),
    };
    let (format_1_tags, keeps_optional_fields): (&[u8], _) = match kind {
        Kind::Link | Kind::Tombstone => (link::FORMAT_1_TAGS, true),
        Kind::Key => (&[2, 3, 5, 6, 8, 10, 12, 14, 16], true),
        Kind::Domain => (&[2, 3, 4, 5, 7, 9, 10], true),
        // The rest are merged or rebuilt when written again, so they cannot keep an unknown field.
        Kind::Receipt => (&[1, 3, 4, 5], false),
        Kind::DefaultDomain | Kind::LinkIdFloor | Kind::LogStart => (&[2], false),
        Kind::Secrets => (&[1, 3], false),
        Kind::CodeBlock => (&[2, 4], false),
        Kind::Cursor => (&[1, 2, 3, 4, 6], false),
        Kind::Seal | Kind::Continued => (&[], false),
    };
    let formats = fields.into_iter().flatten().map(|(tag, value)| match tag {
        6 if kind == Kind::Key && value.number() >= Role::ALL.len() as u64 => NEWER,
        _ if format_1_tags.contains(&tag) => 1,
        FIRST_OPTIONAL.. if keeps_optional_fields => 2,
        _ => NEWER,
    });
    formats.max().unwrap_or(1)
}
