//! A domain's patterns.

use super::optimistic::{require_unchanged, until_not_stale};
use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::Allow;
use crate::limits::{PATTERNS_MAX, PATTERNS_STATES_MAX};
use crate::link::DomainId;
use crate::pattern::{CompiledPattern, Pattern, PatternJson, PatternSet};
use crate::store::{Change, Domain};
use crate::wire::PatternList;

/// Which of all the lists that any domain has had this is.
#[derive(Clone, Copy)]
pub struct PatternsVersion {
    pub domain: DomainId,
    pub version: u64,
}

impl Shortener {
    pub async fn patterns(
        &self,
        caller: &Caller,
        name: &str,
    ) -> Result<(PatternList, PatternsVersion), Error> {
        caller.require(Allow::Auditors)?;
        self.enter(Lane::Slow, caller).await?;
        let (domain, view) = (self.stored_domain(name)?.id, self.store.view());
        let stored = view.catalog().patterns(domain).map_or(&[][..], PatternSet::patterns);
        let patterns = stored.iter().map(|pattern| self.show_pattern(pattern)).collect();
        let version = view.catalog().patterns_version(domain);
        Ok((PatternList { patterns }, PatternsVersion { domain, version }))
    }

    /// Replaces a domain's patterns if `precondition` holds. A dry run only checks the new ones.
    pub async fn put_patterns(
        &self,
        caller: &Caller,
        name: &str,
        PatternList { patterns }: PatternList,
        precondition: impl Fn(PatternsVersion) -> bool,
        dry_run: bool,
    ) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        self.enter(Lane::Slow, caller).await?;
        let Domain { id: domain, host, .. } = self.stored_domain(name)?;
        let set = self.compile(caller, patterns).await?;
        until_not_stale(|| async {
            let version = self.store.view().catalog().patterns_version(domain);
            require_unchanged(precondition(PatternsVersion { domain, version }))?;
            let _loop_lock = self.refuse_pattern_loop(caller, domain, &set).await?;
            if dry_run {
                return Ok(Some(()));
            }
            let put = Change::PutPatterns { domain, patterns: set.patterns().into(), version };
            let outcome = self.commit_unless_stale(caller, put)?;
            Ok(outcome.map(|_| self.emit(caller, Action::Edit, Subject::Patterns(&host))))
        })
        .await
    }

    pub(super) fn show_pattern(&self, pattern: &Pattern) -> PatternJson {
        PatternJson { hits: Some(self.clicks.counted_for_display(pattern.id)), ..pattern.to_json() }
    }

    async fn compile(
        &self,
        caller: &Caller,
        patterns: Vec<PatternJson>,
    ) -> Result<PatternSet, Error> {
        if patterns.len() > PATTERNS_MAX {
            let cause =
                format!("are too many: {}, where the limit is {PATTERNS_MAX}", patterns.len());
            return Err(Error::field("patterns", cause));
        }
        let (mut compiled, mut states) = (Vec::with_capacity(patterns.len()), 0);
        for (position, pattern) in patterns.into_iter().enumerate() {
            let pattern = CompiledPattern::parse(pattern, self)
                .map_err(|cause| Error::field(&format!("patterns[{position}]"), cause))?;
            states += pattern.matcher.states();
            if states > PATTERNS_STATES_MAX {
                let cause = format!(
                    "are too large: they compile to more than {PATTERNS_STATES_MAX} states"
                );
                return Err(Error::field("patterns", cause));
            }
            compiled.push(pattern);
            self.give_way(caller).await?;
        }
        Ok(PatternSet::of_compiled(compiled))
    }
}
