//! The scenarios, one to a file.

mod analytics;
mod cluster;
mod cold;
mod creates;
mod databases;
mod idle;
mod import;
mod latency;
mod neighbours;
mod redirects;
mod restart;
mod rules;
mod scale;
mod sharing;
mod stats;
mod takedown;
mod tls;
mod variants;
mod versions;

use anyhow::Result;

use crate::bench::Bench;
use crate::report::Report;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Scenario {
    /// Redirects per CPU second beside the floor, nginx and HAProxy; memory and start
    Redirects,
    /// Links with rules or a query beside plain ones, and 1,000 patterns beside nginx's regex map
    Rules,
    /// Synced creates from 1 and 64 clients, and redirect latency beside creates
    Creates,
    /// Memory of idle connections, and redirect latency beside them
    Idle,
    /// Analytics on, beside nginx with an access log
    Analytics,
    /// Stats queries after 10 and 100 million clicks
    Stats,
    /// Latency at half of peak load: quiet, and during creates, growth and compaction
    Latency,
    /// CPU, memory, rebuild and search at 1 and 10 million links
    Scale,
    /// The same at 100 million links; needs 20 GB of memory and of disk
    Huge,
    /// Restarts at 1, 10 and 100 million links, clean and after a kill; needs as much as `huge`
    Restart,
    /// Links that are only on the disk, and a log four times the memory allowed; needs fio and a cgroup
    Cold,
    /// Two cores counting clicks on one link
    Sharing,
    /// A first HTTPS visit, a resumed one and kept-alive ones, beside nginx, Caddy and the floor
    Tls,
    /// A first visit over HTTP/2 and HTTP/3, beside nginx and Caddy, and its round trips
    Versions,
    /// Importing 1 and 10 million rows
    Import,
    /// Blocking the 50,000 links to one host among a million, beside creating them
    Takedown,
    /// A cluster: redirects, the hop between shards, the delay of edits, creates; needs PostgreSQL
    Cluster,
    /// Creates in three databases beside one, with a delay in each commit; a move; shards' memory; needs PostgreSQL
    Databases,
    /// An ordinary owner's latency beside a hostile key and address; needs PostgreSQL
    Neighbours,
    /// Redirects on the bare ring beside monoio
    Drivers,
    /// Redirects beside another build of Shorthop, which --baseline names
    Baseline,
}

impl Scenario {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn run(self, bench: &Bench, report: &mut Report) -> Result<()> {
        let run = match self {
            Self::Redirects => redirects::run,
            Self::Rules => rules::run,
            Self::Creates => creates::run,
            Self::Idle => idle::run,
            Self::Analytics => analytics::run,
            Self::Stats => stats::run,
            Self::Latency => latency::run,
            Self::Scale => scale::run,
            Self::Huge => scale::run_huge,
            Self::Restart => restart::run,
            Self::Cold => cold::run,
            Self::Sharing => sharing::run,
            Self::Tls => tls::run,
            Self::Versions => versions::run,
            Self::Import => import::run,
            Self::Takedown => takedown::run,
            Self::Cluster => cluster::run,
            Self::Databases => databases::run,
            Self::Neighbours => neighbours::run,
            Self::Drivers => variants::run_drivers,
            Self::Baseline => variants::run_baseline,
        };
        run(bench, report)
    }
}
