//! Refuses changes that would make a redirect loop.
//!
//! Only a target with one of this server's hosts can close a loop. Such changes are rare, so they
//! take one lock from the check to the commit; all others take none.

use std::ops::ControlFlow;

use parking_lot::MutexGuard;

use crate::api::{App, Problem};
use crate::link::{Code, DomainId, Host, Spec, Target};
use crate::redirect::{Loop, LoopCheck};
use crate::store::{DomainSettings, View};

/// How many stored links one batch may have followed, over all of its rows.
const FOLLOWS_MAX: usize = 200_000;

pub(crate) fn points_here(app: &App, target: &Target) -> bool {
    LoopCheck::new(&app.store.view(), &app.settings.ports).points_here(target.as_bytes())
}

/// Keep the result until the link is committed.
pub(crate) fn check_link<'a>(
    app: &'a App,
    domain: DomainId,
    code: Option<&Code>,
    spec: &Spec,
) -> Result<Option<MutexGuard<'a, ()>>, Problem> {
    if !points_here(app, &spec.target) {
        return Ok(None);
    }
    let alone = app.loop_lock.lock();
    Pending::new(app, &app.store.view()).add(domain, code, spec)?;
    Ok(Some(alone))
}

/// Keep the result until the domain is committed.
pub(crate) fn check_domain<'a>(
    app: &'a App,
    host: &Host,
    settings: &DomainSettings,
) -> Result<MutexGuard<'a, ()>, Problem> {
    let alone = app.loop_lock.lock();
    let view = app.store.view();
    let mut pending = Pending::new(app, &view);
    pending.check.assume_domain(host, settings);
    for (field, url) in
        [("root_url", &settings.root_url), ("not_found_url", &settings.not_found_url)]
    {
        url.iter()
            .try_for_each(|url| pending.check.follow(url.as_bytes()))
            .map_err(blame(field))?;
    }
    // A new name turns links that led away into links that lead here.
    let is_new = |host: &Host| view.catalog().domain_of(host.as_str().as_bytes()).is_none();
    if settings.other_hosts.iter().chain([host]).any(is_new) {
        pending.follow_stored().map_err(blame("other_hosts"))?;
    }
    Ok(alone)
}

/// The links of one request that point here, each checked together with those before it.
pub(crate) struct Pending<'a> {
    app: &'a App,
    view: &'a View,
    check: LoopCheck<'a>,
    /// The stored targets that point here, once they have been needed.
    inward: Option<Vec<Vec<u8>>>,
    followed: usize,
}

impl<'a> Pending<'a> {
    pub fn new(app: &'a App, view: &'a View) -> Self {
        Self { app, view, check: app.loop_check(view), inward: None, followed: 0 }
    }

    pub fn has(&self, domain: DomainId, code: &Code) -> bool {
        self.check.has_link(domain, code)
    }

    pub fn add(
        &mut self,
        domain: DomainId,
        code: Option<&Code>,
        spec: &Spec,
    ) -> Result<(), Problem> {
        // Nothing can point at a code that is yet to be generated.
        let Some(code) = code else {
            return self.check.follow(spec.target.as_bytes()).map_err(blame("url"));
        };
        if spec.flags.forward_path && self.followed > FOLLOWS_MAX {
            return Err(Problem::field(
                "url",
                "is one too many to check for loops: send this link in another batch",
            ));
        }
        self.check.assume_link(domain, code, spec);
        let mut verdict = self.check.follow(spec.target.as_bytes());
        // A loop may also come through this link with a path that another link supplies.
        if spec.flags.forward_path {
            verdict = verdict.and_then(|()| self.follow_stored());
        }
        verdict.inspect_err(|_| self.check.forget_link(domain, code)).map_err(blame("url"))
    }

    /// Follows every link that points here. A loop that was there before is not this change's fault.
    fn follow_stored(&mut self) -> Result<(), Loop> {
        let inward = match &mut self.inward {
            Some(inward) => inward,
            unread => unread.insert(inward_targets(self.app, &self.check)?),
        };
        self.followed += inward.len() + self.check.pending_links();
        let before = self.app.loop_check(self.view);
        inward
            .iter()
            .filter(|target| before.follow(target) != Err(Loop::Found))
            .try_for_each(|target| self.check.follow(target))?;
        self.check.follow_pending()
    }
}

fn inward_targets(app: &App, check: &LoopCheck<'_>) -> Result<Vec<Vec<u8>>, Loop> {
    let mut targets = Vec::new();
    let scanned = app.scan(None, None, |link| {
        if check.points_here(link.target()) {
            targets.push(link.target().to_vec());
        }
        ControlFlow::Continue(())
    });
    scanned.map(|()| targets).map_err(|_| Loop::Unknown)
}

fn blame(field: &'static str) -> impl Fn(Loop) -> Problem {
    move |verdict| match verdict {
        Loop::Found => {
            Problem::field(field, "makes a redirect loop through this server's own links")
        }
        Loop::Unknown => Problem::unavailable("the cluster's database cannot be reached"),
    }
}
