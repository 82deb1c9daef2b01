//! A worker's UDP sockets and the timer of its QUIC connections, for every driver. A driver only says
//! which of them is readable.

use std::cell::Cell;
use std::io::{self, IoSliceMut};
use std::net::UdpSocket;
use std::num::NonZeroU16;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use quinn_proto::{EcnCodepoint, Transmit};
use quinn_udp::{RecvMeta, UdpSocketState};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use crate::http::{Datagram, DatagramSockets};

/// One system call fills this many buffers, each with up to a whole run of one client's datagrams.
const BATCH: usize = 16;
const BUFFER_BYTES: usize = 64 * 1024;
/// Receiving stops after this many batches, to give the other sockets their turn.
const BATCHES_PER_ROUND: usize = 4;
/// The kernel lowers this to `net.core.rmem_max` and `wmem_max`.
const SOCKET_BUFFER_BYTES: usize = 4 * 1024 * 1024;
/// A longer burst would overflow the queues on its way.
const SEGMENTS_MAX: usize = 10;

struct Bound {
    socket: UdpSocket,
    state: UdpSocketState,
    port: Option<NonZeroU16>,
}

pub(super) struct UdpSockets {
    bound: Vec<Bound>,
    timer: OwnedFd,
    /// When the timer will fire.
    armed: Cell<Option<Instant>>,
    /// A round comes within this time anyway.
    tick: Duration,
}

/// The receiving end of a worker's [`UdpSockets`].
pub(super) struct UdpReceiver {
    pub sockets: Rc<UdpSockets>,
    buffers: Box<[u8]>,
}

impl UdpReceiver {
    pub fn new(sockets: Vec<UdpSocket>, tick: Duration) -> io::Result<Self> {
        let prepare = |socket: UdpSocket| {
            let state = UdpSocketState::new((&socket).into())?;
            state.set_recv_buffer_size((&socket).into(), SOCKET_BUFFER_BYTES)?;
            state.set_send_buffer_size((&socket).into(), SOCKET_BUFFER_BYTES)?;
            Ok(Bound { port: NonZeroU16::new(socket.local_addr()?.port()), socket, state })
        };
        let bound = sockets.into_iter().map(prepare).collect::<io::Result<_>>()?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        let sockets = Rc::new(UdpSockets { bound, timer, armed: Cell::new(None), tick });
        Ok(Self { sockets, buffers: vec![0; BATCH * BUFFER_BYTES].into() })
    }

    /// The sockets and then the timer.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let UdpSockets { bound, timer, .. } = &*self.sockets;
        bound.iter().map(|bound| bound.socket.as_fd()).chain([timer.as_fd()])
    }

    /// Reads the descriptor with this index, and passes each datagram to `take`.
    pub fn read(&mut self, index: usize, mut take: impl FnMut(Datagram<'_>)) {
        let Some(Bound { socket, state, .. }) = self.sockets.bound.get(index) else {
            // This fails if the timer was set again since it fired.
            if rustix::io::read(&self.sockets.timer, &mut [0_u8; 8]).is_ok() {
                self.sockets.armed.set(None);
            }
            return;
        };
        let mut chunks = self.buffers.chunks_mut(BUFFER_BYTES).map(IoSliceMut::new);
        let mut buffers: [_; BATCH] =
            std::array::from_fn(|_| chunks.next().expect("it has a batch"));
        let mut metas = [RecvMeta::default(); BATCH];
        for _ in 0..BATCHES_PER_ROUND {
            let count = state.recv(socket.into(), &mut buffers, &mut metas).unwrap_or(0);
            for (meta, buffer) in metas.iter().zip(&buffers).take(count) {
                let ecn = meta.ecn.and_then(|ecn| EcnCodepoint::from_bits(ecn as u8));
                for bytes in buffer[..meta.len].chunks(meta.stride.max(1)) {
                    take(Datagram {
                        socket: index,
                        remote: meta.addr,
                        local_ip: meta.dst_ip,
                        ecn,
                        bytes,
                    });
                }
            }
            if count < BATCH {
                break;
            }
        }
    }
}

impl DatagramSockets for UdpSockets {
    fn now(&self) -> Instant {
        Instant::now()
    }

    /// A timer that is set too early is left to fire, as most deadlines only ever move back.
    fn wake_at(&self, deadline: Instant) {
        if self.armed.get().is_some_and(|armed| armed <= deadline) {
            return;
        }
        // Zero would switch the timer off.
        let wait = deadline.saturating_duration_since(Instant::now()).max(Duration::from_micros(1));
        if wait <= self.tick
            && let Ok(it_value) = Timespec::try_from(wait)
        {
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            let outcome = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once);
            self.armed.set(outcome.ok().map(|_| deadline));
        }
    }

    fn port(&self, socket: usize) -> Option<NonZeroU16> {
        self.bound[socket].port
    }

    fn segments_max(&self, socket: usize) -> usize {
        self.bound[socket].state.max_gso_segments().min(SEGMENTS_MAX)
    }

    fn send(&self, socket: usize, transmit: &Transmit, contents: &[u8]) {
        let Bound { socket, state, .. } = &self.bound[socket];
        let &Transmit { destination, ecn, segment_size, src_ip, .. } = transmit;
        let ecn = ecn.and_then(|ecn| quinn_udp::EcnCodepoint::from_bits(ecn as u8));
        let transmit = quinn_udp::Transmit { destination, ecn, contents, segment_size, src_ip };
        let _ = state.try_send(socket.into(), &transmit);
    }
}
