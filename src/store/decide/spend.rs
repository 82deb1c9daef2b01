//! Deciding a visit to a link that counts its visits.

use crate::link::{Code, DomainId, LinkId};
use crate::store::overlay::Overlay;
use crate::store::record::{CodeRecord, Meta, Spent};
use crate::store::{ChangeResult, Outcome, Refusal};
use crate::sys::clock::UnixSecs;

/// Records one more spent visit. That is not an edit, so the version stays.
pub fn spend(
    overlay: &mut Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    now: UnixSecs,
) -> ChangeResult {
    let link = overlay.find(domain, code.as_bytes()).and_then(CodeRecord::link);
    let link = link.filter(|link| link.id() == id && link.is_live(now)).ok_or(Refusal::NotFound)?;
    if !link.counts_visits() {
        // The limit was lifted while the visit waited.
        return Ok(Outcome::Done);
    }
    let visits = link.limits().spent + 1;
    if overlay.allows_format(2) {
        overlay.put(Meta::Spent(Spent { id, visits }));
    } else {
        // Old nodes of the cluster know the count only from the link's own record.
        let link = link.with_spent(visits).to_link();
        overlay.rewrite_link(&link);
    }
    Ok(Outcome::Done)
}
