//! Limits the TLS handshakes of a round, so that a flood of them cannot delay other connections.

use std::collections::{HashMap, VecDeque};

use crate::http::ClientId;

/// How many times a round takes input of a handshake. Each time may cost about 0.1 ms.
pub const HANDSHAKES_PER_ROUND: usize = 16;

/// The handshakes whose input waits for a later round. Their clients take turns.
pub struct HandshakeQueue<T> {
    taken_this_round: usize,
    /// Each client that has a connection waiting, once.
    turns: VecDeque<ClientId>,
    waiting: HashMap<ClientId, VecDeque<T>>,
}

impl<T> HandshakeQueue<T> {
    pub fn new() -> Self {
        Self { taken_this_round: 0, turns: VecDeque::new(), waiting: HashMap::new() }
    }

    /// How many of this client's handshakes wait.
    pub fn count_of(&self, client: ClientId) -> usize {
        self.waiting.get(&client).map_or(0, VecDeque::len)
    }

    #[inline]
    pub fn begin_round(&mut self) {
        self.taken_this_round = 0;
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.turns.is_empty()
    }

    /// Whether a handshake may go on without waiting. If so, that counts towards this round's limit.
    pub fn try_take_turn(&mut self) -> bool {
        let may_go_on = self.is_empty() && self.taken_this_round < HANDSHAKES_PER_ROUND;
        self.taken_this_round += usize::from(may_go_on);
        may_go_on
    }

    /// A handshake that `is_half_done` goes before its client's others, so that work is not wasted.
    pub fn push(&mut self, client: ClientId, connection: T, is_half_done: bool) {
        let waiting = self.waiting.entry(client).or_default();
        if waiting.is_empty() {
            self.turns.push_back(client);
        }
        if is_half_done {
            waiting.push_front(connection);
        } else {
            waiting.push_back(connection);
        }
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = T> {
        self.turns.clear();
        self.waiting.drain().flat_map(|(_, waiting)| waiting)
    }

    /// Returns the next connection, unless the round has reached its limit. Those that no longer
    /// wait, having closed, are dropped without using up a turn.
    pub fn pop(&mut self, still_waits: impl Fn(&T) -> bool) -> Option<T> {
        while self.taken_this_round < HANDSHAKES_PER_ROUND {
            let client = self.turns.pop_front()?;
            let waiting = self.waiting.get_mut(&client).expect("a client with a turn is waiting");
            let next = std::iter::from_fn(|| waiting.pop_front()).find(&still_waits);
            if waiting.is_empty() {
                self.waiting.remove(&client);
            } else {
                self.turns.push_back(client);
            }
            if next.is_some() {
                self.taken_this_round += 1;
                return next;
            }
        }
        None
    }
}
