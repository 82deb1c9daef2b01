//! The thread that sends this node's clicks and rollups to the database, and sweeps old rows.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};
use parking_lot::Mutex;

use super::figures::{Others, clicks_figure, rollups_key};
use super::session::Session;
use super::{Cluster, Error};
use crate::analytics::{Analytics, NodeTotal};
use crate::clicks::Clicks;
use crate::store::OpenError;

const CLICKS_EVERY: Duration = Duration::from_millis(600);
const ROLLUPS_EVERY: Duration = Duration::from_secs(2);
/// Even with no news, so that a database that has lost figures is noticed.
const REPORT_AT_LEAST_EVERY: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(10);
const PAGES_AT_ONCE: usize = 512;

/// Dropping the sender stops the thread.
type Running = (Sender<()>, JoinHandle<()>);

#[derive(Clone)]
pub struct Reporter(Arc<Mutex<Option<Running>>>);

impl Reporter {
    /// From now on, `clicks` and `analytics` answer for the whole cluster.
    pub fn start(
        cluster: &Cluster,
        clicks: Clicks,
        analytics: Option<Analytics>,
    ) -> Result<Self, Error> {
        let others = Others::new(cluster);
        analytics.iter().for_each(|analytics| analytics.include_other_nodes(others.clone()));
        clicks.include_other_nodes(move |link| others.clicks(link));
        let now = Instant::now();
        let line = Line {
            session: cluster.reports.clone(),
            node: cluster.node,
            sends: None,
            sent_at: now,
            lost: [true; 2],
        };
        let mut work = Work { line, clicks, analytics, next_rollups: now, next_sweep: now };
        let (stop, stopping) = bounded(0);
        let thread = std::thread::Builder::new().name("cluster-report".into()).spawn(move || {
            work.round();
            while stopping.recv_timeout(CLICKS_EVERY) == Err(RecvTimeoutError::Timeout) {
                work.round();
            }
            work.last_round();
        });
        Ok(Self(Arc::new(Mutex::new(Some((stop, thread.map_err(OpenError::Thread)?))))))
    }

    /// Sends what is left. Call it after the last click.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.0.lock().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Clicks,
    Rollups,
}

struct Line {
    session: Arc<Session>,
    node: i64,
    /// How many reports the database should have had from this node.
    sends: Option<i64>,
    sent_at: Instant,
    /// By [`Kind`]: the database may lack any figure, so all must be sent.
    lost: [bool; 2],
}

impl Line {
    fn send(&mut self, figures: Vec<NodeTotal>) -> bool {
        let (keys, days, bodies): (Vec<_>, Vec<_>, Vec<_>) =
            figures.into_iter().map(|figure| (figure.key, figure.day, figure.body)).collect();
        let sql = "select shorthop.report($1, $2, $3, $4)";
        let answer = self.session.query(sql, &[&self.node, &keys, &days, &bodies], PATIENCE);
        let sends = answer.ok().and_then(|mut rows| rows.pop()).map(|row| row.get::<_, i64>(0));
        if sends.is_none() || self.sends.is_some_and(|before| sends != Some(before + 1)) {
            self.lost = [true; 2];
        }
        (self.sends, self.sent_at) = (sends, Instant::now());
        sends.is_some()
    }

    fn take_lost(&mut self, kind: Kind) -> bool {
        std::mem::take(&mut self.lost[kind as usize])
    }
}

struct Work {
    line: Line,
    clicks: Clicks,
    analytics: Option<Analytics>,
    next_rollups: Instant,
    next_sweep: Instant,
}

impl Work {
    fn round(&mut self) {
        if self.line.session.connection().is_err() {
            return;
        }
        if self.line.sent_at.elapsed() >= REPORT_AT_LEAST_EVERY {
            self.line.send(Vec::new());
        }
        self.send_clicks();
        if Instant::now() >= self.next_rollups {
            self.send_rollups();
            self.next_rollups = Instant::now() + ROLLUPS_EVERY;
        }
        if Instant::now() >= self.next_sweep {
            let first_day = self.analytics.as_ref().and_then(Analytics::first_kept_day);
            let more =
                self.line.session.query("select where shorthop.sweep($1)", &[&first_day], PATIENCE);
            if !more.is_ok_and(|rows| !rows.is_empty()) {
                self.next_sweep = Instant::now() + SWEEP_EVERY;
            }
        }
    }

    fn last_round(&mut self) {
        self.analytics.iter().for_each(Analytics::stop);
        self.send_clicks();
        self.send_rollups();
        if self.line.lost[Kind::Clicks as usize] {
            tracing::warn!(
                "the cluster may lack this node's latest clicks until it is started again"
            );
        }
    }

    fn send_clicks(&mut self) {
        let pages = self.clicks.take_unsent_pages(self.line.take_lost(Kind::Clicks));
        for pages in pages.chunks(PAGES_AT_ONCE) {
            if !self
                .line
                .send(pages.iter().map(|page| clicks_figure(&self.clicks, *page)).collect())
            {
                return;
            }
        }
    }

    fn send_rollups(&mut self) {
        let Some(analytics) = &self.analytics else { return };
        let all = self.line.take_lost(Kind::Rollups);
        let keyed = |figure: NodeTotal| NodeTotal { key: rollups_key(&figure.key), ..figure };
        let mut send =
            |figures: Vec<NodeTotal>| self.line.send(figures.into_iter().map(keyed).collect());
        if let Err(error) = analytics.send_totals(all, &mut send) {
            tracing::debug!(%error, "cannot read the rollups for the cluster");
            self.line.lost[Kind::Rollups as usize] |= all;
        }
    }
}
