//! API keys and domains, with their patterns and files, all held in memory.
//!
//! Each change makes a new catalog for the next view. The maps are persistent, so the new one shares
//! nearly all of the old one, and a change costs about the same at any size.

use std::sync::Arc;

use imbl::shared_ptr::DefaultSharedPtr;
use imbl::{GenericHashMap, OrdMap};
use rustc_hash::FxBuildHasher;

use super::key::Key;
use super::site::{DomainFile, DomainFiles, DomainPatterns};
use crate::link::{DomainId, Host, KeyId, Target};
use crate::pattern::PatternSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub id: DomainId,
    pub version: u64,
    pub host: Host,
    pub settings: DomainSettings,
    /// A deleted domain keeps its number, so its used aliases stay reserved if it is added again.
    pub deleted: bool,
    /// Encoded fields from a newer version, which every rewrite carries over.
    pub unknown_fields: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DomainSettings {
    pub root_url: Option<Target>,
    pub not_found_url: Option<Target>,
    pub other_hosts: Vec<Host>,
    /// It also serves the subdomains of these, at any depth, that no domain has by name.
    pub wildcard_hosts: Vec<Host>,
    /// For how long anyone may cache its permanent redirects.
    pub cache_seconds: Option<u32>,
}

impl DomainSettings {
    /// Returns the names, as the API has them, of the fields that differ from `old`.
    pub fn changed_fields(&self, old: &Self) -> Vec<&'static str> {
        let Self { root_url, not_found_url, other_hosts, wildcard_hosts, cache_seconds } = self;
        let fields = [
            ("root_url", *root_url != old.root_url),
            ("not_found_url", *not_found_url != old.not_found_url),
            (
                "other_hosts",
                (other_hosts, wildcard_hosts) != (&old.other_hosts, &old.wildcard_hosts),
            ),
            ("cache_seconds", *cache_seconds != old.cache_seconds),
        ];
        fields.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}

impl Domain {
    pub fn new(id: DomainId, host: Host) -> Self {
        let settings = DomainSettings::default();
        Self { id, version: 1, host, settings, deleted: false, unknown_fields: Vec::new() }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Host> {
        std::iter::once(&self.host).chain(&self.settings.other_hosts)
    }
}

/// Only admins add to it, so a fast, unkeyed hash is safe.
type ByHost = GenericHashMap<Arc<[u8]>, DomainId, FxBuildHasher, DefaultSharedPtr>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    keys: OrdMap<KeyId, Arc<Key>>,
    domains: OrdMap<DomainId, Arc<Domain>>,
    by_host: ByHost,
    by_wildcard_host: ByHost,
    patterns: OrdMap<DomainId, DomainPatterns>,
    files: OrdMap<DomainId, Arc<DomainFiles>>,
    /// The last names of the deleted domains.
    deleted: OrdMap<Host, DomainId>,
    pub(super) default_domain: DomainId,
}

impl Catalog {
    /// Returns the key with this ID, even a revoked one: see [`Key::revoked_at`].
    pub fn key(&self, id: KeyId) -> Option<&Key> {
        self.keys.get(&id).map(Arc::as_ref)
    }

    /// Returns all keys by rising ID, including revoked ones.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Key> {
        self.keys.values().map(Arc::as_ref)
    }

    /// Returns the ID after the highest that any key has had.
    pub fn next_key_id(&self) -> KeyId {
        KeyId(self.keys.get_max().map_or(1, |(id, _)| id.0 + 1))
    }

    pub fn domain(&self, id: DomainId) -> Option<&Domain> {
        self.domains.get(&id).map(Arc::as_ref).filter(|domain| !domain.deleted)
    }

    /// Returns a domain's name, or "" if it has been deleted.
    pub fn host_name(&self, id: DomainId) -> &str {
        self.domain(id).map_or("", |domain| domain.host.as_str())
    }

    pub fn domains(&self) -> impl Iterator<Item = &Domain> {
        self.domains_with_deleted().filter(|domain| !domain.deleted)
    }

    /// Returns the domain that has this name, and not merely this host among its others.
    pub fn domain_named(&self, name: &Host) -> Option<&Domain> {
        self.domain(self.domain_of(name.as_str().as_bytes())?).filter(|domain| domain.host == *name)
    }

    /// Returns the domain with this name or other host. `host` must be normalised, like a [`Host`].
    #[inline]
    pub fn domain_of(&self, host: &[u8]) -> Option<DomainId> {
        self.by_host.get(host).copied()
    }

    /// As [`Self::domain_of`], or else the domain with the longest wildcard that covers the host.
    #[inline]
    pub fn domain_serving(&self, host: &[u8]) -> Option<DomainId> {
        self.domain_of(host).or_else(|| {
            let dots =
                memchr::memchr_iter(b'.', host).filter(|_| !self.by_wildcard_host.is_empty());
            dots.map(|dot| &host[dot + 1..]).find_map(|parent| self.domain_with_wildcard(parent))
        })
    }

    /// Returns the domain that has `*.` and this host among its others.
    pub fn domain_with_wildcard(&self, host: &[u8]) -> Option<DomainId> {
        self.by_wildcard_host.get(host).copied()
    }

    /// Returns a domain's patterns, if it has any.
    pub fn patterns(&self, domain: DomainId) -> Option<&PatternSet> {
        self.patterns.get(&domain).map(|it| &*it.set).filter(|set| !set.patterns().is_empty())
    }

    pub fn patterns_version(&self, domain: DomainId) -> u64 {
        self.patterns.get(&domain).map_or(0, |patterns| patterns.version)
    }

    pub fn all_patterns(&self) -> impl Iterator<Item = &DomainPatterns> {
        self.patterns.values()
    }

    pub fn file(&self, domain: DomainId, path: &str) -> Option<&DomainFile> {
        self.files.get(&domain)?.by_path.get(path)
    }

    pub fn files(&self, domain: DomainId) -> impl Iterator<Item = (&String, &DomainFile)> {
        self.files.get(&domain).into_iter().flat_map(|files| &files.by_path)
    }

    pub(super) fn all_files(&self) -> impl Iterator<Item = &DomainFiles> {
        self.files.values().map(Arc::as_ref)
    }

    #[inline]
    pub fn default_domain(&self) -> DomainId {
        self.default_domain
    }

    /// Whether any host leads elsewhere than to the default domain.
    #[inline]
    pub fn has_many_domains(&self) -> bool {
        self.domains.len() > 1
    }

    pub(super) fn domains_with_deleted(&self) -> impl DoubleEndedIterator<Item = &Domain> {
        self.domains.values().map(Arc::as_ref)
    }

    pub(super) fn deleted_domain(&self, name: &Host) -> Option<&Domain> {
        self.domains.get(self.deleted.get(name)?).map(Arc::as_ref)
    }

    pub(super) fn put_key(&mut self, key: Key) {
        self.keys.insert(key.id, Arc::new(key));
    }

    pub(super) fn put_patterns(&mut self, patterns: DomainPatterns) {
        self.patterns.insert(patterns.domain, patterns);
    }

    pub(super) fn put_files(&mut self, files: DomainFiles) {
        self.files.insert(files.domain, Arc::new(files));
    }

    pub(super) fn put_domain(&mut self, domain: Domain) {
        let old = self.domains.get(&domain.id).map(Arc::as_ref);
        let new = Some(&domain).filter(|domain| !domain.deleted);
        replace_hosts(
            &mut self.by_host,
            domain.id,
            [old, new].map(|it| it.into_iter().flat_map(Domain::hosts)),
        );
        let wildcards =
            [old, new].map(|it| it.into_iter().flat_map(|it| &it.settings.wildcard_hosts));
        replace_hosts(&mut self.by_wildcard_host, domain.id, wildcards);
        if let Some(old) = old.filter(|old| old.deleted) {
            self.deleted.remove(&old.host);
        }
        if domain.deleted {
            self.deleted.insert(domain.host.clone(), domain.id);
        }
        self.domains.insert(domain.id, Arc::new(domain));
    }
}

fn replace_hosts<'a>(
    map: &mut ByHost,
    id: DomainId,
    [old, new]: [impl Iterator<Item = &'a Host>; 2],
) {
    for host in old.map(|host| host.as_str().as_bytes()) {
        if map.get(host) == Some(&id) {
            map.remove(host);
        }
    }
    map.extend(new.map(|host| (Arc::<[u8]>::from(host.as_str().as_bytes()), id)));
}
