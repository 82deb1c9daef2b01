//! Deciding changes to keys, sessions and domains.

use super::site;
use crate::limits::SESSIONS_PER_PERSON_MAX;
use crate::link::{DomainId, Host, KeyId};
use crate::store::overlay::Overlay;
use crate::store::record::Meta;
use crate::store::{Catalog, ChangeResult, Domain, DomainSettings, Key, Outcome, Person, Refusal};
use crate::sys::clock::UnixSecs;

pub fn add_key(overlay: &mut Overlay, key: Key) -> ChangeResult {
    if overlay.catalog().key(key.id).is_some() {
        return Err(Refusal::KeyTaken);
    }
    overlay.put(Meta::Key(key));
    Ok(Outcome::Done)
}

pub fn revoke_key(overlay: &mut Overlay, id: KeyId, now: UnixSecs) -> ChangeResult {
    let key = overlay.catalog().key(id).filter(|key| key.revoked_at.is_none());
    let key = key.ok_or(Refusal::NotFound)?;
    overlay.put(Meta::Key(Key { revoked_at: Some(now), ..key.clone() }));
    Ok(Outcome::Done)
}

pub fn sign_on(overlay: &mut Overlay, mut new: Key, now: UnixSecs) -> ChangeResult {
    if let Some((old, person)) = overlay.catalog().key(new.id).zip(new.person.as_mut()) {
        if old.person.as_ref().is_none_or(|it| it.subject != person.subject) {
            return Err(Refusal::KeyTaken);
        }
        person.sessions.splice(..0, old.sessions(now).copied());
        person.sessions.drain(..person.sessions.len().saturating_sub(SESSIONS_PER_PERSON_MAX));
        (new.created_at, new.unknown_fields) = (old.created_at, old.unknown_fields.clone());
    }
    overlay.put(Meta::Key(new));
    Ok(Outcome::Done)
}

pub fn end_sessions(
    overlay: &mut Overlay,
    id: KeyId,
    hash: Option<[u8; 32]>,
    now: UnixSecs,
) -> ChangeResult {
    let key = overlay.catalog().key(id).ok_or(Refusal::NotFound)?;
    let (ended, sessions): (Vec<_>, _) =
        key.sessions(now).partition(|session| hash.is_none_or(|hash| session.hash == hash));
    let person = key.person.clone().filter(|_| !ended.is_empty()).ok_or(Refusal::NotFound)?;
    overlay.put(Meta::Key(Key { person: Some(Person { sessions, ..person }), ..key.clone() }));
    Ok(Outcome::Done)
}

pub fn put_domain(
    overlay: &mut Overlay,
    host: Host,
    settings: DomainSettings,
    version: Option<u64>,
) -> ChangeResult {
    let catalog = overlay.catalog();
    let old = catalog.domain_named(&host);
    if version.is_some_and(|version| old.map_or(0, |old| old.version) != version) {
        return Err(if old.is_some() { Refusal::Stale } else { Refusal::NotFound });
    }
    let created = old.is_none();
    let domain = Domain { settings, ..old.map_or_else(|| new_domain(catalog, host), next_version) };
    let is_taken = |host: &&Host| domain_with_host(catalog, host).is_some_and(|id| id != domain.id);
    if let Some(taken) = domain.hosts().find(is_taken) {
        return Err(Refusal::HostTaken(taken.to_string()));
    }
    let holder = |host: &Host| catalog.domain_with_wildcard(host.as_str().as_bytes());
    let mut wildcards = domain.settings.wildcard_hosts.iter();
    if let Some(taken) = wildcards.find(|host| holder(host).is_some_and(|id| id != domain.id)) {
        return Err(Refusal::HostTaken(format!("*.{taken}")));
    }
    overlay.put(Meta::Domain(domain.clone()));
    Ok(Outcome::Domain { domain, created })
}

pub fn delete_domain(overlay: &mut Overlay, id: DomainId, version: u64) -> ChangeResult {
    let domain = overlay.catalog().domain(id).ok_or(Refusal::NotFound)?;
    if domain.version != version {
        return Err(Refusal::Stale);
    }
    let domain = next_version(domain);
    if overlay.has_links(id) {
        return Err(Refusal::DomainInUse);
    }
    if id == overlay.catalog().default_domain() {
        return Err(Refusal::DefaultDomain);
    }
    site::clear(overlay, id);
    let Domain { version, host, .. } = domain;
    overlay.put(Meta::Domain(Domain { version, deleted: true, ..Domain::new(id, host) }));
    Ok(Outcome::Done)
}

/// Returns the records that make `host` the default domain's name. If a domain has that host, it
/// becomes the default; otherwise the default domain is renamed, and keeps its links.
pub fn name_default_domain(catalog: &Catalog, host: &Host) -> Vec<Meta> {
    let id = domain_with_host(catalog, host).unwrap_or(catalog.default_domain());
    let renamed = match catalog.domain(id) {
        Some(domain) if domain.host == *host => None,
        Some(domain) => {
            let mut domain = next_version(domain);
            let old_name = std::mem::replace(&mut domain.host, host.clone());
            // If the new name was one of its other hosts, the two change places.
            let others = domain.settings.other_hosts.iter_mut();
            others.filter(|other| *other == host).for_each(|other| *other = old_name.clone());
            Some(domain)
        }
        None => Some(Domain { id, ..new_domain(catalog, host.clone()) }),
    };
    let moved = (id != catalog.default_domain()).then_some(Meta::DefaultDomain(id));
    renamed.map(Meta::Domain).into_iter().chain(moved).collect()
}

fn domain_with_host(catalog: &Catalog, host: &Host) -> Option<DomainId> {
    catalog.domain_of(host.as_str().as_bytes())
}

fn next_version(domain: &Domain) -> Domain {
    Domain { version: domain.version + 1, deleted: false, ..domain.clone() }
}

fn new_domain(catalog: &Catalog, host: Host) -> Domain {
    if let Some(deleted) = catalog.deleted_domain(&host) {
        return next_version(deleted);
    }
    let id = catalog.domains_with_deleted().next_back().map_or(0, |last| last.id + 1);
    Domain::new(id, host)
}
