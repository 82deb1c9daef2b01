//! Refuses changes that would make a redirect loop.
//!
//! Only a target with one of this server's hosts can close a loop. Such changes are rare, so they
//! hold one lock from the check to the commit. All others take no lock.

use std::ops::ControlFlow;

use parking_lot::MutexGuard;

use super::{Error, Shortener};
use crate::cluster::Cluster;
use crate::link::{Code, DomainId, Host, Link, Spec, Target};
use crate::redirect::{LoopCheck, LoopError, RemoteLinks};
use crate::store::{DomainSettings, View};

/// How many stored links one batch may follow, over all of its rows.
const FOLLOWS_MAX: usize = 200_000;

/// Hold it until the change is committed, so that no other change can close a loop meanwhile.
pub(super) type LoopLock<'a> = MutexGuard<'a, ()>;

impl Shortener {
    pub(super) fn loop_check<'a>(&'a self, view: &'a View) -> LoopCheck<'a> {
        LoopCheck::new(view, &self.settings.ports, self.as_shard().map(|shard| shard as _))
    }

    /// Whether the target has one of this server's hosts.
    pub(super) fn points_here(&self, target: &Target) -> bool {
        self.loop_check(&self.store.view()).points_here(target.as_bytes())
    }

    /// Fails if storing the link would make a loop. `code` is `None` if it is yet to be generated.
    pub(super) fn refuse_link_loop(
        &self,
        domain: DomainId,
        code: Option<&Code>,
        spec: &Spec,
    ) -> Result<LoopLock<'_>, Error> {
        let loop_lock = self.loop_lock.lock();
        PendingLinks::new(self, &self.store.view()).add(domain, code, spec)?;
        Ok(loop_lock)
    }

    /// Fails if storing the domain would make a loop.
    pub(super) fn refuse_domain_loop(
        &self,
        host: &Host,
        settings: &DomainSettings,
    ) -> Result<LoopLock<'_>, Error> {
        let loop_lock = self.loop_lock.lock();
        let view = self.store.view();
        let mut pending = PendingLinks::new(self, &view);
        pending.check.assume_domain(host, settings);
        let DomainSettings { root_url, not_found_url, other_hosts } = settings;
        for (field, url) in [("root_url", root_url), ("not_found_url", not_found_url)] {
            let follow = |url: &Target| pending.check.follow(url.as_bytes());
            url.iter().try_for_each(follow).map_err(blame(field))?;
        }
        // A new name turns links that led away into links that lead here.
        let is_new = |host: &Host| view.catalog().domain_of(host.as_str().as_bytes()).is_none();
        if other_hosts.iter().chain([host]).any(is_new) {
            pending.follow_stored().map_err(blame("other_hosts"))?;
        }
        Ok(loop_lock)
    }
}

/// The links of one request that point here. Each is checked together with those before it.
pub(super) struct PendingLinks<'a> {
    shortener: &'a Shortener,
    view: &'a View,
    check: LoopCheck<'a>,
    /// The stored targets that point here, once they have been needed.
    inward: Option<Vec<Vec<u8>>>,
    followed: usize,
}

impl<'a> PendingLinks<'a> {
    pub fn new(shortener: &'a Shortener, view: &'a View) -> Self {
        Self { shortener, view, check: shortener.loop_check(view), inward: None, followed: 0 }
    }

    pub fn has(&self, domain: DomainId, code: &Code) -> bool {
        self.check.has_link(domain, code)
    }

    pub fn add(&mut self, domain: DomainId, code: Option<&Code>, spec: &Spec) -> Result<(), Error> {
        // Nothing can point at a code that is yet to be generated.
        let Some(code) = code else {
            return self.check.follow(spec.target.as_bytes()).map_err(blame("url"));
        };
        if spec.flags.forward_path && self.followed > FOLLOWS_MAX {
            let cause = "is one too many to check for loops: send this link in another batch";
            return Err(Error::field("url", cause));
        }
        self.check.assume_link(domain, code, spec);
        let mut checked = self.check.follow(spec.target.as_bytes());
        // A loop may also come through this link with a path that another link supplies.
        if spec.flags.forward_path {
            checked = checked.and_then(|()| self.follow_stored());
        }
        checked.inspect_err(|_| self.check.forget_link(domain, code)).map_err(blame("url"))
    }

    /// Follows every link that points here. A loop that was there before is not this change's fault.
    fn follow_stored(&mut self) -> Result<(), LoopError> {
        let inward = match &mut self.inward {
            Some(inward) => inward,
            unread => unread.insert(inward_targets(self.shortener, &self.check)?),
        };
        self.followed += inward.len() + self.check.pending_links();
        let before = self.shortener.loop_check(self.view);
        inward
            .iter()
            .filter(|target| before.follow(target) != Err(LoopError::Found))
            .try_for_each(|target| self.check.follow(target))?;
        self.check.follow_pending()
    }
}

fn inward_targets(shortener: &Shortener, check: &LoopCheck<'_>) -> Result<Vec<Vec<u8>>, LoopError> {
    let mut targets = Vec::new();
    let scanned = shortener.scan(None, None, |link| {
        if check.points_here(link.target()) {
            targets.push(link.target().to_vec());
        }
        ControlFlow::Continue(())
    });
    scanned.map(|()| targets).map_err(|_| LoopError::Unreadable)
}

fn blame(field: &'static str) -> impl Fn(LoopError) -> Error {
    move |error| match error {
        LoopError::Found => {
            Error::field(field, "makes a redirect loop through this server's own links")
        }
        LoopError::Unreadable => Error::unavailable("the cluster's database cannot be reached"),
    }
}

impl RemoteLinks for Cluster {
    fn links(&self, domain: DomainId, codes: &[Vec<u8>], folded: &[Vec<u8>]) -> Option<Vec<Link>> {
        self.fetch_matching(domain, codes, folded).ok()
    }
}
