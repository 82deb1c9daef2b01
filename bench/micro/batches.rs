//! How long the largest batch without aliases keeps a cluster node's other changes waiting.

use std::sync::Arc;

use criterion::Criterion;
use shorthop::cluster::databases_of;
use shorthop::limits::{BATCH_MAX_LINKS, CODE_LENGTHS};
use shorthop::link::{Host, Schemes, Spec, Target};
use shorthop::store::disk::Folder;
use shorthop::store::upstream::{Premises, first_derived_code};
use shorthop::store::{CODE_SPACE, Create, FORMAT_VERSION, StoreEngine, StoreOptions, Transaction};

use crate::fill::HOST;

/// A debug build only checks that the benchmark runs.
const ROWS: usize = if cfg!(debug_assertions) { 20 } else { BATCH_MAX_LINKS };
/// The hostile batch has this many import keys for each database, so that every part spends its budget. Its
/// links are made in the trash, so each row must pass all the earlier ones of its key.
const HOSTILE_KEYS: usize = 4;

pub fn decide(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let disk = Arc::new(Folder::create_and_lock(folder.path()).expect("the folder is free"));
    let options = StoreOptions::new(Host::parse(HOST).expect("a host"));
    let mut engine = StoreEngine::open(disk, options).expect("the folder opens");

    let keyed = |name: &str, keys: usize| -> Vec<Create> {
        (0..ROWS).map(|number| row(Some(format!("{name}{}", number % keys)))).collect()
    };
    let trashed = keyed("trashed", ROWS);
    let in_trash = trashed.iter().map(|row| trash(row.clone()).into()).collect();
    assert!(engine.commit([Transaction::new(in_trash, 1)].into_iter())[0].is_ok());
    let longest = |row| Create { code_length: *CODE_LENGTHS.end(), ..trash(row) };

    let mut group = criterion.benchmark_group("decide a batch");
    group.sample_size(10);
    for databases in [1, 3, 64, 128] {
        let hostile = keyed("hostile", HOSTILE_KEYS * databases).into_iter().map(longest).collect();
        for (name, rows) in [
            ("generated codes", vec![row(None); ROWS]),
            ("new import keys", keyed("new", ROWS)),
            ("import keys of trashed links", trashed.clone()),
            ("hostile import keys", hostile),
        ] {
            let parts = divide(&engine, &rows, databases);
            group.bench_function(format!("{name}/{databases}"), |bencher| {
                bencher.iter(|| speculate(&engine, &parts));
            });
        }
    }
    group.finish();
}

fn row(import_key: Option<String>) -> Create {
    let target = Target::parse("https://example.com/", &Schemes::default()).expect("a URL");
    Create::new(0, None, Spec { import_key, ..Spec::new(target, "ann", 1) })
}

fn trash(mut row: Create) -> Create {
    row.spec.limits.trashed_at = Some(1);
    row
}

/// Returns each database's part of a batch.
fn divide(engine: &StoreEngine, rows: &[Create], databases: usize) -> Vec<Transaction> {
    let mut parts = vec![Transaction::new(Vec::new(), 1); databases];
    for row in rows {
        let first = first_derived_code(&engine.shared().hash_secret(), row);
        let home = first.map_or(0, |code| databases_of(0, &code, databases)[databases - 1]);
        parts[usize::from(home)].changes.push(row.clone().into());
    }
    parts
}

fn speculate(engine: &StoreEngine, parts: &[Transaction]) {
    for (database, part) in (0..).zip(parts.chunks(1)) {
        let premises = Premises {
            fetched: &[],
            crowded: &Default::default(),
            format: FORMAT_VERSION,
            history_room: 0,
            database,
            databases_of: &|domain, code| databases_of(domain, code, parts.len()),
        };
        assert!(engine.speculate(part, premises, 0..CODE_SPACE).results[0].is_ok());
    }
}
