//! Everything behind the workers: started in order, reloaded, and stopped in reverse when dropped.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use url::Url;

use super::addresses::Addresses;
use super::running::{ADMIN_KEY_FILE, Running};
use super::settings::{LogFormat, Settings};
use super::{Usage, analytics, gauges, https};
use crate::access::{self, Blocklist, TrustedProxies};
use crate::api::{self, App};
use crate::clicks::Clicks;
use crate::cluster::{Cluster, Reporter};
use crate::link::{Host, Schemes};
use crate::server::access_log::{AccessLog, Format, Logged};
use crate::server::acme::Acme;
use crate::server::certificates::Certificates;
use crate::server::listeners::Kind;
use crate::server::{Listener, WorkerPlan};
use crate::store::disk::Folder;
use crate::store::{self, Store};

/// What to undo, last first. A start that fails halfway closes its files as cleanly as a stop does.
#[derive(Default)]
struct Stops(Vec<Box<dyn FnOnce()>>);

impl Stops {
    /// Hands `part` on, and will `stop` it later.
    fn add<T: Clone + 'static>(&mut self, part: T, stop: impl FnOnce(&T) + 'static) -> T {
        let ours = part.clone();
        self.0.push(Box::new(move || stop(&ours)));
        part
    }
}

impl Drop for Stops {
    fn drop(&mut self) {
        self.0.drain(..).rev().for_each(|stop| stop());
    }
}

/// Where the store comes from.
pub enum Opening {
    Alone(Arc<Folder>, store::Options),
    Joined(Store, Arc<Cluster>),
}

pub struct Parts<'a> {
    pub app: Arc<App>,
    settings: &'a Settings,
    certificates: Option<Arc<Certificates>>,
    acme: Option<Acme>,
    access_log: Option<AccessLog>,
    _stops: Stops,
}

impl<'a> Parts<'a> {
    pub fn start(
        settings: &'a Settings,
        opening: Opening,
        base_url: Url,
        addresses: &Addresses,
        certificates: Option<Arc<Certificates>>,
    ) -> anyhow::Result<Self> {
        let mut stops = Stops::default();
        let data = stops.add(settings.data.clone(), |data: &PathBuf| Running::withdraw(data));
        let (store, cluster) = match opening {
            Opening::Alone(folder, options) => (Store::open_on(folder, options)?, None),
            Opening::Joined(store, cluster) => (store, Some(cluster)),
        };
        let store = stops.add(store, Store::close);
        ensure_admin_key(&store, &data.join(ADMIN_KEY_FILE));
        let clicks = stops.add(Clicks::open(&store)?, Clicks::close);
        if cluster.is_some() {
            // The node has caught up already, on deletes too.
            crate::analytics::remove_swept_marker(&data);
        }
        let analytics = analytics::start(&settings.analytics, &data, &store)?;
        let analytics = analytics.map(|analytics| stops.add(analytics, |it| it.stop()));
        if let Some(cluster) = &cluster {
            stops.add(Reporter::start(cluster, clicks.clone(), analytics.clone())?, Reporter::stop);
        }
        gauges::of_store(&store);
        gauges::of_process(&data);

        let acme = https::start_acme(&settings.tls, &data, certificates.as_ref(), &store)?;
        let routes = acme.iter().cloned().map(https::challenge_route).collect();
        let api = api_settings(settings, base_url, addresses)?;
        let app = App::start(api, store, clicks, analytics, cluster, routes)?;
        let app = stops.add(app, |app| app.stop());
        Ok(Self { app, settings, certificates, acme, access_log: None, _stops: stops })
    }

    /// A worker for each core and its listeners.
    pub fn plan_workers(
        &mut self,
        cores: Vec<Option<usize>>,
        listeners: Vec<Vec<Listener>>,
    ) -> anyhow::Result<Vec<WorkerPlan<impl FnOnce() -> Logged<api::Front> + Send + use<>>>> {
        let mut recorders = Vec::new();
        if let Some(path) = &self.settings.logs.access_log {
            let json = self.settings.logs.log_format == LogFormat::Json;
            let format = if json { Format::Json } else { Format::Text };
            let started = AccessLog::start(path, format, cores.len());
            let started = started.with_context(|| format!("cannot open {}", path.display()))?;
            (self.access_log, recorders) = (Some(started.0), started.1);
        }
        let plan = |(core, listeners)| {
            let (app, recorder) = (self.app.clone(), recorders.pop());
            let proxies = app.settings.trusted_proxies.clone();
            let service = move || Logged::new(app.service(), recorder, proxies);
            WorkerPlan { core, listeners, service }
        };
        Ok(cores.into_iter().zip(listeners).map(plan).collect())
    }

    /// Reads the files that can change under a running server. A broken one changes nothing.
    pub fn reload(&self) {
        if let Some(path) = &self.settings.guards.blocklist {
            match Blocklist::read(path) {
                Ok(blocklist) => self.app.set_blocklist(blocklist),
                Err(error) => tracing::error!(%error, "keeping the old blocklist"),
            }
        }
        if let Some(Err(error)) = self.certificates.as_deref().map(Certificates::reload) {
            tracing::error!(%error, "keeping the old certificates");
        }
        self.acme.iter().for_each(Acme::retry_now);
        self.access_log.iter().for_each(AccessLog::reopen);
        tracing::info!("reloaded");
    }
}

impl Drop for Parts<'_> {
    fn drop(&mut self) {
        self.access_log.take().into_iter().for_each(AccessLog::stop);
    }
}

pub fn store_options(settings: &Settings, base_url: &Url) -> Result<store::Options, Usage> {
    let host = Host::parse(base_url.host_str().unwrap_or_default())
        .map_err(|error| Usage(format!("invalid value for --base-url: {error}")))?;
    let purge_expired_after = settings.purge_expired_after;
    Ok(store::Options { purge_expired_after, ..store::Options::new(host) })
}

/// A full disk must not keep redirects from being served, so failing to make a key only warns.
fn ensure_admin_key(store: &Store, path: &Path) {
    if let Err(error) = access::ensure_admin_key(store, path, crate::sys::clock::unix_now()) {
        tracing::warn!(%error, "cannot make an admin key");
    }
}

fn api_settings(
    settings: &Settings,
    base_url: Url,
    addresses: &Addresses,
) -> anyhow::Result<api::Settings> {
    let guards = &settings.guards;
    Ok(api::Settings {
        base_url,
        ports: addresses.0.iter().map(|(_, address)| address.port()).collect(),
        anonymous_rate: guards.anonymous.then_some(guards.anonymous_rate),
        redirect_rate: guards.redirect_rate,
        miss_rate: guards.miss_rate,
        trusted_proxies: TrustedProxies::new(guards.trusted_proxy.clone()),
        schemes: Schemes::with(&guards.allow_scheme)?,
        admin_listener: addresses.first(Kind::Admin).is_some(),
        tls: addresses.first(Kind::Tls).is_some(),
    })
}
