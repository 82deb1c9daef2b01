//! Makes, lists and revokes keys, and tells a caller what its own may do.

use std::num::NonZeroU32;
use std::path::Path;

use super::lookup::domain_named;
use super::shortener::only_outcome;
use super::{Action, Caller, Error, Event, Lane, Origin, Shortener, Subject};
use crate::access::{self, AdminKeyError, Allow, Grant, Role, role_name};
use crate::link::fields::JsonTime;
use crate::link::{ANONYMOUS, DomainId, KeyId, check_owner};
use crate::store::{Catalog, Change, Key, Outcome, Transaction};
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
        let usable = catalog.domains().filter(|domain| principal.may_create_in(domain.id));
        let default_domain = catalog.host_name(catalog.default_domain());
        Ok(Me {
            role: principal.role().map_or(ANONYMOUS, role_name).into(),
            owner: principal.owner().into(),
            key_id: principal.key_id(),
            domains: match has_key {
                true => usable.map(|domain| domain.host.to_string()).collect(),
                false => vec![default_domain.into()],
            },
            default_domain: default_domain.into(),
            anonymous: self.settings.anonymous_rate.is_some(),
        })
    }

    /// Returns the keys that are not revoked.
    pub fn keys(&self, caller: &Caller) -> Result<KeyList, Error> {
        caller.require(Allow::Auditors)?;
        let view = self.store.view();
        let working = view.catalog().keys().filter(|key| key.revoked_at.is_none());
        Ok(KeyList { keys: working.map(|key| key_view(view.catalog(), key)).collect() })
    }

    /// Returns the new key, with its secret.
    pub async fn create_key(&self, caller: &Caller, input: KeyInput) -> Result<KeyView, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let KeyInput { owner, role, rate, domains } = input;
        check_owner(&owner).map_err(|cause| Error::field("owner", cause))?;
        let view = self.store.view();
        let grant = Grant {
            owner,
            role: role.as_deref().map_or(Ok(Role::Writer), role_named)?,
            rate: rate.map(NonZeroU32::get),
            domains: domains.map(|names| domains_named(view.catalog(), &names)).transpose()?,
        };
        let (key, token) =
            access::issue_key(&self.store, || caller.submitter(0), &grant, caller.now())?;
        self.emit(caller, Action::Create, Subject::Key(key.id));
        if key.owner == ANONYMOUS {
            tracing::warn!(key = key.id.0, "{ANONYMOUS_KEY_WARNING}");
        }
        Ok(KeyView { key: Some(token), ..key_view(view.catalog(), &key) })
    }

    /// `id` is `None` if the caller named something that cannot be a key's ID.
    pub async fn revoke_key(&self, caller: &Caller, id: Option<KeyId>) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        let works = |id: &KeyId| {
            self.store.view().catalog().key(*id).is_some_and(|key| key.revoked_at.is_none())
        };
        let no_key = || Error::not_found("there is no key with this id");
        let id = id.filter(works).ok_or_else(no_key)?;
        // It takes no thread of the lane for changes, as others can keep all of those waiting.
        let revoke = Transaction::new(vec![Change::RevokeKey(id)], caller.now());
        if only_outcome(self.commit(caller, revoke).await?) != Outcome::Done {
            return Err(no_key());
        }
        self.emit(caller, Action::Revoke, Subject::Key(id));
        Ok(())
    }

    /// Leaves a working admin key in the file at `path`, making a new one if need be.
    pub fn ensure_admin_key(&self, path: &Path) -> Result<(), AdminKeyError> {
        if let Some(id) = access::ensure_admin_key(&self.store, path, unix_now())? {
            let event = Event { action: Action::Create, subject: Subject::Key(id) };
            self.emit_all(Origin::Start, &[event]);
        }
        Ok(())
    }
}

fn role_named(name: &str) -> Result<Role, Error> {
    Role::ALL.into_iter().find(|&role| role_name(role) == name).ok_or_else(|| {
        Error::field("role", format!("must be one of {}", Role::ALL.map(role_name).join(", ")))
    })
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
    }
}
