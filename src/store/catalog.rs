//! API keys and domains. They are few, so all are held in memory and copied on change.

use std::collections::{BTreeMap, HashMap};

use rustc_hash::FxBuildHasher;

use crate::link::{DomainId, Host, KeyId, Target};
use crate::sys::clock::UnixSecs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Admin,
    Writer,
    Reader,
    Auditor,
    Metrics,
}

impl Role {
    /// In the order of their numbers on disk.
    pub const ALL: [Self; 5] =
        [Self::Admin, Self::Writer, Self::Reader, Self::Auditor, Self::Metrics];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub id: KeyId,
    /// SHA-256 of the secret.
    pub hash: [u8; 32],
    pub owner: String,
    pub role: Role,
    /// How many links it may create in a minute.
    pub rate: Option<u32>,
    /// The domains on which it may create links; `None` means all.
    pub domains: Option<Vec<DomainId>>,
    pub created_at: UnixSecs,
    pub revoked_at: Option<UnixSecs>,
    /// Encoded fields from a newer version, which every rewrite carries over.
    pub unknown_fields: Vec<u8>,
}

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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    keys: BTreeMap<KeyId, Key>,
    domains: BTreeMap<DomainId, Domain>,
    /// Only admins add to it, so a fast, unkeyed hash is safe.
    by_host: HashMap<Box<[u8]>, DomainId, FxBuildHasher>,
    pub(super) default_domain: DomainId,
}

impl Catalog {
    /// Returns the key with this ID, even a revoked one: see [`Key::revoked_at`].
    pub fn key(&self, id: KeyId) -> Option<&Key> {
        self.keys.get(&id)
    }

    /// Returns all keys, including revoked ones.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.values()
    }

    pub fn domain(&self, id: DomainId) -> Option<&Domain> {
        self.domains.get(&id).filter(|domain| !domain.deleted)
    }

    /// Returns a domain's name, or "" if it has been deleted.
    pub fn host_name(&self, id: DomainId) -> &str {
        self.domain(id).map_or("", |domain| domain.host.as_str())
    }

    pub fn domains(&self) -> impl Iterator<Item = &Domain> {
        self.domains.values().filter(|domain| !domain.deleted)
    }

    /// Returns the domain with this name or other host. `host` must be normalised, like a [`Host`].
    #[inline]
    pub fn domain_of(&self, host: &[u8]) -> Option<DomainId> {
        self.by_host.get(host).copied()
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
        self.domains.values()
    }

    pub(super) fn put_key(&mut self, key: Key) {
        self.keys.insert(key.id, key);
    }

    pub(super) fn put_domain(&mut self, domain: Domain) {
        for host in self.domains.get(&domain.id).into_iter().flat_map(Domain::hosts) {
            if self.by_host.get(host.as_str().as_bytes()) == Some(&domain.id) {
                self.by_host.remove(host.as_str().as_bytes());
            }
        }
        for host in domain.hosts().filter(|_| !domain.deleted) {
            self.by_host.insert(host.as_str().as_bytes().into(), domain.id);
        }
        self.domains.insert(domain.id, domain);
    }
}
