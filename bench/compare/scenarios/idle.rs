//! Ten thousand connections that made one request each, and now only wait.

use anyhow::{Result, ensure};

use super::latency::{LATENCY_COLUMNS, latency_row};
use crate::bench::Bench;
use crate::data::Links;
use crate::load::Load;
use crate::peers::visit;
use crate::process::ask;
use crate::report::{Goal, Report};
use crate::rounds::interleave;
use crate::subject::Setup;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (links, count) = (Links::million(bench), bench.size(10_000));
    let (empty, crowded) =
        (Setup::default().start(bench, links)?, Setup::default().start(bench, links)?);
    let (empty, crowded, request) = (&empty.server, &crowded.server, visit());

    let before = crowded.memory()?.private_bytes;
    let idle = (0..count).map(|_| ask(crowded.address, &request)).collect::<Result<Vec<_>>>()?;
    let each = (crowded.memory()?.private_bytes - before) / count as f64;

    let load = Load::at_rate(links, bench.seconds(2), 10_000.0);
    // Five rounds end well within the server's limit on idleness.
    let [empty, crowded] =
        interleave(bench, bench.rounds(5).min(5), [(empty, &load), (crowded, &load)])?;
    for connection in &idle {
        connection.set_nonblocking(true)?;
        let waiting =
            connection.peek(&mut [0]).is_err_and(|e| e.kind() == std::io::ErrorKind::WouldBlock);
        ensure!(waiting, "an idle connection was closed during the measurement");
    }
    let rows = vec![
        latency_row("Alone", &empty),
        latency_row(&format!("Beside {count} idle connections"), &crowded),
    ];
    report.table("10,000 redirects a second", LATENCY_COLUMNS, rows);
    report.goal("User-space bytes for an idle connection", each, Goal::AtMost(8192.0));
    report.keep("rounds", &[empty, crowded])
}
