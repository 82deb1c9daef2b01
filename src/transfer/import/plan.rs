//! Decides what happens to each row of the file, first in the check and then in the write.

use std::collections::{HashMap, HashSet, VecDeque};

use anyhow::ensure;
use xxhash_rust::xxh3::xxh3_128;

use super::batch::{RowAnswer, RowBatch};
use super::destination::RowResult::{self, Bad, Skipped, Unchanged};
use super::destination::{Destination, target_of};
use super::duplicates::{Duplicates, EarlierRow, LinkIdentity};
use crate::link::fields::LinkInput;
use crate::transfer::FileItem;
use crate::transfer::limits::ROOTS_MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Has the server judge every row, and stores nothing.
    Check,
    /// Stores the rows that passed the check. `with_urls` fills in the URLs of each [`RowReport`].
    Write { with_urls: bool },
}

pub struct RowReport {
    pub line: u64,
    pub result: RowResult,
    pub url: Option<String>,
    pub short_url: Option<String>,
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
    state: RowState,
}

enum RowState {
    Sent,
    /// A root URL, sent as a link only to validate it. If it is valid, this is its result.
    SentRoot(RowResult),
    Repeat {
        first_line: u64,
    },
    Decided(RowResult),
}

impl<'a> ImportPlan<'a> {
    pub fn new(destination: &'a Destination) -> Self {
        let (steps, repeated, refused, roots) = Default::default();
        let duplicates = Duplicates::with_random_seed();
        Self { destination, steps, duplicates, repeated, refused, roots }
    }

    /// Adds the row to `batch` if the server must see it.
    pub(super) fn start_row(
        &mut self,
        pass: Pass,
        line: u64,
        item: FileItem<'_>,
        batch: &mut RowBatch,
    ) -> anyhow::Result<PendingRow> {
        let step = (pass != Pass::Check).then(|| self.steps.pop_front().unwrap_or(PlanStep::Write));
        let with_urls = pass == Pass::Write { with_urls: true };
        let link = match item {
            FileItem::Link(link) | FileItem::Root(link) => Some(link),
            FileItem::Bad(_) => None,
        };
        let (identity, state) = match (item, step) {
            (_, Some(PlanStep::Skip)) => (None, RowState::Decided(Skipped)),
            (FileItem::Bad(cause), _) => (None, RowState::Decided(Bad(cause))),
            (FileItem::Link(link), None) => self.check_link(line, link),
            (FileItem::Root(link), None) => (None, self.check_root(line, link)?),
            (FileItem::Link(link), Some(step)) => self.write_link(step, link, with_urls),
            (FileItem::Root(link), Some(PlanStep::Write)) => {
                (None, RowState::Decided(self.destination.set_root(link)?))
            }
            (FileItem::Root(_), Some(_)) => (None, RowState::Decided(Unchanged)),
        };
        if let (RowState::Sent | RowState::SentRoot(_), Some(link)) = (&state, link) {
            batch.push(link);
        } else if with_urls {
            batch.add_waiting_bytes(link.map_or(0, |link| target_of(link).len()));
        }
        let url = link.filter(|_| with_urls).map(|link| target_of(link).into());
        Ok(PendingRow { line, identity, url, state })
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

    fn check_root(&mut self, line: u64, link: &LinkInput) -> anyhow::Result<RowState> {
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
                RowState::SentRoot(self.destination.root_result(link))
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

    /// Takes the next of `answers` if the row was sent.
    pub(super) fn finish_row(
        &mut self,
        pass: Pass,
        PendingRow { line, identity, url, state }: PendingRow,
        answers: &mut impl Iterator<Item = RowAnswer>,
    ) -> RowReport {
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
            RowState::Repeat { first_line } if identity.is_some_and(is_refused) => {
                (Bad(format!("the same as line {first_line}, which is bad")), None)
            }
            RowState::Repeat { .. } => (Unchanged, None),
            RowState::Decided(result) => (result, None),
        };
        if pass == Pass::Check {
            self.refused.extend(identity.filter(|_| was_sent && matches!(result, Bad(_))));
            self.steps.push_back(match result {
                Bad(_) => PlanStep::Skip,
                _ if is_repeat => PlanStep::Repeat,
                Unchanged => PlanStep::Unchanged,
                _ => PlanStep::Write,
            });
        } else if let Some(known) = identity.and_then(|identity| self.repeated.get_mut(&identity)) {
            // A repeat is not sent, so it takes the short URL of the link's first row.
            short_url = short_url.or(known.take());
            known.clone_from(&short_url);
        }
        RowReport { line, result, url, short_url }
    }
}
