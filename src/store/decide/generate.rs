//! Finds a code for a link that has no alias.

use super::addresses::Claim;
use crate::limits::CODE_LENGTHS;
use crate::link::{Code, Link};
use crate::store::codes::{derived_code, random_code};
use crate::store::overlay::Overlay;
use crate::store::{Create, LinkRef, Refusal};

/// If patterns match this many generated codes in a row, they surely match nearly all.
const PATTERN_CLASHES_MAX: u32 = 32;
/// How many of an import key's codes are searched for its link, from the one that would be used. What
/// made the first create pass a code over, such as a pattern, may have gone since.
const LOOK_AHEAD: u32 = 12;

pub enum Generated {
    Free(Code),
    /// An earlier create with the same import key made this link.
    Existing(Box<Link>),
}

/// Returns the next code that takes no address from a foreign link, even for an admin.
///
/// The codes that an import key leads to are always the same, in the same order. So a later create
/// with that key meets the first one's link, and no index is needed to find it.
pub fn generate(overlay: &mut Overlay, create: &Create) -> Result<Generated, Refusal> {
    let (Create { domain, code_length, spec, .. }, mut pattern_clashes) = (create, 0);
    let derive = |overlay: &mut Overlay, key, attempt| {
        derived_code(&overlay.hash_secret(), [&spec.owner, key], attempt, *code_length)
    };
    let is_earlier = |link: &LinkRef<'_>| {
        link.import_key() == spec.import_key.as_deref()
            && link.owner() == spec.owner
            && !link.is_trashed()
    };
    let mut searched = 0;
    for attempt in 0.. {
        overlay.check_budget()?;
        let code = match &spec.import_key {
            Some(key) => {
                for later in searched..attempt + LOOK_AHEAD {
                    let code = derive(overlay, key, later);
                    let link = overlay.find(*domain, code.as_bytes()).and_then(|it| it.link());
                    if let Some(link) = link.filter(is_earlier) {
                        return Ok(Generated::Existing(Box::new(link.to_link())));
                    }
                }
                searched = attempt + LOOK_AHEAD;
                derive(overlay, key, attempt)
            }
            None if code_length > CODE_LENGTHS.start() => random_code(*code_length),
            None => overlay.next_code(),
        };
        if overlay.find(*domain, code.as_bytes()).is_some() {
            continue;
        }
        let claim = Claim::new(*domain, &code, spec);
        if claim.check_links(overlay).is_err() || claim.has_case_conflict(overlay) {
            continue;
        }
        match claim.check_site(overlay) {
            Ok(()) => return Ok(Generated::Free(code)),
            Err(_) if pattern_clashes < PATTERN_CLASHES_MAX => pattern_clashes += 1,
            Err(_) if create.admin => return Ok(Generated::Free(code)),
            Err(refusal) => return Err(refusal),
        }
    }
    Err(Refusal::TooManyLookups)
}
