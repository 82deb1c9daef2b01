//! Sample links, computed from their number, so that following a hundred million takes no memory.
//!
//! The benchmark harness compiles this file too, to give every server the same links.

use std::ops::RangeInclusive;

pub const CODE_BYTES: usize = 7;
pub const LINKS_MAX: u64 = 1 << (5 * CODE_BYTES);
pub const TARGET_BYTES: usize = 102;
pub const TARGET_BYTES_RANGE: RangeInclusive<usize> = CODE_AT + CODE_BYTES..=8192;

/// One case only, because nginx's `map` ignores case.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const ORIGIN: &str = "https://example.com/";
const CODE_AT: usize = ORIGIN.len();
const FILLER: &str =
    "/articles/how-to-keep-a-printed-link-alive?utm_source=newsletter&utm_medium=email&";

/// The code of link `number`. Each step is a bijection on 35 bits, so no two links share one.
pub fn code(number: u64) -> [u8; CODE_BYTES] {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) % LINKS_MAX;
    bits ^= bits >> 17;
    std::array::from_fn(|place| DIGITS[(bits >> (5 * place)) as usize % DIGITS.len()])
}

/// Makes targets of one length, each holding its link's code.
#[derive(Clone)]
pub struct Targets(Vec<u8>);

impl Targets {
    pub fn new(target_bytes: usize) -> Self {
        let text = ORIGIN.bytes().chain([b'0'; CODE_BYTES]).chain(FILLER.bytes().cycle());
        Self(text.take(target_bytes).collect())
    }

    pub fn target(&mut self, number: u64) -> &[u8] {
        self.0[CODE_AT..CODE_AT + CODE_BYTES].copy_from_slice(&code(number));
        &self.0
    }

    /// The code and target of link `number`, as text.
    pub fn link(&mut self, number: u64) -> (&str, &str) {
        let target = str::from_utf8(self.target(number)).expect("sample targets are ASCII");
        (&target[CODE_AT..CODE_AT + CODE_BYTES], target)
    }
}
