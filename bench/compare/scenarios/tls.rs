//! HTTPS with the same certificate: TLS 1.3, X25519, ECDSA P-256, and session tickets.

use anyhow::{Result, ensure};

use crate::bench::Bench;
use crate::data::Links;
use crate::load::{KEPT_ALIVE, Load};
use crate::peers::{Certificate, Nginx};
use crate::report::{Goal, Report, row};
use crate::rounds::{Round, Series, interleave};
use crate::subject::Setup;

/// Few connections, so that their first handshakes, which are always full, count for little.
const HANDSHAKING: &str = "--connections=32 --reconnect";

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (links, certificate) = (Links::million(bench), Certificate::new(bench)?);
    let certificate = Some(&certificate);
    let shorthop = Setup { certificate, ..Setup::default() }.start(bench, links)?;
    let nginx = Nginx { certificate, ..Nginx::default() }.start(bench, links)?;
    let load = |flags| Load::new(links, bench.seconds(2), flags);
    let mut rows = Vec::new();
    for (name, load, resumes) in [
        ("A full handshake per request", load(HANDSHAKING).with("--handshake=full"), false),
        ("A resumed handshake per request", load(HANDSHAKING).with("--handshake=resumed"), true),
        ("256 kept-alive connections", load(KEPT_ALIVE), false),
    ] {
        let both =
            interleave(bench, bench.rounds(5), [(&shorthop.server, &load), (&nginx, &load)])?;
        for series in both.iter().filter(|_| resumes && !bench.smoke) {
            ensure!(resumed_share(series) > 0.95, "{} resumed too few sessions", series.server);
        }
        let ([ours, theirs], per_cpu) = (&both, Round::per_cpu_second);
        rows.push(row![
            name,
            ours.median(per_cpu),
            theirs.median(per_cpu),
            ours.ratio(theirs, per_cpu)
        ]);
        report.goal(
            &format!("TLS, × nginx: {name}"),
            ours.ratio(theirs, per_cpu),
            Goal::AtLeast(1.0),
        );
        report.keep(name, &both)?;
    }
    report.table("HTTPS redirects per CPU second", "Traffic | Shorthop | nginx | × nginx", rows);
    Ok(())
}

fn resumed_share(series: &Series) -> f64 {
    series.median(|Round { outcome, .. }| {
        outcome.handshakes.resumed as f64
            / (outcome.handshakes.resumed + outcome.handshakes.full) as f64
    })
}
