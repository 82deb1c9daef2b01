//! One bulk change blocks and bans all links to a host, while another owner goes on creating links.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shorthop::limits::BATCH_MAX_LINKS;

use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::report::Goal::AtMost;
use crate::report::{Report, row};
use crate::rounds::{median, timings};
use crate::subject::{Setup, Shorthop};

const BAD_HOST: &str = "phish.example";
const PAUSE_BETWEEN_CREATES: Duration = Duration::from_millis(5);

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (others, bad) = (Links::new(bench.size(950_000)), bench.size(50_000));
    let rows =
        (0..bad).map(|it| json!({"url": format!("https://www.{BAD_HOST}/login/{it}?step=1")}));
    let batches: Vec<String> = Vec::from_iter(rows)
        .chunks(BATCH_MAX_LINKS)
        .map(|it| json!({"links": it}).to_string())
        .collect();
    let rounds = timings(bench.rounds(9), || {
        let shorthop = Setup { cores: Cores::Both, ..Setup::default() }.start(bench, others)?;
        let create =
            || batches.iter().try_for_each(|it| shorthop.post("/api/v1/batch", it).map(drop));
        let bulk = |dry_run: bool, counted: &str| {
            let set = json!({"blocked": true, "ban_target": true});
            let change =
                json!({"filter": {"target_host": BAD_HOST}, "set": set, "dry_run": dry_run});
            let result: Value = shorthop.post("/api/v1/bulk", &change.to_string())?.parse()?;
            ensure!(result[counted] == bad, "not every link was taken down: {result}");
            Ok(())
        };
        let (created, wait_for_creates) = beside_a_writer(&shorthop, create)?;
        let (counted, _) = beside_a_writer(&shorthop, || bulk(true, "would_change"))?;
        let (blocked, wait_for_blocks) = beside_a_writer(&shorthop, || bulk(false, "changed"))?;
        Ok([created, wait_for_creates, counted, blocked, wait_for_blocks])
    })?;
    let figure = |index: usize| median(rounds.iter().map(|round| round[index])) * 1e3;
    let rows = vec![
        row!["Creating them in batches", figure(0), figure(1)],
        row!["Counting them", figure(2), ""],
        row!["Blocking and banning them", figure(3), figure(4)],
    ];
    let title = format!("{bad} links to one host, among {}", others.count + bad);
    report.table(&title, "What | Time, ms | Another owner's slowest create, ms", rows);
    let ratio = median(rounds.iter().map(|round| round[3] / round[0]));
    report.goal("A takedown, in times the creation of its links", ratio, AtMost(2.0));
    Ok(())
}

/// Returns the seconds that `work` takes, and those of the slowest single create meanwhile.
fn beside_a_writer(
    shorthop: &Shorthop,
    work: impl FnOnce() -> Result<()> + Send,
) -> Result<(f64, f64)> {
    let made: Value =
        shorthop.post("/api/v1/keys", r#"{"owner": "other", "role": "writer"}"#)?.parse()?;
    let key = made["key"].as_str().unwrap_or_default();
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| seconds(work));
        let mut slowest = 0.0_f64;
        while !worker.is_finished() {
            let link = r#"{"url": "https://example.com/"}"#;
            slowest =
                slowest.max(seconds(|| shorthop.post_as(key, "/api/v1/links", link).map(drop))?);
            std::thread::sleep(PAUSE_BETWEEN_CREATES);
        }
        Ok((worker.join().expect("the work does not panic")?, slowest))
    })
}

fn seconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}
