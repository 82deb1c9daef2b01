//! HTTPS with TLS 1.3, AES-128-GCM, session tickets and the same ECDSA P-256 certificate.
//!
//! A visit is one request on a new connection. Shorthop has analytics on, and its peers keep no log.
//! The floor is the handshake's public-key work, plus a plain connection to a server that does nothing.

use anyhow::{Result, ensure};
use rustls::crypto::SupportedKxGroup;
use rustls::crypto::aws_lc_rs::kx_group::{X25519, X25519MLKEM768};

use crate::bench::Bench;
use crate::cryptography;
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load, Outcome};
use crate::peers::{self, Certificate, Nginx};
use crate::process::Server;
use crate::report::{Cell, Goal, Report, row};
use crate::rounds::{Round, Series, interleave, interleave_with, median};
use crate::subject::Setup;

/// Few connections, so that their first handshakes, which are always full, count for little.
const HANDSHAKING: &str = "--connections=32 --reconnect";

/// A kind of visit.
struct Visit {
    title: &'static str,
    /// The load tester's `--key-exchange`, and the group that it should lead to.
    key_exchange: (&'static str, &'static dyn SupportedKxGroup),
    resumes: bool,
    /// The goals for Shorthop's visits per CPU second: times nginx's, and as a share of the floor's.
    goals: (f64, Option<f64>),
}

struct Entrants {
    links: Links,
    certificate: Certificate,
    shorthop: Server,
    nginx: Server,
    caddy: Option<Server>,
    floor: Server,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let entrants = Entrants::start(bench)?;
    let (hybrid, classical) = (("hybrid", X25519MLKEM768), ("x25519", X25519));
    for (title, key_exchange, resumes, goals) in [
        ("A first visit, X25519MLKEM768", hybrid, false, (3.0, Some(0.6))),
        ("A first visit, X25519", classical, false, (1.0, None)),
        ("A resumed visit, X25519MLKEM768", hybrid, true, (1.0, None)),
    ] {
        Visit { title, key_exchange, resumes, goals }.measure(bench, &entrants, report)?;
    }
    kept_alive(bench, &entrants, report)
}

impl Entrants {
    fn start(bench: &Bench) -> Result<Self> {
        let (links, certificate) = (Links::million(bench), Certificate::new(bench)?);
        let setup = Setup { certificate: Some(&certificate), analytics: true, ..Setup::default() };
        let nginx = Nginx { certificate: Some(&certificate), ..Nginx::default() };
        let caddy = bench.tls_peer("caddy", "caddy");
        let caddy = caddy.inspect_err(|error| eprintln!("Caddy is left out: {error}")).ok();
        Ok(Self {
            shorthop: setup.start(bench, links)?.server,
            nginx: nginx.start(bench, links)?,
            caddy: caddy.map(|it| peers::caddy(bench, &it, links, &certificate)).transpose()?,
            floor: peers::floor(bench, links)?,
            links,
            certificate,
        })
    }
}

impl Visit {
    fn measure(&self, bench: &Bench, entrants: &Entrants, report: &mut Report) -> Result<()> {
        let (offered, group) = self.key_exchange;
        let handshake = if self.resumes { "resumed" } else { "full" };
        let load = Load::new(entrants.links, bench.seconds(1), HANDSHAKING)
            .with(&format!("--varied-visitors --key-exchange={offered} --handshake={handshake}"));
        // The floor counts requests by their length, so its visitors must all be alike.
        let plain = Load::new(entrants.links, load.duration / 4, HANDSHAKING);
        let mut turns = vec![(&entrants.floor, &plain), (&entrants.shorthop, &load)];
        let mut probe = load.clone();
        probe.duration /= 10;
        for peer in [&entrants.nginx].into_iter().chain(&entrants.caddy) {
            if self.is_agreed(&probe.run(bench, peer)?) {
                turns.push((peer, &load));
            } else {
                eprintln!(
                    "{}: {} is too old, and is left out (see --tls-peers)",
                    self.title, peer.name
                );
            }
        }

        let (signing, mut public_key) =
            ((!self.resumes).then_some(&entrants.certificate), Vec::new());
        let all = interleave_with(bench, bench.rounds(20), &turns, || {
            cryptography::cpu_seconds(bench, group, signing).map(|seconds| public_key.push(seconds))
        })?;
        all[1..].iter().try_for_each(|series| self.check(bench, series))?;
        let floor = costs(&all[0]).into_iter().zip(&public_key).map(|(plain, keys)| plain + keys);
        self.publish(&floor.collect::<Vec<_>>(), &all[1..], report);
        report.keep(&format!("{}: public-key seconds", self.title), &public_key)?;
        report.keep(self.title, &all)
    }

    fn is_agreed(&self, outcome: &Outcome) -> bool {
        outcome.key_exchanges.keys().map(String::as_str).eq(self.key_exchange.1.name().as_str())
    }

    /// Fails unless the server made the handshakes that were meant to be measured.
    fn check(&self, bench: &Bench, Series { server, rounds }: &Series) -> Result<()> {
        for Round { outcome, .. } in rounds {
            ensure!(self.is_agreed(outcome), "{server} agreed on {:?}", outcome.key_exchanges);
            let resumed_share = outcome.handshakes.resumed as f64 / outcome.redirects.count as f64;
            let is_enough = !self.resumes || bench.smoke || resumed_share > 0.95;
            ensure!(is_enough, "{server} resumed too few sessions");
        }
        Ok(())
    }

    /// `servers` starts with Shorthop.
    fn publish(&self, floor: &[f64], servers: &[Series], report: &mut Report) {
        let ours = costs(&servers[0]);
        let row = |name: &str, costs: &[f64]| -> Vec<Cell> {
            let micros = costs.iter().map(|seconds| seconds * 1e6);
            let least = micros.clone().fold(f64::INFINITY, f64::min);
            let most = micros.clone().fold(0.0, f64::max);
            row![name, median(micros), least, most, ratio(costs, &ours), ratio(floor, costs)]
        };
        let mut rows = vec![row("The floor", floor)];
        rows.extend(servers.iter().map(|series| row(series.server, &costs(series))));
        let columns =
            "Server | CPU µs | Best round | Worst round | × Shorthop's CPU | Of the floor";
        report.table(self.title, columns, rows);

        let (times_nginx, of_floor) = self.goals;
        if let Some(nginx) = servers.iter().find(|series| series.server == "nginx") {
            let figure = format!("{}: × nginx", self.title);
            report.goal(&figure, ratio(&costs(nginx), &ours), Goal::AtLeast(times_nginx));
        }
        if let Some(goal) = of_floor {
            let figure = format!("{}: of the floor", self.title);
            report.goal(&figure, ratio(floor, &ours), Goal::AtLeast(goal));
        }
    }
}

/// The CPU seconds of one visit, in each round.
pub(super) fn costs(series: &Series) -> Vec<f64> {
    series.rounds.iter().map(|round| round.per_cpu_second().recip()).collect()
}

/// The median of the ratios of rounds that ran side by side.
pub(super) fn ratio(above: &[f64], below: &[f64]) -> f64 {
    median(above.iter().zip(below).map(|(above, below)| above / below))
}

fn kept_alive(bench: &Bench, entrants: &Entrants, report: &mut Report) -> Result<()> {
    let load = Load::new(entrants.links, bench.seconds(2), KEPT_ALIVE);
    let turns = [(&entrants.shorthop, &load), (&entrants.nginx, &load)];
    let both = interleave(bench, bench.rounds(5), turns)?;
    let ([ours, theirs], per_cpu) = (&both, Round::per_cpu_second);
    let times_nginx = ours.ratio(theirs, per_cpu);
    report.table(
        "Redirects per CPU second on 256 kept-alive connections",
        "Shorthop | nginx | × nginx",
        vec![row![ours.median(per_cpu), theirs.median(per_cpu), times_nginx]],
    );
    report.goal("Kept-alive HTTPS: × nginx", times_nginx, Goal::AtLeast(1.0));
    report.keep("kept alive", &both)
}
