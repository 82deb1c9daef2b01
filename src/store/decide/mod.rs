//! Decides whether a change's preconditions hold, and which records it makes. Does no I/O.

mod addresses;
mod catalog;
mod generate;
mod history;
mod holders;
mod links;
mod parts;
mod site;
mod spend;

pub use self::catalog::name_default_domain;
pub use self::generate::first_derived_code;
use self::history::Recorder;
use self::parts::EarlierRows;
use super::overlay::Overlay;
use super::record::Meta;
use super::{Author, Change, ChangeResult, Committed, Outcome, Receipt, Transaction, Unavailable};
use crate::sys::clock::UnixSecs;

pub fn decide(overlay: &mut Overlay, transaction: Transaction) -> Result<Committed, Unavailable> {
    let Transaction { mut changes, now, dry_run, idempotency, author, part } = transaction;
    if dry_run {
        return Ok(Committed::Decided(decide_all(&mut overlay.for_dry_run(), changes, now, None)));
    }
    let Some(request) = idempotency else {
        return Ok(Committed::Decided(decide_all(overlay, changes, now, author)));
    };
    if let Some(receipt) = overlay.receipt(request.key, now) {
        return Ok(Committed::Replayed(receipt));
    }
    let earlier = match part.as_ref().map(|part| EarlierRows::read(overlay, request, part, now)) {
        Some(Err(foreign)) => return Ok(Committed::Replayed(foreign)),
        Some(Ok(earlier)) => earlier,
        None => EarlierRows::default(),
    };
    let places = part.iter().flat_map(|part| &part.places).enumerate();
    let recalled: Vec<_> =
        places.filter_map(|(index, place)| Some((index, earlier.0.get(place)?.clone()))).collect();
    if recalled.len() < changes.len().max(1) && !overlay.has_room_for_receipt(request.account) {
        return Err(Unavailable::TooManyReceipts);
    }
    recalled.iter().for_each(|(index, (row, _))| changes[*index] = Change::Skip(row.clone()));
    let mut outcomes = decide_all(overlay, changes, now, author);
    // A request that changed nothing may be corrected and sent again under the same key.
    if outcomes.iter().any(|it| !matches!(it, Outcome::Refused(_) | Outcome::Skipped(_))) {
        overlay.put(Meta::Receipt(match &part {
            Some(part) => earlier.receipt(request, part, &outcomes, now),
            None => Receipt::new(request, now, outcomes.iter().map(Outcome::receipt_row)),
        }));
    }
    recalled
        .into_iter()
        .for_each(|(index, (row, at))| outcomes[index] = Outcome::Recalled(row, at));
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
