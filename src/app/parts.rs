//! Everything behind the workers: started in order, reloaded, and stopped in reverse when dropped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use url::Url;

use super::addresses::Addresses;
use super::front::Front;
use super::running::{ADMIN_KEY_FILE, Running};
use super::settings::{LogFormat, Settings};
use super::{Usage, analytics, gauges, https};
use crate::access::{Blocklist, Rate, TrustedProxies};
use crate::api::{self, Router, RouterSettings};
use crate::clicks::Clicks;
use crate::cluster::{Cluster, Reporter};
use crate::link::{Host, Schemes};
use crate::server::access_log::{AccessLog, Format};
use crate::server::acme::Acme;
use crate::server::certificates::Certificates;
use crate::server::listeners::Kind;
use crate::server::{Listener, WorkerPlan};
use crate::service::{Shortener, ShortenerSettings, audit};
use crate::store::disk::Folder;
use crate::store::{self, Store};
use crate::visit::{Proxies, VisitContext, VisitSettings};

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
    pub shortener: Arc<Shortener>,
    visits: Arc<VisitContext>,
    router: Arc<Router>,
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
        let (mut stops, guards) = (Stops::default(), &settings.guards);
        let data = stops.add(settings.data.clone(), |data: &PathBuf| Running::withdraw(data));
        let (store, cluster) = match opening {
            Opening::Alone(folder, options) => (Store::open_on(folder, options)?, None),
            Opening::Joined(store, cluster) => (store, Some(cluster)),
        };
        let store = stops.add(store, Store::close);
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
        let proxies =
            Proxies { trusted: TrustedProxies::new(guards.trusted_proxy.clone()), cluster };
        let shortener_settings = ShortenerSettings {
            base_url,
            ports: addresses.0.iter().map(|(_, address)| address.port()).collect(),
            anonymous_rate: guards.anonymous.then_some(guards.anonymous_rate),
            schemes: Schemes::with(&guards.allow_scheme)?,
            subscribers: vec![Box::new(audit::log)],
        };
        let shortener = Shortener::start(
            shortener_settings,
            store,
            clicks,
            analytics,
            proxies.cluster.clone(),
        )?;
        let shortener = stops.add(shortener, |shortener| shortener.pool.stop());
        // A full disk must not keep redirects from being served, so this only warns.
        if let Err(error) = shortener.ensure_admin_key(&data.join(ADMIN_KEY_FILE)) {
            tracing::warn!(%error, "cannot make an admin key");
        }
        let [visit_rate, miss_rate] = [guards.redirect_rate, guards.miss_rate]
            .map(|rate| Some(Rate::per_second(rate?.into())));
        let visits = VisitSettings { visit_rate, miss_rate, proxies: proxies.clone() };
        let router = RouterSettings {
            anonymous: guards.anonymous,
            admin_listener: addresses.first(Kind::Admin).is_some(),
            tls: addresses.first(Kind::Tls).is_some(),
            proxies,
        };
        let mut routes = api::routes();
        routes.extend(acme.clone().map(https::challenge_route));
        Ok(Self {
            visits: VisitContext::new(shortener.clone(), visits),
            router: Router::new(shortener.clone(), router, routes),
            shortener,
            settings,
            certificates,
            acme,
            access_log: None,
            _stops: stops,
        })
    }

    /// A worker for each core and its listeners.
    pub fn plan_workers(
        &mut self,
        cores: Vec<Option<usize>>,
        listeners: Vec<Vec<Listener>>,
    ) -> anyhow::Result<Vec<WorkerPlan<impl FnOnce() -> Front + Send + use<>>>> {
        let mut recorders = Vec::new();
        if let Some(path) = &self.settings.logs.access_log {
            let json = self.settings.logs.log_format == LogFormat::Json;
            let format = if json { Format::Json } else { Format::Text };
            let proxies = TrustedProxies::new(self.settings.guards.trusted_proxy.clone());
            let started = AccessLog::start(path, format, &proxies, cores.len());
            let started = started.with_context(|| format!("cannot open {}", path.display()))?;
            (self.access_log, recorders) = (Some(started.0), started.1);
        }
        let plan = |(core, listeners)| {
            let (store, visits, router) =
                (self.shortener.store.clone(), self.visits.clone(), self.router.clone());
            let service = move || Front::new(&store, visits, router);
            WorkerPlan { core, listeners, access_log: recorders.pop(), service }
        };
        Ok(cores.into_iter().zip(listeners).map(plan).collect())
    }

    /// Reads the files that can change under a running server. A broken one changes nothing.
    pub fn reload(&self) {
        if let Some(path) = &self.settings.guards.blocklist {
            match Blocklist::read(path) {
                Ok(blocklist) => self.shortener.blocklist.replace(blocklist),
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
