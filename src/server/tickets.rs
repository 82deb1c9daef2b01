//! TLS session tickets, under keys that rotate and that outlive a restart.
//!
//! Each hour since 1970 is a *period* with a random key. A ticket is the period's number, a nonce,
//! and the session under aws-lc's AES-256-GCM, which chooses that nonce at random. Whoever has a key can
//! read the sessions that it sealed, so a key is derived from nothing and is deleted when its last
//! ticket expires.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use arc_swap::ArcSwap;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use rustls::server::ProducesTickets;

use crate::cluster::SharedTables;
use crate::sys::clock::{UnixSecs, unix_now};
use crate::sys::{atomic_file, random};

const KEYS_FILE: &str = "ticket-keys";
const FILE_HEADER: &[u8] = b"shorthop ticket keys 1\n";
/// Random nonces allow a key 2^32 tickets, which in this time is over a million a second.
const PERIOD_SECS: u64 = 3600;
const LIFETIME_PERIODS: u32 = 12;
const ROTATION_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const PERIOD_BYTES: usize = size_of::<u32>();
const KEY_BYTES: usize = 32;

/// Seals and opens tickets for all workers. It issues none until a [`KeyRotation`] gives it keys.
#[derive(Default)]
pub struct Ticketer(ArcSwap<ActiveKeys>);

#[derive(Default)]
struct ActiveKeys {
    current_period: u32,
    by_period: BTreeMap<u32, RandomizedNonceKey>,
}

impl fmt::Debug for Ticketer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Ticketer")
    }
}

impl ProducesTickets for Ticketer {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        LIFETIME_PERIODS * PERIOD_SECS as u32
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        let keys = self.0.load();
        let key = keys.by_period.get(&keys.current_period)?;
        let period = keys.current_period.to_be_bytes();
        let head_bytes = PERIOD_BYTES + NONCE_LEN;
        let mut ticket = Vec::with_capacity(head_bytes + session.len() + AES_256_GCM.tag_len());
        for part in [&period[..], &[0; NONCE_LEN], session] {
            ticket.extend_from_slice(part);
        }
        let (head, body) = ticket.split_at_mut(head_bytes);
        let (nonce, tag) = key.seal_in_place_separate_tag(Aad::from(period), body).ok()?;
        head[PERIOD_BYTES..].copy_from_slice(nonce.as_ref());
        ticket.extend_from_slice(tag.as_ref());
        Some(ticket)
    }

    fn decrypt(&self, ticket: &[u8]) -> Option<Vec<u8>> {
        let (period, rest) = ticket.split_first_chunk()?;
        let (nonce, sealed) = rest.split_first_chunk()?;
        let keys = self.0.load();
        let key = keys.by_period.get(&u32::from_be_bytes(*period))?;
        let (nonce, mut session) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        let length = key.open_in_place(nonce, Aad::from(period), &mut session).ok()?.len();
        session.truncate(length);
        Some(session)
    }
}

type Keys = BTreeMap<u32, [u8; KEY_BYTES]>;

/// Makes, shares, stores and deletes the keys of a [`Ticketer`].
pub struct KeyRotation {
    ticketer: Arc<Ticketer>,
    path: PathBuf,
    shared: Option<Arc<SharedTables>>,
    keys: Keys,
    /// What the file holds, or `None` if the last write failed.
    saved: Option<Keys>,
}

impl KeyRotation {
    /// Reads the keys in the data folder. A missing or damaged file costs only resumption.
    pub fn open(ticketer: Arc<Ticketer>, data: &Path, shared: Option<Arc<SharedTables>>) -> Self {
        // Keys that a crash left in a temporary file would never be deleted.
        for leftover in atomic_file::temporary_files(data).filter(|path| holds_keys(path)) {
            let _ = fs::remove_file(leftover);
        }
        let path = data.join(KEYS_FILE);
        let keys = decode(&fs::read(&path).unwrap_or_default());
        Self { ticketer, path, shared, saved: Some(keys.clone()), keys }
    }

    /// Gives the ticketer its keys, and then keeps them current on a thread.
    pub fn start(mut self) -> io::Result<()> {
        self.rotate(unix_now());
        let run = move || {
            loop {
                std::thread::sleep(ROTATION_CHECK_INTERVAL);
                self.rotate(unix_now());
            }
        };
        std::thread::Builder::new().name("ticket-keys".into()).spawn(run).map(drop)
    }

    /// Brings the keys up to `now`. The next period's key is made now, so that every node has it
    /// before any seals with it.
    fn rotate(&mut self, now: UnixSecs) {
        let current_period = (now / PERIOD_SECS) as u32;
        let live = current_period.saturating_sub(LIFETIME_PERIODS)..=current_period + 1;
        self.keys.retain(|period, _| live.contains(period));
        for period in [current_period, current_period + 1] {
            self.keys.entry(period).or_insert_with(random::bytes);
        }
        // While the database is down, a node goes on with keys of its own.
        if let Some(Ok(agreed)) = self.shared.as_ref().map(|it| it.agree_on_keys(&self.keys, live))
        {
            self.keys.extend(agreed);
        }
        let expand = |(&period, key): (&u32, &[u8; KEY_BYTES])| {
            Some((period, RandomizedNonceKey::new(&AES_256_GCM, key).ok()?))
        };
        let by_period = self.keys.iter().filter_map(expand).collect();
        self.ticketer.0.store(Arc::new(ActiveKeys { current_period, by_period }));
        if self.saved.as_ref() != Some(&self.keys) {
            self.save();
        }
    }

    fn save(&mut self) {
        match atomic_file::replace(&self.path, |file| file.write_all(&encode(&self.keys))) {
            Ok(()) => self.saved = Some(self.keys.clone()),
            Err(error) => {
                // The old file may hold a key whose life is over.
                let _ = fs::remove_file(&self.path);
                if self.saved.take().is_some() {
                    tracing::warn!(%error, "cannot save the ticket keys: a restart ends TLS sessions");
                }
            }
        }
    }
}

fn holds_keys(path: &Path) -> bool {
    let mut start = [0; FILE_HEADER.len()];
    fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == FILE_HEADER
}

fn encode(keys: &Keys) -> Vec<u8> {
    let entries =
        keys.iter().flat_map(|(period, key)| period.to_be_bytes().into_iter().chain(*key));
    FILE_HEADER.iter().copied().chain(entries).collect()
}

fn decode(file: &[u8]) -> Keys {
    let entries = file.strip_prefix(FILE_HEADER).unwrap_or_default();
    let entry = |entry: &[u8]| {
        let (period, key) = entry.split_first_chunk()?;
        // A file system can fill a damaged file with zeros, which anyone could guess.
        let key = key.try_into().ok().filter(|key| *key != [0; KEY_BYTES])?;
        Some((u32::from_be_bytes(*period), key))
    };
    entries.chunks(PERIOD_BYTES + KEY_BYTES).filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const NOON: UnixSecs = 500_000 * PERIOD_SECS;

    fn open(data: &Path, now: UnixSecs) -> (Arc<Ticketer>, KeyRotation) {
        let ticketer = Arc::<Ticketer>::default();
        let mut rotation = KeyRotation::open(ticketer.clone(), data, None);
        rotation.rotate(now);
        (ticketer, rotation)
    }

    #[test]
    fn a_ticket_opens_for_its_lifetime_and_then_its_key_is_gone() {
        let data = tempfile::tempdir().unwrap();
        let issued_at = NOON + PERIOD_SECS - 1;
        let (ticketer, mut rotation) = open(data.path(), issued_at);
        let ticket = ticketer.encrypt(b"session").unwrap();
        let key = *rotation.keys.values().next().unwrap();
        let path = data.path().join(KEYS_FILE);
        let is_stored = || fs::read(&path).unwrap().windows(KEY_BYTES).any(|bytes| bytes == key);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

        let expires_at = issued_at + u64::from(ticketer.lifetime());
        for now in (issued_at..=expires_at).step_by(PERIOD_SECS as usize) {
            rotation.rotate(now);
            assert_eq!(ticketer.decrypt(&ticket).unwrap(), b"session");
            assert!(is_stored());
        }
        assert_ne!(ticketer.encrypt(b"session").unwrap()[..PERIOD_BYTES], ticket[..PERIOD_BYTES]);
        rotation.rotate(expires_at + 1);
        assert_eq!(ticketer.decrypt(&ticket), None);
        assert!(!is_stored());
    }

    #[test]
    fn the_next_key_is_known_before_it_is_used() {
        let data = tempfile::tempdir().unwrap();
        let (behind, _) = open(data.path(), NOON);
        let (ahead, _) = open(data.path(), NOON + PERIOD_SECS);
        assert_eq!(behind.decrypt(&ahead.encrypt(b"session").unwrap()).unwrap(), b"session");
    }

    #[test]
    fn tickets_differ_and_any_change_spoils_one() {
        let data = tempfile::tempdir().unwrap();
        let (ticketer, _) = open(data.path(), NOON);
        let count = 200;
        let tickets: HashSet<_> = (0..count).map(|_| ticketer.encrypt(b"same").unwrap()).collect();
        assert_eq!(tickets.len(), count);
        let ticket = tickets.into_iter().next().unwrap();
        for place in 0..ticket.len() {
            let mut changed = ticket.clone();
            changed[place] ^= 1;
            assert_eq!(ticketer.decrypt(&changed), None);
            assert_eq!(ticketer.decrypt(&ticket[..place]), None);
        }
    }

    #[test]
    fn keys_that_a_crash_left_behind_are_deleted() {
        let data = tempfile::tempdir().unwrap();
        let temporary = |name| data.path().join(format!("{}{name}", atomic_file::TEMPORARY_PREFIX));
        open(data.path(), NOON);
        fs::copy(data.path().join(KEYS_FILE), temporary("keys")).unwrap();
        fs::write(temporary("other"), "something that is still being written").unwrap();
        open(data.path(), NOON);
        assert!(!temporary("keys").exists() && temporary("other").exists());
    }

    #[test]
    fn tickets_work_after_the_clock_jumps_either_way() {
        let data = tempfile::tempdir().unwrap();
        let (ticketer, mut rotation) = open(data.path(), NOON);
        for now in [NOON + 1000 * PERIOD_SECS, 0, NOON] {
            let before = ticketer.encrypt(b"session").unwrap();
            rotation.rotate(now);
            assert_eq!(ticketer.decrypt(&before), None);
            assert_eq!(ticketer.decrypt(&ticketer.encrypt(b"new").unwrap()).unwrap(), b"new");
            assert_eq!(decode(&fs::read(data.path().join(KEYS_FILE)).unwrap()).len(), 2);
        }
    }

    #[test]
    fn keys_that_cannot_be_saved_are_used_and_saved_later() {
        let parent = tempfile::tempdir().unwrap();
        let data = parent.path().join("missing");
        let (ticketer, mut rotation) = open(&data, NOON);
        let ticket = ticketer.encrypt(b"session").unwrap();
        fs::create_dir(&data).unwrap();
        rotation.rotate(NOON);
        assert_eq!(open(&data, NOON).0.decrypt(&ticket).unwrap(), b"session");
    }
}
