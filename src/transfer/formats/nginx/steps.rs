//! Puts a server's redirects in the order in which nginx comes to them.

use super::configuration::{Directive, Map};
use super::target::variables;
use crate::transfer::error::quoted;
use crate::transfer::formats::listed::guarded_by;
use crate::transfer::values::address::{is_path_or_url, is_url};

/// Regexes that any path matches. A group in one has the whole path.
const MATCH_ALL: [&str; 8] = ["^", "^/", ".*", "^.*$", "(.*)", "^(.*)", "^(.*)$", "^(/.*)$"];

#[derive(Clone, Copy, PartialEq)]
pub enum Paths<'a> {
    Exactly(&'a str),
    StartingWith(&'a str),
    Matching { regex: &'a str, ignore_case: bool },
}

const ALL_PATHS: Paths<'_> = Paths::StartingWith("/");

/// A `return`, or a `rewrite` that redirects.
#[derive(Clone)]
pub struct Redirect<'a> {
    pub status: &'a str,
    pub target: String,
    /// Whether the visitor's query is added to the target's, as `rewrite` does.
    pub appends_query: bool,
}

pub enum Step<'a> {
    Redirect(Paths<'a>, Redirect<'a>),
    /// The redirect happens for each key of the map with this number.
    UseMap(usize, Redirect<'a>),
    Bad(String),
    /// It answers some requests, but with no redirect.
    LeftOut,
    Include,
}

pub struct Steps<'a> {
    maps: &'a [Map],
    /// Each with its line.
    pub all: Vec<(u64, Step<'a>)>,
    /// The line of a directive that keeps some visitors from those that follow.
    guard: Option<u64>,
}

impl<'a> Steps<'a> {
    /// Takes the directives of a server.
    pub fn of(directives: impl IntoIterator<Item = &'a Directive>, maps: &'a [Map]) -> Self {
        let mut steps = Self { maps, all: Vec::new(), guard: None };
        let (locations, others): (Vec<_>, Vec<_>) =
            directives.into_iter().partition(|it| it.name() == "location");
        others.into_iter().for_each(|directive| steps.add(directive, ALL_PATHS));
        steps.add_locations(&locations);
        steps
    }

    /// Reports every redirect in a block as bad.
    pub fn refusing(block: &'a Directive, cause: &str) -> Self {
        let mut steps = Self::of([], &[]);
        steps.refuse(block, cause);
        steps
    }

    pub fn has_redirects(&self) -> bool {
        self.all.iter().any(|(_, step)| !matches!(step, Step::LeftOut | Step::Include))
    }

    /// nginx takes an exact location, or else the longest prefix if it has `^~`, or else the first
    /// regex, or else the longest prefix.
    fn add_locations(&mut self, locations: &[&'a Directive]) {
        let mut found =
            Vec::from_iter(locations.iter().filter_map(|it| Some((location(it)?, *it))));
        let strong = Vec::from_iter(found.iter().filter(|it| it.0.1).map(|it| it.0.0));
        let has_regex = found.iter().any(|it| matches!(it.0.0, Paths::Matching { .. }));
        let is_under_strong = |prefix: &str| {
            strong
                .iter()
                .any(|it| matches!(it, Paths::StartingWith(start) if prefix.starts_with(start)))
        };
        found.sort_by_cached_key(|((paths, _), _)| match paths {
            Paths::Exactly(_) => (0, 0),
            Paths::StartingWith(prefix) if is_under_strong(prefix) => {
                (1, usize::MAX - prefix.len())
            }
            Paths::Matching { .. } => (2, 0),
            Paths::StartingWith(prefix) => (3, usize::MAX - prefix.len()),
        });
        for ((paths, is_strong), location) in found {
            let (before, server_guard) = (self.all.len(), self.guard);
            let internal = location.block.iter().find(|it| it.name() == "internal");
            self.guard = server_guard.or(internal.map(|it| it.line));
            if matches!(paths, Paths::StartingWith(it) if has_regex && !is_strong && is_under_strong(it))
            {
                self.refuse(location, "a location under one with ^~ cannot be put in order");
            } else {
                location.block.iter().for_each(|directive| self.add(directive, paths));
            }
            let takes_all = |(_, step): &(_, Step<'_>)| match step {
                Step::Redirect(own, _) => *own == paths || answers_all(location),
                _ => true,
            };
            if !self.all[before..].iter().any(takes_all) {
                self.all.push((location.line, Step::LeftOut));
            }
            self.guard = server_guard;
        }
    }

    fn add(&mut self, directive: &'a Directive, paths: Paths<'a>) {
        let line = directive.line;
        match (directive.name(), self.guard) {
            ("location", _) => {
                self.refuse(directive, "a redirect in a nested location is not read");
                self.all.push((line, Step::LeftOut));
            }
            ("if", Some(guard)) => self.refuse(directive, &guarded_by(guard)),
            ("if", None) => self.add_if(directive, paths),
            ("include", _) => self.all.push((line, Step::Include)),
            (_, Some(guard)) if redirect(directive).is_some() => {
                self.all.push((line, Step::Bad(guarded_by(guard))))
            }
            ("return" | "rewrite", _) => {
                self.all.push((line, self.redirect_step(directive, paths)))
            }
            _ => {}
        }
        let is_guard =
            stops(directive) || (directive.name() == "if" && directive.block.iter().any(stops));
        self.guard = self.guard.or(is_guard.then_some(line));
    }

    fn add_if(&mut self, directive: &'a Directive, paths: Paths<'a>) {
        let tested = match &condition(directive)[..] {
            [variable] | [variable, "!=", "" | "0"] => self.map_in(variable),
            _ => None,
        };
        let redirect = directive.block.iter().find_map(|it| Some((it.line, redirect(it)?)));
        match (tested, redirect) {
            (Some(map), Some((line, (regex, redirect))))
                if paths == ALL_PATHS && regex.is_none_or(matches_all) =>
            {
                self.all.push((line, Step::UseMap(map, redirect)));
            }
            _ => self.refuse(directive, "a redirect under this if cannot be kept"),
        }
    }

    fn redirect_step(&self, directive: &'a Directive, paths: Paths<'a>) -> Step<'a> {
        let Some((regex, mut redirect)) = redirect(directive) else { return Step::LeftOut };
        let paths = match (paths, regex) {
            (paths, None) => paths,
            (ALL_PATHS, Some(regex)) => Paths::Matching { regex, ignore_case: false },
            (Paths::StartingWith(prefix), Some(regex)) if stays_below(regex, prefix) => {
                Paths::Matching { regex, ignore_case: false }
            }
            (paths, Some(regex)) if matches_all(regex) => {
                let group = if regex.contains('(') { "${uri}" } else { "" };
                redirect.target = super::target::substitute(&redirect.target, "1", group).into();
                paths
            }
            (_, Some(regex)) => {
                return Step::Bad(format!(
                    "{} is held against the paths of one location only",
                    quoted(regex)
                ));
            }
        };
        match self.map_in(&redirect.target) {
            Some(map) if paths == ALL_PATHS => Step::UseMap(map, redirect),
            _ => Step::Redirect(paths, redirect),
        }
    }

    fn refuse(&mut self, block: &'a Directive, cause: &str) {
        for directive in &block.block {
            self.all.extend(redirect(directive).map(|_| (directive.line, Step::Bad(cause.into()))));
            self.refuse(directive, cause);
        }
    }

    fn map_in(&self, text: &str) -> Option<usize> {
        variables(text)
            .find_map(|name| self.maps.iter().position(|map| map.name == name && !name.is_empty()))
    }
}

/// Whether a block answers every request that comes to it.
pub fn answers_all(block: &Directive) -> bool {
    let takes_all = |it| redirect(it).is_some_and(|(regex, _)| regex.is_none_or(matches_all));
    block.block.iter().any(|it| it.name() == "return" || takes_all(it))
}

/// Whether a directive keeps a request from those that follow, without redirecting it.
fn stops(directive: &Directive) -> bool {
    matches!(directive.name(), "return" | "break") && redirect(directive).is_none()
}

/// Calls `take` with each variable of a `return` or `rewrite` that does not redirect, and with the
/// directive's name.
pub fn each_internal_use<'a>(block: &'a Directive, take: &mut impl FnMut(&'a str, &'a str)) {
    for directive in &block.block {
        if matches!(directive.name(), "return" | "rewrite") && redirect(directive).is_none() {
            let used = directive.words.iter().flat_map(|word| variables(word));
            used.for_each(|variable| take(variable, directive.name()));
        }
        each_internal_use(directive, take);
    }
}

/// Returns the host of an `if` that tests for just one.
pub fn tested_host(directive: &Directive) -> Option<&str> {
    match condition(directive)[..] {
        ["$host" | "$http_host", "=", host] if directive.name() == "if" => Some(host),
        _ => None,
    }
}

/// Returns the words between an `if`'s brackets.
fn condition(directive: &Directive) -> Vec<&str> {
    let mut words = directive.arguments();
    words.retain(|word| !matches!(*word, "(" | ")"));
    let last = words.len().saturating_sub(1);
    words.iter_mut().take(1).for_each(|word| *word = word.trim_start_matches('('));
    words.iter_mut().skip(last).for_each(|word| *word = word.trim_end_matches(')'));
    words
}

/// Returns a location's paths, and whether it has `^~`. A named location has none.
fn location(directive: &Directive) -> Option<(Paths<'_>, bool)> {
    let (modifier, text) = match directive.arguments()[..] {
        [modifier, text] => (modifier, text),
        [text] => {
            ["=", "~*", "~", ""].into_iter().find_map(|it| Some((it, text.strip_prefix(it)?)))?
        }
        _ => return None,
    };
    match modifier {
        "=" => Some((Paths::Exactly(text), false)),
        "~" | "~*" => Some((Paths::Matching { regex: text, ignore_case: modifier == "~*" }, false)),
        _ => text.starts_with('/').then_some((Paths::StartingWith(text), modifier == "^~")),
    }
}

/// Returns what a directive redirects to, and the regex of a `rewrite`.
fn redirect(directive: &Directive) -> Option<(Option<&str>, Redirect<'_>)> {
    let is_absolute = |target: &str| is_url(target) || target.starts_with("$scheme");
    let (regex, status, target) = match (directive.name(), &directive.arguments()[..]) {
        ("return", ["410", ..]) => (None, "410", ""),
        ("return", [status, target]) if status.starts_with("30") => (None, *status, *target),
        ("return", [target]) if is_absolute(target) => (None, "302", *target),
        ("rewrite", [regex, target, "permanent"]) => (Some(*regex), "301", *target),
        ("rewrite", [regex, target, "redirect"]) => (Some(*regex), "302", *target),
        ("rewrite", [regex, target, ..]) if is_absolute(target) => (Some(*regex), "302", *target),
        _ => return None,
    };
    let without_query = target.strip_suffix('?').filter(|_| regex.is_some());
    let appends_query = regex.is_some() && without_query.is_none();
    Some((
        regex,
        Redirect { status, target: without_query.unwrap_or(target).into(), appends_query },
    ))
}

fn matches_all(regex: &str) -> bool {
    MATCH_ALL.contains(&regex)
}

/// Whether a regex matches only paths that start with a prefix.
fn stays_below(regex: &str, prefix: &str) -> bool {
    let rest = regex.strip_prefix('^').and_then(|rest| rest.strip_prefix(prefix));
    is_path_or_url(prefix)
        && !regex.contains('|')
        && rest.is_some_and(|it| !it.starts_with(['?', '*', '{']))
}
