//! The start of a worker's thread: pin it, find a driver that the kernel allows, and serve.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::{fmt, io};

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::access_log::Recorder;
use super::listeners::{QuicSockets, WorkerSockets};
use super::ring::{self, RingQueue};
use super::runtime::MonoioRuntime;
use super::socket;
use super::udp::UdpReceiver;
use super::worker::{TICK, Worker, WorkerControl};
use crate::http::{Engine, Mailbox, Service};
use crate::sys::metrics::WorkerMetrics;

/// Descriptors that connections may not take, so that the log can always open its next file.
const RESERVED_DESCRIPTORS: u64 = 128;
/// Descriptors for each worker's own use: its ring, eventfds, timer and listeners.
const RESERVED_PER_WORKER: u64 = 8;
/// Each of the log's segments holds a descriptor. At the unit's limit, this share covers the most
/// that a log can have.
const SEGMENTS_SHARE: u64 = 16;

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

/// One worker to start.
pub struct WorkerPlan<F> {
    /// The core to pin it to.
    pub core: Option<usize>,
    pub sockets: WorkerSockets,
    pub access_log: Option<Recorder>,
    /// Makes the worker's [`Service`], on the worker's thread.
    pub service: F,
}

/// How many connections each of this many workers may have.
pub(super) fn connections_max(workers: usize) -> usize {
    let workers = workers.max(1) as u64;
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
    let reserved = (RESERVED_DESCRIPTORS + RESERVED_PER_WORKER * workers + limit / SEGMENTS_SHARE)
        .min(limit / 2);
    ((limit - reserved) / workers).max(1) as usize
}

/// Runs a worker until it has drained. It fails only before it calls `ready`.
pub(super) fn run<S: Service>(
    io: Io,
    plan: WorkerPlan<impl FnOnce() -> S>,
    control: Arc<WorkerControl>,
    connections_max: usize,
    ready: impl FnOnce(Driver),
) -> io::Result<()> {
    let _abort = AbortOnPanic;
    if let Some(core) = plan.core {
        pin(core);
    }
    let WorkerSockets { listeners, quic } = plan.sockets;
    for listener in &listeners {
        listener.socket.set_nonblocking(true)?;
        // Accepted sockets inherit this, which saves a system call on each.
        rustix::net::sockopt::set_tcp_nodelay(&listener.socket, true)?;
        if listener.tls.is_some() {
            socket::defer_accept(listener.socket.as_fd())?;
        }
    }
    let waker = Arc::clone(&control);
    let mailbox = Mailbox::new(move || waker.wake());
    let log = plan.access_log.map(|recorder| Box::new(recorder) as _);
    let mut engine = Engine::new((plan.service)(), mailbox, WorkerMetrics::register(), log);
    let mut udp = None;
    if let Some(QuicSockets { config, sockets }) = quic {
        engine.enable_quic(&config, udp.insert(UdpReceiver::new(sockets, TICK)?).sockets.clone());
    }
    let worker = Worker::new(engine, udp, control, connections_max);
    if matches!(io, Io::Auto | Io::Uring) {
        match RingQueue::new() {
            Ok(queue) => {
                ready(Driver::Ring);
                ring::serve(queue, worker, listeners);
                return Ok(());
            }
            Err(error) => tracing::info!("cannot set up a multishot io_uring: {error}"),
        }
    }
    let (runtime, driver) = choose_runtime(io)?;
    runtime.serve(worker, listeners, || ready(driver))
}

fn choose_runtime(io: Io) -> io::Result<(MonoioRuntime, Driver)> {
    if io != Io::Epoll {
        match MonoioRuntime::on_uring() {
            Ok(runtime) => return Ok((runtime, Driver::MonoioUring)),
            Err(error) if io == Io::Auto => tracing::info!("cannot use io_uring: {error}"),
            Err(error) => {
                let advice = format!("cannot use io_uring: {error} (use --io auto or --io epoll)");
                return Err(io::Error::new(error.kind(), advice));
            }
        }
    }
    Ok((MonoioRuntime::on_epoll()?, Driver::MonoioEpoll))
}

fn pin(core: usize) {
    let mut cores = CpuSet::new();
    if core < CpuSet::MAX_CPU {
        cores.set(core);
    }
    if let Err(error) = sched_setaffinity(None, &cores) {
        tracing::warn!("cannot pin a worker to core {core}: {error}");
    }
}

/// Aborts the process if a worker panics, since nobody would accept from its listeners any more.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}
