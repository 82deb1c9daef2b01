//! Counts outcomes and latencies, and prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use indicatif::HumanCount;
use serde::Serialize;

use crate::requests::Request;

const LATENCY_MAX_NS: u64 = 48 * 3600 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    WrongStatus,
    WrongLocation,
    Malformed,
    Connection,
    Timeout,
    Unsent,
}

#[derive(Serialize)]
struct Failures {
    count: u64,
    first: String,
}

#[derive(Default, Serialize)]
pub struct Handshakes {
    pub full: u64,
    pub resumed: u64,
}

struct Successes {
    count: u64,
    latency_ns: Histogram<u64>,
}

/// What one thread saw, or all of them together.
pub struct Tally {
    pub elapsed: Duration,
    pub connections: u64,
    pub handshakes: Handshakes,
    /// How many handshakes agreed on each key exchange, by its name in TLS.
    pub key_exchanges: BTreeMap<&'static str, u64>,
    io: &'static str,
    warmup: Duration,
    redirects: Successes,
    creates: Successes,
    failures: BTreeMap<Failure, Failures>,
}

impl Tally {
    pub fn new(io: &'static str, warmup: Duration) -> Self {
        let successes = || Successes {
            count: 0,
            latency_ns: Histogram::new_with_max(LATENCY_MAX_NS, 3).expect("the bounds are valid"),
        };
        Self {
            elapsed: Duration::ZERO,
            connections: 0,
            handshakes: Handshakes::default(),
            key_exchanges: BTreeMap::new(),
            io,
            warmup,
            redirects: successes(),
            creates: successes(),
            failures: BTreeMap::new(),
        }
    }

    pub fn succeed(&mut self, request: Request, due: Duration, now: Duration) {
        let kind = if request == Request::Create { &mut self.creates } else { &mut self.redirects };
        kind.count += 1;
        if due >= self.warmup {
            kind.latency_ns.saturating_record(now.saturating_sub(due).as_nanos() as u64);
        }
    }

    pub fn fail(&mut self, failure: Failure, count: u64, cause: impl FnOnce() -> String) {
        if count > 0 {
            let first = || Failures { count: 0, first: cause() };
            self.failures.entry(failure).or_insert_with(first).count += count;
        }
    }

    pub fn requests(&self) -> u64 {
        self.redirects.count + self.creates.count + self.failed()
    }

    fn failed(&self) -> u64 {
        self.failures.values().map(|failures| failures.count).sum()
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.elapsed = self.elapsed.max(other.elapsed);
        self.connections += other.connections;
        self.handshakes.full += other.handshakes.full;
        self.handshakes.resumed += other.handshakes.resumed;
        for (name, count) in other.key_exchanges {
            *self.key_exchanges.entry(name).or_default() += count;
        }
        for (ours, theirs) in
            [(&mut self.redirects, other.redirects), (&mut self.creates, other.creates)]
        {
            ours.count += theirs.count;
            ours.latency_ns += theirs.latency_ns;
        }
        for (failure, Failures { count, first }) in other.failures {
            self.fail(failure, count, || first);
        }
        self
    }

    pub fn report(self) -> Report {
        let seconds = self.elapsed.as_secs_f64();
        Report {
            seconds,
            io: self.io,
            connections: self.connections,
            redirects: Summary::of(&self.redirects, seconds),
            creates: Summary::of(&self.creates, seconds),
            failed: self.failed(),
            failures: self.failures,
            handshakes: self.handshakes,
            key_exchanges: self.key_exchanges,
        }
    }
}

#[derive(Serialize)]
pub struct Report {
    seconds: f64,
    io: &'static str,
    connections: u64,
    handshakes: Handshakes,
    key_exchanges: BTreeMap<&'static str, u64>,
    redirects: Summary,
    creates: Summary,
    pub failed: u64,
    failures: BTreeMap<Failure, Failures>,
}

#[derive(Serialize)]
struct Summary {
    count: u64,
    per_second: f64,
    latency_us: Option<Percentiles>,
}

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Summary {
    fn of(Successes { count, latency_ns }: &Successes, seconds: f64) -> Self {
        let at = |quantile| latency_ns.value_at_quantile(quantile) as f64 / 1000.0;
        let percentiles = || Percentiles {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
        };
        Self {
            count: *count,
            per_second: *count as f64 / seconds,
            latency_us: (!latency_ns.is_empty()).then(percentiles),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}, {} a second",
            HumanCount(self.count),
            HumanCount(self.per_second.round() as u64)
        )?;
        let Some(latency) = &self.latency_us else { return Ok(()) };
        let Percentiles { p50, p90, p99, p999, max } = *latency;
        write!(f, "\n  latency ")?;
        for (name, us) in [("p50", p50), ("p90", p90), ("p99", p99), ("p99.9", p999), ("max", max)]
        {
            write!(f, "  {name} {:.1?}", Duration::from_secs_f64(us / 1e6))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let connections = HumanCount(self.connections);
        writeln!(f, "ran         {:.2} s on {}, {connections} connections", self.seconds, self.io)?;
        let Handshakes { full, resumed } = self.handshakes;
        if full + resumed > 0 {
            writeln!(f, "handshakes  {} full, {} resumed", HumanCount(full), HumanCount(resumed))?;
        }
        for (name, &count) in &self.key_exchanges {
            writeln!(f, "  {} agreed on {name}", HumanCount(count))?;
        }
        writeln!(f, "redirects   {}", self.redirects)?;
        if self.creates.count > 0 {
            writeln!(f, "creates     {}", self.creates)?;
        }
        write!(f, "failed      {}", HumanCount(self.failed))?;
        self.failures.iter().try_for_each(|(failure, Failures { count, first })| {
            write!(f, "\n  {failure:?}: {}; the first: {first}", HumanCount(*count))
        })
    }
}
