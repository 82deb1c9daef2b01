//! The values of reply headers, in any version of HTTP.

use std::num::NonZeroU16;

/// Percent-encodes the control bytes in `output[start..]`, so that a value cannot start another header.
#[inline(always)]
pub(super) fn escape_controls(output: &mut Vec<u8>, start: usize) {
    // A fold has no early exit, so it compiles to vector instructions.
    if output[start..].iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ' {
        escape_each(output, start);
    }
}

#[cold]
pub(super) fn escape_each(output: &mut Vec<u8>, start: usize) {
    for byte in output.split_off(start) {
        if byte.is_ascii_control() {
            output.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes());
        } else {
            output.push(byte);
        }
    }
}

/// Appends the `Alt-Svc` that tells a client to use HTTP/3 on this port for a day (RFC 7838).
#[inline(never)]
pub(super) fn write_alt_svc(output: &mut Vec<u8>, port: NonZeroU16) {
    output.extend_from_slice(b"h3=\":");
    output.extend_from_slice(itoa::Buffer::new().format(port.get()).as_bytes());
    output.extend_from_slice(b"\"; ma=86400");
}
