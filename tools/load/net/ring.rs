//! An io_uring set up for one thread, with a pool of buffers that the kernel receives into.
//!
//! The benchmark's floor server compiles this file too.
#![allow(unsafe_code)]

use std::io;
use std::time::Duration;

use io_uring::types::{BufRingEntry, SubmitArgs, Timespec};
use io_uring::{IoUring, cqueue, squeue};
use memmap2::{Advice, MmapOptions, MmapRaw};

/// Names the pool in receive operations.
pub const BUFFER_GROUP: u16 = 0;
const BUFFERS: u16 = 256;
/// Not a power of two, or the starts of all buffers would compete for the same cache sets.
const BUFFER_BYTES: usize = 8192 + 320;
const SUBMISSIONS: u32 = 1024;
const COMPLETIONS: u32 = 16384;

pub struct Ring {
    pub uring: IoUring,
    /// The queue of free buffers that is shared with the kernel.
    free: MmapRaw,
    free_tail: u16,
    buffers: MmapRaw,
}

impl Ring {
    /// Needs Linux 6.1.
    pub fn new() -> io::Result<Self> {
        let uring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        let map = |bytes| MmapOptions::new().len(usize::from(BUFFERS) * bytes).map_anon();
        let (free, buffers) = (map(size_of::<BufRingEntry>())?, map(BUFFER_BYTES)?);
        // Huge pages are a gain where they can be had, and no loss where they cannot.
        let _ = buffers.advise(Advice::HugePage);
        let mut ring = Self { uring, free: free.into(), free_tail: 0, buffers: buffers.into() };
        let address = ring.free.as_ptr() as u64;
        // SAFETY: the mapping is page-aligned, holds BUFFERS entries, and is dropped after the ring.
        unsafe {
            ring.uring.submitter().register_buf_ring_with_flags(
                address,
                BUFFERS,
                BUFFER_GROUP,
                0,
            )?;
        }
        (0..BUFFERS).for_each(|id| ring.release(id));
        Ok(ring)
    }

    /// Queues an operation.
    ///
    /// # Safety
    /// Memory that `entry` points to must stay valid until it completes.
    pub unsafe fn push(&mut self, entry: &squeue::Entry) -> io::Result<()> {
        // SAFETY: passed on to the caller.
        while unsafe { self.uring.submission().push(entry) }.is_err() {
            self.uring.submit()?;
        }
        Ok(())
    }

    /// Submits what is queued, and waits up to `sleep` for a completion. Returns how many there are.
    pub fn turn(&mut self, sleep: Option<Duration>) -> io::Result<usize> {
        let entered = match sleep.map(Timespec::from) {
            Some(sleep) => {
                self.uring.submitter().submit_with_args(1, &SubmitArgs::new().timespec(&sleep))
            }
            None => self.uring.submit_and_wait(1),
        };
        match entered {
            Err(error)
                if !matches!(
                    error.raw_os_error(),
                    Some(libc::ETIME | libc::EINTR | libc::EBUSY)
                ) =>
            {
                Err(error)
            }
            _ => Ok(self.uring.completion().len()),
        }
    }

    /// Takes the next completion, first showing `read` the bytes that it received, if any.
    pub fn complete(&mut self, read: impl FnOnce(&cqueue::Entry, &[u8])) -> Option<cqueue::Entry> {
        let entry = self.uring.completion().next()?;
        if let Some(id) = cqueue::buffer_select(entry.flags()) {
            let length = usize::try_from(entry.result()).unwrap_or(0).min(BUFFER_BYTES);
            // SAFETY: the kernel chose this buffer of ours and leaves it alone until it is released.
            read(&entry, unsafe { std::slice::from_raw_parts(self.buffer(id), length) });
            self.release(id);
        }
        Some(entry)
    }

    fn buffer(&self, id: u16) -> *const u8 {
        self.buffers.as_ptr().wrapping_add(usize::from(id) * BUFFER_BYTES)
    }

    fn release(&mut self, id: u16) {
        let entries = self.free.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is within the mapping, and the kernel reads no entry beyond the tail.
        let entry = unsafe { &mut *entries.add(usize::from(self.free_tail % BUFFERS)) };
        entry.set_addr(self.buffer(id) as u64);
        entry.set_len(BUFFER_BYTES as u32);
        entry.set_bid(id);
        self.free_tail = self.free_tail.wrapping_add(1);
        // SAFETY: `entries` is the start of the registered queue, and the new entry is filled in.
        unsafe { BufRingEntry::publish_tail(entries, self.free_tail) };
    }
}
