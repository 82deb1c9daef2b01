//! Decides what happens to each row of the file, first in the check and then in the write.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::ensure;
use xxhash_rust::xxh3::xxh3_128;

use super::batch::{RowAnswer, RowBatch};
use super::destination::RowResult::{self, AsBefore, Bad, Skipped, Unchanged};
use super::destination::{Destination, target_of};
use super::duplicates::{Duplicates, EarlierRow, LinkIdentity};
use super::hosts::OtherHosts;
use super::patterns::{self, FilePatterns};
use super::report::{Difference, Reporter, RowReport};
use super::synced::SyncedLinks;
use crate::link::fields::LinkInput;
use crate::transfer::limits::ROOTS_MAX;
use crate::transfer::{Corrected, FileItem, FilePattern, Origin};

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Has the server judge every row, and stores nothing.
    Check,
    /// Stores the rows that passed the check. `with_urls` fills in the URLs of each [`RowReport`].
    Write { with_urls: bool },
}

/// What the check found out, so that the write need not ask or report it again.
pub struct ImportPlan<'a> {
    pub(super) destination: &'a Destination,
    /// One for each row, in the order of the file.
    steps: VecDeque<PlanStep>,
    duplicates: Duplicates,
    /// The links that the file has more than once, each with its short URL once that is known.
    repeated: HashMap<LinkIdentity, Option<String>>,
    /// The links that the server refused. Their repeats are bad too.
    refused: HashSet<LinkIdentity>,
    /// For each host, the line that first gave its root URL, and the hash of that URL.
    roots: HashMap<String, (u64, u128)>,
    hosts: OtherHosts,
    patterns: FilePatterns,
    /// Only in a sync.
    synced: Option<SyncedLinks>,
}

#[derive(Clone, Copy, PartialEq)]
enum PlanStep {
    Write,
    /// The server has this link already.
    Unchanged,
    /// An earlier line has this link.
    Repeat,
    Skip,
}

/// A row that has been read, and waits for its batch's answer so that it is reported in order.
pub(super) struct PendingRow {
    line: u64,
    identity: Option<LinkIdentity>,
    url: Option<String>,
    cells: Vec<(String, String)>,
    /// What a sync would change, unless the server says that it would not.
    difference: Option<Difference>,
    state: RowState,
}

enum RowState {
    Sent,
    /// A root URL, sent as a link only to validate it. If it is valid, this is its result.
    SentRoot(RowResult),
    /// A pattern's target, sent as a link only to validate it.
    SentPattern(Box<FilePattern>),
    Repeat {
        first_line: u64,
    },
    Decided(RowResult),
}

impl<'a> ImportPlan<'a> {
    pub fn new(destination: &'a Destination) -> anyhow::Result<Self> {
        let (steps, repeated, refused, roots, hosts, patterns) = Default::default();
        let duplicates = Duplicates::with_random_seed();
        let synced = destination
            .sync
            .as_ref()
            .map(|name| SyncedLinks::fetch(destination, name))
            .transpose()?;
        Ok(Self {
            destination,
            steps,
            duplicates,
            repeated,
            refused,
            roots,
            hosts,
            patterns,
            synced,
        })
    }

    /// Returns how many links and patterns a sync would remove, and how many its list has now.
    pub fn removals(&self) -> (usize, usize) {
        let links = self.synced.as_ref().map_or((0, 0), SyncedLinks::removals);
        (links.0 + self.patterns.removals().0, links.1 + self.patterns.removals().1)
    }

    /// Returns the line of a bad row that may have been meant as something that a sync would remove.
    pub fn unreadable_line(&self) -> Option<u64> {
        let links = self.synced.as_ref()?;
        links.unreadable_line.or(links.unmatched_line.filter(|_| self.patterns.removals().0 > 0))
    }

    /// Adds the row to `batch` if the server must see it. Returns `None` for an item that waits for
    /// [`Self::finish`].
    pub(super) fn start_row(
        &mut self,
        pass: Pass,
        Origin { line, cells }: Origin<'_>,
        item: FileItem<'_>,
        batch: &mut RowBatch,
    ) -> anyhow::Result<Option<PendingRow>> {
        let with_urls = pass == Pass::Write { with_urls: true };
        let state = RowState::Decided(Unchanged);
        let mut row = PendingRow {
            line,
            identity: None,
            url: None,
            cells: Vec::new(),
            difference: None,
            state,
        };
        let has_root = |link| {
            self.destination
                .domain(self.destination.domain_of(link))
                .is_some_and(|it| it.root_url.is_some())
        };
        let pattern = match item {
            FileItem::Host { domain, host } => {
                (pass == Pass::Check).then(|| self.hosts.add(self.destination, line, domain, host));
                return Ok(None);
            }
            FileItem::Pattern(pattern) => pattern.clone(),
            FileItem::Root(link, Some(pattern)) if !has_root(link) => {
                let (domain, pattern) = (link.domain.clone(), pattern.clone());
                FilePattern { domain, pattern, code: None, forwards_path: false }
            }
            _ => {
                row.cells.extend(
                    cells.iter().filter(|_| with_urls).map(|it| (it.0.into(), it.1.into())),
                );
                batch.add_waiting_bytes(
                    row.cells.iter().map(|it| 64 + it.0.len() + it.1.len()).sum(),
                );
                return self.start_link(pass, row, item, batch).map(Some);
            }
        };
        if pass != Pass::Check {
            return Ok(None);
        }
        batch.push(&patterns::probe(&pattern.pattern), Corrected::default());
        Ok(Some(PendingRow { state: RowState::SentPattern(pattern.into()), ..row }))
    }

    fn start_link(
        &mut self,
        pass: Pass,
        mut row: PendingRow,
        item: FileItem<'_>,
        batch: &mut RowBatch,
    ) -> anyhow::Result<PendingRow> {
        let step = (pass != Pass::Check).then(|| self.steps.pop_front().unwrap_or(PlanStep::Write));
        let with_urls = pass == Pass::Write { with_urls: true };
        let (link, corrected) = match &item {
            FileItem::Link(link, corrected) => (*link, *corrected),
            FileItem::Root(link, _) => (*link, Corrected::default()),
            FileItem::Bad(cause, address) => {
                self.synced.iter_mut().for_each(|it| it.keep(self.destination, row.line, *address));
                let result = if step.is_some() { Skipped } else { Bad(cause.clone()) };
                return Ok(PendingRow { state: RowState::Decided(result), ..row });
            }
            FileItem::Pattern(_) | FileItem::Host { .. } => unreachable!("those wait for the end"),
        };
        let is_root = matches!(item, FileItem::Root(..));
        let listed = self
            .synced
            .as_mut()
            .filter(|_| !is_root)
            .map(|it| it.claim(self.destination, link))
            .transpose()?;
        let (listed, difference) = listed.unzip();
        let link = listed.as_ref().unwrap_or(link);
        (row.identity, row.state) = match (is_root, step) {
            (_, Some(PlanStep::Skip)) => (None, RowState::Decided(Skipped)),
            (false, None) => self.check_link(row.line, link),
            (true, None) => {
                (None, self.check_root(row.line, link, matches!(item, FileItem::Root(_, Some(_))))?)
            }
            (false, Some(step)) => self.write_link(step, link, with_urls),
            (true, Some(PlanStep::Write)) => {
                (None, RowState::Decided(self.destination.set_root(link)?))
            }
            (true, Some(_)) => (None, RowState::Decided(Unchanged)),
        };
        if let RowState::Sent | RowState::SentRoot(_) = row.state {
            batch.push(link, corrected);
        } else if with_urls {
            batch.add_waiting_bytes(target_of(link).len());
        }
        Ok(PendingRow { url: with_urls.then(|| target_of(link).into()), difference, ..row })
    }

    fn check_link(&mut self, line: u64, link: &LinkInput) -> (Option<LinkIdentity>, RowState) {
        let domain = self.destination.domain_of(link);
        let identity = self.duplicates.identify(domain, link);
        let state = match self.duplicates.add(line, identity, domain, link) {
            None => RowState::Sent,
            Some(EarlierRow { line: first_line, is_same: true }) => {
                self.repeated.insert(identity, None);
                RowState::Repeat { first_line }
            }
            Some(EarlierRow { line: first_line, .. }) => RowState::Decided(Bad(format!(
                "line {first_line} has this code with another target or other options"
            ))),
        };
        (Some(identity), state)
    }

    /// `needs_more` if a pattern would be more exact, which the domain's root URL is in the way of.
    fn check_root(
        &mut self,
        line: u64,
        link: &LinkInput,
        needs_more: bool,
    ) -> anyhow::Result<RowState> {
        let (host, url) = (self.destination.domain_of(link), xxh3_128(target_of(link).as_bytes()));
        Ok(match self.roots.get(host) {
            Some((_, first_url)) if *first_url == url => RowState::Decided(Unchanged),
            Some((first_line, _)) => {
                RowState::Decided(Bad(format!("line {first_line} gives {host} another root")))
            }
            None => {
                ensure!(
                    self.roots.len() < ROOTS_MAX,
                    "line {line}: more than {ROOTS_MAX} domains get a root; split the file"
                );
                self.roots.insert(host.into(), (line, url));
                RowState::SentRoot(match self.destination.root_result(link) {
                    Unchanged if needs_more => AsBefore,
                    result => result,
                })
            }
        })
    }

    fn write_link(
        &self,
        step: PlanStep,
        link: &LinkInput,
        with_urls: bool,
    ) -> (Option<LinkIdentity>, RowState) {
        // An unchanged link is sent only to learn its short URL.
        let is_sent = step == PlanStep::Write || (step == PlanStep::Unchanged && with_urls);
        let identity = || self.duplicates.identify(self.destination.domain_of(link), link);
        (
            with_urls.then(identity),
            if is_sent { RowState::Sent } else { RowState::Decided(Unchanged) },
        )
    }

    /// Takes the next of `answers` if the row was sent, and reports the row.
    pub(super) fn finish_row(
        &mut self,
        pass: Pass,
        PendingRow { line, identity, url, cells, difference, state }: PendingRow,
        answers: &mut impl Iterator<Item = RowAnswer>,
        reporter: &mut dyn Reporter,
    ) -> anyhow::Result<()> {
        let mut answer = || answers.next().expect("a batch has one answer for each of its rows");
        let was_sent = matches!(state, RowState::Sent);
        let is_repeat = matches!(state, RowState::Repeat { .. });
        let is_refused = |identity| self.refused.contains(&identity);
        let (result, mut short_url) = match state {
            RowState::Sent => answer(),
            RowState::SentRoot(if_valid) => match answer() {
                (Bad(cause), _) => (Bad(cause), None),
                _ => (if_valid, None),
            },
            RowState::SentPattern(pattern) => {
                let domain = self.destination.name_of(pattern.domain.as_deref());
                let mut replaced = self.synced.iter().zip(&pattern.code);
                let result = match answer().0 {
                    _ if replaced.any(|(links, code)| links.would_open(domain, code)) => {
                        Bad("it needs a pattern, which cannot keep its link's password, limits or state".into())
                    }
                    result => result,
                };
                self.patterns.add(self.destination, line, *pattern, result);
                return Ok(());
            }
            RowState::Repeat { first_line } if identity.is_some_and(is_refused) => {
                (Bad(format!("the same as line {first_line}, which is bad")), None)
            }
            RowState::Repeat { .. } => (Unchanged, None),
            RowState::Decided(result) => (result, None),
        };
        if pass == Pass::Check {
            self.refused.extend(identity.filter(|_| was_sent && result.cause().is_some()));
            self.steps.push_back(match result {
                _ if result.cause().is_some() => PlanStep::Skip,
                _ if is_repeat => PlanStep::Repeat,
                Unchanged | AsBefore => PlanStep::Unchanged,
                _ => PlanStep::Write,
            });
            if matches!(result, AsBefore) {
                let text = "is as an earlier import left it, without all that the row implies; --overwrite corrects a link";
                reporter.warn(Some(line), text);
            }
            if let (RowResult::Created | RowResult::Updated, Some(difference)) =
                (&result, difference)
            {
                reporter.difference(difference);
            }
        } else if let Some(known) = identity.and_then(|identity| self.repeated.get_mut(&identity)) {
            // A repeat is not sent, so it takes the short URL of the link's first row.
            short_url = short_url.or(known.take());
            known.clone_from(&short_url);
        }
        reporter.row(RowReport { line, result, url, short_url, cells })
    }

    /// Ends a pass with the hosts, the patterns and the removals. A link goes last, so that its
    /// visitors are never without the pattern that takes its place.
    pub(super) fn finish(&mut self, pass: Pass, reporter: &mut dyn Reporter) -> anyhow::Result<()> {
        let to = self.destination;
        if pass == Pass::Check {
            self.hosts.check(to, reporter);
            self.patterns.check(to, self.synced.as_mut(), reporter)?;
            self.synced.iter().for_each(|links| links.report_removals(to, reporter));
            return Ok(());
        }
        self.hosts.write(to, reporter)?;
        self.patterns.write(to, reporter)?;
        self.synced.iter().try_for_each(|links| links.remove(to, reporter))
    }
}
