//! The statistics of one link, or of all the links that a caller sees.

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Caller, Error, Lane, LinkName, Shortener};
use crate::access::Allow;
use crate::analytics::{self, Interval, LinkClicks, Stats, StatsQuery, StatsScope};
use crate::link::Link;
use crate::sys::clock::UnixSecs;

const DEFAULT_SPAN_SECS: u64 = 30 * 24 * 60 * 60;

/// The time that statistics cover, and how it is divided.
pub struct StatsSpan {
    /// By default, 30 days before `to`.
    pub from: Option<UnixSecs>,
    /// The first second that is left out. By default, the span runs to now.
    pub to: Option<UnixSecs>,
    pub interval: Interval,
    pub zone: TimeZone,
}

/// The stats of many links.
#[derive(Serialize, JsonSchema)]
pub struct OverallStats {
    #[serde(flatten)]
    stats: Stats,
    /// Up to ten, most clicked first.
    top_links: Vec<TopLink>,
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
    ) -> Result<Stats, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        self.stats(caller, StatsScope::Link(self.link(caller, name)?.id), span)
    }

    /// Returns the stats of the links that the caller sees, or of one owner's among those.
    pub async fn overall_stats(
        &self,
        caller: &Caller,
        owner: Option<&str>,
        span: StatsSpan,
    ) -> Result<OverallStats, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        if owner.is_some_and(|owner| !caller.principal.sees(owner)) {
            return Err(Error::forbidden("owner: this key sees only its own owner's links"));
        }
        let owner = owner.or(caller.principal.only_owner());
        let scope = owner.map_or(StatsScope::Everyone, |owner| StatsScope::Owner(owner.to_owned()));
        let stats = self.stats(caller, scope, span)?;
        let mut top_links = Vec::new();
        for top in &stats.top_links {
            let link = self.find_by_id(top.link)?;
            top_links.extend(link.and_then(|link| self.top_link(top, link, owner)));
        }
        Ok(OverallStats { stats, top_links })
    }

    fn stats(&self, caller: &Caller, scope: StatsScope, span: StatsSpan) -> Result<Stats, Error> {
        let off = || Error::not_found("there are no stats: the server runs with --analytics off");
        let analytics = self.analytics.as_ref().ok_or_else(off)?;
        let StatsSpan { from, to, interval, zone } = span;
        let to = to.unwrap_or(caller.now() + 1);
        let from = from.unwrap_or(to.saturating_sub(DEFAULT_SPAN_SECS));
        if from > to {
            return Err(Error::field("from", "must not be after `to`, which is now by default"));
        }
        analytics.stats(&StatsQuery { scope, from, to, interval, zone }).map_err(
            |error| match error {
                analytics::Error::Invalid(cause) => Error::invalid(cause),
                error => {
                    tracing::warn!("cannot answer for stats: {error}");
                    Error::unavailable("the rollups cannot be read; the server's log has the cause")
                }
            },
        )
    }

    /// Returns `None` for a link that has been given to another owner since its clicks.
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
            clicks: top.humans + top.bots,
            humans: top.humans,
            bots: top.bots,
        })
    }
}
