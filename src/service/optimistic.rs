//! Changes that read something, and commit on the condition that it has not changed since.

use super::{Caller, Error, Shortener};
use crate::store::{Change, ErrorKind, Outcome, Refusal};

/// How often to start again because another change was committed first.
pub(super) const ATTEMPTS_MAX: usize = 1000;

impl Shortener {
    /// Commits a change. Returns `None` if another came first.
    pub(super) fn commit_unless_stale(
        &self,
        caller: &Caller,
        change: Change,
    ) -> Result<Option<Outcome>, Error> {
        match self.commit_one(caller, change)? {
            Outcome::Refused(Refusal::Stale) => Ok(None),
            Outcome::Refused(refusal) => Err(refusal.into()),
            outcome => Ok(Some(outcome)),
        }
    }
}

/// Repeats `attempt` for as long as it returns `None`.
pub(super) async fn until_not_stale<T, Attempt: Future<Output = Result<Option<T>, Error>>>(
    attempt: impl Fn() -> Attempt,
) -> Result<T, Error> {
    for _ in 0..ATTEMPTS_MAX {
        if let Some(done) = attempt().await? {
            return Ok(done);
        }
    }
    Err(too_contended())
}

/// Fails unless the caller's own precondition holds.
pub(super) fn require_unchanged(holds: bool) -> Result<(), Error> {
    holds
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::Stale, "it has changed since it was read"))
}

pub(super) fn too_contended() -> Error {
    Error::unavailable("it is being changed too often; try again")
}
