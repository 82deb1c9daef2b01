//! Changes all the links that match a filter.
//!
//! It goes from the newest to the oldest, and commits some at a time, so that other writers come in
//! between. Each link's change is conditional on its version, as a single edit is. A link that someone
//! has changed since the run began is left alone if this change would undo theirs.

use std::ops::ControlFlow;

use super::edit::{check_not_blocked, deletion, replacement, trashed};
use super::filter::Filter;
use super::history::restoring;
use super::optimistic::too_contended;
use super::{Action, Caller, Error, Event, Lane, LinkName, Origin, Shortener, Subject};
use crate::access::Allow;
use crate::limits::BATCH_MAX_BYTES;
use crate::link::fields::{LinkInput, Patch};
use crate::link::{Link, LinkId, Spec, check_tags};
use crate::store::record::{CodeRecord, encode_link};
use crate::store::{
    Change, Committed, ErrorKind, LinkRef, Outcome, Refusal, Snapshot, Transaction,
};
use crate::wire::{BulkInput, BulkRefusal, BulkResult, to_json};

/// One commit takes no further link past either of these.
const STEP_LINKS: usize = 2000;
const STEP_BYTES: usize = 1 << 20;
/// How often a link is tried again because someone else changed it first.
const RETRIES_MAX: usize = 8;
const REFUSALS_SHOWN: usize = 10;

enum Operation {
    Edit { set: Box<LinkInput>, add_tags: Vec<String>, remove_tags: Vec<String> },
    Trash,
    Restore,
    Delete,
}

impl Shortener {
    /// If it fails part way, the error says how many links have changed. Running it again does the rest.
    pub async fn bulk(&self, caller: &Caller, input: BulkInput) -> Result<BulkResult, Error> {
        caller.require(Allow::Writers)?;
        if input.filter.is_empty() {
            return Err(Error::field("filter", "needs a condition, or it would match every link"));
        }
        // A script's unset variable must not widen the change.
        if let Some(name) = input.filter.empty_condition() {
            return Err(Error::field(
                "filter",
                format_args!("{name} is empty: give it a value, or leave it out"),
            ));
        }
        let (mut asked, dry_run) = (input.filter.clone(), input.dry_run);
        // An owner could otherwise bring a link back that a takedown has missed.
        let blocks = input.set.as_ref().is_some_and(|set| set.blocked == Patch::Set(true));
        asked.with_trash |= blocks || input.restore;
        let operation = self.operation(caller, input).await?;
        self.enter(Lane::Slow, caller).await?;
        let filter = self.filter(caller, &asked).await?;
        let result = BulkResult { would_change: dry_run.then_some(0), ..BulkResult::default() };
        let start = (!dry_run).then(|| self.store.snapshot());
        // So the lane's queue bounds the snapshots that wait in it.
        let start_bytes = start.as_ref().map_or(0, Snapshot::own_bytes).min(BATCH_MAX_BYTES);
        let caller = &Caller { held_bytes: caller.held_bytes + start_bytes, ..caller.clone() };
        let mut run = BulkRun { shortener: self, caller, operation, filter, start, result };
        match run.run().await {
            Err(error) if run.result.changed > 0 => {
                let BulkResult { changed, .. } = run.result;
                let detail = format!(
                    "it stopped after changing {changed} links; send it again for the rest: {}",
                    error.detail
                );
                Err(Error { detail, ..error })
            }
            ended => ended.map(|()| run.result),
        }
    }

    /// Refuses at once what would be wrong for every link.
    async fn operation(&self, caller: &Caller, input: BulkInput) -> Result<Operation, Error> {
        let BulkInput { set, add_tags, remove_tags, trash, restore, delete, .. } = input;
        let set = set.filter(|set| *set != LinkInput::default());
        let edits = set.is_some() || !add_tags.is_empty() || !remove_tags.is_empty();
        match [edits, trash, restore, delete] {
            [true, false, false, false] => {}
            [false, true, false, false] => return Ok(Operation::Trash),
            [false, false, true, false] => return Ok(Operation::Restore),
            [false, false, false, true] => return Ok(Operation::Delete),
            _ => {
                return Err(Error::invalid(
                    "give exactly one change: set, trash, restore or delete",
                ));
            }
        }
        check_tags(&add_tags).map_err(|cause| Error::field("add_tags", cause))?;
        check_tags(&remove_tags).map_err(|cause| Error::field("remove_tags", cause))?;
        let set = self.checked_edit(caller, set.unwrap_or_default()).await?;
        self.check_edit_alone(caller, &set)?;
        Ok(Operation::Edit { set: Box::new(set), add_tags, remove_tags })
    }
}

struct BulkRun<'a> {
    shortener: &'a Shortener,
    caller: &'a Caller,
    operation: Operation,
    filter: Filter,
    /// The links as they were when the run began. A shard has only its own.
    start: Option<Snapshot>,
    result: BulkResult,
}

impl BulkRun<'_> {
    async fn run(&mut self) -> Result<(), Error> {
        let mut before = None;
        loop {
            let (found, is_last) = self.next_links(before).await?;
            before = found.last().map(|last| last.id);
            self.result.matched += found.len() as u64;
            let mut links = Vec::new();
            for link in found {
                let first = self.start.as_ref().and_then(|start| start.get(link.id));
                match first.filter(|first| first.version() != link.version).map(LinkRef::to_link) {
                    Some(old) => links.extend(self.unless_undoing(&old, link)?),
                    None => links.push(link),
                }
            }
            for _ in 0..=RETRIES_MAX {
                let stale = self.change(links).await?;
                links = self.read_again(stale)?;
            }
            links.iter().try_for_each(|link| {
                self.refuse(link, Error { kind: ErrorKind::Stale, ..too_contended() })
            })?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Returns the matching links of one step, and whether there are no more.
    async fn next_links(&mut self, before: Option<LinkId>) -> Result<(Vec<Link>, bool), Error> {
        let owner = self.filter.owner().map(String::from);
        let grown =
            if let Operation::Edit { set, .. } = &self.operation { to_json(set).len() } else { 0 };
        let (mut links, mut bytes, mut is_full) = (Vec::new(), 0, false);
        let collect = |link: LinkRef<'_>| {
            if self.filter.matches(link) {
                bytes += link.stored_bytes() + grown;
                links.push(link.to_link());
                is_full = links.len() == STEP_LINKS || bytes >= STEP_BYTES;
            }
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        self.shortener.scan_in_steps(self.caller, owner.as_deref(), before, collect).await?;
        Ok((links, !is_full))
    }

    /// Changes some links, and returns those that someone else has changed since they were read.
    async fn change(&mut self, links: Vec<Link>) -> Result<Vec<Link>, Error> {
        let Self { shortener, caller, .. } = *self;
        let is_dry = self.result.would_change.is_some();
        let (mut sent, mut changes, mut stale) = (Vec::new(), Vec::new(), Vec::new());
        for link in links {
            match self.plan(&link) {
                Err(error) => self.refuse(&link, error)?,
                Ok(None) => {}
                Ok(Some(Change::Replace(new) | Change::ReplaceOwn(new)))
                    if !is_dry && self.may_loop(&link, &new) =>
                {
                    match self.change_with_loop_check(&link, *new).await? {
                        Ok(()) => self.result.changed += 1,
                        Err(error) if error.kind == ErrorKind::Stale => stale.push(link),
                        Err(error) => self.refuse(&link, error)?,
                    }
                }
                Ok(Some(change)) => {
                    changes.push(change);
                    sent.push(link);
                }
            }
            shortener.give_way(caller).await?;
        }
        if changes.is_empty() {
            return Ok(stale);
        }
        let committed = match is_dry {
            true => shortener.dry_run(caller, Transaction::new(changes, caller.now())).await?,
            false => shortener.commit_blocking(caller, caller.transaction(changes))?,
        };
        let Committed::Decided(outcomes) = committed else {
            unreachable!("only a retry is replayed")
        };
        let (mut events, action) = (Vec::new(), self.operation.action());
        for (old, outcome) in sent.iter().zip(&outcomes) {
            match outcome {
                Outcome::Replaced(link, fields) => {
                    events.push(Event { action, subject: Subject::Link(link), fields })
                }
                Outcome::Refused(Refusal::Stale) => stale.push(old.clone()),
                Outcome::Refused(Refusal::NotFound) => {}
                Outcome::Refused(refusal) => self.refuse(old, refusal.clone().into())?,
                _ => events.push(Event { action, subject: Subject::Link(old), fields: &[] }),
            }
        }
        *self.result.would_change.as_mut().unwrap_or(&mut self.result.changed) +=
            events.len() as u64;
        if !is_dry {
            shortener.emit_all(Origin::Batch(caller), &events);
        }
        Ok(stale)
    }

    /// Returns a link's change, or `None` if it already is as asked.
    fn plan(&self, link: &Link) -> Result<Option<Change>, Error> {
        let Self { shortener, caller, .. } = *self;
        let new = match &self.operation {
            Operation::Delete => {
                return check_not_blocked(caller, link).map(|()| Some(deletion(link)));
            }
            Operation::Trash => trashed(link.clone(), caller.now()),
            Operation::Restore if link.spec.limits.trashed_at.is_none() => return Ok(None),
            Operation::Restore => {
                shortener.edited(caller, link.clone(), restoring(&link.spec, &link.spec))?
            }
            Operation::Edit { set, add_tags, remove_tags } => {
                let mut input = LinkInput::clone(set);
                if !add_tags.is_empty() || !remove_tags.is_empty() {
                    let mut tags = link.spec.tags.clone();
                    std::mem::take(&mut input.tags).apply(&mut tags, Ok::<_, Error>)?;
                    tags.retain(|tag| !remove_tags.contains(tag));
                    for tag in add_tags {
                        tags.extend((!tags.contains(tag)).then(|| tag.clone()));
                    }
                    input.tags = Patch::Set(tags);
                }
                shortener.edited(caller, link.clone(), input)?
            }
        };
        if new.spec.changed_fields(&link.spec).is_empty() {
            return Ok(None);
        }
        check_not_blocked(caller, link).map(|()| Some(replacement(caller, new)))
    }

    fn may_loop(&self, old: &Link, new: &Link) -> bool {
        !matches!(self.operation, Operation::Trash)
            && new.spec.differences(&old.spec).any(|field| field.reroutes)
            && self.shortener.points_here(&new.spec)
    }

    /// Makes one change as a single edit would. The inner result is that link's own.
    async fn change_with_loop_check(
        &self,
        old: &Link,
        new: Link,
    ) -> Result<Result<(), Error>, Error> {
        let Self { shortener, caller, .. } = *self;
        let host = shortener.store.view().catalog().host_name(old.domain).to_owned();
        let name = LinkName { domain: Some(&host), code: old.code.as_str() };
        let is_same = |link: &Link| (link.id, link.version) == (old.id, old.version);
        let (action, change) = (self.operation.action(), |_| Ok(new.clone()));
        let changed =
            shortener.replace(caller, (name, old.clone()), is_same, action, true, change).await;
        shortener.enter(Lane::Slow, caller).await.map(|()| changed.map(drop))
    }

    /// Returns the current version of those links that are still to be changed.
    fn read_again(&mut self, stale: Vec<Link>) -> Result<Vec<Link>, Error> {
        let mut links = Vec::new();
        for old in stale {
            let Some(link) = self.shortener.find_by_id(old.id)? else { continue };
            let mut record = Vec::new();
            encode_link(&link, None, &mut record);
            let stored = CodeRecord::parse(&record).and_then(CodeRecord::link);
            if stored.is_some_and(|it| self.filter.matches(it)) {
                links.extend(self.unless_undoing(&old, link)?);
            }
        }
        Ok(links)
    }

    /// Returns `link`, unless its change would undo what someone else has done to it since `old`.
    fn unless_undoing(&mut self, old: &Link, link: Link) -> Result<Option<Link>, Error> {
        let ours = match self.plan(&link) {
            Ok(Some(Change::Replace(new) | Change::ReplaceOwn(new))) => new.spec,
            Ok(Some(_)) => trashed(link.clone(), self.caller.now()).spec,
            _ => return Ok(Some(link)),
        };
        let has = |spec: &Spec, tag: &String| spec.tags.contains(tag);
        let is_flipped_back = |tag| {
            has(&link.spec, tag) != has(&old.spec, tag) && has(&ours, tag) != has(&link.spec, tag)
        };
        let undoes_tags = old.spec.tags.iter().chain(&link.spec.tags).any(is_flipped_back);
        let theirs = link.spec.changed_fields(&old.spec);
        let is_undone = |name: &&str| theirs.contains(name) && (*name != "tags" || undoes_tags);
        let Some(name) = ours.changed_fields(&link.spec).into_iter().find(is_undone) else {
            return Ok(Some(link));
        };
        let error = Error::new(ErrorKind::Stale, "was set by someone else meanwhile").at(name);
        self.refuse(&link, error).map(|()| None)
    }

    /// Counts a link that stays as it is. An outage is not that link's fault, and ends the run.
    fn refuse(&mut self, link: &Link, error: Error) -> Result<(), Error> {
        if error.kind == ErrorKind::Unavailable {
            return Err(error);
        }
        self.result.refused += 1;
        if self.result.refusals.len() < REFUSALS_SHOWN {
            let domain = self.shortener.store.view().catalog().host_name(link.domain).into();
            self.result.refusals.push(BulkRefusal {
                domain,
                code: link.code.to_string(),
                detail: error.detail,
            });
        }
        Ok(())
    }
}

impl Operation {
    fn action(&self) -> Action {
        match self {
            Self::Edit { .. } => Action::Edit,
            Self::Trash => Action::Trash,
            Self::Restore => Action::Restore,
            Self::Delete => Action::Delete,
        }
    }
}
