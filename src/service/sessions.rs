//! Lists and ends the sessions of people who have signed on.

use super::shortener::only_outcome;
use super::{Action, Caller, Error, Shortener, Subject};
use crate::access::{Allow, Principal, role_name};
use crate::link::KeyId;
use crate::link::fields::JsonTime;
use crate::store::{Change, Key, Outcome, Session};
use crate::wire::{SessionList, SessionView};

impl Shortener {
    pub fn sessions(&self, caller: &Caller) -> Result<SessionList, Error> {
        caller.require(Allow::Auditors)?;
        let view = self.store.view();
        let of_person = |key| Key::sessions(key, caller.now()).map(move |it| session_view(key, it));
        Ok(SessionList { sessions: view.catalog().keys().flat_map(of_person).collect() })
    }

    pub async fn revoke_session(&self, caller: &Caller, id: &str) -> Result<(), Error> {
        caller.require(Allow::Admin)?;
        let find = || {
            let (view, person) = (self.store.view(), KeyId(id.split_once('-')?.0.parse().ok()?));
            let mut hashes = view.catalog().key(person)?.sessions(caller.now()).map(|it| it.hash);
            hashes.find(|hash| session_id(person, hash) == id).map(|hash| (person, hash))
        };
        let (person, hash) = find().ok_or_else(no_session)?;
        self.end_sessions(caller, person, Some(hash)).await
    }

    /// Ends the caller's own session.
    pub async fn sign_out(&self, caller: &Caller) -> Result<(), Error> {
        let Principal::Session(person, hash) = &caller.principal else { return Err(no_session()) };
        self.end_sessions(caller, person.id, Some(*hash)).await
    }

    /// Ends the session that has this hash, or with `None` all of the person's.
    pub(super) async fn end_sessions(
        &self,
        caller: &Caller,
        person: KeyId,
        hash: Option<[u8; 32]>,
    ) -> Result<(), Error> {
        let end = caller.transaction(vec![Change::EndSessions { person, hash }]);
        if only_outcome(self.commit(caller, end).await?) != Outcome::Done {
            return Err(no_session());
        }
        self.emit(caller, Action::Revoke, Subject::Session(person));
        Ok(())
    }
}

pub(super) fn session_id(person: KeyId, hash: &[u8; 32]) -> String {
    format!("{}-{}", person.0, hex::encode(&hash[..6]))
}

fn session_view(person: &Key, session: &Session) -> SessionView {
    SessionView {
        id: session_id(person.id, &session.hash),
        key_id: person.id,
        name: person.shown_name().into(),
        owner: person.owner.clone(),
        role: role_name(person.role).into(),
        created_at: JsonTime(session.created_at),
        expires_at: JsonTime(session.expires_at),
    }
}

fn no_session() -> Error {
    Error::not_found("there is no such session")
}
