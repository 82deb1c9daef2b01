//! Follows the journal into the local log. Nothing else changes a cluster node's table.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam::channel::Receiver;
use ring::hmac;
use tokio_postgres::Row;

use super::progress::Progress;
use super::rebuild::{Former, Rebuild};
use super::rows::{SECRETS_KEY, record_in};
use super::session::Session;
use super::{Error, hop};
use crate::store::disk::Disk;
use crate::store::log::Batch;
use crate::store::record::{Cursor, Meta, Secrets};
use crate::store::upstream::{Results, Upstream};
use crate::store::{Ledger, Options, Transaction, random_counter};
use crate::sys::clock::unix_now;
use crate::sys::metrics;

const POLL_EVERY: Duration = Duration::from_millis(100);
const POLL_PATIENCE: Duration = Duration::from_secs(5);
const PAGE_RECORDS: i64 = 10_000;

/// One statement, so one snapshot. Past 8 MB, a page's bodies are left out.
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

const SKIP_LOST_NUMBERS: &str =
    "update shorthop.head set next_link_id = greatest(next_link_id, $1), next_code = $2";

pub struct Follower {
    pub session: Arc<Session>,
    /// The node's other sessions, which must neither read nor write a journal that is not its own.
    pub dependants: [Arc<Session>; 2],
    pub progress: Arc<Progress>,
    pub disk: Arc<dyn Disk>,
    pub options: Options,
    pub slots: Range<u16>,
    /// Leased counters for codes that are not used yet.
    pub counters: Range<u64>,
    /// Comes from the journal's secrets, and so can change with a rebuild.
    pub hop_key: Arc<ArcSwap<hmac::Key>>,
    pub rebuild: Option<Rebuild>,
    pub rewinds: metrics::Counter,
    /// Whether the journal has yet to be told the host of this node's base URL.
    pub default_unnamed: bool,
    pub next_poll: Instant,
    /// What was last logged.
    pub trouble: Option<Error>,
}

impl Follower {
    /// Takes in one page, and says whether that was the last.
    pub fn step(&mut self, ledger: &mut Ledger) -> Result<bool, Error> {
        let began = Instant::now();
        let stepped = self.advance(ledger);
        self.next_poll = Instant::now() + POLL_EVERY;
        match &stepped {
            Ok(behind) => {
                self.dependants.iter().for_each(|session| session.withhold(None));
                self.progress.polled(began, *behind);
                if *behind > 0 {
                    self.next_poll = began;
                }
                if self.trouble.take().is_some() {
                    tracing::info!("following the cluster's database again");
                }
            }
            Err(error) => {
                if matches!(error, Error::Empty | Error::Foreign) {
                    self.dependants.iter().for_each(|it| it.withhold(Some(error.clone())));
                }
                self.progress.stalled(matches!(error, Error::Local(_)));
                if self.trouble.replace(error.clone()).as_ref() != Some(error) {
                    tracing::warn!(%error, "not following the cluster; changes are refused");
                }
            }
        }
        stepped.map(|behind| behind == 0)
    }

    /// Gives the number of records that are left.
    fn advance(&mut self, ledger: &mut Ledger) -> Result<u64, Error> {
        let Some(rebuild) = &mut self.rebuild else {
            return match follow_page(&self.session, ledger, &self.slots) {
                Err(Error::Rewound) => {
                    self.after_rewind(ledger).and_then(|()| self.advance(ledger))
                }
                followed => followed,
            };
        };
        let behind = rebuild.step(&self.session, &self.slots)?;
        if behind == 0 {
            if ledger.has_codes() && rebuild.is_foreign_to(ledger) {
                self.rebuild = None;
                return Err(Error::Foreign);
            }
            rebuild.swap_into(ledger, &self.disk)?;
            self.rebuild = None;
            self.hop_key.store(hop::key(&ledger.shared().hash_secret()));
        }
        Ok(behind)
    }

    /// The journal has forgotten which link IDs and codes it dealt out last.
    fn after_rewind(&mut self, ledger: &Ledger) -> Result<(), Error> {
        // A new node founds a cluster in an emptied database. To follow it would end every link.
        if Some(secrets(&self.session)?.ok_or(Error::Empty)?) != ledger.secrets() {
            return Err(Error::Foreign);
        }
        let (link_id, counter) = (ledger.unreached_link_id(unix_now()), random_counter());
        self.session.query(
            SKIP_LOST_NUMBERS,
            &[&(link_id as i64), &(counter as i64)],
            POLL_PATIENCE,
        )?;
        tracing::error!(
            "the cluster's database does not have the last change that this node saw: it was \
             restored or replaced, or the node was away for days; rebuilding from it"
        );
        self.rewinds.increment();
        self.counters = 0..0;
        self.progress.stalled(true);
        self.begin_rebuild(Former::Kept);
        Ok(())
    }

    pub fn begin_rebuild(&mut self, former: Former) {
        self.rebuild = Some(Rebuild::new(self.disk.path(), self.options.clone(), former));
    }
}

impl Upstream for Follower {
    fn commit(
        &mut self,
        ledger: &mut Ledger,
        waiting: &mut dyn Iterator<Item = Transaction>,
    ) -> Results {
        self.commit_group(ledger, waiting)
    }

    fn follow(&mut self, ledger: &mut Ledger) {
        let due = self.progress.wanted.try_recv().is_ok() || Instant::now() >= self.next_poll;
        if due && self.step(ledger) == Ok(true) {
            self.name_default_domain(ledger);
        }
    }

    fn next_follow(&self) -> (Instant, &Receiver<()>) {
        (self.next_poll, &self.progress.wanted)
    }
}

/// The journal's secrets, which tell one cluster from another. `None` if it has not been founded.
pub fn secrets(session: &Session) -> Result<Option<Secrets>, Error> {
    let sql = "select body from shorthop.record where key = $1";
    let row = session.query(sql, &[&SECRETS_KEY], POLL_PATIENCE)?.pop();
    let decode = |row: Row| match Meta::decode(row.get(0)) {
        Some(Meta::Secrets(secrets)) => Ok(secrets),
        _ => Err(Error::Foreign),
    };
    row.map(decode).transpose()
}

/// Appends the records after the ledger's cursor, with the new cursor, as one batch. Gives how far
/// the journal is still ahead.
pub fn follow_page(
    session: &Session,
    ledger: &mut Ledger,
    slots: &Range<u16>,
) -> Result<u64, Error> {
    let old = ledger.cursor();
    let (token, after) = old.as_ref().map_or(([0; 16], 0), |old| (old.token, old.sequence as i64));
    let (from, to) = (slots.start as i16, slots.end as i16);
    let rows =
        session.query(POLL, &[&&token[..], &after, &from, &to, &PAGE_RECORDS], POLL_PATIENCE)?;
    let head = rows.first().ok_or(Error::Empty)?;
    let name = |column| head.get::<_, Option<&[u8]>>(column).and_then(|name| name.try_into().ok());
    let (journal, token) = name(0).zip(name(2)).ok_or(Error::Empty)?;
    if old.as_ref().is_some_and(|old| old.journal != journal || !head.get::<_, bool>(3)) {
        return Err(Error::Rewound);
    }
    let end = head.get::<_, i64>(1) as u64;
    let (mut batch, mut sequence, mut cut) =
        (Batch::default(), end, rows.len() as i64 == PAGE_RECORDS);
    for row in rows.iter().filter(|row| row.get::<_, Option<i64>>(4).is_some()) {
        if row.get::<_, Option<&[u8]>>(6).is_none() {
            cut = true;
            break;
        }
        batch.out().extend(record_in(row, 5, 6)?);
        sequence = row.get::<_, i64>(4) as u64;
    }
    let sequence = if cut { sequence } else { end };
    let new = Some(Cursor { journal, sequence, token, slots: slots.clone() });
    if new != old {
        Meta::Cursor(new).encode(batch.out());
        ledger.append(batch)?;
    }
    Ok(end - sequence)
}
