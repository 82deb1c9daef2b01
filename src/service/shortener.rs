//! The state that all operations share, and the steps that several of them take.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

use super::pool::{Lane, Pool, slice_is_over};
use super::{Action, Caller, Cancellation, Cancelled, Error, Event, Origin, Subject, Subscriber};
use crate::access::oidc::{Provider, RoleRule};
use crate::access::{BucketKey, Buckets, Principal, Rate, SharedBlocklist, Wait};
use crate::analytics::Analytics;
use crate::clicks::Clicks;
use crate::cluster::Cluster;
use crate::link::{Code, DomainId, Link, Products, Schemes, Target, TargetPolicy};
use crate::store::{
    Catalog, Change, Committed, DryRun, Outcome, Store, Transaction, unless_damaged,
};
use crate::sys::clock::{Time, unix_now};
use crate::sys::task;
use crate::visitor::Countries;
use crate::wire::LinkView;

pub struct ShortenerSettings {
    pub base_url: Url,
    /// The ports that the server listens on, to tell its own URLs from another server's.
    pub ports: Vec<u16>,
    /// Links a minute for each address without a key; `None` if a key is needed.
    pub anonymous_rate: Option<u32>,
    /// Misses for each address.
    pub miss_rate: Option<Rate>,
    /// Whether visitors may preview and report links.
    pub abuse_pages: bool,
    pub sign_on: Option<SignOnSettings>,
    pub schemes: Schemes,
    pub countries: Countries,
    /// The other products whose APIs this node serves.
    pub products: Products,
    pub subscribers: Vec<Subscriber>,
}

pub struct SignOnSettings {
    pub provider: Provider,
    pub roles: Vec<RoleRule>,
    pub session_life: Duration,
    /// All the settings that decide who gets which role, as text. Sessions end when it changes.
    pub policy: String,
}

impl ShortenerSettings {
    /// Returns the defaults.
    pub fn new(base_url: Url) -> Self {
        let (ports, schemes, countries, products, subscribers) = Default::default();
        let (anonymous_rate, miss_rate, abuse_pages, sign_on) = Default::default();
        Self {
            products,
            base_url,
            ports,
            anonymous_rate,
            miss_rate,
            abuse_pages,
            sign_on,
            schemes,
            countries,
            subscribers,
        }
    }
}

pub struct Shortener {
    pub store: Store,
    pub clicks: Clicks,
    /// `None` with `--analytics off`.
    pub analytics: Option<Analytics>,
    /// `None` without `--cluster`.
    pub cluster: Option<Arc<Cluster>>,
    pub settings: ShortenerSettings,
    pub blocklist: SharedBlocklist,
    pub pool: Arc<Pool>,
    /// Separate tables, so that a flood of addresses evicts no key's bucket.
    key_quotas: Buckets,
    anonymous_quotas: Buckets,
    misses: Buckets,
    /// For previews, reports and sign-ons.
    page_quotas: Buckets,
    /// Held from a loop check to its commit, so that two changes cannot each add half of a loop.
    pub(super) loop_lock: Mutex<VecDeque<Target>>,
}

impl Shortener {
    /// Starts the pool. Stop it after the workers have stopped, and before the store is closed.
    pub fn start(
        mut settings: ShortenerSettings,
        store: Store,
        clicks: Clicks,
        analytics: Option<Analytics>,
        cluster: Option<Arc<Cluster>>,
    ) -> io::Result<Arc<Self>> {
        settings.ports.extend(settings.base_url.port());
        Ok(Arc::new(Self {
            store,
            clicks,
            analytics,
            cluster,
            settings,
            blocklist: SharedBlocklist::default(),
            pool: Arc::new(Pool::start()?),
            key_quotas: Buckets::default(),
            anonymous_quotas: Buckets::default(),
            misses: Buckets::default(),
            page_quotas: Buckets::default(),
            loop_lock: Mutex::default(),
        }))
    }

    /// Returns a link's short URL. Every domain has the base URL's scheme and port.
    pub fn short_url(&self, catalog: &Catalog, domain: DomainId, code: &Code) -> String {
        let base = &self.settings.base_url;
        let (scheme, host, path) = (base.scheme(), catalog.host_name(domain), code.url_path());
        match base.port() {
            Some(port) => format!("{scheme}://{host}:{port}/{path}"),
            None => format!("{scheme}://{host}/{path}"),
        }
    }

    /// Returns a link as callers are shown it. In a cluster this may wait for the database.
    pub fn show(&self, catalog: &Catalog, link: Link) -> LinkView {
        self.show_with_clicks(catalog, self.clicks.total(&link), link)
    }

    pub fn show_with_clicks(&self, catalog: &Catalog, clicks: u64, link: Link) -> LinkView {
        let blocklist = self.blocklist.load();
        let on_blocklist = link.spec.targets().any(|target| blocklist.blocks(target));
        LinkView {
            short_url: self.short_url(catalog, link.domain, &link.code),
            domain: catalog.host_name(link.domain).into(),
            has_password: link.spec.password_hash.is_some(),
            on_blocklist,
            match_query: link.code.has_query(),
            clicks,
            code: link.code.to_string(),
            fields: link.spec.into(),
        }
    }

    /// Returns what cancels a call: its caller's hanging up, the revocation of its key, or a stop.
    /// With `needs_current_keys`, so does a node's ceasing to follow its cluster.
    pub fn cancellation(
        self: &Arc<Self>,
        principal: &Principal,
        needs_current_keys: bool,
        has_hung_up: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Cancellation {
        let (this, still_works) = (Arc::clone(self), principal.still_works());
        Cancellation::new(move || {
            if has_hung_up() {
                Err(Cancelled::HungUp)
            } else if !still_works(this.store.view().catalog(), unix_now()) {
                Err(Cancelled::Revoked)
            } else if needs_current_keys && this.check_keys_are_current().is_err() {
                Err(Cancelled::NotFollowing)
            } else if this.pool.is_stopping() {
                Err(Cancelled::Stopping)
            } else {
                Ok(())
            }
        })
    }

    /// Moves the calling task to a thread of `lane`. Fails if the caller has too much of that lane's
    /// queue, or if the call is cancelled by its turn.
    pub async fn enter(&self, lane: Lane, caller: &Caller) -> Result<(), Error> {
        if lane.is_current() {
            return Ok(());
        }
        self.pool.enter(lane, caller.tenant(), caller.held_bytes).await?;
        caller.check_wanted()
    }

    /// Ends a step of long work: lets other callers use the thread if they wait for it, and fails if
    /// the call is cancelled. It costs one reading of the clock, except once in a time slice.
    pub(super) async fn give_way(&self, caller: &Caller) -> Result<(), Error> {
        if self.must_pause(caller) { self.pause(caller).await } else { Ok(()) }
    }

    /// The first half of [`Self::give_way`], for a callback that cannot wait.
    pub(super) fn must_pause(&self, caller: &Caller) -> bool {
        slice_is_over()
            && (caller.check_wanted().is_err() || self.pool.others_wait(caller.tenant()))
    }

    /// The second half of [`Self::give_way`].
    pub(super) async fn pause(&self, caller: &Caller) -> Result<(), Error> {
        self.pool.requeue(caller.tenant(), caller.held_bytes).await?;
        caller.check_wanted()
    }

    /// Fails on a cluster's node that does not follow the journal, and so may not know of a revocation.
    pub fn check_keys_are_current(&self) -> Result<(), Error> {
        self.cluster.as_deref().map_or(Ok(()), Cluster::check_keys).map_err(|cause| {
            let cause = Error::from(cause).detail;
            Error::unavailable(format_args!("this node takes no keys for now: {cause}"))
        })
    }

    /// In a cluster, takes the calling task off the quick lane. Call it before looking up or showing
    /// a stored link, as both may wait for the database.
    pub async fn enter_for_lookup(&self, caller: &Caller) -> Result<(), Error> {
        if self.cluster.is_some() { self.enter(Lane::Database, caller).await } else { Ok(()) }
    }

    /// In a cluster, waits until this node has every change that has been acknowledged so far, or
    /// until that takes too long. The task goes on in a thread that others wait for, so whatever
    /// follows must be quick.
    pub async fn catch_up(&self, address: IpAddr, held_bytes: usize) {
        if let Some(cluster) = self.cluster.clone() {
            let client = BucketKey::address(address);
            let enqueue = move |task: task::Suspended<_>| {
                cluster.after_catch_up(client, held_bytes, || task.resume(()));
            };
            task::suspend(enqueue).await;
        }
    }

    /// Commits without holding a thread meanwhile, so that any number of callers share one sync.
    /// The task goes on in [`Lane::Read`], as the writer must not wait for a log line.
    pub(super) async fn commit(
        &self,
        caller: &Caller,
        transaction: Transaction,
    ) -> Result<Committed, Error> {
        let (store, pool) = (self.store.clone(), Arc::clone(&self.pool));
        let (by, tenant) = (caller.submitter(caller.held_bytes), caller.tenant());
        let submit = move |task: task::Suspended<_>| {
            let resume = move |result| pool.resume_after_commit(tenant, || task.resume(result));
            store.submit(by, transaction, resume);
        };
        Ok(task::suspend(submit).await?)
    }

    /// Commits, and blocks until that is done. The lane's threads bound the memory of such waits.
    pub(super) fn commit_blocking(
        &self,
        caller: &Caller,
        transaction: Transaction,
    ) -> Result<Committed, Error> {
        Ok(self.store.commit_for(caller.submitter(0), transaction)?)
    }

    /// Decides a transaction in the caller's own share of this lane, and stores nothing.
    pub(super) async fn dry_run(
        &self,
        caller: &Caller,
        transaction: Transaction,
    ) -> Result<Committed, Error> {
        // Only the writer can ask the database for the links that a shard lacks.
        if self.as_shard().is_some() {
            return self.commit_blocking(caller, Transaction { dry_run: true, ..transaction });
        }
        let mut dry_run = DryRun::new(transaction.changes, transaction.now);
        loop {
            match unless_damaged(|| dry_run.step(&self.store))? {
                Some(outcomes) => return Ok(Committed::Decided(outcomes)),
                None => self.give_way(caller).await?,
            }
        }
    }

    /// Commits one change, and blocks until that is done.
    pub(super) fn commit_one(&self, caller: &Caller, change: Change) -> Result<Outcome, Error> {
        self.commit_blocking(caller, caller.transaction(vec![change])).map(only_outcome)
    }

    pub(super) fn emit(&self, caller: &Caller, action: Action, subject: Subject<'_>) {
        self.emit_all(Origin::Call(caller), &[Event { action, subject, fields: &[] }]);
    }

    pub(super) fn emit_all(&self, origin: Origin<'_>, events: &[Event<'_>]) {
        let view = self.store.view();
        self.settings.subscribers.iter().for_each(|notify| notify(origin, events, view.catalog()));
    }

    /// Applies `draw`, which is [`Buckets::take`] or [`Buckets::peek`], to the caller's allowance of
    /// new links.
    pub(super) fn quota(
        &self,
        caller: &Caller,
        draw: fn(&Buckets, BucketKey, Rate, Time) -> Result<(), Wait>,
    ) -> Result<(), Error> {
        let (buckets, client, rate) = match caller.principal.key() {
            Some(key) => (&self.key_quotas, BucketKey::id(key.id.0.into()), key.rate),
            None => (
                &self.anonymous_quotas,
                BucketKey::address(caller.address),
                self.settings.anonymous_rate,
            ),
        };
        let Some(rate) = rate else { return Ok(()) };
        draw(buckets, client, Rate::per_minute(rate.into()), caller.time).map_err(|wait| {
            Error::rate_limited(format_args!("the rate of {rate} links a minute is used up"), wait)
        })
    }

    /// Takes one from an address's allowance of `what`.
    pub(super) fn page_quota(
        &self,
        caller: &Caller,
        what: &str,
        per_minute: u64,
    ) -> Result<(), Error> {
        let client = BucketKey::address(caller.address).at_link(xxh3_64(what.as_bytes()));
        let taken = self.page_quotas.take(client, Rate::per_minute(per_minute), caller.time);
        taken.map_err(|wait| {
            Error::rate_limited(format_args!("too many {what} came from your address"), wait)
        })
    }

    /// Fails if a visitor has used up its misses.
    pub fn check_misses(&self, client: BucketKey, now: Time) -> Result<(), Wait> {
        self.settings.miss_rate.map_or(Ok(()), |rate| self.misses.peek(client, rate, now))
    }

    pub fn count_miss(&self, client: BucketKey, now: Time) {
        self.settings.miss_rate.inspect(|rate| _ = self.misses.take(client, *rate, now));
    }
}

/// Returns the outcome of a transaction that has one change and no idempotency key.
pub(super) fn only_outcome(committed: Committed) -> Outcome {
    match committed {
        Committed::Decided(mut outcomes) => outcomes.pop().expect("each change has an outcome"),
        Committed::Replayed(_) => unreachable!("only a retry is replayed"),
    }
}

impl TargetPolicy for Shortener {
    fn target(&self, url: &str) -> Result<Target, String> {
        let target =
            Target::parse(url, &self.settings.schemes).map_err(|cause| cause.to_string())?;
        if self.blocklist.load().blocks(target.as_bytes()) {
            return Err("is on this server's blocklist".into());
        }
        Ok(target)
    }

    fn knows_countries(&self) -> bool {
        self.settings.countries.are_known()
    }
}
