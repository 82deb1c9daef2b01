//! Creates one link.

use super::draft::check_domain;
use super::idempotency::{HashedRetry, Retry};
use super::lookup::domain_named;
use super::{Action, Caller, Error, Lane, Shortener, Subject};
use crate::access::{Allow, Buckets};
use crate::link::Link;
use crate::link::fields::{IfExists, LinkInput};
use crate::store::{Committed, Create, Idempotency, Outcome, Receipt, ReceiptRow, Transaction};

#[derive(Clone, Copy, Default)]
pub struct CreateOptions<'a> {
    pub retry: Option<Retry<'a>>,
    /// Applies if the input does not say. Unlike the input's, it is open to any caller.
    pub if_exists: IfExists,
}

pub struct Created {
    pub link: Link,
    /// False if `if_exists` chose an existing link.
    pub is_new: bool,
    /// The request was a retry, and this is its first result again.
    pub replayed: bool,
}

impl Shortener {
    pub async fn create(
        &self,
        caller: &Caller,
        input: LinkInput,
        CreateOptions { retry, if_exists }: CreateOptions<'_>,
    ) -> Result<Created, Error> {
        caller.require(Allow::WritersOrAnonymous)?;
        let retry = retry.map(|retry| self.hash_retry(caller, retry)).transpose()?;
        let retry = retry.map(|retry| (retry, input.clone()));
        let idempotency = retry.as_ref().map(|(retry, _)| retry.hashes);
        // A retry must neither use up the rate nor be validated anew.
        let committed = match idempotency.and_then(|it| self.store.receipt(it.key, caller.now())) {
            Some(receipt) => Committed::Replayed(receipt),
            None => self.store_new(caller, input, if_exists, idempotency).await?,
        };
        let (link, is_new) = match (committed, retry) {
            (Committed::Replayed(receipt), Some((retry, input))) => {
                self.enter_for_lookup(caller).await?;
                return self.replay_create(caller, retry, receipt, input);
            }
            (Committed::Decided(mut outcomes), _) => match outcomes.pop() {
                Some(Outcome::Created(link)) => (*link, true),
                Some(Outcome::Reused(link)) => (*link, false),
                Some(Outcome::Refused(refusal)) => return Err(refusal.into()),
                _ => unreachable!("a create without overwrite is made, reused or refused"),
            },
            (Committed::Replayed(_), None) => unreachable!("only a retry is replayed"),
        };
        if is_new {
            self.emit(caller, Action::Create, Subject::Link(&link));
        }
        Ok(Created { link, is_new, replayed: false })
    }

    /// Validates the input, and commits it.
    async fn store_new(
        &self,
        caller: &Caller,
        input: LinkInput,
        if_exists: IfExists,
        idempotency: Option<Idempotency>,
    ) -> Result<Committed, Error> {
        let view = self.store.view();
        let domain = domain_named(view.catalog(), input.domain.as_deref())?;
        check_domain(&caller.principal, view.catalog(), domain)?;
        drop(view);
        let if_exists = input.if_exists.unwrap_or(if_exists);
        let draft = self.draft(&caller.principal, domain, input, caller.now())?;
        self.quota(caller, Buckets::take)?;
        if draft.password.is_some() {
            self.enter(Lane::Password, caller).await?;
        }
        let create = Create { if_exists, ..draft.hashed()? };
        let transaction =
            |create: Create| Transaction { idempotency, ..caller.transaction(vec![create.into()]) };
        if !self.points_here(&create.spec) {
            return self.commit(caller, transaction(create)).await;
        }
        let inward = self.enter_loop_lane(caller, &create.spec).await?;
        let _loop_lock =
            self.refuse_link_loop(&inward, (domain, create.alias.as_ref()), &create.spec)?;
        self.commit_blocking(caller, transaction(create))
    }

    fn replay_create(
        &self,
        caller: &Caller,
        retry: HashedRetry<'_>,
        receipt: Receipt,
        input: LinkInput,
    ) -> Result<Created, Error> {
        let Receipt { at, mut rows, .. } = retry.verify(receipt)?;
        let Some(ReceiptRow::Link { created, id, domain, code }) = rows.pop() else {
            return Err(retry.retry.conflict());
        };
        let link = self.recall(caller, (id, domain, code), at, Ok(input))?;
        Ok(Created { link, is_new: created, replayed: true })
    }
}
