//! Keeps a list's order. There the first row that matches wins, while here links come before
//! patterns. So a row becomes a link only if that takes nothing from an earlier pattern.

use std::collections::{BTreeMap, HashMap};

use xxhash_rust::xxh3::xxh3_128;

use crate::limits::PATTERNS_MAX;
use crate::link::fields::{LinkInput, Patch};
use crate::link::rules::RuleJson;
use crate::link::{AnyServer, Code, Flags, host_of};
use crate::pattern::{Addresses, CompiledPattern, PatternJson, PatternSet};
use crate::redirect::PathKind;
use crate::transfer::error::RowError;
use crate::transfer::limits::{PATTERN_STATES_MAX, WILDCARDS_MAX};
use crate::transfer::{FilePattern, ReadError};

/// Patterns are searched in sets of this many, and one by one until they fill another.
const SET_PATTERNS: usize = 64;

#[derive(PartialEq)]
pub enum Placement {
    Link,
    Pattern,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub line: u64,
    /// Patterns are tried by rising rank, and within one in the order of their rows.
    pub rank: usize,
    pub is_ordered: bool,
}

/// The rows so far, by domain. `None` is the default one.
#[derive(Default)]
pub struct RuleOrder {
    domains: BTreeMap<Option<String>, DomainOrder>,
    wildcards: usize,
    states: usize,
}

#[derive(Default)]
struct DomainOrder {
    entries: Vec<Entry>,
    /// The entries compiled, each with its position as its ID.
    sets: Vec<PatternSet>,
    newest: Vec<CompiledPattern>,
    kept: usize,
    /// The position of an entry that answers every request.
    catch_all: Option<usize>,
    /// The line of each link, and whether it forwards paths, by the hash of its code.
    links: HashMap<u128, (u64, bool)>,
}

struct Entry {
    place: Place,
    /// `None` for a bad row, and for one that has become a link's rule.
    pattern: Option<PatternJson>,
    is_conditional: bool,
    as_link: Option<AsLink>,
}

/// What the row would have been as a link.
struct AsLink {
    code: Code,
    url: Option<String>,
    forwards_path: bool,
}

impl RuleOrder {
    /// Decides what becomes of a row that could be a link at `code`, or the root. Earlier rows for that
    /// same path become the link's rules if they can.
    pub fn place(
        &mut self,
        domain: Option<String>,
        line: u64,
        code: Option<&Code>,
        link: &mut LinkInput,
    ) -> Result<Placement, RowError> {
        let order = self.domains.entry(domain).or_default();
        let (whole, path) = code.map_or(("", ""), |code| (code.as_str(), code.path()));
        let forward_path = link.forward_path == Patch::Set(true);
        if let Some(earlier) = order.link_above(path, whole.len() > path.len()) {
            return Err(never_reached(earlier));
        }
        let flags = Flags { exact_path: true, ..Flags::default() };
        let query = whole[path.len()..].strip_prefix('?');
        let mut same_path = order.overlapping(&Addresses::new(path, flags), query).into_iter();
        if let Some(entry) =
            same_path.find(|at| !forward_path && !order.entries[*at].is_conditional)
        {
            return Err(never_reached(order.entries[entry].place.line));
        }
        let flags =
            Flags { forward_path, ignore_case: link.ignore_case == Patch::Set(true), ..flags };
        let mut earlier = order.overlapping(&Addresses::new(path, flags), query);
        earlier.retain(|at| order.entries[*at].pattern.is_some());
        let as_rule =
            |at: &usize| order.entries[*at].as_rule(code?, link).filter(|_| !forward_path);
        let Some(rules) = earlier.iter().map(as_rule).collect::<Option<Vec<_>>>() else {
            return Ok(Placement::Pattern);
        };
        let (_, first_forwards) =
            *order.links.entry(xxh3_128(whole.as_bytes())).or_insert((line, forward_path));
        if forward_path && !first_forwards {
            return Ok(Placement::Pattern);
        }
        order.kept -= rules.len();
        earlier.into_iter().for_each(|at| order.entries[at].pattern = None);
        link.rules = (!rules.is_empty()).then_some(rules).into();
        Ok(Placement::Link)
    }

    /// Takes a pattern, with the code and the link that its row would otherwise have had.
    pub fn add(
        &mut self,
        domain: Option<String>,
        place: Place,
        pattern: PatternJson,
        as_link: Option<(&Code, &LinkInput)>,
    ) -> Result<(), RowError> {
        let compiled = CompiledPattern::parse(pattern.clone(), &AnyServer)?;
        let sample = String::from_utf8_lossy(&compiled.matcher.sample);
        if matches!(PathKind::of(&sample), PathKind::Api | PathKind::Robots) {
            return Err(RowError::Bad("the source is one of the server's own paths".into()));
        }
        let is_conditional = pattern.conditions.is_some() || !pattern.query.is_empty();
        let answers_all = compiled.answers_every_request();
        if answers_all && domain.is_some() && host_of(compiled.target_start()) == domain.as_deref()
        {
            return Err(RowError::Bad(
                "sends every path to its own host, which would be a loop".into(),
            ));
        }
        let order = self.domains.entry(domain.clone()).or_default();
        let catch_all = order.catch_all.map(|at| &order.entries[at]).filter(|_| place.is_ordered);
        if let Some(earlier) = catch_all.filter(|it| it.pattern.as_ref() != Some(&pattern)) {
            return Err(never_reached(earlier.place.line));
        }
        if order.kept == PATTERNS_MAX {
            return Err(format!("a domain can have at most {PATTERNS_MAX} patterns").into());
        }
        order.kept += 1;
        order.catch_all = order.catch_all.or(answers_all.then_some(order.entries.len()));
        let as_link = as_link.map(|(code, link)| AsLink {
            code: code.clone(),
            url: link.url.value().cloned(),
            forwards_path: link.forward_path == Patch::Set(true),
        });
        Ok(self.push(
            domain,
            Entry { place, pattern: Some(pattern), is_conditional, as_link },
            compiled,
        )?)
    }

    /// Notes the paths of a bad row, which still hides later ones. A site's last resort does not, as
    /// it yields to the site's own files.
    pub fn add_bad(
        &mut self,
        domain: Option<String>,
        line: u64,
        pattern: &PatternJson,
    ) -> Result<(), ReadError> {
        let paths = PatternJson { url: None, redirect_status: Some(410), ..pattern.clone() };
        let is_conditional = paths.conditions.is_some() || !paths.query.is_empty();
        let compiled = CompiledPattern::parse(paths, &AnyServer).ok();
        let Some(compiled) = compiled.filter(|it| !is_conditional && !it.is_catch_all) else {
            return Ok(());
        };
        let place = Place { line, rank: 0, is_ordered: true };
        self.push(domain, Entry { place, pattern: None, is_conditional, as_link: None }, compiled)
    }

    fn push(
        &mut self,
        domain: Option<String>,
        entry: Entry,
        mut compiled: CompiledPattern,
    ) -> Result<(), ReadError> {
        (self.wildcards, self.states) =
            (self.wildcards + 1, self.states + compiled.matcher.states());
        if self.wildcards > WILDCARDS_MAX || self.states > PATTERN_STATES_MAX {
            let cause = format!(
                "more than {WILDCARDS_MAX} wildcard rules, or {PATTERN_STATES_MAX} states in them; split the file"
            );
            return Err(ReadError::line(entry.place.line, cause));
        }
        let order = self.domains.entry(domain).or_default();
        compiled.pattern.id = order.entries.len() as u64;
        order.entries.push(entry);
        order.newest.push(compiled);
        if order.newest.len() == SET_PATTERNS {
            order.sets.push(PatternSet::of_compiled(std::mem::take(&mut order.newest)));
        }
        Ok(())
    }

    /// Returns each pattern with its line.
    pub fn into_patterns(self) -> impl Iterator<Item = (u64, FilePattern)> {
        self.domains.into_iter().flat_map(|(domain, DomainOrder { mut entries, .. })| {
            entries.sort_by_key(|entry| entry.place.rank);
            entries.into_iter().filter_map(move |Entry { place, pattern, as_link, .. }| {
                let forwards_path = as_link.as_ref().is_some_and(|it| it.forwards_path);
                let (domain, code) = (domain.clone(), as_link.map(|it| it.code.into_string()));
                Some((place.line, FilePattern { domain, pattern: pattern?, code, forwards_path }))
            })
        })
    }
}

impl DomainOrder {
    /// Returns the line of a forwarder above a path or, `with_query`, of any link at that path.
    fn link_above(&self, path: &str, with_query: bool) -> Option<u64> {
        let link = |code: &str| self.links.get(&xxh3_128(code.as_bytes())).copied();
        let parents = path.match_indices('/').flat_map(|(at, _)| [&path[..at], &path[..=at]]);
        let forwarder =
            parents.filter(|parent| parent.len() < path.len()).filter_map(link).find(|it| it.1);
        forwarder.or_else(|| link(path).filter(|_| with_query)).map(|(line, _)| line)
    }

    /// Returns the positions of the entries that match one of the addresses, with this query if it is known.
    fn overlapping(&self, addresses: &Addresses, query: Option<&str>) -> Vec<usize> {
        let near = self.sets.iter().flat_map(|set| set.near(addresses)).chain(&self.newest);
        let near = near.filter(|it| query.is_none_or(|query| it.takes_query(query)));
        near.filter(|it| it.matcher.overlaps(addresses, &mut 0))
            .map(|it| it.pattern.id as usize)
            .collect()
    }
}

impl Entry {
    /// A rule has its link's status and forwarding.
    fn as_rule(&self, code: &Code, link: &LinkInput) -> Option<RuleJson> {
        let (pattern, own) = self.pattern.as_ref().zip(self.as_link.as_ref())?;
        let is_alike = own.code == *code
            && !own.forwards_path
            && pattern.redirect_status
                == Some(link.redirect_status.value().copied().unwrap_or(302))
            && pattern.forward_query == Some(link.forward_query == Patch::Set(true));
        let (conditions, url) = (Some(pattern.conditions.clone()?), Some(own.url.clone()?));
        is_alike.then_some(RuleJson { conditions, url, split: None })
    }
}

fn never_reached(earlier: u64) -> RowError {
    RowError::Bad(format!("never reached: line {earlier} matches first"))
}
