//! Compaction keeps pace with any writing, and keeps room for itself.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use shorthop::link::{Code, KeyId, Link};
use shorthop::store::disk::{Disk, File, Folder};
use shorthop::store::*;

use super::model::{options, spec};
use super::*;

const SEGMENT_BYTES: u64 = 256 << 10;

/// A folder on a disk of a given size, which remembers the most that it held.
struct SizedDisk {
    folder: Folder,
    size: u64,
    peak: AtomicU64,
    _temporary: tempfile::TempDir,
}

impl SizedDisk {
    fn open(size: u64) -> (Store, Arc<Self>) {
        let temporary = tempfile::tempdir().unwrap();
        let folder = Folder::lock(temporary.path()).unwrap();
        let disk = Arc::new(Self { folder, size, peak: 0.into(), _temporary: temporary });
        let options = StoreOptions {
            segment_bytes: SEGMENT_BYTES as usize,
            compact_min_garbage_bytes: SEGMENT_BYTES / 4,
            ..options()
        };
        (Store::open_on(disk.clone(), options).unwrap(), disk)
    }

    fn used(&self) -> u64 {
        let files = std::fs::read_dir(self.path()).unwrap();
        let used = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
        self.peak.fetch_max(used, SeqCst);
        used
    }
}

impl Disk for SizedDisk {
    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.folder.list()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.folder.create(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.folder.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.folder.rename(from, to)
    }

    /// The folder is at its largest just before a file goes.
    fn remove(&self, name: &str) -> io::Result<()> {
        self.used();
        self.folder.remove(name)
    }

    fn sync_folder(&self) -> io::Result<()> {
        self.folder.sync_folder()
    }

    fn free_bytes(&self) -> Option<u64> {
        Some(self.size.saturating_sub(self.used()))
    }
}

fn create_large(store: &Store, number: usize) -> Result<Link, Unavailable> {
    let mut spec = spec(&target_of(&"x".repeat(20_000)));
    spec.limits.max_clicks = Some(1 << 40);
    let alias = Code::parse(&format!("large{number}")).unwrap();
    match store.change(Create::new(0, Some(alias), spec).into(), 1)? {
        Outcome::Created(link) => Ok(*link),
        other => panic!("{other:?}"),
    }
}

/// Queues all the changes at once, so that the writer is never idle. Returns how many were made.
fn flood(store: &Store, changes: impl Iterator<Item = Change>) -> usize {
    let (sender, results) = std::sync::mpsc::channel();
    for change in changes {
        let sender = sender.clone();
        let done = move |result: Result<_, _>| sender.send(result.is_ok()).unwrap();
        store.submit(Default::default(), Transaction::new(vec![change], 1), done);
    }
    drop(sender);
    results.iter().filter(|made| *made).count()
}

fn overwrite(link: &Link) -> Change {
    let how =
        Overwrite { keep_owner: true, keep_created_at: true, keep_blocked: true, based_on: None };
    let create = Create::new(0, Some(link.code.clone()), link.spec.clone());
    Create { overwrite: Some(how), ..create }.into()
}

#[test]
fn the_log_stays_within_three_times_its_live_size_under_a_flood_of_edits() {
    let (store, disk) = SizedDisk::open(u64::MAX);
    let links: Vec<_> = (0..200).map(|number| create_large(&store, number).unwrap()).collect();
    assert_eq!(flood(&store, (0..1500).map(|_| overwrite(&links[0]))), 1500);
    let (peak, live) = (disk.peak.load(SeqCst), store.status().live_bytes);
    assert!(peak <= 3 * live + SEGMENT_BYTES, "{peak} bytes for {live} live ones");
}

#[test]
fn the_log_stays_within_three_times_its_live_size_under_a_flood_of_visits() {
    let (store, disk) = SizedDisk::open(u64::MAX);
    let link = create_large(&store, 0).unwrap();
    let spend = Change::Spend { domain: 0, code: link.code.clone(), id: link.id };
    let spent: usize = (0..80).map(|_| flood(&store, (0..500).map(|_| spend.clone()))).sum();
    let (peak, live) = (disk.peak.load(SeqCst), store.status().live_bytes);
    assert!(peak <= 3 * live + SEGMENT_BYTES, "{peak} bytes for {live} live ones");
    assert_eq!([spent as u64, store.link(link.id).unwrap().spec.limits.spent], [40_000; 2]);
    assert_eq!(store.view().find(0, b"large0").unwrap().limits().spent, 40_000);
}

#[test]
fn a_small_disk_does_not_jam_under_a_flood_of_edits() {
    // There is no room for as much garbage as live data.
    let (store, disk) = SizedDisk::open(3 << 20);
    let links: Vec<_> = (0..90).map(|number| create_large(&store, number).unwrap()).collect();
    let mut made = 0;
    wait_until("twice the disk's size is written", || {
        made += flood(&store, links.iter().map(overwrite));
        made >= 300
    });
    wait_until("a link can be made", || create_large(&store, 90).is_ok());
    assert!(disk.peak.load(SeqCst) <= disk.size);
}

#[test]
fn an_owners_edit_needs_room_for_all_that_it_adds() {
    let (store, _disk) = SizedDisk::open(2 << 20);
    let small = store.change(Create::new(0, None, spec(&target_of("small"))).into(), 1);
    let Ok(Outcome::Created(mut link)) = small else { panic!("{small:?}") };
    let large = (0..200).map_while(|number| create_large(&store, number).ok()).last().unwrap();
    link.spec = large.spec;
    assert!(matches!(store.change(Change::ReplaceOwn(link), 1), Err(Unavailable::DiskFull)));
}

#[test]
fn a_full_disk_takes_deletes_and_revocations_and_then_recovers_by_itself() {
    let (store, disk) = SizedDisk::open(2 << 20);
    let key = Key::new(KeyId(1), "ann".into(), Role::Writer, 1);
    store.change(Change::AddKey(key), 1).unwrap();
    let links: Vec<_> = (0..200).map_while(|number| create_large(&store, number).ok()).collect();
    assert!(matches!(create_large(&store, 200), Err(Unavailable::DiskFull)));
    assert!(links.len() > 60, "only {} links fit", links.len());
    assert_eq!(store.change(Change::RevokeKey(KeyId(1)), 1).unwrap(), Outcome::Done);
    assert_eq!(store.status().disk, DiskState::Full);

    for Link { id, version, domain, code, .. } in links.into_iter().rev().take(12) {
        let deleted = store.change(Change::Delete { domain, code, id, version }, 1);
        assert_eq!(deleted.unwrap(), Outcome::Done);
    }
    for number in 200..206 {
        wait_until("a link can be made", || create_large(&store, number).is_ok());
    }
    assert!(disk.peak.load(SeqCst) <= disk.size);
}
