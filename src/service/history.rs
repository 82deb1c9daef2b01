//! A link's earlier versions, and the input that brings one back.

use std::collections::VecDeque;

use serde_json::{Map, Value, json};

use super::{Caller, Error, Lane, LinkName, Shortener};
use crate::access::Allow;
use crate::limits::{HISTORY_PER_LINK_BYTES, NOTE_OVERHEAD_BYTES};
use crate::link::fields::{JsonTime, LinkInput, Patch, Purpose, SetBy, StoredFields};
use crate::link::{ANONYMOUS, Link, Spec};
use crate::store::{Key, Note, Topic};
use crate::wire::{History, VersionView};

impl Shortener {
    pub async fn history(&self, caller: &Caller, name: LinkName<'_>) -> Result<History, Error> {
        caller.require(Allow::Readers)?;
        self.enter(Lane::Slow, caller).await?;
        self.require_recording()?;
        let link = self.link(caller, name)?;
        let clicks = self.clicks.total(&link);
        let (all, view) = (self.versions(caller, link).await?, self.store.view());
        let show = |(index, link): (usize, &Link)| {
            let before = all.get(index + 1).filter(|before| before.version + 1 == link.version);
            let by = link.author().and_then(|id| view.catalog().key(id)).map(Key::shown_name);
            let is_anonymous = link.version == 1 && link.spec.owner == ANONYMOUS;
            VersionView {
                version: link.version,
                at: JsonTime(link.spec.updated_at),
                by: by.or(is_anonymous.then_some(ANONYMOUS)).map(String::from),
                key_id: link.author(),
                fields: before.map(|it| link.spec.changed_fields(&it.spec)).unwrap_or_default(),
                link: self.show_with_clicks(view.catalog(), clicks, link.clone()),
            }
        };
        Ok(History { versions: all.iter().enumerate().map(show).collect() })
    }

    /// Returns a link and its earlier versions, newest first. Those of an owner whose links the caller
    /// does not see are left out.
    pub(super) async fn versions(&self, caller: &Caller, link: Link) -> Result<Vec<Link>, Error> {
        // The writer drops what is past the bound only a moment later.
        let (mut newest, mut bytes) = (VecDeque::new(), 0);
        let size = |note: &Note| note.body.len() as u64 + NOTE_OVERHEAD_BYTES;
        let keep = |note: Note| {
            if note.key.number < link.version {
                bytes += size(&note);
                newest.push_front(note);
            }
            while let Some(oldest) = newest.pop_back_if(|_| bytes > HISTORY_PER_LINK_BYTES) {
                bytes -= size(&oldest);
            }
        };
        self.scan_notes(caller, Topic::History, Some(&link), keep).await?;
        let earlier = newest.iter().filter_map(Note::version);
        Ok([link]
            .into_iter()
            .chain(earlier.filter(|it| caller.principal.sees(&it.spec.owner)))
            .collect())
    }
}

/// Returns the edit that gives a link the settings of `wanted`, and takes it out of the trash. It names
/// the targets even if they are the same, so that they are checked again.
pub(super) fn restoring(current: &Spec, wanted: &Spec) -> LinkInput {
    let stored = json!(StoredFields::from(wanted.clone()));
    let settings = wanted.differences(current).filter(|field| {
        field.purpose == Purpose::Setting
            && matches!(field.set_by, SetBy::Anyone | SetBy::KeyHolder)
    });
    let names = settings.map(|field| field.name).chain(["url", "rules"]);
    let fields: Map<_, _> = names.map(|name| (name.into(), stored[name].clone())).collect();
    let input = serde_json::from_value(Value::Object(fields)).expect("what is shown can be sent");
    let password_hash = wanted.password_hash.clone().map_or(Patch::Null, Patch::Set);
    LinkInput { password_hash, trashed_at: Patch::Null, ..input }
}
