//! Where the receipts lie, by their idempotency keys, and what room they use.

use std::io::{self, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use imbl::OrdMap;

use super::tree::{read_all, write_all};
use crate::store::log::Position;
use crate::store::receipt::{Account, ReceiptLedger, is_unexpired};
use crate::sys::clock::UnixSecs;

pub type ReceiptKey = [u8; 16];

#[derive(Clone, Default)]
pub struct Receipts {
    /// A tree, as a hash map of millions would stop everybody while it grows.
    by_key: OrdMap<ReceiptKey, ReceiptLocation>,
    pub ledger: ReceiptLedger,
}

#[derive(Clone, Copy, PartialEq, BorshDeserialize, BorshSerialize)]
pub struct ReceiptLocation {
    pub position: Position,
    pub account: Account,
    pub at: UnixSecs,
    pub bytes: u32,
}

impl Receipts {
    pub fn get(&self, key: &ReceiptKey) -> Option<&ReceiptLocation> {
        self.by_key.get(key)
    }

    /// Returns the receipt that it replaces.
    pub fn insert(&mut self, key: ReceiptKey, new: ReceiptLocation) -> Option<ReceiptLocation> {
        self.ledger.add(new.account, new.bytes.into());
        self.by_key
            .insert(key, new)
            .inspect(|old| self.ledger.remove(old.account, old.bytes.into()))
    }

    pub fn remove(&mut self, key: &ReceiptKey) -> Option<ReceiptLocation> {
        self.by_key.remove(key).inspect(|old| self.ledger.remove(old.account, old.bytes.into()))
    }

    pub fn expired(&self, now: UnixSecs) -> Vec<ReceiptKey> {
        let expired = self.by_key.iter().filter(|(_, kept)| !is_unexpired(kept.at, now));
        expired.map(|(key, _)| *key).collect()
    }
}

impl PartialEq for Receipts {
    fn eq(&self, other: &Self) -> bool {
        self.by_key == other.by_key
    }
}

impl FromIterator<(ReceiptKey, ReceiptLocation)> for Receipts {
    fn from_iter<I: IntoIterator<Item = (ReceiptKey, ReceiptLocation)>>(entries: I) -> Self {
        let mut receipts = Self::default();
        entries.into_iter().for_each(|(key, location)| _ = receipts.insert(key, location));
        receipts
    }
}

impl BorshSerialize for Receipts {
    fn serialize<W: Write>(&self, out: &mut W) -> io::Result<()> {
        write_all(self.by_key.len(), self.by_key.iter(), out)
    }
}

impl BorshDeserialize for Receipts {
    fn deserialize_reader<R: Read>(input: &mut R) -> io::Result<Self> {
        read_all(input)
    }
}
