//! Keeps many connections busy with one request, from one thread.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;

use super::caller::Caller;

const TICK: Duration = Duration::from_millis(50);
/// Connections that are opened in one tick, so that the flood leaves its core to the measurement too.
const OPENED_PER_TICK: usize = 400;
/// Bytes a tick that are enough for any small reply.
pub const READ_ALL: usize = 1 << 20;

pub struct Flood {
    pub caller: Caller,
    pub request: Vec<u8>,
    pub connections: usize,
    /// How much of its reply a connection reads in a tick.
    pub read_bytes: usize,
}

impl Flood {
    /// Opens a new connection for each one that ends, until `stop` is set, and then hangs up. It sets
    /// `is_up` once it has opened its number of connections.
    pub fn run(&self, is_up: &AtomicBool, stop: &AtomicBool) -> Result<()> {
        let (mut open, mut opened, mut buffer) = (Vec::new(), 0, vec![0; self.read_bytes]);
        while !stop.load(Relaxed) {
            for _ in 0..OPENED_PER_TICK.min(self.connections - open.len()) {
                let stream = self.caller.connect().inspect_err(|_| is_up.store(true, Relaxed))?;
                stream.set_nonblocking(true)?;
                open.push((stream, &self.request[..]));
                opened += 1;
            }
            open.retain_mut(|(stream, unsent)| advance(stream, unsent, &mut buffer));
            is_up.store(opened >= self.connections, Relaxed);
            std::thread::sleep(TICK);
        }
        Ok(())
    }
}

/// Sends and reads what it can. Returns whether the connection is still open.
fn advance(stream: &mut TcpStream, unsent: &mut &[u8], buffer: &mut [u8]) -> bool {
    let moved = if !unsent.is_empty() {
        stream.write(unsent).inspect(|sent| *unsent = &unsent[*sent..])
    } else if buffer.is_empty() {
        return matches!(stream.take_error(), Ok(None));
    } else {
        stream.read(buffer)
    };
    moved.map_or_else(|error| error.kind() == ErrorKind::WouldBlock, |bytes| bytes > 0)
}
