//! Whatever changes are made before, during and after a checkpoint, it agrees with the log. And
//! whatever then happens to its bytes, a start serves what a replay of the whole log does.

#![no_main]

use std::sync::Arc;
use std::time::Duration;

use shorthop::link::{Code, Host, Link, Schemes, Spec, Target};
use shorthop::store::checkpoint::{CheckpointState, FILE_NAME};
use shorthop::store::disk::{self, Disk, File};
use shorthop::store::{Change, Create, StoreEngine, StoreOptions, Transaction, inspect};

const CODES: [&str; 8] = ["a", "b", "c", "A", "a/b", "d.", "e", "f"];
const STEPS_MAX: usize = 24;

/// A real folder that never syncs, which would take most of the time.
struct Unsynced<T>(T);

impl Disk for Unsynced<disk::Folder> {
    fn path(&self) -> &std::path::Path {
        self.0.path()
    }
    fn list(&self) -> std::io::Result<Vec<String>> {
        self.0.list()
    }
    fn create(&self, name: &str) -> std::io::Result<Box<dyn File>> {
        Ok(Box::new(Unsynced(self.0.create(name)?)))
    }
    fn open(&self, name: &str) -> std::io::Result<Box<dyn File>> {
        Ok(Box::new(Unsynced(self.0.open(name)?)))
    }
    fn rename(&self, from: &str, to: &str) -> std::io::Result<()> {
        self.0.rename(from, to)
    }
    fn remove(&self, name: &str) -> std::io::Result<()> {
        self.0.remove(name)
    }
    fn sync_folder(&self) -> std::io::Result<()> {
        Ok(())
    }
}

impl File for Unsynced<Box<dyn File>> {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> std::io::Result<()> {
        self.0.write_at(bytes, offset)
    }
    fn truncate(&mut self, length: u64) -> std::io::Result<()> {
        self.0.truncate(length)
    }
    fn sync(&mut self) -> std::io::Result<()> {
        Ok(())
    }
    fn contents(&self) -> &std::fs::File {
        self.0.contents()
    }
}

fn find(engine: &StoreEngine, code: &str) -> Option<Link> {
    engine.shared().view().find(0, code.as_bytes()).map(|link| link.to_link())
}

/// Makes one change, which the store may well refuse.
fn change(engine: &mut StoreEngine, (choice, bits): (u8, u8)) {
    let code = CODES[usize::from(choice) % CODES.len()];
    let target = Target::parse(&format!("https://example.com/{}", bits % 3), &Schemes::any());
    let mut spec = Spec::new(target.unwrap(), if bits & 4 == 0 { "ann" } else { "bob" }, 1);
    (spec.flags.ignore_case, spec.flags.forward_path) = (bits & 8 != 0, bits & 16 != 0);
    spec.limits.max_clicks = (bits & 32 != 0).then_some(3);
    spec.limits.expires_at = (bits & 64 != 0).then_some(1000);
    let change = match (find(engine, code), choice >> 6) {
        (None, _) => Create::new(0, Code::parse(code).ok(), spec).into(),
        (Some(Link { code, id, version, .. }), 0) => {
            Change::Delete { domain: 0, code, id, version }
        }
        (Some(Link { code, id, .. }), 1) => Change::Spend { domain: 0, code, id },
        (Some(link), _) => Change::Replace(Box::new(Link { spec, ..link })),
    };
    engine.commit(std::iter::once(Transaction::new(vec![change], 1)));
}

/// Returns the links by their codes, and by their IDs.
fn links(engine: &StoreEngine) -> Vec<Option<Link>> {
    let by_id = Vec::from_iter(engine.shared().snapshot().links().map(|it| Some(it.to_link())));
    CODES.iter().map(|code| find(engine, code)).chain(by_id).collect()
}

type Steps = Vec<(u8, u8)>;

libfuzzer_sys::fuzz_target!(|input: ([Steps; 3], Vec<(u16, u8)>, u8)| {
    let ([before, during, after], flips, cut_bytes) = input;
    let folder = tempfile::tempdir().unwrap();
    let disk = Arc::new(Unsynced(disk::Folder::lock(folder.path()).unwrap()));
    let options = StoreOptions {
        shard_bits: 2,
        segment_bytes: 600,
        checkpoint_min_log_bytes: 0,
        purge_expired_after: Some(Duration::MAX),
        ..StoreOptions::new(Host::parse("localhost").unwrap())
    };
    let mut engine = StoreEngine::open(disk.clone(), options.clone()).unwrap();
    let run = |engine: &mut StoreEngine, steps: Steps| {
        steps.into_iter().take(STEPS_MAX).for_each(|step| change(engine, step));
    };
    run(&mut engine, before);
    let pending = engine.begin_checkpoint().unwrap();
    run(&mut engine, during);
    pending.write(&false.into()).unwrap();
    run(&mut engine, after);
    let expected = links(&engine);
    drop(engine);
    assert_eq!(inspect(&*disk, &options).unwrap().unwrap().checkpoint, CheckpointState::Sound);

    let mut bytes = disk::read_whole(&*disk, FILE_NAME).unwrap();
    for (place, bits) in flips {
        let place = usize::from(place) % bytes.len();
        bytes[place] ^= bits;
    }
    bytes.truncate(bytes.len() - usize::from(cut_bytes) % bytes.len());
    disk.create(FILE_NAME).unwrap().write_at(&bytes, 0).unwrap();
    inspect(&*disk, &options).unwrap();
    assert_eq!(links(&StoreEngine::open(disk, options).unwrap()), expected);
});
