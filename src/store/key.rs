//! API keys, and the people who sign in. A person is a key without a secret, which has sessions.

use crate::link::{DomainId, KeyId};
use crate::sys::clock::UnixSecs;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Admin,
    Writer,
    Reader,
    Auditor,
    Metrics,
    Editor,
}

impl Role {
    /// In the order of their numbers on disk.
    pub const ALL: [Self; 6] =
        [Self::Admin, Self::Writer, Self::Reader, Self::Auditor, Self::Metrics, Self::Editor];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    pub id: KeyId,
    /// SHA-256 of the secret. A person's is all zeros.
    pub hash: [u8; 32],
    pub owner: String,
    pub role: Role,
    /// How many links it may create in a minute.
    pub rate: Option<u32>,
    /// The domains on which it may create links; `None` means all.
    pub domains: Option<Vec<DomainId>>,
    pub created_at: UnixSecs,
    pub revoked_at: Option<UnixSecs>,
    /// The first second in which it no longer works.
    pub expires_at: Option<UnixSecs>,
    pub name: Option<String>,
    pub person: Option<Person>,
    /// Encoded fields from a newer version, which every rewrite carries over.
    pub unknown_fields: Vec<u8>,
}

impl Key {
    /// Returns a key without limits, which no secret opens.
    pub fn new(id: KeyId, owner: String, role: Role, now: UnixSecs) -> Self {
        Self {
            id,
            hash: [0; 32],
            owner,
            role,
            rate: None,
            domains: None,
            created_at: now,
            revoked_at: None,
            expires_at: None,
            name: None,
            person: None,
            unknown_fields: Vec::new(),
        }
    }

    pub fn works(&self, now: UnixSecs) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|end| now < end)
    }

    /// Returns what its changes are signed with.
    pub fn shown_name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.owner)
    }

    /// Returns the sessions that have not ended, oldest first.
    pub fn sessions(&self, now: UnixSecs) -> impl Iterator<Item = &Session> {
        let all = self.person.iter().flat_map(|person| &person.sessions);
        all.filter(move |session| self.works(now) && now < session.expires_at)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Person {
    /// The provider's issuer, a space, and its `sub` for this person.
    pub subject: String,
    pub sessions: Vec<Session>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    /// SHA-256 of its cookie.
    pub hash: [u8; 32],
    pub created_at: UnixSecs,
    pub expires_at: UnixSecs,
}
