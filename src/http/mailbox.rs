//! Carries deferred answers from any thread back to the worker that owns the connection.
//!
//! Posting never blocks, as a worker may post to itself. The queue is bounded by its senders: a
//! connection has one [`Responder`](super::Responder) at a time, which posts one letter, or as
//! many pieces of a body as it has been given credit for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam::channel::{Receiver, Sender, unbounded};

use super::Response;

/// Names one deferred request. The serial number outlives the reuse of a connection's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RequestId {
    pub connection: usize,
    pub serial: u64,
}

pub(super) enum ReplyPart {
    Whole(Response),
    /// Opens a streamed reply. Each unit sent on the channel lets the writer post one more piece.
    Start(Response, Sender<()>),
    Chunk(Vec<u8>),
    End,
    Abort,
}

struct Waker {
    /// Set from the first letter until the worker looks, so a burst costs one wake-up.
    woken: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// A worker's end of the queue.
pub struct Mailbox {
    receiver: Receiver<(RequestId, ReplyPart)>,
    queue: Sender<(RequestId, ReplyPart)>,
    waker: Arc<Waker>,
}

impl Mailbox {
    /// `wake` is called, from any thread, when the worker should start a round.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        let (queue, receiver) = unbounded();
        let waker = Arc::new(Waker { woken: AtomicBool::new(false), wake: Box::new(wake) });
        Self { receiver, queue, waker }
    }

    pub(super) fn sender_for(&self, request_id: RequestId) -> ReplySender {
        ReplySender { request_id, queue: self.queue.clone(), waker: Arc::clone(&self.waker) }
    }

    /// How many letters to take now. Any later one rings the bell again.
    pub(super) fn take_wakeup(&self) -> usize {
        let woken = &self.waker.woken;
        if woken.load(Ordering::Relaxed) && woken.swap(false, Ordering::AcqRel) {
            self.receiver.len()
        } else {
            0
        }
    }

    pub(super) fn take(&self) -> Option<(RequestId, ReplyPart)> {
        self.receiver.try_recv().ok()
    }
}

/// Where the answer to one request goes.
pub(super) struct ReplySender {
    request_id: RequestId,
    queue: Sender<(RequestId, ReplyPart)>,
    waker: Arc<Waker>,
}

impl ReplySender {
    /// A letter to a worker that has ended is dropped.
    pub fn post(&self, part: ReplyPart) {
        let delivered = self.queue.send((self.request_id, part)).is_ok();
        if delivered && !self.waker.woken.swap(true, Ordering::AcqRel) {
            (self.waker.wake)();
        }
    }
}
