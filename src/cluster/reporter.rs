//! The thread that sends this node's clicks and rollups to the databases, deletes expired rows, and
//! watches for old nodes and for the products that others serve.

use std::mem::take;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use super::counts::{RemoteCounts, encode_clicks, figure_slot, rollups_key};
use super::databases::{Database, Databases, Layout};
use super::db_client::Param;
use super::hop::HopSigner;
use super::products::ServedProducts;
use super::upgrade::has_old_nodes;
use super::{Cluster, Result};
use crate::analytics::{Analytics, NodeTotal};
use crate::clicks::Clicks;
use crate::store::OpenError;

const CLICKS_INTERVAL: Duration = Duration::from_millis(600);
const ROLLUPS_INTERVAL: Duration = Duration::from_secs(2);
/// An idle node reports this often, to show that it runs and to notice lost reports.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// After an outage, old nodes get this long to report before they count as gone.
const RETURN_TIMEOUT: Duration = Duration::from_secs(20);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
const REPORT_PAGES: usize = 512;
/// How many deleted totals are remembered for a database that is down.
const UNSENT_DELETIONS_MAX: usize = 100_000;

/// The extra row in `node` tells `upgrade-blockers.sql` that this report is not an old node's.
const REPORT: &str = "
    with format as (
        insert into shorthop.node values (~$1::bigint, current_setting('shorthop.format')::int, now())
        on conflict (id) do update set sends = excluded.sends, at = excluded.at
    ) select shorthop.report($1, $2, $3, $4)";
const REPORT_PART: &str = "select shorthop.report_part($1, $2, $3, $4, $5, $6)";
const SWEEP: &str = "select where shorthop.sweep($1)";
const SWEEP_PERIODS: &str = "
    with gone as (
        delete from shorthop.figure where (key, day, node) in (
            select key, day, node from shorthop.figure where day >= $1 and day < $2
            limit 10000 for update skip locked
        ) returning day
    ) select from gone having count(*) = 10000";

/// Dropping the sender stops the thread.
type ReportThread = (Sender<()>, JoinHandle<()>);

#[derive(Clone)]
pub struct Reporter(Arc<Mutex<Option<ReportThread>>>);

impl Reporter {
    /// Starts the thread. From now on, `clicks` and `analytics` include the other nodes' counts.
    pub fn start(cluster: &Cluster, clicks: Clicks, analytics: Option<Analytics>) -> Result<Self> {
        let remote = Arc::new(RemoteCounts::new(cluster));
        analytics.iter().for_each(|analytics| analytics.include_other_nodes(remote.clone()));
        clicks.include_other_nodes(move |link| remote.clicks(link));
        let now = Instant::now();
        let mut task = ReportTask {
            databases: cluster.databases.clone(),
            node_id: cluster.node_id,
            hop_signer: cluster.hop_signer.clone(),
            failed_at: None,
            products: cluster.products.clone(),
            clicks,
            analytics,
            recipients: Vec::new(),
            unsent_deletions: Vec::new(),
            resend_clicks: true,
            resend_rollups: true,
            next_heartbeat: now,
            next_rollups: now,
            next_sweep: now,
        };
        let (stop, stopping) = bounded(0);
        let thread = std::thread::Builder::new().name("cluster-report".into()).spawn(move || {
            task.tick();
            while stopping.recv_timeout(CLICKS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                task.tick();
            }
            task.flush();
        });
        Ok(Self(Arc::new(Mutex::new(Some((stop, thread.map_err(OpenError::Thread)?))))))
    }

    /// Sends the remaining counts and stops the thread. Call it after the last click.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.0.lock().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

struct ReportTask {
    databases: Arc<Databases>,
    node_id: i64,
    hop_signer: Arc<HopSigner>,
    /// When the search for old nodes last failed.
    failed_at: Option<Instant>,
    products: Arc<ServedProducts>,
    clicks: Clicks,
    analytics: Option<Analytics>,
    /// By database.
    recipients: Vec<Recipient>,
    /// Sending all totals again would not repeat these.
    unsent_deletions: Vec<NodeTotal>,
    /// Set when a database may have lost a report, so that all totals must be sent again.
    resend_clicks: bool,
    resend_rollups: bool,
    next_heartbeat: Instant,
    next_rollups: Instant,
    next_sweep: Instant,
}

#[derive(Clone, Copy, Default)]
struct Recipient {
    /// The database's count of this node's reports. A step other than one means that some were lost.
    report_count: Option<i64>,
    /// A report has failed. It gets only empty ones until one succeeds, and then everything.
    has_missed: bool,
}

impl ReportTask {
    fn tick(&mut self) {
        self.look_for_old_nodes();
        if self.databases.layout().all.iter().all(|it| it.report_db.connection().is_err()) {
            return;
        }
        self.products.exchange(&self.databases.first.report_db);
        self.send_heartbeats();
        self.send_clicks();
        if Instant::now() >= self.next_rollups {
            self.send_rollups();
            self.next_rollups = Instant::now() + ROLLUPS_INTERVAL;
        }
        if Instant::now() >= self.next_sweep && !self.sweep() {
            self.next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
    }

    /// Deletes some expired rows, and returns whether there may be more.
    fn sweep(&self) -> bool {
        let layout = self.databases.layout();
        let run = |sql, params: &[Param]| {
            let has_more = |it: &&Arc<Database>| {
                it.report_db.query(sql, params, QUERY_TIMEOUT).is_ok_and(|rows| !rows.is_empty())
            };
            layout.all.iter().filter(has_more).count() > 0
        };
        let first_day = self.analytics.as_ref().and_then(Analytics::first_kept_day);
        let mut expired = self.analytics.iter().flat_map(Analytics::expired_periods);
        run(SWEEP, &[&first_day]) || expired.any(|it| run(SWEEP_PERIODS, &[&it.start, &it.end]))
    }

    fn look_for_old_nodes(&mut self) {
        match has_old_nodes(&self.databases.first.report_db) {
            Ok(false) if self.failed_at.is_some_and(|at| at.elapsed() < RETURN_TIMEOUT) => {}
            Ok(found) => self.hop_signer.set_has_old_nodes(found),
            Err(_) => self.failed_at = Some(Instant::now()),
        }
    }

    fn flush(&mut self) {
        self.analytics.iter().for_each(Analytics::stop);
        // A second time if a move has turned the first away.
        for _ in 0..2 {
            self.send_heartbeats();
            self.send_clicks();
            self.send_rollups();
            if self.recipients.iter().all(|it| !it.has_missed)
                || !self.databases.is_divided()
                || !self.databases.refresh()
            {
                break;
            }
        }
        if self.resend_clicks || self.recipients.iter().any(|it| it.has_missed) {
            tracing::warn!(
                "the cluster may lack this node's latest clicks until it is started again"
            );
        }
    }

    fn send_clicks(&mut self) {
        let clicks = self.clicks.clone();
        for pages in clicks.take_unsent_pages(take(&mut self.resend_clicks)).chunks(REPORT_PAGES) {
            if !self.send(pages.iter().map(|page| encode_clicks(&clicks, *page))) {
                return;
            }
        }
    }

    fn send_rollups(&mut self) {
        let Some(analytics) = self.analytics.clone() else { return };
        let all = take(&mut self.resend_rollups);
        let keyed = |total: NodeTotal| NodeTotal { key: rollups_key(&total.key), ..total };
        let mut send = |totals: Vec<NodeTotal>| self.send(totals.into_iter().map(keyed));
        if let Err(error) = analytics.send_totals(all, &mut send) {
            tracing::debug!(%error, "cannot read the rollups for the cluster");
            self.resend_rollups |= all;
        }
    }

    /// Sends an empty report to all databases if that is due, and otherwise to those that have missed one.
    fn send_heartbeats(&mut self) {
        let (layout, is_due) = (self.databases.layout(), Instant::now() >= self.next_heartbeat);
        self.recipients.resize(layout.all.len(), Recipient::default());
        if is_due {
            self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        }
        for database in &layout.all {
            let has_missed = self.recipients[database.number].has_missed;
            let has_reported = (is_due || has_missed) && self.report(&layout, database, &[]);
            if has_reported && has_missed {
                (self.resend_clicks, self.resend_rollups) = (true, true);
                let deletions = take(&mut self.unsent_deletions);
                self.send(deletions);
            }
        }
    }

    /// Sends each total to its database. Returns whether it is worth going on.
    fn send(&mut self, totals: impl IntoIterator<Item = NodeTotal>) -> bool {
        let layout = self.databases.layout();
        self.recipients.resize(self.recipients.len().max(layout.all.len()), Recipient::default());
        let mut reports = Vec::from_iter(layout.all.iter().map(|_| Vec::new()));
        totals.into_iter().for_each(|it| reports[layout.map.owner(figure_slot(&it.key))].push(it));
        for (database, totals) in layout.all.iter().zip(reports).filter(|(_, it)| !it.is_empty()) {
            if self.recipients[database.number].has_missed
                || !self.report(&layout, database, &totals)
            {
                // With one database, the caller keeps all that was not sent.
                let deletions =
                    totals.into_iter().filter(|it| it.body.is_empty() && layout.all.len() > 1);
                self.unsent_deletions
                    .extend(deletions.take(UNSENT_DELETIONS_MAX - self.unsent_deletions.len()));
            }
        }
        self.recipients.iter().any(|it| !it.has_missed)
    }

    /// Sends one report, and returns whether the database stored it.
    fn report(&mut self, layout: &Layout, database: &Database, totals: &[NodeTotal]) -> bool {
        let (keys, days, bodies): (Vec<_>, Vec<_>, Vec<_>) =
            totals.iter().map(|it| (&it.key, it.period, &it.body)).collect();
        let lag =
            layout.follows(database).then(|| database.progress.staleness().as_millis() as i64);
        let params: [Param; _] =
            [&self.node_id, &keys, &days, &bodies, &(layout.all.len() as i32), &lag];
        let answer = match self.databases.is_divided() {
            true => database.report_db.query(REPORT_PART, &params, QUERY_TIMEOUT),
            false => database.report_db.query(REPORT, &params[..4], QUERY_TIMEOUT),
        };
        let count = answer.ok().and_then(|mut rows| rows.pop()?.get::<_, Option<i64>>(0));
        let recipient = &mut self.recipients[database.number];
        if recipient.report_count.zip(count).is_some_and(|(last, count)| count != last + 1) {
            (self.resend_clicks, self.resend_rollups) = (true, true);
        }
        *recipient = Recipient { report_count: count, has_missed: count.is_none() };
        count.is_some()
    }
}
