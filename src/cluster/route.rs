//! Which database decides a change, and how a request is divided among them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::databases::Layout;
use super::error::OUTCOME_UNKNOWN;
use super::rows::target_hash;
use super::slot::{SLOTS, slot_of_code};
use crate::link::fields::IfExists;
use crate::store::upstream::{Callback, first_derived_code};
use crate::store::{
    Change, Committed, Create, Outcome, Part, Refusal, Shared, Transaction, Unavailable,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    First,
    Slot(u16),
    /// Any database will do, but equal requests should meet in that of this slot.
    Preferred(u16),
    Anywhere,
}

/// Returns the home of each change.
pub fn homes<'a>(transaction: &'a Transaction, store: &'a Shared) -> impl Iterator<Item = Home> {
    let key = transaction.idempotency.map(|it| u16::from_le_bytes([it.key[0], it.key[1]]) % SLOTS);
    transaction.changes.iter().map(move |change| {
        let (domain, code) = match change {
            Change::Create(create) => return home_of_create(create, key, store),
            Change::Replace(link) | Change::ReplaceOwn(link) => (link.domain, &link.code),
            Change::Delete { domain, code, .. } | Change::Spend { domain, code, .. } => {
                (*domain, code)
            }
            Change::PutReport(note) if let Some((domain, code)) = &note.link => (*domain, code),
            Change::Skip(_) => return Home::Anywhere,
            _ => return Home::First,
        };
        Home::Slot(slot_of_code(domain, code.as_bytes()))
    })
}

/// `key` is the slot of the request's idempotency key. A retry must reach the database that may have
/// the receipt, so with a key no create goes elsewhere.
fn home_of_create(create: &Create, key: Option<u16>, store: &Shared) -> Home {
    let Create { domain, alias, spec, .. } = create;
    let derived =
        || spec.import_key.as_ref().and_then(|_| first_derived_code(&store.hash_secret(), create));
    if let Some(code) = alias.clone().or_else(derived) {
        return Home::Slot(slot_of_code(*domain, code.as_bytes()));
    }
    let target = || target_hash(*domain, &spec.owner, spec.target.as_bytes()) as u16 % SLOTS;
    match (create.if_exists, key) {
        (IfExists::Create, None) => Home::Anywhere,
        (IfExists::Create, Some(slot)) => Home::Slot(slot),
        (_, None) => Home::Preferred(target()),
        (_, Some(_)) => Home::Slot(target()),
    }
}

/// Divides a transaction by database, where `None` stands for any. `done` gets one result for all.
pub fn divide(
    mut transaction: Transaction,
    done: Callback,
    layout: &Layout,
    store: &Shared,
) -> Vec<(Option<usize>, Transaction, Callback)> {
    let is_up: Vec<_> = layout.all.iter().map(|_| std::cell::OnceCell::new()).collect();
    let database_of = |home| match home {
        Home::First => Some(0),
        Home::Slot(slot) => Some(layout.map.owner(slot)),
        Home::Preferred(slot) => Some(layout.map.owner(slot))
            .filter(|&it| *is_up[it].get_or_init(|| layout.all[it].is_up())),
        Home::Anywhere => None,
    };
    let mut databases: Vec<_> = homes(&transaction, store).map(database_of).collect();
    // A row that stores nothing goes along with the first that does.
    let is_skip = |change: &Change| matches!(change, Change::Skip(_));
    let company =
        transaction.changes.iter().position(|it| !is_skip(it)).map_or(Some(0), |it| databases[it]);
    let mut rows: BTreeMap<_, (Vec<usize>, Vec<Change>)> = BTreeMap::new();
    for (index, change) in std::mem::take(&mut transaction.changes).into_iter().enumerate() {
        databases[index] = if is_skip(&change) { company } else { databases[index] };
        let (indexes, changes) = rows.entry(databases[index]).or_default();
        indexes.push(index);
        changes.push(change);
    }

    let whole = transaction.part.take();
    let request_rows = whole.as_ref().map_or(databases.len(), |whole| whole.request_rows);
    let part_of = |database: Option<usize>, indexes: &[usize], changes| {
        let place =
            |&index: &usize| whole.as_ref().map_or(index as u32, |whole| whole.places[index]);
        let part = (transaction.idempotency.is_some() && request_rows > 1).then(|| Part {
            places: indexes.iter().map(place).collect(),
            request_rows,
            database: database.unwrap_or(0) as u16,
            databases: layout.all.len() as u16,
        });
        Transaction { changes, part, ..transaction.clone() }
    };
    if rows.len() <= 1 {
        let (database, (indexes, changes)) =
            rows.pop_first().unwrap_or((Some(0), Default::default()));
        return vec![(database, part_of(database, &indexes, changes), done)];
    }
    let gathering = Gathering { awaited: rows.len(), results: Vec::new(), done: Some(done) };
    let gathering = Arc::new(Mutex::new(gathering));
    let parts = rows.into_iter().map(|(database, (indexes, changes))| {
        let (part, gathering) = (part_of(database, &indexes, changes), gathering.clone());
        let done = move |result| {
            let complete = gathering.lock().add(indexes, result);
            complete.into_iter().for_each(|(done, result)| done(result));
        };
        (database, part, Box::new(done) as Callback)
    });
    parts.collect()
}

type PartResult = Result<Committed, Unavailable>;

/// The results of a transaction's parts, with the indexes of their changes.
struct Gathering {
    awaited: usize,
    results: Vec<(Vec<usize>, PartResult)>,
    done: Option<Callback>,
}

impl Gathering {
    /// Returns the callback and the whole result, once this is the last part.
    fn add(&mut self, indexes: Vec<usize>, result: PartResult) -> Option<(Callback, PartResult)> {
        self.results.push((indexes, result));
        let done = self.done.take_if(|_| self.results.len() == self.awaited)?;
        Some((done, merged(std::mem::take(&mut self.results))))
    }
}

/// The rows of a part that failed are refused alone, unless every part failed.
fn merged(mut results: Vec<(Vec<usize>, PartResult)>) -> PartResult {
    let replayed = results.iter().position(|(_, it)| matches!(it, Ok(Committed::Replayed(_))));
    if replayed.is_some() || results.iter().all(|(_, it)| it.is_err()) {
        // Of several failures, one that leaves the outcome open must not be hidden.
        let is_open = |(_, it): &(_, PartResult)| matches!(it, Err(Unavailable::Cluster(why)) if **why == *OUTCOME_UNKNOWN);
        let index = replayed.or(results.iter().position(is_open)).unwrap_or(0);
        return results.swap_remove(index).1;
    }
    let mut outcomes = Vec::new();
    for (indexes, result) in results {
        match result {
            Ok(Committed::Decided(decided)) => outcomes.extend(indexes.into_iter().zip(decided)),
            Ok(Committed::Replayed(_)) => unreachable!("it was returned above"),
            Err(why) => {
                let refused = Outcome::Refused(Refusal::Undecided(why.to_string()));
                outcomes.extend(indexes.into_iter().map(|index| (index, refused.clone())));
            }
        }
    }
    outcomes.sort_unstable_by_key(|(index, _)| *index);
    Ok(Committed::Decided(outcomes.into_iter().map(|(_, outcome)| outcome).collect()))
}
