//! Edits and deletes a link: reads it, and commits on the condition that it is still that version.

use super::draft::{check_rights, hash, take_password};
use super::lookup::{LinkName, no_link};
use super::loops::InwardTargets;
use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::Allow;
use crate::link::Link;
use crate::link::fields::{LinkInput, Patch, Purpose};
use crate::store::{Change, ErrorKind, Outcome, Refusal};

/// How often to start again because another change to the link was committed first.
const ATTEMPTS_MAX: usize = 1000;

impl Shortener {
    /// Returns the edited link. Fails as [`ErrorKind::Stale`] if `precondition` does not hold for the
    /// link as it is when the edit is made.
    pub async fn edit(
        &self,
        caller: &Caller,
        name: LinkName<'_>,
        mut input: LinkInput,
        precondition: impl Fn(&Link) -> bool,
    ) -> Result<Link, Error> {
        self.enter(Lane::Change, caller).await?;
        let mut current = self.changeable(caller, name, &precondition)?;
        if let Some((field, _)) = input.given().find(|(it, _)| it.purpose == Purpose::Placement) {
            return Err(Error::field(field.name, "cannot be edited: create another link"));
        }
        check_rights(&caller.principal, &input)?;
        if let Some(password) = take_password(&mut input)? {
            self.enter(Lane::Password, caller).await?;
            input.password_hash = Patch::Set(hash(&password)?);
            self.enter(Lane::Change, caller).await?;
        }
        // Other edits are not checked for loops: a link that is part of one must stay open to blocking.
        let reroutes = input.given().any(|(field, _)| field.reroutes);
        let mut inward = InwardTargets::default();
        for _ in 0..ATTEMPTS_MAX {
            let link = self.edited(caller, current, input.clone())?;
            let may_loop = reroutes && self.points_here(&link.spec.target);
            if may_loop && !Lane::Loop.is_current() {
                // The link may change, or be clicked, during this wait, so it is read again after.
                inward = self.enter_loop_lane(caller, &link.spec).await?;
            } else {
                let check =
                    || self.refuse_link_loop(&inward, (link.domain, Some(&link.code)), &link.spec);
                let loop_lock = may_loop.then(check).transpose()?;
                let replace =
                    if caller.principal.is_admin() { Change::Replace } else { Change::ReplaceOwn };
                let outcome = self.attempt(caller, replace(link.into()))?;
                drop(loop_lock);
                if let Some(Outcome::Replaced(link)) = outcome {
                    self.emit(caller, Action::Edit, Subject::Link(&link));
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
            let Link { domain, id, version, .. } = link;
            let delete = Change::Delete { domain, code: link.code.clone(), id, version };
            if self.attempt(caller, delete)?.is_some() {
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
        match self.link(caller, name)? {
            link if link.spec.flags.blocked && !caller.principal.is_admin() => {
                Err(Refusal::Blocked.into())
            }
            link if precondition(&link) => Ok(link),
            _ => Err(Error::new(ErrorKind::Stale, "the link has changed since it was read")),
        }
    }

    /// Commits a change to a link. Returns `None` if another change to it came first.
    fn attempt(&self, caller: &Caller, change: Change) -> Result<Option<Outcome>, Error> {
        match self.commit_one(caller, change)? {
            Outcome::Refused(Refusal::Stale) => Ok(None),
            Outcome::Refused(Refusal::NotFound) => Err(no_link()),
            Outcome::Refused(refusal) => Err(refusal.into()),
            outcome => Ok(Some(outcome)),
        }
    }
}

fn too_contended() -> Error {
    Error::unavailable("the link is being changed too often; try again")
}
