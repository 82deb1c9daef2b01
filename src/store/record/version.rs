//! Which format version a record needs.
//!
//! Record kinds and field tags from 128 up are optional: a program that does not know one ignores
//! it, but keeps it. Those below are required: a program that does not know one refuses the data.

use super::key::{EXPIRES_AT, ROLE};
use super::link::{CodeRecord, is_known_in_format_2};
use super::meta::{DATABASE, Meta, PLACES, WILDCARD_HOST};
use super::note::BODY;
use super::site::{ITEM, decode_file, decode_pattern};
use super::{FRAME_BYTES, KINDS, Kind};
use crate::store::Role;
use crate::sys::tagged::{FIRST_OPTIONAL, FieldReader};

/// The newest format of the log and of backups that this program reads and writes.
pub const FORMAT_VERSION: u32 = 2;
/// Raise it whenever this program learns a required kind, tag or value, even within one format. An
/// older program then ignores its checkpoints, and so meets the records that it must refuse.
pub const VOCABULARY: u32 = 4;
const NEWER: u32 = FORMAT_VERSION + 1;

/// Returns the oldest format that may hold this record. That is more than [`FORMAT_VERSION`] if
/// the record holds something required that this program does not know.
pub fn format_needed(record: &[u8]) -> u32 {
    let Some(kind) = Kind::of(record) else {
        return if matches!(Meta::decode(record), Some(Meta::Unknown { .. })) { 2 } else { NEWER };
    };
    let fields = match kind {
        Kind::Link | Kind::Tombstone => CodeRecord::parse(record).map(CodeRecord::fields),
        _ => Some(FieldReader::new(&record[FRAME_BYTES..])),
    };
    let first_format = if kind as u8 >= Kind::Spent as u8 { 2 } else { 1 };
    let first_tags = KINDS.iter().find(|row| row.0 == kind).map_or(&[][..], |row| row.1);
    // The other kinds are merged or rebuilt when written again, so they cannot keep a field.
    let keeps_optional_fields =
        matches!(kind, Kind::Link | Kind::Tombstone | Kind::Key | Kind::Domain);
    let formats = fields.into_iter().flatten().map(|(tag, value)| match tag {
        ROLE if kind == Kind::Key && value.number() >= Role::ALL.len() as u64 => NEWER,
        ROLE if kind == Kind::Key && value.number() == Role::Editor as u64 => 2,
        EXPIRES_AT if kind == Kind::Key => 2,
        BODY if kind == Kind::History => {
            CodeRecord::parse(value.bytes()).map_or(NEWER, |link| format_needed(link.bytes()))
        }
        ITEM if kind == Kind::Patterns && decode_pattern(value).is_none() => NEWER,
        ITEM if kind == Kind::Files && decode_file(value).is_none() => NEWER,
        _ if first_tags.contains(&tag) => first_format,
        _ if kind == Kind::Link && is_known_in_format_2(tag, value) => 2,
        DATABASE if kind == Kind::Cursor => 2,
        PLACES if kind == Kind::Receipt => 2,
        WILDCARD_HOST if kind == Kind::Domain => 2,
        FIRST_OPTIONAL.. if keeps_optional_fields => 2,
        _ => NEWER,
    });
    formats.fold(first_format, u32::max)
}
