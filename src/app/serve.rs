//! `shorthop serve`: starts the parts in order, waits for signals, and stops them in reverse.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Args;

use super::addresses::Addresses;
use super::parts::{self, Opening, Parts};
use super::running::{ADMIN_KEY_FILE, Running};
use super::settings::Settings;
use super::{Usage, banner, https, layers, logging, machine};
use crate::access::Blocklist;
use crate::server::listeners::{Inherited, Kind, Listeners};
use crate::server::signals::{Signal, Signals};
use crate::server::{Workers, systemd};
use crate::store::disk::Folder;

/// How long open requests get at a stop. New connections wait as long during a restart.
const DRAIN_PATIENCE: Duration = Duration::from_secs(10);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    logging::start(&settings.logs);
    let inherited = Inherited::take()?;
    let signals = Signals::catch().context("cannot catch signals")?;
    warn_of_unknown_variables();
    machine::raise_descriptor_limit();

    // Mistakes in the settings are found before the data folder is touched.
    let wanted = Addresses::new(&settings, &inherited)?;
    let options = parts::store_options(&settings, &wanted.base_url(settings.base_url.as_ref())?)?;
    let cluster = settings.cluster.settings()?;
    if settings.analytics.needs_trusted_proxy() && settings.guards.trusted_proxy.is_empty() {
        return Err(Usage("--country-header needs --trusted-proxy".into()).into());
    }
    let blocklist = settings.guards.blocklist.as_deref().map(Blocklist::read).transpose()?;
    let certificates = https::certificates(&settings.tls, wanted.first(Kind::Tls).is_some())?;
    let tls = certificates.as_ref().map(|certificates| certificates.server_config()).transpose()?;

    let folder = Arc::new(Folder::create_and_lock(&settings.data)?);
    Running::withdraw(&settings.data);
    // A node joins before it listens, so that a load balancer passes it over while it catches up.
    let opening = match &cluster {
        None => Opening::Alone(folder, options),
        Some(cluster) => {
            let told_to_stop = |patience| matches!(signals.wait(patience), Some(Signal::Stop));
            let joined = crate::cluster::join(cluster, folder, options, &told_to_stop)?;
            let Some((store, cluster)) = joined else { return Ok(()) };
            Opening::Joined(store, cluster)
        }
    };
    let cores = machine::worker_cores(settings.workers);
    let listeners = Listeners::open(&wanted.0, inherited, cores.len())?;
    let bound = Addresses(listeners.addresses());
    let base_url = bound.base_url(settings.base_url.as_ref())?;
    let running = bound.describe(&base_url);

    let mut parts = Parts::start(&settings, opening, base_url, &bound, certificates)?;
    parts.shortener.blocklist.replace(blocklist.unwrap_or_default());
    let plans = parts.plan_workers(cores, listeners.into_per_worker(tls.as_ref()))?;
    let (count, links) = (plans.len(), parts.shortener.store.status().links);
    // The sockets queue connections already, so whoever reads these two can connect at once.
    if let Err(error) = running.publish(&settings.data) {
        tracing::warn!(%error, "cannot write server.json, so commands will need --server");
    }
    banner::print(&running, links, &settings.data.join(ADMIN_KEY_FILE), settings.logs.log_format);
    let workers = Workers::start(settings.io, plans).context("cannot start the workers")?;

    let addresses = bound.to_string();
    tracing::info!(links, workers = count, io = %workers.driver(), addresses, "ready");
    // The allocator would keep what the rebuild has freed.
    mimalloc::collect(true);
    supervise(&signals, &workers, &parts, &format!("Serving {}", running.base_url));

    tracing::info!("stopping");
    systemd::stopping();
    workers.drain(DRAIN_PATIENCE);
    drop(parts);
    tracing::info!("stopped");
    Ok(())
}

/// Feeds the watchdog and reloads, until it is time to stop.
fn supervise(signals: &Signals, workers: &Workers, parts: &Parts, status: &str) {
    systemd::ready(status);
    let watchdog = systemd::watchdog_period();
    let mut watch = workers.watch();
    loop {
        match signals.wait(watchdog.unwrap_or(Duration::MAX)) {
            Some(Signal::Stop) => return,
            Some(Signal::Reload) => {
                systemd::reloading();
                parts.reload();
                systemd::ready(status);
            }
            None => {}
        }
        if watchdog.is_some() && watch.all_progressed() {
            systemd::alive();
        }
    }
}

fn warn_of_unknown_variables() {
    let serve = Settings::augment_args(clap::Command::new("serve"));
    for variable in layers::unknown_variables(&serve, &std::env::vars_os().collect()) {
        tracing::warn!(variable, "ignoring an unknown variable");
    }
}
