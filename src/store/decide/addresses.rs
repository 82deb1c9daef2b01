//! Decides whether a link would take an address from a blocked link or from another owner's.
//!
//! A link matches endlessly many addresses, but a few *probes* stand for them all: if it takes any
//! address from a link, it takes one of these. Each probe goes through the visitors' own resolver,
//! without the change and with it.

use crate::link::{
    ANONYMOUS, Code, DomainId, LinkSource, Resolver, Spec, case_variants, fold, split_punctuation,
    stem,
};
use crate::store::Refusal;
use crate::store::overlay::Overlay;
use crate::store::record::CodeRecord;

/// A link as it would be stored.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub domain: DomainId,
    pub code: &'a Code,
    pub spec: &'a Spec,
}

/// An address, decoded.
struct Probe {
    path: Vec<u8>,
    /// Letters after this many bytes stand for a mix of cases that no code has.
    spelled_bytes: usize,
}

impl Probe {
    fn spelled(path: Vec<u8>) -> Self {
        Self { path, spelled_bytes: usize::MAX }
    }
}

impl<'a> Claim<'a> {
    /// Fails unless every address that the link would win is free, or already its owner's.
    pub fn check(self, overlay: &Overlay) -> Result<(), Refusal> {
        self.check_reserved()?;
        let (code, flags) = (self.code.as_bytes(), self.spec.flags);
        let similar = overlay.forwarders(self.domain, code)?;
        let has_punctuation = !split_punctuation(code).1.is_empty();
        // Most codes end here, and nearly all generated ones.
        if !(has_punctuation || code.contains(&b'/'))
            && similar.is_empty()
            && overlay.ignoring_case(self.domain, &fold(code)).is_empty()
        {
            return Ok(());
        }
        let (mut resolver, mut verdict) = (Resolver::default(), Ok(()));
        for probe in self.probes(overlay, &similar)? {
            match self.loser(overlay, &mut resolver, &probe)? {
                Some(loser) if loser.is_blocked => return Err(Refusal::AddressBlocked),
                Some(_) => verdict = Err(Refusal::AddressTaken),
                None => {}
            }
        }
        verdict?;
        let in_doubt = flags.ignore_case
            && has_punctuation
            && overlay.may_have_foreign_irregular(self.domain, code, self.owner())?;
        if in_doubt { Err(Refusal::AddressInDoubt) } else { Ok(()) }
    }

    /// Fails if the link would take an address that belongs to the domain itself and not to a link.
    fn check_reserved(self) -> Result<(), Refusal> {
        if self.owner().is_some() {
            return Ok(());
        }
        let code = self.code.as_bytes();
        let code = if self.spec.flags.ignore_case { fold(code) } else { code.into() };
        let first_segment = code.split(|byte| *byte == b'/').next();
        match code == b"favicon.ico" || first_segment == Some(b".well-known") {
            true => Err(Refusal::AddressReserved),
            false => Ok(()),
        }
    }

    /// Returns the owner whose other links are the claimant's own. Anonymous callers have none.
    fn owner(self) -> Option<&'a str> {
        Some(self.spec.owner.as_str()).filter(|owner| *owner != ANONYMOUS)
    }

    fn is_foreign(self, other: Holder<'_>) -> bool {
        other.code != self.code.as_bytes()
            && (other.is_blocked || Some(other.owner) != self.owner())
    }

    /// Returns the addresses to try. `similar` are the forwarders with the code's own stem.
    fn probes(self, overlay: &Overlay, similar: &[CodeRecord<'_>]) -> Result<Vec<Probe>, Refusal> {
        let (code, flags) = (self.code.as_bytes(), self.spec.flags);
        let mut probes = vec![Probe::spelled(code.into())];
        if flags.ignore_case {
            probes.push(Probe { path: code.into(), spelled_bytes: 0 });
            probes.extend(self.foreign_spellings(overlay, similar)?);
        }
        if flags.forward_path {
            // No code holds a NUL, so no longer link can hide who loses the paths below.
            let rest: &[u8] = if code.ends_with(b"/") { b"\0" } else { b"/\0" };
            let below = |it: &Probe| Probe { path: [&it.path, rest].concat(), ..*it };
            probes.extend(probes.iter().map(below).collect::<Vec<_>>());
        }
        // `docs` wins `docs//` from a forwarder `docs/`, and `docs!//` from `docs!`.
        for other in similar.iter().filter(|other| self.is_foreign(Holder::of(**other))) {
            let (start, punctuation) = split_punctuation(other.code());
            let path = [if flags.ignore_case { start } else { code }, punctuation, b"//"].concat();
            let in_any_case = flags.ignore_case && other.ignores_case();
            probes.push(Probe { path, spelled_bytes: if in_any_case { 0 } else { usize::MAX } });
        }
        Ok(probes)
    }

    /// Returns the code with its start spelled as in each foreign link that could match it: as a
    /// forwarder above it, or once its trailing punctuation is removed.
    fn foreign_spellings(
        self,
        overlay: &Overlay,
        similar: &[CodeRecord<'_>],
    ) -> Result<Vec<Probe>, Refusal> {
        let (code, mut probes) = (self.code.as_bytes(), Vec::new());
        let mut respell = |end: usize, other: CodeRecord<'_>| {
            let start = other.code().strip_suffix(b"/").unwrap_or(other.code());
            if self.is_foreign(Holder::of(other)) && fold(start) == fold(&code[..end]) {
                let path = [start, &code[end..]].concat();
                probes.push(Probe { path, spelled_bytes: start.len() });
            }
        };
        for slash in memchr::memchr_iter(b'/', code) {
            overlay.check_budget()?;
            let above = overlay.forwarders(self.domain, &code[..slash])?;
            above.into_iter().for_each(|other| respell(slash, other));
        }
        let end = split_punctuation(code).0.len();
        if end < code.len() {
            similar.iter().for_each(|other| respell(end, *other));
            for variant in case_variants(&stem(code)) {
                overlay.check_budget()?;
                overlay.find(self.domain, &variant).inspect(|other| respell(end, *other));
            }
        }
        Ok(probes)
    }

    /// Returns the foreign link that has the probe's address now, if it would no longer have it.
    fn loser<'o>(
        self,
        overlay: &'o Overlay<'o>,
        resolver: &mut Resolver,
        probe: &Probe,
    ) -> Result<Option<Holder<'o>>, Refusal>
    where
        'a: 'o,
    {
        let path = String::from_utf8_lossy(&probe.path).replace('%', "%25");
        let mut holder = |claim| {
            let Probe { spelled_bytes, .. } = *probe;
            let links = Holders { overlay, domain: self.domain, claim, spelled_bytes };
            let found = resolver.search(&links, &path).map(|found| found.link);
            overlay.check_budget().map(|()| found)
        };
        let Some(before) = holder(None)?.filter(|before| self.is_foreign(*before)) else {
            return Ok(None);
        };
        let keeps_it = holder(Some(self))?.is_some_and(|after| after.code == before.code);
        Ok((!keeps_it).then_some(before))
    }
}

/// Whether the tombstone of this link, if it kept `forward_path`, would close addresses that the link
/// never had. A forwarder `docs/` comes before `docs`, but yields to its tombstone.
pub fn tombstone_would_overreach(overlay: &Overlay, Claim { domain, code, spec }: Claim) -> bool {
    if !spec.flags.forward_path || code.as_str().ends_with('/') {
        return false;
    }
    let longer = [code.as_bytes(), b"/"].concat();
    let mut others = overlay.ignoring_case(domain, &fold(&longer));
    // A block on every case of the code must not be lifted for the sake of one.
    if !(spec.flags.blocked && spec.flags.ignore_case) {
        others.extend(overlay.find(domain, &longer));
    }
    (others.into_iter().filter_map(CodeRecord::link).filter(|other| other.forwards_path()))
        .any(|other| spec.flags.blocked || other.owner() != spec.owner || spec.owner == ANONYMOUS)
}

/// A link, or the tombstone of a blocked one.
#[derive(Clone, Copy)]
struct Holder<'a> {
    code: &'a [u8],
    owner: &'a str,
    is_blocked: bool,
    forwards_path: bool,
}

impl<'a> Holder<'a> {
    fn of(record: CodeRecord<'a>) -> Self {
        Self {
            code: record.code(),
            owner: record.owner(),
            is_blocked: record.is_blocked(),
            forwards_path: record.forwards_path(),
        }
    }

    fn of_claim(Claim { code, spec, .. }: Claim<'a>) -> Self {
        Self {
            code: code.as_bytes(),
            owner: &spec.owner,
            is_blocked: spec.flags.blocked,
            forwards_path: spec.flags.forward_path,
        }
    }
}

/// A domain's holders as one probe meets them. It finds nothing once the budget is spent.
struct Holders<'a> {
    overlay: &'a Overlay<'a>,
    domain: DomainId,
    /// Takes the place of the record with its code.
    claim: Option<Claim<'a>>,
    spelled_bytes: usize,
}

impl<'a> Holders<'a> {
    fn is_spelled(&self, code: &[u8]) -> bool {
        let rest = String::from_utf8_lossy(code.get(self.spelled_bytes..).unwrap_or_default());
        rest.chars().all(|character| character.to_lowercase().eq(character.to_uppercase()))
    }

    fn is_claimed(&self, code: &[u8]) -> bool {
        self.claim.is_some_and(|claim| claim.code.as_bytes() == code)
    }

    fn stored(&self, code: &[u8]) -> Option<CodeRecord<'a>> {
        self.overlay.check_budget().ok()?;
        self.overlay
            .find(self.domain, code)
            .filter(|_| self.is_spelled(code) && !self.is_claimed(code))
    }
}

impl<'a> LinkSource for Holders<'a> {
    type Link = Holder<'a>;

    fn exact(&self, code: &[u8]) -> Option<Holder<'a>> {
        match self.claim {
            Some(claim) if self.is_claimed(code) && self.is_spelled(code) => {
                Some(Holder::of_claim(claim))
            }
            _ => self.stored(code).filter(|record| record.holds_addresses()).map(Holder::of),
        }
    }

    fn folded(&self, folded: &[u8]) -> Option<Holder<'a>> {
        self.overlay.check_budget().ok()?;
        let claim = self.claim.filter(|claim| claim.spec.flags.ignore_case);
        if let Some(claim) = claim.filter(|claim| fold(claim.code.as_bytes()) == folded) {
            return Some(Holder::of_claim(claim));
        }
        let stored = self.overlay.ignoring_case(self.domain, folded).into_iter();
        let stored = stored.filter(|record| !self.is_claimed(record.code()));
        stored.max_by_key(|it| (it.link().is_some(), it.forwards_path())).map(Holder::of)
    }

    fn has_folded(&self) -> bool {
        true
    }

    fn forwards_path(holder: Holder<'a>) -> bool {
        holder.forwards_path
    }

    fn blocks_fallback(&self, code: &[u8], below: bool, heir: Holder<'a>) -> bool {
        self.stored(code).is_some_and(|it| !it.is_blocked() && it.withholds_from(heir.owner, below))
    }
}
