//! The thread that empties the rings, classifies each event, and passes on batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};

use super::batch::{ClickBatch, ClickTraits};
use super::misses::MissCounts;
use super::period::DAY_SECS;
use super::ring::{ClickEvent, Consumer, TEXT_SLOTS};
use super::sinks::{ClickRow, Exporter};
use super::writer::{Barrier, WriterMessage};
use crate::sys::metrics::{self, Counter};
use crate::visitor::{Agent, AgentClassifier, AgentKind, Country, GeoipCache, referrer_host};

/// The collector polls, since waking it would cost a worker a system call.
const BUSY_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: Duration = Duration::from_millis(50);
/// After reading this many events at once, the collector reads again without a pause.
const BACKLOG_EVENTS: u64 = 32 * 1024;
/// How long a click may wait in a batch. With the write itself, this is how far stats lag.
const BATCH_MAX_AGE: Duration = Duration::from_secs(2);

pub enum CollectorCommand {
    Attach(Consumer),
    /// Sends the writer all that the rings hold, and then the barrier.
    Flush(Barrier),
}

/// The collector's copy of one worker's recent user agents and referrers, already classified.
struct RecentTexts {
    agents: Vec<(Agent, String)>,
    referers: Vec<Referer>,
}

#[derive(Clone, Default)]
struct Referer {
    /// Empty unless there are sinks.
    url: String,
    host: Arc<str>,
    /// The number of a batch, and the host's position in it.
    position: Option<(u64, u16)>,
}

pub struct Collector {
    agents: AgentClassifier,
    geoip: Option<GeoipCache>,
    batch: ClickBatch,
    batch_number: u64,
    /// By day.
    misses: BTreeMap<i64, MissCounts>,
    writer: Sender<WriterMessage>,
    exporter: Option<Exporter>,
    events: Counter,
    dropped: Counter,
}

impl Collector {
    pub fn new(
        geoip: Option<GeoipCache>,
        writer: Sender<WriterMessage>,
        exporter: Option<Exporter>,
    ) -> Self {
        let counter = |name, help| metrics::counter(name, help, &[]);
        let events = counter("analytics_events_total", "Click events classified.");
        let dropped = counter("analytics_dropped_total", "Click events that met a full ring.");
        let (agents, batch, batch_number, misses) = Default::default();
        Self { agents, geoip, batch, batch_number, misses, writer, exporter, events, dropped }
    }

    pub fn run(mut self, commands: &Receiver<CollectorCommand>) {
        let mut rings = Vec::new();
        let mut buffer = Vec::new();
        let mut sent_at = Instant::now();
        let mut pause = IDLE_POLL;
        loop {
            let command = commands.recv_timeout(pause);
            pause = match self.drain(&mut rings, &mut buffer) {
                0 => IDLE_POLL,
                1..BACKLOG_EVENTS => BUSY_POLL,
                _ => Duration::ZERO,
            };
            match command {
                Ok(CollectorCommand::Attach(ring)) => {
                    let agents = vec![Default::default(); TEXT_SLOTS];
                    let referers = vec![Default::default(); TEXT_SLOTS];
                    rings.push((ring, RecentTexts { agents, referers }));
                }
                Ok(CollectorCommand::Flush(barrier)) => {
                    self.send_batches();
                    self.send_to_writer(WriterMessage::Barrier(barrier));
                }
                Err(RecvTimeoutError::Disconnected) => return self.send_batches(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if sent_at.elapsed() >= BATCH_MAX_AGE {
                self.send_batches();
                sent_at = Instant::now();
            }
        }
    }

    fn drain(&mut self, rings: &mut Vec<(Consumer, RecentTexts)>, buffer: &mut Vec<u8>) -> u64 {
        let (mut events, mut misses) = (0, 0);
        for (ring, recent) in rings.iter_mut() {
            events += ring.drain(buffer, |event| self.collect(&event, recent));
            self.dropped.add(ring.take_drops());
            for miss in ring.take_misses(buffer) {
                self.misses.entry((miss.last_at / DAY_SECS) as i64).or_default().add(miss);
                misses += 1;
            }
        }
        rings.retain(|(ring, _)| !ring.is_finished());
        self.events.add(events);
        events + misses
    }

    fn collect(&mut self, event: &ClickEvent<'_>, recent: &mut RecentTexts) {
        self.update_recent(event, recent);
        let (agent, user_agent) = &recent.agents[event.agent.slot];
        let mut agent = *agent;
        if event.prefetch && agent.kind == AgentKind::Human {
            agent.kind = AgentKind::Prefetch;
        }
        let country = Country::from_code(event.country)
            .or_else(|| self.geoip.as_mut()?.country(event.address?))
            .unwrap_or_default();
        let referer = &mut recent.referers[event.referer.slot];
        let position = match referer.position {
            Some((batch, position)) if batch == self.batch_number => position,
            _ => self.batch.referrers.position(&referer.host),
        };
        referer.position = Some((self.batch_number, position));

        let traits = ClickTraits { agent, country, referrer: position };
        self.batch.push(event.link, event.time, traits, event.target);
        if self.batch.is_full() {
            self.send_batch();
        }
        if let Some(exporter) = &mut self.exporter {
            let (country, referrer_url, referrer) = (country.name(), &referer.url, &referer.host);
            let known =
                ClickRow { country, referrer, referrer_url, user_agent, ..Default::default() };
            exporter.add(event, agent, known);
        }
    }

    fn update_recent(&mut self, event: &ClickEvent<'_>, recent: &mut RecentTexts) {
        let exported = self.exporter.is_some();
        let keep =
            |text| if exported { String::from_utf8_lossy(text).into() } else { String::new() };
        if let Some(text) = event.agent.new {
            recent.agents[event.agent.slot] = (self.agents.classify(text), keep(text));
        }
        if let Some(text) = event.referer.new {
            recent.referers[event.referer.slot] =
                Referer { url: keep(text), host: referrer_host(text).into(), position: None };
        }
    }

    fn send_batches(&mut self) {
        self.send_batch();
        while let Some((day, misses)) = self.misses.pop_first() {
            self.send_to_writer(WriterMessage::Misses(day, misses));
        }
        if let Some(exporter) = &mut self.exporter {
            exporter.send_batch();
        }
    }

    fn send_batch(&mut self) {
        if !self.batch.clicks.is_empty() {
            let batch = std::mem::take(&mut self.batch);
            self.batch_number += 1;
            self.send_to_writer(WriterMessage::Batch(batch));
        }
    }

    /// Blocks while the writer is behind. The rings then fill, and workers drop events and count
    /// them.
    fn send_to_writer(&self, message: WriterMessage) {
        self.writer.send(message).expect("the writer outlives the collector");
    }
}
