//! Copies the leaving slots of one database into a new one, and later deletes them.
//!
//! The new database keeps the place that each copy has reached, in the same transaction as the rows.

use anyhow::{Result, bail, ensure};
use tokio_postgres::Row;

use super::session::Session;
use crate::cluster::db_client::Param;
use crate::cluster::rows::CopiedRows;

/// A step looks at no more than this many sequence numbers or figures, so that it is short.
const STEP_SEQUENCES: i64 = 50_000;
const STEP_ROWS: i64 = 5_000;

/// Every receipt goes along, as a retry is sent to wherever its slot is by then. Bodies past 8 MB are null.
const RECORDS: &str = "
    select page.key, page.slot, page.id, page.target, page.folded, page.body, page.seq, h.seq, h.token,
        $5::bytea is null or exists (select from shorthop.batch where token = $5)
    from shorthop.head h left join (
        select key, slot, id, target, folded, seq,
            case when sum(length(body)) over (order by seq) - length(body) < 8000000 then body end as body
        from (
            select * from shorthop.record where seq > $1 and seq <= $2
                and (slot = -2 or (slot >= 0 and get_bit($3::bytea, greatest(slot, 0)) = 1))
            order by seq limit $4
        ) leaving
    ) page on true order by page.seq";
const RECORDS_PLACE: &str = "select seq, token from shorthop.arrival where source = $1";
/// Changes nothing if a statement of an earlier run has got there first, or the move is over.
const ADVANCE_RECORDS: &str = "
    update shorthop.arrival set seq = $3, token = $4
    where source = $1 and seq = $2 and (select databases = 0 from shorthop.head for update) returning seq";

/// A figure that stays has no body here.
const FIGURES: &str = "
    select key, day, node, case when get_bit($4::bytea, shorthop.figure_slot(key)) = 1 then body end
    from shorthop.figure where (key, day, node) > ($1, $2, $3) order by key, day, node limit $5";
const FIGURES_PLACE: &str =
    "select figure_key, figure_day, figure_node from shorthop.arrival where source = $1";
const ADVANCE_FIGURES: &str = "update shorthop.arrival set figure_key = $2, figure_day = $3, figure_node = $4 where source = $1";
/// A figure that has been deleted has an empty body here.
const CHANGED_FIGURES: &str = "
    select c.key, c.day, c.node, coalesce(
        (select body from shorthop.figure f where (f.key, f.day, f.node) = (c.key, c.day, c.node)), ''), c.changes
    from shorthop.figure_change c limit $1";
const FORGET_CHANGES: &str = "
    delete from shorthop.figure_change where ctid = any (array(
        select c.ctid from unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bigint[]) n (key, day, node, changes),
        lateral (
            select ctid from shorthop.figure_change c
            where (c.key, c.day, c.node, c.changes) = (n.key, n.day, n.node, n.changes) for update skip locked
        ) c
    ))";
const PUT_FIGURES: &str = "
    with sent as (
        select * from unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bytea[]) n (key, day, node, body)
        where (select databases = 0 from shorthop.head for update)
    ), deleted as (
        delete from shorthop.figure f using sent
        where sent.body = '' and (f.key, f.day, f.node) = (sent.key, sent.day, sent.node)
    )
    insert into shorthop.figure (key, day, node, body) select * from sent where body <> ''
    on conflict (key, day, node) do update set body = excluded.body";

/// Each returns where to go on, or null at the end.
const DELETE_RECORDS: &str = "
    with step as (select seq, slot from shorthop.record where seq > $1 order by seq limit $3),
    deleted as (
        delete from shorthop.record where seq = any (array(
            select seq from step where slot >= 0 and get_bit($2::bytea, greatest(slot, 0)) = 0))
    ) select max(seq) from step";
const DELETE_FIGURES: &str = "
    with step as (
        select ctid, key, day, node from shorthop.figure where (key, day, node) > ($1, $2, $3)
        order by key, day, node limit $5
    ), deleted as (
        delete from shorthop.figure where ctid = any (array(
            select ctid from step where get_bit($4::bytea, shorthop.figure_slot(key)) = 0))
    ) select key, day, node from step order by key desc, day desc, node desc limit 1";

/// The key, day and node of a figure.
type FigurePlace = (Vec<u8>, i64, i64);

pub struct Transfer<'a> {
    pub source: &'a Session,
    pub number: i32,
    /// A bit for each slot that moves.
    pub slots: Vec<u8>,
    pub target: &'a Session,
}

impl Transfer<'_> {
    /// Copies until it has reached the source's end once. Returns how many rows that took.
    pub fn catch_up(&self) -> Result<usize> {
        let records = self.copy_records()?;
        Ok(records + self.copy_figures()? + self.copy_changed_figures()?)
    }

    fn copy_records(&self) -> Result<usize> {
        let place = self.target.one(RECORDS_PLACE, &[&self.number])?;
        let (mut from, mut token, mut count): (i64, Option<Vec<u8>>, _) =
            (place.get(0), place.get(1), 0);
        loop {
            let rows = self.source.query(
                RECORDS,
                &[&from, &(from + STEP_SEQUENCES), &self.slots, &STEP_ROWS, &token],
            )?;
            let Some(head) = rows.first().filter(|row| row.get(9)) else {
                bail!(
                    "database {} has gone back in time since it was copied, or that was days ago: drop the \
                     schema shorthop in the new one, and run this again",
                    self.number
                );
            };
            let end: i64 = head.get(7);
            token = head.get(8);
            let sent = rows.partition_point(|row| row.get::<_, Option<&[u8]>>(5).is_some());
            let is_cut = sent > 0 && (sent < rows.len() || sent as i64 == STEP_ROWS);
            let to = if is_cut { rows[sent - 1].get(6) } else { end.min(from + STEP_SEQUENCES) };
            let mut copied = CopiedRows::default();
            rows[..sent].iter().for_each(|row| copied.push_row(row));
            if to > from {
                self.target.transaction(|| {
                    let has_advanced = !self
                        .target
                        .query(ADVANCE_RECORDS, &[&self.number, &from, &to, &token])?
                        .is_empty();
                    ensure!(has_advanced, "an earlier run was still at work: run this again");
                    copied.store(|sql, params| self.target.query(sql, params))
                })?;
            }
            (from, count) = (to, count + sent);
            if to == end {
                return Ok(count);
            }
        }
    }

    /// Goes through all figures once. Those that change after they were passed are in `figure_change`.
    fn copy_figures(&self) -> Result<usize> {
        let mut count = 0;
        while let Some((key, day, node)) =
            figure_place(&self.target.one(FIGURES_PLACE, &[&self.number])?)
        {
            let rows = self.source.query(FIGURES, &[&key, &day, &node, &self.slots, &STEP_ROWS])?;
            let (key, day, node) = rows
                .last()
                .and_then(figure_place)
                .map_or((None, 0, 0), |it| (Some(it.0), it.1, it.2));
            count += self.target.transaction(|| {
                self.target.query(ADVANCE_FIGURES, &[&self.number, &key, &day, &node])?;
                self.put_figures(&rows)
            })?;
        }
        Ok(count)
    }

    fn copy_changed_figures(&self) -> Result<usize> {
        let mut count = 0;
        loop {
            let rows = self.source.query(CHANGED_FIGURES, &[&STEP_ROWS])?;
            if !rows.is_empty() {
                count += self.put_figures(&rows)?;
                let (keys, days, nodes, changes) = columns::<i64>(rows.iter(), 4);
                self.source.query(FORGET_CHANGES, &[&keys, &days, &nodes, &changes])?;
            }
            if (rows.len() as i64) < STEP_ROWS {
                return Ok(count);
            }
        }
    }

    fn put_figures(&self, rows: &[Row]) -> Result<usize> {
        let leaving = rows.iter().filter(|row| row.get::<_, Option<&[u8]>>(3).is_some());
        let (keys, days, nodes, bodies): (_, _, _, Vec<&[u8]>) = columns(leaving, 3);
        self.target.query(PUT_FIGURES, &[&keys, &days, &nodes, &bodies]).map(|_| keys.len())
    }
}

type Columns<'a, T> = (Vec<&'a [u8]>, Vec<i64>, Vec<i64>, Vec<T>);

/// Returns the keys, days and nodes of figures, and one more column.
fn columns<'a, T: tokio_postgres::types::FromSql<'a>>(
    rows: impl Iterator<Item = &'a Row>,
    more: usize,
) -> Columns<'a, T> {
    rows.map(|row| {
        (row.get::<_, &[u8]>(0), row.get::<_, i64>(1), row.get::<_, i64>(2), row.get::<_, T>(more))
    })
    .collect()
}

fn figure_place(row: &Row) -> Option<FigurePlace> {
    Some((row.get::<_, Option<_>>(0)?, row.get(1), row.get(2)))
}

/// Deletes the records and figures of all slots but those with a bit in `own`.
pub fn delete_others(database: &Session, own: &[u8]) -> Result<()> {
    let mut from = Some(0_i64);
    while let Some(sequence) = from {
        from = database.one(DELETE_RECORDS, &[&sequence, &own, &STEP_ROWS])?.get(0);
    }
    let mut from = Some(FigurePlace::default());
    while let Some((key, day, node)) = from {
        let params: [Param; _] = [&key, &day, &node, &own, &STEP_ROWS];
        from = database.query(DELETE_FIGURES, &params)?.first().and_then(figure_place);
    }
    Ok(())
}
