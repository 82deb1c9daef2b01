//! Which links a list or an export holds.

use super::caller::Caller;
use super::error::Error;
use super::lookup::domain_named;
use super::search::Search;
use crate::link::DomainId;
use crate::link::LinkState;
use crate::store::{Catalog, LinkRef};
use crate::sys::clock::UnixSecs;

const SEARCH_MAX_BYTES: usize = 2048;

/// What a caller asks a list or an export to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkQuery<'a> {
    /// Text to find in the code, target or title.
    pub q: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub domain: Option<&'a str>,
    /// The name of a synced list.
    pub sync: Option<&'a str>,
    /// Without it, all links match but those in the trash.
    pub state: Option<LinkState>,
}

/// A query, narrowed to what its caller may see.
pub(super) struct Filter {
    /// The one owner whose links the caller may see.
    visible: Option<String>,
    owner: Option<String>,
    domain: Option<DomainId>,
    tag: Option<String>,
    sync: Option<String>,
    state: Option<LinkState>,
    /// Whether links in the trash match when no state is asked for.
    pub with_trash: bool,
    now: UnixSecs,
    search: Option<Search>,
}

impl Filter {
    pub fn new(caller: &Caller, catalog: &Catalog, query: LinkQuery<'_>) -> Result<Self, Error> {
        let LinkQuery { q, tag, owner, domain, sync, state } = query;
        Ok(Self {
            visible: caller.principal.only_owner().map(String::from),
            owner: owner.map(String::from),
            domain: domain.map(|name| domain_named(catalog, Some(name))).transpose()?,
            tag: tag.map(String::from),
            sync: sync.map(String::from),
            state,
            with_trash: false,
            now: caller.now(),
            search: q.map(search_for).transpose()?,
        })
    }

    pub fn matches(&mut self, link: LinkRef<'_>) -> bool {
        let state = || LinkState::of(link.flags(), link.limits(), self.now);
        self.state.map_or_else(|| self.with_trash || !link.is_trashed(), |wanted| state() == wanted)
            && self.domain.is_none_or(|domain| domain == link.domain())
            && self.sync.as_deref().is_none_or(|name| link.sync() == Some(name))
            && [&self.visible, &self.owner].into_iter().flatten().all(|owner| owner == link.owner())
            && self.tag.as_ref().is_none_or(|wanted| link.tags().any(|tag| tag == wanted))
            && self.search.as_mut().is_none_or(|search| {
                search.is_in(link.target())
                    || link.rules().flat_map(|rule| rule.targets()).any(|it| search.is_in(it))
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
