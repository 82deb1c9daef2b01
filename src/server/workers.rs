//! Starts, watches and drains the worker threads.

use std::io;
use std::net::UdpSocket;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::launch::{self, Driver, Io, WorkerPlan};
use super::worker::WorkerControl;
use crate::http::Service;

pub struct Workers {
    threads: Vec<JoinHandle<()>>,
    controls: Vec<Arc<WorkerControl>>,
    driver: Driver,
    /// Copies that outlive each worker's own. If one socket of a group closed, the kernel would deal
    /// out the clients of the others anew, and so break their connections.
    _udp_sockets: Vec<UdpSocket>,
}

impl Workers {
    /// Starts a thread for each plan, and returns once all of them serve.
    pub fn start<S: Service + 'static>(
        io: Io,
        plans: Vec<WorkerPlan<impl FnOnce() -> S + Send + 'static>>,
    ) -> io::Result<Self> {
        let connections_max = launch::connections_max(plans.len());
        let udp = plans.iter().flat_map(|plan| &plan.sockets.quic).flat_map(|quic| &quic.sockets);
        let _udp_sockets = udp.map(UdpSocket::try_clone).collect::<io::Result<_>>()?;
        let mut workers =
            Self { threads: Vec::new(), controls: Vec::new(), driver: Driver::Ring, _udp_sockets };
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

    /// The driver in use, or the slowest one if the workers differ.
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

/// Tells another thread whether the workers are still running, for systemd's watchdog.
#[derive(Clone)]
pub struct Liveness {
    controls: Vec<Arc<WorkerControl>>,
    seen_ticks: Vec<u64>,
}

impl Liveness {
    /// Whether every worker has ticked since this last returned true. A healthy worker ticks four
    /// times a second, busy or idle.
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
