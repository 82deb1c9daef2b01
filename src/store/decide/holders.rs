//! A domain's links as the check of addresses meets them, through the visitors' own resolver.

use std::cell::Cell;

use crate::link::{Code, DomainId, LinkSource, Spec, fold};
use crate::store::overlay::Overlay;
use crate::store::record::CodeRecord;

/// A link, or the tombstone of a blocked one.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub code: &'a [u8],
    pub owner: &'a str,
    pub is_blocked: bool,
    forwards_path: bool,
}

impl<'a> Holder<'a> {
    pub fn of(record: CodeRecord<'a>) -> Self {
        Self {
            code: record.code(),
            owner: record.owner(),
            is_blocked: record.is_blocked(),
            forwards_path: record.forwards_path(),
        }
    }

    fn of_claim((code, spec): (&'a Code, &'a Spec)) -> Self {
        Self {
            code: code.as_bytes(),
            owner: &spec.owner,
            is_blocked: spec.flags.blocked,
            forwards_path: spec.flags.forward_path,
        }
    }
}

/// A domain that has no link but this one.
pub struct OnlyLink<'a>(pub &'a Code, pub &'a Spec);

impl LinkSource for OnlyLink<'_> {
    /// Whether it forwards paths.
    type Link = bool;

    fn exact(&self, code: &[u8]) -> Option<bool> {
        (code == self.0.path().as_bytes()).then_some(self.1.flags.forward_path)
    }

    fn folded(&self, folded: &[u8]) -> Option<bool> {
        let matches = self.has_folded() && folded == fold(self.0.path().as_bytes());
        matches.then_some(self.1.flags.forward_path)
    }

    fn has_folded(&self) -> bool {
        self.1.flags.ignore_case
    }

    fn has_queries(&self) -> bool {
        false
    }

    fn forwards_path(forwards: bool) -> bool {
        forwards
    }
}

/// A domain's holders as one probe meets them. It finds nothing once the budget is spent.
pub struct Holders<'a> {
    overlay: &'a Overlay<'a>,
    domain: DomainId,
    /// Takes the place of the record with its code.
    pub claim: Option<(&'a Code, &'a Spec)>,
    /// The record with this code counts as absent.
    absent: Option<&'a [u8]>,
    /// Letters after this many bytes of a path stand for a mix of cases that no code has.
    pub spelled_bytes: usize,
    /// Whether links in the trash are passed over, as a visit passes them over.
    pub skips_trash: bool,
    pub has_met_trash: Cell<bool>,
}

impl<'a> Holders<'a> {
    pub fn new(overlay: &'a Overlay<'a>, domain: DomainId, absent: Option<&'a [u8]>) -> Self {
        let (claim, skips_trash, has_met_trash) = Default::default();
        Self {
            overlay,
            domain,
            claim,
            absent,
            spelled_bytes: usize::MAX,
            skips_trash,
            has_met_trash,
        }
    }

    fn holds_addresses(&self, record: CodeRecord<'_>) -> bool {
        let makes_way = record.link().is_some() && record.link_for_visits().is_none();
        self.has_met_trash.update(|has_met| has_met || makes_way);
        record.holds_addresses() && !(makes_way && self.skips_trash)
    }

    fn is_spelled(&self, code: &[u8]) -> bool {
        let rest = String::from_utf8_lossy(code.get(self.spelled_bytes..).unwrap_or_default());
        rest.chars().all(|character| character.to_lowercase().eq(character.to_uppercase()))
    }

    fn is_claimed(&self, code: &[u8]) -> bool {
        self.claim.is_some_and(|claim| claim.0.as_bytes() == code)
    }

    fn is_hidden(&self, code: &[u8]) -> bool {
        self.is_claimed(code) || self.absent == Some(code)
    }

    fn stored(&self, code: &[u8]) -> Option<CodeRecord<'a>> {
        self.overlay.check_budget().ok()?;
        self.overlay
            .find(self.domain, code)
            .filter(|_| self.is_spelled(code) && !self.is_hidden(code))
    }
}

impl<'a> LinkSource for Holders<'a> {
    type Link = Holder<'a>;

    fn exact(&self, code: &[u8]) -> Option<Holder<'a>> {
        match self.claim {
            Some(claim) if self.is_claimed(code) && self.is_spelled(code) => {
                Some(Holder::of_claim(claim))
            }
            _ => self.stored(code).filter(|record| self.holds_addresses(*record)).map(Holder::of),
        }
    }

    fn folded(&self, folded: &[u8]) -> Option<Holder<'a>> {
        self.overlay.check_budget().ok()?;
        let claim = self.claim.filter(|claim| claim.1.flags.ignore_case);
        if let Some(claim) = claim.filter(|claim| fold(claim.0.as_bytes()) == folded) {
            return Some(Holder::of_claim(claim));
        }
        let stored = self.overlay.ignoring_case(self.domain, folded).into_iter();
        let stored =
            stored.filter(|record| !self.is_hidden(record.code()) && self.holds_addresses(*record));
        stored.max_by_key(|it| (it.link().is_some(), it.forwards_path())).map(Holder::of)
    }

    fn has_folded(&self) -> bool {
        true
    }

    fn has_queries(&self) -> bool {
        false
    }

    fn forwards_path(holder: Holder<'a>) -> bool {
        holder.forwards_path
    }

    fn blocks_fallback(&self, code: &[u8], below: bool, heir: Holder<'a>) -> bool {
        self.stored(code)
            .is_some_and(|it| !it.is_blocked() && it.withholds_from(heir.owner, heir.code, below))
    }

    fn blocks_any_case(&self, folded: &[u8], below: bool, heir: Holder<'a>) -> bool {
        let withholds = |it: CodeRecord<'_>| {
            !it.is_blocked()
                && !self.is_hidden(it.code())
                && it.withholds_from(heir.owner, heir.code, below)
        };
        self.skips_trash
            && self.overlay.ignoring_case(self.domain, folded).into_iter().any(withholds)
    }
}
