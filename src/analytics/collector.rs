//! The thread that empties the rings, classifies each event, and passes on batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};

use super::Counters;
use super::batch::{Batch, Fact};
use super::keeper::{Barrier, Work};
use super::ring::{Consumer, Event, TEXT_SLOTS};
use super::sinks::{Exporter, Visit};
use crate::visitor::{Agent, AgentClassifier, AgentKind, Country, Geoip, referrer_host};

/// Workers never wake this thread, as that would cost them a system call. So it polls.
const BUSY_POLL: Duration = Duration::from_millis(10);
const IDLE_POLL: Duration = Duration::from_millis(50);
/// After a round of this many events, more are surely waiting.
const FLOOD_EVENTS: u64 = 32 * 1024;
/// How long a click may wait in a batch. With the write itself, this is how far stats lag.
const BATCH_MAX_AGE: Duration = Duration::from_secs(2);

pub enum Command {
    Attach(Consumer),
    /// Pass on all that the rings hold, and then this.
    Flush(Barrier),
    Stop,
}

/// The collector's copy of one worker's tables of recent texts, with what they were found to mean.
struct Recent {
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
    geoip: Option<Geoip>,
    batch: Batch,
    batch_number: u64,
    keeper: Sender<Work>,
    exporter: Option<Exporter>,
    counters: Arc<Counters>,
}

impl Collector {
    pub fn new(
        geoip: Option<Geoip>,
        keeper: Sender<Work>,
        exporter: Option<Exporter>,
        counters: Arc<Counters>,
    ) -> Self {
        let (agents, batch) = (AgentClassifier::new(), Batch::default());
        Self { agents, geoip, batch, batch_number: 0, keeper, exporter, counters }
    }

    pub fn run(mut self, commands: &Receiver<Command>) {
        let mut rings = Vec::new();
        let mut buffer = Vec::new();
        let mut sealed_at = Instant::now();
        let mut pause = IDLE_POLL;
        loop {
            let command = commands.recv_timeout(pause);
            pause = match self.drain(&mut rings, &mut buffer) {
                0 => IDLE_POLL,
                1..FLOOD_EVENTS => BUSY_POLL,
                _ => Duration::ZERO,
            };
            match command {
                Ok(Command::Attach(ring)) => rings.push((ring, Recent::new())),
                Ok(Command::Flush(barrier)) => {
                    self.seal_all();
                    self.pass_on(Work::Barrier(barrier));
                }
                Ok(Command::Stop) | Err(RecvTimeoutError::Disconnected) => return self.seal_all(),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if sealed_at.elapsed() >= BATCH_MAX_AGE {
                self.seal_all();
                sealed_at = Instant::now();
            }
        }
    }

    fn drain(&mut self, rings: &mut Vec<(Consumer, Recent)>, buffer: &mut Vec<u8>) -> u64 {
        let mut events = 0;
        for (ring, recent) in rings.iter_mut() {
            events += ring.drain(buffer, |event| self.collect(&event, recent));
            self.counters.dropped.fetch_add(ring.take_drops(), Relaxed);
        }
        rings.retain(|(ring, _)| !ring.is_finished());
        self.counters.events.fetch_add(events, Relaxed);
        events
    }

    fn collect(&mut self, event: &Event<'_>, recent: &mut Recent) {
        self.learn_texts(event, recent);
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
            _ => self.batch.referrer(&referer.host),
        };
        referer.position = Some((self.batch_number, position));

        self.batch.facts.push(Fact::new(event.link, event.time, agent, country, position));
        if self.batch.is_full() {
            self.seal_facts();
        }
        if let Some(exporter) = &mut self.exporter {
            let (referrer_url, referrer) = (&referer.url, &referer.host);
            exporter.add(event, &Visit { agent, country, user_agent, referrer_url, referrer });
        }
    }

    fn learn_texts(&mut self, event: &Event<'_>, recent: &mut Recent) {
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

    fn seal_all(&mut self) {
        self.seal_facts();
        if let Some(exporter) = &mut self.exporter {
            exporter.seal();
        }
    }

    fn seal_facts(&mut self) {
        if !self.batch.facts.is_empty() {
            let batch = std::mem::take(&mut self.batch);
            self.batch_number += 1;
            self.pass_on(Work::Batch(batch));
        }
    }

    /// Waits while the keeper is behind. The rings then fill, and workers drop and count.
    fn pass_on(&self, work: Work) {
        self.keeper.send(work).expect("the keeper outlives the collector");
    }
}

impl Recent {
    fn new() -> Self {
        Self {
            agents: vec![Default::default(); TEXT_SLOTS],
            referers: vec![Referer::default(); TEXT_SLOTS],
        }
    }
}
