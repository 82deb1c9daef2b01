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
pub(super) struct Ticket {
    pub connection: usize,
    pub serial: u64,
}

pub(super) enum Letter {
    Whole(Response),
    /// Opens a streamed reply. Each unit sent on the channel lets the writer post one more piece.
    Start(Response, Sender<()>),
    Piece(Vec<u8>),
    End,
    Abort,
}

struct Bell {
    /// Set from the first letter until the worker looks, so a burst costs one wake-up.
    rung: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

/// A worker's end of the queue.
pub struct Mailbox {
    letters: Receiver<(Ticket, Letter)>,
    slot: Sender<(Ticket, Letter)>,
    bell: Arc<Bell>,
}

impl Mailbox {
    /// `wake` is called, from any thread, when the worker should start a round.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        let (slot, letters) = unbounded();
        let bell = Arc::new(Bell { rung: AtomicBool::new(false), wake: Box::new(wake) });
        Self { letters, slot, bell }
    }

    pub(super) fn address(&self, ticket: Ticket) -> Address {
        Address { ticket, slot: self.slot.clone(), bell: Arc::clone(&self.bell) }
    }

    /// How many letters to take now. Any later one rings the bell again.
    pub(super) fn answer_bell(&self) -> usize {
        let rung = &self.bell.rung;
        if rung.load(Ordering::Relaxed) && rung.swap(false, Ordering::AcqRel) {
            self.letters.len()
        } else {
            0
        }
    }

    pub(super) fn take(&self) -> Option<(Ticket, Letter)> {
        self.letters.try_recv().ok()
    }
}

/// Where the answer to one request goes.
pub(super) struct Address {
    ticket: Ticket,
    slot: Sender<(Ticket, Letter)>,
    bell: Arc<Bell>,
}

impl Address {
    /// A letter to a worker that has ended is dropped.
    pub fn post(&self, letter: Letter) {
        let delivered = self.slot.send((self.ticket, letter)).is_ok();
        if delivered && !self.bell.rung.swap(true, Ordering::AcqRel) {
            (self.bell.wake)();
        }
    }
}
