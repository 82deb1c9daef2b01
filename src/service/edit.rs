//! Edits, trashes, restores and deletes a link: reads it, and commits on the condition that it is
//! still that version.

use super::draft::{check_rights, hash, take_password};
use super::history::restoring;
use super::lookup::{LinkName, no_link};
use super::loops::InwardTargets;
use super::optimistic::{ATTEMPTS_MAX, require_unchanged, too_contended};
use super::{Action, Caller, Error, Event, Lane, Origin, Shortener, Subject};
use crate::access::Allow;
use crate::link::Link;
use crate::link::fields::{LinkInput, Patch, Purpose};
use crate::store::{Change, ErrorKind, Outcome, Refusal};
use crate::sys::clock::UnixSecs;

impl Shortener {
    /// Returns the edited link. Fails as [`ErrorKind::Stale`] if `precondition` does not hold for the
    /// link as it is when the edit is made.
    pub async fn edit(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        input: LinkInput,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<Link, Error> {
        self.enter(Lane::Change, caller).await?;
        let current = self.changeable(caller, name, &precondition)?;
        let input = self.checked_edit(caller, input).await?;
        self.enter(Lane::Change, caller).await?;
        let reroutes = input.given().any(|(field, _)| field.reroutes);
        let change = |link| self.edited(caller, link, input.clone());
        self.replace(caller, (name, current), precondition, Action::Edit, reroutes, change).await
    }

    /// Returns an edit's input with its password hashed, if the caller may give it. The task may end up
    /// in another lane.
    pub(super) async fn checked_edit(
        &self,
        caller: &Caller,
        mut input: LinkInput,
    ) -> Result<LinkInput, Error> {
        if let Some((field, _)) = input.given().find(|(it, _)| it.purpose == Purpose::Placement) {
            return Err(Error::field(field.name, "cannot be edited: create another link"));
        }
        check_rights(&caller.principal, &input)?;
        if let Some(password) = take_password(&mut input)? {
            self.enter(Lane::Password, caller).await?;
            input.password_hash = Patch::Set(hash(&password)?);
        }
        Ok(input)
    }

    /// Moves a link to the trash. One that is there already keeps its time.
    pub async fn trash(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<Link, Error> {
        self.enter(Lane::Change, caller).await?;
        let current = self.changeable(caller, name, &precondition)?;
        let change = |link| Ok(trashed(link, caller.now()));
        self.replace(caller, (name, current), precondition, Action::Trash, false, change).await
    }

    /// Takes a link out of the trash, and with `version` gives it the settings that it had then. Its
    /// targets must be ones that would be accepted today.
    pub async fn restore(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        version: Option<u64>,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<Link, Error> {
        self.enter(Lane::Change, caller).await?;
        let current = self.changeable(caller, name, &precondition)?;
        let mut wanted = None;
        if let Some(version) = version {
            let kept = self.versions(caller, current.clone()).await?;
            let gone = || Error::not_found("is not among the link's kept versions").at("version");
            wanted = Some(kept.into_iter().find(|it| it.version == version).ok_or_else(gone)?);
        }
        let change = |link: Link| {
            let input = match &wanted {
                Some(wanted) if wanted.id != link.id => return Err(no_link()),
                Some(wanted) => restoring(&link.spec, &wanted.spec),
                None if link.spec.limits.trashed_at.is_some() => restoring(&link.spec, &link.spec),
                None => {
                    return Err(Error::new(ErrorKind::Conflict, "the link is not in the trash"));
                }
            };
            self.edited(caller, link, input)
        };
        self.replace(caller, (name, current), precondition, Action::Restore, true, change).await
    }

    /// Stores what `change` makes of the link, and starts again if another change came first. Only
    /// a change that `reroutes` is checked for loops: a link in one must stay open to blocking.
    pub(super) async fn replace(
        &self,
        caller: &Caller,
        (name, mut current): (LinkName<'_>, Link),
        precondition: impl Fn(&Link) -> bool,
        action: Action,
        reroutes: bool,
        change: impl Fn(Link) -> Result<Link, Error>,
    ) -> Result<Link, Error> {
        let mut inward = InwardTargets::default();
        for _ in 0..ATTEMPTS_MAX {
            let link = change(current)?;
            let may_loop = reroutes && self.points_here(&link.spec);
            if may_loop && !Lane::Loop.is_current() {
                // The link may change, or be clicked, during this wait, so it is read again after.
                inward = self.enter_loop_lane(caller, &link.spec).await?;
            } else {
                let check =
                    || self.refuse_link_loop(&inward, (link.domain, Some(&link.code)), &link.spec);
                let loop_lock = may_loop.then(check).transpose()?;
                let outcome = self.attempt(caller, replacement(caller, link))?;
                drop(loop_lock);
                if let Some(Outcome::Replaced(link, fields)) = outcome {
                    let event = Event { action, subject: Subject::Link(&link), fields: &fields };
                    self.emit_all(Origin::Call(caller), &[event]);
                    return Ok(*link);
                }
                // An owner can make every attempt fail, and all loop checks share one thread.
                inward = InwardTargets::default();
                self.enter(Lane::Change, caller).await?;
            }
            current = self.changeable(caller, name, &precondition)?;
        }
        Err(too_contended())
    }

    /// `precondition` is as for [`Shortener::edit`].
    pub async fn delete(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<(), Error> {
        self.enter(Lane::Change, caller).await?;
        for _ in 0..ATTEMPTS_MAX {
            let link = self.changeable(caller, name, &precondition)?;
            if self.attempt(caller, deletion(&link))?.is_some() {
                self.emit(caller, Action::Delete, Subject::Link(&link));
                return Ok(());
            }
        }
        Err(too_contended())
    }

    /// Returns the link, if the caller may change it.
    fn changeable(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<Link, Error> {
        caller.require(Allow::Writers)?;
        let link = self.link(caller, name)?;
        check_not_blocked(caller, &link)?;
        require_unchanged(precondition(&link)).map(|()| link)
    }

    /// Commits a change to a link. Returns `None` if another change to it came first.
    fn attempt(&self, caller: &Caller, change: Change) -> Result<Option<Outcome>, Error> {
        let is_gone = |error: &Error| error.kind == ErrorKind::NotFound;
        self.commit_unless_stale(caller, change)
            .map_err(|it| if is_gone(&it) { no_link() } else { it })
    }
}

pub(super) fn check_not_blocked(caller: &Caller, link: &Link) -> Result<(), Error> {
    let is_closed = link.spec.flags.blocked && !caller.principal.is_moderator();
    if is_closed { Err(Refusal::Blocked.into()) } else { Ok(()) }
}

pub(super) fn trashed(mut link: Link, now: UnixSecs) -> Link {
    link.spec.limits.trashed_at.get_or_insert(now);
    link.spec.updated_at = now;
    link
}

pub(super) fn replacement(caller: &Caller, link: Link) -> Change {
    let replace = if caller.principal.is_admin() { Change::Replace } else { Change::ReplaceOwn };
    replace(link.into())
}

pub(super) fn deletion(link: &Link) -> Change {
    Change::Delete {
        domain: link.domain,
        code: link.code.clone(),
        id: link.id,
        version: link.version,
    }
}
