//! Signals, as messages that the main thread can wait for.

use std::io;
use std::time::Duration;

use crossbeam::channel::{Receiver, bounded};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    /// SIGTERM or SIGINT.
    Stop,
    /// SIGHUP.
    Reload,
}

pub struct Signals(Receiver<Signal>);

impl Signals {
    /// From now on, these signals are queued for [`Signals::wait`] and do not end the process.
    pub fn catch() -> io::Result<Self> {
        // With SIGXFSZ caught, a file size limit is a failed write, which the store survives.
        let mut caught = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
        let (sender, receiver) = bounded(1);
        std::thread::Builder::new().name("signals".into()).spawn(move || {
            for number in caught.forever().filter(|&number| number != SIGXFSZ) {
                let _ = sender.send(if number == SIGHUP { Signal::Reload } else { Signal::Stop });
            }
        })?;
        Ok(Self(receiver))
    }

    /// The next signal, if one comes in time.
    pub fn wait(&self, timeout: Duration) -> Option<Signal> {
        self.0.recv_timeout(timeout).ok()
    }
}
