//! The rollups: clicks summed by link and UTC hour or day, in SQLite.
//!
//! Updating a row for each link would cost microseconds a click. So links are packed into pages,
//! and each hour's pages form a small log-structured merge tree. A batch is appended as a *run*: its
//! links' counts in order of ID. Runs are merged sixteen at a time, into one when their hour is over,
//! and into one for their day after a week. A link's counts are the sum of its records in all runs.
//! Each owner has a row of totals for each day and each recent hour, and each run lists its most
//! clicked links, so an owner's query does not read more as clicks or links grow.
//!
//! Version 0.1.0 can use the file too. It takes a run of an hour for one of the day, and keeps up only
//! the days' totals. So a day's hours count only while they add up to it. It could not read a
//! link's targets, but those need rules, and it refuses a folder that has had any.

pub mod append;
mod counts;
pub mod exchange;
pub mod expire;
pub mod file;
mod leaders;
pub mod merge;
pub mod misses;
#[cfg(test)]
mod model_tests;
mod names;
mod owners;
mod pages;
mod read;
pub mod recount;
pub mod report;
pub mod revise;
#[cfg(test)]
mod rig;
pub mod sections;
mod source;
mod sum;
#[cfg(test)]
mod tests;
mod top_links;
mod totals;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};
use xxhash_rust::xxh3::xxh3_64;

use super::period::Period;
use super::{Error, Result};

/// The owner number under which all links are summed once more.
const EVERYONE: i64 = 0;

/// What some counts belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Link(u64),
    Owner(i64),
    Misses,
}

/// The periods and subjects whose counts a write has changed.
pub type ChangedSubjects = Vec<(Period, Subject)>;

/// Returns the first column of a query's first row, if it has a row.
fn select_one<T: FromSql>(database: &Connection, sql: &str, key: impl Params) -> Result<Option<T>> {
    Ok(database.prepare_cached(sql)?.query_row(key, |row| row.get(0)).optional()?)
}

/// Returns all the rows of a query, as tuples.
fn select_all<T>(database: &Connection, sql: &str, key: impl Params) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    let mut select = database.prepare_cached(sql)?;
    Ok(select.query_map(key, |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// Returns the contents followed by a checksum, as SQLite does not notice a changed byte in a blob.
fn with_checksum(contents: &[u8]) -> Vec<u8> {
    [contents, &(xxh3_64(contents) as u32).to_le_bytes()].concat()
}

fn verified(mut blob: Vec<u8>) -> Result<Vec<u8>> {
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
