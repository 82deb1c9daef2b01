//! A worker's spare buffers. A connection borrows one only while it has bytes to hold.

use std::mem;

const NEW_BYTES: usize = 512;
const KEPT_EACH_MAX_BYTES: usize = 16 * 1024;
const KEPT_TOTAL_MAX_BYTES: usize = 4 * 1024 * 1024;

#[derive(Default)]
pub struct BufferPool {
    /// A stack, so that the buffer handed out is the one most likely to be in the cache.
    spare: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl BufferPool {
    pub fn take(&mut self) -> Vec<u8> {
        let Some(buffer) = self.spare.pop() else { return Vec::with_capacity(NEW_BYTES) };
        self.spare_bytes -= buffer.capacity();
        buffer
    }

    /// Gives `slot` a buffer if it has none.
    #[inline]
    pub fn fill<'a>(&mut self, slot: &'a mut Vec<u8>) -> &'a mut Vec<u8> {
        if slot.capacity() == 0 {
            *slot = self.take();
        }
        slot
    }

    /// Takes the buffer out of `slot`, and keeps it for reuse if the pool has room.
    #[inline]
    pub fn reclaim(&mut self, slot: &mut Vec<u8>) {
        let bytes = slot.capacity();
        let mut buffer = mem::take(slot);
        if (NEW_BYTES..=KEPT_EACH_MAX_BYTES).contains(&bytes)
            && self.spare_bytes + bytes <= KEPT_TOTAL_MAX_BYTES
        {
            buffer.clear();
            self.spare_bytes += bytes;
            self.spare.push(buffer);
        }
    }
}

/// Appends to a request's body, which grows by doubling, but not past `limit_bytes`.
pub fn append_within(body: &mut Vec<u8>, data: &[u8], limit_bytes: usize) {
    let needed = body.len() + data.len();
    if needed > body.capacity() {
        body.reserve_exact((2 * needed).min(limit_bytes) - body.len());
    }
    body.extend_from_slice(data);
}
