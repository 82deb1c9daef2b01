//! Says what a visitor of an address would get, and why.

use std::net::IpAddr;

use url::Url;

use super::{Caller, Error, Lane, Shortener};
use crate::access::Allow;
use crate::link::LinkState;
use crate::link::fields::JsonTime;
use crate::redirect::{Cause, Explained, SupposedVisitor, domain_of, explain};
use crate::store::{View, unless_damaged};
use crate::visitor::Country;
use crate::wire::{ExplainedBy, Explanation};

/// An address, and what is to be supposed of its visitor.
#[derive(Default)]
pub struct ExplainQuery<'a> {
    /// A URL, perhaps without its scheme, or a path on the default domain.
    pub url: &'a str,
    pub user_agent: &'a str,
    pub language: &'a str,
    pub country: Option<&'a str>,
    pub address: Option<IpAddr>,
    pub at: Option<JsonTime>,
}

impl Shortener {
    /// A key that sees only its owner's links learns nothing of any other address, not even that it is free.
    pub async fn explain(
        &self,
        caller: &Caller,
        query: ExplainQuery<'_>,
    ) -> Result<Explanation, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        let (url, visitor) = (self.visited_url(query.url)?, self.supposed_visitor(caller, &query)?);
        let view = self.store.view();
        let Explained { domain, cause, status, location, .. } =
            self.suppose_visit(&view, &url, &visitor)?;
        let hidden = Explanation { url: url.into(), ..Explanation::default() };
        let is_visible = match &cause {
            Cause::Link(link, _) => caller.principal.sees(&link.spec.owner),
            _ => caller.require(Allow::Auditors).is_ok(),
        };
        if !is_visible {
            return Ok(hidden);
        }
        let name = Some(view.catalog().host_name(domain).into());
        let told = |by| Explanation { by, status, location, domain: name, ..hidden };
        Ok(match cause {
            Cause::Link(link, rule) => {
                let state = LinkState::of(link.spec.flags, link.spec.limits, visitor.now);
                let rule = rule.filter(|_| state == LinkState::Live);
                let by = if rule.is_some() { ExplainedBy::Rule } else { ExplainedBy::Link };
                let link = Some(self.show(view.catalog(), *link));
                Explanation { link, state: Some(state), index: rule, ..told(by) }
            }
            Cause::Pattern(pattern) => {
                let all = view.catalog().patterns(domain).map_or(&[][..], |set| set.patterns());
                let index = all.iter().position(|other| other.id == pattern.id);
                Explanation {
                    pattern: Some(self.show_pattern(&pattern)),
                    index,
                    ..told(ExplainedBy::Pattern)
                }
            }
            Cause::File => told(ExplainedBy::File),
            Cause::RootUrl => told(ExplainedBy::RootUrl),
            Cause::NotFoundUrl => told(ExplainedBy::NotFoundUrl),
            Cause::Server => told(ExplainedBy::Server),
            Cause::Nothing => told(ExplainedBy::Nothing),
        })
    }

    pub(super) fn suppose_visit(
        &self,
        view: &View,
        url: &Url,
        visitor: &SupposedVisitor<'_>,
    ) -> Result<Explained, Error> {
        if self.settings.products.serve(url.path()) {
            let domain = domain_of(view.catalog(), url.host_str().unwrap_or_default());
            return Ok(Explained {
                domain,
                cause: Cause::Server,
                status: None,
                location: None,
                locations: Vec::new(),
            });
        }
        let remote = self.as_shard().map(|shard| shard as _);
        let explained =
            unless_damaged(|| explain(view, remote, &self.blocklist.load(), url, visitor))?;
        explained.ok_or_else(|| Error::unavailable("the cluster's database cannot be reached"))
    }

    pub(super) fn visited_url(&self, text: &str) -> Result<Url, Error> {
        let base = &self.settings.base_url;
        let whole = match text.trim() {
            "" => return Err(Error::field("url", "is required")),
            path if path.starts_with('/') => {
                format!("{}{path}", base.origin().ascii_serialization())
            }
            url if url.split('/').next().is_some_and(|first| first.ends_with(':')) => url.into(),
            rest => format!("{}://{rest}", base.scheme()),
        };
        let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| Error::field("url", "must be an http or https URL, or a path"))
    }

    pub(super) fn supposed_visitor<'a>(
        &self,
        caller: &Caller,
        query: &ExplainQuery<'a>,
    ) -> Result<SupposedVisitor<'a>, Error> {
        let ExplainQuery { user_agent, language, country, address, at, .. } = *query;
        let parse = |code: &str| code.as_bytes().try_into().ok().and_then(Country::from_code);
        let invalid = || Error::field("country", "must be an ISO code of two letters");
        let named = country.map(|code| parse(code).ok_or_else(invalid)).transpose()?;
        let country = named.or_else(|| self.settings.countries.geoip.as_ref()?.country(address?));
        Ok(SupposedVisitor {
            user_agent,
            language,
            address,
            country,
            now: at.map_or(caller.now(), |it| it.0),
        })
    }
}
