//! Finds a code for a link that has no alias.

use std::ops::BitOr;

use super::addresses::Claim;
use crate::limits::CODE_LENGTHS;
use crate::link::{Code, Link};
use crate::store::codes::{DerivedCodes, random_code};
use crate::store::overlay::Overlay;
use crate::store::record::CodeRecord;
use crate::store::{Create, Refusal};

/// If patterns match a generated code and this many more, they surely match nearly all.
const PATTERN_SAMPLES: u32 = 32;
/// How many further unused codes of an import key are searched for its link. What made the first create
/// pass a code over, such as a pattern, may have gone since.
const LOOK_AHEAD: u8 = 12;
/// The same for each larger size that a cluster has had.
const LOOK_AHEAD_PER_SIZE: u8 = 4;
/// Deriving this many codes counts as one look-up.
const DERIVED_CODES_PER_LOOKUP: u32 = 8;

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
    let Create { domain, code_length, spec, .. } = create;
    let derived = derived_codes(&overlay.hash_secret(), create);
    let (mut has_tried, mut avoids_patterns) = (false, false);
    for attempt in 0.. {
        check_budget(overlay)?;
        let code = match &derived {
            Some(codes) => derive(overlay, codes, attempt),
            None if code_length > CODE_LENGTHS.start() => random_code(*code_length),
            None => overlay.next_code(),
        };
        if !overlay.may_generate(*domain, &code) {
            // The way to its first code is free, as no caller can make that longer.
            overlay.charge((has_tried && derived.is_none()).into());
            continue;
        }
        has_tried = true;
        if let Some(record) = overlay.find(*domain, code.as_bytes()) {
            match earlier_link(create, record) {
                Some(link) => return Ok(Generated::Existing(link)),
                None => continue,
            }
        }
        let claim = Claim::new(*domain, &code, spec);
        if claim.check_links(overlay).is_err() || claim.has_case_conflict(overlay) {
            continue;
        }
        let verdict = claim.check_site(overlay);
        if verdict.is_err() {
            let sample = |later| match &derived {
                Some(codes) => codes.code(attempt + later),
                None => random_code(*code_length),
            };
            avoids_patterns = avoids_patterns
                || any_escapes_patterns(overlay, create, (1..=PATTERN_SAMPLES).map(sample))?;
            if avoids_patterns {
                continue;
            }
        }
        if let Some(codes) = &derived
            && let Some(link) = search(overlay, create, codes, attempt, avoids_patterns)?
        {
            return Ok(Generated::Existing(link));
        }
        return match verdict {
            Err(refusal) if !create.admin => Err(refusal),
            _ => Ok(Generated::Free(code)),
        };
    }
    Err(Refusal::TooManyCodes)
}

/// Returns the first code that a link with an import key may get.
pub fn first_derived_code(secret: &[u8; 32], create: &Create) -> Option<Code> {
    Some(derived_codes(secret, create)?.code(0))
}

fn any_escapes_patterns(
    overlay: &Overlay,
    create: &Create,
    codes: impl Iterator<Item = Code>,
) -> Result<bool, Refusal> {
    let mut codes = codes.inspect(|_| overlay.charge(1));
    let any = codes.any(|code| escapes_patterns(overlay, create, &code));
    check_budget(overlay).map(|()| any)
}

fn escapes_patterns(overlay: &Overlay, create: &Create, code: &Code) -> bool {
    Claim::new(create.domain, code, &create.spec).check_site(overlay).is_ok()
}

/// Looks for the link of an earlier create with the same import key, before the code `chosen` is used.
///
/// A create that passed the first code over took a later one in the same database. Which codes those are
/// depends on how many databases the cluster had at the time, so each size has a look-ahead of its own.
fn search(
    overlay: &Overlay,
    create: &Create,
    codes: &DerivedCodes,
    chosen: u32,
    avoids_patterns: bool,
) -> Result<Option<Box<Link>>, Refusal> {
    let homes = overlay.databases_of(create.domain, &codes.code(0));
    let has_had_patterns = overlay.catalog().patterns_version(create.domain) > 0;
    let sizes = if chosen > 0 || has_had_patterns { homes.len() } else { 1 };
    let mut left = vec![LOOK_AHEAD_PER_SIZE; sizes];
    left[0] = LOOK_AHEAD;
    // With one size, all codes up to the chosen one have been looked at.
    for attempt in if sizes == 1 { chosen + 1.. } else { 1.. } {
        check_budget(overlay)?;
        let code = derive(overlay, codes, attempt);
        let databases = overlay.databases_of(create.domain, &code);
        let is_home = homes.iter().zip(databases).map(|(home, database)| home == database);
        // Without an early exit, this compares many sizes at a time.
        let is_wanted = is_home.clone().zip(&left).map(|(is_home, left)| is_home & (*left > 0));
        if !is_wanted.fold(false, BitOr::bitor) {
            continue;
        }
        if let Some(record) = overlay.find(create.domain, code.as_bytes()) {
            match earlier_link(create, record) {
                Some(link) => return Ok(Some(link)),
                None => continue,
            }
        }
        if sizes > 1 && avoids_patterns && !escapes_patterns(overlay, create, &code) {
            continue;
        }
        for (is_home, left) in is_home.zip(&mut left) {
            *left = left.saturating_sub(is_home.into());
        }
        if left.iter().all(|left| *left == 0) {
            break;
        }
    }
    Ok(None)
}

fn derived_codes(secret: &[u8; 32], create: &Create) -> Option<DerivedCodes> {
    let Create { spec, code_length, .. } = create;
    Some(DerivedCodes::new(secret, [&spec.owner, spec.import_key.as_deref()?], *code_length))
}

fn derive(overlay: &Overlay, codes: &DerivedCodes, attempt: u32) -> Code {
    overlay.charge(attempt.is_multiple_of(DERIVED_CODES_PER_LOOKUP).into());
    codes.code(attempt)
}

fn earlier_link(create: &Create, record: CodeRecord<'_>) -> Option<Box<Link>> {
    let (link, key) = (record.link()?, create.spec.import_key.as_deref()?);
    let is_own = link.import_key() == Some(key) && link.owner() == create.spec.owner;
    (is_own && !link.is_trashed()).then(|| Box::new(link.to_link()))
}

fn check_budget(overlay: &Overlay) -> Result<(), Refusal> {
    overlay.check_budget().map_err(|_| Refusal::TooManyCodes)
}
