//! An io_uring for reading files, behind a safe interface: it owns the buffers of reads in flight.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use io_uring::types::Fd;
use io_uring::{IoUring, cqueue, opcode, squeue};

/// The token of the poll. A read's token is its place in `in_flight`.
const POLL: u64 = u64::MAX;

/// A read that fills `buffer` from index `filled` on, with the file's bytes from `offset + filled` on.
pub struct FileRead {
    pub token: u64,
    pub file: Arc<File>,
    pub offset: u64,
    pub buffer: Vec<u8>,
    pub filled: usize,
}

pub struct FileRing {
    ring: IoUring,
    /// Leaked if the ring is dropped while the kernel may still write to one.
    in_flight: ManuallyDrop<Vec<Option<FileRead>>>,
    free_places: Vec<usize>,
    is_polling: bool,
}

impl FileRing {
    /// Fails before Linux 6.1, and where io_uring is forbidden. It belongs to the calling thread.
    pub fn new(depth: usize) -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .build(depth as u32 + 1)?;
        let in_flight = ManuallyDrop::new((0..depth).map(|_| None).collect());
        Ok(Self { ring, in_flight, free_places: (0..depth).collect(), is_polling: false })
    }

    /// Queues a read for the next [`Self::wait`]. At most `depth` may be in flight.
    pub fn start(&mut self, read: FileRead) {
        let place = self.free_places.pop().expect("too many reads are in flight");
        let FileRead { file, offset, buffer, filled, .. } = self.in_flight[place].insert(read);
        let rest = &mut buffer[*filled..];
        let entry = opcode::Read::new(Fd(file.as_raw_fd()), rest.as_mut_ptr(), rest.len() as u32);
        let entry = entry.offset(*offset + *filled as u64).build().user_data(place as u64);
        // SAFETY: `in_flight` keeps the file and the buffer, untouched, until the read completes.
        unsafe { self.push(&entry) };
    }

    /// Waits until a read completes or `waker`, an eventfd, is written to. Adds each completed read
    /// to `done`, with the number of bytes that it got.
    pub fn wait(&mut self, waker: BorrowedFd, done: &mut Vec<(FileRead, io::Result<usize>)>) {
        if !std::mem::replace(&mut self.is_polling, true) {
            let poll = opcode::PollAdd::new(Fd(waker.as_raw_fd()), libc::POLLIN as u32).multi(true);
            // SAFETY: a poll refers to no memory.
            unsafe { self.push(&poll.build().user_data(POLL)) };
        }
        // It fails for a signal or a moment's lack of memory. What is queued then goes the next time.
        let _ = self.ring.submit_and_wait(1);
        for entry in self.ring.completion() {
            if entry.user_data() == POLL {
                self.is_polling = cqueue::more(entry.flags());
                continue;
            }
            let place = entry.user_data() as usize;
            let read = self.in_flight[place].take().expect("a read completes once");
            self.free_places.push(place);
            let count = usize::try_from(entry.result());
            done.push((read, count.map_err(|_| io::Error::from_raw_os_error(-entry.result()))));
        }
    }

    /// # Safety
    /// Whatever the entry refers to must stay valid until it completes.
    unsafe fn push(&mut self, entry: &squeue::Entry) {
        // SAFETY: passed on to the caller.
        unsafe { self.ring.submission().push(entry) }.expect("the ring holds all reads and a poll");
    }
}

impl Drop for FileRing {
    fn drop(&mut self) {
        if self.free_places.len() == self.in_flight.len() {
            drop(std::mem::take(&mut *self.in_flight));
        }
    }
}
