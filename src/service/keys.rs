//! Makes, lists and revokes keys, and tells a caller what its own may do.

use std::num::NonZeroU32;
use std::path::Path;

use super::lookup::domain_named;
use super::sessions::session_id;
use super::shortener::only_outcome;
use super::{Action, Caller, Error, Event, Lane, Origin, Shortener, Subject};
use crate::access::{self, AdminKeyError, Allow, Principal, Role, parse_role, role_name};
use crate::link::fields::JsonTime;
use crate::link::{ANONYMOUS, DomainId, Host, KeyId, check_label, check_owner};
use crate::store::{Catalog, Change, Key, Outcome, Topic};
use crate::sys::clock::unix_now;
use crate::wire::{ANONYMOUS_KEY_WARNING, KeyInput, KeyList, KeyView, Me};

impl Shortener {
    pub async fn me(&self, caller: &Caller) -> Result<Me, Error> {
        let principal = &caller.principal;
        let has_key = principal.key_id().is_some();
        if has_key && self.store.view().catalog().has_many_domains() {
            self.enter(Lane::Slow, caller).await?;
        }
        let view = self.store.view();
        let catalog = view.catalog();
        let usable: Vec<_> = match has_key {
            true => catalog.domains().filter(|domain| principal.may_create_in(domain.id)).collect(),
            false => catalog.domain(catalog.default_domain()).into_iter().collect(),
        };
        // Only those who may read a domain's settings learn of its other hosts.
        let shown_hosts = if caller.require(Allow::Auditors).is_ok() { usize::MAX } else { 1 };
        let hosts =
            usable.iter().flat_map(|domain| domain.hosts().take(shown_hosts)).map(Host::as_str);
        let in_punycode = hosts.filter(|host| host.contains("xn--"));
        let default_domain = catalog.host_name(catalog.default_domain());
        Ok(Me {
            role: principal.role().map_or(ANONYMOUS, role_name).into(),
            owner: principal.owner().into(),
            key_id: principal.key_id(),
            domains: usable.iter().map(|domain| domain.host.to_string()).collect(),
            unicode_hosts: in_punycode
                .map(|it| (it.into(), idna::domain_to_unicode(it).0))
                .collect(),
            history_seconds: self.store.retention(Topic::History).age.as_secs(),
            default_domain: default_domain.into(),
            anonymous: self.settings.anonymous_rate.is_some(),
            name: principal.name().map(String::from),
            session: match principal {
                Principal::Session(person, hash) => Some(session_id(person.id, hash)),
                _ => None,
            },
        })
    }

    /// Returns the keys that are not revoked.
    pub fn keys(&self, caller: &Caller) -> Result<KeyList, Error> {
        caller.require(Allow::Auditors)?;
        let view = self.store.view();
        let working =
            view.catalog().keys().filter(|key| key.revoked_at.is_none() && key.person.is_none());
        Ok(KeyList { keys: working.map(|key| key_view(view.catalog(), key)).collect() })
    }

    /// Returns the new key, with its secret.
    pub async fn create_key(&self, caller: &Caller, input: KeyInput) -> Result<KeyView, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let KeyInput { owner, role, rate, domains, name, expires_at } = input;
        check_owner(&owner).map_err(|cause| Error::field("owner", cause))?;
        name.as_deref()
            .map(check_label)
            .transpose()
            .map_err(|cause| Error::field("name", cause))?;
        if expires_at.is_some_and(|end| end.0 <= caller.now()) {
            return Err(Error::field("expires_at", "is in the past"));
        }
        let role = role.as_deref().map_or(Ok(Role::Writer), parse_role);
        let view = self.store.view();
        let model = Key {
            rate: rate.map(NonZeroU32::get),
            domains: domains.map(|names| domains_named(view.catalog(), &names)).transpose()?,
            name,
            expires_at: expires_at.map(|end| end.0),
            ..Key::new(
                KeyId(0),
                owner,
                role.map_err(|cause| Error::field("role", cause))?,
                caller.now(),
            )
        };
        let by = (|| caller.submitter(0), Some(caller.principal.author()));
        let (key, token) = access::issue_key(&self.store, by, model)?;
        self.emit(caller, Action::Create, Subject::Key(key.id));
        if key.owner == ANONYMOUS {
            tracing::warn!(key = key.id.0, "{ANONYMOUS_KEY_WARNING}");
        }
        Ok(KeyView { key: Some(token), ..key_view(view.catalog(), &key) })
    }

    /// For a person's ID, it ends all of their sessions. `id` is `None` if the caller named something that cannot be a key's ID.
    pub async fn revoke_key(&self, caller: &Caller, id: Option<KeyId>) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        let works = |id: &KeyId| {
            self.store.view().catalog().key(*id).is_some_and(|key| key.revoked_at.is_none())
        };
        let no_key = || Error::not_found("there is no key with this id");
        let id = id.filter(works).ok_or_else(no_key)?;
        // It takes no thread of the lane for changes, as others can keep all of those waiting.
        let revoke = caller.transaction(vec![Change::RevokeKey(id)]);
        if only_outcome(self.commit(caller, revoke).await?) != Outcome::Done {
            return Err(no_key());
        }
        self.emit(caller, Action::Revoke, Subject::Key(id));
        Ok(())
    }

    /// Leaves a working admin key in the file at `path`, making a new one if need be.
    pub fn ensure_admin_key(&self, path: &Path) -> Result<(), AdminKeyError> {
        if let Some(id) = access::ensure_admin_key(&self.store, path, unix_now())? {
            let event = Event { action: Action::Create, subject: Subject::Key(id), fields: &[] };
            self.emit_all(Origin::Start, &[event]);
        }
        Ok(())
    }
}

fn domains_named(catalog: &Catalog, names: &[String]) -> Result<Vec<DomainId>, Error> {
    let unknown = |name| Error::field("domains", format_args!("{name:?} is not a known domain"));
    let ids = names.iter().map(|name| domain_named(catalog, Some(name)).map_err(|_| unknown(name)));
    let mut ids = ids.collect::<Result<Vec<_>, _>>()?;
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn key_view(catalog: &Catalog, key: &Key) -> KeyView {
    let hosts = |ids: &Vec<DomainId>| {
        ids.iter().filter_map(|&id| Some(catalog.domain(id)?.host.to_string())).collect()
    };
    KeyView {
        id: key.id,
        key: None,
        owner: key.owner.clone(),
        role: role_name(key.role).into(),
        rate: key.rate,
        domains: key.domains.as_ref().map(hosts),
        created_at: JsonTime(key.created_at),
        name: key.name.clone(),
        expires_at: key.expires_at.map(JsonTime),
    }
}
