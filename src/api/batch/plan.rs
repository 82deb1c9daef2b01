//! Turns a batch's rows into one change each.

use std::sync::Arc;

use parking_lot::MutexGuard;

use super::{Batch, same};
use crate::api::call::{domain_named, parse_object};
use crate::api::fields::Fields;
use crate::api::v1::domains;
use crate::api::{Call, Problem};
use crate::limits::BODY_MAX_BYTES;
use crate::link::{Code, DomainId, Host, Link};
use crate::redirect::LoopCheck;
use crate::service::create::Quota;
use crate::service::draft::{Draft, check_domain};
use crate::service::loops::Pending;
use crate::store::{Change, Create, ErrorKind, Overwrite, ReceiptRow, View};

/// Each hash takes tens of milliseconds.
const PASSWORDS_MAX: usize = 100;
/// Each new domain is a commit of its own.
const NEW_DOMAINS_MAX: usize = 100;
/// In a dry run, the domain that would have been made.
const UNMADE_DOMAIN: DomainId = DomainId::MAX;

pub(crate) struct Planner<'a> {
    call: &'a Call,
    batch: &'a Batch<'a>,
    quota: Option<Quota<'a>>,
    view: Arc<View>,
    passwords: usize,
    new_domains: usize,
}

impl<'a> Planner<'a> {
    pub fn new(call: &'a Call, batch: &'a Batch<'a>, quota: Option<Quota<'a>>) -> Self {
        Self { call, batch, quota, view: call.app.store.view(), passwords: 0, new_domains: 0 }
    }

    /// Keep the guard until the changes are committed.
    pub fn plan(mut self) -> Result<(Vec<Change>, Option<MutexGuard<'a, ()>>), Problem> {
        let mut changes = Vec::with_capacity(self.batch.links.len());
        for json in &self.batch.links {
            changes.push(self.row(json.get()).or_else(refuse_unless_outage)?);
        }
        let alone = self.refuse_loops(&mut changes)?;
        Ok((changes, alone))
    }

    fn row(&mut self, json: &str) -> Result<Change, Problem> {
        if json.len() > BODY_MAX_BYTES {
            return Err(Problem::new(
                413,
                format_args!("a row holds at most {BODY_MAX_BYTES} bytes"),
            ));
        }
        let fields: Fields = parse_object(json)?;
        let (domain, new_host) = self.domain(fields.domain.as_deref())?;
        let overwrite = Overwrite {
            keep_owner: fields.owner.is_none(),
            keep_created_at: fields.created_at.is_none(),
            keep_blocked: !fields.blocked.is_given(),
        };
        let mut draft = Draft::new(self.call, domain, fields, self.call.now)?;
        draft.create.overwrite = self.batch.overwrite.then_some(overwrite);
        self.passwords += usize::from(draft.password.is_some());
        if draft.password.is_some() && self.passwords > PASSWORDS_MAX {
            return Err(Problem::field(
                "password",
                format_args!("a batch can set at most {PASSWORDS_MAX}"),
            ));
        }
        if self.equals_existing(&mut draft)? {
            return Ok(Change::Skip(ReceiptRow::Unchanged));
        }
        self.quota.as_ref().map_or(Ok(()), Quota::take)?;
        match new_host {
            // Loops through a domain that is not there yet go unseen.
            Some(_) if self.batch.dry_run => {
                // The reply shows no link for such a row, so the ID and the code are never read.
                let code = Code::from_stored(b"");
                return Ok(Change::Skip(ReceiptRow::Link { created: true, id: 0, domain, code }));
            }
            Some(host) => draft.create.domain = self.add_domain(host)?,
            None => {}
        }
        Ok(draft.hashed()?.into())
    }

    /// The row's domain, and its host if it is yet to be made. That waits until the row is valid.
    fn domain(&self, name: Option<&str>) -> Result<(DomainId, Option<Host>), Problem> {
        let (caller, catalog) = (&self.call.caller, self.view.catalog());
        let unknown = match domain_named(catalog, name) {
            Ok(domain) => return Ok((check_domain(caller, catalog, domain)?, None)),
            Err(unknown) => unknown,
        };
        match name.filter(|_| self.batch.create_domains).map(Host::parse) {
            Some(Ok(host)) if caller.is_admin() && caller.may_create_in(UNMADE_DOMAIN) => {
                Ok((UNMADE_DOMAIN, Some(host)))
            }
            Some(Ok(host)) => Err(Problem::forbidden(format_args!(
                "{host} is not known, and only an admin can add it"
            ))
            .at("domain")),
            _ => Err(unknown),
        }
    }

    fn add_domain(&mut self, host: Host) -> Result<DomainId, Problem> {
        self.new_domains += 1;
        if self.new_domains > NEW_DOMAINS_MAX {
            return Err(Problem::field(
                "domain",
                format_args!("a batch can add at most {NEW_DOMAINS_MAX}"),
            ));
        }
        let domain = domains::ensure(self.call, host)?;
        self.view = self.call.app.store.view();
        Ok(domain)
    }

    /// Compares the row with the link that has its alias, where the batch's flags ask for that.
    fn equals_existing(&self, draft: &mut Draft) -> Result<bool, Problem> {
        let alias =
            draft.create.alias.as_ref().filter(|_| self.batch.skip_same || self.batch.overwrite);
        let Some(alias) = alias else { return Ok(false) };
        let existing = self.call.app.find(&self.view, draft.create.domain, alias)?;
        let Some(existing) = existing.filter(|link| self.call.caller.sees(&link.spec.owner)) else {
            return Ok(false);
        };
        match self.batch.skip_same.then(|| same::difference(draft, &existing.spec)) {
            Some(None) => return Ok(true),
            Some(Some(field)) if !self.batch.overwrite => {
                return Err(Problem::conflict(format_args!(
                    "is taken by a link with another {field}"
                ))
                .at("alias"));
            }
            _ => {}
        }
        let limits = &mut draft.create.spec.limits;
        if limits.max_clicks.is_some() {
            limits.spent = limits.spent.max(self.call.app.clicks.total(&existing));
        }
        Ok(false)
    }

    fn refuse_loops(&self, changes: &mut [Change]) -> Result<Option<MutexGuard<'a, ()>>, Problem> {
        let (app, hosts) =
            (&self.call.app, LoopCheck::new(&self.view, &self.call.app.settings.ports));
        let inward = |change: &&mut Change| matches!(change, Change::Create(create) if hosts.points_here(create.spec.target.as_bytes()));
        let mut inward = changes.iter_mut().filter(inward).peekable();
        if inward.peek().is_none() {
            return Ok(None);
        }
        let alone = app.loop_lock.lock();
        let view = app.store.view();
        let mut pending = Pending::new(app, &view);
        for change in inward {
            if let Change::Create(create) = change
                && self.may_be_stored(create, &view, &pending)?
                && let Err(problem) =
                    pending.add(create.domain, create.alias.as_ref(), &create.spec)
            {
                *change = refuse_unless_outage(problem)?;
            }
        }
        Ok(Some(alone))
    }

    /// A row that the store will refuse must not hide the link that stays in its place.
    fn may_be_stored(
        &self,
        create: &Create,
        view: &View,
        pending: &Pending<'_>,
    ) -> Result<bool, Problem> {
        let Some(alias) = &create.alias else { return Ok(true) };
        let Some(Link { spec, .. }) = self.call.app.find(view, create.domain, alias)? else {
            return Ok(self.batch.overwrite || !pending.has(create.domain, alias));
        };
        let own = self.call.caller.sees(&spec.owner) && !spec.flags.blocked;
        Ok(self.batch.overwrite && (create.admin || own))
    }
}

/// An outage fails the whole batch, as a row's answer would be replayed to every retry.
fn refuse_unless_outage(problem: Problem) -> Result<Change, Problem> {
    let kind = match problem.status {
        503 => return Err(problem),
        403 => ErrorKind::Forbidden,
        404 => ErrorKind::NotFound,
        409 => ErrorKind::Conflict,
        412 => ErrorKind::Stale,
        413 => ErrorKind::TooLarge,
        429 => ErrorKind::RateLimited,
        _ => ErrorKind::Invalid,
    };
    Ok(Change::Skip(ReceiptRow::Failed { kind, detail: problem.detail }))
}
