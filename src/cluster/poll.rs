//! Reads the journal from the database, a page at a time.

use std::ops::Range;
use std::time::Duration;

use tokio_postgres::Row;

use super::db_client::DbClient;
use super::rows::{SECRETS_KEY, record_from_row};
use super::{Error, Result};
use crate::store::StoreEngine;
use crate::store::log::Batch;
use crate::store::record::{Cursor, Meta, Secrets};

pub const POLL_TIMEOUT: Duration = Duration::from_secs(5);
const PAGE_RECORDS: i64 = 10_000;

/// Reads the head and a page in one statement, and so from one snapshot. Bodies past 8 MB are null.
const POLL: &str = "
    select h.journal, h.seq, h.token, exists (select from shorthop.batch where token = $1),
        page.seq, page.id, page.body
    from shorthop.head h left join (
        select seq, id, case when sum(length(body)) over (order by seq) - length(body) < 8000000
            then body end as body
        from (
            select seq, id, body from shorthop.record
            where seq > $2 and (slot < 0 or (slot >= $3 and slot < $4)) order by seq limit $5
        ) held
    ) page on true order by page.seq";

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

/// Appends the records after the engine's cursor, with the new cursor, as one batch. Returns how
/// many records are left to read.
pub fn poll_page(db: &DbClient, engine: &mut StoreEngine, slots: &Range<u16>) -> Result<u64> {
    let old = engine.cursor();
    let (token, after) = old.as_ref().map_or(([0; 16], 0), |old| (old.token, old.sequence as i64));
    let (from, to) = (slots.start as i16, slots.end as i16);
    let rows = db.query(POLL, &[&&token[..], &after, &from, &to, &PAGE_RECORDS], POLL_TIMEOUT)?;
    let head = rows.first().ok_or(Error::Empty)?;
    let bytes_at = |column| head.get::<_, Option<&[u8]>>(column).and_then(|it| it.try_into().ok());
    let (journal, token) = bytes_at(0).zip(bytes_at(2)).ok_or(Error::Empty)?;
    if old.as_ref().is_some_and(|old| old.journal != journal || !head.get::<_, bool>(3)) {
        return Err(Error::Rewound);
    }
    let end = head.get::<_, i64>(1) as u64;
    let (mut batch, mut sequence) = (Batch::default(), end);
    let mut has_more = rows.len() as i64 == PAGE_RECORDS;
    for row in rows.iter().filter(|row| row.get::<_, Option<i64>>(4).is_some()) {
        if row.get::<_, Option<&[u8]>>(6).is_none() {
            has_more = true;
            break;
        }
        batch.out().extend(record_from_row(row, 5, 6)?);
        sequence = row.get::<_, i64>(4) as u64;
    }
    let sequence = if has_more { sequence } else { end };
    let new = Some(Cursor { journal, sequence, token, slots: slots.clone() });
    if new != old {
        Meta::Cursor(new).encode(batch.out());
        engine.append(batch)?;
    }
    Ok(end - sequence)
}
