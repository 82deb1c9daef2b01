//! Decides a visit that no link answers: by the domain's root, its patterns, or as a miss.

use super::decide::{Inquiry, not_found_url, permanent_caching, wrong_method};
use super::location::Forward;
use super::{Absence, Caching, Redirect, Source, VisitOutcome};
use crate::link::{DomainId, RedirectStatus};
use crate::pattern::{CompiledPattern, MatchScratch, TooCostly};
use crate::store::Catalog;
use crate::visitor::{Circumstances, Sender};

impl<'a, C: Circumstances> Inquiry<'a, '_, C> {
    #[inline(never)]
    pub fn without_link(self, domain: DomainId, scratch: &'a mut MatchScratch) -> VisitOutcome<'a> {
        let Self { catalog, blocklist, request, circumstances, .. } = self;
        let miss = || VisitOutcome::Miss(not_found_url(catalog, domain, request), Absence::Unknown);
        let root_url = (request.path == "/").then(|| root_url(catalog, domain));
        let otherwise = || match root_url {
            Some(url) => wrong_method(RedirectStatus::Found, request.method)
                .unwrap_or(VisitOutcome::Home(url)),
            None => miss(),
        };
        let Some(patterns) = catalog.patterns(domain).filter(|_| root_url.flatten().is_none())
        else {
            return otherwise();
        };
        let (sender, mut varies) = (Sender::new(request, circumstances), false);
        let holds = |pattern: &CompiledPattern, _: &[u8]| {
            varies |= !pattern.pattern.conditions.is_empty();
            pattern.conditions().hold(&sender)
        };
        let found =
            match patterns.find(request.path, request.query.unwrap_or_default(), scratch, holds) {
                Ok(Some(found)) => found,
                Ok(None) => return otherwise(),
                Err(TooCostly) => return VisitOutcome::TooLong,
            };
        let (pattern, source) = (&found.pattern, Source::Pattern(found));
        if pattern.status == RedirectStatus::Gone {
            return VisitOutcome::Gone(source);
        }
        if blocklist.blocks(&scratch.target) {
            return miss();
        }
        wrong_method(pattern.status, request.method).unwrap_or(VisitOutcome::Redirect(Redirect {
            source,
            status: pattern.status.number(),
            caching: match pattern.status.is_permanent() && !varies {
                true => permanent_caching(catalog, domain, u64::MAX),
                false => Caching::Nobody,
            },
            names_short_url: false,
            target: &scratch.target,
            forward: Forward::of_query(pattern.forward_query, pattern.query_merge, request.query),
        }))
    }
}

pub fn root_url(catalog: &Catalog, domain: DomainId) -> Option<&[u8]> {
    Some(catalog.domain(domain)?.settings.root_url.as_ref()?.as_bytes())
}
