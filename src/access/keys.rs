//! API keys. A key reads `shk_ID_SECRET`, and only its SHA-256 is stored: the secret has 192
//! random bits, so a slow hash would add nothing.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::link::{DomainId, KeyId};
use crate::store::{
    Catalog, Change, Committed, Key, Outcome, Role, Store, Submitter, Transaction, Unavailable,
};
use crate::sys::clock::UnixSecs;

const PREFIX: &str = "shk_";

/// What a new key may do.
pub struct Grant {
    pub owner: String,
    pub role: Role,
    pub rate: Option<u32>,
    pub domains: Option<Vec<DomainId>>,
}

/// Stores a new key, and returns it with the text that its holder sends. `by` names who asks for it.
pub fn issue_key(
    store: &Store,
    by: impl Fn() -> Submitter,
    grant: &Grant,
    now: UnixSecs,
) -> Result<(Key, String), Unavailable> {
    let mut id = store.view().catalog().keys().next_back().map_or(0, |last| last.id.0);
    loop {
        id += 1;
        let token = format!("{PREFIX}{id}_{}", hex::encode(crate::sys::random::bytes::<24>()));
        let key = Key {
            id: KeyId(id),
            hash: Sha256::digest(&token).into(),
            owner: grant.owner.clone(),
            role: grant.role,
            rate: grant.rate,
            domains: grant.domains.clone(),
            created_at: now,
            revoked_at: None,
            unknown_fields: Vec::new(),
        };
        let add = Transaction::new(vec![Change::AddKey(key.clone())], now);
        // A refusal means that a concurrent call took this ID.
        if matches!(store.commit_for(by(), add)?, Committed::Decided(it) if it == [Outcome::Done]) {
            return Ok((key, token));
        }
    }
}

/// Returns the key for `token`, unless it is revoked. The token's ID is no secret, and the rest is
/// compared in constant time.
pub fn authenticate<'a>(catalog: &'a Catalog, token: &str) -> Option<&'a Key> {
    let (id, _) = token.strip_prefix(PREFIX)?.split_once('_')?;
    let key = catalog.key(KeyId(id.parse().ok()?))?;
    let matches = bool::from(Sha256::digest(token).as_slice().ct_eq(&key.hash));
    (matches && key.revoked_at.is_none()).then_some(key)
}
