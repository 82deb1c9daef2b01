//! Writes the sample links into a data folder. The micro-benchmarks compile this file too.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use shorthop::link::{Code, Host, Schemes, Spec, Target};
use shorthop::store::{
    Change, Committed, Create, Outcome, Store, StoreOptions, Transaction, Unavailable,
};
use shorthop::sys::clock::unix_now;

use crate::sample::Targets;

/// The name by which every server is asked.
pub const HOST: &str = "s.example";
const LINKS_PER_COMMIT: u64 = 10_000;

pub fn open_store(folder: &Path) -> Result<Store> {
    Ok(Store::open(folder, StoreOptions::new(Host::parse(HOST)?))?)
}

/// Goes straight to the store, which is several times as fast as the API.
pub fn fill(folder: &Path, count: u64, target_bytes: usize) -> Result<()> {
    let store = open_store(folder)?;
    add_links(0..count, target_bytes, &[], |transaction| store.commit(transaction))?;
    Ok(store.close()?)
}

/// Gives `commit` the sample links with these numbers, for a folder with one domain.
pub fn add_links(
    numbers: Range<u64>,
    target_bytes: usize,
    tags: &[&str],
    mut commit: impl FnMut(Transaction) -> Result<Committed, Unavailable>,
) -> Result<()> {
    let (mut targets, schemes, now) = (Targets::new(target_bytes), Schemes::default(), unix_now());
    let mut create = |number| {
        let (code, target) = targets.link(number);
        let mut spec = Spec::new(Target::parse(target, &schemes)?, "admin", now);
        spec.tags.extend(tags.iter().map(|tag| tag.to_string()));
        anyhow::Ok(Change::from(Create::new(0, Some(Code::parse(code)?), spec)))
    };
    for first in numbers.clone().step_by(LINKS_PER_COMMIT as usize) {
        let numbers = first..numbers.end.min(first + LINKS_PER_COMMIT);
        let changes = numbers.map(&mut create).collect::<Result<_>>()?;
        let Committed::Decided(outcomes) = commit(Transaction::new(changes, now))? else {
            bail!("a new transaction was taken for a retry");
        };
        ensure!(outcomes.iter().all(|o| matches!(o, Outcome::Created(_))), "a link was refused");
    }
    Ok(())
}
