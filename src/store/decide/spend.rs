//! Deciding a visit to a link that counts its visits.

use super::links::current;
use crate::link::{Code, DomainId, LinkId};
use crate::store::overlay::Overlay;
use crate::store::{ChangeResult, Outcome, Refusal};
use crate::sys::clock::UnixSecs;

/// Writes the link again with one more visit spent. That is not an edit, so the version stays.
pub fn spend(
    overlay: &mut Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    now: UnixSecs,
) -> ChangeResult {
    let mut link = current(overlay, domain, code, id)?;
    if !link.spec.is_live(now) {
        return Err(Refusal::NotFound);
    }
    link.spec.limits.spent += 1;
    overlay.rewrite_link(&link);
    Ok(Outcome::Done)
}
