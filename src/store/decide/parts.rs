//! Receipts of a request whose rows are decided by several databases.
//!
//! Each database keeps a receipt of its own rows, under a key made from the request's and its number.
//! A database that takes over slots gets a copy of all receipts. So whichever one a row goes to when
//! the request is sent again, it finds out whether that row was decided.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_128;

use crate::store::overlay::Overlay;
use crate::store::{Idempotency, Outcome, Part, Receipt, ReceiptRow};
use crate::sys::clock::UnixSecs;

/// The rows that earlier attempts have decided, by their places.
#[derive(Default)]
pub struct EarlierRows(pub BTreeMap<u32, (ReceiptRow, UnixSecs)>);

impl EarlierRows {
    /// Fails with the receipt of another request that has used the same key.
    pub fn read(
        overlay: &Overlay,
        request: Idempotency,
        part: &Part,
        now: UnixSecs,
    ) -> Result<Self, Receipt> {
        let mut rows = BTreeMap::new();
        for database in 0..part.databases {
            let Some(receipt) = overlay.receipt(key_of_part(request.key, database), now) else {
                continue;
            };
            if receipt.request.fingerprint != request.fingerprint {
                return Err(receipt);
            }
            let decided = receipt.rows.into_iter().map(|row| (row, receipt.at));
            rows.extend(receipt.places.into_iter().zip(decided));
        }
        Ok(Self(rows))
    }

    /// Returns the receipt of these rows and of a part's. It is an ordinary one if that is all of them.
    pub fn receipt(
        self,
        mut request: Idempotency,
        part: &Part,
        outcomes: &[Outcome],
        now: UnixSecs,
    ) -> Receipt {
        let mut rows: BTreeMap<_, _> =
            self.0.into_iter().map(|(place, (row, _))| (place, row)).collect();
        rows.extend(part.places.iter().copied().zip(outcomes.iter().map(Outcome::receipt_row)));
        let mut places = Vec::new();
        if part.places.len() < part.request_rows {
            (request.key, places) =
                (key_of_part(request.key, part.database), rows.keys().copied().collect());
        }
        Receipt { places, ..Receipt::new(request, now, rows.into_values()) }
    }
}

fn key_of_part(key: [u8; 16], database: u16) -> [u8; 16] {
    xxh3_128(&[&key[..], &database.to_le_bytes()].concat()).to_le_bytes()
}
