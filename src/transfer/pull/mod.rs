//! Copies the links of a running Shlink or YOURLS into a file in our export format, which is then
//! imported as any other.
//!
//! Both products number their pages, so a delete at the source, or its own order of equal rows, can move
//! a link past the reader. So the seams of the pages are checked and the links are counted, and all are read
//! again in another order if any may be missing.

mod shlink;
mod source;
mod yourls;

use std::collections::HashMap;
use std::io::{BufWriter, Write};

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

pub use self::source::KEY_VARIABLE;
use self::source::{Reply, Source};
use super::ReadOptions;
use super::limits::ROWS_MAX;
use super::temp_copy::in_tmpdir;
use crate::limits::TITLE_MAX_BYTES;
use crate::link::Product;
use crate::sys::terminal::printable;

/// A power of two, so that a smaller page starts where a larger one did.
const PAGE_LINKS: u64 = 1024;

/// What differs between the products.
struct Api {
    /// The orders in which to read, by the product's names for them.
    orders: [&'static str; 3],
    /// Asks for so many links, in an order, from an offset on.
    fetch: fn(&Source<'_>, u64, &str, u64) -> anyhow::Result<Reply>,
    /// Returns a page's links, and how many all pages have.
    unpack: fn(Reply) -> anyhow::Result<(Vec<Value>, Value)>,
    /// The field that tells links apart.
    short_url: &'static str,
    /// Returns a link's fields under the names of our export.
    translate: fn(&Source<'_>, &Value) -> anyhow::Result<Value>,
}

/// Returns the file. `note` is told of retries and further readings.
pub fn pull(
    product: Product,
    (url, key): (&str, &str),
    options: &ReadOptions,
    note: &dyn Fn(&str),
) -> anyhow::Result<NamedTempFile> {
    let api = match product {
        Product::Yourls => &yourls::API,
        Product::Shlink => &shlink::API,
    };
    let file = tempfile::Builder::new()
        .prefix("shorthop-pull-")
        .suffix(".jsonl")
        .tempfile()
        .map_err(in_tmpdir)?;
    let (source, max_rows) = (Source::new(url, key, note)?, options.max_rows.unwrap_or(ROWS_MAX));
    let mut pull = Pull { api, source, max_rows, out: BufWriter::new(file), seen: HashMap::new() };
    for reading in 0..api.orders.len() {
        if pull.read_all(reading)? {
            return Ok(pull.out.into_inner().map_err(|it| in_tmpdir(it.into_error()))?);
        }
        note("some links may have been passed over, so all are read again");
    }
    bail!("its links kept moving between pages: try again while nobody deletes any")
}

struct Pull<'a> {
    api: &'static Api,
    source: Source<'a>,
    max_rows: u64,
    out: BufWriter<NamedTempFile>,
    /// The hash of each short URL that has been written, and the last reading that has met it.
    seen: HashMap<u128, usize>,
}

impl Pull<'_> {
    /// Reads every page once. Returns whether no link can be missing.
    fn read_all(&mut self, reading: usize) -> anyhow::Result<bool> {
        let (order, mut offset, mut size) = (self.api.orders[reading], 0, PAGE_LINKS);
        let (mut first_total, mut has_moved) = (None, false);
        loop {
            let reply = (self.api.fetch)(&self.source, size, order, offset)?;
            if reply.status == 413 && size > 1 {
                size /= 2;
                continue;
            }
            let (links, total) = (self.api.unpack)(reply)?;
            // PHP writes a number from a database as a text.
            let total = total
                .as_u64()
                .or_else(|| total.as_str()?.parse().ok())
                .context("its reply has no count of links")?;
            ensure!(
                total <= self.max_rows,
                "it has {total} links, which is more than --max-rows allows"
            );
            links
                .iter()
                .take(size as usize)
                .try_for_each(|link| self.add(link, reading).map(drop))?;
            // After a delete, the link just before this page is one that no page has had.
            if offset > 0 {
                let (before, _) =
                    (self.api.unpack)((self.api.fetch)(&self.source, 1, order, offset - 1)?)?;
                has_moved |= before.first().map_or(Ok(true), |link| self.add(link, reading))?;
            }
            let first_total = *first_total.get_or_insert(total);
            offset += size;
            if offset >= total || links.is_empty() {
                return Ok(!has_moved && self.seen.len() as u64 >= first_total);
            }
        }
    }

    /// Writes a link, unless it has been written. Returns whether it is new to this reading.
    fn add(&mut self, link: &Value, reading: usize) -> anyhow::Result<bool> {
        let short_url =
            link[self.api.short_url].as_str().context("one of its links has no short URL")?;
        if let Some(last) = self.seen.insert(xxh3_128(short_url.as_bytes()), reading) {
            return Ok(last != reading);
        }
        let mut row = (self.api.translate)(&self.source, link)?;
        row["short_url"] = short_url.into();
        // By these the file is known as ours, and its values are taken exactly. The code is in the short URL.
        for name in ["code", "redirect_status", "forward_path", "key_id"] {
            row[name] = json!(null);
        }
        if let Some(title) = row["title"].as_str().filter(|it| it.len() > TITLE_MAX_BYTES) {
            (self.source.note)(&format!(
                "the title of {} is cut to {TITLE_MAX_BYTES} bytes",
                printable(short_url)
            ));
            row["title"] = title[..title.floor_char_boundary(TITLE_MAX_BYTES)].into();
        }
        Ok(writeln!(self.out, "{row}").map(|()| true).map_err(in_tmpdir)?)
    }
}
