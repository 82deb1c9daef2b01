//! Spares the server most of the check when it is empty, as it is when somebody moves in.
//!
//! No row can then meet a link, and what else only the server knows (its schemes, its blocklist,
//! the key's domains) depends on a row's domain and its target's origin alone. So once the server
//! has passed one row with those, plain rows like it pass here. Any doubt sends a row to the
//! server, which in any case judges every row again when it is written.

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::destination::Destination;
use crate::limits::{CLICKS_MAX, TARGET_MAX_BYTES};
use crate::link::{check_tags, check_title};
use crate::transfer::Row;

const PRECEDENTS_MAX: usize = 65_536;

/// A domain and a target's origin.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kind(u64);

#[derive(Default)]
pub struct Precedents(FxHashSet<Kind>);

impl Precedents {
    pub fn has(&self, kind: Kind) -> bool {
        self.0.contains(&kind)
    }

    pub fn add(&mut self, kind: Kind) {
        if self.0.len() < PRECEDENTS_MAX {
            self.0.insert(kind);
        }
    }
}

/// Absent if the row can neither follow a precedent nor set one.
pub fn kind(row: &Row<'_>, to: &Destination) -> Option<Kind> {
    let (origin, authority) = origin(&row.url).filter(|_| to.is_empty && is_plain(row))?;
    let domain = to.domain_of(row.domain);
    // A target on this server may close a loop, which depends on its path.
    let leads_here = to.is_own_host(authority.split(':').next()?);
    (!leads_here).then(|| Kind(xxh3_64_with_seed(origin.as_bytes(), xxh3_64(domain.as_bytes()))))
}

/// `scheme://authority`, and the authority, if nothing after them could make the URL invalid.
fn origin(url: &str) -> Option<(&str, &str)> {
    // Without an early exit, the compiler tests many bytes at once.
    let is_clean = url.bytes().fold(true, |clean, b| clean & b.is_ascii_graphic() & (b != b'\\'));
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    let in_authority = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b':');
    let (authority, path) = rest.split_at(rest.bytes().position(|b| !in_authority(b))?);
    let is_sure = is_clean && url.len() <= TARGET_MAX_BYTES && !authority.is_empty();
    (is_sure && path.starts_with('/')).then(|| (&url[..url.len() - path.len()], authority))
}

fn is_plain(row: &Row<'_>) -> bool {
    let history = &row.history;
    row.can_be_reused()
        && history.owner.is_none()
        && history.key_id.is_none()
        && history.clicks <= Some(CLICKS_MAX)
        && [history.created_at, history.updated_at].iter().flatten().all(|at| at.as_second() >= 0)
        && row.title.is_none_or(|title| check_title(title).is_ok())
        && check_tags(&row.tags).is_ok()
}
