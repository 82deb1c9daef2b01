//! Many file reads at a time for one thread: on an io_uring, or else on a pool of threads.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crossbeam::channel::{Receiver, Sender, unbounded};
use rustix::event::{EventfdFlags, eventfd};

pub use super::file_ring::FileRead;
use super::file_ring::FileRing;

/// The most threads of a pool, and so its reads at the disk at one time.
const POOL_THREADS_MAX: usize = 32;

/// A completed read, and the number of bytes that it got.
pub type Completed = (FileRead, io::Result<usize>);

/// Ends a [`FileReads::wait`] from another thread, or else the next one.
#[derive(Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?)))
    }

    pub fn wake(&self) {
        // It could fail only after 2^64 calls.
        let _ = rustix::io::write(&*self.0, &1_u64.to_ne_bytes());
    }
}

pub struct FileReads {
    waker: Waker,
    backend: Backend,
}

enum Backend {
    Ring(Box<FileRing>),
    Pool(Pool),
}

impl FileReads {
    /// The caller keeps at most `depth` reads in flight, and stays on this thread.
    pub fn new(depth: usize, may_use_io_uring: bool, waker: Waker) -> Self {
        let ring = may_use_io_uring.then(|| FileRing::new(depth).ok()).flatten();
        let backend = match ring {
            Some(ring) => Backend::Ring(Box::new(ring)),
            None => Backend::Pool(Pool::new()),
        };
        Self { waker, backend }
    }

    pub fn start(&mut self, read: FileRead) {
        match &mut self.backend {
            Backend::Ring(ring) => ring.start(read),
            Backend::Pool(pool) => pool.start(read, &self.waker),
        }
    }

    /// Waits for a read to complete or for the waker, and adds the completed reads to `done`.
    pub fn wait(&mut self, done: &mut Vec<Completed>) {
        match &mut self.backend {
            Backend::Ring(ring) => ring.wait(self.waker.0.as_fd(), done),
            Backend::Pool(pool) => {
                // An interrupted wait only returns early.
                let _ = rustix::io::read(&*self.waker.0, &mut [0; 8]);
                done.extend(pool.completed.1.try_iter().inspect(|_| pool.in_flight -= 1));
            }
        }
    }
}

/// Its threads start as they are needed, and end with it.
struct Pool {
    waiting: (Sender<FileRead>, Receiver<FileRead>),
    completed: (Sender<Completed>, Receiver<Completed>),
    in_flight: usize,
    threads: usize,
}

impl Pool {
    fn new() -> Self {
        Self { waiting: unbounded(), completed: unbounded(), in_flight: 0, threads: 0 }
    }

    fn start(&mut self, read: FileRead, waker: &Waker) {
        self.in_flight += 1;
        if self.threads < self.in_flight.min(POOL_THREADS_MAX) {
            match self.add_thread(waker.clone()) {
                Ok(()) => self.threads += 1,
                Err(error) if self.threads == 0 => {
                    let _ = self.completed.0.send((read, Err(error)));
                    return waker.wake();
                }
                Err(_) => {}
            }
        }
        let _ = self.waiting.0.send(read);
    }

    fn add_thread(&self, waker: Waker) -> io::Result<()> {
        let (waiting, completed) = (self.waiting.1.clone(), self.completed.0.clone());
        let work = move || {
            for mut read in waiting {
                let offset = read.offset + read.filled as u64;
                let count = read.file.read_at(&mut read.buffer[read.filled..], offset);
                let _ = completed.send((read, count));
                waker.wake();
            }
        };
        std::thread::Builder::new().name("file-read".into()).spawn(work).map(drop)
    }
}
