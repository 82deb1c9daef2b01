//! The TLS sessions that QUIC clients may resume, each of them once.
//!
//! Early data is safe only if a second use of its session fails, so sessions stay in this process
//! instead of going to the client as tickets. rustls's own store searches a list to remove one.

use std::fmt;

use parking_lot::Mutex;
use rustls::server::StoresServerSessions;

use crate::sys::clock::{UnixSecs, unix_now};

/// A session takes about 200 bytes.
const SESSIONS_MAX: usize = 256 * 1024;
const WAYS: usize = 8;
/// What rustls tells the client.
const LIFETIME_SECS: u64 = 24 * 3600;

struct Session {
    id: [u8; 32],
    stored: UnixSecs,
    state: Vec<u8>,
}

/// Sets of sessions, oldest first. A session's random ID picks its set.
pub struct SingleUseSessions(Box<[Mutex<Vec<Session>>]>);

impl Default for SingleUseSessions {
    fn default() -> Self {
        Self::with_sets(SESSIONS_MAX / WAYS)
    }
}

impl SingleUseSessions {
    fn with_sets(count: usize) -> Self {
        Self((0..count).map(|_| Mutex::default()).collect())
    }

    fn set_of(&self, id: &[u8; 32]) -> &Mutex<Vec<Session>> {
        &self.0[u32::from_le_bytes([id[0], id[1], id[2], id[3]]) as usize % self.0.len()]
    }

    fn put_at(&self, id: [u8; 32], mut state: Vec<u8>, now: UnixSecs) {
        state.shrink_to_fit();
        let mut set = self.set_of(&id).lock();
        if set.len() == WAYS {
            set.remove(0);
        }
        set.push(Session { id, stored: now, state });
    }

    fn take_at(&self, id: &[u8; 32], now: UnixSecs) -> Option<Vec<u8>> {
        let mut set = self.set_of(id).lock();
        let index = set.iter().position(|session| session.id == *id)?;
        let session = set.remove(index);
        (now < session.stored + LIFETIME_SECS).then_some(session.state)
    }
}

impl fmt::Debug for SingleUseSessions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SingleUseSessions")
    }
}

impl StoresServerSessions for SingleUseSessions {
    fn put(&self, id: Vec<u8>, state: Vec<u8>) -> bool {
        id.try_into().map(|id| self.put_at(id, state, unix_now())).is_ok()
    }

    /// Only TLS 1.2 reads a session without using it up.
    fn get(&self, _id: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.take_at(id.try_into().ok()?, unix_now())
    }

    fn can_cache(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_works_once_until_it_is_old_or_pushed_out() {
        let sessions = SingleUseSessions::with_sets(1);
        (0..=WAYS as u8).for_each(|number| sessions.put_at([number; 32], vec![number], 100));
        assert_eq!(sessions.take_at(&[0; 32], 100), None);
        assert_eq!(sessions.take_at(&[1; 32], 99 + LIFETIME_SECS), Some(vec![1]));
        assert_eq!(sessions.take_at(&[1; 32], 100), None);
        assert_eq!(sessions.take_at(&[2; 32], 100 + LIFETIME_SECS), None);
        assert_eq!(sessions.take(b"short"), None);
    }
}
