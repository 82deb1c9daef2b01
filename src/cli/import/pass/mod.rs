//! What happens to each entry of the file, first in the check and then in the writing.

mod pipeline;

use std::collections::{HashMap, HashSet};

use super::batch::{Answer, Outcome};
use super::destination::Destination;
use super::report::{Progress, ShortUrls, Summary};
use crate::transfer::{Duplicates, ImportFile, LinkIdentity, Occurrence, Row};

/// What the check decided for an entry, so that writing need not ask or report again.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Write,
    Unchanged,
    Repeat,
    Bad,
}

/// What the check leaves for the writing.
#[derive(Default)]
pub struct Findings {
    /// One for each entry, in the order of the file.
    verdicts: Vec<Verdict>,
    duplicates: Duplicates,
    /// Links that the file has more than once, with their short URL once it is known.
    repeated: HashMap<LinkIdentity, Option<String>>,
    refused: HashSet<LinkIdentity>,
    roots: HashMap<String, (u64, String)>,
}

/// An entry that waits for its turn to be counted.
struct Item {
    line: u64,
    identity: Option<LinkIdentity>,
    /// Kept only if short URLs are written out.
    url: String,
    step: Step,
}

enum Step {
    /// The batch's next answer is this entry's.
    Sent,
    /// A root's target, sent only to be checked.
    Probed(Outcome),
    Repeat {
        line: u64,
    },
    Decided(Outcome),
    /// Bad, and reported by the check.
    Skipped,
}

pub struct Pass<'a> {
    source: &'a ImportFile,
    destination: &'a Destination,
    findings: &'a mut Findings,
    summary: &'a mut Summary,
    is_check: bool,
    short_urls: Option<ShortUrls>,
    progress: Progress,
}

impl<'a> Pass<'a> {
    pub fn check(
        source: &'a ImportFile,
        destination: &'a Destination,
        findings: &'a mut Findings,
        summary: &'a mut Summary,
    ) -> Self {
        let progress = Progress::new("checking");
        Self { source, destination, findings, summary, is_check: true, short_urls: None, progress }
    }

    pub fn write(
        source: &'a ImportFile,
        destination: &'a Destination,
        findings: &'a mut Findings,
        summary: &'a mut Summary,
        short_urls: Option<ShortUrls>,
    ) -> Self {
        let progress = Progress::new("importing");
        Self { source, destination, findings, summary, is_check: false, short_urls, progress }
    }

    fn check_link(&mut self, line: u64, row: &Row<'_>) -> (Option<LinkIdentity>, Step) {
        let domain = self.destination.domain_of(row.domain);
        let (identity, seen) = self.findings.duplicates.add(line, domain, row);
        match seen {
            Occurrence::First => (Some(identity), Step::Sent),
            Occurrence::Repeat { line } => {
                self.findings.repeated.insert(identity, None);
                (Some(identity), Step::Repeat { line })
            }
            Occurrence::Conflict { line } => {
                let cause =
                    format!("line {line} has this code with another target or other options");
                (None, Step::Decided(Outcome::Bad(cause)))
            }
        }
    }

    fn check_root(&mut self, line: u64, row: &Row<'_>) -> Step {
        let host = self.destination.domain_of(row.domain);
        match self.findings.roots.get(host) {
            Some((_, url)) if *url == row.url => Step::Decided(Outcome::Unchanged),
            Some((line, _)) => {
                Step::Decided(Outcome::Bad(format!("line {line} gives {host} another root")))
            }
            None => {
                self.findings.roots.insert(host.into(), (line, row.url.to_string()));
                Step::Probed(self.destination.judge_root(host, &row.url))
            }
        }
    }

    fn write_link(&mut self, verdict: Verdict, row: &Row<'_>) -> (Option<LinkIdentity>, Step) {
        let wants_url = self.short_urls.is_some();
        let domain = self.destination.domain_of(row.domain);
        let identity = wants_url.then(|| self.findings.duplicates.identify(domain, row));
        let step = match verdict {
            Verdict::Repeat => Step::Repeat { line: 0 },
            Verdict::Unchanged if !wants_url => Step::Decided(Outcome::Unchanged),
            _ => Step::Sent,
        };
        (identity, step)
    }

    fn write_root(&mut self, verdict: Verdict, row: &Row<'_>) -> anyhow::Result<Step> {
        let host = self.destination.domain_of(row.domain);
        if verdict != Verdict::Write {
            return Ok(Step::Decided(Outcome::Unchanged));
        }
        self.destination.set_root(host, &row.url)?;
        Ok(Step::Decided(self.destination.judge_root(host, &row.url)))
    }

    fn settle(&mut self, item: Item, answer: Option<Answer>) -> anyhow::Result<()> {
        let answer = answer.map(|answer| answer.into_parts(self.destination.overwrite));
        let is_repeat = matches!(item.step, Step::Repeat { .. });
        let is_refused = |identity| self.findings.refused.contains(&identity);
        let (outcome, mut short_url) = match (item.step, answer) {
            (_, Some((Outcome::Bad(cause), _))) => (Outcome::Bad(cause), None),
            (Step::Probed(outcome) | Step::Decided(outcome), _) => (outcome, None),
            (_, Some(answer)) => answer,
            (Step::Repeat { line }, _) if item.identity.is_some_and(is_refused) => {
                (Outcome::Bad(format!("the same as line {line}, which is bad")), None)
            }
            (Step::Repeat { .. }, _) => (Outcome::Unchanged, None),
            (Step::Skipped | Step::Sent, None) => (Outcome::Bad(String::new()), None),
        };
        self.summary.count(item.line, &outcome, &self.progress);
        if self.is_check {
            self.findings.verdicts.push(match outcome {
                Outcome::Bad(_) => Verdict::Bad,
                _ if is_repeat => Verdict::Repeat,
                Outcome::Unchanged => Verdict::Unchanged,
                _ => Verdict::Write,
            });
            self.findings
                .refused
                .extend(item.identity.filter(|_| matches!(outcome, Outcome::Bad(_))));
        }
        let Some(file) = &mut self.short_urls else { return Ok(()) };
        if let Some(known) = item.identity.and_then(|id| self.findings.repeated.get_mut(&id)) {
            short_url = short_url.or(known.take());
            known.clone_from(&short_url);
        }
        file.write(item.line, &item.url, short_url.as_deref(), &outcome)
    }
}
