//! What a group of changes would store, what that rests on, and a database's answer to it.

use std::ops::Range;

use tokio_postgres::Row;

use super::databases::Layout;
use super::db_client::Param;
use super::rows::{ReadSet, WriteSet, is_followed_in, record_from_row};
use super::slot::slot_of_code;
use super::slot_map::bitmap;
use super::{Error, Result};
use crate::link::LinkId;
use crate::store::record::Cursor;
use crate::store::upstream::Dependency;

#[derive(Default)]
pub struct Proposal {
    pub reads: ReadSet,
    pub writes: WriteSet,
    pub new_links: i64,
    pub codes_to_lease: i64,
    /// With several databases: its first link ID, and whether it rests on domains having no links.
    pub dealt_id: i64,
    pub is_watching: bool,
}

/// Returns whether a database holds anything that a decision in the database `home` has read.
pub fn concerns(read: &Dependency, database: usize, home: usize, layout: &Layout) -> bool {
    match read {
        Dependency::Target(..) | Dependency::AnyLink(_) => true,
        _ if layout.all.len() == 1 => true,
        Dependency::Receipt(_) => database == home,
        Dependency::Code(domain, code)
        | Dependency::Folded(domain, code)
        | Dependency::Forwarders(domain, code)
        | Dependency::Irregular(domain, code)
        | Dependency::Spent(domain, code, _) => {
            layout.map.owner(slot_of_code(*domain, code)) == database
        }
    }
}

/// What a decision knew: the log as of these cursors, and the records that databases sent back because
/// the log lacks them.
#[derive(Default)]
pub struct Knowledge {
    pub cursors: Vec<Cursor>,
    pub records: Vec<Vec<u8>>,
    /// The database and the sequence number of each of those records.
    origins: Vec<(usize, i64)>,
}

/// What a decision knew of one database, as `shorthop.news` takes it.
pub struct Known {
    own: Vec<u8>,
    pub seen: i64,
    held: Range<i16>,
    sequences: Vec<i64>,
    /// `None` if the node has read nothing there.
    pub token: Option<Vec<u8>>,
}

impl Known {
    pub fn columns(&self) -> [Param<'_>; 5] {
        [&self.own, &self.seen, &self.held.start, &self.held.end, &self.sequences]
    }
}

pub enum Verdict {
    /// With the first link ID and the first leased code counter.
    Stored(LinkId, u64),
    /// The group must be decided again.
    Conflict,
    /// The database takes changes only by a slot map of this size.
    Moved(usize),
    /// The database's schema is too old.
    NoAnswer,
}

impl Knowledge {
    /// Moves on to a later state of the log. A record that the log has got meanwhile is dropped, as it
    /// would hide any newer one there, which the database takes for known.
    pub fn advance(&mut self, cursors: Vec<Cursor>) {
        let is_in_log = |record: &[u8], &(database, sequence): &(usize, i64)| {
            cursors.get(database).is_some_and(|it| {
                sequence as u64 <= it.sequence && is_followed_in(record, &it.slots)
            })
        };
        let all =
            std::mem::take(&mut self.records).into_iter().zip(std::mem::take(&mut self.origins));
        (self.records, self.origins) =
            all.filter(|(record, origin)| !is_in_log(record, origin)).unzip();
        self.cursors = cursors;
    }

    pub fn of(&self, database: usize, layout: &Layout) -> Known {
        let cursor = self
            .cursors
            .get(database)
            .filter(|it| it.sequence > 0 && layout.follows(&layout.all[database]));
        Known {
            own: bitmap(layout.map.slots(database)),
            seen: cursor.map_or(0, |cursor| cursor.sequence as i64),
            held: cursor.map_or(0..0, |cursor| cursor.slots.start as i16..cursor.slots.end as i16),
            sequences: self.origins.iter().filter(|it| it.0 == database).map(|it| it.1).collect(),
            token: cursor.map(|cursor| cursor.token.into()),
        }
    }

    /// Reads a database's answer, and keeps the records in it.
    pub fn learn(&mut self, database: usize, rows: &[Row]) -> Result<Verdict> {
        for row in rows {
            let (first, second) = (row.get::<_, i64>(1) as u64, row.get::<_, i64>(2) as u64);
            match row.get(0) {
                "stored" => return Ok(Verdict::Stored(first, second)),
                "moved" => return Ok(Verdict::Moved(first as usize)),
                "late" => {}
                "news" => {
                    self.records.push(record_from_row(row, 1, 3)?);
                    self.origins.push((database, second as i64));
                }
                _ => return Err(Error::Rewound),
            }
        }
        Ok(if rows.is_empty() { Verdict::NoAnswer } else { Verdict::Conflict })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Code, Link, Spec, Target};
    use crate::store::record::encode_tombstone;

    #[test]
    fn a_fetched_record_is_kept_until_the_log_has_passed_it() {
        let (code, mut record) = (Code::from_stored(b"abc1234"), Vec::new());
        let slot = slot_of_code(0, code.as_bytes());
        encode_tombstone(
            &Link { id: 1, version: 1, domain: 0, code, spec: Spec::new(Target::none(), "ann", 0) },
            &mut record,
        );
        for (sequence, slots, kept) in
            [(6, slot..slot + 1, 1), (7, 0..slot, 1), (7, slot..slot + 1, 0)]
        {
            let mut knowledge = Knowledge {
                records: vec![record.clone()],
                origins: vec![(0, 7)],
                ..Knowledge::default()
            };
            knowledge.advance(vec![Cursor {
                database: 0,
                journal: [0; 16],
                sequence,
                token: [0; 16],
                slots,
            }]);
            assert_eq!((knowledge.records.len(), knowledge.origins.len()), (kept, kept));
        }
    }
}
