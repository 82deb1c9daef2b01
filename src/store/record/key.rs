//! A key's record.

use crate::link::{DomainId, KeyId};
use crate::store::{Key, Person, Role, Session};
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};

pub(super) const ROLE: u8 = 6;
pub(super) const EXPIRES_AT: u8 = 18;
const NAME: u8 = 129;
const SUBJECT: u8 = 131;
const SESSION: u8 = 133;

pub(super) fn encode_key(key: &Key, f: &mut FieldWriter<'_>) {
    f.number(2, u64::from(key.id.0));
    f.bytes(3, key.hash);
    f.bytes(5, &key.owner);
    f.number(ROLE, key.role as u64);
    f.number(8, key.rate.map(u64::from));
    f.number(10, key.domains.as_ref().map(|_| 1));
    key.domains.iter().flatten().for_each(|id| f.number(12, u64::from(*id)));
    f.number(14, key.created_at);
    f.number(16, key.revoked_at);
    f.number(EXPIRES_AT, key.expires_at);
    f.each(NAME, &key.name);
    if let Some(Person { subject, sessions }) = &key.person {
        f.bytes(SUBJECT, subject);
        for session in sessions {
            f.nested(SESSION, |f| {
                f.bytes(1, session.hash);
                f.number(2, session.created_at);
                f.number(4, session.expires_at);
            });
        }
    }
    f.0.extend_from_slice(&key.unknown_fields);
}

pub(super) fn decode_key(f: &FieldReader<'_>) -> Option<Key> {
    let sessions = || f.all(SESSION).filter_map(decode_session).collect();
    Some(Key {
        id: KeyId(f.narrow(2)?),
        hash: f.array(3)?,
        owner: f.text(5)?.into(),
        role: *Role::ALL.get(f.narrow::<usize>(ROLE)?)?,
        rate: f.narrow(8),
        domains: f.get(10).map(|_| f.all(12).map(|id| id.number() as DomainId).collect()),
        created_at: f.number(14)?,
        revoked_at: f.number(16),
        expires_at: f.number(EXPIRES_AT),
        name: f.text(NAME).map(String::from),
        person: f.text(SUBJECT).map(|it| Person { subject: it.into(), sessions: sessions() }),
        unknown_fields: f.unknown(&[NAME, SUBJECT, SESSION]),
    })
}

fn decode_session(field: FieldValue<'_>) -> Option<Session> {
    let f = field.nested();
    Some(Session { hash: f.array(1)?, created_at: f.number(2)?, expires_at: f.number(4)? })
}
