//! A raw event as sinks receive it, and the batches of them that the spool holds.
//!
//! A batch is `SHOPSPOL`, the format version and the number of rows (u32 each, little-endian), a
//! random 16-byte token, the rows, and an xxh3-64 of all that. A row is its time and link as
//! varints, then its texts: each the number of an earlier text, or 0 and the text itself.

use std::collections::HashMap;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::sys::{random, varint};

pub const FORMAT_VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 32;
const MAGIC: &[u8; 8] = b"SHOPSPOL";
const TEXTS_PER_ROW: usize = 11;
const BATCH_MAX_ROWS: u32 = 32 * 1024;
/// Well under the smallest spool.
const BATCH_MAX_BYTES: usize = 2 << 20;

/// One click. The fields are the keys of its JSON, and the columns in ClickHouse.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ClickRow<'a> {
    /// Unique to the event and the same on a resend. Filled in when a batch is read.
    pub id: String,
    /// Unix seconds.
    pub time: u64,
    pub link_id: u64,
    pub domain: &'a str,
    pub code: &'a str,
    pub kind: &'a str,
    pub address: &'a str,
    pub country: &'a str,
    pub referrer: &'a str,
    pub referrer_url: &'a str,
    pub browser: &'a str,
    pub system: &'a str,
    pub device: &'a str,
    pub user_agent: &'a str,
}

impl<'a> ClickRow<'a> {
    /// Returns the text fields, in the order in which they are stored.
    fn texts(&mut self) -> [&mut &'a str; TEXTS_PER_ROW] {
        [
            &mut self.domain,
            &mut self.code,
            &mut self.kind,
            &mut self.address,
            &mut self.country,
            &mut self.referrer,
            &mut self.referrer_url,
            &mut self.browser,
            &mut self.system,
            &mut self.device,
            &mut self.user_agent,
        ]
    }
}

/// Returns the rows as JSON, one on each line.
pub fn json_lines(rows: &[ClickRow<'_>]) -> Vec<u8> {
    let mut lines = Vec::new();
    for row in rows {
        serde_json::to_writer(&mut lines, row).expect("a row is plain data");
        lines.push(b'\n');
    }
    lines
}

/// A batch being filled.
#[derive(Default)]
pub struct OpenBatch {
    rows: u32,
    bytes: Vec<u8>,
    numbers: HashMap<Box<str>, u64>,
}

impl OpenBatch {
    pub fn push(&mut self, mut row: ClickRow<'_>) {
        self.rows += 1;
        varint::put(&mut self.bytes, row.time);
        varint::put(&mut self.bytes, row.link_id);
        for &mut text in row.texts() {
            if let Some(&number) = self.numbers.get(text) {
                varint::put(&mut self.bytes, number);
            } else {
                self.numbers.insert(text.into(), self.numbers.len() as u64 + 1);
                varint::put(&mut self.bytes, 0);
                varint::put_bytes(&mut self.bytes, text.as_bytes());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_MAX_ROWS || self.bytes.len() >= BATCH_MAX_BYTES
    }

    /// Finishes the batch and gives it a token. The token is random, since a restored or copied
    /// data folder would repeat a counter's values for other rows.
    pub fn seal(self) -> SealedBatch {
        let token = random::bytes::<16>();
        let (version, rows) = (FORMAT_VERSION.to_le_bytes(), self.rows.to_le_bytes());
        let mut bytes = [&MAGIC[..], &version, &rows, &token, &self.bytes].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        SealedBatch(bytes)
    }
}

/// The bytes of a spool file.
pub struct SealedBatch(pub Vec<u8>);

/// Returns the format version and the number of rows from a batch's header, unverified.
pub fn read_header(bytes: &[u8]) -> Option<(u32, u32)> {
    let (version, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
    Some((u32::from_le_bytes(*version), u32::from_le_bytes(*rest.first_chunk()?)))
}

impl SealedBatch {
    pub fn token(&self) -> String {
        hex::encode(self.0.get(16..HEADER_BYTES).unwrap_or_default())
    }

    /// Decodes the rows, or returns `None` if the batch is damaged.
    pub fn rows(&self) -> Option<Vec<ClickRow<'_>>> {
        let (contents, checksum) = self.0.split_last_chunk()?;
        if xxh3_64(contents) != u64::from_le_bytes(*checksum) {
            return None;
        }
        let (token, mut rest) = (self.token(), contents.get(HEADER_BYTES..)?);
        let (mut rows, mut texts) = (Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (time, link_id) = (varint::take(&mut rest)?, varint::take(&mut rest)?);
            let id = format!("{token}-{}", rows.len());
            let mut row = ClickRow { id, time, link_id, ..ClickRow::default() };
            for field in row.texts() {
                let number = varint::take(&mut rest)? as usize;
                if number == 0 {
                    texts.push(str::from_utf8(varint::take_bytes(&mut rest)?).ok()?);
                }
                *field = if number == 0 { texts.last()? } else { texts.get(number - 1)? };
            }
            rows.push(row);
        }
        Some(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_the_first_format_is_read_whole() {
        let batch =
            SealedBatch(include_bytes!("../../../tests/fixtures/format-1/spool.batch").into());
        let row = |time, place| ClickRow {
            id: format!("000102030405060708090a0b0c0d0e0f-{place}"),
            time,
            link_id: 5,
            domain: "s.example",
            code: "sale",
            kind: "human",
            address: "192.0.2.0",
            country: "FR",
            referrer: "news.example",
            referrer_url: "https://news.example/a",
            browser: "Firefox",
            system: "Linux",
            device: "desktop",
            user_agent: "Mozilla/5.0",
        };
        assert_eq!(batch.rows().unwrap(), [row(100, 0), row(101, 1)]);
    }
}
