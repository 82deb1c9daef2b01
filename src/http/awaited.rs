//! A connection's end of a deferred request.

use std::mem;

use crossbeam::channel::Sender;

use super::Abandoned;

/// A reply that another thread owes. Dropping it tells that thread that the client has gone.
pub(super) struct AwaitedReply {
    pub serial: u64,
    /// Gives a streaming writer its credits.
    credits: Option<Sender<()>>,
    /// How many chunks were written to the output without their credit being returned yet.
    owed_credits: usize,
    /// Set if this is dropped before the reply is complete.
    abandoned: Option<Abandoned>,
}

impl Drop for AwaitedReply {
    fn drop(&mut self) {
        self.abandoned.iter().for_each(Abandoned::set);
    }
}

impl AwaitedReply {
    pub fn new(serial: u64, abandoned: Abandoned) -> Self {
        Self { serial, credits: None, owed_credits: 0, abandoned: Some(abandoned) }
    }

    pub fn mark_complete(&mut self) {
        self.abandoned = None;
    }

    pub fn start_stream(&mut self, credits: Sender<()>) {
        self.credits = Some(credits);
    }

    pub fn is_streamed(&self) -> bool {
        self.credits.is_some()
    }

    pub fn owe_credit(&mut self) {
        self.owed_credits += 1;
    }

    pub fn return_credits(&mut self) {
        if let Some(credits) = &self.credits {
            for _ in 0..mem::take(&mut self.owed_credits) {
                // A writer that has finished needs none.
                let _ = credits.try_send(());
            }
        }
    }
}
