//! Safe retries: a request is named to the store, and its retry is answered from the receipt.

use aws_lc_rs::hmac;

use super::{Caller, Error, Shortener};
use crate::limits::IDEMPOTENCY_KEY_MAX_BYTES;
use crate::link::fields::LinkInput;
use crate::link::{Code, DomainId, Link, LinkId};
use crate::store::{Account, ErrorKind, Idempotency, Receipt};
use crate::sys::clock::UnixSecs;

/// What lets the service recognise a retry of a request.
#[derive(Clone, Copy)]
pub struct Retry<'a> {
    /// The name that the caller gave to the request.
    pub key: &'a [u8],
    /// What to call the key in an error.
    pub key_name: &'static str,
    /// The operation and its input, as sent. A retry must repeat both.
    pub operation: &'a str,
    pub input: &'a [u8],
}

impl Retry<'_> {
    pub(super) fn conflict(self) -> Error {
        Error::new(ErrorKind::Conflict, "was already used with another body").at(self.key_name)
    }
}

/// A [`Retry`] with its hashes.
#[derive(Clone, Copy)]
pub(super) struct HashedRetry<'a> {
    pub retry: Retry<'a>,
    pub hashes: Idempotency,
}

impl HashedRetry<'_> {
    /// Fails unless the receipt is for this very request.
    pub fn verify(self, receipt: Receipt) -> Result<Receipt, Error> {
        // The account may differ, as older receipts name none.
        if receipt.request.fingerprint == self.hashes.fingerprint {
            Ok(receipt)
        } else {
            Err(self.retry.conflict())
        }
    }
}

impl Shortener {
    pub(super) fn hash_retry<'a>(
        &self,
        caller: &Caller,
        retry: Retry<'a>,
    ) -> Result<HashedRetry<'a>, Error> {
        if !(1..=IDEMPOTENCY_KEY_MAX_BYTES).contains(&retry.key.len()) {
            let cause = format!("must have 1 to {IDEMPOTENCY_KEY_MAX_BYTES} bytes");
            return Err(Error::field(retry.key_name, cause));
        }
        // Each caller has names of its own, so that no one can fetch another's answer.
        let key_id = caller.principal.key_id();
        let scope = key_id.map_or_else(|| caller.address.to_string(), |id| id.0.to_string());
        // Keyed, because the input may hold a password.
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &self.store.hash_secret());
        let key = digest(&secret, &scope, retry.key);
        let fingerprint = digest(&secret, retry.operation, retry.input);
        let owner = if key_id.is_some() { caller.principal.owner() } else { &scope };
        let hash = u128::from_le_bytes(digest(&secret, "account", owner.as_bytes())) as u64;
        let account = Account::new(hash, key_id.is_none());
        Ok(HashedRetry { retry, hashes: Idempotency { key, fingerprint, account } })
    }

    /// Returns the link that a receipt names, as it is now. If it has been deleted, returns it as
    /// `input` asked for it at the time `at`.
    pub(super) fn recall(
        &self,
        caller: &Caller,
        (id, domain, code): (LinkId, DomainId, Code),
        at: UnixSecs,
        input: Result<LinkInput, Error>,
    ) -> Result<Link, Error> {
        if let Some(link) = self.find_by_id(id)?.filter(|it| caller.principal.sees(&it.spec.owner))
        {
            return Ok(link);
        }
        let spec = self.draft(&caller.principal, domain, input?, at)?.unhashed().spec;
        Ok(Link { id, version: 1, domain, code, spec })
    }
}

fn digest(secret: &hmac::Key, scope: &str, bytes: &[u8]) -> [u8; 16] {
    let mut context = hmac::Context::with_key(secret);
    [scope.as_bytes(), b"\n", bytes].into_iter().for_each(|part| context.update(part));
    let tag = context.sign();
    std::array::from_fn(|index| tag.as_ref()[index])
}
