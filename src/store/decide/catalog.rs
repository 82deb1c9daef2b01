//! Deciding changes to keys and domains.

use crate::link::{DomainId, Host, KeyId};
use crate::store::record::Meta;
use crate::store::stage::Stage;
use crate::store::{Catalog, Domain, DomainSettings, Key, Outcome, Refusal};
use crate::sys::clock::UnixSecs;

pub fn add_key(stage: &mut Stage<'_>, key: Key) -> Result<Outcome, Refusal> {
    if stage.catalog().key(key.id).is_some() {
        return Err(Refusal::KeyTaken);
    }
    stage.put(Meta::Key(key));
    Ok(Outcome::Done)
}

pub fn revoke_key(stage: &mut Stage<'_>, id: KeyId, now: UnixSecs) -> Result<Outcome, Refusal> {
    let key =
        stage.catalog().key(id).filter(|key| key.revoked_at.is_none()).ok_or(Refusal::NotFound)?;
    stage.put(Meta::Key(Key { revoked_at: Some(now), ..key.clone() }));
    Ok(Outcome::Done)
}

pub fn put_domain(
    stage: &mut Stage<'_>,
    host: Host,
    settings: DomainSettings,
    version: Option<u64>,
) -> Result<Outcome, Refusal> {
    let catalog = stage.catalog();
    let old = catalog.domains().find(|domain| domain.host == host);
    if version.is_some_and(|version| old.is_none_or(|old| old.version != version)) {
        return Err(if old.is_some() { Refusal::Stale } else { Refusal::NotFound });
    }
    let created = old.is_none();
    let domain = Domain { settings, ..old.map_or_else(|| new_domain(catalog, host), next_version) };
    if let Some(taken) =
        domain.hosts().find(|host| owner_of(catalog, host).is_some_and(|id| id != domain.id))
    {
        return Err(Refusal::HostTaken(taken.clone()));
    }
    stage.put(Meta::Domain(domain.clone()));
    Ok(Outcome::Domain { domain, created })
}

pub fn delete_domain(stage: &mut Stage<'_>, id: DomainId) -> Result<Outcome, Refusal> {
    let domain = next_version(stage.catalog().domain(id).ok_or(Refusal::NotFound)?);
    if stage.has_links(id) {
        return Err(Refusal::DomainInUse);
    }
    if id == stage.catalog().default_domain() {
        return Err(Refusal::DefaultDomain);
    }
    let Domain { version, host, .. } = domain;
    stage.put(Meta::Domain(Domain { version, deleted: true, ..Domain::new(id, host) }));
    Ok(Outcome::Done)
}

/// The records that make `host` the name of the default domain. If it is a known domain's, that
/// one becomes the default; else the default domain is renamed, and its links follow.
pub fn name_default_domain(catalog: &Catalog, host: &Host) -> Vec<Meta> {
    let id = owner_of(catalog, host).unwrap_or(catalog.default_domain());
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

fn owner_of(catalog: &Catalog, host: &Host) -> Option<DomainId> {
    catalog.domain_of(host.as_str().as_bytes())
}

fn next_version(domain: &Domain) -> Domain {
    Domain { version: domain.version + 1, deleted: false, ..domain.clone() }
}

fn new_domain(catalog: &Catalog, host: Host) -> Domain {
    if let Some(deleted) = catalog.domains_ever().find(|domain| domain.host == host) {
        return next_version(deleted);
    }
    let id = catalog.domains_ever().next_back().map_or(0, |last| last.id + 1);
    Domain::new(id, host)
}
