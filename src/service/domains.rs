//! Domains: their other hosts, and where their root and their misses lead.

use super::optimistic::{require_unchanged, until_not_stale};
use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::Allow;
use crate::limits::CACHE_SECONDS_MAX;
use crate::link::{DomainId, Host, Target, TargetPolicy};
use crate::store::{Change, Domain, DomainSettings, Outcome, Refusal};
use crate::wire::{DomainInput, DomainList, DomainView};

const OTHER_HOSTS_MAX: usize = 100;

impl Shortener {
    pub fn domains(&self, caller: &Caller) -> Result<DomainList, Error> {
        caller.require(Allow::Auditors)?;
        let view = self.store.view();
        let domains = view.catalog().domains().map(|domain| self.show_domain(domain)).collect();
        Ok(DomainList { domains })
    }

    pub fn domain(&self, caller: &Caller, name: &str) -> Result<Domain, Error> {
        caller.require(Allow::Auditors)?;
        self.stored_domain(name)
    }

    /// Adds a domain, or replaces its settings. Returns it, and whether it is new. Fails as
    /// stale unless `precondition` holds for the domain as it is, or for its absence.
    pub async fn put_domain(
        &self,
        caller: &Caller,
        name: &str,
        input: DomainInput,
        precondition: impl Fn(Option<&Domain>) -> bool,
    ) -> Result<(Domain, bool), Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let host = Host::parse(name).map_err(|cause| Error::field("host", cause))?;
        let settings = self.patched(&host, DomainSettings::default(), input)?;
        self.change_domain(caller, &host, precondition, |_| Ok(settings.clone())).await
    }

    /// `precondition` is as for [`Self::put_domain`].
    pub async fn edit_domain(
        &self,
        caller: &Caller,
        name: &str,
        input: DomainInput,
        precondition: impl Fn(Option<&Domain>) -> bool,
    ) -> Result<Domain, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let Domain { host, .. } = self.stored_domain(name)?;
        let patch = |old: Option<Domain>| {
            self.patched(&host, old.ok_or_else(no_domain)?.settings, input.clone())
        };
        Ok(self.change_domain(caller, &host, precondition, patch).await?.0)
    }

    /// `precondition` is as for [`Self::put_domain`].
    pub async fn delete_domain(
        &self,
        caller: &Caller,
        name: &str,
        precondition: impl Fn(Option<&Domain>) -> bool,
    ) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        until_not_stale(|| async {
            let domain = self.stored_domain(name)?;
            require_unchanged(precondition(Some(&domain)))?;
            let Domain { id, version, host, .. } = domain;
            let outcome = self.commit_unless_stale(caller, Change::DeleteDomain { id, version })?;
            Ok(outcome.map(|_| self.emit(caller, Action::Delete, Subject::Domain(&host))))
        })
        .await
    }

    /// Returns the domain that has this host, adding it if there is none.
    pub(super) async fn ensure_domain(
        &self,
        caller: &Caller,
        host: Host,
    ) -> Result<DomainId, Error> {
        let known = self.store.view().catalog().domain_of(host.as_str().as_bytes());
        let keep = |old: Option<Domain>| Ok(old.map(|old| old.settings).unwrap_or_default());
        match known {
            Some(domain) => Ok(domain),
            None => Ok(self.change_domain(caller, &host, |_| true, keep).await?.0.id),
        }
    }

    /// Stores the settings that `change` makes of the domain as it is.
    async fn change_domain(
        &self,
        caller: &Caller,
        host: &Host,
        precondition: impl Fn(Option<&Domain>) -> bool,
        change: impl Fn(Option<Domain>) -> Result<DomainSettings, Error>,
    ) -> Result<(Domain, bool), Error> {
        until_not_stale(|| async {
            let view = self.store.view();
            let old = view.catalog().domain_named(host);
            if old.is_none() && view.catalog().domain_of(host.as_str().as_bytes()).is_some() {
                return Err(Refusal::HostTaken(host.to_string()).into());
            }
            require_unchanged(precondition(old))?;
            let (version, settings) =
                (Some(old.map_or(0, |old| old.version)), change(old.cloned())?);
            let _loop_lock = self.refuse_domain_loop(caller, host, &settings).await?;
            let put = Change::PutDomain { host: host.clone(), settings, version };
            let Some(Outcome::Domain { domain, created }) =
                self.commit_unless_stale(caller, put)?
            else {
                return Ok(None);
            };
            let action = if created { Action::Create } else { Action::Edit };
            self.emit(caller, action, Subject::Domain(host));
            Ok(Some((domain, created)))
        })
        .await
    }

    pub(super) fn stored_domain(&self, name: &str) -> Result<Domain, Error> {
        let (view, host) = (self.store.view(), Host::parse(name).ok());
        host.and_then(|host| view.catalog().domain_named(&host).cloned()).ok_or_else(no_domain)
    }

    fn patched(
        &self,
        host: &Host,
        mut settings: DomainSettings,
        input: DomainInput,
    ) -> Result<DomainSettings, Error> {
        let DomainInput { root_url, not_found_url, other_hosts, cache_seconds } = input;
        let target = |field| {
            move |url: String| {
                self.target(&url).map(Some).map_err(|cause| Error::field(field, cause))
            }
        };
        root_url.apply(&mut settings.root_url, target("root_url"))?;
        not_found_url.apply(&mut settings.not_found_url, target("not_found_url"))?;
        if !other_hosts.is_absent() {
            let names = other_hosts.value().map_or(&[][..], Vec::as_slice);
            [settings.other_hosts, settings.wildcard_hosts] = parse_other_hosts(host, names)?;
        }
        cache_seconds.apply(&mut settings.cache_seconds, |secs| match secs {
            ..=CACHE_SECONDS_MAX => Ok(Some(secs)),
            _ => Err(Error::field("cache_seconds", format!("can be at most {CACHE_SECONDS_MAX}"))),
        })?;
        Ok(settings)
    }

    pub fn show_domain(&self, domain: &Domain) -> DomainView {
        let DomainSettings { root_url, not_found_url, other_hosts, wildcard_hosts, cache_seconds } =
            &domain.settings;
        let wildcards = wildcard_hosts.iter().map(|host| format!("*.{host}"));
        DomainView {
            host: domain.host.to_string(),
            default: domain.id == self.store.view().catalog().default_domain(),
            root_url: root_url.as_ref().map(Target::to_string),
            not_found_url: not_found_url.as_ref().map(Target::to_string),
            other_hosts: other_hosts.iter().map(Host::to_string).chain(wildcards).collect(),
            cache_seconds: *cache_seconds,
        }
    }
}

fn no_domain() -> Error {
    Error::not_found("there is no domain with this name")
}

/// Returns the hosts that are given by name, and those that come after `*.`.
fn parse_other_hosts(own: &Host, names: &[String]) -> Result<[Vec<Host>; 2], Error> {
    if names.len() > OTHER_HOSTS_MAX {
        return Err(Error::field("other_hosts", format!("can be at most {OTHER_HOSTS_MAX}")));
    }
    let (mut named, mut wildcards) = (Vec::new(), Vec::new());
    for name in names {
        let parent = name.strip_prefix("*.");
        let host = Host::parse(parent.unwrap_or(name))
            .map_err(|cause| Error::field("other_hosts", format_args!("{name:?} {cause}")))?;
        let hosts = if parent.is_some() { &mut wildcards } else { &mut named };
        if (parent.is_some() || host != *own) && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    Ok([named, wildcards])
}
