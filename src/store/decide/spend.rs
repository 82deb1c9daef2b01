//! Deciding a visit to a link that counts its visits.

use crate::link::{Code, DomainId, LinkId};
use crate::store::overlay::Overlay;
use crate::store::record::{CodeRecord, Meta, Spent};
use crate::store::{ChangeResult, Outcome, Refusal};
use crate::sys::clock::UnixSecs;

/// The visit that uses up a link of at most this size writes the whole link. Searches by target go
/// by a link's own record, and can then pass over any number of used one-time links.
const REWRITTEN_MAX_BYTES: usize = 1024;

/// Records one more spent visit. That is not an edit, so the version stays.
pub fn spend(
    overlay: &mut Overlay,
    domain: DomainId,
    code: &Code,
    id: LinkId,
    now: UnixSecs,
) -> ChangeResult {
    let record = overlay.find(domain, code.as_bytes());
    let is_small = record.is_some_and(|record| record.bytes().len() <= REWRITTEN_MAX_BYTES);
    let link = record.and_then(CodeRecord::link);
    let link = link.filter(|link| link.id() == id && link.is_live(now)).ok_or(Refusal::NotFound)?;
    if !link.counts_visits() {
        // The limit was lifted while the visit waited.
        return Ok(Outcome::Done);
    }
    let visits = link.limits().spent + 1;
    let link = link.with_spent(visits);
    // Old nodes of a cluster know the count only from the link's own record.
    if (is_small && !link.can_be_live()) || !overlay.allows_format(2) {
        let link = link.to_link();
        overlay.rewrite_link(&link);
    } else {
        overlay.put(Meta::Spent(Spent { id, visits }));
    }
    Ok(Outcome::Done)
}
