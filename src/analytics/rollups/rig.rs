//! What the tests of the rollups share: one node's file, written without threads or a clock.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::append::append;
use super::file::open_for_writing;
use super::merge::merge_step;
use super::recount::recount_step;
use super::report::Report;
use super::revise::{ChangedLinks, Revision};
use crate::analytics::batch::{ClickBatch, ClickTraits};
use crate::analytics::changes::ChangeTracker;
use crate::analytics::period::{DAY_SECS, HOUR_SECS};
use crate::analytics::{Interval, LinkLookup, Result, Share, Stats, StatsQuery};
use crate::visitor::{Agent, AgentKind, Country};

pub const FIRST_DAY: i64 = 20_000;
pub const START: u64 = FIRST_DAY as u64 * DAY_SECS;

#[derive(Clone)]
pub struct TestClick {
    pub link: u64,
    pub time: u64,
    pub bot: bool,
    pub browser: u8,
    pub referrer: String,
    /// 0 for none.
    pub target: u64,
}

pub fn human(link: u64, time: u64) -> TestClick {
    TestClick { link, time, bot: false, browser: 1, referrer: "example.com".into(), target: 0 }
}

/// The links that have changed: their new owner, or `None` once deleted.
#[derive(Default)]
pub struct TestLinks(pub Mutex<HashMap<u64, Option<&'static str>>>);

impl TestLinks {
    pub fn owner(&self, link: u64) -> Option<&'static str> {
        self.0.lock().get(&link).copied().unwrap_or(Some(["even", "odd"][link as usize % 2]))
    }
}

impl LinkLookup for TestLinks {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        links.iter().for_each(|link| each(self.owner(*link)));
    }

    fn domain(&self, _: u32) -> Option<String> {
        None
    }
}

#[derive(Clone, Debug)]
pub enum Scope {
    /// Sorted.
    Links(Vec<u64>),
    Owner(&'static str),
    Everyone,
}

pub struct Rig {
    pub folder: tempfile::TempDir,
    pub database: Connection,
    pub links: Arc<TestLinks>,
    pub changes: ChangeTracker,
}

impl Rig {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let database = open_for_writing(folder.path()).unwrap();
        Self { folder, database, links: Arc::default(), changes: ChangeTracker::default() }
    }

    pub fn try_append(&self, clicks: &[TestClick]) -> Result<()> {
        let mut batch = ClickBatch::default();
        for click in clicks {
            let kind = if click.bot { AgentKind::Bot } else { AgentKind::Human };
            let agent = Agent { kind, browser: click.browser, ..Agent::default() };
            let referrer = batch.referrers.position(&click.referrer.as_str().into());
            let traits = ClickTraits { agent, country: Country(0), referrer };
            batch.push(click.link, click.time, traits, click.target.try_into().ok());
        }
        append(&self.database, &mut batch, &*self.links).map(|it| self.changes.mark_clicked(it))
    }

    pub fn append(&self, clicks: &[TestClick]) {
        self.try_append(clicks).unwrap();
    }

    /// Brings links up to date a day at a time, with merges in between.
    pub fn revise(&self, links: &[u64], now: u64) {
        let changed =
            ChangedLinks { given_away: links.iter().copied().collect(), ..Default::default() };
        let mut revision = Revision::new(&self.database, &*self.links, &changed).unwrap();
        while !revision.is_finished() {
            self.changes.mark_revised(revision.step(&self.database, Instant::now()).unwrap());
            self.merge_once(now);
        }
        while let Some(changes) = recount_step(&self.database).unwrap() {
            self.changes.mark_revised(changes);
        }
    }

    pub fn delete(&self, links: &[u64]) {
        self.links.0.lock().extend(links.iter().map(|link| (*link, None)));
        self.revise(links, START);
    }

    pub fn merge_once(&self, now: u64) -> bool {
        merge_step(&self.database, (now / HOUR_SECS) as i64).unwrap()
    }

    pub fn merge_all(&self, now: u64) {
        while self.merge_once(now) {}
    }

    pub fn stats(&self, scope: &Scope, from: u64, to: u64) -> Stats {
        let query = StatsQuery { from, to, interval: Interval::Day, zone: TimeZone::UTC };
        let nodes = self.changes.other_nodes.get().cloned();
        let mut report = Report::open(self.folder.path(), nodes, &query).unwrap();
        match scope {
            Scope::Owner(owner) => report.of_owner(Some(owner)).unwrap(),
            Scope::Everyone => report.of_owner(None).unwrap(),
            Scope::Links(links) => {
                links.chunks(700).for_each(|links| report.add_links(links).unwrap());
                report.finish()
            }
        }
    }

    pub fn all(&self, scope: Scope) -> Stats {
        self.stats(&scope, START, START + 30 * DAY_SECS)
    }

    pub fn count(&self, sql: &str) -> i64 {
        self.database.query_row(&format!("SELECT {sql}"), [], |row| row.get(0)).unwrap()
    }
}

pub fn by_name(shares: &[Share]) -> BTreeMap<&str, u64> {
    shares.iter().map(|share| (share.name.as_str(), share.clicks)).collect()
}
