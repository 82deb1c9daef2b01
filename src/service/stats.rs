//! The statistics of one link, or of the links that a caller sees and chooses.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::filter::Filter;
use super::{Caller, Error, Lane, LinkName, Shortener};
use crate::access::Allow;
use crate::analytics::{self, Analytics, Interval, LinkClicks, Report, Share, Stats, StatsQuery};
use crate::limits::EXACT_TOP_MAX_LINKS;
use crate::link::{Link, LinkId};
use crate::store::LinkRef;
use crate::sys::clock::{DAY_SECS, UnixSecs};
use crate::visitor::OTHER;
use crate::wire::LinkFilter;

const DEFAULT_SPAN_SECS: u64 = 30 * DAY_SECS;
const BOT_STEP_LINKS: usize = 64;
/// A cluster counts smaller groups of links at once, as it must ask the database for each.
const CLUSTER_GROUP_IDS: LinkId = 4096;

/// The time that statistics cover, and how it is divided.
pub struct StatsSpan {
    /// By default, 30 days before `to`.
    pub from: Option<UnixSecs>,
    /// The first second that is left out. By default, the span runs to now.
    pub to: Option<UnixSecs>,
    pub interval: Interval,
    pub zone: TimeZone,
}

impl StatsSpan {
    pub(super) fn times(&self, now: UnixSecs) -> Result<Range<UnixSecs>, Error> {
        let to = self.to.unwrap_or(now + 1);
        let from = self.from.unwrap_or(to.saturating_sub(DEFAULT_SPAN_SECS));
        if from > to {
            return Err(Error::field("from", "must not be after `to`, which is now by default"));
        }
        Ok(from..to)
    }
}

/// The stats of one link.
#[derive(Serialize, JsonSchema)]
pub struct LinkStats {
    #[serde(flatten)]
    pub stats: Stats,
    /// With rules: the humans sent to each of their targets, and to the link's own `url`.
    targets: Vec<Share>,
}

/// The stats of many links.
#[derive(Serialize, JsonSchema)]
pub struct OverallStats {
    #[serde(flatten)]
    pub stats: Stats,
    /// Up to ten, most clicked first.
    top_links: Vec<TopLink>,
    /// False if a link that is left out might have more clicks than one of those.
    top_links_exact: bool,
}

/// A link and its clicks in the span.
#[derive(Serialize, JsonSchema)]
struct TopLink {
    code: String,
    domain: String,
    short_url: String,
    url: String,
    title: Option<String>,
    clicks: u64,
    humans: u64,
    bots: u64,
}

impl Shortener {
    pub async fn link_stats(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        span: StatsSpan,
    ) -> Result<LinkStats, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        let link = self.link(caller, name)?;
        let mut report = self.report(caller, &span)?;
        report.add_links(&[link.id])?;
        let stats = report.finish();
        Ok(LinkStats { targets: targets_of(&link, &stats), stats })
    }

    /// Returns the stats of the links that the caller sees and that match `query` now. A link in the
    /// trash counts for its owner and its domain, but has left its tags.
    pub async fn overall_stats(
        &self,
        caller: &Caller,
        query: LinkFilter,
        span: StatsSpan,
    ) -> Result<OverallStats, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        if query.owner.as_deref().is_some_and(|owner| !caller.principal.sees(owner)) {
            return Err(Error::forbidden("owner: this key sees only its own owner's links"));
        }
        let query = LinkFilter { with_trash: query.tag.is_none(), ..query };
        let mut filter = self.filter(caller, &query).await?;
        let owner = filter.owner().map(String::from);
        let has_one_domain = self.store.view().catalog().domains().count() == 1;
        let others =
            LinkFilter { owner: None, domain: query.domain.filter(|_| !has_one_domain), ..query };
        let report = self.report(caller, &span)?;
        let stats = if others.is_empty() {
            let mut stats = report.of_owner(owner.as_deref())?;
            if !stats.top_links.is_exact && self.are_few(caller, &filter).await? {
                let report = self.report(caller, &span)?;
                stats.top_links = self.add_up(caller, &mut filter, report).await?.top_links;
            }
            stats
        } else {
            self.add_up(caller, &mut filter, report).await?
        };
        let mut top_links = Vec::new();
        for top in &stats.top_links.links {
            let link = self.find_by_id(top.link)?;
            top_links.extend(link.and_then(|link| self.top_link(top, link, owner.as_deref())));
        }
        Ok(OverallStats { top_links_exact: stats.top_links.is_exact, stats, top_links })
    }

    /// Returns the days that the rollups hold, up to ten years, or `None` if analytics are off.
    pub fn kept_span(&self, now: UnixSecs) -> Option<StatsSpan> {
        let first_day = self.analytics.as_ref()?.first_kept_day().unwrap_or(0);
        let from =
            (first_day.max(0).unsigned_abs() * DAY_SECS).max(now.saturating_sub(3653 * DAY_SECS));
        Some(StatsSpan { from: Some(from), to: None, interval: Interval::Day, zone: TimeZone::UTC })
    }

    /// Returns the bots' clicks that the rollups hold of each of these links, by its ID.
    pub async fn bot_clicks(
        &self,
        caller: &Caller,
        links: &[Link],
    ) -> Result<HashMap<LinkId, u64>, Error> {
        let clicked = links.iter().filter(|link| self.clicks.counted_for_display(link.id) > 0);
        let mut ids = Vec::from_iter(clicked.map(|link| link.id));
        let Some(span) = self.kept_span(caller.now()).filter(|_| !ids.is_empty()) else {
            return Ok(HashMap::new());
        };
        self.enter(Lane::Slow, caller).await?;
        ids.sort_unstable();
        let oldest = links.iter().map(|link| link.spec.created_at.min(caller.now())).min();
        let mut report = self.report(caller, &StatsSpan { from: span.from.max(oldest), ..span })?;
        let mut bots = HashMap::new();
        for group in ids.chunks(BOT_STEP_LINKS) {
            bots.extend(report.count_links(group)?.into_iter().map(|it| (it.link, it.bots)));
            self.give_way(caller).await?;
        }
        Ok(bots)
    }

    pub(super) fn analytics(&self) -> Result<&Analytics, Error> {
        let off = || Error::not_found("there are no stats: the server runs with --analytics off");
        self.analytics.as_ref().ok_or_else(off)
    }

    fn report(&self, caller: &Caller, span: &StatsSpan) -> Result<Report, Error> {
        let analytics = self.analytics()?;
        let Range { start: from, end: to } = span.times(caller.now())?;
        Ok(analytics.report(&StatsQuery {
            from,
            to,
            interval: span.interval,
            zone: span.zone.clone(),
        })?)
    }

    /// Whether a scan with this filter reads few enough links for each of them to be counted.
    async fn are_few(&self, caller: &Caller, filter: &Filter) -> Result<bool, Error> {
        let mut links = 0;
        let count = |_: LinkRef<'_>| {
            links += 1;
            if links > EXACT_TOP_MAX_LINKS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        self.scan_in_steps(caller, filter.owner(), None, count).await?;
        Ok(links <= EXACT_TOP_MAX_LINKS)
    }

    /// Adds every link that matches to a report.
    async fn add_up(
        &self,
        caller: &Caller,
        filter: &mut Filter,
        mut report: Report,
    ) -> Result<Stats, Error> {
        let (owner, mut group, mut added) = (filter.owner().map(String::from), Vec::new(), Ok(()));
        let group_ids =
            if self.cluster.is_some() { CLUSTER_GROUP_IDS } else { analytics::BLOCK_IDS };
        let mut add = |group: &mut Vec<LinkId>| {
            group.reverse();
            report.add_links(group).map(|()| group.clear())
        };
        let collect = |link: LinkRef<'_>| {
            if group
                .first()
                .is_some_and(|&first: &LinkId| first / group_ids != link.id() / group_ids)
            {
                added = add(&mut group);
            }
            group.extend(filter.matches(link).then(|| link.id()));
            if added.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        self.scan_in_steps(caller, owner.as_deref(), None, collect).await?;
        added.and_then(|()| add(&mut group))?;
        Ok(report.finish())
    }

    /// Returns `None` for a link that has just been given away, and whose clicks have yet to follow.
    fn top_link(&self, top: &LinkClicks, link: Link, owner: Option<&str>) -> Option<TopLink> {
        if owner.is_some_and(|owner| owner != link.spec.owner) {
            return None;
        }
        let view = self.store.view();
        Some(TopLink {
            code: link.code.to_string(),
            domain: view.catalog().domain(link.domain)?.host.to_string(),
            short_url: self.short_url(view.catalog(), link.domain, &link.code),
            url: link.spec.target.into_string(),
            title: link.spec.title,
            clicks: top.clicks(),
            humans: top.humans,
            bots: top.bots,
        })
    }
}

/// Names the targets that a link has now. Visitors who were sent anywhere else, or who came before it
/// had rules, are `(other)`.
fn targets_of(link: &Link, stats: &Stats) -> Vec<Share> {
    if link.spec.rules.is_empty() {
        return Vec::new();
    }
    let share = |url: &[u8]| {
        let clicks = stats.targets.get(&analytics::target_key(url).get());
        Share { name: String::from_utf8_lossy(url).into(), clicks: clicks.copied().unwrap_or(0) }
    };
    let of_rules = link.spec.rules.iter().flat_map(|rule| rule.as_ref().targets()).map(share);
    let own = Some(share(link.spec.target.as_bytes())).filter(|own| own.clicks > 0);
    let mut targets: Vec<_> = of_rules.chain(own).collect();
    targets.sort_by(Share::largest_first);
    targets.dedup();
    let other = stats.humans.saturating_sub(targets.iter().map(|target| target.clicks).sum());
    targets.extend(analytics::shares([(OTHER, other)]));
    targets
}

impl From<analytics::Error> for Error {
    fn from(error: analytics::Error) -> Self {
        if let analytics::Error::Invalid(cause) = error {
            return Self::invalid(cause);
        }
        tracing::warn!("cannot answer for stats: {error}");
        Self::unavailable("the rollups cannot be read; the server's log has the cause")
    }
}
