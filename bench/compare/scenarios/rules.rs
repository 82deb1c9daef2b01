//! What rules, queries and patterns cost.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::redirects::TRAFFIC;
use crate::bench::{Bench, Cores};
use crate::data::Links;
use crate::load::Load;
use crate::peers::Nginx;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Report, row};
use crate::rounds::{Round, interleave};
use crate::subject::{Setup, Shorthop};

const PATTERNS: usize = 1000;
const PATHS_PER_PATTERN: usize = 100;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let folder = bench.scratch()?;
    let (map, paths) = write_patterns(folder.path())?;
    compare_patterns(bench, report, &map, &paths)?;
    compare_links(bench, report, &map)
}

fn compare_patterns(bench: &Bench, report: &mut Report, map: &Path, paths: &Path) -> Result<()> {
    let probe = b"GET /archive/s0/0/a.html HTTP/1.1\r\nHost: localhost\r\n\r\n";
    let (shorthop, nginx) =
        (serve(bench, &[map])?, Nginx::default().start_with(bench, map, probe)?);
    let (mut rows, rate) = (Vec::new(), Round::per_cpu_second);
    for traffic in &TRAFFIC[..2] {
        let load = visiting(bench, paths, traffic.flags);
        let entrants = [(&shorthop.server, &load), (&nginx, &load)];
        let [ours, theirs] = interleave(bench, bench.rounds(10), entrants)?;
        let times = ours.ratio(&theirs, rate);
        rows.push(row![traffic.name, ours.median(rate), theirs.median(rate), times]);
        report.goal(&format!("{}: patterns, × nginx", traffic.name), times, AtLeast(5.0));
    }
    let title = "Redirects per CPU second with 1,000 patterns";
    report.table(title, "Traffic | Shorthop | nginx | × nginx", rows);
    Ok(())
}

fn compare_links(bench: &Bench, report: &mut Report, patterns: &Path) -> Result<()> {
    let links = Links::new(bench.size(500_000));
    let plain = links.file(bench, "plain.jsonl", "", |out, code, url| {
        writeln!(out, "{}", json!({"code": code, "url": url}))
    })?;
    // None of them holds for the load tester, so each visit tries all three.
    let ruled = links.file(bench, "ruled.jsonl", "", |out, code, url| {
        let rules = json!([
            {"if": {"device": ["ios"]}, "url": format!("https://apps.example/ios/{code}")},
            {"if": {"country": ["NO", "SE"]}, "url": format!("https://example.com/nordic/{code}")},
            {"if": {"language": ["de"]}, "url": format!("https://example.com/de/{code}")},
        ]);
        writeln!(out, "{}", json!({"code": code, "url": url, "rules": rules}))
    })?;
    let queried = links.file(bench, "queried.jsonl", "", |out, code, url| {
        let code = format!("index.php?id={code}");
        writeln!(out, "{}", json!({"code": code, "url": url, "match_query": true}))
    })?;
    let codes = links.file(bench, "codes", "", |out, code, url| writeln!(out, "{code} {url}"))?;
    let queries = links
        .file(bench, "queries", "", |out, code, url| writeln!(out, "index.php?id={code} {url}"))?;
    let cases = [
        ("A plain link", serve(bench, &[&plain])?, &codes),
        ("A plain link beside 1,000 patterns", serve(bench, &[&plain, patterns])?, &codes),
        ("A link with three rules", serve(bench, &[&ruled])?, &codes),
        ("A query link; all share one path", serve(bench, &[&queried])?, &queries),
    ];
    for traffic in &TRAFFIC[..2] {
        let loads = cases.each_ref().map(|(_, _, paths)| visiting(bench, paths, traffic.flags));
        let entrants = [0, 1, 2, 3].map(|index| (&cases[index].1.server, &loads[index]));
        let all = interleave(bench, bench.rounds(20), entrants)?;
        let rate = Round::per_cpu_second;
        let cost = |index: usize| all[0].ratio(&all[index], rate);
        let row = |index: usize| row![cases[index].0, all[index].median(rate), cost(index)];
        let columns = "Link | Per CPU second | Cost, × a plain link's";
        report.table(traffic.name, columns, (0..all.len()).map(row).collect());
        report.goal(&format!("{}: cost of three rules", traffic.name), cost(2), AtMost(1.3));
    }
    Ok(())
}

/// Writes nginx's map of regular expressions, and paths that meet each of them equally often.
fn write_patterns(folder: &Path) -> Result<(PathBuf, PathBuf)> {
    let (mut map, mut paths) = (String::new(), String::new());
    for section in 0..PATTERNS {
        let (old, new) = (format!("archive/s{section}"), format!("https://example.com/t{section}"));
        writeln!(map, r#""~^/{old}/(\d+)/([a-z-]+)\.html$" "{new}/$2/$1";"#)?;
        for page in 0..PATHS_PER_PATTERN {
            writeln!(paths, "{old}/{page}/a-page-title.html {new}/a-page-title/{page}")?;
        }
    }
    let files = (folder.join("patterns.map"), folder.join("paths"));
    fs::write(&files.0, map)?;
    fs::write(&files.1, paths)?;
    Ok(files)
}

/// Starts an empty server, and imports `files`.
fn serve(bench: &Bench, files: &[&Path]) -> Result<Shorthop> {
    let args = ["--country-header=CF-IPCountry", "--trusted-proxy=127.0.0.1"].map(String::from);
    let setup = Setup { args: args.into(), ..Setup::default() };
    let shorthop = setup.start(bench, Links::new(0))?;
    for file in files {
        let file = file.to_str().context("the work folder's name is not UTF-8")?;
        shorthop.client(bench, Cores::Client, &["import", file])?;
    }
    Ok(shorthop)
}

fn visiting(bench: &Bench, paths: &Path, flags: &str) -> Load {
    let mut load = Load::new(Links::new(0), bench.seconds(1), flags);
    load.paths = Some(paths.into());
    load
}
