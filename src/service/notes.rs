//! Reads notes: from this node's log or, on a shard, from the cluster's database.

use std::ops::Bound::{Excluded, Included};

use super::{Caller, Error, Shortener};
use crate::cluster::Cluster;
use crate::link::{Link, LinkId};
use crate::store::{Note, NoteKey, Topic, unless_damaged};

const STEP_NOTES: usize = 128;

impl Shortener {
    /// Visits the notes of one link, or of all, that are not too old. A link's come in order of their
    /// numbers. It lets other callers use the thread, and fails once it is cancelled.
    pub(super) async fn scan_notes(
        &self,
        caller: &Caller,
        topic: Topic,
        link: Option<&Link>,
        mut visit: impl FnMut(Note),
    ) -> Result<(), Error> {
        let (retention, mut last) = (self.store.retention(topic), None);
        loop {
            let notes = self.notes_after(topic, link, last.as_ref())?;
            last = notes.get(STEP_NOTES - 1).cloned();
            let is_kept = |note: &Note| {
                retention.keeps(note.at, caller.now()) && link.is_none_or(|it| it.id == note.key.id)
            };
            notes.into_iter().filter(is_kept).for_each(&mut visit);
            if last.is_none() {
                return Ok(());
            }
            self.give_way(caller).await?;
        }
    }

    fn notes_after(
        &self,
        topic: Topic,
        link: Option<&Link>,
        last: Option<&Note>,
    ) -> Result<Vec<Note>, Error> {
        let name = link.map(|link| (link.domain, &link.code));
        let is_held = |shard: &&Cluster| {
            name.is_some_and(|(domain, code)| shard.holds_code(domain, code.as_bytes()))
        };
        if let Some(shard) = self.as_shard().filter(|shard| !is_held(shard)) {
            return Ok(shard.fetch_notes(topic, name, last, STEP_NOTES)?);
        }
        let [first, end] = link
            .map_or([0, LinkId::MAX], |link| [link.id, link.id + 1])
            .map(|id| NoteKey { id, number: 0 });
        let keys = (last.map_or(Included(first), |last| Excluded(last.key)), Excluded(end));
        Ok(unless_damaged(|| {
            self.store.with_notes(topic, keys, |notes| notes.take(STEP_NOTES).collect())
        })?)
    }

    /// Fails while nothing is recorded, so that nobody takes silence for the absence of changes.
    pub(super) fn require_recording(&self) -> Result<(), Error> {
        match self.cluster.as_deref().is_some_and(Cluster::has_old_nodes) {
            true => Err(Error::unavailable(
                "history needs format 2, and old nodes are still running: upgrade them",
            )),
            false => Ok(()),
        }
    }
}
