//! Which of the 4,096 slots a link lies in, and which slots a shard holds.
//!
//! Slots are stored in the database, so their calculation must never change.

use std::ops::Range;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use xxhash_rust::xxh3::xxh3_64;

use crate::link::{DomainId, fold};

pub(super) const SLOTS: u16 = 4096;
const TRAILING_PUNCTUATION: &[u8] = b".,;:!)]>'\"";

/// Returns a code's slot. It depends only on what all spellings that can match a link share: the
/// first segment, folded and without a query or trailing punctuation.
pub fn slot_of_code(domain: DomainId, code: &[u8]) -> u16 {
    let mut segment =
        fold(code.split(|byte| matches!(byte, b'/' | b'?')).next().unwrap_or_default());
    while segment.pop_if(|last| TRAILING_PUNCTUATION.contains(last)).is_some() {}
    (xxh3_64(&[&domain.to_le_bytes(), &segment[..]].concat()) % u64::from(SLOTS)) as u16
}

/// Returns the slot of a request's path, given as sent but without its first slash.
pub fn slot_of_path(domain: DomainId, path: &str) -> u16 {
    let segment: Vec<u8> = percent_decode_str(path).take_while(|byte| *byte != b'/').collect();
    slot_of_code(domain, &segment)
}

/// Part `index` of `parts`. Parts 2I and 2I+1 of 2N together hold what part I of N does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub index: u16,
    pub parts: u16,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, parts: 1 };

    pub fn slots(self) -> Range<u16> {
        let start = |index| (u32::from(index) * u32::from(SLOTS) / u32::from(self.parts)) as u16;
        start(self.index)..start(self.index + 1)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(i, n)| i.parse().ok().zip(n.parse().ok()));
        let shard = numbers.map(|(index, parts)| Self { index, parts });
        shard
            .filter(|shard| shard.index < shard.parts && shard.parts <= SLOTS)
            .ok_or("give I/N, such as 0/2, with I from 0 and below N, and N at most 4096")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_fixed_for_good() {
        let slots = [(0, "abc1234"), (1, "abc1234"), (0, "docs/a"), (0, "café"), (7, "😀")]
            .map(|(domain, code)| slot_of_code(domain, code.as_bytes()));
        assert_eq!(slots, [2354, 546, 3856, 2977, 2699]);
    }

    #[test]
    fn every_spelling_that_can_match_has_the_links_slot() {
        for (code, paths) in [
            ("Café", &["caf%C3%A9", "CAFE%CC%81", "Café).", "café/more/%FF", "caf%C3%A9%2F"][..]),
            ("Straße/a!", &["STRASSE/A!", "strasse%2Fa!", "Stra%C3%9Fe/a!/b"]),
            ("index.php?id=1", &["index.php", "INDEX.PHP"]),
            ("?p=1", &[""]),
            ("end.", &["end.", "end.%CD%BE", "END./"]),
        ] {
            for path in paths {
                assert_eq!(slot_of_path(3, path), slot_of_code(3, code.as_bytes()), "{path}");
            }
        }
    }

    #[test]
    fn parts_cover_all_slots_and_split_in_two() {
        for parts in [1, 2, 3, 7, 100, 2048] {
            let slots = |index, parts| Shard { index, parts }.slots();
            assert!((0..parts).flat_map(|index| slots(index, parts)).eq(0..SLOTS));
            for index in 0..parts {
                let halves = slots(2 * index, 2 * parts).chain(slots(2 * index + 1, 2 * parts));
                assert!(halves.eq(slots(index, parts)));
            }
        }
    }
}
