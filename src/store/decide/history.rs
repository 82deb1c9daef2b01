//! Records what a transaction changes: the versions that it replaces, and its entries in the feed.

use crate::limits::HISTORY_PER_TRANSACTION_BYTES;
use crate::link::{ANONYMOUS, Code, DomainId, Host, KeyId, Link, LinkId};
use crate::store::feed::{FeedEntry, FeedWriter};
use crate::store::notes::account_of_owner;
use crate::store::overlay::Overlay;
use crate::store::record::{CodeRecord, Meta, without_checksum};
use crate::store::{
    Author, Change, ChangeResult, DomainSettings, Note, NoteKey, Outcome, Role, Topic,
};
use crate::sys::clock::UnixSecs;

pub struct Recorder {
    /// `None` if the transaction is not recorded.
    feed: Option<(Author, FeedWriter)>,
    now: UnixSecs,
    /// The first link ID that the transaction may take.
    first_id: LinkId,
    version_bytes: usize,
}

/// What the outcome of a change does not tell, and must be read before it is decided.
enum Before {
    Nothing,
    /// The record that the change may replace.
    Link(Vec<u8>),
    Domain(DomainSettings),
    /// The entry that it makes if it takes effect.
    Entry {
        kind: &'static str,
        action: &'static str,
        fields: &'static str,
        domain: String,
        name: String,
    },
}

impl Recorder {
    pub fn new(overlay: &Overlay, author: Option<Author>, now: UnixSecs) -> Self {
        let author = author.filter(|_| overlay.has_history_room(0));
        let feed = author.map(|author| (author, FeedWriter::new(author)));
        Self { feed, now, first_id: overlay.peek_link_id(), version_bytes: 0 }
    }

    /// Has `decide` decide a change, and records it if it takes effect.
    pub fn record(
        &mut self,
        overlay: &mut Overlay,
        mut change: Change,
        decide: impl FnOnce(&mut Overlay, Change) -> ChangeResult,
    ) -> ChangeResult {
        let author = self.feed.as_ref().and_then(|(author, _)| author.key_id());
        match &mut change {
            Change::Create(create) => create.spec.changed_by = author,
            Change::Replace(link) | Change::ReplaceOwn(link) => link.spec.changed_by = author,
            _ => {}
        }
        let Some((_, feed)) = &mut self.feed else { return decide(overlay, change) };
        let before = Before::of(overlay, &change);
        let outcome = decide(overlay, change)?;
        match (&outcome, before) {
            (Outcome::Created(link), _) => feed.add(link_entry(overlay, link, "create", "")),
            (Outcome::Replaced(link, fields), Before::Link(old)) => {
                let action = match (fields.contains(&"trashed_at"), link.spec.limits.trashed_at) {
                    (false, _) => "edit",
                    (true, Some(_)) => "trash",
                    (true, None) => "restore",
                };
                feed.add(link_entry(overlay, link, action, &fields.join(",")));
                self.keep_version(overlay, link, old);
            }
            (Outcome::Domain { domain, created }, Before::Domain(old)) => {
                let action = if *created { "create" } else { "edit" };
                let fields = &domain.settings.changed_fields(&old).join(",");
                let domain = domain.host.as_str();
                feed.add(FeedEntry { kind: "domain", action, domain, fields, name: "" });
            }
            (_, Before::Entry { kind, action, fields, domain, name }) => {
                feed.add(FeedEntry { kind, action, fields, domain: &domain, name: &name });
            }
            _ => {}
        }
        Ok(outcome)
    }

    fn keep_version(&mut self, overlay: &mut Overlay, new: &Link, old: Vec<u8>) {
        self.version_bytes += old.len();
        let fits = self.version_bytes <= HISTORY_PER_TRANSACTION_BYTES;
        let Some(owner) = CodeRecord::parse(&old).map(CodeRecord::owner) else { return };
        if fits && overlay.has_history_room(old.len()) {
            overlay.put(Meta::Note(Note {
                topic: Topic::History,
                key: NoteKey { id: new.id, number: new.version - 1 },
                at: self.now,
                account: account_of_owner(owner),
                link: Some((new.domain, new.code.clone())),
                body: old,
            }));
        }
    }

    /// Stores the entries under a link ID, as those rise in the order of commits, on all nodes and
    /// across a restore. A transaction that has taken none takes one now.
    pub fn finish(self, overlay: &mut Overlay) {
        let Some((author, feed)) = self.feed else { return };
        let Some(body) = feed.finish().filter(|it| overlay.has_history_room(it.len())) else {
            return;
        };
        if overlay.peek_link_id() == self.first_id {
            overlay.next_link_id();
        }
        let key = author.key_id().and_then(|id| overlay.catalog().key(id));
        let account = match (author, key) {
            (_, Some(key)) if key.role == Role::Admin => key.id.0.into(),
            (_, Some(key)) => account_of_owner(&key.owner),
            (Author::Anonymous, _) => account_of_owner(ANONYMOUS),
            _ => 0,
        };
        // A cluster's database needs a name for the row before the ID is known.
        let key = NoteKey { id: self.first_id, number: fastrand::u64(..) };
        let (topic, at) = (Topic::Feed, self.now);
        overlay.put(Meta::Note(Note { topic, key, at, account, link: None, body }));
    }
}

impl Before {
    fn of(overlay: &Overlay, change: &Change) -> Self {
        let catalog = overlay.catalog();
        let record = |domain: DomainId, code: &Code| {
            let found = overlay.find(domain, code.as_bytes());
            found.map_or(Self::Nothing, |it| Self::Link(without_checksum(it.bytes())))
        };
        let on_domain = |kind, action, fields, id: &DomainId, name: &str| {
            let (domain, name) = (catalog.host_name(*id).into(), name.into());
            Self::Entry { kind, action, fields, domain, name }
        };
        let of_key = |kind, action, id: &KeyId| Self::Entry {
            kind,
            action,
            fields: "",
            domain: String::new(),
            name: id.0.to_string(),
        };
        let settings = |host: &Host| catalog.domain_named(host).map(|it| it.settings.clone());
        match change {
            Change::Create(create) => match (&create.alias, create.overwrite) {
                (Some(alias), Some(_)) => record(create.domain, alias),
                _ => Self::Nothing,
            },
            Change::Replace(link) | Change::ReplaceOwn(link) => record(link.domain, &link.code),
            Change::Delete { domain, code, .. } => {
                on_domain("link", "delete", "", domain, code.as_str())
            }
            Change::AddKey(key) => of_key("key", "create", &key.id),
            Change::RevokeKey(id) => of_key("key", "revoke", id),
            Change::SignOn(person) => of_key("session", "create", &person.id),
            Change::EndSessions { person, .. } => of_key("session", "revoke", person),
            Change::PutDomain { host, .. } => Self::Domain(settings(host).unwrap_or_default()),
            Change::DeleteDomain { id, .. } => on_domain("domain", "delete", "", id, ""),
            Change::PutPatterns { domain, .. } => {
                on_domain("domain", "edit", "patterns", domain, "")
            }
            Change::PutFile { domain, path, .. } => {
                on_domain("domain", "edit", "files", domain, path)
            }
            Change::Spend { .. }
            | Change::Skip(_)
            | Change::PutReport(_)
            | Change::NameDefault(_) => Self::Nothing,
        }
    }
}

fn link_entry<'a>(
    overlay: &'a Overlay,
    link: &'a Link,
    action: &'a str,
    fields: &'a str,
) -> FeedEntry<'a> {
    let domain = overlay.catalog().host_name(link.domain);
    FeedEntry { kind: "link", action, domain, fields, name: link.code.as_str() }
}
