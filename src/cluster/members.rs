//! The first database's list of the others, and how a log comes to follow them.

use std::ops::Range;
use std::time::Duration;

use tokio_postgres::Row;

use super::databases::Databases;
use super::slot_map::{DATABASES_MAX, given_slots};
use super::{DatabaseUrl, Error, Result};
use crate::store::log::Batch;
use crate::store::record::{Cursor, Meta};
use crate::store::upstream::SharedEngine;

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
pub const MEMBERS: &str =
    "select number, url, journal, base_seq, base_token, marks from shorthop.member order by number";

/// A database after the first.
pub struct Member {
    pub number: usize,
    pub url: DatabaseUrl,
    pub journal: [u8; 16],
    /// A log that has each earlier database up to its mark has this one up to this batch.
    base: (u64, [u8; 16]),
    marks: Vec<i64>,
}

impl Member {
    /// Takes the rows of [`MEMBERS`].
    pub fn all_of(rows: &[Row]) -> Result<Vec<Self>> {
        let member = |(number, row): (usize, &Row)| {
            let unusable = |cause: &str| {
                Error::Refused(format!("the entry of database {number}: {cause}").into())
            };
            let id = |column| {
                row.get::<_, &[u8]>(column).try_into().map_err(|_| unusable("it is damaged"))
            };
            let marks: Vec<i64> = row.get(5);
            if row.get::<_, i32>(0) as usize != number
                || marks.len() != number
                || number >= DATABASES_MAX
            {
                return Err(unusable("it is missing or damaged"));
            }
            let url = DatabaseUrl::parse(row.get(1)).map_err(|cause| unusable(&cause))?;
            Ok(Self {
                number,
                url,
                journal: id(2)?,
                base: (row.get::<_, i64>(3) as u64, id(4)?),
                marks,
            })
        };
        (1..).zip(rows).map(member).collect()
    }

    /// Returns where a log with `cursors` starts to follow it. Usually that log has nearly all that was
    /// copied into it, from the databases that had it before.
    fn first_cursor(&self, cursors: &[Cursor], held: &Range<u16>) -> Cursor {
        let has_copied =
            cursors.iter().zip(&self.marks).enumerate().all(|(source, (cursor, &mark))| {
                cursor.sequence >= mark as u64
                    || !given_slots(source, self.number + 1).any(|it| held.contains(&it))
            });
        let (sequence, token) = if has_copied { self.base } else { (0, [0; 16]) };
        Cursor {
            database: self.number as u16,
            journal: self.journal,
            sequence,
            token,
            slots: held.clone(),
        }
    }
}

/// Gives the log a cursor for each database that it lacks, and then connects the node to those.
/// `journal` is the first database's.
pub fn adopt_databases(
    databases: &Databases,
    journal: [u8; 16],
    engine: &SharedEngine,
) -> Result<()> {
    let members = Member::all_of(&databases.first.db.query(MEMBERS, &[], QUERY_TIMEOUT)?)?;
    let (layout, held) = (databases.layout(), &databases.held);
    let mut locked = engine.lock();
    let mut cursors = locked.cursors();
    let known = cursors.len();
    if cursors.is_empty() {
        cursors.push(Cursor {
            database: 0,
            journal,
            sequence: 0,
            token: [0; 16],
            slots: held.clone(),
        });
    }
    for member in &members {
        let connected = layout.all.get(member.number).and_then(|database| database.journal);
        let followed = cursors.get(member.number).map(|cursor| cursor.journal);
        if connected.into_iter().chain(followed).any(|journal| journal != member.journal) {
            return Err(Error::OtherCluster);
        }
        if followed.is_none() {
            cursors.push(member.first_cursor(&cursors, held));
        }
    }
    if cursors.len().min(layout.all.len()) > members.len() && known > 0 && cursors.len() == known {
        return Err(Error::FewerDatabases);
    }
    locked
        .append(Batch::of(cursors.split_off(known).into_iter().map(|it| Meta::Cursor(Some(it)))))?;
    drop(locked);
    tracing::info!(databases = members.len() + 1, "the cluster has several databases");
    databases.extend(members.into_iter().skip(layout.all.len() - 1).map(|it| (it.url, it.journal)))
}
