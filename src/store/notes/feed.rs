//! The entries of the feed of changes, as the body of a note. They name fields, and hold no value.

use crate::link::KeyId;
use crate::sys::tagged::{FieldReader, FieldWriter};

const KEY: u8 = 2;
const ANONYMOUS: u8 = 4;
/// Each holds for the entries that follow, until it comes again.
const SHARED: [u8; 4] = [5, 7, 9, 11];
/// It ends an entry.
const NAME: u8 = 13;

/// Who asks for a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The server, as it deletes links whose time is up.
    Server,
    Anonymous,
    Key(KeyId),
}

impl Author {
    pub fn key_id(self) -> Option<KeyId> {
        if let Self::Key(id) = self { Some(id) } else { None }
    }
}

/// One change. Its parts are stored as text, so a later version may use further words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FeedEntry<'a> {
    /// `link`, `key`, `session` or `domain`.
    pub kind: &'a str,
    pub action: &'a str,
    /// The name that a link's domain, or the domain itself, had then.
    pub domain: &'a str,
    /// The names of the fields that changed, with commas between them.
    pub fields: &'a str,
    /// A link's code, a key's ID, or the path of a domain's file.
    pub name: &'a str,
}

pub struct FeedWriter {
    body: Vec<u8>,
    shared: [String; 4],
    is_empty: bool,
}

impl FeedWriter {
    pub fn new(author: Author) -> Self {
        let mut body = Vec::new();
        let mut f = FieldWriter(&mut body);
        f.number(KEY, author.key_id().map(|id| id.0.into()));
        f.number_unless(ANONYMOUS, (author == Author::Anonymous).into(), 0);
        Self { body, shared: Default::default(), is_empty: true }
    }

    pub fn add(&mut self, FeedEntry { kind, action, domain, fields, name }: FeedEntry<'_>) {
        let mut f = FieldWriter(&mut self.body);
        let texts = SHARED.into_iter().zip([kind, action, domain, fields]);
        for ((tag, text), last) in texts.zip(&mut self.shared).filter(|((_, a), b)| a != b) {
            f.bytes(tag, text);
            text.clone_into(last);
        }
        f.bytes(NAME, name);
        self.is_empty = false;
    }

    /// Returns the body, if it has any entry.
    pub fn finish(self) -> Option<Vec<u8>> {
        (!self.is_empty).then_some(self.body)
    }
}

/// Reads what a [`FeedWriter`] wrote.
pub fn read(body: &[u8]) -> (Author, impl Iterator<Item = FeedEntry<'_>>) {
    let fields = FieldReader::new(body);
    let author = match fields.clone().next() {
        Some((KEY, id)) => Author::Key(KeyId(id.number() as u32)),
        Some((ANONYMOUS, _)) => Author::Anonymous,
        _ => Author::Server,
    };
    let mut shared = [""; 4];
    let entries = fields.filter_map(move |(tag, value)| {
        if let Some(place) = SHARED.iter().position(|it| *it == tag) {
            shared[place] = value.text();
        }
        let [kind, action, domain, fields] = shared;
        (tag == NAME).then(|| FeedEntry { kind, action, domain, fields, name: value.text() })
    });
    (author, entries)
}
