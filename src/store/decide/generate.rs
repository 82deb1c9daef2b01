//! Finds a code for a link that has no alias.

use aws_lc_rs::hmac;

use super::addresses::Claim;
use crate::limits::CODE_LENGTHS;
use crate::link::{Code, Link};
use crate::store::codes::{derived_code, random_code};
use crate::store::overlay::Overlay;
use crate::store::record::CodeRecord;
use crate::store::{Create, Refusal};

/// If patterns match this many generated codes in a row, they surely match nearly all.
const PATTERN_CLASHES_MAX: u32 = 32;
/// How many of an import key's codes are searched for its link, from the one that would be used. What
/// made the first create pass a code over, such as a pattern, may have gone since.
const LOOK_AHEAD: u32 = 12;
/// The same for each smaller size that a cluster has had, counting only unused codes.
const LOOK_AHEAD_PER_SIZE: u8 = 4;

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
    let mut derived = DerivedCodes::of(&overlay.hash_secret(), create);
    for attempt in 0.. {
        overlay.check_budget()?;
        let code = match &derived {
            Some(derived) => derived.code(attempt),
            None if code_length > CODE_LENGTHS.start() => random_code(*code_length),
            None => overlay.next_code(),
        };
        let is_storable = overlay.may_generate(*domain, &code);
        if let Some(derived) = &mut derived
            && let Some(link) = derived.search(overlay, attempt, is_storable)?
        {
            return Ok(Generated::Existing(link));
        }
        if !is_storable || overlay.find(*domain, code.as_bytes()).is_some() {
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

/// The codes that a create's import key leads to.
struct DerivedCodes<'a> {
    secret: hmac::Key,
    key: &'a str,
    create: &'a Create,
    /// Where the latest look-ahead ended.
    searched: u32,
}

impl<'a> DerivedCodes<'a> {
    fn of(secret: &[u8; 32], create: &'a Create) -> Option<Self> {
        let key = create.spec.import_key.as_deref()?;
        Some(Self { secret: hmac::Key::new(hmac::HMAC_SHA256, secret), key, create, searched: 0 })
    }

    fn code(&self, attempt: u32) -> Code {
        let Create { spec, code_length, .. } = self.create;
        derived_code(&self.secret, [&spec.owner, self.key], attempt, *code_length)
    }

    /// Looks for the link of an earlier create, before the code of `attempt` is used.
    fn search(
        &mut self,
        overlay: &Overlay,
        attempt: u32,
        is_storable: bool,
    ) -> Result<Option<Box<Link>>, Refusal> {
        if is_storable {
            let mut ahead = attempt.max(self.searched)..attempt + LOOK_AHEAD;
            self.searched = ahead.end;
            if let Some(link) = ahead.find_map(|later| self.link_at(overlay, later)) {
                return Ok(Some(link));
            }
        }
        if attempt == 1 { self.link_from_fewer_databases(overlay) } else { Ok(None) }
    }

    fn link_at(&self, overlay: &Overlay, attempt: u32) -> Option<Box<Link>> {
        self.earlier_link(overlay.find(self.create.domain, self.code(attempt).as_bytes())?)
    }

    fn earlier_link(&self, record: CodeRecord<'_>) -> Option<Box<Link>> {
        let link = record.link()?;
        let is_own = link.import_key() == Some(self.key) && link.owner() == self.create.spec.owner;
        (is_own && !link.is_trashed()).then(|| Box::new(link.to_link()))
    }

    /// A create that passed the first code over took the next one in the same database. Which that is
    /// depends on how many databases the cluster had at the time.
    fn link_from_fewer_databases(&self, overlay: &Overlay) -> Result<Option<Box<Link>>, Refusal> {
        let (domain, first) = (self.create.domain, self.code(0));
        let mut sizes = overlay.past_sizes_joining(domain, &first, &first);
        let (mut unused, mut attempt) = ([0; u128::BITS as usize], 0);
        while sizes != 0 {
            attempt += 1;
            let code = self.code(attempt);
            let joining = sizes & overlay.past_sizes_joining(domain, &first, &code);
            if joining == 0 {
                continue;
            }
            overlay.check_budget()?;
            match overlay.find(domain, code.as_bytes()).map(|it| self.earlier_link(it)) {
                Some(Some(link)) => return Ok(Some(link)),
                Some(None) => {}
                None => {
                    for size in (0..unused.len()).filter(|size| joining >> size & 1 == 1) {
                        unused[size] += 1;
                        if unused[size] == LOOK_AHEAD_PER_SIZE {
                            sizes &= !(1 << size);
                        }
                    }
                }
            }
        }
        Ok(None)
    }
}

/// Returns the first code that a link with an import key may get.
pub fn first_derived_code(secret: &[u8; 32], create: &Create) -> Option<Code> {
    Some(DerivedCodes::of(secret, create)?.code(0))
}
