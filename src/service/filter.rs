//! Which links a list or an export holds.

use super::error::Error;
use super::lookup::domain_named;
use super::search::Search;
use crate::access::Principal;
use crate::link::DomainId;
use crate::store::{Catalog, LinkRef};

const SEARCH_MAX_BYTES: usize = 2048;

/// What a caller asks a list or an export to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkQuery<'a> {
    /// Text to find in the code, target or title.
    pub q: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub domain: Option<&'a str>,
}

/// A query, narrowed to what its caller may see.
pub(super) struct Filter {
    /// The one owner whose links the caller may see.
    visible: Option<String>,
    owner: Option<String>,
    domain: Option<DomainId>,
    tag: Option<String>,
    search: Option<Search>,
}

impl Filter {
    pub fn new(
        principal: &Principal,
        catalog: &Catalog,
        query: LinkQuery<'_>,
    ) -> Result<Self, Error> {
        let LinkQuery { q, tag, owner, domain } = query;
        Ok(Self {
            visible: principal.only_owner().map(String::from),
            owner: owner.map(String::from),
            domain: domain.map(|name| domain_named(catalog, Some(name))).transpose()?,
            tag: tag.map(String::from),
            search: q.map(search_for).transpose()?,
        })
    }

    pub fn matches(&mut self, link: LinkRef<'_>) -> bool {
        self.domain.is_none_or(|domain| domain == link.domain())
            && [&self.visible, &self.owner].into_iter().flatten().all(|owner| owner == link.owner())
            && self.tag.as_ref().is_none_or(|wanted| link.tags().any(|tag| tag == wanted))
            && self.search.as_mut().is_none_or(|search| {
                search.is_in(link.target())
                    || search.is_in(link.code())
                    || link.title().is_some_and(|title| search.is_in(title.as_bytes()))
            })
    }

    /// Returns the one owner whose links can match, if there is one.
    pub fn owner(&self) -> Option<&str> {
        self.visible.as_deref().or(self.owner.as_deref())
    }
}

fn search_for(text: &str) -> Result<Search, Error> {
    if text.len() > SEARCH_MAX_BYTES {
        return Err(Error::field("q", format_args!("is longer than {SEARCH_MAX_BYTES} bytes")));
    }
    Ok(Search::new(text))
}
