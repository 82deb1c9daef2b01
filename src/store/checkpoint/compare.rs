//! Compares a checkpoint with what a replay of the log gives. It holds one part of it at a time.

use std::io;
use std::sync::Arc;

use super::file::Sections;
use super::head::{Head, SavedTable, Summary, shards_of};
use crate::store::OpenError;
use crate::store::disk::Disk;
use crate::store::index::Index;
use crate::store::index::bans::Bans;
use crate::store::index::by_expiry::ByExpiry;
use crate::store::index::by_id::ById;
use crate::store::index::by_owner::ByOwner;
use crate::store::index::by_stem::ByStem;
use crate::store::index::notes::Notes;
use crate::store::index::receipts::Receipts;
use crate::store::index::replay::replay;
use crate::store::index::table::{Table, TableShard};
use crate::store::log::{LogOffset, Segments};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CheckpointState {
    /// There is none that a start would use.
    Absent,
    Sound,
    /// It cannot be read, or differs from the log.
    Faulty(String),
}

/// Returns the state of the folder's checkpoint, and the log's index if it had to make that.
pub fn compare(
    disk: &dyn Disk,
    segments: &Arc<Segments>,
) -> Result<(CheckpointState, Option<Index>), OpenError> {
    let (head, sections) = match Head::read(disk) {
        Ok(Some((head, sections))) if head.log.is_prefix_of(segments.all()) => (head, sections),
        Ok(_) => return Ok((CheckpointState::Absent, None)),
        Err(error) => return Ok((CheckpointState::Faulty(error.to_string()), None)),
    };
    let mut index = head.rebuild(segments)?;
    let state = match compare_parts(&head, &sections, &mut index) {
        Ok(()) => CheckpointState::Sound,
        Err(error) => CheckpointState::Faulty(error.to_string()),
    };
    replay(&mut index, head.log.end()..LogOffset::END)?;
    Ok((state, Some(index)))
}

fn compare_parts(head: &Head, file: &Sections, index: &mut Index) -> io::Result<()> {
    let parts = &head.parts;
    let receipts: Receipts = file.read(parts.receipts)?;
    let mut forgotten = index.receipts.expired(head.receipts_swept_at);
    forgotten.retain(|key| receipts.get(key).is_none());
    index.forget_receipts(&forgotten);
    require(receipts == *index.receipts, "receipts")?;
    require(head.summary == Summary::of(index), "counters")?;
    for (saved, table) in parts.tables.iter().zip(index.tables()) {
        compare_table(saved, table, head.layout.shard_bits, file)?;
    }
    require(file.read::<ById>(parts.by_id)? == *index.by_id, "IDs")?;
    require(file.read::<ByOwner>(parts.by_owner)?.covers(&index.by_owner), "owners")?;
    require(file.read::<ByStem>(parts.by_stem)?.covers(&index.by_stem), "similar codes")?;
    require(index.by_target.has_same_links(&file.read(parts.by_target)?), "hashes of targets")?;
    require(file.read::<Notes>(parts.notes)? == *index.notes, "history and reports")?;
    require(file.read::<Bans>(parts.bans)? == *index.bans, "bans")?;
    let by_expiry = parts.by_expiry.map(|section| file.read::<ByExpiry>(section)).transpose()?;
    require(by_expiry.as_ref() == index.by_expiry.as_deref(), "expiries")
}

fn compare_table(
    saved: &SavedTable,
    table: Option<&Table>,
    bits: u32,
    file: &Sections,
) -> io::Result<()> {
    let entries =
        |lowest, depth| table.into_iter().flat_map(move |it| it.entries_from(lowest, depth));
    require(!saved.is_empty() || entries(0, 0).next().is_none(), "codes")?;
    for (lowest, depth, section) in shards_of(saved) {
        let image = file.read(section)?;
        let shard = TableShard::unloaded(bits, depth, Box::new(|| image));
        let finds = |(hash, position)| shard.candidates(hash).any(|found| found == position);
        let has_no_more = shard.entries().count() == entries(lowest, depth).count();
        require(has_no_more && entries(lowest, depth).all(finds), "codes")?;
    }
    Ok(())
}

fn require(agrees: bool, part: &str) -> io::Result<()> {
    if agrees { Ok(()) } else { Err(io::Error::other(format!("its {part} differ from the log's"))) }
}
