//! An io_uring behind a safe interface: it owns all the memory that operations in flight refer to.
//! An operation reaches the kernel at the next `wait`, so close its socket through `close`.

#![allow(unsafe_code)]

use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};

use io_uring::types::{CancelBuilder, Fd, Timespec};
use io_uring::{IoUring, cqueue, opcode, squeue};
use rustix::io::Errno;

use super::buffers::{BUFFER_BYTES, GROUP, ProvidedBuffers};
use crate::http::AfterSend;
use crate::server::worker::TICK;

const SUBMISSIONS: u32 = 1024;
const COMPLETIONS: u32 = 4096;
/// A send up to this size may be "quiet". A larger one is likely to need a second send soon.
const QUIET_SEND_MAX_BYTES: usize = 16 * 1024;
static TICK_TIMESPEC: Timespec = Timespec::new().nsec(TICK.subsec_nanos());

/// The kind of an operation. Together with a connection's or listener's index, it identifies one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Receive,
    Send,
    Accept,
    PollListener,
    PollQuic,
    Wake,
    Timer,
    /// A close or a cancellation, whose outcome changes nothing.
    Other,
}

impl Op {
    const ALL: [Self; 8] = {
        use Op::*;
        [Receive, Send, Accept, PollListener, PollQuic, Wake, Timer, Other]
    };

    fn token(self, index: usize) -> u64 {
        (index as u64) << 8 | self as u64
    }
}

/// What an operation reported, for the connection or listener whose index comes with it.
pub enum Completion {
    /// The number of bytes, which are in [`RingQueue::arrivals`], and whether more will follow.
    Received(Result<usize, Errno>, bool),
    /// Part of an output went out. Call `send_rest` or `forget_output` next.
    SentPart,
    Sent(Result<Vec<u8>, Errno>),
    /// A new socket, and whether more will follow.
    Accepted(Result<OwnedFd, Errno>, bool),
    /// A polled listener has a connection waiting, or the poll was cancelled.
    ListenerReady,
    QuicReady,
    Wake,
    Timer,
}

#[derive(Default)]
struct PendingSend {
    bytes: Vec<u8>,
    sent: usize,
    in_flight: bool,
}

pub struct RingQueue {
    ring: IoUring,
    buffers: ManuallyDrop<ProvidedBuffers>,
    /// By connection ID.
    outputs: ManuallyDrop<Vec<PendingSend>>,
    /// Quiet sends since the last wait: they complete at once, and are not worth waking up for.
    quiet_sends: usize,
}

impl RingQueue {
    /// Fails before Linux 6.1, and where io_uring is forbidden. It belongs to the calling thread.
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_submit_all()
            .setup_cqsize(COMPLETIONS)
            .build(SUBMISSIONS)?;
        // SAFETY: `drop` frees the buffers only after every operation has been cancelled.
        let buffers = ManuallyDrop::new(unsafe { ProvidedBuffers::register(&ring)? });
        Ok(Self { ring, buffers, outputs: ManuallyDrop::default(), quiet_sends: 0 })
    }

    /// Accepts connections until cancelled.
    pub fn accept(&mut self, listener: usize, socket: BorrowedFd) {
        let accept = opcode::AcceptMulti::new(fd(socket)).flags(libc::SOCK_CLOEXEC);
        self.push(accept.build(), Op::Accept, listener);
    }

    /// Reports once when a listener, a descriptor of QUIC or the worker's eventfd is readable.
    pub fn poll(&mut self, op: Op, index: usize, descriptor: BorrowedFd) {
        assert!(matches!(op, Op::PollListener | Op::PollQuic | Op::Wake));
        self.push(opcode::PollAdd::new(fd(descriptor), libc::POLLIN as u32).build(), op, index);
    }

    pub fn start_timer(&mut self) {
        self.push(opcode::Timeout::new(&TICK_TIMESPEC).build(), Op::Timer, 0);
    }

    pub fn receive(&mut self, id: usize, socket: BorrowedFd, multishot: bool) {
        let entry = if multishot {
            opcode::RecvMulti::new(fd(socket), GROUP).build()
        } else {
            let once = opcode::Recv::new(fd(socket), std::ptr::null_mut(), BUFFER_BYTES as u32);
            once.buf_group(GROUP).build().flags(squeue::Flags::BUFFER_SELECT)
        };
        self.push(entry, Op::Receive, id);
    }

    pub fn send(&mut self, id: usize, socket: BorrowedFd, bytes: Vec<u8>, after_send: AfterSend) {
        if self.outputs.len() <= id {
            self.outputs.resize_with(id + 1, PendingSend::default);
        }
        let flags = match after_send {
            // Hold the bytes back for the close, so that they share a TCP segment with the FIN.
            AfterSend::Close => libc::MSG_MORE,
            // If the socket is full, its client is behind, and the rest can wait for a tick.
            AfterSend::Wait if bytes.len() <= QUIET_SEND_MAX_BYTES => {
                self.quiet_sends += 1;
                libc::MSG_DONTWAIT
            }
            _ => 0,
        };
        *self.idle_output(id) = PendingSend { bytes, sent: 0, in_flight: false };
        self.submit_output(id, socket, flags);
    }

    pub fn send_rest(&mut self, id: usize, socket: BorrowedFd) {
        self.submit_output(id, socket, 0);
    }

    fn submit_output(&mut self, id: usize, socket: BorrowedFd, flags: i32) {
        let output = self.idle_output(id);
        output.in_flight = true;
        let rest = &output.bytes[output.sent..];
        let length = rest.len().min(i32::MAX as usize) as u32;
        let send =
            opcode::Send::new(fd(socket), rest.as_ptr(), length).flags(flags | libc::MSG_NOSIGNAL);
        self.push(send.build(), Op::Send, id);
    }

    pub fn forget_output(&mut self, id: usize) {
        *self.idle_output(id) = PendingSend::default();
    }

    fn idle_output(&mut self, id: usize) -> &mut PendingSend {
        let output = &mut self.outputs[id];
        assert!(!output.in_flight, "the kernel is still reading this output");
        output
    }

    /// Cancels an operation, which still ends with a completion of its own.
    pub fn cancel(&mut self, op: Op, index: usize) {
        let cancel = opcode::AsyncCancel::new(op.token(index)).build();
        self.push(cancel.flags(squeue::Flags::SKIP_SUCCESS), Op::Other, 0);
    }

    pub fn close(&mut self, socket: OwnedFd) {
        let close = opcode::Close::new(Fd(socket.into_raw_fd())).build();
        self.push(close.flags(squeue::Flags::SKIP_SUCCESS), Op::Other, 0);
    }

    #[inline]
    fn push(&mut self, entry: squeue::Entry, op: Op, index: usize) {
        let entry = entry.user_data(op.token(index));
        // SAFETY: an entry points only to a static, or to an output that `idle_output` keeps
        // untouched until the entry's completion.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            self.enter(0);
        }
    }

    fn enter(&mut self, completions: usize) {
        if let Err(error) = self.ring.submit_and_wait(completions) {
            let transient = [libc::EINTR, libc::EAGAIN, libc::EBUSY, libc::ENOMEM];
            let is_transient = error.raw_os_error().is_some_and(|code| transient.contains(&code));
            assert!(is_transient, "io_uring has stopped working: {error}");
        }
    }

    /// Submits, sleeps until more than the quiet sends have completed, and appends the completions.
    pub fn wait(&mut self, completions: &mut Vec<(usize, Completion)>) {
        self.buffers.recycle();
        let quiet_sends = std::mem::take(&mut self.quiet_sends).min(SUBMISSIONS as usize);
        self.enter(quiet_sends + 1);
        for completion in self.ring.completion() {
            let (token, flags) = (completion.user_data(), completion.flags());
            let (index, more) = ((token >> 8) as usize, cqueue::more(flags));
            let code = completion.result();
            let result = usize::try_from(code).map_err(|_| Errno::from_raw_os_error(-code));
            let reported = match Op::ALL[usize::from(token as u8)] {
                Op::Receive => {
                    if let Some(buffer) = cqueue::buffer_select(flags) {
                        // SAFETY: this completion has just reported the buffer and its length.
                        unsafe { self.buffers.mark_filled(index, buffer, result.unwrap_or(0)) };
                    }
                    Completion::Received(result, more)
                }
                Op::Send => self.outputs[index].complete(result),
                Op::Accept => {
                    // SAFETY: an accept's result is a new descriptor that nothing else owns.
                    let result = result.map(|_| unsafe { OwnedFd::from_raw_fd(code) });
                    Completion::Accepted(result, more)
                }
                Op::PollListener => Completion::ListenerReady,
                Op::PollQuic => Completion::QuicReady,
                Op::Wake => Completion::Wake,
                Op::Timer => Completion::Timer,
                Op::Other => continue,
            };
            completions.push((index, reported));
        }
    }

    /// The bytes that the last `wait` received, by connection, in order.
    pub fn arrivals(&self) -> impl Iterator<Item = (usize, &[u8])> {
        self.buffers.arrivals()
    }
}

fn fd(descriptor: BorrowedFd) -> Fd {
    Fd(descriptor.as_raw_fd())
}

impl PendingSend {
    fn complete(&mut self, result: Result<usize, Errno>) -> Completion {
        self.in_flight = false;
        self.sent += result.unwrap_or(0);
        if matches!(result, Ok(_) | Err(Errno::AGAIN)) && self.sent < self.bytes.len() {
            return Completion::SentPart;
        }
        let bytes = std::mem::take(&mut self.bytes);
        Completion::Sent(result.map(|_| bytes))
    }
}

impl Drop for RingQueue {
    fn drop(&mut self) {
        // A closed ring's operations end only later, so cancel them before freeing their memory.
        let _ = self.ring.submit();
        let cancelled = self.ring.submitter().register_sync_cancel(None, CancelBuilder::any());
        if cancelled.is_ok()
            || cancelled.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        {
            // SAFETY: no operation is left to use them, and neither field is touched again.
            unsafe {
                ManuallyDrop::drop(&mut self.buffers);
                ManuallyDrop::drop(&mut self.outputs);
            }
        }
    }
}
