//! Notes in the databases: a shard reads those that it does not hold, and every node deletes old ones.
//! With several databases, the feed is read there too.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio_postgres::Row;

use super::across::seal;
use super::databases::{Layout, Via};
use super::db_client::{DbClient, Param};
use super::rows::{note_key, note_prefix, record_from_row};
use super::{Cluster, Result};
use crate::link::{Code, DomainId, LinkId};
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

/// The slot -3 has the feed, and the bans.
const NEWER_FEED: &str = "select id from shorthop.record
    where slot = -3 and id >= $1 and get_byte(key, 0) = ascii('E') order by id limit $2";
const OLDER_FEED: &str = "select id from shorthop.record
    where slot = -3 and id <= $1 and get_byte(key, 0) = ascii('E') order by id desc limit $2";
const FEED_NOTES: &str = "select id, body from shorthop.record
    where slot = -3 and id = any ($1) and get_byte(key, 0) = ascii('E')";
const FEED_STEP_NOTES: usize = 64;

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
        let from = last.map_or(start, note_key);
        self.databases.read(|layout| {
            let mut notes = Vec::new();
            for database in &layout.all {
                let is_here = |(domain, code): (DomainId, &Code)| {
                    layout.of_code(domain, code.as_bytes()).number == database.number
                };
                let (mut from, wanted) = (from.clone(), notes.len() + most);
                // Rows that have moved away take places in a page.
                while link.is_none_or(is_here) && notes.len() < wanted {
                    let params: [Param; _] = [&from, &end, &(most as i64)];
                    let page = notes_in(&layout.read(
                        database,
                        Via::Scan,
                        PAGE,
                        &params,
                        QUERY_TIMEOUT,
                    )?)?;
                    let next = page.get(most - 1).map(note_key);
                    notes.extend(
                        page.into_iter()
                            .filter(|it| it.link.as_ref().is_none_or(|it| is_here((it.0, &it.1)))),
                    );
                    let Some(next) = next else { break };
                    from = next;
                }
            }
            notes.sort_by_cached_key(note_key);
            notes.truncate(most);
            Ok(notes)
        })
    }

    /// Visits the feed's notes from the one with the ID `from`, until `visit` breaks. It expects to need
    /// no more than `most`.
    pub fn scan_feed(
        &self,
        from: Option<LinkId>,
        newest_first: bool,
        most: usize,
        mut visit: impl FnMut(Note) -> ControlFlow<()>,
    ) -> Result<()> {
        let (sql, step, start) =
            if newest_first { (OLDER_FEED, -1, i64::MAX) } else { (NEWER_FEED, 1, 0) };
        let mut from = from.map_or(start, |id| id.try_into().unwrap_or(i64::MAX));
        self.databases.read(|layout| {
            loop {
                let mut places = feed_places(layout, sql, (from, step), most)?;
                // IDs are dealt before their batches are stored, so an earlier one may yet come. A reader
                // who went on from a later entry, in either direction, would never see it.
                if let Some(newest) = places.iter().map(|&(id, _)| id).max() {
                    layout.all.iter().try_for_each(|database| seal(database, newest as u64 + 1))?;
                    places = feed_places(layout, sql, (from.min(newest), step), most)?;
                    places.retain(|&(id, _)| id <= newest);
                }
                for some in places.chunks(FEED_STEP_NOTES) {
                    for note in feed_notes(layout, some, step)? {
                        from = note.key.id as i64 + step;
                        if visit(note).is_break() {
                            return Ok(());
                        }
                    }
                }
                match places.get(most - 1) {
                    Some(&(last, _)) => from = last + step,
                    None => return Ok(()),
                }
            }
        })
    }
}

/// Returns the IDs of the next notes of the feed, each with its database.
fn feed_places(
    layout: &Layout,
    sql: &'static str,
    (from, step): (i64, i64),
    most: usize,
) -> Result<Vec<(i64, usize)>> {
    let mut places = Vec::new();
    for database in &layout.all {
        let rows =
            layout.read(database, Via::Scan, sql, &[&from, &(most as i64)], QUERY_TIMEOUT)?;
        places.extend(rows.iter().map(|row| (row.get::<_, i64>(0), database.number)));
    }
    places.sort_unstable_by_key(|&(id, _)| step * id);
    places.truncate(most);
    Ok(places)
}

fn feed_notes(layout: &Layout, places: &[(i64, usize)], step: i64) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    for database in &layout.all {
        let ids: Vec<_> =
            places.iter().filter(|it| it.1 == database.number).map(|it| it.0).collect();
        if !ids.is_empty() {
            notes.extend(notes_in(&database.scan_db.query(FEED_NOTES, &[&ids], QUERY_TIMEOUT)?)?);
        }
    }
    notes.sort_by_key(|note| step * note.key.id as i64);
    Ok(notes)
}

fn notes_in(rows: &[Row]) -> Result<Vec<Note>> {
    let note = |row: &Row| {
        Ok(match Meta::decode(&record_from_row(row, 0, 1)?) {
            Some(Meta::Note(note)) => Some(note),
            _ => None,
        })
    };
    rows.iter().map(note).filter_map(Result::transpose).collect()
}

pub fn delete(db: &DbClient, notes: &[Note]) -> Result<()> {
    let (keys, ids): (Vec<_>, Vec<_>) =
        notes.iter().map(|it| (note_key(it), it.key.id as i64)).unzip();
    db.query(DELETE, &[&keys, &ids], QUERY_TIMEOUT).map(drop)
}
