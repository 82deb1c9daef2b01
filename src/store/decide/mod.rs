//! Decides whether a change's preconditions hold, and which records it makes. Does no I/O.

mod addresses;
mod catalog;
mod generate;
mod history;
mod holders;
mod links;
mod site;
mod spend;

pub use self::catalog::name_default_domain;
use self::history::Recorder;
use super::overlay::Overlay;
use super::record::Meta;
use super::{Author, Change, ChangeResult, Committed, Outcome, Receipt, Transaction, Unavailable};
use crate::sys::clock::UnixSecs;

pub fn decide(overlay: &mut Overlay, transaction: Transaction) -> Result<Committed, Unavailable> {
    let Transaction { changes, now, dry_run, idempotency, author } = transaction;
    if dry_run {
        return Ok(Committed::Decided(decide_all(&mut overlay.for_dry_run(), changes, now, None)));
    }
    if let Some(request) = idempotency {
        if let Some(receipt) = overlay.receipt(request.key, now) {
            return Ok(Committed::Replayed(receipt));
        }
        if !overlay.has_room_for_receipt(request.account) {
            return Err(Unavailable::TooManyReceipts);
        }
    }
    let outcomes = decide_all(overlay, changes, now, author);
    // A request that changed nothing may be corrected and sent again under the same key.
    let took_effect =
        outcomes.iter().any(|it| !matches!(it, Outcome::Refused(_) | Outcome::Skipped(_)));
    if let Some(request) = idempotency.filter(|_| took_effect) {
        let rows = outcomes.iter().map(Outcome::receipt_row);
        overlay.put(Meta::Receipt(Receipt::new(request, now, rows)));
    }
    Ok(Committed::Decided(outcomes))
}

fn decide_all(
    overlay: &mut Overlay,
    changes: Vec<Change>,
    now: UnixSecs,
    author: Option<Author>,
) -> Vec<Outcome> {
    overlay.begin_transaction();
    let mut recorder = Recorder::new(overlay, author, now);
    let decide =
        |change| recorder.record(overlay, change, |it, change| decide_one(it, change, now));
    let outcomes = changes.into_iter().map(decide).map(|it| it.unwrap_or_else(Outcome::Refused));
    let outcomes = outcomes.collect();
    recorder.finish(overlay);
    outcomes
}

pub fn decide_one(overlay: &mut Overlay, change: Change, now: UnixSecs) -> ChangeResult {
    overlay.begin_change();
    match change {
        Change::Create(create) => links::create(overlay, *create, now),
        Change::Replace(link) => links::replace(overlay, *link, true),
        Change::ReplaceOwn(link) => links::replace(overlay, *link, false),
        Change::Delete { domain, code, id, version } => {
            links::delete(overlay, domain, &code, id, version)
        }
        Change::Spend { domain, code, id } => spend::spend(overlay, domain, &code, id, now),
        Change::Skip(row) => Ok(Outcome::Skipped(row)),
        Change::AddKey(key) => catalog::add_key(overlay, key),
        Change::RevokeKey(id) => catalog::revoke_key(overlay, id, now),
        Change::SignOn(person) => catalog::sign_on(overlay, person, now),
        Change::EndSessions { person, hash } => catalog::end_sessions(overlay, person, hash, now),
        Change::PutReport(report) => links::put_report(overlay, *report),
        Change::PutDomain { host, settings, version } => {
            catalog::put_domain(overlay, host, settings, version)
        }
        Change::DeleteDomain { id, version } => catalog::delete_domain(overlay, id, version),
        Change::PutPatterns { domain, patterns, version } => {
            site::put_patterns(overlay, domain, patterns, version)
        }
        Change::PutFile { domain, path, file } => site::put_file(overlay, domain, path, file),
        Change::NameDefault(host) => {
            let records = name_default_domain(overlay.catalog(), &host);
            records.into_iter().for_each(|meta| overlay.put(meta));
            Ok(Outcome::Done)
        }
    }
}
