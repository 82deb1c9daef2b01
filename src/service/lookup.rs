//! Finds links: in this node's table or, on a shard, in the cluster's database.

use std::ops::ControlFlow;

use super::{Caller, Error, Shortener};
use crate::access::{Allow, Principal};
use crate::cluster::{Cluster, ScanOrder};
use crate::link::{Code, DomainId, Host, Link, LinkId};
use crate::store::{Catalog, ErrorKind, LinkRef, View, unless_damaged};

/// A link as a caller names it.
#[derive(Clone, Copy, Debug)]
pub struct LinkName<'a> {
    /// `None` for the default domain.
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

impl Shortener {
    /// Returns a link, live or not, if the caller may see it.
    pub fn link(&self, caller: &Caller, name: LinkName<'_>) -> Result<Link, Error> {
        caller.require(Allow::ReadersOrAnonymous)?;
        let view = self.store.view();
        let domain = domain_named(view.catalog(), name.domain)
            .map_err(|unknown| Error { kind: ErrorKind::NotFound, ..unknown })?;
        let code = Code::parse_any(name.code).map_err(|_| no_link())?;
        let visible = |Link { spec, .. }: &Link| {
            // Without a key, anyone may be asking: show no target that a visit would withhold.
            let is_public = || {
                spec.key_id.is_none()
                    && !spec.withholds_target(caller.now())
                    && !self.blocklist.load().blocks(spec.target.as_bytes())
            };
            caller.principal.sees(&spec.owner)
                && (!matches!(caller.principal, Principal::Anonymous) || is_public())
        };
        self.find(&view, domain, &code)?.filter(visible).ok_or_else(no_link)
    }

    /// Returns the cluster, if this node holds only a part of its links.
    pub(super) fn as_shard(&self) -> Option<&Cluster> {
        self.cluster.as_deref().filter(|cluster| !cluster.holds_all())
    }

    pub(super) fn find(
        &self,
        view: &View,
        domain: DomainId,
        code: &Code,
    ) -> Result<Option<Link>, Error> {
        let code = code.as_bytes();
        match self.as_shard().filter(|shard| !shard.holds_code(domain, code)) {
            Some(shard) => Ok(shard.fetch_by_code(domain, code)?),
            None => Ok(unless_damaged(|| view.find(domain, code).map(LinkRef::to_link))?),
        }
    }

    pub(super) fn find_by_id(&self, id: LinkId) -> Result<Option<Link>, Error> {
        match (unless_damaged(|| self.store.link(id))?, self.as_shard()) {
            (None, Some(shard)) => Ok(shard.fetch_by_id(id)?),
            (found, _) => Ok(found),
        }
    }

    /// Visits the links with an ID below `before`, newest first. With an `owner`, it may pass over
    /// the links of others.
    pub(super) fn scan(
        &self,
        owner: Option<&str>,
        before: Option<LinkId>,
        visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        match self.as_shard() {
            Some(shard) => shard.scan(ScanOrder::NewestFirst(before), visit)?,
            None => unless_damaged(|| self.store.scan_for(owner, before, visit))?,
        }
        Ok(())
    }
}

pub(super) fn no_link() -> Error {
    Error::not_found("there is no link with this code")
}

/// Returns the domain that has this host, or the default domain if there is no name.
pub(super) fn domain_named(catalog: &Catalog, name: Option<&str>) -> Result<DomainId, Error> {
    let Some(name) = name else { return Ok(catalog.default_domain()) };
    if let Some(domain) = catalog.domain_of(name.as_bytes()) {
        return Ok(domain);
    }
    let host = Host::parse(name).map_err(|cause| Error::field("domain", cause))?;
    let unknown = || Error::field("domain", format_args!("{host} is not a known domain"));
    catalog.domain_of(host.as_str().as_bytes()).ok_or_else(unknown)
}
