//! Everything behind the workers: started in order, reloaded, and stopped in reverse when dropped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use url::Url;

use super::addresses::ListenAddresses;
use super::server_info::{ADMIN_KEY_FILE, ServerInfo};
use super::settings::{LogFormat, Settings};
use super::{Front, UsageError, analytics, gauges, https};
use crate::access::{Blocklist, Rate, TrustedProxies};
use crate::api::{self, Router, RouterSettings};
use crate::clicks::Clicks;
use crate::cluster::{Cluster, Reporter};
use crate::link::{Host, Product, Products, Schemes};
use crate::server::access_log::{AccessLog, Format};
use crate::server::acme::Acme;
use crate::server::certificates::Certificates;
use crate::server::listeners::Kind;
use crate::server::{WorkerPlan, WorkerSockets};
use crate::service::{Shortener, ShortenerSettings, audit};
use crate::store::disk::Folder;
use crate::store::{self, Store};
use crate::sys::metrics::{self, Gauge};
use crate::visit::{Proxies, VisitContext, VisitSettings};

/// The stop functions of the components that have started. Dropping it calls them, last first, so a
/// start that fails halfway closes its files as cleanly as a stop does.
#[derive(Default)]
struct Cleanup(Vec<Box<dyn FnOnce() -> anyhow::Result<()>>>);

impl Cleanup {
    /// Returns `part`, and remembers to `stop` it.
    fn add<T: Clone + 'static>(&mut self, part: T, stop: impl FnOnce(&T) + 'static) -> T {
        self.add_fallible(part, |part| {
            stop(part);
            Ok(())
        })
    }

    fn add_fallible<T: Clone + 'static>(
        &mut self,
        part: T,
        stop: impl FnOnce(&T) -> anyhow::Result<()> + 'static,
    ) -> T {
        let ours = part.clone();
        self.0.push(Box::new(move || stop(&ours)));
        part
    }

    /// Stops every part, and fails with all of their errors.
    fn run(&mut self) -> anyhow::Result<()> {
        let errors = self.0.drain(..).rev().filter_map(|stop| stop().err());
        let errors: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
        anyhow::ensure!(errors.is_empty(), errors.join("; "));
        Ok(())
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        if let Err(error) = self.run() {
            tracing::error!(%error, "the stop was not clean");
        }
    }
}

/// Where the store comes from.
pub enum StoreSource {
    Folder(Arc<Folder>, store::StoreOptions),
    Cluster(Store, Arc<Cluster>),
}

pub struct Components<'a> {
    pub shortener: Arc<Shortener>,
    visits: Arc<VisitContext>,
    router: Arc<Router>,
    settings: &'a Settings,
    certificates: Option<Arc<Certificates>>,
    acme: Option<Acme>,
    access_log: Option<AccessLog>,
    reload_failed: Gauge,
    cleanup: Cleanup,
}

impl<'a> Components<'a> {
    pub fn start(
        settings: &'a Settings,
        store_source: StoreSource,
        base_url: Url,
        addresses: &ListenAddresses,
        certificates: Option<Arc<Certificates>>,
    ) -> anyhow::Result<Self> {
        let (mut cleanup, guards) = (Cleanup::default(), &settings.guards);
        let sign_on = settings.oidc.sign_on()?;
        let products = Products::from_iter(guards.compat.iter().copied());
        let data =
            cleanup.add(settings.data.clone(), |data: &PathBuf| ServerInfo::remove_from(data));
        let (store, cluster) = match store_source {
            StoreSource::Folder(folder, options) => (Store::open_on(folder, options)?, None),
            StoreSource::Cluster(store, cluster) => (store, Some(cluster)),
        };
        let store = cleanup.add_fallible(store, close_store);
        let clicks = cleanup.add_fallible(Clicks::open(&store)?, |clicks| {
            clicks.close().context("cannot write the clicks file, so the latest clicks are lost")
        });
        if cluster.is_some() {
            // The node has caught up already, on deletes too.
            crate::analytics::remove_swept_marker(&data);
        }
        let countries = settings.analytics.countries()?;
        let analytics = analytics::start(&settings.analytics, &data, &store, &countries)?;
        let analytics = analytics.map(|analytics| cleanup.add(analytics, |it| it.stop()));
        if let Some(cluster) = &cluster {
            cleanup
                .add(Reporter::start(cluster, clicks.clone(), analytics.clone())?, Reporter::stop);
        }
        gauges::register_store(&store);
        gauges::register_process(&data);

        let acme =
            https::start(&settings.tls, &data, certificates.as_ref(), &store, cluster.as_ref())?;
        let proxies = Proxies {
            trusted: TrustedProxies::new(guards.trusted_proxy.clone()),
            proxy_protocol: guards.proxy_protocol,
            cluster,
        };
        let [visit_rate, miss_rate] = [guards.redirect_rate, guards.miss_rate]
            .map(|rate| Some(Rate::per_second(rate?.into())));
        let shortener_settings = ShortenerSettings {
            base_url,
            ports: addresses.0.iter().map(|(_, address)| address.port()).collect(),
            anonymous_rate: guards.anonymous.then_some(guards.anonymous_rate),
            miss_rate,
            abuse_pages: guards.abuse_pages || guards.anonymous,
            sign_on,
            schemes: Schemes::with(&guards.allow_scheme)?,
            countries,
            products,
            subscribers: vec![Box::new(audit::log)],
        };
        let shortener = Shortener::start(
            shortener_settings,
            store,
            clicks,
            analytics,
            proxies.cluster.clone(),
        )?;
        let shortener = cleanup.add(shortener, |shortener| shortener.pool.stop());
        products.iter().try_for_each(|product| check_nothing_hidden(&shortener, product))?;
        shortener.cluster.iter().for_each(|cluster| cluster.products.own.store(products));
        // A full disk must not keep redirects from being served, so this only warns.
        if let Err(error) = shortener.ensure_admin_key(&data.join(ADMIN_KEY_FILE)) {
            tracing::warn!(%error, "cannot make an admin key");
        }
        let admin_listener = addresses.first(Kind::Admin).is_some();
        let visits = VisitSettings { visit_rate, admin_listener, proxies: proxies.clone() };
        let router = RouterSettings {
            anonymous: guards.anonymous,
            admin_listener,
            tls: addresses.first(Kind::Tls).is_some(),
            session_policy: shortener.settings.sign_on.as_ref().map(|it| it.policy.clone()),
            cors_origins: guards
                .cors_origin
                .iter()
                .map(|it| it.origin().ascii_serialization())
                .collect(),
            proxies,
        };
        let mut routes = api::routes();
        routes.extend(products.iter().flat_map(api::routes_of_product));
        routes.extend(acme.clone().map(https::challenge_route));
        Ok(Self {
            visits: VisitContext::new(shortener.clone(), visits),
            router: Router::new(shortener.clone(), router, routes),
            shortener,
            settings,
            certificates,
            acme,
            access_log: None,
            reload_failed: metrics::gauge(
                "reload_failed",
                "1 if the latest reload could not use a file.",
                &[],
            ),
            cleanup,
        })
    }

    /// Returns the plan of a worker for each core, with its sockets.
    pub fn plan_workers(
        &mut self,
        cores: Vec<Option<usize>>,
        sockets: Vec<WorkerSockets>,
    ) -> anyhow::Result<Vec<WorkerPlan<impl FnOnce() -> Front + Send + use<>>>> {
        let mut recorders = Vec::new();
        if let Some(path) = &self.settings.logs.access_log {
            let json = self.settings.logs.log_format == LogFormat::Json;
            let format = if json { Format::Json } else { Format::Text };
            let started = AccessLog::start(path, format, self.visits.proxies(), cores.len());
            let started = started.with_context(|| format!("cannot open {}", path.display()))?;
            (self.access_log, recorders) = (Some(started.0), started.1);
        }
        let plan = |(core, sockets)| {
            let (store, visits, router) =
                (self.shortener.store.clone(), self.visits.clone(), self.router.clone());
            let service = move || Front::new(&store, visits, router);
            WorkerPlan { core, sockets, access_log: recorders.pop(), service }
        };
        Ok(cores.into_iter().zip(sockets).map(plan).collect())
    }

    /// Closes a store that is slow to close, so that visitors can be served meanwhile. A cluster's
    /// node would serve them stale links, and has other nodes to stand in for it.
    pub fn close_store_if_large(&self) -> anyhow::Result<()> {
        let Shortener { store, cluster, .. } = &*self.shortener;
        if !store.is_large() || cluster.is_some() {
            return Ok(());
        }
        let closed = close_store(store);
        store.release_memory();
        closed
    }

    /// Stops all the parts. Fails if one of them could not save what it held.
    pub fn stop(mut self) -> anyhow::Result<()> {
        let mut cleanup = std::mem::take(&mut self.cleanup);
        drop(self);
        cleanup.run()
    }

    /// Reads again the files that may change while the server runs. An invalid one changes nothing.
    pub fn reload(&self) {
        let mut succeeded = true;
        if let Some(path) = &self.settings.guards.blocklist {
            let read = Blocklist::read(path).map(|list| self.shortener.blocklist.replace(list));
            succeeded &= read
                .inspect_err(|error| tracing::error!(%error, "keeping the old blocklist"))
                .is_ok();
        }
        if let Some(Err(error)) = self.certificates.as_deref().map(Certificates::reload) {
            tracing::error!(%error, "keeping the old certificates");
            succeeded = false;
        }
        if let Some(Err(error)) =
            self.shortener.analytics.as_ref().map(|it| it.reopen_events_file())
        {
            tracing::error!(%error, "keeping the old file of events");
            succeeded = false;
        }
        self.acme.iter().for_each(Acme::retry_now);
        self.access_log.iter().for_each(AccessLog::reopen);
        self.reload_failed.set((!succeeded).into());
        if succeeded {
            tracing::info!("reloaded");
        } else {
            tracing::error!("the reload failed: mend the file named above, and reload again");
        }
    }
}

impl Drop for Components<'_> {
    fn drop(&mut self) {
        self.access_log.take().into_iter().for_each(AccessLog::stop);
    }
}

fn check_nothing_hidden(shortener: &Shortener, product: Product) -> anyhow::Result<()> {
    let hidden = shortener.hidden_link(product).map_err(|error| anyhow::anyhow!(error.detail))?;
    let Some(short_url) = hidden else { return Ok(()) };
    let name = product.name();
    Err(UsageError(format!(
        "--compat {name} would hide the link {short_url}: delete it, or start without that flag"
    ))
    .into())
}

fn close_store(store: &Store) -> anyhow::Result<()> {
    store.close().context("the log was not sealed, though no acknowledged change is lost")
}

pub fn store_options(
    settings: &Settings,
    base_url: &Url,
) -> Result<store::StoreOptions, UsageError> {
    let host = Host::parse(base_url.host_str().unwrap_or_default())
        .map_err(|error| UsageError(format!("invalid value for --base-url: {error}")))?;
    Ok(store::StoreOptions {
        purge_expired_after: settings.purge_expired_after,
        history: settings.history,
        history_bytes: settings.history_size,
        cache_bytes: settings.cache_size,
        rebuild: settings.rebuild,
        may_use_io_uring: settings.io != crate::server::Io::Epoll,
        ..store::StoreOptions::new(host)
    })
}
