//! Writes a checkpoint, on any thread, while the writer goes on.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::file::{FILE_NAME, SectionWriter};
use super::head::{Head, Parts, SavedTable, Summary};
use crate::store::disk::{Disk, write_whole};
use crate::store::index::table::{FrozenShard, Table};
use crate::store::index::{Index, IndexLayout, SecondaryIndexes};
use crate::store::log::prefix::LogPrefix;
use crate::store::record::VOCABULARY;
use crate::sys::clock::UnixSecs;

/// The index as of one moment. Drop it before taking the next.
pub struct PendingCheckpoint {
    disk: Arc<dyn Disk>,
    log: LogPrefix,
    layout: IndexLayout,
    receipts_swept_at: UnixSecs,
    summary: Summary,
    tables: [Vec<FrozenShard>; 3],
    secondary: SecondaryIndexes,
}

impl PendingCheckpoint {
    /// Copies about two pointers for each thousand links. `index` must hold exactly `log`.
    pub fn new(disk: Arc<dyn Disk>, log: LogPrefix, index: &Index) -> Self {
        let freeze = |table: Option<&Table>| {
            table.into_iter().flat_map(Table::shards).cloned().map(FrozenShard::new).collect()
        };
        Self {
            disk,
            log,
            layout: index.layout(),
            receipts_swept_at: index.receipts_swept_at,
            summary: Summary::of(index),
            tables: index.tables().map(freeze),
            secondary: index.clone_secondary(),
        }
    }

    /// Replaces the folder's checkpoint. If it fails or is cancelled, the old one stays.
    pub fn write(self, is_cancelled: &AtomicBool) -> io::Result<()> {
        let Self { disk, log, layout, receipts_swept_at, summary, tables, secondary } = self;
        let SecondaryIndexes {
            by_id,
            by_owner,
            by_stem,
            by_target,
            by_expiry,
            receipts,
            notes,
            bans,
        } = secondary;
        write_whole(&*disk, FILE_NAME, |file| {
            // Each part is dropped once it is written, so that the writer no longer copies it.
            let mut out = SectionWriter::new(file, is_cancelled);
            let mut add_table = |shards: Vec<FrozenShard>| -> io::Result<SavedTable> {
                shards.into_iter().map(|it| Ok((it.depth(), out.add(it.into_image())?))).collect()
            };
            let [exact, folded, spent] = tables;
            let parts = Parts {
                tables: [add_table(exact)?, add_table(folded)?, add_table(spent)?],
                by_id: out.add(by_id)?,
                by_owner: out.add(by_owner)?,
                by_stem: out.add(by_stem)?,
                by_target: out.add(by_target)?,
                by_expiry: by_expiry.map(|it| out.add(it)).transpose()?,
                receipts: out.add(receipts)?,
                notes: out.add(notes)?,
                bans: out.add(bans)?,
            };
            out.finish(Head {
                vocabulary: VOCABULARY,
                log,
                layout,
                receipts_swept_at,
                summary,
                parts,
            })
        })?;
        disk.sync_folder()
    }
}
