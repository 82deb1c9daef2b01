//! Notes in the database: a shard reads those that it does not hold, and every node deletes old ones.

use std::time::Duration;

use tokio_postgres::Row;

use super::db_client::{DbClient, Param};
use super::rows::{note_key, note_prefix, record_from_row};
use super::{Cluster, Result};
use crate::link::{Code, DomainId};
use crate::store::record::Meta;
use crate::store::{Note, Topic};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

const PAGE: &str =
    "select id, body from shorthop.record where key > $1 and key < $2 order by key limit $3";
/// With the ID, it spares the notes of a later link that has the same code. A row that is being
/// written is waited for by nobody, as that write may itself wait for one of the others.
const DELETE: &str = "
    delete from shorthop.record where key = any (array(
        select found.key from unnest($1::bytea[], $2::bigint[]) as old (key, id), lateral (
            select r.key from shorthop.record r where r.key = old.key and r.id = old.id
            for update skip locked
        ) found
    ))";

impl Cluster {
    /// Returns up to `most` notes of a topic, or of one link in it, from the one after `last`. A link's
    /// come in order of their numbers.
    pub fn fetch_notes(
        &self,
        topic: Topic,
        link: Option<(DomainId, &Code)>,
        last: Option<&Note>,
        most: usize,
    ) -> Result<Vec<Note>> {
        let start = note_prefix(topic, link);
        let mut end = start.clone();
        end.last_mut().into_iter().for_each(|byte| *byte += 1);
        let params: [Param; _] = [&last.map_or(start, note_key), &end, &(most as i64)];
        let note = |row: &Row| {
            Ok(match Meta::decode(&record_from_row(row, 0, 1)?) {
                Some(Meta::Note(note)) => Some(note),
                _ => None,
            })
        };
        let rows = self.scan_db.query(PAGE, &params, QUERY_TIMEOUT)?;
        rows.iter().map(note).filter_map(Result::transpose).collect()
    }
}

pub fn delete(db: &DbClient, notes: impl Iterator<Item = Note>) -> Result<()> {
    let (keys, ids): (Vec<_>, Vec<_>) = notes.map(|it| (note_key(&it), it.key.id as i64)).unzip();
    db.query(DELETE, &[&keys, &ids], QUERY_TIMEOUT).map(drop)
}
