//! The two steps of single sign-on, which end in a session.

use url::Url;

use super::optimistic::{ATTEMPTS_MAX, too_contended};
use super::shortener::only_outcome;
use super::{Action, Caller, Error, Lane, Shortener, SignOnSettings, Subject};
use crate::access::oidc::{Flow, Identity, SignOnError, grant_for};
use crate::access::{Principal, new_session_token};
use crate::limits::SIGN_ON_STEPS_PER_MINUTE;
use crate::link::KeyId;
use crate::store::{Author, Change, Key, Outcome, Person, Session, Transaction};

impl Shortener {
    /// Returns where at the provider the browser is to go.
    pub async fn begin_sign_on(&self, caller: &Caller, flow: &Flow<'_>) -> Result<Url, Error> {
        let settings = self.sign_on_step(caller)?;
        self.enter(Lane::SignOn, caller).await?;
        settings.provider.begin(flow).map_err(failed)
    }

    /// Returns the new session's cookie. `answer` is the provider's code, or else its refusal.
    pub async fn finish_sign_on(
        &self,
        caller: &Caller,
        flow: &Flow<'_>,
        state: &str,
        answer: Result<&str, &str>,
    ) -> Result<String, Error> {
        let SignOnSettings { provider, roles, session_life, policy } = self.sign_on_step(caller)?;
        flow.check_state(state).map_err(failed)?;
        let code = answer
            .map_err(|it| Error::forbidden(format_args!("the sign-on provider says: {it}")))?;
        self.catch_up(caller.address, caller.held_bytes).await;
        self.enter(Lane::SignOn, caller).await?;
        let identity = provider.finish(flow, code).map_err(failed)?;
        let subject = format!("{} {}", provider.issuer(), identity.sub);
        let (known, next_id) = self.find_person(&subject);
        let Some((role, owner)) = grant_for(roles, &identity) else {
            return Err(self.turn_away(caller, identity, known).await);
        };
        let (now, first_id) = (caller.now(), known.map_or(next_id, |person| person.id));
        // An ID is refused if a concurrent call has taken it for another key or person.
        for id in (first_id.0..).take(ATTEMPTS_MAX).map(KeyId) {
            let (token, hash) = new_session_token(id, policy);
            let sessions =
                vec![Session { hash, created_at: now, expires_at: now + session_life.as_secs() }];
            let person = Key {
                name: Some(identity.name.clone()),
                person: Some(Person { subject: subject.clone(), sessions }),
                ..Key::new(id, owner.clone(), role, now)
            };
            let store = caller.transaction(vec![Change::SignOn(person.clone())]);
            let committed = self
                .commit_blocking(caller, Transaction { author: Some(Author::Key(id)), ..store })?;
            if only_outcome(committed) == Outcome::Done {
                let signed_on =
                    Caller { principal: Principal::Session(person, hash), ..caller.clone() };
                self.emit(&signed_on, Action::Create, Subject::Session(id));
                return Ok(token);
            }
        }
        Err(too_contended())
    }

    fn sign_on_step(&self, caller: &Caller) -> Result<&SignOnSettings, Error> {
        let off =
            || Error::not_found("this server has no single sign-on: it runs without --oidc-issuer");
        let settings = self.settings.sign_on.as_ref().ok_or_else(off)?;
        self.page_quota(caller, "sign-ons", SIGN_ON_STEPS_PER_MINUTE).map(|()| settings)
    }

    /// Returns the person if they have signed on before, and the first free ID as of the same moment.
    fn find_person(&self, subject: &str) -> (Option<Key>, KeyId) {
        let view = self.store.view();
        let is_theirs = |key: &&Key| key.person.as_ref().is_some_and(|it| it.subject == subject);
        (view.catalog().keys().find(is_theirs).cloned(), view.catalog().next_key_id())
    }

    /// Someone who has lost their groups also loses the sessions that they still have.
    async fn turn_away(&self, caller: &Caller, identity: Identity, known: Option<Key>) -> Error {
        let Identity { name, groups, .. } = identity;
        tracing::warn!(name, ?groups, "a sign-on was refused, as no --oidc-role matches");
        if let Some(person) = known.filter(|it| it.sessions(caller.now()).next().is_some()) {
            let (id, principal) = (person.id, Principal::Key(person));
            let _ = self.end_sessions(&Caller { principal, ..caller.clone() }, id, None).await;
        }
        Error::forbidden(format_args!("{name} is in no group that has a role here"))
    }
}

fn failed(error: SignOnError) -> Error {
    match error {
        SignOnError::WrongState | SignOnError::Code(_) => Error::invalid(error),
        SignOnError::Token(_) => {
            tracing::warn!(%error, "a sign-on failed");
            Error::forbidden(error)
        }
        // The cause may name addresses inside the network, and anyone can ask.
        SignOnError::Provider(_) => {
            tracing::warn!(%error, "a sign-on failed");
            Error::unavailable(
                "the sign-on provider cannot be used just now. The server's log has the cause, and keys still work",
            )
        }
    }
}
