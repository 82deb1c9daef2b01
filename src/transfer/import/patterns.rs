//! Merges a file's patterns into those that its domains have.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::bail;
use serde_json::json;

use super::destination::Destination;
use super::destination::RowResult::{self, Bad, Created, Skipped, Unchanged, Updated};
use super::report::{Action, Difference, Reporter, RowReport};
use super::synced::SyncedLinks;
use crate::client::ClientError::{self, Refused};
use crate::client::{domain_path, link_path};
use crate::link::AnyServer;
use crate::link::fields::{LinkInput, Patch};
use crate::link::rules::RuleJson;
use crate::pattern::{CompiledPattern, PatternJson};
use crate::transfer::{BadAddress, FilePattern};
use crate::wire::{DomainInput, LinkView, PatternList};

/// The server names one pattern in each refusal, so each costs a request.
const REFUSALS_MAX: usize = 100;

/// Returns a link that the server accepts only if it accepts the pattern's target and conditions.
pub fn probe(pattern: &PatternJson) -> LinkInput {
    let start =
        CompiledPattern::parse(pattern.clone(), &AnyServer).map(|it| it.target_start().to_vec());
    let url = start.ok().and_then(|it| String::from_utf8(it).ok()).filter(|it| !it.is_empty());
    let url = url.unwrap_or_else(|| "https://gone.invalid/".into());
    let rule = |conditions| {
        vec![RuleJson { conditions: Some(conditions), url: Some(url.clone()), split: None }]
    };
    LinkInput {
        rules: pattern.conditions.clone().map(rule).into(),
        url: Patch::Set(url),
        ..LinkInput::default()
    }
}

/// By the main host name of their domain.
#[derive(Default)]
pub struct FilePatterns(BTreeMap<String, DomainPatterns>);

#[derive(Default)]
struct DomainPatterns {
    rows: Vec<PatternRow>,
    /// What the server had at the check, without hits.
    stored: Vec<PatternJson>,
    etag: Option<String>,
    /// What it is to have.
    merged: Vec<PatternJson>,
    removed: usize,
    /// How many of the stored ones are in the synced list.
    listed: usize,
}

struct PatternRow {
    line: u64,
    pattern: PatternJson,
    code: Option<String>,
    forwards_path: bool,
    result: RowResult,
}

impl FilePatterns {
    /// `probed` is the server's answer to the pattern's [`probe`].
    pub fn add(&mut self, to: &Destination, line: u64, item: FilePattern, probed: RowResult) {
        let FilePattern { domain, pattern, code, forwards_path } = item;
        let pattern = PatternJson { sync: mark(to), ..pattern };
        let (pattern, result) = match (CompiledPattern::parse(pattern.clone(), &AnyServer), probed)
        {
            _ if !to.is_admin => (pattern, Bad("it needs a pattern, and so an admin's key".into())),
            (Err(cause), _) => (pattern, Bad(cause)),
            (Ok(valid), Bad(cause)) => {
                (valid.pattern.to_json(), Bad(cause.replace("rules: rule 1: ", "")))
            }
            (Ok(valid), _) => (valid.pattern.to_json(), Created),
        };
        let rows = &mut self.0.entry(to.name_of(domain.as_deref()).into()).or_default().rows;
        rows.push(PatternRow { line, pattern, code, forwards_path, result });
    }

    /// Returns how many patterns a sync would remove, and how many its list has now.
    pub fn removals(&self) -> (usize, usize) {
        self.0.values().fold((0, 0), |sum, domain| (sum.0 + domain.removed, sum.1 + domain.listed))
    }

    pub fn check(
        &mut self,
        to: &Destination,
        mut synced: Option<&mut SyncedLinks>,
        reporter: &mut dyn Reporter,
    ) -> anyhow::Result<()> {
        if to.sync.is_some() && to.is_admin {
            to.domains()
                .iter()
                .for_each(|domain| _ = self.0.entry(domain.host.clone()).or_default());
        }
        for (host, domain) in &mut self.0 {
            if to.is_admin && to.domain(host).is_some() {
                let (PatternList { patterns }, etag) =
                    to.client.get(&path(host)).read_json_and_etag()?;
                domain.stored =
                    patterns.into_iter().map(|it| PatternJson { hits: None, ..it }).collect();
                domain.etag = Some(etag);
            }
            domain.compare(to);
            domain.merge(to);
            if domain.etag.is_some() {
                domain.put(to, host, true)?;
            }
            synced.iter_mut().for_each(|links| domain.keep_for_bad_rows(to, host, links));
            domain.report_check(to, host, synced.as_deref(), reporter)?;
        }
        Ok(())
    }

    pub fn write(&mut self, to: &Destination, reporter: &mut dyn Reporter) -> anyhow::Result<()> {
        for (host, domain) in &mut self.0 {
            if domain.etag.is_none() && !domain.merged.is_empty() {
                to.edit_domain(host, &DomainInput::default())?;
            }
            domain.put(to, host, false)?;
            (0..domain.removed).for_each(|_| reporter.removed());
            for PatternRow { line, pattern, result, .. } in domain.rows.drain(..) {
                reporter.row(RowReport { url: pattern.url, ..RowReport::new(line, result) })?;
            }
        }
        Ok(())
    }
}

impl DomainPatterns {
    /// Decides each row's result from the stored patterns and the rows above it.
    fn compare(&mut self, to: &Destination) {
        let stored: HashMap<_, _> = self.stored.iter().rev().map(|it| (identity(it), it)).collect();
        let mut earlier = HashMap::new();
        for row in self.rows.iter_mut().filter(|row| row.result.cause().is_none()) {
            let (line, first) =
                earlier.entry(identity(&row.pattern)).or_insert((row.line, row.pattern.clone()));
            // An import has no quarrel with a synced list that says the same.
            let is_same = |old: &PatternJson| {
                PatternJson { sync: old.sync.clone(), ..row.pattern.clone() } == *old
            };
            row.result = match stored.get(&identity(&row.pattern)) {
                _ if *first != row.pattern => {
                    Bad(format!("never reached: line {line} matches first"))
                }
                _ if *line != row.line => Unchanged,
                None => Created,
                Some(old) if is_same(old) && (to.sync.is_none() || old.sync == mark(to)) => {
                    Unchanged
                }
                Some(old) if to.overwrite || (to.sync.is_some() && old.sync == mark(to)) => Updated,
                Some(_) => {
                    Bad("the domain has another pattern for these paths (--overwrite replaces it)"
                        .into())
                }
            };
        }
    }

    /// The file's patterns stay together and in order: where the first of them was, or else before
    /// the domain's catch-all.
    fn merge(&mut self, to: &Destination) {
        let is_good =
            |row: &PatternRow| row.result.cause().is_none() && !matches!(row.result, Skipped);
        let stored: HashMap<_, _> = self.stored.iter().rev().map(|it| (identity(it), it)).collect();
        let (mut own, mut from_file) = (Vec::new(), HashSet::new());
        for row in &self.rows {
            // A bad row leaves in place what it would have changed.
            let old = stored.get(&identity(&row.pattern)).copied();
            let kept = old.filter(|old| {
                matches!(row.result, Unchanged) || (!is_good(row) && old.sync == mark(to))
            });
            let pattern = kept.or(Some(&row.pattern).filter(|_| is_good(row)));
            own.extend(pattern.filter(|it| from_file.insert(identity(it))).cloned());
        }
        let is_listed = |it: &PatternJson| to.sync.is_some() && it.sync == mark(to);
        let is_replaced = |it: &PatternJson| is_listed(it) || from_file.contains(&identity(it));
        let answers_all = |it: &PatternJson| {
            it.conditions.is_none()
                && CompiledPattern::parse(it.clone(), &AnyServer).is_ok_and(|it| it.is_catch_all)
        };
        let at = self
            .stored
            .iter()
            .position(|it| is_replaced(it) || answers_all(it))
            .unwrap_or(self.stored.len());
        let later = self.stored[at..].iter().filter(|it| !is_replaced(it));
        self.merged = self.stored[..at].iter().chain(&own).chain(later).cloned().collect();
        self.listed = self.stored.iter().filter(|it| is_listed(it)).count();
        self.removed = self
            .stored
            .iter()
            .filter(|it| is_listed(it) && !from_file.contains(&identity(it)))
            .count();
    }

    /// Sends the merged patterns, without those that the server refuses one by one.
    fn put(&mut self, to: &Destination, host: &str, dry_run: bool) -> anyhow::Result<()> {
        for _ in 0..REFUSALS_MAX {
            let detail = match self.send(to, host, dry_run) {
                Err(Refused { status: 400 | 413, detail, .. }) => detail,
                Err(Refused { status: 412, .. }) => {
                    bail!("the patterns of {host} were changed meanwhile")
                }
                sent => return Ok(sent?),
            };
            let named = detail.strip_prefix("patterns[").and_then(|rest| rest.split_once("]: "));
            let blamed = named.and_then(|(at, cause)| {
                Some((identity(self.merged.get(at.parse::<usize>().ok()?)?), cause))
            });
            let is_change = |row: &PatternRow| matches!(row.result, Created | Updated);
            let is_at_fault = |row: &PatternRow| {
                is_change(row) && blamed.as_ref().is_some_and(|it| it.0 == identity(&row.pattern))
            };
            // If no one row is at fault, all of the changes together are.
            let has_culprit = self.rows.iter().any(is_at_fault);
            if !self.rows.iter().any(is_change) {
                bail!("the patterns of {host} cannot be changed: {detail}");
            }
            for row in self
                .rows
                .iter_mut()
                .filter(|row| if has_culprit { is_at_fault(row) } else { is_change(row) })
            {
                row.result =
                    Bad(blamed.as_ref().filter(|_| has_culprit).map_or(&*detail, |it| it.1).into());
            }
            self.merge(to);
        }
        bail!("the server refuses more than {REFUSALS_MAX} of the patterns of {host}")
    }

    fn send(&self, to: &Destination, host: &str, dry_run: bool) -> Result<(), ClientError> {
        if self.merged == self.stored {
            return Ok(());
        }
        let request =
            to.client.request("PUT", &path(host)).query_if("dry_run", dry_run.then_some("true"));
        let request =
            self.etag.iter().fold(request, |request, etag| request.header("If-Match", etag));
        request
            .json(&json!({"patterns": self.merged}))
            .without_read_timeout()
            .read_bytes()
            .map(drop)
    }

    /// A bad row may have been imported before as a link, or as a pattern for other visits.
    fn keep_for_bad_rows(&self, to: &Destination, host: &str, links: &mut SyncedLinks) {
        let stored: HashSet<_> = self.stored.iter().map(identity).collect();
        let bad = self.rows.iter().filter(|row| row.result.cause().is_some());
        for row in bad.filter(|row| !stored.contains(&identity(&row.pattern))) {
            match &row.code {
                Some(code) => {
                    links.keep(to, row.line, BadAddress::Link { domain: Some(host), code })
                }
                None => links.note_unmatched(row.line),
            }
        }
    }

    fn report_check(
        &mut self,
        to: &Destination,
        host: &str,
        synced: Option<&SyncedLinks>,
        reporter: &mut dyn Reporter,
    ) -> anyhow::Result<()> {
        if to.sync.is_some() {
            self.report_differences(host, reporter);
        }
        let stays = |code: &String| {
            let link = || to.client.get(&link_path(code)).query("domain", host).read_json();
            !synced.is_some_and(|links| links.would_remove(host, code))
                && link().is_ok_and(|link: LinkView| link.fields.trashed_at.is_none())
        };
        for PatternRow { line, code, forwards_path, result, .. } in &mut self.rows {
            if !*forwards_path && result.cause().is_none() && code.as_ref().is_some_and(stays) {
                reporter
                    .warn(Some(*line), "has no effect until the link at its address is removed");
            }
            let reported = result.clone();
            if result.cause().is_some() {
                *result = Skipped;
            }
            reporter.row(RowReport::new(*line, reported))?;
        }
        Ok(())
    }

    fn report_differences(&self, host: &str, reporter: &mut dyn Reporter) {
        let by_identity = |patterns| -> HashMap<_, _> {
            <[PatternJson]>::iter(patterns).map(|it| (identity(it), it)).collect()
        };
        let (stored, merged) = (by_identity(&self.stored), by_identity(&self.merged));
        let address = |it: &PatternJson| {
            format!("{host} {}", it.path.as_ref().or(it.regex.as_ref()).map_or("", |it| it))
        };
        let whole = |action, it: &PatternJson| Difference {
            action,
            address: address(it),
            detail: it.url.clone().unwrap_or("gone".into()),
        };
        for new in &self.merged {
            match stored.get(&identity(new)) {
                None => reporter.difference(whole(Action::Add, new)),
                Some(old) if *old != new => {
                    let fields = |it: &PatternJson| json!({"url": it.url, "redirect_status": it.redirect_status, "forward_query": it.forward_query, "query_merge": it.query_merge, "sync": it.sync});
                    reporter.difference(Difference::of_fields(
                        address(new),
                        [&fields(old), &fields(new), &json!({})],
                    ));
                }
                Some(_) => {}
            }
        }
        for old in self.stored.iter().filter(|old| !merged.contains_key(&identity(old))) {
            reporter.difference(whole(Action::Remove, old));
            reporter.removed();
        }
        let order = |of: &[PatternJson], other: &HashMap<_, _>| {
            Vec::from_iter(of.iter().map(identity).filter(|it| other.contains_key(it)))
        };
        if order(&self.stored, &merged) != order(&self.merged, &stored) {
            reporter.difference(Difference {
                action: Action::Change,
                address: host.into(),
                detail: "the order of its patterns".into(),
            });
        }
    }
}

/// Returns what marks the patterns of a synced list. Lists of two owners may have one name.
fn mark(to: &Destination) -> Option<String> {
    to.sync.as_ref().map(|name| format!("{name} ({})", to.owner))
}

/// Returns only what decides which visits a pattern answers.
fn identity(PatternJson { path, regex, query, conditions, .. }: &PatternJson) -> PatternJson {
    let (path, regex, query, conditions) =
        (path.clone(), regex.clone(), query.clone(), conditions.clone());
    PatternJson { path, regex, query, conditions, ..PatternJson::default() }
}

fn path(host: &str) -> String {
    format!("{}/patterns", domain_path(host))
}
