//! Tests links against a filter.

use std::ops::Range;

use jiff::tz::TimeZone;
use rustc_hash::FxHashSet;

use super::lookup::domain_named;
use super::search::Search;
use super::{Caller, Error, Shortener};
use crate::access::Blocklist;
use crate::limits::TAGS_MAX;
use crate::link::{DomainId, KeyId, LinkId, LinkState, parse_time_or_date};
use crate::store::{Catalog, LinkRef, Note, Topic};
use crate::sys::clock::UnixSecs;
use crate::wire::LinkFilter;

const SEARCH_MAX_BYTES: usize = 2048;

/// A [`LinkFilter`], narrowed to what its caller may see.
pub(super) struct Filter {
    /// The one owner whose links the caller may see.
    visible: Option<String>,
    owner: Option<String>,
    domain: Option<DomainId>,
    sync: Option<String>,
    state: Option<LinkState>,
    key_id: Option<KeyId>,
    created: Option<Range<UnixSecs>>,
    with_trash: bool,
    now: UnixSecs,
    tags: Vec<String>,
    target_host: Option<Blocklist>,
    search: Option<Search>,
    /// The links that had the last three in an earlier version, if that counts.
    matched_earlier: FxHashSet<LinkId>,
}

impl Shortener {
    /// With `with_history`, this reads all of the history.
    pub(super) async fn filter(
        &self,
        caller: &Caller,
        asked: &LinkFilter,
    ) -> Result<Filter, Error> {
        let mut filter = Filter::new(caller, self.store.view().catalog(), asked)?;
        if asked.with_history {
            let test = |note: Note| {
                let is_match = |link| filter.is_visible(link) && filter.has_content(link);
                if note.version_record().is_some_and(is_match) {
                    filter.matched_earlier.insert(note.key.id);
                }
            };
            self.scan_notes(caller, Topic::History, None, test).await?;
        }
        Ok(filter)
    }
}

impl Filter {
    fn new(caller: &Caller, catalog: &Catalog, asked: &LinkFilter) -> Result<Self, Error> {
        let LinkFilter {
            q,
            tag: _,
            owner,
            domain,
            sync,
            state,
            target_host,
            key_id,
            created_from,
            created_to,
            with_trash,
            with_history: _,
        } = asked;
        let time = |name, text, is_end| {
            // An unescaped plus, as in an offset, arrives as a space.
            let time = given(text)
                .map(|it| parse_time_or_date(&it.replace(' ', "+"), &TimeZone::UTC, is_end));
            time.transpose().map_err(|cause| Error::field(name, cause))
        };
        let (from, to) =
            (time("created_from", created_from, false)?, time("created_to", created_to, true)?);
        let tags = Vec::from_iter(asked.tags().cloned());
        if tags.len() > TAGS_MAX {
            return Err(Error::field("tag", format_args!("can be given at most {TAGS_MAX} times")));
        }
        let hosts = |host| {
            let cause =
                "is not a host name: give one like example.com, without scheme, port or path";
            Blocklist::of_host(host).ok_or_else(|| Error::field("target_host", cause))
        };
        Ok(Self {
            visible: caller.principal.only_owner().map(String::from),
            owner: given(owner).map(String::from),
            domain: given(domain).map(|name| domain_named(catalog, Some(name))).transpose()?,
            sync: given(sync).map(String::from),
            state: *state,
            key_id: *key_id,
            created: from.or(to).map(|_| from.unwrap_or(0)..to.unwrap_or(UnixSecs::MAX)),
            with_trash: *with_trash,
            now: caller.now(),
            tags,
            target_host: given(target_host).map(hosts).transpose()?,
            search: given(q).map(search_for).transpose()?,
            matched_earlier: FxHashSet::default(),
        })
    }

    pub fn matches(&mut self, link: LinkRef<'_>) -> bool {
        let state = || LinkState::of(link.flags(), link.limits(), self.now);
        self.state.map_or_else(|| self.with_trash || !link.is_trashed(), |wanted| state() == wanted)
            && self.domain.is_none_or(|domain| domain == link.domain())
            && self.sync.as_deref().is_none_or(|name| link.sync() == Some(name))
            && self.is_visible(link)
            && self.owner.as_ref().is_none_or(|owner| owner == link.owner())
            && self.key_id.is_none_or(|id| link.key_id() == Some(id))
            && self.created.as_ref().is_none_or(|span| span.contains(&link.created_at()))
            && (self.has_content(link) || self.matched_earlier.contains(&link.id()))
    }

    fn is_visible(&self, link: LinkRef<'_>) -> bool {
        self.visible.as_ref().is_none_or(|owner| owner == link.owner())
    }

    fn has_content(&mut self, link: LinkRef<'_>) -> bool {
        let of_rules = || link.rules().flat_map(|rule| rule.targets());
        self.tags.iter().all(|wanted| link.tags().any(|tag| tag == wanted))
            && self.target_host.as_ref().is_none_or(|hosts| {
                hosts.blocks(link.target()) || of_rules().any(|it| hosts.blocks(it))
            })
            && self.search.as_mut().is_none_or(|search| {
                search.is_in(link.target())
                    || of_rules().any(|it| search.is_in(it))
                    || search.is_in(link.code())
                    || link.title().is_some_and(|title| search.is_in(title.as_bytes()))
            })
    }

    /// Returns the one owner whose links can match, if there is one.
    pub fn owner(&self) -> Option<&str> {
        self.visible.as_deref().or(self.owner.as_deref())
    }
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

fn search_for(text: &str) -> Result<Search, Error> {
    if text.len() > SEARCH_MAX_BYTES {
        return Err(Error::field("q", format_args!("is longer than {SEARCH_MAX_BYTES} bytes")));
    }
    Ok(Search::new(text))
}
