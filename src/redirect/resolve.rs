//! From a host and a path to the link that they name.

use crate::link::{DomainId, LinkSource, Match, Resolver};
use crate::store::{Catalog, LinkRef, Lookup};

const HOST_MAX_BYTES: usize = 255;

/// Returns the domain that a `Host` header names, or else the default domain.
#[inline]
pub fn domain_of(catalog: &Catalog, host: &str) -> DomainId {
    let named = catalog.has_many_domains().then(|| domain_named_by(catalog, host));
    named.flatten().unwrap_or(catalog.default_domain())
}

pub(super) fn domain_named_by(catalog: &Catalog, host: &str) -> Option<DomainId> {
    let name =
        host.rsplit_once(':').filter(|_| !host.ends_with(']')).map_or(host, |(name, _)| name);
    let name = name.trim_end_matches('.');
    let mut buffer = [0; HOST_MAX_BYTES];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name.as_bytes());
    lower.make_ascii_lowercase();
    catalog.domain_serving(lower)
}

struct StoredLinks<'l, 'v>(&'l Lookup<'v>, DomainId);

impl<'v> LinkSource for StoredLinks<'_, 'v> {
    type Link = LinkRef<'v>;

    #[inline(always)]
    fn exact(&self, code: &[u8]) -> Option<LinkRef<'v>> {
        self.0.find(self.1, code)
    }

    fn folded(&self, folded: &[u8]) -> Option<LinkRef<'v>> {
        self.0.find_folded(self.1, folded)
    }

    fn has_folded(&self) -> bool {
        self.0.view.has_folded()
    }

    #[inline]
    fn has_queries(&self) -> bool {
        self.0.view.has_queries()
    }

    fn forwards_path(link: LinkRef<'v>) -> bool {
        link.forwards_path()
    }

    fn has_exact_path(link: LinkRef<'v>) -> bool {
        link.flags().exact_path
    }

    fn blocks_fallback(&self, code: &[u8], below: bool, heir: LinkRef<'v>) -> bool {
        self.0
            .find_code(self.1, code)
            .is_some_and(|it| it.withholds_from(heir.owner(), heir.code(), below))
    }

    fn blocks_any_case(&self, folded: &[u8], below: bool, heir: LinkRef<'v>) -> bool {
        self.0
            .ignoring_case(self.1, folded)
            .any(|it| it.withholds_from(heir.owner(), heir.code(), below))
    }
}

impl Resolver {
    /// As [`Resolver::search_with_query`], among a domain's stored links.
    #[inline(always)]
    pub fn resolve<'v, 'p>(
        &mut self,
        links: &Lookup<'v>,
        domain: DomainId,
        path: &'p str,
        query: Option<&str>,
    ) -> Option<Match<'p, LinkRef<'v>>> {
        self.search_with_query(&StoredLinks(links, domain), path, query)
    }
}
