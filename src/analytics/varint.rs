//! The store's LEB128 numbers, and length-prefixed bytes: what every analytics format is made of.

use crate::store::record::put_varint;
pub use crate::store::record::take_varint as take;

#[inline]
pub fn put(out: &mut Vec<u8>, number: u64) {
    // Nearly every number in a tally is this small.
    if number < 0x80 { out.push(number as u8) } else { put_varint(number, out) }
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take(bytes)?).ok()?;
    bytes.split_off(..length)
}
