//! A domain's patterns together, and the search for those that match a request.

use std::sync::OnceLock;

use regex_automata::nfa::thompson::backtrack::Cache;

use super::decoded_path::DecodedPath;
use super::definition::{Pattern, PatternJson};
use super::matcher::{Matcher, Slots, leading_name};
use super::overlap::Addresses;
use super::prefilter::Prefilter;
use super::template::{Hole, Template};
use crate::limits::MATCH_STEPS_MAX;
use crate::link::rules::Conditions;
use crate::link::{AnyServer, TargetPolicy, query};

/// A pattern that matches all of these is taken to match any path. They share nothing but a slash.
const UNRELATED_PATHS: [&str; 5] = ["/0", "/Q", "/-", "/zx7/é ~/", "/k.j/w/v_y"];

/// The path is too long for the patterns that would have to be tried.
#[derive(Debug)]
pub struct TooCostly;

#[derive(Clone, Debug)]
pub struct CompiledPattern {
    pub pattern: Pattern,
    pub matcher: Matcher,
    /// Whether it matches any path below the root. Its addresses are free for anybody's links.
    pub is_catch_all: bool,
    /// How many parameters it looks for in a query.
    parameters: usize,
    template: Template,
}

impl CompiledPattern {
    /// Validates a pattern. An error starts with a field's name.
    pub fn parse(json: PatternJson, policy: &dyn TargetPolicy) -> Result<Self, String> {
        Self::new(Pattern::parse(json, policy)?, policy)
    }

    fn new(pattern: Pattern, policy: &dyn TargetPolicy) -> Result<Self, String> {
        let matcher = Matcher::new(&pattern.source)?;
        let template =
            pattern.url.as_ref().map(|url| Template::new(url, &pattern, &matcher, policy));
        let template = template.transpose().map_err(|cause| format!("url {cause}"))?;
        let is_catch_all = UNRELATED_PATHS.iter().all(|path| matcher.matches(path));
        let parameters = pattern.query.len() + Conditions(&pattern.conditions).parameters();
        let template = template.unwrap_or_default();
        Ok(Self { pattern, matcher, is_catch_all, parameters, template })
    }

    /// Whether it gives all paths one answer, as a domain's `not_found_url` does.
    pub fn is_fallback(&self) -> bool {
        self.is_catch_all && self.template.is_constant()
    }

    /// Whether no request can get past it to a later pattern.
    pub fn answers_every_request(&self) -> bool {
        let is_conditional = self.parameters > 0 || !self.pattern.conditions.is_empty();
        self.is_catch_all && !is_conditional && self.matcher.matches("/")
    }

    pub fn conditions(&self) -> Conditions<'_> {
        Conditions(&self.pattern.conditions)
    }

    /// Returns the literal start of its target, which has the host. It is empty if there is no target.
    pub fn target_start(&self) -> &[u8] {
        self.template.start()
    }

    /// Whether a query has exactly the pattern's parameters, if it names any.
    pub fn takes_query(&self, sent: &str) -> bool {
        let (wanted, sent) = (&self.pattern.query, query::significant(sent));
        let is_sent = |(name, value): (&String, &String)| {
            let is_any =
                value.strip_prefix(':').is_some_and(|it| !it.is_empty() && leading_name(it) == it);
            sent.clone()
                .any(|it| query::is(it.name, name) && (is_any || query::is(it.value, value)))
        };
        wanted.is_empty() || (wanted.iter().all(is_sent) && sent.clone().count() == wanted.len())
    }
}

/// A domain's patterns, in order.
#[derive(Debug, Default)]
pub struct PatternSet {
    patterns: Vec<Pattern>,
    compiled: OnceLock<Compiled>,
}

#[derive(Debug)]
struct Compiled {
    patterns: Vec<CompiledPattern>,
    prefilter: Prefilter,
}

impl Compiled {
    fn new(patterns: Vec<CompiledPattern>) -> Self {
        let prefilter = Prefilter::new(patterns.iter().map(|it| &it.matcher.literals[..]));
        Self { patterns, prefilter }
    }
}

impl PartialEq for PatternSet {
    fn eq(&self, other: &Self) -> bool {
        self.patterns == other.patterns
    }
}

impl Eq for PatternSet {}

impl PatternSet {
    /// Takes stored patterns, and compiles them only when they are needed.
    pub fn new(patterns: Vec<Pattern>) -> Self {
        Self { patterns, compiled: OnceLock::new() }
    }

    pub fn of_compiled(compiled: Vec<CompiledPattern>) -> Self {
        let patterns = compiled.iter().map(|it| it.pattern.clone()).collect();
        Self { patterns, compiled: Compiled::new(compiled).into() }
    }

    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    /// Returns the patterns compiled. The store calls it before it lets a worker see them.
    pub fn compile(&self) -> &[CompiledPattern] {
        &self.compiled().patterns
    }

    fn compiled(&self) -> &Compiled {
        let compile = |pattern: &Pattern| {
            let log = |cause: &String| tracing::error!(cause, "a stored pattern is left out");
            CompiledPattern::new(pattern.clone(), &AnyServer).inspect_err(log).ok()
        };
        self.compiled
            .get_or_init(|| Compiled::new(self.patterns.iter().filter_map(compile).collect()))
    }

    /// Returns the first pattern that matches a request and that `accept` takes. `accept` is given
    /// the pattern's target too. That of the one it takes stays in [`MatchScratch::target`].
    pub fn find(
        &self,
        path: &str,
        query: &str,
        scratch: &mut MatchScratch,
        mut accept: impl FnMut(&CompiledPattern, &[u8]) -> bool,
    ) -> Result<Option<&CompiledPattern>, TooCostly> {
        let Compiled { patterns, prefilter } = self.compiled();
        let MatchScratch { path: decoded, candidates, cache, slots, target, steps } = scratch;
        decoded.set(path);
        let (decoded, path) = (&*decoded, decoded.bytes());
        prefilter.candidates(path, candidates);
        *steps = 0;
        for candidate in candidates.iter().map(|number| &patterns[*number as usize]) {
            let query_steps = candidate.parameters * query.len();
            *steps += candidate.matcher.states() * (path.len() + 1) + query_steps;
            if *steps > MATCH_STEPS_MAX {
                return Err(TooCostly);
            }
            if candidate.takes_query(query) && candidate.matcher.search(path, cache, slots) {
                let part = |hole: &Hole| match *hole {
                    Hole::Group(group) => match slots[2 * group..] {
                        [Some(start), Some(end), ..] => decoded.as_sent(start.get()..end.get()),
                        _ => &[],
                    },
                    _ => decoded.as_sent(0..path.len()),
                };
                candidate.template.fill(part, query, target);
                if !candidate.template.is_left_by(target) && accept(candidate, target) {
                    return Ok(Some(candidate));
                }
            }
        }
        Ok(None)
    }

    /// Returns the patterns that can match one of a link's addresses, as far as a quick look tells.
    pub fn near(&self, addresses: &Addresses) -> Vec<&CompiledPattern> {
        let Compiled { patterns, prefilter } = self.compiled();
        if addresses.flags.forward_path {
            return patterns.iter().collect();
        }
        let mut numbers = Vec::new();
        prefilter.candidates(&addresses.path, &mut numbers);
        if addresses.flags.ignore_case {
            numbers.extend(&prefilter.outside_ascii);
            numbers.sort_unstable();
            numbers.dedup();
        }
        numbers.into_iter().map(|number| &patterns[number as usize]).collect()
    }
}

/// One thread's buffers for searching any domain's patterns. They stop growing at a few MiB.
#[derive(Default)]
pub struct MatchScratch {
    path: DecodedPath,
    candidates: Vec<u32>,
    cache: Option<Cache>,
    slots: Slots,
    pub target: Vec<u8>,
    /// The most that the latest search can have cost, as [`MATCH_STEPS_MAX`] counts it.
    pub steps: usize,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn compile(pattern: Value) -> Result<CompiledPattern, String> {
        CompiledPattern::parse(serde_json::from_value(pattern).unwrap(), &AnyServer)
    }

    fn target(set: &PatternSet, request: &str) -> Option<String> {
        let ((path, query), mut scratch) =
            (request.split_once('?').unwrap_or((request, "")), MatchScratch::default());
        set.find(path, query, &mut scratch, |_, _| true).unwrap()?;
        Some(String::from_utf8(scratch.target).unwrap())
    }

    #[test]
    fn a_catch_all_is_known_in_any_spelling() {
        let is_catch_all =
            |regex| compile(json!({"regex": regex, "redirect_status": 410})).unwrap().is_catch_all;
        assert_eq!(["", "^/(?<rest>.*)$", "^(.+)$", "(?i)^/(.+)"].map(is_catch_all), [true; 4]);
        assert_eq!(["^/$", "^/[^/]+$", "/$", "\\w", "^/[a-z]"].map(is_catch_all), [false; 5]);
    }

    #[test]
    fn holes_are_filled_with_what_was_sent() {
        for (pattern, request, expected) in [
            (
                json!({"path": "/b/:year/:slug", "url": "https://e.example/:slug/:y/:year"}),
                "/b/1/a%2Fb/",
                Some("/a%2Fb/:y/1"),
            ),
            (
                json!({"path": "/b/:slug.html", "url": "https://e.example/:slug"}),
                "/b/a.b.html",
                Some("/a.b"),
            ),
            (json!({"path": "/b/:slug", "url": "https://e.example/"}), "/b/a/c", None),
            (
                json!({"path": "/caf%C3%A9/*", "url": "https://e.example/é/:splat"}),
                "/caf%c3%a9",
                Some("/%C3%A9/"),
            ),
            (json!({"path": "/a/*", "url": "https://e.example/"}), "/ab", None),
            (json!({"path": "/a*", "url": "https://e.example/in/:splat"}), "/a.%2e/out", None),
            (json!({"path": "/a*", "url": "https://e.example/?:splat"}), "/a../", Some("/?../")),
            (json!({"path": "/a*", "url": "https://e.example/../:splat"}), "/ab", Some("/../b")),
            (
                json!({"path": "/s", "query": {"id": ":n"}, "url": "https://e.example/in/:n/x"}),
                "/s?id=..",
                None,
            ),
            (
                json!({"path": "/a*", "url": "https://e.example/?q=:splat"}),
                "/ab&c+d",
                Some("/?q=b%26c%2Bd"),
            ),
            (
                json!({"path": "/a/*", "url": "https://e.example/in/:splat"}),
                "/a/b/../c\\",
                Some("/in/c%5C"),
            ),
            (
                json!({"path": "/s", "query": {"id": ":n"}, "url": "https://e.example/:n"}),
                "/s?utm_x&id=a+/",
                Some("/a%20%2F"),
            ),
            (
                json!({"path": "/s", "query": {"id": ":n"}, "url": "https://e.example/:n"}),
                "/s?id=1&x",
                None,
            ),
            (
                json!({"regex": "(?i)^/P/(\\d+)(x)?", "url": "https://e.example/$1a$2$$1$"}),
                "/p/12",
                Some("/12a$1$"),
            ),
            (
                json!({"regex": "(?<n>\\w+)\\.php$", "url": "https://e.example${path}#$n"}),
                "/a/b.php",
                Some("/a/b.php#b"),
            ),
            (
                json!({"regex": "^/go(.*)", "url": "https://e.example$1"}),
                "/go.evil.example",
                Some("/.evil.example"),
            ),
        ] {
            let set = PatternSet::of_compiled(vec![compile(pattern.clone()).unwrap()]);
            assert_eq!(
                target(&set, request),
                expected.map(|it| format!("https://e.example{it}")),
                "{pattern}"
            );
        }
    }

    #[test]
    fn refusals_name_their_cause() {
        for (pattern, cause) in [
            (json!({"regex": "(.*)", "url": "https://$1.example/"}), "whole host"),
            (json!({"regex": "(.*)", "url": "https://shop$1.example/"}), "whole host"),
            (json!({"regex": "(.*)", "url": "https://e.example:$1/"}), "whole host"),
            (json!({"regex": "(.*)", "url": "app:$1"}), "whole host"),
            (json!({"regex": "(.*)", "url": "https://e.example/$2"}), "the group 2"),
            (json!({"regex": "^/(?!a)", "url": "https://e.example/"}), "look ahead"),
            (json!({"regex": "(a{99}){99}", "url": "https://e.example/"}), "too large"),
            (json!({"path": "/a", "url": "https://e.example/:splat"}), "no *"),
            (json!({"path": "/*/a", "url": "https://e.example/"}), "only at its end"),
            (json!({"path": "/:a/:a", "url": "https://e.example/"}), "one name twice"),
            (json!({"path": "/a"}), "url is required"),
        ] {
            let error = compile(pattern).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_search_ends_when_its_budget_is_spent() {
        let pattern = compile(json!({"regex": "[ab].{200}[cd]", "redirect_status": 410})).unwrap();
        let set = PatternSet::of_compiled(vec![pattern; 50]);
        let find = |bytes| {
            set.find(&"/".repeat(bytes), "", &mut MatchScratch::default(), |_, _| true).is_ok()
        };
        assert!(find(200) && !find(8000));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn no_request_changes_the_host_of_a_target(
            url in "(https|app|HTTP):/{0,3}(é\\.example|e\\.example|\\[::1]|e)?(:81)?(\\$1|\\$2|\\$\\{v}|[/?#.@:x]){1,4}",
            path in "/(/|\\.|%2e|%2f|%5c|%0d|\\\\|@|:|#|x|\t){0,8}",
            value in "(/|\\.|%2f|\\\\|@|:|#|x){0,4}",
        ) {
            let pattern = json!({"regex": "(?s)^(/?)(.*)", "query": {"v": ":v"}, "url": url});
            let Ok(pattern) = compile(pattern) else { return Ok(()) };
            let set = PatternSet::of_compiled(vec![pattern]);
            let (usual, request) = (target(&set, "/a?v=a").unwrap(), format!("{path}?v={value}"));
            let Some(hostile) = target(&set, &request) else {
                // Only dots can keep it from matching.
                let parts = format!("{url}{request}").replace(".example", "");
                prop_assert!(query::decoded(&parts).any(|byte| byte == b'.'));
                return Ok(());
            };
            prop_assert!(hostile.bytes().all(|byte| byte.is_ascii_graphic()), "{hostile}");
            let (usual, hostile) = (url::Url::parse(&usual)?, url::Url::parse(&hostile)?);
            prop_assert_eq!(
                (hostile.scheme(), hostile.username(), hostile.host(), hostile.port()),
                (usual.scheme(), "", usual.host(), usual.port())
            );
        }

        #[test]
        fn the_first_pattern_that_matches_is_found(
            regexes in prop::collection::vec("(\\(\\?i\\))?\\^?(/|a|B|ab|\\\\\\.|\\.\\*|\\(a\\|b/\\)|\\(ba\\)[?+]|\\[ab]){1,4}\\$?", 1..6),
            path in "(/[abB]{1,3}\\.?){1,2}",
        ) {
            let patterns = regexes.iter().enumerate().map(|(at, regex)| json!({"regex": regex, "url": format!("https://e.example/{at}")}));
            let set = PatternSet::of_compiled(patterns.map(|it| compile(it).unwrap()).collect());
            let first = regexes.iter().position(|it| regex::Regex::new(it).unwrap().is_match(&path));
            prop_assert_eq!(target(&set, &path), first.map(|at| format!("https://e.example/{at}")));
        }
    }
}
