//! Carries deferred replies from any thread to the worker that owns the connection.
//!
//! Posting never blocks, because a worker may post to itself. The queue is still bounded: a
//! request has one [`Responder`](super::Responder), which posts either one whole response or as many
//! chunks as it has credits for.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crossbeam::channel::{Receiver, Sender, unbounded};

use super::{Abandoned, Response};
use crate::sys::task;

/// A connection of one worker. TCP and QUIC connections are numbered apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ConnectionId {
    Tcp(usize),
    Quic(usize),
}

/// Identifies a deferred request. Connection IDs are reused, but a worker's serial numbers are not.
#[derive(Clone, Copy, Debug)]
pub(super) struct RequestId {
    pub connection: ConnectionId,
    pub serial: u64,
}

pub(super) enum ReplyPart {
    Whole(Response),
    /// The head of a streamed reply. Each `()` sent on the channel is a credit for one more chunk.
    Start(Response, Sender<()>),
    Chunk(Vec<u8>),
    End,
    Abort,
}

impl ReplyPart {
    /// Whether its sender has let go of the request. Every sender posts one such part.
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Whole(_) | Self::End | Self::Abort)
    }

    fn body_bytes(&self) -> usize {
        match self {
            Self::Whole(response) | Self::Start(response, _) => response.body.len(),
            Self::Chunk(chunk) => chunk.len(),
            Self::End | Self::Abort => 0,
        }
    }
}

/// The sending end of a mailbox.
struct Inbox {
    queue: Sender<(RequestId, ReplyPart)>,
    wake: Box<dyn Fn() + Send + Sync>,
    /// Set by the first post and cleared when the worker looks, so a burst costs one wake-up.
    woken: AtomicBool,
    /// The size of the bodies in the queue.
    queued_bytes: AtomicUsize,
}

impl Inbox {
    fn wake_once(self: &Arc<Self>) {
        if !self.woken.swap(true, Ordering::AcqRel) {
            let this = Arc::clone(self);
            task::wake_soon(move || (this.wake)());
        }
    }
}

/// A worker's end of the queue.
pub struct Mailbox {
    receiver: Receiver<(RequestId, ReplyPart)>,
    shared: Arc<Inbox>,
    /// The flag of the next request to be deferred.
    next_abandoned: Abandoned,
}

impl Mailbox {
    /// `wake` is called, from any thread, when the worker should start a round.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        let (queue, receiver) = unbounded();
        let shared = Inbox {
            queue,
            wake: Box::new(wake),
            woken: AtomicBool::new(false),
            queued_bytes: AtomicUsize::new(0),
        };
        Self { receiver, shared: Arc::new(shared), next_abandoned: Abandoned::default() }
    }

    pub(super) fn sender_for(&self, id: RequestId) -> ReplySender {
        ReplySender { id, shared: Arc::clone(&self.shared), abandoned: self.next_abandoned.clone() }
    }

    /// Returns the flag of the sender that was just made, and prepares another for the next.
    pub(super) fn take_abandoned(&mut self) -> Abandoned {
        mem::take(&mut self.next_abandoned)
    }

    /// Returns how many parts to take now. Any that is posted later wakes the worker again.
    pub(super) fn take_wakeup(&self) -> usize {
        let woken = &self.shared.woken;
        let was_woken = woken.load(Ordering::Relaxed) && woken.swap(false, Ordering::AcqRel);
        if was_woken { self.receiver.len() } else { 0 }
    }

    /// Has the worker start another round after this one, without sleeping.
    pub(super) fn request_round(&self) {
        self.shared.wake_once();
    }

    pub(super) fn take_part(&self) -> Option<(RequestId, ReplyPart)> {
        let (id, part) = self.receiver.try_recv().ok()?;
        self.shared.queued_bytes.fetch_sub(part.body_bytes(), Ordering::Relaxed);
        Some((id, part))
    }

    /// The memory held by replies that the worker has not taken yet.
    #[inline]
    pub(super) fn held_bytes(&self) -> usize {
        self.shared.queued_bytes.load(Ordering::Relaxed)
    }
}

/// Posts the parts of one request's reply.
pub(super) struct ReplySender {
    id: RequestId,
    shared: Arc<Inbox>,
    pub abandoned: Abandoned,
}

impl ReplySender {
    /// If the worker has ended, the part is dropped.
    pub fn post(&self, part: ReplyPart) {
        let Self { id, shared, .. } = self;
        shared.queued_bytes.fetch_add(part.body_bytes(), Ordering::Relaxed);
        if shared.queue.send((*id, part)).is_ok() {
            shared.wake_once();
        }
    }
}
