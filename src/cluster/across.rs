//! What a commit needs of the databases other than its own.
//!
//! The first deals its link IDs, and says whether the node's keys, domains and slot map are current.
//! Whatever else it has read elsewhere is checked there just before, which is not atomic with it.

use std::collections::HashSet;
use std::time::Duration;

use super::databases::{Database, Layout, Via};
use super::db_client::Param;
use super::proposal::{Knowledge, Proposal, concerns};
use super::rows::ReadSet;
use super::{Error, Result};
use crate::link::LinkId;
use crate::store::upstream::Dependency;

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// A database that is asked only in passing must not hold up another's changes for long.
const NEWS_TIMEOUT: Duration = Duration::from_secs(2);

const DEAL: &str = "select * from shorthop.deal($1, $2, $3, $4)";
const NEWS: &str = "select * from shorthop.news($1, $2, $3, $4, $5, $6, $7, $8, $9)";
const SEAL: &str = "update shorthop.head set id_floor = $1 where id_floor < $1";

/// One attempt to commit a group to the database `home`.
pub struct Attempt<'a> {
    pub layout: &'a Layout,
    pub home: usize,
    pub reads: &'a HashSet<Dependency>,
    pub knowledge: &'a mut Knowledge,
}

pub enum Clearance {
    Granted,
    /// Another database had records that the decision did not know.
    Conflict,
    /// The first database has keys or domains that the decision did not know.
    StaleCatalog,
}

impl Attempt<'_> {
    /// Checks what the proposal has read elsewhere, and gives it link IDs from `lowest` on.
    pub fn clear(&mut self, proposal: &mut Proposal, lowest: LinkId) -> Result<Clearance> {
        let emptied = self.reads.iter().filter_map(|read| match read {
            Dependency::AnyLink(domain) if proposal.writes.len() > 0 => Some(i64::from(*domain)),
            _ => None,
        });
        let emptied: Vec<_> = emptied.collect();
        proposal.is_watching = !emptied.is_empty();
        if !proposal.is_watching && self.finds_news(false)? {
            return Ok(Clearance::Conflict);
        }
        // At least one, so that every batch has an ID of its own.
        let params: [Param; _] =
            [&proposal.new_links.max(1), &(lowest as i64), &proposal.writes.domains(), &emptied];
        let dealt = self.layout.all[0]
            .read_db
            .query(DEAL, &params, QUERY_TIMEOUT)?
            .pop()
            .ok_or(Error::Empty)?;
        proposal.dealt_id = dealt.get(0);
        match (dealt.get::<_, i32>(1) as usize).cmp(&self.layout.all.len()) {
            std::cmp::Ordering::Less => return Err(Error::FewerDatabases),
            std::cmp::Ordering::Greater => return Err(Error::Outdated),
            std::cmp::Ordering::Equal => {}
        }
        // The first database checks its own batches against its catalog.
        if self.home > 0
            && dealt.get::<_, Option<i64>>(2) > Some(self.knowledge.of(0, self.layout).seen)
        {
            return Ok(Clearance::StaleCatalog);
        }
        // A domain may go only if it has no link and is getting none. Batches with earlier IDs are stored
        // or refused once all is sealed, and a later one that touches the domain spoils this one's deal.
        if proposal.is_watching {
            self.layout.all[1..].iter().try_for_each(|it| seal(it, proposal.dealt_id as u64))?;
            if self.finds_news(true)? {
                return Ok(Clearance::Conflict);
            }
        }
        Ok(Clearance::Granted)
    }

    /// Unless every answer `is_needed`, the node's own copy stands in for a database that fails.
    fn finds_news(&mut self, is_needed: bool) -> Result<bool> {
        let (layout, mut has_news) = (self.layout, false);
        for database in
            layout.all.iter().filter(|it| it.number != self.home && (is_needed || it.is_up()))
        {
            let mut reads = self
                .reads
                .iter()
                .filter(|it| concerns(it, database.number, self.home, layout))
                .peekable();
            if reads.peek().is_none() {
                continue;
            }
            let (known, reads) = (self.knowledge.of(database.number, layout), ReadSet::of(reads));
            let params = [&known.columns()[..], &reads.columns()].concat();
            match layout.read(database, Via::Lookup, NEWS, &params, NEWS_TIMEOUT) {
                Ok(rows) => {
                    self.knowledge.learn(database.number, &rows)?;
                    has_news |= !rows.is_empty();
                }
                Err(error) if is_needed || error == Error::Outdated => return Err(error),
                Err(_) => {}
            }
        }
        Ok(has_news)
    }
}

/// Waits for a database's commit that is under way, and has it refuse all further ones with lower IDs.
pub fn seal(database: &Database, floor: LinkId) -> Result<()> {
    database.scan_db.query(SEAL, &[&(floor as i64)], QUERY_TIMEOUT).map(drop)
}
