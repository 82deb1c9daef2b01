//! Where the notes lie, what room they take, and which are past their bounds.

use std::io::{self, Read, Write};
use std::ops::{Index, IndexMut, RangeBounds, RangeInclusive};

use borsh::{BorshDeserialize, BorshSerialize};
use imbl::{OrdMap, OrdSet};

use super::tree::{read_all, write_all};
use crate::limits::NOTE_OVERHEAD_BYTES;
use crate::link::LinkId;
use crate::store::log::Position;
use crate::store::notes::{NoteKey, Retention, Topic};
use crate::sys::clock::UnixSecs;

/// A link's oldest note is looked for among so many. That is all of its reports, and its versions
/// are in order anyway.
const OLDEST_AMONG: usize = 256;

#[derive(Clone, PartialEq)]
pub struct Notes([TopicIndex; 3]);

#[derive(Clone, Copy, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct NoteLocation {
    pub position: Position,
    pub at: UnixSecs,
    pub account: u64,
    pub bytes: u32,
}

impl NoteLocation {
    fn charge(&self) -> u64 {
        u64::from(self.bytes) + NOTE_OVERHEAD_BYTES
    }
}

/// The notes of one topic. A clone shares its trees, which all follow from `by_key`.
#[derive(Clone, Default, PartialEq)]
pub struct TopicIndex {
    link_bytes: Option<u64>,
    by_key: OrdMap<NoteKey, NoteLocation>,
    by_age: OrdSet<(UnixSecs, NoteKey)>,
    by_account: OrdSet<(u64, UnixSecs, NoteKey)>,
    account_bytes: OrdMap<u64, u64>,
    /// The same as `account_bytes`, in order of the bytes.
    heaviest: OrdSet<(u64, u64)>,
    /// The bytes of the links that have more than `link_bytes`.
    overfull_links: OrdMap<LinkId, u64>,
    total_bytes: u64,
}

impl TopicIndex {
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn get(&self, key: NoteKey) -> Option<&NoteLocation> {
        self.by_key.get(&key)
    }

    pub fn range(
        &self,
        keys: impl RangeBounds<NoteKey>,
    ) -> impl DoubleEndedIterator<Item = (&NoteKey, &NoteLocation)> {
        self.by_key.range(keys)
    }

    /// Returns the note that it replaces.
    pub fn insert(&mut self, key: NoteKey, new: NoteLocation) -> Option<NoteLocation> {
        let old = self.by_key.insert(key, new);
        old.inspect(|old| self.uncount(key, old));
        self.by_age.insert((new.at, key));
        self.by_account.insert((new.account, new.at, key));
        self.update_account(new.account, |bytes| bytes + new.charge());
        if let Some(most) = self.link_bytes {
            let sum = || self.range(keys_of(key.id)).map(|(_, it)| it.charge()).sum();
            let bytes = self.overfull_links.get(&key.id).map_or_else(sum, |it| it + new.charge());
            if bytes > most {
                self.overfull_links.insert(key.id, bytes);
            }
        }
        old
    }

    pub fn remove(&mut self, key: NoteKey) -> Option<NoteLocation> {
        self.by_key.remove(&key).inspect(|old| self.uncount(key, old))
    }

    /// Returns up to `most` notes that are past a bound, as if each were removed in turn.
    pub fn due(&self, kept: Retention, now: UnixSecs, most: usize) -> Vec<NoteKey> {
        let mut rest = self.clone();
        let next = || rest.next_due(kept, now).inspect(|key| _ = rest.remove(*key));
        std::iter::from_fn(next).take(most).collect()
    }

    fn next_due(&self, kept: Retention, now: UnixSecs) -> Option<NoteKey> {
        let &(at, oldest) = self.by_age.get_min()?;
        if !kept.keeps(at, now) {
            return Some(oldest);
        }
        if let Some((id, _)) = self.overfull_links.get_min() {
            let first = self.range(keys_of(*id)).take(OLDEST_AMONG);
            return first.min_by_key(|(_, note)| note.at).map(|(key, _)| *key);
        }
        let &(bytes, account) = self.heaviest.get_max()?;
        let is_over = bytes > kept.account_bytes || self.total_bytes > kept.total_bytes;
        let own = is_over.then(|| self.by_account.get_next(&(account, 0, NoteKey::default())));
        own.flatten().map(|(_, _, key)| *key)
    }

    fn uncount(&mut self, key: NoteKey, old: &NoteLocation) {
        self.by_age.remove(&(old.at, key));
        self.by_account.remove(&(old.account, old.at, key));
        self.update_account(old.account, |bytes| bytes - old.charge());
        let left = self.overfull_links.remove(&key.id).map(|bytes| bytes - old.charge());
        self.overfull_links.extend(left.filter(|_| left > self.link_bytes).map(|it| (key.id, it)));
    }

    fn update_account(&mut self, account: u64, update: impl FnOnce(u64) -> u64) {
        let was = self.account_bytes.get(&account).copied().unwrap_or(0);
        let is = update(was);
        self.total_bytes = self.total_bytes + is - was;
        self.heaviest.remove(&(was, account));
        if is == 0 {
            self.account_bytes.remove(&account);
        } else {
            self.account_bytes.insert(account, is);
            self.heaviest.insert((is, account));
        }
    }
}

/// Returns the keys that the notes of one link can have.
pub fn keys_of(id: LinkId) -> RangeInclusive<NoteKey> {
    NoteKey { id, number: 0 }..=NoteKey { id, number: u64::MAX }
}

impl Notes {
    /// Removes the notes that go with a link, and returns them.
    pub fn remove_link(&mut self, id: LinkId) -> Vec<NoteLocation> {
        let mut removed = Vec::new();
        for topic in self.0.iter_mut().filter(|topic| topic.link_bytes.is_some()) {
            let keys = Vec::from_iter(topic.range(keys_of(id)).map(|(key, _)| *key));
            removed.extend(keys.into_iter().filter_map(|key| topic.remove(key)));
        }
        removed
    }
}

impl Default for Notes {
    fn default() -> Self {
        Self(Topic::ALL.map(|it| TopicIndex { link_bytes: it.link_bytes(), ..Default::default() }))
    }
}

impl Index<Topic> for Notes {
    type Output = TopicIndex;

    fn index(&self, topic: Topic) -> &TopicIndex {
        &self.0[topic as usize]
    }
}

impl IndexMut<Topic> for Notes {
    fn index_mut(&mut self, topic: Topic) -> &mut TopicIndex {
        &mut self.0[topic as usize]
    }
}

impl BorshSerialize for Notes {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        self.0.iter().try_for_each(|it| write_all(it.by_key.len(), it.by_key.iter(), out))
    }
}

impl BorshDeserialize for Notes {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        let mut notes = Self::default();
        for topic in &mut notes.0 {
            let all: Vec<_> = read_all(input)?;
            all.into_iter().for_each(|(key, location)| _ = topic.insert(key, location));
        }
        Ok(notes)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const NOTE_BYTES: u64 = 1000;

    fn index_of(link_notes: u64, notes: &[(LinkId, u64, UnixSecs)]) -> TopicIndex {
        let mut index =
            TopicIndex { link_bytes: Some(link_notes * NOTE_BYTES), ..Default::default() };
        let bytes = (NOTE_BYTES - NOTE_OVERHEAD_BYTES) as u32;
        for (number, &(id, account, at)) in (0..).zip(notes) {
            let location = NoteLocation { position: Position(number), at, account, bytes };
            index.insert(NoteKey { id, number }, location);
        }
        index
    }

    #[test]
    fn each_bound_takes_the_oldest_notes_of_whoever_is_past_it() {
        // Each is a link, an account and a time. Account 7 has four notes, of which link 2 has three.
        let notes = [(1, 8, 10), (2, 7, 30), (2, 7, 20), (3, 7, 15), (2, 7, 40)];
        let due = |link_notes, secs, account: u64, total: u64| {
            let (account_bytes, total_bytes) = (account * NOTE_BYTES, total * NOTE_BYTES);
            let kept = Retention { age: Duration::from_secs(secs), account_bytes, total_bytes };
            Vec::from_iter(index_of(link_notes, &notes).due(kept, 50, 9).iter().map(|it| it.number))
        };
        assert_eq!(due(3, 41, 4, 5), [0_u64; 0]);
        assert_eq!(due(3, 35, 4, 5), [0, 3]);
        assert_eq!(due(1, 41, 4, 5), [2, 1]);
        assert_eq!(due(3, 41, 2, 5), [3, 2]);
        assert_eq!(due(3, 41, 4, 2), [3, 2, 1]);
    }

    #[test]
    fn any_order_of_changes_gives_the_index_that_a_checkpoint_gives() {
        let (mut random, mut notes) = (fastrand::Rng::with_seed(1), Notes::default());
        for _ in 0..3000 {
            let key = NoteKey { id: random.u64(..4), number: random.u64(..12) };
            let (at, account, bytes) = (random.u64(..9), random.u64(..3), random.u32(..8000));
            let location = NoteLocation { position: Position(0), at, account, bytes };
            match random.u8(..20) {
                0 => drop(notes.remove_link(key.id)),
                1..6 => _ = notes[Topic::Reports].remove(key),
                _ => _ = notes[Topic::Reports].insert(key, location),
            }
            assert!(borsh::from_slice::<Notes>(&borsh::to_vec(&notes).unwrap()).unwrap() == notes);
        }
    }
}
