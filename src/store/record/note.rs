//! The records of notes and of bans.

use super::{FRAME_BYTES, Kind, Meta};
use crate::link::{Code, LinkId};
use crate::store::{Ban, Note, NoteKey, Topic};
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};

pub(super) const BODY: u8 = 13;

pub(super) fn kind_of(topic: Topic) -> Kind {
    match topic {
        Topic::History => Kind::History,
        Topic::Feed => Kind::Feed,
        Topic::Reports => Kind::Report,
    }
}

/// Returns the link ID in a note's record, or `None` for any other record.
pub fn note_id(record: &[u8]) -> Option<LinkId> {
    Topic::ALL.into_iter().find(|topic| Some(kind_of(*topic)) == Kind::of(record))?;
    FieldReader::new(&record[FRAME_BYTES..]).number(2)
}

/// By itself, this is the record that drops a note.
pub(super) fn encode_note_key(key: NoteKey, f: &mut FieldWriter<'_>) {
    f.number(2, key.id);
    f.number(4, key.number);
}

pub(super) fn encode_note(note: &Note, f: &mut FieldWriter<'_>) {
    encode_note_key(note.key, f);
    f.number(6, note.at);
    f.number(8, note.account);
    if let Some((domain, code)) = &note.link {
        f.number(10, u64::from(*domain));
        f.bytes(11, code.as_bytes());
    }
    f.bytes(BODY, &note.body);
}

pub(super) fn decode_note(topic: Topic, f: &FieldReader<'_>) -> Option<Meta> {
    let key = NoteKey { id: f.number(2)?, number: f.number(4)? };
    let Some(at) = f.number(6) else { return Some(Meta::DropNote(topic, key)) };
    let link = f.narrow(10).zip(f.get(11).map(FieldValue::bytes).map(Code::from_stored));
    let (account, body) = (f.number(8)?, f.get(BODY)?.bytes().into());
    Some(Meta::Note(Note { topic, key, at, account, link, body }))
}

pub(super) fn encode_ban(ban: &Ban, f: &mut FieldWriter<'_>) {
    f.number(2, ban.link);
    ban.targets.iter().for_each(|target| f.number(4, *target));
}

pub(super) fn decode_ban(f: &FieldReader<'_>) -> Option<Ban> {
    Some(Ban { link: f.number(2)?, targets: f.all(4).map(FieldValue::number).collect() })
}
