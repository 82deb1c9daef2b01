//! A pattern's path or regex, compiled.
//!
//! It uses one engine of the `regex` crate by itself, the bounded backtracker. That takes at most the
//! path's length times the pattern's states, and its scratch memory serves all patterns. A whole
//! `Regex` would keep a cache for each pattern on each thread, which visitors could make grow.

use std::fmt::Write;

use percent_encoding::percent_decode_str;
use regex_automata::nfa::thompson::backtrack::{BoundedBacktracker, Cache};
use regex_automata::nfa::thompson::{Compiler, NFA};
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, PatternID};
use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::definition::PatternSource;
use super::prefilter::{Literals, required_literals};
use crate::limits::{MATCH_STEPS_MAX, PATTERN_STATES_MAX};

/// More than the largest pattern needs. It only ends the compiling of a far larger one early.
const NFA_MAX_BYTES: usize = 1 << 20;
const NESTING_MAX: u32 = 50;
/// Tried in this order for a class in a sample path.
const SAMPLE_BYTES: &[u8] = b"a1A-_./";

/// Where each group of a match starts and ends.
pub(super) type Slots = Vec<Option<NonMaxUsize>>;

#[derive(Clone, Debug)]
pub struct Matcher {
    engine: BoundedBacktracker,
    pub(super) literals: Vec<Literals>,
    /// A path that it probably matches, decoded.
    pub sample: Vec<u8>,
}

impl Matcher {
    /// An error starts with the field's name.
    pub fn new(source: &PatternSource) -> Result<Self, String> {
        let (name, regex) = match source {
            PatternSource::Path(path) => {
                ("path", &path_to_regex(path).map_err(|it| format!("path {it}"))?)
            }
            PatternSource::Regex(regex) => ("regex", regex),
        };
        // As in nginx and Apache, `.` is a byte, and `\w` and `(?i)` know ASCII only.
        let mut parser = regex_syntax::ParserBuilder::new();
        let hir = parser.unicode(false).utf8(false).nest_limit(NESTING_MAX).build().parse(regex);
        let hir = hir.map_err(|error| format!("{name} {}", syntax_cause(&error)))?;
        let config = NFA::config().utf8(false).nfa_size_limit(Some(NFA_MAX_BYTES));
        let nfa = Compiler::new().configure(config).build_from_hir(&hir).ok();
        let nfa = nfa.filter(|nfa| nfa.states().len() <= PATTERN_STATES_MAX).ok_or_else(|| {
            format!("{name} is too large: it compiles to more than {PATTERN_STATES_MAX} states")
        })?;
        let config = BoundedBacktracker::config().visited_capacity(MATCH_STEPS_MAX / 8);
        let engine = BoundedBacktracker::builder().configure(config).build_from_nfa(nfa);
        let engine = engine.map_err(|cause| format!("{name} cannot be used: {cause}"))?;
        let mut sample = Vec::new();
        write_sample(&hir, &mut sample);
        if !sample.starts_with(b"/") {
            sample.insert(0, b'/');
        }
        Ok(Self { engine, literals: required_literals(&hir), sample })
    }

    pub(super) fn nfa(&self) -> &NFA {
        self.engine.get_nfa()
    }

    pub fn states(&self) -> usize {
        self.nfa().states().len()
    }

    /// Returns the number of groups, with the whole match as group 0.
    pub fn groups(&self) -> usize {
        self.nfa().group_info().group_len(PatternID::ZERO)
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.nfa().group_info().to_index(PatternID::ZERO, name)
    }

    /// Whether it matches a decoded path. It allocates, unlike a search for a visitor.
    pub fn matches(&self, path: &str) -> bool {
        self.search(path.as_bytes(), &mut None, &mut Slots::new())
    }

    /// Whether it matches a decoded path. `cache` may come from any other matcher.
    pub(super) fn search(&self, path: &[u8], cache: &mut Option<Cache>, slots: &mut Slots) -> bool {
        let cache = cache.get_or_insert_with(|| self.engine.create_cache());
        cache.reset(&self.engine);
        slots.resize(2 * self.groups(), None);
        self.engine.try_search_slots(cache, &Input::new(path), slots).is_ok_and(|it| it.is_some())
    }
}

/// Returns a regex that matches a decoded text and nothing else.
pub fn escape_regex(text: &str) -> String {
    regex_syntax::escape(text).replace("\\-", "-")
}

/// A path matches with and without a last slash, so `/a/*` matches `/a` too.
fn path_to_regex(path: &str) -> Result<String, String> {
    if !path.starts_with('/') {
        return Err("must start with /".into());
    }
    if path.contains(['?', '#']) {
        return Err("must not hold ? or #: name parameters in query".into());
    }
    let (path, end) = match (path.strip_suffix("/*"), path.strip_suffix('*')) {
        (Some(path), _) => (path, "(?:/(?<splat>.*))?"),
        (None, Some(path)) => (path, "(?<splat>.*)"),
        (None, None) => (path.strip_suffix('/').unwrap_or(path), "/?"),
    };
    if path.contains('*') {
        return Err("can have * only at its end".into());
    }
    let mut regex = String::from("(?s)^");
    for segment in path.split('/').skip(1) {
        let name = segment.strip_prefix(':').map_or("", leading_name);
        let literal = if name.is_empty() { segment } else { &segment[1 + name.len()..] };
        let literal = percent_decode_str(literal).decode_utf8();
        let literal = literal.map_err(|_| "has escapes that are not UTF-8")?.replace('/', "%2F");
        let group = if name.is_empty() { String::new() } else { format!("(?<{name}>[^/]+)") };
        write!(regex, "/{group}{}", escape_regex(&literal)).expect("a string takes every write");
    }
    Ok(regex + end + "$")
}

/// Returns the name of a placeholder that starts a text, or nothing.
pub(super) fn leading_name(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &text[..end] }
}

fn syntax_cause(error: &regex_syntax::Error) -> String {
    match error {
        regex_syntax::Error::Parse(error) => match error.kind() {
            ErrorKind::UnsupportedLookAround => "cannot look ahead or behind".into(),
            ErrorKind::UnsupportedBackreference => "cannot refer back to a group".into(),
            ErrorKind::GroupNameDuplicate { .. } => "has one name twice".into(),
            kind => format!("is not valid at character {}: {kind}", error.span().start.column),
        },
        regex_syntax::Error::Translate(error) => match error.kind() {
            regex_syntax::hir::ErrorKind::UnicodeNotAllowed => {
                "must start with (?u) to have a class with characters outside ASCII".into()
            }
            kind => format!("is not valid: {kind}"),
        },
        other => format!("is not valid: {other}"),
    }
}

/// Takes the first branch of each choice, and each repeated part as seldom as it can but at least once.
fn write_sample(hir: &Hir, out: &mut Vec<u8>) {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => out.extend_from_slice(&literal.0),
        HirKind::Class(Class::Bytes(class)) => {
            let has = |byte: &&u8| class.iter().any(|it| (it.start()..=it.end()).contains(byte));
            out.extend(
                SAMPLE_BYTES.iter().find(has).copied().or(class.iter().next().map(|it| it.start())),
            );
        }
        HirKind::Class(Class::Unicode(class)) => {
            let first = class.iter().map(|range| range.end().min(range.start().max('a'))).next();
            out.extend(first.map(String::from).unwrap_or_default().bytes());
        }
        HirKind::Repetition(it) => (0..it.min.max(1)).for_each(|_| write_sample(&it.sub, out)),
        HirKind::Capture(group) => write_sample(&group.sub, out),
        HirKind::Concat(parts) => parts.iter().for_each(|part| write_sample(part, out)),
        HirKind::Alternation(branches) => write_sample(&branches[0], out),
    }
}
