//! The rollups: clicks summed by link and UTC day, in SQLite.
//!
//! A row for each link costs microseconds to update, so links are packed into pages, and the pages
//! form a small log-structured tree for each day. A batch is appended as a *run*: its links'
//! tallies in order of ID. Runs are merged sixteen at a time, and into one when their day is over.
//! A link's day is the sum of its records in that day's runs, of which there are a few dozen at
//! most. Each owner's day is one row, and each run lists its most clicked links, so no query reads
//! more as clicks or links grow.

mod append;
mod counts;
mod delete;
mod exchange;
mod file;
mod merge;
mod pages;
mod query;
mod source;
#[cfg(test)]
mod tests;
mod top_links;
mod totals;

pub use append::append;
pub use delete::{Sweep, delete_links, expire_step, first_kept_day};
pub use exchange::{NodeTotal, OtherNodes, days, list_subjects, node_totals};
pub use file::{
    ROLLUPS_FILE, check, checkpoint_wal, copy, open_existing, open_for_writing,
    remove_swept_marker, set_aside, write_swept_marker,
};
pub use merge::merge_step;
pub use query::stats;

use xxhash_rust::xxh3::xxh3_64;

use super::Error;

/// The owner number under which all links are summed once more.
const EVERYONE: i64 = 0;

/// What a counts counts the clicks of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Link(u64),
    Owner(i64),
}

/// The days and subjects whose tallies a write has changed.
type ChangedSubjects = Vec<(i64, Subject)>;

/// SQLite does not notice a changed byte inside a blob, so each blob ends in a checksum.
fn with_checksum(contents: &[u8]) -> Vec<u8> {
    [contents, &(xxh3_64(contents) as u32).to_le_bytes()].concat()
}

fn verified(mut blob: Vec<u8>) -> Result<Vec<u8>, Error> {
    match blob.split_last_chunk() {
        Some((contents, sum)) if xxh3_64(contents) as u32 == u32::from_le_bytes(*sum) => {
            blob.truncate(contents.len());
            Ok(blob)
        }
        _ => Err(Error::Damaged("a checksum does not match".into())),
    }
}

fn malformed() -> Error {
    Error::Damaged("a record is malformed".into())
}
