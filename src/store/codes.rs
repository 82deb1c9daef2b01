//! Generated codes: a counter, reserved in blocks, put through a keyed permutation. Longer
//! codes are random, and those of import keys are derived from them.

use std::collections::BTreeMap;
use std::ops::Range;

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes256};
use aws_lc_rs::hmac;
use fpe::ff1::FF1;

use super::numerals::{Numerals, RADIX};
use crate::limits::CODE_LENGTHS;
use crate::link::Code;
use crate::sys::random;

const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const LENGTH: usize = 7;
/// How many codes can be generated.
pub const CODE_SPACE: u64 = 62u64.pow(LENGTH as u32);
/// A restart gives up the rest of a block.
const BLOCK_CODES: u64 = 4096;

/// FF1 (NIST SP 800-38G) over seven digits of base 62: no two counters give one code, and without
/// the key no code leads to the next.
pub struct Permutation(FF1<Aes256>);

impl Permutation {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(FF1::new(key, DIGITS.len() as u32).expect("62 is a radix of FF1"))
    }

    /// Returns the code for a counter, which must be below [`CODE_SPACE`].
    pub fn code(&self, counter: u64) -> Code {
        let plain = Numerals { value: counter, count: LENGTH };
        let permuted = self.0.encrypt(&[], &plain).expect("seven digits suit FF1").value;
        let digit = |place: usize| permuted / RADIX.pow((LENGTH - 1 - place) as u32) % RADIX;
        let characters: [u8; LENGTH] = std::array::from_fn(|place| DIGITS[digit(place) as usize]);
        Code::from_stored(&characters)
    }
}

/// The counter values that were ever reserved.
#[derive(Clone, Default)]
pub struct UsedCodes {
    /// Each block's end, keyed by its start. Adjacent blocks are merged.
    blocks: BTreeMap<u64, u64>,
    /// The end of the latest block.
    next: u64,
}

impl UsedCodes {
    pub fn add(&mut self, block: Range<u64>) {
        self.next = block.end;
        let Range { mut start, mut end } = block;
        while let Some((&from, &to)) =
            self.blocks.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.blocks.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        if start < end {
            self.blocks.insert(start, end);
        }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    /// Returns blocks that rebuild this state when they are added in order.
    pub fn blocks(&self) -> impl Iterator<Item = Range<u64>> {
        self.blocks
            .iter()
            .map(|(start, end)| *start..*end)
            .chain(std::iter::once(self.next..self.next))
    }

    /// Reserves the next unused block, wrapping at the end of the space.
    pub fn reserve(&mut self) -> Range<u64> {
        let skip_used =
            |at: u64| self.blocks.range(..=at).next_back().map_or(at, |(_, end)| at.max(*end));
        let start = Some(skip_used(self.next))
            .filter(|start| *start < CODE_SPACE)
            .unwrap_or_else(|| skip_used(0));
        assert!(start < CODE_SPACE, "all 3.5 trillion codes are used");
        let limit = self.blocks.range(start..).next().map_or(CODE_SPACE, |(start, _)| *start);
        let block = start..limit.min(start + BLOCK_CODES);
        self.add(block.clone());
        block
    }
}

/// Returns a code of at most 22 characters, which 128 random bits are spread over.
pub fn random_code(length: u8) -> Code {
    spell(random::bytes(), length)
}

/// An endless series of codes that only the holder of a secret can tell from random ones.
///
/// One half of a keyed hash spells the first. The other half is the key of a counter mode, as a cluster
/// of many databases goes through hundreds.
pub struct DerivedCodes {
    first: [u8; 16],
    cipher: Aes128,
    length: u8,
}

impl DerivedCodes {
    pub fn new(secret: &[u8; 32], names: [&str; 2], length: u8) -> Self {
        // No name holds a control character.
        let message = format!("code\0{}\0{}\0{length}\0{}", names[0], names[1], 0);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), message.as_bytes());
        let &[first, key] = tag.as_ref().as_chunks::<16>().0 else {
            unreachable!("the tag has 32 bytes")
        };
        Self { first, cipher: Aes128::new(&key.into()), length }
    }

    pub fn code(&self, attempt: u32) -> Code {
        if attempt == 0 {
            return spell(self.first, self.length);
        }
        let mut block = u128::from(attempt).to_le_bytes().into();
        self.cipher.encrypt_block(&mut block);
        spell(block.into(), self.length)
    }
}

/// Spells a number in base 62, least significant digit first.
fn spell(bits: [u8; 16], length: u8) -> Code {
    // Dividing 128 bits is slow, so it is done once for all the digits that fit in 64.
    const WORD_DIGITS: usize = 10;
    const WORD: u128 = (RADIX as u128).pow(WORD_DIGITS as u32);
    let (mut rest, mut characters) = (u128::from_le_bytes(bits), [0; *CODE_LENGTHS.end() as usize]);
    let characters = &mut characters[..length.into()];
    for chunk in characters.chunks_mut(WORD_DIGITS) {
        let mut word = (rest % WORD) as u64;
        rest /= WORD;
        for character in chunk {
            (*character, word) = (DIGITS[(word % RADIX) as usize], word / RADIX);
        }
    }
    Code::from_stored(characters)
}

pub fn random_counter() -> u64 {
    random::number() % CODE_SPACE
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use fpe::ff1::FlexibleNumeralString;

    use super::*;

    #[test]
    fn every_code_leads_back_to_its_counter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let permutation = Permutation::new(&std::array::from_fn(|_| random.u8(..)));
            let counters = (0..50).map(|_| random.u64(..CODE_SPACE)).chain([0, 1, CODE_SPACE - 1]);
            for counter in counters {
                let code = permutation.code(counter);
                assert_eq!(code.as_str().len(), 7);
                let digits: Vec<u16> = code
                    .as_bytes()
                    .iter()
                    .map(|c| DIGITS.iter().position(|d| d == c).unwrap() as u16)
                    .collect();
                let value = digits.iter().fold(0, |sum, digit| sum * 62 + u64::from(*digit));
                let permuted = Numerals { value, count: LENGTH };
                assert_eq!(permutation.0.decrypt(&[], &permuted).unwrap().value, counter);
                // The library's own form gives the same.
                let plain = Vec::from(
                    permutation.0.decrypt(&[], &FlexibleNumeralString::from(digits)).unwrap(),
                );
                assert_eq!(
                    plain.iter().fold(0, |sum, digit| sum * 62 + u64::from(*digit)),
                    counter
                );
            }
        }
    }

    #[test]
    fn neighbouring_counters_and_keys_give_unrelated_codes() {
        let (one, other) = (Permutation::new(&[1; 32]), Permutation::new(&[2; 32]));
        let codes: Vec<_> = (0..1000).map(|counter| one.code(counter)).collect();
        for place in 0..7 {
            assert_eq!(
                codes.iter().map(|code| code.as_bytes()[place]).collect::<HashSet<_>>().len(),
                62
            );
        }
        assert!((0..1000).all(|counter| other.code(counter) != codes[counter as usize]));
    }

    #[test]
    fn derived_codes_are_fixed_for_good() {
        let codes = |length| DerivedCodes::new(&[7; 32], ["ann", "row-1"], length);
        let spelled = [(7, 0), (7, 1), (22, 0), (22, 300)].map(|it| codes(it.0).code(it.1));
        assert_eq!(
            spelled.each_ref().map(Code::as_str),
            ["Hbm3npm", "9sBHuxD", "sZGIrTOfuPwYHXLfw8ytl4", "HuNAeeSGRF8Wogs7NUcm95"]
        );
    }

    #[test]
    fn blocks_never_overlap_after_jumps_and_at_the_wrap() {
        let mut used = UsedCodes::default();
        assert_eq!(used.reserve(), 0..4096);
        used.add(5000..5000);
        assert_eq!(used.reserve(), 5000..9096);
        used.add(CODE_SPACE - 10..CODE_SPACE - 10);
        assert_eq!(used.reserve(), CODE_SPACE - 10..CODE_SPACE);
        let mut rebuilt = UsedCodes::default();
        used.blocks().for_each(|block| rebuilt.add(block));
        assert_eq!(rebuilt.reserve(), 4096..5000);
        assert_eq!(rebuilt.reserve(), 9096..13192);
    }
}
