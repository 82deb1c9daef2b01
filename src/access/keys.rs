//! The secrets of API keys and of sessions. A key reads `shk_ID_SECRET`, and a session's cookie
//! `shs_ID_SECRET`. Only the SHA-256 is stored: a secret has 192 random bits, so a slow hash would add
//! nothing.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Principal;
use crate::link::KeyId;
use crate::store::{
    Author, Catalog, Change, Committed, Key, Outcome, Store, Submitter, Transaction, Unavailable,
};
use crate::sys::clock::UnixSecs;

const KEY_PREFIX: &str = "shk_";
const SESSION_PREFIX: &str = "shs_";

/// Stores a key like `model`, with a new ID and secret. Returns it with the text that its holder sends.
/// `by` and `author` say who asks for it.
pub fn issue_key(
    store: &Store,
    (by, author): (impl Fn() -> Submitter, Option<Author>),
    model: Key,
) -> Result<(Key, String), Unavailable> {
    let mut id = store.view().catalog().next_key_id();
    loop {
        let token = new_token(KEY_PREFIX, id);
        let key = Key { id, hash: hash_of(&token, ""), ..model.clone() };
        let add = Transaction::new(vec![Change::AddKey(key.clone())], key.created_at);
        let committed = store.commit_for(by(), Transaction { author, ..add })?;
        if matches!(committed, Committed::Decided(it) if it == [Outcome::Done]) {
            return Ok((key, token));
        }
        // A concurrent call took this ID.
        id.0 += 1;
    }
}

/// Returns a new cookie for a session of this person, and its hash. That covers `policy`, the settings
/// that gave the person a role, so the session does not outlast them.
pub fn new_session_token(person: KeyId, policy: &str) -> (String, [u8; 32]) {
    let token = new_token(SESSION_PREFIX, person);
    let hash = hash_of(&token, policy);
    (token, hash)
}

/// Returns the key for `token`, unless it is revoked or has expired.
pub fn authenticate<'a>(catalog: &'a Catalog, token: &str, now: UnixSecs) -> Option<&'a Key> {
    let (key, hash) = (key_named_by(catalog, KEY_PREFIX, token)?, hash_of(token, ""));
    (bool::from(hash.ct_eq(&key.hash)) && key.works(now)).then_some(key)
}

/// For a token that was refused: whether it would still work but for its `expires_at`.
pub fn has_expired(catalog: &Catalog, token: &str) -> bool {
    authenticate(catalog, token, 0).is_some()
}

/// Returns the person whose session has this cookie, unless it has ended.
pub fn authenticate_session(
    catalog: &Catalog,
    token: &str,
    policy: &str,
    now: UnixSecs,
) -> Option<Principal> {
    let (person, hash) = (key_named_by(catalog, SESSION_PREFIX, token)?, hash_of(token, policy));
    let is_open = person.sessions(now).any(|session| hash.ct_eq(&session.hash).into());
    is_open.then(|| Principal::Session(person.clone(), hash))
}

fn new_token(prefix: &str, id: KeyId) -> String {
    format!("{prefix}{}_{}", id.0, hex::encode(crate::sys::random::bytes::<24>()))
}

/// Compare it in constant time. A policy is hashed first, so that no token can spell out another.
fn hash_of(token: &str, policy: &str) -> [u8; 32] {
    let policy = (!policy.is_empty()).then(|| Sha256::digest(policy));
    policy
        .into_iter()
        .fold(Sha256::new(), Sha256::chain_update)
        .chain_update(token)
        .finalize()
        .into()
}

/// The token's ID is no secret.
fn key_named_by<'a>(catalog: &'a Catalog, prefix: &str, token: &str) -> Option<&'a Key> {
    let (id, _) = token.strip_prefix(prefix)?.split_once('_')?;
    catalog.key(KeyId(id.parse().ok()?))
}
