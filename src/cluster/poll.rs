//! Reads the journal from the databases, a page at a time.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio_postgres::Row;

use super::databases::{Database, Databases};
use super::db_client::DbClient;
use super::members::adopt_databases;
use super::rows::{CopiedRows, SECRETS_KEY, record_from_row};
use super::slot_map::{SlotMap, bitmap};
use super::{Error, Result};
use crate::store::log::Batch;
use crate::store::record::{Cursor, Kind, Meta, Secrets};
use crate::store::upstream::SharedEngine;

pub const POLL_TIMEOUT: Duration = Duration::from_secs(5);
const PAGE_RECORDS: i64 = 10_000;

/// Reads the head and a page in one statement, and so from one snapshot. Bodies past 8 MB are null.
/// Two columns of the head are missing until a second database is added.
const POLL: &str = "
    select h.journal, h.seq, h.token, exists (select from shorthop.batch where token = $1),
        page.seq, page.id, page.body, h.databases, h.is_moving
    from (
        select journal, seq, token, coalesce((more ->> 'databases')::integer, 0) as databases,
            more ->> 'leaving' is not null as is_moving
        from shorthop.head, to_jsonb(head) as more offset 0
    ) h left join (
        select seq, id, case when sum(length(body)) over (order by seq) - length(body) < 8000000
            then body end as body
        from (
            select seq, id, body from shorthop.record
            where seq > $2 and (slot < 0 or get_bit($3::bytea, greatest(slot, 0)) = 1) order by seq limit $4
        ) held
    ) page on true order by page.seq";
const DELETE: &str = "delete from shorthop.record where seq = any ($1)";

/// Returns the journal's secrets, which identify the cluster, or `None` if the database is empty.
pub fn read_secrets(db: &DbClient) -> Result<Option<Secrets>> {
    let sql = "select body from shorthop.record where key = $1";
    let row = db.query(sql, &[&SECRETS_KEY], POLL_TIMEOUT)?.pop();
    let decode = |row: Row| match Meta::decode(row.get(0)) {
        Some(Meta::Secrets(secrets)) => Ok(secrets),
        _ => Err(Error::OtherCluster),
    };
    row.map(decode).transpose()
}

/// Appends a database's records after the engine's cursor, with the new cursor, as one batch. Returns
/// how many records are left to read, or 1 if it has to be called again before that is known.
///
/// The log's cursors say which slot map it was filled by. A database that has given slots away since
/// then is not read until the log has the cursors of the new map.
pub fn poll_page(databases: &Databases, database: &Database, engine: &SharedEngine) -> Result<u64> {
    let (cursors, number) = (engine.lock().cursors(), database.number);
    let (known, old) = (cursors.len().max(1), cursors.get(number));
    if number >= known {
        return Err(Error::Outdated);
    }
    let (token, after) = old.map_or(([0; 16], 0), |old| (old.token, old.sequence as i64));
    let wanted = bitmap(SlotMap::of(known).slots(number).filter(|it| databases.held.contains(it)));
    let rows =
        database.db.query(POLL, &[&&token[..], &after, &wanted, &PAGE_RECORDS], POLL_TIMEOUT)?;
    let head = rows.first().ok_or(Error::Empty)?;
    let bytes_at = |column| head.get::<_, Option<&[u8]>>(column).and_then(|it| it.try_into().ok());
    let (journal, token) = bytes_at(0).zip(bytes_at(2)).ok_or(Error::Empty)?;
    let listed = head.get::<_, i32>(7) as usize;
    match database.journal {
        None if listed.max(1) < known => return Err(Error::FewerDatabases),
        None => databases.set_divided(listed > 0),
        Some(expected) if expected != journal => return Err(Error::OtherCluster),
        // It was restored to a time when it was still being filled.
        Some(_) if listed == 0 => return Err(Error::Empty),
        Some(_) => {}
    }
    if old.is_some_and(|old| old.journal != journal || (after > 0 && !head.get::<_, bool>(3))) {
        return Err(Error::Rewound);
    }
    database.is_moving.store(head.get(8), Relaxed);
    if number == 0 && listed > known.min(databases.layout().all.len()) {
        return adopt_databases(databases, journal, engine).map(|()| 1);
    } else if listed > known {
        return Err(Error::Outdated);
    }

    let end = head.get::<_, i64>(1) as u64;
    let (mut batch, mut sequence, mut bans) = (Batch::default(), end, Bans::default());
    let mut has_more = rows.len() as i64 == PAGE_RECORDS;
    for row in rows.iter().filter(|row| row.get::<_, Option<i64>>(4).is_some()) {
        if row.get::<_, Option<&[u8]>>(6).is_none() {
            has_more = true;
            break;
        }
        let record = record_from_row(row, 5, 6)?;
        sequence = row.get::<_, i64>(4) as u64;
        if number > 0 && Kind::of(&record) == Some(Kind::Ban) {
            bans.rows.push_record(&record, row.get(5));
            bans.sequences.push(sequence as i64);
        } else {
            batch.out().extend(record);
        }
    }
    bans.hand_over(database, &databases.first)?;
    let sequence = if has_more { sequence } else { end };
    let new =
        Cursor { database: number as u16, journal, sequence, token, slots: databases.held.clone() };
    if Some(&new) != old {
        let mut engine = engine.lock();
        let current = engine.cursors();
        // Meanwhile the log may have been replaced, or have got newer records of slots that moved.
        if current.len() != cursors.len() || current.get(number) != old {
            return Ok(1);
        }
        Meta::Cursor(Some(new)).encode(batch.out());
        engine.append(batch)?;
    }
    Ok(end - sequence)
}

/// Bans that were stored with their links. Every node needs them, so whoever reads one moves it to the
/// first database, which all nodes follow.
#[derive(Default)]
struct Bans {
    rows: CopiedRows,
    sequences: Vec<i64>,
}

impl Bans {
    fn hand_over(&self, from: &Database, first: &Database) -> Result<()> {
        if !self.sequences.is_empty() {
            self.rows.store(|sql, params| first.scan_db.query(sql, params, POLL_TIMEOUT))?;
            from.db.query(DELETE, &[&self.sequences], POLL_TIMEOUT)?;
        }
        Ok(())
    }
}
