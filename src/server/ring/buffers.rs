//! The buffers that the kernel picks from when bytes arrive, so that an idle connection needs none.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::IoUring;
use io_uring::types::BufRingEntry;
use memmap2::{MmapMut, MmapRaw};

pub(super) const GROUP: u16 = 0;
pub(super) const BUFFER_BYTES: usize = 8 * 1024;
const COUNT: u16 = 512;
/// Requests use only the first few cache lines of a buffer. An odd number of lines between the
/// buffers spreads those over all the sets of the cache.
const STRIDE_BYTES: usize = BUFFER_BYTES + 5 * 64;
/// The list of free buffers comes first in the mapping, as it must start on a page.
const LIST_BYTES: usize = COUNT as usize * size_of::<BufRingEntry>();

pub(super) struct ProvidedBuffers {
    memory: MmapRaw,
    tail: u16,
    /// The connection ID, buffer ID and length of each buffer that the kernel has filled.
    filled: Vec<(usize, u16, usize)>,
}

impl ProvidedBuffers {
    /// # Safety
    /// The result must outlive every receive that is submitted to `ring`.
    pub unsafe fn register(ring: &IoUring) -> io::Result<Self> {
        let memory = MmapMut::map_anon(LIST_BYTES + usize::from(COUNT) * STRIDE_BYTES)?.into();
        let mut buffers = Self { memory, tail: 0, filled: Vec::with_capacity(COUNT.into()) };
        let list = buffers.list() as u64;
        // SAFETY: the list is page-aligned and has `COUNT` entries; the caller keeps it alive.
        unsafe { ring.submitter().register_buf_ring_with_flags(list, COUNT, GROUP, 0)? };
        buffers.filled.extend((0..COUNT).map(|buffer| (0, buffer, 0)));
        buffers.recycle();
        Ok(buffers)
    }

    /// # Safety
    /// A completion must just have said that the kernel put `length` bytes in `buffer`.
    pub unsafe fn mark_filled(&mut self, connection: usize, buffer: u16, length: usize) {
        self.filled.push((connection, buffer, length));
    }

    /// What has arrived since the last `recycle`, in order.
    pub fn arrivals(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.filled.iter().map(|&(connection, buffer, length)| {
            // SAFETY: the kernel wrote these bytes, and does not get the buffer back before
            // `recycle`, which cannot be called while they are borrowed.
            (connection, unsafe { std::slice::from_raw_parts(self.address(buffer), length) })
        })
    }

    /// Gives the filled buffers back to the kernel.
    pub fn recycle(&mut self) {
        for &(_, buffer, _) in &self.filled {
            // SAFETY: the index is inside the list. There are as many entries as buffers, so the
            // kernel has consumed this one, and reads it again only after the tail moves.
            let entry = unsafe { &mut *self.list().add(usize::from(self.tail % COUNT)) };
            entry.set_addr(self.address(buffer) as u64);
            entry.set_len(BUFFER_BYTES as u32);
            entry.set_bid(buffer);
            self.tail = self.tail.wrapping_add(1);
        }
        self.filled.clear();
        // SAFETY: the tail is an aligned field of the first entry, which only this thread writes.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.list()).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }

    fn list(&self) -> *mut BufRingEntry {
        self.memory.as_mut_ptr().cast()
    }

    fn address(&self, buffer: u16) -> *const u8 {
        self.memory.as_ptr().wrapping_add(LIST_BYTES + usize::from(buffer) * STRIDE_BYTES)
    }
}
