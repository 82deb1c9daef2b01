//! A simulated disk. It keeps what the cache shows apart from what a power cut would leave, and
//! can fail any one operation or stop at it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use rustix::fs::{MemfdFlags, memfd_create};
use shorthop::store::disk::{Disk, File};

/// Far smaller than a real one, so that the small batches of a test tear in every way.
const SECTOR: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The machine stops at this operation.
    PowerCut,
    /// The process stops, and the cache outlives it.
    Kill,
    NoSpace,
    IoError,
}

enum Unsynced {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

struct Inode {
    /// In memory, so that the store can map it as it would a real file.
    cache: Arc<fs::File>,
    durable: Vec<u8>,
    unsynced: Vec<Unsynced>,
}

/// The name that goes, and the name that comes with its inode.
type NameChange = (Option<String>, Option<(String, usize)>);

struct State {
    random: Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_names: Vec<NameChange>,
    operations: usize,
    fault: Option<(usize, Fault)>,
    stopped: bool,
    skips_log_syncs: bool,
}

#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

impl SimulatedDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            operations: 0,
            fault: None,
            stopped: false,
            skips_log_syncs: false,
        })))
    }

    /// As if the store answered without syncing its log.
    pub fn skip_log_syncs(&self) {
        self.0.lock().unwrap().skips_log_syncs = true;
    }

    /// Counts from now.
    pub fn plan(&self, operations: usize, fault: Fault) {
        let mut state = self.0.lock().unwrap();
        state.fault = Some((state.operations + operations, fault));
    }

    pub fn operations(&self) -> usize {
        self.0.lock().unwrap().operations
    }

    pub fn is_stopped(&self) -> bool {
        self.0.lock().unwrap().stopped
    }

    /// A new process on the same cache.
    pub fn restart(&self) {
        let mut state = self.0.lock().unwrap();
        (state.stopped, state.fault) = (false, None);
    }

    /// Keeps any part of what was not synced, and starts again with a cold cache.
    pub fn cut_power(&self) {
        self.restart();
        let state = &mut *self.0.lock().unwrap();
        let chance = [0.0, 0.3, 0.7, 0.95, 1.0][state.random.usize(..5)];
        for change in std::mem::take(&mut state.unsynced_names) {
            if state.random.bool() {
                rename(&mut state.durable_names, change);
            }
        }
        state.names = state.durable_names.clone();
        for index in state.names.values() {
            let inode = &mut state.inodes[*index];
            inode.persist(chance, &mut state.random);
            inode.cache = new_cache();
            inode.cache.write_all_at(&inode.durable, 0).unwrap();
        }
    }

    fn file(&self, state: &State, name: &str) -> io::Result<Box<dyn File>> {
        let inode = *state.names.get(name).ok_or(ErrorKind::NotFound)?;
        let cache = state.inodes[inode].cache.clone();
        Ok(Box::new(SimulatedFile { disk: self.clone(), inode, cache }))
    }

    fn change_names(
        &self,
        change: impl FnOnce(&mut State) -> io::Result<NameChange>,
    ) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.operate()?;
        let change = change(&mut state)?;
        rename(&mut state.names, change.clone());
        state.unsynced_names.push(change);
        Ok(())
    }
}

fn new_cache() -> Arc<fs::File> {
    Arc::new(memfd_create("simulated", MemfdFlags::CLOEXEC).unwrap().into())
}

fn rename(names: &mut BTreeMap<String, usize>, (goes, comes): NameChange) {
    goes.map(|name| names.remove(&name));
    names.extend(comes);
}

impl State {
    fn operate(&mut self) -> io::Result<()> {
        self.operations += 1;
        match self.fault.filter(|(at, _)| *at + 1 == self.operations) {
            Some((_, Fault::NoSpace)) => return Err(ErrorKind::StorageFull.into()),
            Some((_, Fault::IoError)) => return Err(io::Error::other("simulated I/O error")),
            Some(_) => self.stopped = true,
            None => {}
        }
        if self.stopped { Err(io::Error::other("stopped")) } else { Ok(()) }
    }
}

impl Inode {
    /// Each sector and each truncation reaches the disk with this chance, which reorders them too.
    fn persist(&mut self, chance: f64, random: &mut Rng) {
        for change in self.unsynced.drain(..) {
            match change {
                Unsynced::Truncate(length) if random.f64() < chance => {
                    self.durable.resize(length, 0)
                }
                Unsynced::Truncate(_) => {}
                Unsynced::Write(offset, bytes) => {
                    for (index, sector) in bytes.chunks(SECTOR).enumerate() {
                        let place = offset + index * SECTOR..offset + index * SECTOR + sector.len();
                        let arrives = random.f64() < chance;
                        // The new length can arrive without the data, over zeros or old rubbish.
                        if self.durable.len() < place.end && (arrives || random.u8(..4) == 0) {
                            self.durable
                                .resize(place.end, if random.bool() { 0 } else { random.u8(..) });
                        }
                        if arrives {
                            self.durable[place].copy_from_slice(sector);
                        }
                    }
                }
            }
        }
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().unwrap().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.change_names(|state| {
            state.inodes.push(Inode {
                cache: new_cache(),
                durable: Vec::new(),
                unsynced: Vec::new(),
            });
            Ok((None, Some((name.into(), state.inodes.len() - 1))))
        })?;
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.file(&self.0.lock().unwrap(), name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change_names(|state| {
            let inode = *state.names.get(from).ok_or(ErrorKind::NotFound)?;
            Ok((Some(from.into()), Some((to.into(), inode))))
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change_names(|_| Ok((Some(name.into()), None)))
    }

    fn sync_folder(&self) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.operate()?;
        state.durable_names = state.names.clone();
        state.unsynced_names.clear();
        Ok(())
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    inode: usize,
    cache: Arc<fs::File>,
}

impl File for SimulatedFile {
    /// A write that fails may have written any first part.
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock().unwrap();
        let (was_stopped, result) = (state.stopped, state.operate());
        let written = match result {
            Ok(()) => bytes,
            Err(_) if was_stopped => &[],
            Err(_) => &bytes[..state.random.usize(..=bytes.len())],
        };
        self.cache.write_all_at(written, offset)?;
        state.inodes[self.inode].unsynced.push(Unsynced::Write(offset as usize, written.to_vec()));
        result
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        let mut state = self.disk.0.lock().unwrap();
        state.operate()?;
        state.inodes[self.inode].unsynced.push(Unsynced::Truncate(length as usize));
        self.cache.set_len(length)
    }

    /// As on Linux, a sync that fails forgets the writes, which the cache goes on showing.
    fn sync(&mut self) -> io::Result<()> {
        let state = &mut *self.disk.0.lock().unwrap();
        let result = state.operate();
        let is_log =
            state.names.iter().any(|(name, inode)| *inode == self.inode && name.ends_with(".log"));
        let skipped = state.stopped || (is_log && state.skips_log_syncs);
        if !skipped {
            let inode = &mut state.inodes[self.inode];
            if result.is_ok() {
                inode.persist(1.0, &mut state.random);
                inode.durable.resize(self.cache.metadata()?.len() as usize, 0);
            } else {
                inode.persist(0.5, &mut state.random);
            }
        }
        result
    }

    fn contents(&self) -> &fs::File {
        &self.cache
    }
}
