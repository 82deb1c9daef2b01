//! Domains: their other hosts, and where their root and their misses lead.

use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::Allow;
use crate::link::fields::TargetPolicy;
use crate::link::{DomainId, Host, Target};
use crate::store::{Change, Domain, DomainSettings, ErrorKind, Outcome, Refusal};
use crate::wire::{DomainInput, DomainList, DomainView};

const OTHER_HOSTS_MAX: usize = 100;

impl Shortener {
    pub fn domains(&self, caller: &Caller) -> Result<DomainList, Error> {
        caller.require(Allow::Auditors)?;
        let view = self.store.view();
        let domains = view.catalog().domains().map(|domain| self.domain_view(domain)).collect();
        Ok(DomainList { domains })
    }

    pub fn domain(&self, caller: &Caller, name: &str) -> Result<DomainView, Error> {
        caller.require(Allow::Auditors)?;
        Ok(self.domain_view(&self.stored_domain(name)?))
    }

    /// Adds a domain, or replaces its settings. Returns it, and whether it is new.
    pub async fn put_domain(
        &self,
        caller: &Caller,
        name: &str,
        input: DomainInput,
    ) -> Result<(DomainView, bool), Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let host = Host::parse(name).map_err(|cause| Error::field("host", cause))?;
        let settings = self.patched(&host, DomainSettings::default(), input)?;
        let (domain, is_new) = self.store_domain(caller, host, settings, None).await?;
        Ok((self.domain_view(&domain), is_new))
    }

    pub async fn edit_domain(
        &self,
        caller: &Caller,
        name: &str,
        input: DomainInput,
    ) -> Result<DomainView, Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        loop {
            let Domain { host, settings, version, .. } = self.stored_domain(name)?;
            let settings = self.patched(&host, settings, input.clone())?;
            match self.store_domain(caller, host, settings, Some(version)).await {
                // Another admin's change came first. The next attempt builds on it.
                Err(Error { kind: ErrorKind::Stale, .. }) => {}
                stored => return Ok(self.domain_view(&stored?.0)),
            }
        }
    }

    pub async fn delete_domain(&self, caller: &Caller, name: &str) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Change, caller).await?;
        let domain = self.stored_domain(name)?;
        if let Outcome::Refused(refusal) =
            self.commit_one(caller, Change::DeleteDomain(domain.id))?
        {
            return Err(refusal.into());
        }
        self.emit(caller, Action::Delete, Subject::Domain(&domain.host));
        Ok(())
    }

    /// Returns the domain that has this host, adding it if there is none.
    pub(super) async fn ensure_domain(
        &self,
        caller: &Caller,
        host: Host,
    ) -> Result<DomainId, Error> {
        let known = self.store.view().catalog().domain_of(host.as_str().as_bytes());
        match known {
            Some(domain) => Ok(domain),
            None => {
                Ok(self.store_domain(caller, host, DomainSettings::default(), None).await?.0.id)
            }
        }
    }

    async fn store_domain(
        &self,
        caller: &Caller,
        host: Host,
        settings: DomainSettings,
        version: Option<u64>,
    ) -> Result<(Domain, bool), Error> {
        let view = self.store.view();
        let holder = view.catalog().domain_of(host.as_str().as_bytes());
        if holder.is_some_and(|id| view.catalog().host_name(id) != host.as_str()) {
            return Err(Refusal::HostTaken(host).into());
        }
        let loop_lock = self.refuse_domain_loop(caller, &host, &settings).await?;
        let outcome = self.commit_one(caller, Change::PutDomain { host, settings, version })?;
        drop(loop_lock);
        match outcome {
            Outcome::Domain { domain, created } => {
                let action = if created { Action::Create } else { Action::Edit };
                self.emit(caller, action, Subject::Domain(&domain.host));
                Ok((domain, created))
            }
            Outcome::Refused(refusal) => Err(refusal.into()),
            _ => unreachable!("a domain is stored or refused"),
        }
    }

    fn stored_domain(&self, name: &str) -> Result<Domain, Error> {
        let (view, host) = (self.store.view(), Host::parse(name).ok());
        let domain = host.and_then(|host| view.catalog().domain_named(&host));
        domain.cloned().ok_or_else(|| Error::not_found("there is no domain with this name"))
    }

    fn patched(
        &self,
        host: &Host,
        mut settings: DomainSettings,
        input: DomainInput,
    ) -> Result<DomainSettings, Error> {
        let DomainInput { root_url, not_found_url, other_hosts } = input;
        let target = |field| {
            move |url: String| {
                self.target(&url).map(Some).map_err(|cause| Error::field(field, cause))
            }
        };
        root_url.apply(&mut settings.root_url, target("root_url"))?;
        not_found_url.apply(&mut settings.not_found_url, target("not_found_url"))?;
        other_hosts.apply(&mut settings.other_hosts, |names| parse_other_hosts(host, &names))?;
        Ok(settings)
    }

    fn domain_view(&self, domain: &Domain) -> DomainView {
        let DomainSettings { root_url, not_found_url, other_hosts } = &domain.settings;
        DomainView {
            host: domain.host.to_string(),
            default: domain.id == self.store.view().catalog().default_domain(),
            root_url: root_url.as_ref().map(Target::to_string),
            not_found_url: not_found_url.as_ref().map(Target::to_string),
            other_hosts: other_hosts.iter().map(Host::to_string).collect(),
        }
    }
}

fn parse_other_hosts(own: &Host, names: &[String]) -> Result<Vec<Host>, Error> {
    if names.len() > OTHER_HOSTS_MAX {
        return Err(Error::field("other_hosts", format!("can be at most {OTHER_HOSTS_MAX}")));
    }
    let mut hosts = Vec::new();
    for name in names {
        let host = Host::parse(name)
            .map_err(|cause| Error::field("other_hosts", format_args!("{name:?} {cause}")))?;
        if host != *own && !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    Ok(hosts)
}
