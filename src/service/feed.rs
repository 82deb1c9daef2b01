//! The feed of changes.

use std::ops::Bound::{Included, Unbounded};
use std::ops::ControlFlow;

use super::{Caller, Error, Lane, Shortener};
use crate::access::Allow;
use crate::limits::PAGE_MAX_CHANGES;
use crate::link::fields::JsonTime;
use crate::link::{ANONYMOUS, KeyId, LinkId};
use crate::store::feed::{self, FeedEntry};
use crate::store::{Author, Catalog, Key, Note, NoteKey, Topic, unless_damaged};
use crate::wire::{ChangePage, ChangeView};

/// A note's ID, and an entry's place in it.
type Place = (LinkId, usize);

impl Shortener {
    /// Returns up to `limit` changes that follow `cursor`, or with `newest_first` precede it.
    pub async fn changes(
        &self,
        caller: &Caller,
        cursor: Option<&str>,
        newest_first: bool,
        limit: usize,
    ) -> Result<ChangePage, Error> {
        caller.require(Allow::Auditors)?;
        self.enter(Lane::Slow, caller).await?;
        self.require_recording()?;
        let (from, limit) = (cursor.map(parse_cursor).transpose()?, limit.min(PAGE_MAX_CHANGES));
        let at = |number| from.map_or(Unbounded, |(id, _)| Included(NoteKey { id, number }));
        let keys = if newest_first { (Unbounded, at(u64::MAX)) } else { (at(0), Unbounded) };
        let (view, retention) = (self.store.view(), self.store.retention(Topic::Feed));
        let is_next = |place: Place| {
            from.is_none_or(|from| if newest_first { place < from } else { place > from })
        };
        let mut changes = Vec::new();
        let mut read = |note: Note| {
            let (author, entries) = feed::read(&note.body);
            let entries = entries.enumerate().map(|(index, entry)| ((note.key.id, index), entry));
            let is_kept = retention.keeps(note.at, caller.now());
            let mut entries =
                Vec::from_iter(entries.filter(|(place, _)| is_kept && is_next(*place)));
            if newest_first {
                entries.reverse();
            }
            entries.truncate(limit - changes.len());
            changes.extend(
                entries.into_iter().map(|it| change_view(view.catalog(), &note, author, it)),
            );
            if changes.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        match self.cluster.as_deref().filter(|cluster| cluster.is_divided()) {
            Some(cluster) => {
                cluster.scan_feed(from.map(|(id, _)| id), newest_first, limit + 1, read)?
            }
            None => unless_damaged(|| {
                self.store.with_notes(Topic::Feed, keys, |notes| match newest_first {
                    true => _ = notes.rev().try_for_each(&mut read),
                    false => _ = Iterator::try_for_each(&mut { notes }, &mut read),
                })
            })?,
        }
        Ok(ChangePage { next_cursor: changes.last().map(|last| last.cursor.clone()), changes })
    }
}

fn change_view(
    catalog: &Catalog,
    note: &Note,
    author: Author,
    ((id, index), entry): (Place, FeedEntry<'_>),
) -> ChangeView {
    let FeedEntry { kind, action, domain, fields, name } = entry;
    let by = match author {
        Author::Server => None,
        Author::Anonymous => Some(ANONYMOUS),
        Author::Key(id) => catalog.key(id).map(Key::shown_name),
    };
    let name_if =
        |kinds: &[&str]| Some(name).filter(|name| !name.is_empty() && kinds.contains(&kind));
    ChangeView {
        at: JsonTime(note.at),
        by: by.map(String::from),
        key_id: author.key_id(),
        action: action.into(),
        kind: kind.into(),
        domain: (!domain.is_empty()).then(|| domain.into()),
        code: name_if(&["link"]).map(String::from),
        id: name_if(&["key", "session"]).and_then(|id| id.parse().ok()).map(KeyId),
        path: name_if(&["domain"]).map(String::from),
        fields: fields.split_terminator(',').map(String::from).collect(),
        cursor: format!("{id}-{index}"),
    }
}

fn parse_cursor(text: &str) -> Result<Place, Error> {
    let place =
        text.split_once('-').and_then(|(id, index)| id.parse().ok().zip(index.parse().ok()));
    place.ok_or_else(|| Error::field("cursor", "is not the cursor of a change"))
}
