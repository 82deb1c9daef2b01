//! The order in which a path is matched against codes, whatever holds the links.

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::code::fold_into;
use super::query;
use super::spelling::split_punctuation;
use crate::limits::CODE_MAX_BYTES;

/// Neither normalising nor folding shrinks a text to less than a third.
const SPELLING_MAX_BYTES: usize = 3 * CODE_MAX_BYTES;

/// The links of one domain: the stored ones, or those with a pending change laid over them.
pub trait LinkSource {
    type Link: Copy;

    fn exact(&self, code: &[u8]) -> Option<Self::Link>;
    fn folded(&self, folded: &[u8]) -> Option<Self::Link>;
    fn has_folded(&self) -> bool;
    /// False if no link has `match_query`.
    fn has_queries(&self) -> bool;
    fn forwards_path(link: Self::Link) -> bool;

    /// Whether a link matches no path with punctuation added.
    fn has_exact_path(_link: Self::Link) -> bool {
        false
    }

    /// Whether `code` is a deleted link whose visitors must not be sent to `fallback` instead. With
    /// `below`, it asks about the visitors of the paths below that code.
    fn blocks_fallback(&self, _code: &[u8], _below: bool, _heir: Self::Link) -> bool {
        false
    }

    /// As [`LinkSource::blocks_fallback`], for a link that ignored case and had this folded code. Such
    /// a link is remembered only if it was blocked, or is in the trash.
    fn blocks_any_case(&self, _folded: &[u8], _below: bool, _heir: Self::Link) -> bool {
        false
    }
}

/// A link, live or not, and the part of the path that follows its code.
#[derive(Clone, Copy)]
pub struct Match<'p, Link> {
    pub link: Link,
    /// As sent. Empty, or starts with a slash.
    pub rest: &'p str,
}

/// Buffers for decoding paths, so that a look-up allocates nothing.
pub struct Resolver {
    escaped: Vec<u8>,
    code: Vec<u8>,
    folded: Vec<u8>,
}

impl Default for Resolver {
    fn default() -> Self {
        let buffer = || Vec::with_capacity(2 * SPELLING_MAX_BYTES);
        Self { escaped: buffer(), code: buffer(), folded: buffer() }
    }
}

impl Resolver {
    /// Returns one that allocates only if a path needs it, for a single look-up.
    pub fn growing() -> Self {
        Self { escaped: Vec::new(), code: Vec::new(), folded: Vec::new() }
    }

    /// As [`Self::search`], but a link that matches the query too comes first.
    #[inline(always)]
    pub fn search_with_query<'p, L: LinkSource>(
        &mut self,
        links: &L,
        path: &'p str,
        query: Option<&str>,
    ) -> Option<Match<'p, L::Link>> {
        match query {
            Some(query) if links.has_queries() => self.query_first(links, path, query),
            _ => self.search(links, path),
        }
    }

    #[inline(never)]
    fn query_first<'p, L: LinkSource>(
        &mut self,
        links: &L,
        path: &'p str,
        query: &str,
    ) -> Option<Match<'p, L::Link>> {
        if self.spell_with_query(path, query, links.has_folded()).is_none() {
            return self.search(links, path);
        }
        if let Some(link) = links.exact(&self.code) {
            return Some(Match { link, rest: "" });
        }
        let in_any_case = links.folded(&self.folded).map(|link| Match { link, rest: "" });
        let found = in_any_case.or_else(|| self.search(links, path))?;
        self.spell_with_query(path, query, links.has_folded());
        let is_withheld = links.blocks_fallback(&self.code, false, found.link)
            || (in_any_case.is_none() && links.blocks_any_case(&self.folded, false, found.link));
        (!is_withheld).then_some(found)
    }

    /// Sets the buffers to the code that a path and a query would have, if a link could have it.
    fn spell_with_query(&mut self, path: &str, query: &str, fold: bool) -> Option<()> {
        self.clear();
        self.push(path, fold)?;
        let start = self.code.len();
        self.code.push(b'?');
        query::write_canonical(query, &mut self.code);
        if fold {
            fold_into(&self.code[start..], &mut self.folded);
        }
        (start + 2..=SPELLING_MAX_BYTES).contains(&self.code.len()).then_some(())
    }

    /// Finds the link for `path`, which is as sent, without its first slash.
    #[inline(always)]
    pub fn search<'p, L: LinkSource>(
        &mut self,
        links: &L,
        path: &'p str,
    ) -> Option<Match<'p, L::Link>> {
        // Codes are stored in NFC, so a path that equals one needs no normalising.
        if !path.bytes().any(|byte| byte == b'%')
            && let Some(link) = links.exact(path.as_bytes())
        {
            return Some(Match { link, rest: "" });
        }
        self.inexact(links, path)
    }

    #[inline(never)]
    fn inexact<'p, L: LinkSource>(
        &mut self,
        links: &L,
        path: &'p str,
    ) -> Option<Match<'p, L::Link>> {
        let whole = self.try_whole_path(links, path, |this, accept| this.look_up(links, accept));
        let whole = whole.map(|link| Match { link, rest: "" });
        let found = whole.or_else(|| {
            let mut longest = None;
            self.for_each_prefix(links, path, |this, rest| {
                let link = this.look_up(links, L::forwards_path);
                longest = link.map(|link| Match { link, rest }).or(longest);
            });
            longest
        })?;
        (!self.is_blocked_by_deleted(links, path, found)).then_some(found)
    }

    /// Whether a deleted link would have matched the path before `found` did, and forbids it.
    fn is_blocked_by_deleted<L: LinkSource>(
        &mut self,
        links: &L,
        path: &str,
        found: Match<'_, L::Link>,
    ) -> bool {
        let whole = self.try_whole_path(links, path, |this, accept| {
            match links.blocks_fallback(&this.code, false, found.link) {
                true => Some(true),
                false if this.look_up(links, accept).is_some() => Some(false),
                false => links.blocks_any_case(&this.folded, false, found.link).then_some(true),
            }
        });
        whole.unwrap_or_else(|| {
            let (mut blocked, mut in_any_case) = (false, false);
            self.for_each_prefix(links, path, |this, rest| {
                blocked |= rest.len() <= found.rest.len()
                    && links.blocks_fallback(&this.code, true, found.link);
                in_any_case = (in_any_case
                    || links.blocks_any_case(&this.folded, true, found.link))
                    && this.look_up(links, L::forwards_path).is_none();
            });
            blocked || in_any_case
        })
    }

    /// Tries the whole path, and then that without its trailing punctuation. Each attempt is also
    /// told which links may match that way.
    fn try_whole_path<L: LinkSource, T>(
        &mut self,
        links: &L,
        path: &str,
        attempt: impl Fn(&Self, fn(L::Link) -> bool) -> Option<T>,
    ) -> Option<T> {
        self.clear();
        self.push(path, links.has_folded())?;
        attempt(self, |_| true).or_else(|| {
            let trailing = split_punctuation(&self.code).1.len();
            self.code.truncate(self.code.len() - trailing);
            self.folded.truncate(self.folded.len().saturating_sub(trailing));
            (trailing > 0).then(|| attempt(self, |link| !L::has_exact_path(link)))?
        })
    }

    /// Visits each code that the path could start with, and the rest of the path. It goes from the
    /// left, so that each segment is decoded once however many there are.
    fn for_each_prefix<'p>(
        &mut self,
        links: &impl LinkSource,
        path: &'p str,
        mut visit: impl FnMut(&Self, &'p str),
    ) {
        self.clear();
        let mut start = 0;
        for slash in memchr::memchr_iter(b'/', path.as_bytes()) {
            // A code may end before the slash, or with it.
            for piece in [&path[start..slash], "/"] {
                if piece.is_empty() || self.push(piece, links.has_folded()).is_none() {
                    return;
                }
                visit(self, &path[slash..]);
            }
            start = slash + 1;
        }
    }

    fn look_up<L: LinkSource>(
        &self,
        links: &L,
        accept: impl Fn(L::Link) -> bool,
    ) -> Option<L::Link> {
        let accepted = |link: Option<L::Link>| link.filter(|&link| accept(link));
        accepted(links.exact(&self.code)).or_else(|| accepted(links.folded(&self.folded)))
    }

    fn clear(&mut self) {
        self.code.clear();
        self.folded.clear();
    }

    /// Appends a piece of a path, decoded and normalised as codes are. Returns `None` if no code could
    /// hold it.
    fn push(&mut self, piece: &str, fold: bool) -> Option<()> {
        let start = self.code.len();
        self.escaped.clear();
        self.escaped.extend(percent_decode_str(piece).take(SPELLING_MAX_BYTES + 1));
        // An escaped `?` must not pass for the start of a code's query.
        if start + self.escaped.len() > SPELLING_MAX_BYTES || self.escaped.contains(&b'?') {
            return None;
        }
        if self.escaped.is_ascii() {
            self.code.extend_from_slice(&self.escaped);
        } else {
            for character in str::from_utf8(&self.escaped).ok()?.nfc() {
                self.code.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        if fold {
            fold_into(&self.code[start..], &mut self.folded);
        }
        Some(())
    }
}
