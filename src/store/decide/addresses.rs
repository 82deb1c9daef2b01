//! Decides whether a link would take an address from a blocked link, from another owner's, or from its
//! domain's patterns and files.
//!
//! A link matches endlessly many addresses, but a few *probes* stand for them all: if it takes any
//! address from a link, it takes one of these. Each probe goes through the visitors' own resolver,
//! without the change and with it.

use super::holders::{Holder, Holders, OnlyLink};
use crate::link::{
    ANONYMOUS, Code, DomainId, Flags, LinkSource, Resolver, Spec, case_variants, fold,
    split_punctuation, stem,
};
use crate::pattern::Addresses;
use crate::store::Refusal;
use crate::store::overlay::Overlay;
use crate::store::record::CodeRecord;

/// Following this many states of patterns takes about as long as one look-up.
const PATTERN_STEPS_PER_LOOKUP: usize = 16;

/// A link as it would be stored.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub domain: DomainId,
    pub code: &'a Code,
    pub spec: &'a Spec,
    /// The link is leaving the trash.
    is_restored: bool,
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
    pub fn new(domain: DomainId, code: &'a Code, spec: &'a Spec) -> Self {
        Self { domain, code, spec, is_restored: false }
    }

    /// Checks a link that leaves the trash. Meanwhile only its owner's other links can have answered
    /// at its addresses, so it fails only if one of those has been blocked.
    pub fn check_restored(self, overlay: &Overlay) -> Result<(), Refusal> {
        match (Self { is_restored: true, ..self }).check_links(overlay) {
            Err(refusal @ (Refusal::AddressBlocked | Refusal::TooManyLookups)) => Err(refusal),
            _ => Ok(()),
        }
    }

    /// Returns the domain's holders as they are without the change.
    fn holders(self, overlay: &'a Overlay<'a>) -> Holders<'a> {
        let absent = self.is_restored.then_some(self.code.as_bytes());
        Holders::new(overlay, self.domain, absent)
    }

    /// Fails unless every address that the link would win is free, or already its owner's.
    pub fn check(self, overlay: &Overlay) -> Result<(), Refusal> {
        self.check_links(overlay).and_then(|()| self.check_site(overlay))
    }

    /// Whether the link would ignore case, and so clash with another that does.
    pub fn has_case_conflict(self, overlay: &Overlay) -> bool {
        let code = self.code.as_bytes();
        self.spec.flags.ignore_case
            && (overlay.ignoring_case(self.domain, &fold(code)).into_iter())
                .any(|other| other.link().is_some() && other.code() != code)
    }

    /// The part of [`Self::check`] that is about the domain's files and patterns.
    pub fn check_site(self, overlay: &Overlay) -> Result<(), Refusal> {
        let (catalog, mut resolver) = (overlay.catalog(), Resolver::growing());
        // Every file's path has a dot in its first segment, so few codes come near one.
        let files = catalog.files(self.domain).filter(|_| self.code.path().contains('.'));
        let mut paths = files.map(|(path, _)| path).inspect(|_| overlay.charge(1));
        if paths.any(|path| resolver.search(&OnlyLink(self.code, self.spec), path).is_some()) {
            return Err(Refusal::AddressOfFile);
        }
        let Some(patterns) = catalog.patterns(self.domain) else { return Ok(()) };
        let exact_path = self.spec.flags.exact_path || self.code.has_query();
        let addresses = Addresses::new(self.code.path(), Flags { exact_path, ..self.spec.flags });
        let mut steps = 0;
        for pattern in patterns.near(&addresses).into_iter().filter(|it| !it.is_catch_all) {
            if pattern.matcher.overlaps(&addresses, &mut steps) {
                let is_free = self.is_below_a_link(overlay, &mut resolver);
                return if is_free { Ok(()) } else { Err(Refusal::AddressOfPattern) };
            }
            overlay.charge(steps / PATTERN_STEPS_PER_LOOKUP);
            steps %= PATTERN_STEPS_PER_LOOKUP;
            overlay.check_budget()?;
        }
        Ok(())
    }

    /// Whether a forwarder has all of the link's addresses now, so that no pattern has any.
    fn is_below_a_link(self, overlay: &Overlay, resolver: &mut Resolver) -> bool {
        let links = self.holders(overlay);
        let path = self.code.path().replace('%', "%25");
        !self.spec.flags.ignore_case
            && path.contains('/')
            && resolver.search(&links, &path).is_some_and(|it| !it.rest.is_empty())
    }

    /// A link with `match_query` has few addresses, and takes them from the link of its bare path.
    fn check_with_query(self, overlay: &Overlay) -> Result<(), Refusal> {
        // Those would take the domain's own page, or addresses of links that no look-up can find.
        if (self.code.path().is_empty() || self.spec.flags.ignore_case) && !self.is_restored {
            return Err(Refusal::AddressForAdmins);
        }
        let (mut links, path) = (self.holders(overlay), self.code.path().replace('%', "%25"));
        // A link in the trash keeps its addresses, while its owner's other links may answer at them.
        let loser = [false, true].into_iter().find_map(|skips_trash| {
            links.skips_trash = skips_trash;
            let bare = Resolver::growing().search(&links, &path).map(|it| it.link);
            links.folded(&fold(self.code.as_bytes())).or(bare).filter(|it| self.is_foreign(*it))
        });
        let deleted = overlay.find(self.domain, self.code.path().as_bytes());
        overlay.check_budget()?;
        match loser {
            Some(loser) if loser.is_blocked => Err(Refusal::AddressBlocked),
            Some(_) => Err(Refusal::AddressTaken),
            None if deleted.is_some_and(|it| {
                it.withholds_from(&self.spec.owner, self.code.as_bytes(), false)
            }) =>
            {
                Err(Refusal::AliasRetired)
            }
            None => Ok(()),
        }
    }

    /// The part of [`Self::check`] that is about other links.
    pub fn check_links(self, overlay: &Overlay) -> Result<(), Refusal> {
        self.check_reserved()?;
        if self.code.has_query() {
            return self.check_with_query(overlay);
        }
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
        let code = self.code.path().as_bytes();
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
        let is_own = Some(other.owner) == self.owner();
        other.code != self.code.as_bytes()
            && if self.is_restored {
                other.is_blocked && is_own
            } else {
                other.is_blocked || !is_own
            }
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
        let mut links = self.holders(overlay);
        links.spelled_bytes = probe.spelled_bytes;
        // A link in the trash keeps its addresses, while its owner's other links may answer at them.
        for skips_trash in [false, true] {
            let mut holder = |claim| {
                (links.claim, links.skips_trash) = (claim, skips_trash);
                let found = resolver.search(&links, &path).map(|found| found.link);
                overlay.check_budget().map(|()| found)
            };
            if let Some(before) = holder(None)?.filter(|before| self.is_foreign(*before))
                && holder(Some((self.code, self.spec)))?
                    .is_none_or(|after| after.code != before.code)
            {
                return Ok(Some(before));
            }
            if !links.has_met_trash.get() {
                break;
            }
        }
        Ok(None)
    }
}

/// Whether the tombstone of this link, if it kept `forward_path`, would close addresses that the link
/// never had. A forwarder `docs/` comes before `docs`, but yields to its tombstone.
pub fn tombstone_would_overreach(
    overlay: &Overlay,
    Claim { domain, code, spec, .. }: Claim,
) -> bool {
    if !spec.flags.forward_path || code.as_str().ends_with('/') {
        return false;
    }
    let longer = [code.as_bytes(), b"/"].concat();
    let mut others = overlay.ignoring_case(domain, &fold(&longer));
    // A block on every case of the code must not be lifted for the sake of one.
    if !(spec.flags.blocked && spec.flags.ignore_case) {
        others.extend(overlay.find(domain, &longer));
    }
    // Nor for the sake of a link in the trash, or of a deleted one.
    let counts = |other: &CodeRecord<'_>| {
        other.is_forwarder() && (!spec.flags.blocked || other.link_for_visits().is_some())
    };
    (others.into_iter().filter(counts))
        .any(|other| spec.flags.blocked || other.owner() != spec.owner || spec.owner == ANONYMOUS)
}
