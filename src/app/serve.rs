//! `shorthop serve`: starts the parts in order, waits for signals, and stops them in reverse.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use crossbeam::channel::Receiver;

use super::addresses::ListenAddresses;
use super::components::{self, Components, StoreSource};
use super::server_info::{ADMIN_KEY_FILE, ServerInfo};
use super::settings::Settings;
use super::{UsageError, banner, https, logging, machine, setting_sources};
use crate::access::Blocklist;
use crate::server::listeners::{self, Inherited, Kind};
use crate::server::signals::{self, Signal};
use crate::server::{Workers, quic_secret, systemd};
use crate::store::disk::Folder;
use crate::sys::machine::raise_descriptor_limit;

/// How long open requests may take to finish at a stop. During a restart, new connections wait as long.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub fn run(settings: Settings) -> anyhow::Result<()> {
    logging::start(&settings.logs);
    let inherited = Inherited::take()?;
    let signals = signals::catch().context("cannot catch signals")?;
    warn_of_unknown_variables();
    raise_descriptor_limit();

    // Mistakes in the settings are found before the data folder is touched.
    let wanted = ListenAddresses::new(&settings, &inherited)?;
    let options =
        components::store_options(&settings, &wanted.base_url(settings.base_url.as_ref())?)?;
    let cluster = settings.cluster.settings()?;
    if settings.analytics.needs_trusted_proxy() && settings.guards.trusted_proxy.is_empty() {
        return Err(UsageError("--country-header needs --trusted-proxy".into()).into());
    }
    if settings.guards.proxy_protocol && settings.guards.trusted_proxy.is_empty() {
        return Err(UsageError("--proxy-protocol needs --trusted-proxy".into()).into());
    }
    let blocklist = settings.guards.blocklist.as_deref().map(Blocklist::read).transpose()?;
    let certificates = https::certificates(&settings.tls, wanted.first(Kind::Tls).is_some())?;
    let tls = certificates.as_ref().map(|it| it.server_config(settings.tls.http2)).transpose()?;

    let folder = Arc::new(Folder::create_and_lock(&settings.data)?);
    ServerInfo::remove_from(&settings.data);
    // A node joins before it listens, so that a load balancer passes it over while it catches up.
    let store_source = match &cluster {
        None => StoreSource::Folder(folder, options),
        Some(cluster) => {
            let wait_for_stop = |timeout| signals.recv_timeout(timeout) == Ok(Signal::Stop);
            let joined = crate::cluster::join(cluster, folder, options, &wait_for_stop)?;
            let Some((store, cluster)) = joined else { return Ok(()) };
            StoreSource::Cluster(store, cluster)
        }
    };
    let cores = machine::worker_cores(settings.workers);
    let quic = certificates.as_ref().filter(|_| settings.tls.http3);
    let quic = quic.map(|it| it.quic_config(&quic_secret(&settings.data))).transpose()?;
    let listeners =
        listeners::open(&wanted.0, inherited, cores.len(), (tls.as_ref(), quic.as_ref()))?;
    let bound = ListenAddresses(listeners.addresses);
    let base_url = bound.base_url(settings.base_url.as_ref())?;
    let info = bound.describe(&base_url);

    let mut components =
        Components::start(&settings, store_source, base_url, &bound, certificates)?;
    components.shortener.blocklist.replace(blocklist.unwrap_or_default());
    let plans = components.plan_workers(cores, listeners.by_worker)?;
    let (count, links) = (plans.len(), components.shortener.store.status().links);
    // The sockets queue connections already, so whoever reads these two can connect at once.
    if let Err(error) = info.write_to(&settings.data) {
        tracing::warn!(%error, "cannot write server.json, so commands will need --server");
    }
    banner::print(&info, links, &settings.data.join(ADMIN_KEY_FILE), settings.logs.log_format);
    let workers = Workers::start(settings.io, plans).context("cannot start the workers")?;

    let addresses = bound.to_string();
    tracing::info!(links, workers = count, io = %workers.driver(), addresses, "ready");
    // The allocator would keep what the rebuild has freed.
    mimalloc::collect(true);
    supervise(&signals, &workers, &components, &format!("Serving {}", info.base_url));

    tracing::info!("stopping");
    systemd::stopping();
    let closed = components.close_store_if_large();
    workers.drain(DRAIN_TIMEOUT);
    components.stop().and(closed)?;
    tracing::info!("stopped");
    Ok(())
}

/// Notifies systemd's watchdog and handles reload signals, until a signal says to stop.
fn supervise(signals: &Receiver<Signal>, workers: &Workers, components: &Components, status: &str) {
    systemd::ready(status);
    let watchdog = systemd::watchdog_period();
    let mut watch = workers.watch();
    loop {
        match signals.recv_timeout(watchdog.unwrap_or(Duration::MAX)).ok() {
            Some(Signal::Stop) => return,
            Some(Signal::Reload) => {
                systemd::reloading();
                components.reload();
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
    for variable in setting_sources::unknown_variables(&serve, &std::env::vars_os().collect()) {
        tracing::warn!(variable, "ignoring an unknown variable");
    }
}
