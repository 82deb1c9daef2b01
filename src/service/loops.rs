//! Refuses changes that would make a redirect loop.
//!
//! Only a target with one of this server's hosts, an *inward* target, can close a loop. Such changes
//! are rare, so they hold one lock from the check to the commit. All others take no lock.
//!
//! A change's own chain of redirects is always followed. A link that forwards paths, or a new host,
//! can also close a loop that only another link leads into, so the stored inward targets are followed
//! too. They are found before the lock is taken, and followed within a budget of work. The caller's own
//! links have a budget to themselves, which no other owner can use up.

use std::collections::VecDeque;
use std::ops::ControlFlow;

use parking_lot::MutexGuard;

use super::{Caller, Error, Lane, Shortener};
use crate::cluster::Cluster;
use crate::link::{Code, DomainId, Host, Link, Spec, Target};
use crate::pattern::PatternSet;
use crate::redirect::{LoopCheck, LoopError, RemoteLinks};
use crate::store::{DomainPatterns, DomainSettings, LinkRef, View};

/// One request's budgets, in the steps of [`LoopCheck::steps`]. 100,000 take about 20 ms.
const OWN_STEPS_MAX: usize = 500_000;
const OTHERS_STEPS_MAX: usize = 100_000;
/// Each link of a request adds this to the first, so that a full batch of ordinary links fits.
const STEPS_PER_LINK: usize = 200;
/// How many bytes of inward targets are kept, of the caller's and of all others'.
const INWARD_MAX_BYTES: usize = 2 << 20;
/// How many of the targets that were checked last the lock remembers.
const RECENT_TARGETS: usize = 64;

/// Hold it until the change is committed, so that no other change can close a loop meanwhile. It
/// guards the latest inward targets, newest first, which a scan from before the lock may have missed.
pub(super) type LoopLock<'a> = MutexGuard<'a, VecDeque<Target>>;

/// Stored targets that point here, newest first.
#[derive(Default)]
pub(super) struct InwardTargets {
    own: Vec<Target>,
    others: Vec<Target>,
}

impl InwardTargets {
    fn held_bytes(&self) -> usize {
        let bytes = |target: &Target| size_of::<Target>() + target.as_bytes().len();
        self.own.iter().chain(&self.others).map(bytes).sum()
    }
}

impl Shortener {
    pub(super) fn loop_check<'a>(&'a self, view: &'a View) -> LoopCheck<'a> {
        LoopCheck::new(view, &self.settings.ports, self.as_shard().map(|shard| shard as _))
    }

    /// Whether one of a link's targets has one of this server's hosts.
    pub(super) fn points_here(&self, spec: &Spec) -> bool {
        let view = self.store.view();
        spec.targets().any(|target| self.loop_check(&view).points_here(target))
    }

    /// Scans all links, as a search does, for the targets that point here according to `check`. A URL
    /// stands in for each pattern that does.
    pub(super) async fn inward_targets(
        &self,
        caller: &Caller,
        check: LoopCheck<'_>,
    ) -> Result<InwardTargets, Error> {
        let (mut found, mut bytes) = (InwardTargets::default(), [0; 2]);
        let mut add = |is_own: bool, target: &[u8]| {
            let bytes = &mut bytes[usize::from(is_own)];
            *bytes += target.len();
            let targets = if is_own { &mut found.own } else { &mut found.others };
            targets.extend((*bytes <= INWARD_MAX_BYTES).then(|| Target::from_stored(target)));
        };
        for DomainPatterns { domain, set, .. } in self.store.view().catalog().all_patterns() {
            let probes = set.compile().iter().filter_map(|pattern| check.probe(*domain, pattern));
            probes.for_each(|url| add(caller.principal.is_admin(), &url));
        }
        let collect = move |link: LinkRef<'_>| {
            for target in link.targets().filter(|target| check.points_here(target)) {
                add(link.owner() == caller.principal.owner(), target);
            }
            ControlFlow::Continue(())
        };
        self.scan_in_steps(caller, None, None, collect).await.map(|()| found)
    }

    /// Moves the task to the lane of loop checks, and returns what the check of this link needs.
    pub(super) async fn enter_loop_lane(
        &self,
        caller: &Caller,
        spec: &Spec,
    ) -> Result<InwardTargets, Error> {
        let mut inward = InwardTargets::default();
        if spec.flags.forward_path {
            self.enter(Lane::Slow, caller).await?;
            let view = self.store.view();
            inward = self.inward_targets(caller, self.loop_check(&view)).await?;
        }
        // The targets can be thousands of times the size of the request, and they wait with it.
        let held_bytes = caller.held_bytes + inward.held_bytes();
        self.enter(Lane::Loop, &Caller { held_bytes, ..caller.clone() }).await.map(|()| inward)
    }

    /// Fails if storing the link would make a loop. `code` is `None` if it is yet to be generated.
    pub(super) fn refuse_link_loop(
        &self,
        inward: &InwardTargets,
        (domain, code): (DomainId, Option<&Code>),
        spec: &Spec,
    ) -> Result<LoopLock<'_>, Error> {
        let mut loop_lock = self.loop_lock.lock();
        PendingLinks::new(self, &self.store.view(), inward, &mut loop_lock)
            .add(domain, code, spec)?;
        Ok(loop_lock)
    }

    /// Fails if storing the domain would make a loop.
    pub(super) async fn refuse_domain_loop(
        &self,
        caller: &Caller,
        host: &Host,
        settings: &DomainSettings,
    ) -> Result<LoopLock<'_>, Error> {
        let DomainSettings { root_url, not_found_url, other_hosts, wildcard_hosts, .. } = settings;
        let (view, mut inward) = (self.store.view(), InwardTargets::default());
        // A new name turns links that led away into links that lead here.
        let is_new = |host: &Host| view.catalog().domain_of(host.as_str().as_bytes()).is_none();
        let is_new_wildcard =
            |host: &Host| view.catalog().domain_with_wildcard(host.as_str().as_bytes()).is_none();
        let has_new_name = other_hosts.iter().chain([host]).any(is_new)
            || wildcard_hosts.iter().any(is_new_wildcard);
        if has_new_name {
            let mut check = self.loop_check(&view);
            check.assume_domain(host, settings);
            inward = self.inward_targets(caller, check).await?;
        }
        let mut loop_lock = self.loop_lock.lock();
        let view = self.store.view();
        let mut pending = PendingLinks::new(self, &view, &inward, &mut loop_lock);
        pending.check.assume_domain(host, settings);
        for (field, url) in [("root_url", root_url), ("not_found_url", not_found_url)] {
            let follow = |url: &Target| pending.check.follow(url.as_bytes());
            url.iter().try_for_each(follow).map_err(blame(field))?;
        }
        if has_new_name {
            pending.follow_other_links().map_err(blame("other_hosts"))?;
        }
        Ok(loop_lock)
    }

    /// Fails if a domain's new patterns would make a loop, as far as probing finds one.
    pub(super) async fn refuse_pattern_loop(
        &self,
        caller: &Caller,
        domain: DomainId,
        patterns: &PatternSet,
    ) -> Result<Option<LoopLock<'_>>, Error> {
        let view = self.store.view();
        let probe = |(position, pattern)| {
            Some((position, Target::from_stored(&self.loop_check(&view).probe(domain, pattern)?)))
        };
        let probes: Vec<_> = patterns.compile().iter().enumerate().filter_map(probe).collect();
        if probes.is_empty() {
            return Ok(None);
        }
        let inward = self.inward_targets(caller, self.loop_check(&view)).await?;
        self.enter(Lane::Loop, caller).await?;
        let mut loop_lock = self.loop_lock.lock();
        let view = self.store.view();
        let mut pending = PendingLinks::new(self, &view, &inward, &mut loop_lock);
        pending.check.assume_patterns(domain, patterns);
        for (position, url) in probes {
            if pending.has_own_steps_left() {
                pending.follow(&url).map_err(blame(&format!("patterns[{position}]")))?;
                pending.links += 1;
            }
        }
        pending.follow_other_links().map_err(blame("patterns"))?;
        Ok(Some(loop_lock))
    }
}

/// The links of one request that point here. Each is checked together with those before it.
pub(super) struct PendingLinks<'a> {
    check: LoopCheck<'a>,
    /// The same links without the pending ones.
    before: LoopCheck<'a>,
    inward: &'a InwardTargets,
    recent: &'a mut VecDeque<Target>,
    /// The targets of the links that have been added.
    added: Vec<Target>,
    /// How many links or patterns have been checked.
    links: usize,
    /// The part of the work that went into other owners' links.
    others_steps: usize,
}

impl<'a> PendingLinks<'a> {
    pub fn new(
        shortener: &'a Shortener,
        view: &'a View,
        inward: &'a InwardTargets,
        recent: &'a mut VecDeque<Target>,
    ) -> Self {
        let (check, before) = (shortener.loop_check(view), shortener.loop_check(view));
        Self { check, before, inward, recent, added: Vec::new(), links: 0, others_steps: 0 }
    }

    pub fn has(&self, domain: DomainId, code: &Code) -> bool {
        self.check.has_link(domain, code)
    }

    pub fn add(&mut self, domain: DomainId, code: Option<&Code>, spec: &Spec) -> Result<(), Error> {
        if !self.has_own_steps_left() {
            let cause = "is one too many to check for loops: send this link in another batch";
            return Err(Error::field("url", cause));
        }
        // Nothing can point at a code that is yet to be generated.
        code.inspect(|code| self.check.assume_link(domain, code, spec));
        let inward = spec.targets().filter(|target| self.check.points_here(target));
        let (inward, mut field) = (Vec::from_iter(inward.map(Target::from_stored)), "url");
        let mut checked = inward.iter().try_for_each(|target| {
            field = if *target == spec.target { "url" } else { "rules" };
            self.has_own_steps_left().then_some(()).ok_or(LoopError::TooComplex)?;
            self.check.follow(target.as_bytes())
        });
        let queried = code.map(|code| self.check.queried_addresses(domain, code, spec));
        for address in queried.into_iter().flatten() {
            checked = checked.and_then(|()| {
                self.has_own_steps_left().then_some(()).ok_or(LoopError::TooComplex)?;
                self.check.follow(&address)
            });
        }
        // A loop may also come through this link with a path that another link supplies.
        if code.is_some() && spec.flags.forward_path {
            checked = checked.and_then(|()| self.follow_other_links());
        }
        if let Err(error) = checked {
            code.inspect(|code| self.check.forget_link(domain, code));
            return Err(blame(field)(error));
        }
        inward.iter().for_each(|target| self.recent.push_front(target.clone()));
        self.recent.truncate(RECENT_TARGETS);
        self.added.extend(inward);
        self.links += 1;
        Ok(())
    }

    /// Follows the other links that point here, as far as the budgets go.
    fn follow_other_links(&mut self) -> Result<(), LoopError> {
        let own = self.added.iter().rev().chain(&self.inward.own);
        own.take_while(|_| self.has_own_steps_left()).try_for_each(|target| self.follow(target))?;
        let (start, left) = (self.steps(), OTHERS_STEPS_MAX.saturating_sub(self.others_steps));
        let others = self.recent.iter().chain(&self.inward.others);
        let followed =
            others.take_while(|_| self.steps() - start < left).try_for_each(|it| self.follow(it));
        self.others_steps += self.steps() - start;
        followed
    }

    /// A loop that was there before is not this change's fault, and neither is a maze.
    fn follow(&self, target: &Target) -> Result<(), LoopError> {
        match self.check.follow(target.as_bytes()) {
            Err(LoopError::Found)
                if self.before.follow(target.as_bytes()) == Err(LoopError::Found) =>
            {
                Ok(())
            }
            Err(LoopError::TooComplex) => Ok(()),
            followed => followed,
        }
    }

    fn steps(&self) -> usize {
        self.check.steps() + self.before.steps()
    }

    fn has_own_steps_left(&self) -> bool {
        self.steps() - self.others_steps < OWN_STEPS_MAX + STEPS_PER_LINK * self.links
    }
}

fn blame(field: &str) -> impl Fn(LoopError) -> Error {
    move |error| match error {
        LoopError::Found => {
            Error::field(field, "makes a redirect loop through this server's own links")
        }
        LoopError::TooComplex => {
            Error::field(field, "leads through too many of this server's rules to check for loops")
        }
        LoopError::Unreadable => Error::unavailable("the cluster's database cannot be reached"),
    }
}

impl RemoteLinks for Cluster {
    fn links(&self, domain: DomainId, codes: &[Vec<u8>], folded: &[Vec<u8>]) -> Option<Vec<Link>> {
        self.fetch_matching(domain, codes, folded).ok()
    }
}
