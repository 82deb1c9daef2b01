//! Starts, watches and drains the worker threads.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use crossbeam::utils::CachePadded;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fd::OwnedFd;

use super::launch;
use crate::http::Service;

/// The operator's choice of how workers wait for sockets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Io {
    /// The fastest that the kernel allows
    #[default]
    Auto,
    /// io_uring, or refuse to start
    Uring,
    /// io_uring through monoio, as on kernels before 6.1
    Monoio,
    /// epoll, through monoio
    Epoll,
}

/// What the workers run on, fastest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Driver {
    Ring,
    MonoioUring,
    MonoioEpoll,
}

impl fmt::Display for Driver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ring => "io_uring",
            Self::MonoioUring => "io_uring (monoio)",
            Self::MonoioEpoll => "epoll (monoio)",
        })
    }
}

/// A listening socket, and how to treat its connections. The worker sets `O_NONBLOCK` and
/// `TCP_NODELAY` on it. It closes its descriptor on draining and never shuts the socket down, so
/// a duplicate held elsewhere goes on queueing connections.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub admin: bool,
}

/// One worker to start.
pub struct WorkerPlan<F> {
    /// The core to pin it to.
    pub core: Option<usize>,
    /// Any number. Workers may be given duplicates of one socket.
    pub listeners: Vec<Listener>,
    /// Makes the worker's [`Service`], on the worker's thread.
    pub service: F,
}

/// What a worker shares with the threads that control it.
pub(super) struct WorkerControl {
    /// An eventfd that wakes the worker.
    pub wake_fd: OwnedFd,
    /// Set once, to the time allowed for draining.
    pub drain_timeout: OnceLock<Duration>,
    /// Counts the worker's ticks, to show that it is alive.
    pub ticks: CachePadded<AtomicU64>,
}

impl WorkerControl {
    fn new() -> io::Result<Self> {
        let wake_fd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { wake_fd, drain_timeout: OnceLock::new(), ticks: CachePadded::default() })
    }

    pub fn wake(&self) {
        // This fails only if the counter is full, and then the worker is awake already.
        let _ = rustix::io::write(&self.wake_fd, &1_u64.to_ne_bytes());
    }

    pub fn clear_wakeup(&self) {
        // This fails only if the bell is silent already.
        let _ = rustix::io::read(&self.wake_fd, &mut [0_u8; 8]);
    }
}

/// The running workers.
pub struct Workers {
    threads: Vec<JoinHandle<()>>,
    controls: Vec<Arc<WorkerControl>>,
    driver: Driver,
}

impl Workers {
    /// Starts a thread for each plan, and returns once all of them serve.
    pub fn start<F, S>(io: Io, plans: Vec<WorkerPlan<F>>) -> io::Result<Self>
    where
        F: FnOnce() -> S + Send + 'static,
        S: Service + 'static,
    {
        let connections_max = launch::connections_max(plans.len());
        let mut workers = Self { threads: Vec::new(), controls: Vec::new(), driver: Driver::Ring };
        for plan in plans {
            if let Err(error) = workers.add(io, plan, connections_max) {
                workers.drain(Duration::ZERO);
                return Err(error);
            }
        }
        Ok(workers)
    }

    fn add<F, S>(&mut self, io: Io, plan: WorkerPlan<F>, connections_max: usize) -> io::Result<()>
    where
        F: FnOnce() -> S + Send + 'static,
        S: Service + 'static,
    {
        let control = Arc::new(WorkerControl::new()?);
        self.controls.push(Arc::clone(&control));
        let (report, outcome) = mpsc::sync_channel(1);
        let builder = thread::Builder::new().name(format!("worker-{}", self.threads.len()));
        self.threads.push(builder.spawn(move || {
            let ready = |driver| drop(report.send(Ok(driver)));
            if let Err(error) = launch::run(io, plan, control, connections_max, ready) {
                drop(report.send(Err(error)));
            }
        })?);
        self.driver = self.driver.max(outcome.recv().map_err(io::Error::other)??);
        Ok(())
    }

    /// The driver in use; the slowest, should workers differ.
    pub fn driver(&self) -> Driver {
        self.driver
    }

    pub fn watch(&self) -> Liveness {
        Liveness { controls: self.controls.clone(), seen_ticks: vec![0; self.controls.len()] }
    }

    /// Stops accepting, finishes open requests, and returns when every worker has ended and
    /// dropped its service. Connections still open after `timeout` are broken. Whatever answers
    /// deferred requests must keep running until this returns.
    pub fn drain(self, timeout: Duration) {
        for control in &self.controls {
            control.drain_timeout.get_or_init(|| timeout);
            control.wake();
        }
        for thread in self.threads {
            if thread.join().is_err() {
                tracing::error!("a worker ended by panicking");
            }
        }
    }
}

/// A view of the workers from another thread.
#[derive(Clone)]
pub struct Liveness {
    controls: Vec<Arc<WorkerControl>>,
    seen_ticks: Vec<u64>,
}

impl Liveness {
    /// Whether every worker has ticked since the last call that said so. A healthy worker ticks
    /// four times a second, busy or idle.
    pub fn all_progressed(&mut self) -> bool {
        let ticks = self.controls.iter().map(|control| control.ticks.load(Ordering::Relaxed));
        let ticks: Vec<u64> = ticks.collect();
        let progressed = ticks.iter().zip(&self.seen_ticks).all(|(now, seen)| now > seen);
        if progressed {
            self.seen_ticks = ticks;
        }
        progressed
    }
}
