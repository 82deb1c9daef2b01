//! Stats queries after many clicks. The clicks go straight into the analytics pipeline, dated over
//! the last 30 days; the queries go over HTTP to a server started on the result.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use shorthop::analytics::{Analytics, AnalyticsConfig, Click, LinkLookup};
use shorthop::sys::clock::unix_now;

use crate::bench::{Bench, HOST};
use crate::data::{Links, copy_folder, files};
use crate::fill::{add_links, open_store};
use crate::report::{Cell, Goal, MIB, Report, row};
use crate::rounds::{median, median_of, timings};
use crate::sample;
use crate::subject::Setup;
use crate::visitors::{AGENTS, referrers};
use crate::zipf::Zipf;

const ALL: &str = "/api/v1/stats";
const TAGGED: &str = "/api/v1/stats?tag=campaign";
const SEARCH: &str = "/api/v1/links?q=no-link-has-this";
const DAY_SECS: u64 = 24 * 60 * 60;
/// With the day for which a fed folder is kept, this fills the default span of a query.
const FED_SECS: u64 = 29 * DAY_SECS;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let rows = [1_000_000, 10_000_000, 100_000_000]
        .map(|clicks| measure(bench, report, bench.size(clicks)));
    let columns = "Clicks | Rollups, MiB | The top link, ms | The 1,000th, ms | All links and the top ones, ms \
        | A tag that all have, ms | A search through all, ms";
    report.table(
        "Stats of 30 days, Zipf clicks on a million links",
        columns,
        rows.into_iter().collect::<Result<_>>()?,
    );
    Ok(())
}

fn measure(bench: &Bench, report: &mut Report, clicks: u64) -> Result<Vec<Cell>> {
    let links = Links::million(bench);
    let zipf = Zipf::new(links.count, 1.0);
    let fed =
        links.kept(bench, &format!("tagged-{clicks}-day-{}", unix_now() / DAY_SECS), |folder| {
            let store = open_store(folder)?;
            add_links(0..links.count, links.target_bytes, &["campaign"], |it| store.commit(it))?;
            store.close()?;
            drop(store);
            feed(folder, &zipf, clicks)
        })?;
    let scratch = bench.scratch()?;
    copy_folder(&fed, scratch.path())?;
    let sizes = files(&fed.join("analytics"))?.into_iter().map(|file| Ok(file.metadata()?.len()));
    let bytes: u64 = sizes.sum::<Result<_>>()?;

    let shorthop = Setup { analytics: true, ..Setup::default() }.start_in(bench, scratch.path())?;
    let read = |path| anyhow::Ok(serde_json::from_str::<serde_json::Value>(&shorthop.get(path)?)?);
    let (all, tagged) = (read(ALL)?, read(TAGGED)?);
    ensure!(all["clicks"] == clicks, "the stats hold {} clicks of {clicks}", all["clicks"]);
    ensure!(
        ["series", "top_links", "browsers"].iter().all(|it| all[it] == tagged[it]),
        "the tag's stats differ"
    );
    let pairs = timings(bench.rounds(11), || {
        Ok([shorthop.seconds_to_get(TAGGED)?, shorthop.seconds_to_get(SEARCH)?])
    })?;
    let [tag, search] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side] * 1000.0)));
    let ratio = median(pairs.iter().map(|[tag, search]| tag / search));
    report.goal(
        &format!("A tag's stats, × a search, with {clicks} clicks"),
        ratio,
        Goal::AtMost(2.0),
    );
    let millis = |path: &str| median_of(21, || Ok(shorthop.seconds_to_get(path)? * 1000.0));
    let of_rank = |rank| {
        millis(&format!("/api/v1/links/{}/stats", sample::code(zipf.link_of(rank)).escape_ascii()))
    };
    Ok(row![clicks, bytes as f64 / MIB, of_rank(0)?, of_rank(999)?, millis(ALL)?, tag, search])
}

fn feed(folder: &Path, zipf: &Zipf, clicks: u64) -> Result<()> {
    let (ids, referrers) = (link_ids(folder)?, referrers());
    let analytics = Analytics::start(AnalyticsConfig::new(folder), Arc::new(OneOwner))?;
    let (mut producer, mut rng, first) =
        (analytics.producer(), fastrand::Rng::with_seed(1), unix_now() - FED_SECS);
    for number in 0..clicks {
        let click = Click {
            link: ids[zipf.pick(&mut rng) as usize],
            time: first + number * FED_SECS / clicks,
            user_agent: rng.choice(AGENTS).context("no agents")?.as_bytes(),
            referer: rng.choice(&referrers).context("no referrers")?.as_bytes(),
            ..Click::default()
        };
        while !producer.try_record(&click) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    drop(producer);
    analytics.wait_until_idle();
    analytics.stop();
    Ok(())
}

/// By sample number.
fn link_ids(folder: &Path) -> Result<Vec<u64>> {
    let (store, mut ids) = (open_store(folder)?, Vec::new());
    store.scan(None, |link| {
        ids.push(link.id());
        ControlFlow::Continue(())
    });
    store.close()?;
    ids.reverse();
    Ok(ids)
}

struct OneOwner;

impl LinkLookup for OneOwner {
    fn owners(&self, links: &[u64], each: &mut dyn FnMut(Option<&str>)) {
        links.iter().for_each(|_| each(Some("admin")));
    }

    fn domain(&self, _: u32) -> Option<String> {
        Some(HOST.into())
    }
}
