//! What QUIC needs of a driver.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::rc::Rc;
use std::time::Instant;

use quinn_proto::{EcnCodepoint, Transmit};

/// One datagram, as received.
pub struct Datagram<'a> {
    /// The index of the socket among the worker's.
    pub socket: usize,
    pub remote: SocketAddr,
    pub local_ip: Option<IpAddr>,
    pub ecn: Option<EcnCodepoint>,
    pub bytes: &'a [u8],
}

/// A worker's UDP sockets, and a clock that is finer than its ticks.
pub trait DatagramSockets {
    fn now(&self) -> Instant;

    /// Has the worker start a round no later than this.
    fn wake_at(&self, deadline: Instant);

    fn port(&self, socket: usize) -> Option<NonZeroU16>;

    /// How many datagrams one `send` may carry.
    fn segments_max(&self, socket: usize) -> usize;

    /// Never blocks. What the socket has no room for is lost, as it could be on the network.
    fn send(&self, socket: usize, transmit: &Transmit, bytes: &[u8]);
}

/// The sockets, with the buffer that `quinn-proto` writes datagrams into.
pub(super) struct Outlet {
    pub sockets: Rc<dyn DatagramSockets>,
    pub buffer: Vec<u8>,
}

impl Outlet {
    /// Sends what the buffer holds, and empties it.
    pub fn send(&mut self, socket: usize, transmit: &Transmit) {
        self.sockets.send(socket, transmit, &self.buffer[..transmit.size]);
        self.buffer.clear();
    }
}
