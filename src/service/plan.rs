//! Decides what to do with each row of a batch, before anything goes to the store.

use std::collections::VecDeque;
use std::sync::Arc;

use super::draft::{Draft, check_domain, check_rights, parse_alias, take_password};
use super::lookup::domain_named;
use super::loops::{InwardTargets, LoopLock, PendingLinks};
use super::{Caller, Error, Lane, Shortener};
use crate::access::{Buckets, password};
use crate::link::fields::{LinkInput, Patch, Purpose};
use crate::link::{DomainId, Host, Link, Spec};
use crate::store::{
    Change, Committed, Create, ErrorKind, Outcome, Overwrite, Refusal, Transaction, View,
};
use crate::wire::BatchOptions;

/// Each hash takes tens of milliseconds.
const PASSWORDS_MAX: usize = 100;
/// Each new domain is a commit of its own.
const NEW_DOMAINS_MAX: usize = 100;
/// Stands for a domain that has not been added yet.
const NEW_DOMAIN: DomainId = DomainId::MAX;

pub(super) enum PlannedRow {
    Store(Box<Create>),
    /// With `skip_same`, the row equals this stored link.
    Same(Box<Link>),
    /// In a dry run, a valid row whose domain would have been added first.
    WouldAddDomain,
    Refused(Error),
}

pub(super) struct Planner<'a> {
    shortener: &'a Shortener,
    caller: &'a Caller,
    options: BatchOptions,
    view: Arc<View>,
    passwords: usize,
    new_domains: usize,
    /// What the loop check needs besides the rows.
    inward: InwardTargets,
}

impl<'a> Planner<'a> {
    pub fn new(shortener: &'a Shortener, caller: &'a Caller, options: BatchOptions) -> Self {
        let view = shortener.store.view();
        let inward = InwardTargets::default();
        Self { shortener, caller, options, view, passwords: 0, new_domains: 0, inward }
    }

    /// Plans each row by itself. [`Self::refuse_loops`] must follow.
    pub async fn plan(
        &mut self,
        rows: impl Iterator<Item = Result<LinkInput, Error>>,
    ) -> Result<Vec<PlannedRow>, Error> {
        let mut planned = Vec::new();
        for row in rows {
            planned.push(self.row(row).await.or_else(refuse_row)?);
            self.shortener.give_way(self.caller).await?;
        }
        self.refuse_foreign_addresses(&mut planned).await?;
        let Self { shortener, caller, .. } = *self;
        let forwards_here = |it: &Spec| it.flags.forward_path && shortener.points_here(it);
        if planned.iter().any(|row| matches!(row, PlannedRow::Store(it) if forwards_here(&it.spec)))
        {
            self.inward =
                shortener.inward_targets(caller, shortener.loop_check(&self.view)).await?;
        }
        Ok(planned)
    }

    /// Refuses the rows that point here and that the store would refuse for their addresses. In the
    /// loop check, such a row would hide the link that really answers there.
    async fn refuse_foreign_addresses(&self, rows: &mut [PlannedRow]) -> Result<(), Error> {
        let Self { shortener, caller, .. } = *self;
        let is_inward = |it: &Create| it.alias.is_some() && shortener.points_here(&it.spec);
        let (mut inward, mut changes) = (Vec::new(), Vec::new());
        for row in rows {
            if let PlannedRow::Store(create) = row
                && is_inward(create)
            {
                changes.push(Change::Create(create.clone()));
                inward.push(row);
            }
        }
        if inward.len() < 2 {
            return Ok(());
        }
        let decided = shortener.dry_run(caller, Transaction::new(changes, caller.now())).await?;
        let Committed::Decided(outcomes) = decided else { return Ok(()) };
        for (row, outcome) in inward.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Refused(refusal)
                    if refusal.is_about_addresses() || refusal == Refusal::TargetBanned =>
                {
                    *row = PlannedRow::Refused(refusal.into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn row(&mut self, input: Result<LinkInput, Error>) -> Result<PlannedRow, Error> {
        let input = input?;
        let Self { shortener, caller, options, .. } = *self;
        let (domain, new_host) = self.domain(input.domain.as_deref())?;
        let overwrite = Overwrite {
            keep_owner: input.owner.is_none(),
            keep_created_at: input.created_at.is_none(),
            keep_blocked: input.blocked.is_absent(),
            based_on: None,
        };
        let mut draft = match self.link_to_merge_into(domain, &input)? {
            Some(stored) => self.merged(stored, input, overwrite)?,
            None => {
                let mut draft = shortener.draft(&caller.principal, domain, input, caller.now())?;
                draft.create.overwrite = options.overwrite.then_some(overwrite);
                draft
            }
        };
        self.passwords += usize::from(draft.password.is_some());
        if draft.password.is_some() && self.passwords > PASSWORDS_MAX {
            return Err(Error::field(
                "password",
                format!("a batch can set at most {PASSWORDS_MAX}"),
            ));
        }
        if let Some(same) = self.compare_with_stored(&mut draft).await? {
            return Ok(PlannedRow::Same(Box::new(same)));
        }
        if !options.dry_run {
            shortener.quota(caller, Buckets::take)?;
        }
        match new_host {
            // Loops through a domain that is not there yet go unseen.
            Some(_) if options.dry_run => return Ok(PlannedRow::WouldAddDomain),
            Some(host) => draft.create.domain = self.add_domain(host).await?,
            None => {}
        }
        let create = if options.dry_run { draft.unhashed() } else { draft.hashed()? };
        Ok(PlannedRow::Store(Box::new(create)))
    }

    /// With `merge`, returns the stored link that the row is to edit.
    fn link_to_merge_into(&self, domain: DomainId, row: &LinkInput) -> Result<Option<Link>, Error> {
        let (true, Ok(Some(alias))) = (self.options.merge, parse_alias(row)) else {
            return Ok(None);
        };
        let principal = &self.caller.principal;
        let is_in_list = |spec: &Spec| {
            spec.owner == principal.owner()
                && spec.sync.is_some()
                && spec.sync.as_ref() == row.sync.value()
        };
        let may_edit = |Link { spec, .. }: &Link| {
            is_in_list(spec) || (self.options.overwrite && principal.sees(&spec.owner))
        };
        Ok(self.shortener.find(&self.view, domain, &alias)?.filter(may_edit))
    }

    /// Returns the stored link with the row's settings, and out of the trash. Its past stays as it is.
    fn merged(&self, stored: Link, row: LinkInput, how: Overwrite) -> Result<Draft, Error> {
        let principal = &self.caller.principal;
        let mut row = LinkInput {
            clicks: None,
            created_at: None,
            updated_at: None,
            key_id: Patch::Absent,
            ..row
        };
        check_rights(principal, &row)?;
        let password = take_password(&mut row)?;
        row.trashed_at = Patch::Null;
        // A list has only links of its own owner.
        row.owner = row.owner.or(row.sync.value().map(|_| principal.owner().into()));
        // The link may have expired since the file first gave this time.
        if row.expires_at.value().map(|end| end.0) == stored.spec.limits.expires_at {
            row.expires_at = Patch::Absent;
        }
        let based_on = Some((stored.id, stored.version));
        let overwrite = Some(Overwrite { keep_owner: false, based_on, ..how });
        let Link { domain, code, spec, .. } = self.shortener.edited(self.caller, stored, row)?;
        let create = Create {
            overwrite,
            admin: principal.is_admin(),
            overwrites_any: principal.is_moderator(),
            ..Create::new(domain, Some(code), spec)
        };
        Ok(Draft { create, password })
    }

    /// Returns the row's domain, and its host if it must be added. That waits until the row is valid.
    fn domain(&self, name: Option<&str>) -> Result<(DomainId, Option<Host>), Error> {
        let (principal, catalog) = (&self.caller.principal, self.view.catalog());
        let unknown = match domain_named(catalog, name) {
            Ok(domain) => return check_domain(principal, catalog, domain).map(|()| (domain, None)),
            Err(unknown) => unknown,
        };
        match name.filter(|_| self.options.create_domains).map(Host::parse) {
            Some(Ok(host)) if principal.is_admin() && principal.may_create_in(NEW_DOMAIN) => {
                Ok((NEW_DOMAIN, Some(host)))
            }
            Some(Ok(host)) => {
                let detail = format!("{host} is not known, and only an admin can add it");
                Err(Error::forbidden(detail).at("domain"))
            }
            _ => Err(unknown),
        }
    }

    async fn add_domain(&mut self, host: Host) -> Result<DomainId, Error> {
        self.new_domains += 1;
        if self.new_domains > NEW_DOMAINS_MAX {
            return Err(Error::field(
                "domain",
                format!("a batch can add at most {NEW_DOMAINS_MAX}"),
            ));
        }
        let domain = self.shortener.ensure_domain(self.caller, host).await?;
        self.view = self.shortener.store.view();
        Ok(domain)
    }

    /// Compares the row with the link that has its alias, if the batch's options ask for that.
    /// Returns that link if the row is to be skipped.
    async fn compare_with_stored(&self, draft: &mut Draft) -> Result<Option<Link>, Error> {
        let (skip_same, overwrite) = (self.options.skip_same, draft.create.overwrite.is_some());
        let Some(alias) = draft.create.alias.as_ref().filter(|_| skip_same || overwrite) else {
            return Ok(None);
        };
        let stored = self.shortener.find(&self.view, draft.create.domain, alias)?;
        let Some(stored) = stored.filter(|link| self.caller.principal.sees(&link.spec.owner))
        else {
            return Ok(None);
        };
        if skip_same {
            let Some(field) = self.first_difference(draft, &stored.spec).await? else {
                return Ok(Some(stored));
            };
            if !overwrite && stored.spec.limits.trashed_at.is_some() {
                return Err(Refusal::AliasTrashed.into());
            }
            if !overwrite && field == "sync" {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "is taken by a link that is not in this list",
                )
                .at("alias"));
            }
            if !overwrite {
                let detail = format!("is taken by a link with another {field}");
                return Err(Error::new(ErrorKind::Conflict, detail).at("alias"));
            }
        }
        let limits = &mut draft.create.spec.limits;
        if limits.counts_visits() {
            limits.spent = limits.spent.max(self.shortener.clicks.exact_total(&stored)?);
        }
        Ok(None)
    }

    /// Returns the name of the first setting in which a row differs from a stored link.
    async fn first_difference(
        &self,
        draft: &Draft,
        stored: &Spec,
    ) -> Result<Option<&'static str>, Error> {
        let new = &draft.create.spec;
        if new.sync.is_some() && (&new.sync, &new.owner) != (&stored.sync, &stored.owner) {
            return Ok(Some("sync"));
        }
        if let Some(field) = new.differences(stored).find(|it| it.purpose == Purpose::Setting) {
            return Ok(Some(field.name));
        }
        let same_password = match (&draft.password, &stored.password_hash) {
            (Some(password), Some(hash)) => {
                if password::is_costly(hash) {
                    self.shortener.enter(Lane::Costly, self.caller).await?;
                }
                let is_right = password::verify(password.as_bytes(), hash);
                self.shortener.enter(Lane::Slow, self.caller).await?;
                is_right
            }
            (Some(_), None) => false,
            (None, hash) => new.password_hash == *hash,
        };
        Ok((!same_password).then_some("password"))
    }

    /// Refuses the rows that would make a loop. If this returns a lock guard, hold that until the
    /// rows are committed. A dry run takes no lock.
    pub fn refuse_loops(&self, rows: &mut [PlannedRow]) -> Result<Option<LoopLock<'a>>, Error> {
        let check = self.shortener.loop_check(&self.view);
        let points_here = |row: &&mut PlannedRow| match row {
            PlannedRow::Store(create) => create.spec.targets().any(|it| check.points_here(it)),
            _ => false,
        };
        let rows: Vec<_> = rows.iter_mut().filter(points_here).collect();
        if rows.is_empty() {
            return Ok(None);
        }
        // A dry run stores nothing, so it need not keep other changes waiting.
        let mut loop_lock = (!self.options.dry_run).then(|| self.shortener.loop_lock.lock());
        let (view, unlocked) = (self.shortener.store.view(), &mut VecDeque::new());
        let recent = loop_lock.as_deref_mut().unwrap_or(unlocked);
        let mut pending = PendingLinks::new(self.shortener, &view, &self.inward, recent);
        for row in rows {
            self.caller.check_wanted()?;
            if let PlannedRow::Store(create) = row
                && self.may_be_stored(create, &view, &pending)?
                && let Err(error) = pending.add(create.domain, create.alias.as_ref(), &create.spec)
            {
                *row = refuse_row(error)?;
            }
        }
        Ok(loop_lock)
    }

    /// Whether the store may accept a row. One that it will refuse must not take the place, in the
    /// loop check, of the link that stays.
    fn may_be_stored(
        &self,
        create: &Create,
        view: &View,
        pending: &PendingLinks<'_>,
    ) -> Result<bool, Error> {
        let Some(alias) = &create.alias else { return Ok(true) };
        let Some(Link { spec, .. }) = self.shortener.find(view, create.domain, alias)? else {
            return Ok(self.options.overwrite || !pending.has(create.domain, alias));
        };
        let own = self.caller.principal.sees(&spec.owner) && !spec.flags.blocked;
        Ok(create.overwrite.is_some() && (create.overwrites_any || own))
    }
}

/// An outage fails the whole batch, since a row's error would be replayed to every retry.
fn refuse_row(error: Error) -> Result<PlannedRow, Error> {
    if error.kind == ErrorKind::Unavailable { Err(error) } else { Ok(PlannedRow::Refused(error)) }
}
