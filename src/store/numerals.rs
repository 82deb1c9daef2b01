//! The digits of a generated code in the form that `fpe` computes with.
//!
//! Its own form uses big integers and takes over three times as long. That matters to a cluster of many
//! databases, each of which tries as many codes for one link.

use fpe::ff1::{NumeralString, Operations};

pub const RADIX: u64 = 62;

/// A number with so many digits, of which there are seven, or a half of those.
pub struct Numerals {
    pub value: u64,
    pub count: usize,
}

fn modulus(digits: usize) -> u64 {
    RADIX.pow(digits as u32)
}

/// FF1 gives eight bytes for halves of this size.
fn reduced(bytes: impl Iterator<Item = u8>, digits: usize) -> u64 {
    bytes.fold(0, |number, byte| number << 8 | u64::from(byte)) % modulus(digits)
}

impl NumeralString for Numerals {
    type Ops = Self;

    fn is_valid(&self, radix: u32) -> bool {
        u64::from(radix) == RADIX && self.value < modulus(self.count)
    }

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn split(&self) -> (Self, Self) {
        let low = self.count.div_ceil(2);
        let high = Self { value: self.value / modulus(low), count: self.count - low };
        (high, Self { value: self.value % modulus(low), count: low })
    }

    fn concat(high: Self, low: Self) -> Self {
        Self { value: high.value * modulus(low.count) + low.value, count: high.count + low.count }
    }
}

impl Operations for Numerals {
    /// What four digits need.
    type Bytes = [u8; 3];

    fn numeral_count(&self) -> usize {
        self.count
    }

    fn to_be_bytes(&self, _: u32, length: usize) -> Self::Bytes {
        assert_eq!(length, size_of::<Self::Bytes>());
        let [.., high, middle, low] = self.value.to_be_bytes();
        [high, middle, low]
    }

    fn add_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Self {
        Self { value: (self.value + reduced(other, count)) % modulus(count), count }
    }

    fn sub_mod_exp(self, other: impl Iterator<Item = u8>, _: u32, count: usize) -> Self {
        let value = self.value + modulus(count) - reduced(other, count);
        Self { value: value % modulus(count), count }
    }
}
