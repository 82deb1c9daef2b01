//! Numbered pages of links in any order, with totals, as other products' APIs have them. Each takes at
//! least one pass over the caller's links.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::optimistic::too_contended;
use super::{Caller, Error, Lane, Shortener};
use crate::access::Allow;
use crate::limits::{NUMBERED_PAGE_MAX_BYTES, NUMBERED_PAGE_MAX_LINKS};
use crate::link::{Link, LinkId};
use crate::store::{ErrorKind, LinkRef};
use crate::sys::select::PageSelector;
use crate::wire::LinkFilter;

/// Texts that begin with so many equal bytes are in the order of their links' IDs.
const SORTED_TEXT_MAX_BYTES: usize = 256;
/// Each narrows the search about sixteenfold.
const PASSES_MAX: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortKey {
    #[default]
    Created,
    Clicks,
    Code,
    Target,
    /// The target stands in for a missing one.
    Title,
    Random,
}

/// The default is for the totals alone.
#[derive(Clone, Copy, Default)]
pub struct Ranking {
    pub by: SortKey,
    pub descending: bool,
    pub skip: u64,
    pub take: u64,
    pub sums_clicks: bool,
}

#[derive(Default)]
pub struct Ranked {
    pub links: Vec<Link>,
    /// How many links match, on all pages.
    pub total: u64,
    /// Their clicks, with `sums_clicks`.
    pub clicks: u64,
}

type Key = (u64, Vec<u8>, LinkId);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Ascending(Key),
    Descending(Reverse<Key>),
}

impl Shortener {
    /// Returns a page of the links that match `query` and pass `test`.
    pub async fn ranked(
        &self,
        caller: &Caller,
        (query, test): (LinkFilter, impl Fn(LinkRef<'_>) -> bool),
        Ranking { by, descending, skip, take, sums_clicks }: Ranking,
    ) -> Result<Ranked, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        let mut filter = self.filter(caller, &query).await?;
        let (owner, seed) = (filter.owner().map(String::from), fastrand::u64(..));
        let most = NUMBERED_PAGE_MAX_LINKS as u64;
        let mut selector = PageSelector::new(skip, take.min(most) as usize, seed);
        for _ in 0..PASSES_MAX {
            let (mut total, mut clicks, mut failure) = (0_u64, 0_u64, None);
            let offer = |link: LinkRef<'_>| {
                if !(filter.matches(link) && test(link)) {
                    return ControlFlow::Continue(());
                }
                let own = (sums_clicks || by == SortKey::Clicks)
                    .then(|| self.clicks.exact_total_of_record(link));
                let Ok(own) = own.unwrap_or(Ok(0)).map_err(|it| failure = Some(it)) else {
                    return ControlFlow::Break(());
                };
                (total, clicks) = (total + 1, clicks.saturating_add(own));
                let key = key_of(link, by, own, seed);
                selector.offer(if descending {
                    Place::Descending(Reverse(key))
                } else {
                    Place::Ascending(key)
                });
                ControlFlow::Continue(())
            };
            self.scan_in_steps(caller, owner.as_deref(), None, offer).await?;
            failure.map_or(Ok(()), Err)?;
            if take.min(total.saturating_sub(skip)) > most {
                return Err(Error::field(
                    "limit",
                    format_args!("a page can have at most {most} links"),
                ));
            }
            if let Some(page) = selector.end_pass() {
                return Ok(Ranked { links: self.read_page(caller, page).await?, total, clicks });
            }
        }
        Err(too_contended())
    }

    async fn read_page(&self, caller: &Caller, page: Vec<Place>) -> Result<Vec<Link>, Error> {
        let (mut links, mut bytes) = (Vec::new(), 0);
        for Place::Ascending((.., id)) | Place::Descending(Reverse((.., id))) in page {
            // It may have been given away since.
            let link = self.find_by_id(id)?.filter(|it| caller.principal.sees(&it.spec.owner));
            links.extend(link.inspect(|link| bytes += link.spec.text_bytes()));
            if bytes > NUMBERED_PAGE_MAX_BYTES {
                let cause = format!(
                    "the page's links take over {} MiB: ask for fewer",
                    NUMBERED_PAGE_MAX_BYTES >> 20
                );
                return Err(Error::new(ErrorKind::TooLarge, cause).at("limit"));
            }
            self.give_way(caller).await?;
        }
        Ok(links)
    }
}

fn key_of(link: LinkRef<'_>, by: SortKey, clicks: u64, seed: u64) -> Key {
    let (number, text): (_, &[u8]) = match by {
        SortKey::Created => (link.created_at(), b""),
        SortKey::Clicks => (clicks, b""),
        SortKey::Random => (xxh3_64_with_seed(&link.id().to_le_bytes(), seed), b""),
        SortKey::Code => (0, link.code()),
        SortKey::Target => (0, link.target()),
        SortKey::Title => (0, link.title().map_or(link.target(), str::as_bytes)),
    };
    (number, text[..text.len().min(SORTED_TEXT_MAX_BYTES)].to_ascii_lowercase(), link.id())
}
