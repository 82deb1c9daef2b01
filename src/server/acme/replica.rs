//! Keeps a node's ACME folder the same as the cluster's copy in the database, and holds the lease
//! that lets one node talk to the authority.
//!
//! Where the two differ, the database wins, except against a newer certificate. What it lacks, it is
//! given. So a node's certificates follow it into a cluster, and a restore loses none.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::folder::{AuthorityFolder, CERTIFICATE_SUFFIX, TIME_SLICE, is_file_name};
use crate::cluster::{Error, FileCursor, SharedTables};

const LEASE: Duration = Duration::from_secs(20);
const LEASE_REQUEST_INTERVAL: Duration = Duration::from_secs(3);

pub struct Replica {
    shared: Arc<SharedTables>,
    /// The hash of each local file.
    digests: HashMap<String, u64>,
    /// Local files that the database is to get.
    unshared: BTreeSet<String>,
    /// Local files that the database has not listed since the cursor started over.
    unlisted: HashSet<String>,
    cursor: FileCursor,
    /// The last pull reached the end of the database's changes.
    is_current: bool,
    /// When the lease was last asked for, and whether it was granted.
    lease: Option<(Instant, bool)>,
}

impl Replica {
    pub fn new(shared: Arc<SharedTables>, folder: &AuthorityFolder) -> io::Result<Self> {
        let digest = |name: String| folder.read(&name).map(|bytes| (name, xxh3_64(&bytes)));
        Ok(Self {
            shared,
            digests: folder.list()?.filter_map(digest).collect(),
            unshared: BTreeSet::new(),
            unlisted: HashSet::new(),
            cursor: FileCursor::default(),
            is_current: false,
            lease: None,
        })
    }

    /// Whether this node has the lease, with time to spare, and knows what earlier holders did.
    pub fn may_order(&self) -> bool {
        self.is_current && self.lease.is_some_and(|(at, held)| held && at.elapsed() < LEASE / 2)
    }

    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// Notes a local change, for the next [`push`](Self::push).
    pub fn note_write(&mut self, name: &str, bytes: &[u8]) {
        self.digests.insert(name.into(), xxh3_64(bytes));
        self.unshared.insert(name.into());
    }

    /// Deletes files from the database. Each node deletes its own copies, by the same rule.
    pub fn delete(&mut self, folder: &AuthorityFolder, names: &[String]) -> Result<(), Error> {
        self.shared.delete_files(&folder.name, names)?;
        for name in names {
            self.digests.remove(name);
        }
        Ok(())
    }

    /// Sends local changes to the database, for one time slice.
    pub fn push(&mut self, folder: &AuthorityFolder) -> Result<(), Error> {
        let began = Instant::now();
        // From the end, a certificate comes before the state that says it was issued.
        while let Some(name) = self.unshared.last().filter(|_| began.elapsed() < TIME_SLICE) {
            if let Some(bytes) = folder.read(name) {
                self.shared.write_file(&folder.name, name, xxh3_64(&bytes), &bytes)?;
            }
            self.unshared.pop_last();
        }
        Ok(())
    }

    /// Asks for the lease, and then copies other nodes' changes into the folder for one time slice.
    /// Adds their names to `changed`, even if it then fails.
    pub fn pull(
        &mut self,
        folder: &mut AuthorityFolder,
        changed: &mut Vec<String>,
    ) -> Result<(), Error> {
        self.is_current = false;
        if self.lease.is_none_or(|(at, _)| at.elapsed() >= LEASE_REQUEST_INTERVAL) {
            let (asked_at, was_held) = (Instant::now(), self.lease.is_some_and(|(_, held)| held));
            let held = self.shared.request_lease(&folder.name, LEASE)?;
            if held && !was_held {
                tracing::info!("this node now orders the cluster's certificates");
            }
            self.lease = Some((asked_at, held));
        }
        let began = Instant::now();
        loop {
            let page = self.shared.list_files(&folder.name, &self.cursor)?;
            if page.origin != self.cursor.origin {
                self.cursor = FileCursor { origin: page.origin, sequence: 0 };
                self.unlisted = self.digests.keys().cloned().collect();
            }
            for file in page.files {
                if self.copy_if_different(folder, &file.name, file.digest)? {
                    changed.push(file.name.clone());
                }
                self.unlisted.remove(&file.name);
                self.cursor.sequence = file.sequence;
                if began.elapsed() > TIME_SLICE {
                    return Ok(());
                }
            }
            if page.is_last {
                self.unshared.extend(std::mem::take(&mut self.unlisted));
                self.is_current = true;
                return Ok(());
            }
        }
    }

    /// Returns whether the local file was replaced.
    fn copy_if_different(
        &mut self,
        folder: &mut AuthorityFolder,
        name: &str,
        digest: u64,
    ) -> Result<bool, Error> {
        let is_same = self.digests.get(name) == Some(&digest);
        if is_same || self.unshared.contains(name) || !is_file_name(name) {
            return Ok(false);
        }
        let Some(theirs) = self.shared.read_file(&folder.name, name)? else { return Ok(false) };
        let issued_at =
            |pem: &[u8]| folder.parse_certificate(name, pem).ok().map(|it| it.not_before);
        if name.ends_with(CERTIFICATE_SUFFIX)
            && folder.read(name).is_some_and(|ours| issued_at(&ours) > issued_at(&theirs))
        {
            self.unshared.insert(name.into());
            return Ok(false);
        }
        self.digests.insert(name.into(), xxh3_64(&theirs));
        folder.write(name, theirs);
        Ok(true)
    }
}
