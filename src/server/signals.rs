//! Signals, as messages that the main thread can wait for.

use std::io;

use crossbeam::channel::{Receiver, bounded};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    /// SIGTERM or SIGINT.
    Stop,
    /// SIGHUP.
    Reload,
}

/// From now on, these signals are queued in the returned channel and do not end the process.
pub fn catch() -> io::Result<Receiver<Signal>> {
    // With SIGXFSZ caught, a file size limit is a failed write, which the store survives.
    let mut caught = signal_hook::iterator::Signals::new([SIGTERM, SIGINT, SIGHUP, SIGXFSZ])?;
    let (sender, receiver) = bounded(1);
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for number in caught.forever().filter(|&number| number != SIGXFSZ) {
            let _ = sender.send(if number == SIGHUP { Signal::Reload } else { Signal::Stop });
        }
    })?;
    Ok(receiver)
}
