//! One thread's loop: hand due requests to free connections, and feed replies back to them.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::connection::{Checker, Connection, Pending, State};
use crate::net::Net;
use crate::pace::Pace;
use crate::progress::Live;
use crate::report::{Failure, Tally};
use crate::server::Tls;

const SLEEP_MAX: Duration = Duration::from_millis(50);

/// Connections that share a pace and a mix of requests.
pub struct Lane {
    pub connections: usize,
    pub pace: Pace,
    pub create_share: f64,
    pub pipeline: usize,
    pub reconnect: bool,
}

pub struct Engine {
    net: Box<dyn Net>,
    checker: Checker,
    /// Each with its connections that wait for no reply.
    lanes: Vec<(Lane, VecDeque<usize>)>,
    connections: Vec<Connection>,
    seats: Vec<Seat>,
    /// Connections on which something happened in this turn of the loop.
    touched: Vec<usize>,
}

/// Where a connection belongs.
struct Seat {
    lane: usize,
    busy: bool,
}

impl Engine {
    pub fn new(net: Box<dyn Net>, checker: Checker, lanes: Vec<Lane>, tls: Option<&Tls>) -> Self {
        let mut seats = Vec::new();
        let seat_lane = |(index, lane): (usize, Lane)| {
            let first = seats.len();
            seats.extend((0..lane.connections).map(|_| Seat { lane: index, busy: false }));
            (lane, (first..seats.len()).collect())
        };
        let lanes = lanes.into_iter().enumerate().map(seat_lane).collect();
        let connections = seats.iter().map(|_| Connection::new(tls.map(Tls::visitor))).collect();
        Self { net, checker, lanes, connections, seats, touched: Vec::new() }
    }

    /// Runs until every request is answered, or `give_up` after the start.
    pub fn run(mut self, give_up: Duration, spin: bool, live: &Live) -> io::Result<Tally> {
        let start = Instant::now();
        let mut now = Duration::ZERO;
        while now < give_up && !self.finished(now) && !live.interrupted.load(Relaxed) {
            (0..self.lanes.len()).for_each(|lane| self.send_due(lane, now));
            let sleep = if spin { Duration::ZERO } else { self.time_to_spare(start.elapsed()) };
            self.receive(sleep, start)?;
            while let Some(slot) = self.touched.pop() {
                self.settle(slot);
            }
            live.requests.store(self.checker.tally.requests(), Relaxed);
            now = start.elapsed();
        }
        if !live.interrupted.load(Relaxed) {
            self.count_unanswered();
        }
        self.checker.tally.elapsed = now;
        Ok(self.checker.tally)
    }

    fn finished(&self, now: Duration) -> bool {
        let done = |(lane, free): &(Lane, VecDeque<usize>)| {
            lane.pace.next(now).is_none() && free.len() == lane.connections
        };
        self.lanes.iter().all(done)
    }

    fn time_to_spare(&self, now: Duration) -> Duration {
        if !self.touched.is_empty() {
            return Duration::ZERO;
        }
        let ready = self.lanes.iter().filter(|(_, free)| !free.is_empty());
        let due = ready.filter_map(|(lane, _)| lane.pace.next(now));
        due.map(|due| due.saturating_sub(now)).fold(SLEEP_MAX, Duration::min)
    }

    fn send_due(&mut self, lane: usize, now: Duration) {
        loop {
            let (lane, free) = &mut self.lanes[lane];
            let Some(&slot) = free.front() else { return };
            let pending = &mut self.connections[slot].pending;
            for due in std::iter::from_fn(|| lane.pace.take(now)).take(lane.pipeline) {
                let request = self.checker.requests.pick(lane.create_share);
                pending.push_back(Pending { request, due });
            }
            if pending.is_empty() {
                return;
            }
            free.pop_front();
            self.seats[slot].busy = true;
            self.send_pending(slot);
        }
    }

    fn send_pending(&mut self, slot: usize) {
        let connection = &mut self.connections[slot];
        if connection.state == State::Closed {
            self.checker.tally.connections += 1;
            if let Err(error) = self.net.connect(slot).and_then(|()| connection.open()) {
                connection.fail(Failure::Connection, &error, &mut self.checker.tally);
                return self.touched.push(slot);
            }
        }
        connection.write_pending(&mut self.checker.requests, self.net.outgoing(slot));
        self.net.flush(slot);
    }

    fn receive(&mut self, sleep: Duration, start: Instant) -> io::Result<()> {
        self.net.poll(sleep, &mut |slot, received| {
            let connection = &mut self.connections[slot];
            if connection.state != State::Open {
                return;
            }
            match received {
                Ok(bytes) => connection.receive(bytes, start.elapsed(), &mut self.checker),
                Err(error) => connection.fail(Failure::Connection, &error, &mut self.checker.tally),
            }
            self.touched.push(slot);
        })
    }

    /// Closes, frees or writes to a connection, as its new state asks.
    fn settle(&mut self, slot: usize) {
        let (connection, seat) = (&mut self.connections[slot], &mut self.seats[slot]);
        let (lane, free) = &mut self.lanes[seat.lane];
        let answered = connection.pending.is_empty();
        if answered && std::mem::take(&mut seat.busy) {
            free.push_back(slot);
        }
        if connection.state != State::Open || (answered && lane.reconnect) {
            self.net.close(slot);
            connection.state = State::Closed;
            if !answered {
                self.send_pending(slot);
            }
        } else if connection.wants_to_write_tls() {
            connection.write_tls(self.net.outgoing(slot));
            self.net.flush(slot);
        }
    }

    fn count_unanswered(&mut self) {
        let sent: usize = self.connections.iter().map(|connection| connection.pending.len()).sum();
        let unsent = self.lanes.iter().map(|(lane, _)| lane.pace.unsent()).sum();
        let tally = &mut self.checker.tally;
        tally.fail(Failure::Timeout, sent as u64, || "no reply by the end of --timeout".into());
        tally
            .fail(Failure::Unsent, unsent, || "no connection came free: --rate is too high".into());
    }
}
