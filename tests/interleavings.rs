//! Runs the table's own source on loom's atomics, which try every interleaving of a writer and a
//! reader that the memory model allows.

use loom::cell::UnsafeCell;
use loom::sync::Arc;

use self::store::log::Position;
use self::table::Table;

#[allow(dead_code, unused_imports, reason = "the model needs only a part of it")]
#[path = "../src/store/index/table/mod.rs"]
mod table;

// What that file imports, with the mapped slots replaced.
use shorthop::{link, store};
mod sys {
    pub use shorthop::sys::{metrics, random};

    pub mod memory {
        pub type Slot = loom::sync::atomic::AtomicU64;

        pub struct Slots(Vec<Slot>);

        impl Slots {
            pub fn new(count: usize) -> Self {
                Self((0..count).map(|_| Slot::new(0)).collect())
            }

            pub fn words(&self) -> &[Slot] {
                &self.0
            }
        }

        pub fn prefetch<T>(_: &T) {}
    }
}

/// All keys share it, so every probe passes the others' slots.
const HASH: u64 = 0;
const FIRST: Position = Position(2);

/// Stands for the log. Loom fails the test if a record is read before its writing is visible.
struct Records([UnsafeCell<()>; 4]);

impl Records {
    fn write(&self, at: Position) -> Position {
        self.0[(at.0 - FIRST.0) as usize].with_mut(|_| at)
    }

    fn read(&self, at: Position) -> u64 {
        self.0[(at.0 - FIRST.0) as usize].with(|_| at.0)
    }
}

/// Starts with the entries 2 and 3, and has `check` look at what a reader finds during `write`.
fn race(write: fn(&mut Table, &Records), check: fn(&[u64])) {
    loom::model(move || {
        let records = Arc::new(Records(std::array::from_fn(|_| UnsafeCell::new(()))));
        let mut table = Table::new(2, 0);
        for at in [2, 3] {
            table.insert(HASH, records.write(Position(at)));
        }
        let (view, log) = (table.clone(), records.clone());
        let reader = loom::thread::spawn(move || {
            check(&view.candidates(HASH).map(|at| log.read(at)).collect::<Vec<_>>());
        });
        write(&mut table, &records);
        reader.join().unwrap();
    });
}

#[test]
fn a_new_entry_is_found_only_with_its_record() {
    race(
        |table, records| table.insert(HASH, records.write(Position(4))),
        |found| assert!(matches!(found, [2, 3] | [2, 3, 4]), "{found:?}"),
    );
}

#[test]
fn an_edit_shows_the_old_record_or_the_new_one() {
    race(
        |table, records| table.replace(HASH, FIRST, Some(records.write(Position(4)))),
        |found| assert!(matches!(found, [2 | 4, 3]), "{found:?}"),
    );
}

#[test]
fn a_removal_and_a_rebuild_hide_no_other_entry() {
    race(
        |table, records| {
            table.insert(HASH, records.write(Position(4)));
            table.replace(HASH, FIRST, None);
            let before = table.clone();
            table.insert(HASH, records.write(Position(5)));
            assert!(!table.is_same(&before));
        },
        |found| assert!(found.contains(&3), "{found:?}"),
    );
}

#[test]
fn a_slot_that_is_used_again_hides_no_other_entry() {
    race(
        |table, records| {
            table.replace(HASH, FIRST, None);
            table.insert(HASH, records.write(Position(4)));
        },
        |found| assert!(matches!(found, [2 | 4, 3] | [3]), "{found:?}"),
    );
}
