//! The rules: whether a change's preconditions hold, and which records it makes.

mod catalog;
mod links;

pub use self::catalog::name_default_domain;
use super::record::Meta;
use super::stage::Stage;
use super::{Change, Committed, Outcome, Receipt, Refusal, Transaction, Unavailable};
use crate::limits::RECEIPTS_MAX;
use crate::sys::clock::UnixSecs;

pub fn decide(stage: &mut Stage<'_>, transaction: Transaction) -> Result<Committed, Unavailable> {
    let Transaction { changes, now, dry_run, idempotency } = transaction;
    if dry_run {
        return Ok(Committed::Decided(decide_all(&mut stage.rehearsal(), changes, now)));
    }
    if let Some(request) = idempotency {
        if let Some(receipt) = stage.receipt(request.key, now) {
            return Ok(Committed::Replayed(receipt));
        }
        if stage.receipt_count() >= RECEIPTS_MAX {
            return Err(Unavailable::TooManyReceipts);
        }
    }
    let outcomes = decide_all(stage, changes, now);
    // A request that changed nothing may be corrected and sent again under the same key.
    let took_effect =
        outcomes.iter().any(|it| !matches!(it, Outcome::Refused(_) | Outcome::Skipped(_)));
    if let Some(request) = idempotency.filter(|_| took_effect) {
        let rows = outcomes.iter().map(Outcome::receipt_row).collect();
        stage.put(Meta::Receipt(Receipt { request, at: now, rows }));
    }
    Ok(Committed::Decided(outcomes))
}

fn decide_all(stage: &mut Stage<'_>, changes: Vec<Change>, now: UnixSecs) -> Vec<Outcome> {
    changes
        .into_iter()
        .map(|change| decide_one(stage, change, now).unwrap_or_else(Outcome::Refused))
        .collect()
}

fn decide_one(stage: &mut Stage<'_>, change: Change, now: UnixSecs) -> Result<Outcome, Refusal> {
    match change {
        Change::Create(create) => links::create(stage, *create, now),
        Change::Replace(link) => links::replace(stage, *link),
        Change::Delete { domain, code, id, version } => {
            links::delete(stage, domain, &code, id, version)
        }
        Change::Spend { domain, code, id } => links::spend(stage, domain, &code, id, now),
        Change::Skip(row) => Ok(Outcome::Skipped(row)),
        Change::AddKey(key) => catalog::add_key(stage, key),
        Change::RevokeKey(id) => catalog::revoke_key(stage, id, now),
        Change::PutDomain { host, settings, version } => {
            catalog::put_domain(stage, host, settings, version)
        }
        Change::DeleteDomain(id) => catalog::delete_domain(stage, id),
        Change::NameDefault(host) => {
            name_default_domain(stage.catalog(), &host).into_iter().for_each(|it| stage.put(it));
            Ok(Outcome::Done)
        }
    }
}
