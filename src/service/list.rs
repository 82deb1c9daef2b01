//! Reads many links: a page of a list, or all of an export.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::filter::Filter;
use super::{Caller, Error, Lane, Shortener};
use crate::access::Allow;
use crate::cluster::ScanOrder;
use crate::limits::{PAGE_DEFAULT_LINKS, PAGE_MAX_BYTES, PAGE_MAX_LINKS};
use crate::link::{Link, LinkId};
use crate::store::{LinkRef, unless_damaged};
use crate::wire::export::{ExportFormat, ExportWriter, ExportedLink};
use crate::wire::{LinkFilter, LinkOrder, LinkPage};

/// How much text a scan reads in one step, and what a link counts for besides its text.
const STEP_BYTES: usize = 64 << 10;
const LINK_BYTES: usize = 128;

/// Some links, and the cursor of the next page.
type Page = (Vec<Link>, Option<String>);

impl Shortener {
    /// Returns up to `limit` links that follow `cursor`, which is from the page before.
    pub async fn list(
        &self,
        caller: &Caller,
        (query, order): (LinkFilter, LinkOrder),
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<LinkPage, Error> {
        caller.require(Allow::Readers)?;
        let is_plain = query == LinkFilter::default()
            && order == LinkOrder::Created
            && caller.principal.only_owner().is_none();
        if !is_plain || limit > PAGE_DEFAULT_LINKS || self.as_shard().is_some() {
            self.enter(Lane::Slow, caller).await?;
        } else {
            self.enter_for_lookup(caller).await?;
        }
        let (filter, limit) = (self.filter(caller, &query).await?, limit.min(PAGE_MAX_LINKS));
        let (links, next_cursor) = match order {
            LinkOrder::Created => self.newest(caller, filter, cursor, limit).await?,
            LinkOrder::Clicks => self.most_clicked(caller, filter, cursor, limit).await?,
        };
        let view = self.store.view();
        Ok(LinkPage {
            links: links.into_iter().map(|it| self.show(view.catalog(), it)).collect(),
            next_cursor,
        })
    }

    /// A cursor is the last ID of the page before. IDs only rise, so no change shifts a later page.
    async fn newest(
        &self,
        caller: &Caller,
        mut filter: Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        let cursor = cursor.map(str::parse).transpose().map_err(|_| wrong_cursor())?;
        let owner = filter.owner().map(String::from);
        let (mut links, mut page_bytes, mut more) = (Vec::new(), 0, false);
        let collect = |link: LinkRef<'_>| {
            if filter.matches(link) {
                more = links.len() == limit || page_bytes >= PAGE_MAX_BYTES;
                if more {
                    return ControlFlow::Break(());
                }
                page_bytes += link.stored_bytes();
                links.push(link.to_link());
            }
            ControlFlow::Continue(())
        };
        self.scan_in_steps(caller, owner.as_deref(), cursor, collect).await?;
        let next_cursor = links.last().filter(|_| more).map(|last| last.id.to_string());
        Ok((links, next_cursor))
    }

    /// Scans all links for each page. A cursor is the clicks and the ID of the last link before.
    async fn most_clicked(
        &self,
        caller: &Caller,
        mut filter: Filter,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page, Error> {
        let parse = |text: &str| {
            text.split_once('-').and_then(|(clicks, id)| clicks.parse().ok().zip(id.parse().ok()))
        };
        let after = cursor.map(|text| parse(text).ok_or_else(wrong_cursor)).transpose()?;
        let owner = filter.owner().map(String::from);
        // One more than the page, to tell whether there is another.
        let (mut top, mut failure) = (BTreeSet::<(u64, LinkId)>::new(), None);
        let rank = |link: LinkRef<'_>| {
            if filter.matches(link) {
                let clicks =
                    self.clicks.exact_total_of_record(link).map_err(|it| failure = Some(it));
                let Ok(place) = clicks.map(|clicks| (clicks, link.id())) else {
                    return ControlFlow::Break(());
                };
                let is_high = top.len() <= limit || top.first() < Some(&place);
                if is_high
                    && after.is_none_or(|after| place < after)
                    && top.insert(place)
                    && top.len() > limit + 1
                {
                    top.pop_first();
                }
            }
            ControlFlow::Continue(())
        };
        self.scan_in_steps(caller, owner.as_deref(), None, rank).await?;
        failure.map_or(Ok(()), Err)?;
        let (mut links, mut page_bytes, mut last, is_cut) =
            (Vec::new(), 0, None, top.len() > limit);
        while links.len() < limit
            && page_bytes < PAGE_MAX_BYTES
            && let Some((clicks, id)) = top.pop_last()
        {
            // It may have been given away since.
            let link = self.find_by_id(id)?.filter(|it| caller.principal.sees(&it.spec.owner));
            links.extend(link.inspect(|link| page_bytes += link.spec.text_bytes()));
            last = Some(format!("{clicks}-{id}"));
            self.give_way(caller).await?;
        }
        Ok((links, last.filter(|_| is_cut || !top.is_empty())))
    }

    /// Returns a function that writes the matching links, oldest first, and blocks while it does.
    /// They are as of this call, except on a shard, which reads the database page by page.
    pub async fn export(
        self: &Arc<Self>,
        caller: &Caller,
        query: LinkFilter,
        format: ExportFormat,
    ) -> Result<impl FnOnce(&mut dyn io::Write) -> io::Result<()> + Send + use<>, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Long, caller).await?;
        let mut filter = self.filter(caller, &query).await?;
        let (this, snapshot) = (Arc::clone(self), self.store.snapshot());
        let (is_admin, cancellation) = (caller.principal.is_admin(), caller.cancellation.clone());
        // An import stores the exported clicks. If they cannot be read, say so before the reply begins.
        self.clicks.counted_on_all_nodes(0)?;
        Ok(move |out: &mut dyn io::Write| {
            let mut writer = ExportWriter::new(format, out)?;
            let mut steps = ScanSteps::default();
            let mut write = |link: LinkRef<'_>| {
                if steps.ends_with(link) {
                    cancellation.check()?;
                }
                if !filter.matches(link) {
                    return Ok(());
                }
                let password_hash = link.password_hash().filter(|_| is_admin).map(String::from);
                let link = link.to_link();
                let clicks = this.clicks.exact_total(&link).map_err(io::Error::other)?;
                let link = this.show_with_clicks(snapshot.catalog(), clicks, link);
                writer.write(&ExportedLink { link, password_hash })
            };
            if let Some(shard) = this.as_shard() {
                let mut written = Ok(());
                let scanned = shard.scan(ScanOrder::OldestFirst, |link| {
                    written = write(link);
                    if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
                });
                scanned.map_err(io::Error::other).and(written)?;
            } else {
                unless_damaged(|| snapshot.links().try_for_each(write))
                    .map_err(io::Error::other)??;
            }
            writer.finish()
        })
    }

    /// As [`Self::scan`], but it lets other callers use the thread, and fails once it is cancelled.
    pub(super) async fn scan_in_steps(
        &self,
        caller: &Caller,
        owner: Option<&str>,
        mut before: Option<LinkId>,
        mut visit: impl FnMut(LinkRef<'_>) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let mut steps = ScanSteps::default();
        loop {
            self.scan(owner, before.take(), |link| {
                visit(link)?;
                if steps.ends_with(link) && self.must_pause(caller) {
                    before = Some(link.id());
                    return ControlFlow::Break(());
                }
                ControlFlow::Continue(())
            })?;
            if before.is_none() {
                return Ok(());
            }
            self.pause(caller).await?;
        }
    }
}

pub(super) fn wrong_cursor() -> Error {
    Error::field("cursor", "is not the next_cursor of a page")
}

/// Divides a scan into steps of about equal work.
#[derive(Default)]
struct ScanSteps {
    bytes: usize,
}

impl ScanSteps {
    /// Counts a link, and returns whether a step ends with it.
    fn ends_with(&mut self, link: LinkRef<'_>) -> bool {
        self.bytes += LINK_BYTES + link.stored_bytes();
        let ends = self.bytes >= STEP_BYTES;
        if ends {
            self.bytes = 0;
        }
        ends
    }
}
