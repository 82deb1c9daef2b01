//! Gives a further database its share of the slots, while nodes serve and write.
//!
//! Every step leaves its result in the databases, and can be repeated. So a run finds out from them what
//! is left to do.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use tokio::runtime::Handle;

use super::copy::{Transfer, delete_others};
use super::session::{Head, Session};
use crate::cluster::DatabaseUrl;
use crate::cluster::db_client::start_runtime;
use crate::cluster::slot_map::{DATABASES_MAX, SlotMap, bitmap, given_slots};
use crate::cluster::upgrade::{BLOCKERS, UPGRADE};
use crate::store::FORMAT_VERSION;
use crate::sys::random;

/// A killed run holds the lock until its server has noticed, which takes up to 20 s if its machine died.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const INDEX_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Changes are held up once a round of copying takes no longer than this, or after so many rounds.
const LAST_ROUND_MAX: Duration = Duration::from_millis(500);
const ROUNDS_MAX: usize = 20;
/// The time that nodes get to pass the marks, which spares them from reading the copy.
const MARK_DELAY: Duration = Duration::from_secs(1);

const LOCK: &str = "select where pg_try_advisory_lock(1936224114, -1)";
const DIVIDE: &str = include_str!("../divided.sql");
const FEED_INDEX_IS_VALID: &str =
    "select indisvalid from pg_index where indexrelid = to_regclass('shorthop.feed_by_id')";
const CLAIM: &str = "
    with sources as (insert into shorthop.arrival (source) select generate_series(0, $3 - 1))
    update shorthop.head set journal = $1, cluster = $2, number = $3";
const EXPECT: &str = "update shorthop.head set incoming = $1";
/// Reports take this table's lock before they read the head.
const HOLD_REPORTS: &str = "lock table shorthop.figure_change in share mode";
const SET_LEAVING: &str = "update shorthop.head set leaving = $1";
const FENCE: &str =
    "update shorthop.head set fence = greatest(fence, $1) returning clock_timestamp()";
const NOTE_FENCE: &str = "update shorthop.arrival set fenced_at = $2 where source = $1";
/// No node is then taken to have the copy already.
const DROP_MARKS: &str =
    "update shorthop.arrival set mark = 1::bigint << 62 returning source, fenced_at";
const WRITTEN_SINCE: &str = "
    select from shorthop.record where slot >= 0 and get_bit($2::bytea, greatest(slot, 0)) = 1
        and seq > (select coalesce(max(seq), 0) from shorthop.batch where at <= $1) limit 1";
/// An empty batch, so that there is a token.
const TOUCH: &str = "select shorthop.store($1, 0, 0, '{}', '{}', '{}', '{}', '{}', '{}')";
const MARK: &str = "
    with marks as (update shorthop.arrival set mark = seq)
    update shorthop.head set base_seq = seq, base_token = token";
const ADOPT_MAP: &str =
    "update shorthop.head set databases = greatest(databases, $1), fence = greatest(fence, $1)";
const ENTRY: &str = "
    select journal, base_seq, base_token, array(select mark from shorthop.arrival order by source)
    from shorthop.head";
const ENTER: &str = "
    with member as (insert into shorthop.member values ($1, $2, $3, $4, $5, $6))
    update shorthop.head set databases = $1 + 1, fence = greatest(fence, $1 + 1), incoming = null";
const SET_URL: &str = "update shorthop.member set url = $2 where number = $1";
const END_MOVE: &str = "
    with changes as (delete from shorthop.figure_change) update shorthop.head set leaving = null where fence = $1";

/// Returns the new database's number. `say` is told of each step as it begins.
pub fn add_database(first: &DatabaseUrl, url: &str, say: &dyn Fn(&str)) -> Result<usize> {
    let (runtime, parsed) =
        (start_runtime()?, DatabaseUrl::parse(url).map_err(anyhow::Error::msg)?);
    let (first, _) = Session::open_first(&runtime, first)?;
    lock(&first)?;
    let new = Session::open(&runtime, &parsed)?;
    let (cluster, head) = (first.head()?, new.head()?);
    let databases = cluster.databases.max(1);
    let is_ours = head.number > 0 && head.cluster == cluster.journal;
    ensure!(head.journal != cluster.journal, "that is the cluster's first database");
    ensure!(
        head.journal.is_none() || is_ours,
        "that database holds another cluster: give an empty one"
    );
    ensure!(
        head.number <= databases,
        "that is database {}: add database {databases} again first",
        head.number
    );

    let members = first.members()?;
    if let Some(member) = members.get(head.number.wrapping_sub(1)) {
        ensure!(head.journal.as_deref() == Some(&member.journal), "{LEFT_OVER}");
        ensure!(
            head.databases > 0,
            "that database was restored to a time when it was still being filled"
        );
        first.query(SET_URL, &[&(member.number as i32), &url])?;
        finish(&open_all(&runtime, first)?, true, say)?;
        return Ok(member.number);
    }
    ensure!(databases < DATABASES_MAX, "a cluster has at most {DATABASES_MAX} databases");
    say("Preparing the databases");
    prepare(&first)?;
    let mut all = open_all(&runtime, first)?;
    finish(&all, false, say)?;
    if head.databases == 0 {
        claim(&all[0], &new, &head, databases)?;
        fill(&all, &new, say)?;
    } else {
        check_untouched(&all, &new)?;
    }
    say("Switching the nodes over");
    let entry = new.one(ENTRY, &[])?;
    let (journal, token, marks): (&[u8], &[u8], Vec<i64>) =
        (entry.get(0), entry.get(2), entry.get(3));
    all[0].query(
        ENTER,
        &[&(databases as i32), &url, &journal, &entry.get::<_, i64>(1), &token, &marks],
    )?;
    all.push(new);
    finish(&all, true, say).map(|()| databases)
}

const LEFT_OVER: &str =
    "that database is left over from a move that went elsewhere: drop its schema shorthop first";

fn lock(first: &Session) -> Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while first.query(LOCK, &[])?.is_empty() {
        ensure!(Instant::now() < deadline, "another `shorthop cluster add` is running");
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn open_all(runtime: &Handle, first: Session) -> Result<Vec<Session>> {
    let (members, mut all) = (first.members()?, vec![first]);
    for member in members {
        let session = Session::open(runtime, &member.url)
            .with_context(|| format!("database {}", member.number))?;
        let head = session.head()?;
        let is_itself = head.journal.as_deref() == Some(&member.journal) && head.databases > 0;
        ensure!(
            is_itself,
            "{} no longer holds database {}: restore it",
            member.url.address(),
            member.number
        );
        all.push(session);
    }
    Ok(all)
}

/// Brings a database's schema up to that of `divided.sql`.
fn prepare(database: &Session) -> Result<()> {
    let is_divided = database.head()?.is_divided;
    if !is_divided {
        if let Some(blocker) = database.query(BLOCKERS, &[&(FORMAT_VERSION as i32)])?.first() {
            bail!("the cluster cannot have several databases yet: {}", blocker.get::<_, &str>(0));
        }
        database.query(UPGRADE, &[])?;
    }
    // First, as nodes read the feed by it once the database is divided.
    if !database.query(FEED_INDEX_IS_VALID, &[])?.first().is_some_and(|row| row.get(0)) {
        // These wait for older transactions, but hold up nobody.
        for sql in [
            "set lock_timeout = 0",
            "drop index concurrently if exists shorthop.feed_by_id",
            "create index concurrently feed_by_id on shorthop.stored_record (id) where slot = -3",
            "set lock_timeout = '4s'",
        ] {
            database.query_within(INDEX_TIMEOUT, sql, &[])?;
        }
    }
    if !is_divided {
        database.query(DIVIDE, &[])?;
    }
    Ok(())
}

/// Makes `new` the database that the slots go to. It takes the place of any other that was being filled.
fn claim(first: &Session, new: &Session, head: &Head, number: usize) -> Result<()> {
    prepare(new)?;
    let cluster = first.head()?;
    if head.journal.is_some() {
        // What has changed since it was last filled has been noted for another.
        ensure!(head.journal == cluster.incoming, "{LEFT_OVER}");
        return Ok(());
    }
    let journal = &random::bytes::<16>()[..];
    first.query(EXPECT, &[&journal])?;
    new.query(CLAIM, &[&journal, &cluster.journal, &(number as i32)]).map(drop)
}

/// Copies the slots, and fences them in their sources. `new` is then ready for use.
fn fill(sources: &[Session], new: &Session, say: &dyn Fn(&str)) -> Result<()> {
    let databases = sources.len() + 1;
    let transfer = |(number, source)| Transfer {
        source,
        number: number as i32,
        slots: bitmap(given_slots(number, databases)),
        target: new,
    };
    let transfers: Vec<_> = sources.iter().enumerate().map(transfer).collect();
    let catch_up = || transfers.iter().map(Transfer::catch_up).sum::<Result<usize>>();
    for Transfer { source, slots, .. } in &transfers {
        source.transaction(|| {
            source.query(HOLD_REPORTS, &[]).and_then(|_| source.query(SET_LEAVING, &[slots]))
        })?;
    }
    say(&format!("Copying {} slots", SlotMap::of(databases).slots(databases - 1).count()));
    for _ in 0..ROUNDS_MAX {
        let began = Instant::now();
        say(&format!("Copied {} rows", catch_up()?));
        if began.elapsed() <= LAST_ROUND_MAX {
            break;
        }
    }
    new.query(TOUCH, &[&&random::bytes::<16>()[..]])?;
    new.query(MARK, &[])?;
    std::thread::sleep(MARK_DELAY);
    catch_up()?;
    say("Holding up changes to those slots");
    for (number, source) in (0_i32..).zip(sources) {
        new.query(NOTE_FENCE, &[&number, &fence(source, databases)?])?;
    }
    say("Copying the last changes");
    catch_up()?;
    new.query(ADOPT_MAP, &[&(databases as i32)]).map(drop)
}

/// Has a database refuse changes to the slots that it lacks among so many `databases`. Returns its time.
fn fence(source: &Session, databases: usize) -> Result<SystemTime> {
    source.transaction(|| {
        source.query(HOLD_REPORTS, &[])?;
        Ok(source.one(FENCE, &[&(databases as i32)])?.get(0))
    })
}

/// For a database that is complete but not listed: the last run ended just there, or the first database
/// was restored. Then a node that knew of no other may have written to the slots in their old place.
fn check_untouched(sources: &[Session], new: &Session) -> Result<()> {
    let databases = sources.len() + 1;
    for arrival in new.query(DROP_MARKS, &[])? {
        let (number, fenced_at) =
            (arrival.get::<_, i32>(0) as usize, arrival.get::<_, SystemTime>(1));
        fence(&sources[number], databases)?;
        let slots = bitmap(given_slots(number, databases));
        ensure!(
            sources[number].query(WRITTEN_SINCE, &[&fenced_at, &slots])?.is_empty(),
            "since database {number} was restored, it has taken changes to slots that it had given away: export \
             the links of the node that made them, stop that node, restore again, and run this before you import"
        );
    }
    Ok(())
}

/// Has every database turn away nodes with an older map, and then delete what it has given up. Unless
/// `is_thorough`, it passes over those that look finished.
fn finish(all: &[Session], is_thorough: bool, say: &dyn Fn(&str)) -> Result<()> {
    let (databases, mut unfinished) = (all.len(), Vec::new());
    for (number, database) in all[..databases - 1].iter().enumerate() {
        let head = database.head()?;
        if is_thorough
            || head.databases < databases
            || (head.has_leaving_slots && head.fence == databases && !is_filling(all)?)
        {
            database.query(ADOPT_MAP, &[&(databases as i32)])?;
            unfinished.push((number, database));
        }
    }
    for (number, database) in unfinished {
        say(&format!("Deleting the moved rows from database {number}"));
        delete_others(database, &bitmap(SlotMap::of(databases).slots(number)))?;
        if !is_filling(all)? {
            database.query(END_MOVE, &[&(databases as i32)])?;
        }
    }
    Ok(())
}

/// Whether the leaving slots are those of a move that has not been switched over yet.
fn is_filling(all: &[Session]) -> Result<bool> {
    Ok(all[0].head()?.incoming.is_some())
}
