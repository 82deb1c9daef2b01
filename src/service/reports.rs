//! The list of tags, and the most frequent misses.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::lookup::domain_named;
use super::{Caller, Error, Lane, Shortener, StatsSpan};
use crate::access::Allow;
use crate::analytics::Miss;
use crate::limits::{MISSES_MAX_ROWS, PAGE_MAX_TAGS};
use crate::link::fields::JsonTime;
use crate::store::LinkRef;
use crate::wire::{LinkFilter, MissList, MissView, TagPage, TagView};

impl Shortener {
    /// Returns up to `limit` tags of the matching links, in order of name. A cursor is the last name
    /// of the page before.
    pub async fn tags(
        &self,
        caller: &Caller,
        query: LinkFilter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<TagPage, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        let mut filter = self.filter(caller, &query).await?;
        let (owner, limit) = (filter.owner().map(String::from), limit.min(PAGE_MAX_TAGS));
        // One more than the page, to tell whether there is another.
        let (mut tags, mut failure) = (BTreeMap::<String, [u64; 2]>::new(), None);
        let count = |link: LinkRef<'_>| {
            let mut wanted = link.tags().filter(|tag| Some(*tag) > cursor).peekable();
            if wanted.peek().is_none() || !filter.matches(link) {
                return ControlFlow::Continue(());
            }
            let clicks = self.clicks.exact_total_of_record(link).map_err(|it| failure = Some(it));
            let Ok(clicks) = clicks else { return ControlFlow::Break(()) };
            for tag in wanted {
                if let Some(sums) = tags.get_mut(tag) {
                    *sums = [sums[0] + 1, sums[1].saturating_add(clicks)];
                    continue;
                }
                tags.insert(tag.to_owned(), [1, clicks]);
                if tags.len() > limit + 1 {
                    tags.pop_last();
                }
            }
            ControlFlow::Continue(())
        };
        self.scan_in_steps(caller, owner.as_deref(), None, count).await?;
        failure.map_or(Ok(()), Err)?;
        let has_more = tags.len() > limit;
        let view = |(name, [links, clicks]): (String, [u64; 2])| TagView { name, links, clicks };
        let tags: Vec<_> = tags.into_iter().take(limit).map(view).collect();
        Ok(TagPage {
            next_cursor: tags.last().filter(|_| has_more).map(|it| it.name.clone()),
            tags,
        })
    }

    /// Returns the paths that most often led nowhere, on one domain or on all.
    pub async fn misses(
        &self,
        caller: &Caller,
        domain: Option<&str>,
        span: StatsSpan,
        limit: usize,
    ) -> Result<MissList, Error> {
        caller.require(Allow::Auditors)?;
        self.enter(Lane::Slow, caller).await?;
        let (analytics, view) = (self.analytics()?, self.store.view());
        let catalog = view.catalog();
        let only = domain.map(|name| domain_named(catalog, Some(name))).transpose()?;
        let wanted = |id| only.map_or_else(|| catalog.domain(id).is_some(), |only| only == id);
        let (days, misses) =
            analytics.misses(span.times(caller.now())?, wanted, limit.min(MISSES_MAX_ROWS))?;
        let view = |Miss { domain, path, count, last_at }| MissView {
            domain: catalog.host_name(domain).into(),
            path,
            count,
            last_at: JsonTime(last_at),
        };
        let [from, to] = [days.start, days.end].map(JsonTime);
        Ok(MissList { misses: misses.into_iter().map(view).collect(), from, to })
    }
}
