//! Which targets are banned, and where the bans lie.

use std::io::{self, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use imbl::{OrdMap, OrdSet};

use super::tree::{read_all, write_all};
use crate::store::log::Position;

#[derive(Clone, Default, PartialEq)]
pub struct Bans {
    by_link: OrdMap<u64, StoredBan>,
    /// Each target's hash, with each link that bans it.
    by_target: OrdSet<(u64, u64)>,
}

#[derive(Clone, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct StoredBan {
    pub position: Position,
    pub bytes: u32,
    pub targets: Vec<u64>,
}

impl Bans {
    pub fn is_empty(&self) -> bool {
        self.by_link.is_empty()
    }

    pub fn has_target(&self, hash: u64) -> bool {
        self.by_target.range((hash, 0)..=(hash, u64::MAX)).next().is_some()
    }

    pub fn position(&self, link: u64) -> Option<Position> {
        Some(self.by_link.get(&link)?.position)
    }

    /// The link must have no ban.
    pub fn insert(&mut self, link: u64, ban: StoredBan) {
        self.by_target.extend(ban.targets.iter().map(|target| (*target, link)));
        self.by_link.insert(link, ban);
    }

    pub fn remove(&mut self, link: u64) -> Option<StoredBan> {
        let old = self.by_link.remove(&link)?;
        old.targets.iter().for_each(|target| _ = self.by_target.remove(&(*target, link)));
        Some(old)
    }
}

impl BorshSerialize for Bans {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        write_all(self.by_link.len(), self.by_link.iter(), out)
    }
}

impl BorshDeserialize for Bans {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        let (mut bans, all): (_, Vec<_>) = (Self::default(), read_all(input)?);
        all.into_iter().for_each(|(link, ban)| bans.insert(link, ban));
        Ok(bans)
    }
}
