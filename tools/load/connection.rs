//! One connection, as bytes in and bytes out: TLS, and matching each reply to its request.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::time::Duration;

use rustls::{ClientConnection, HandshakeKind};

use crate::reply::{self, REPLY_MAX_BYTES, Reply, Shape};
use crate::report::{Failure, Tally};
use crate::requests::{Request, Requests};
use crate::server::Tls;

/// What all connections of a thread share.
pub struct Checker {
    pub requests: Requests,
    pub tally: Tally,
    pub shape: Shape,
}

pub struct Pending {
    pub request: Request,
    pub due: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Closed,
    Open,
    /// The server said that it would close; unanswered requests may be sent again.
    Dismissed,
    /// The socket is of no more use, and has yet to be closed.
    Broken,
}

pub struct Connection {
    pub state: State,
    pub pending: VecDeque<Pending>,
    tls: Option<(Tls, Option<Box<ClientConnection>>)>,
    /// Received, but not yet a whole reply.
    partial: Vec<u8>,
}

impl Connection {
    pub fn new(tls: Option<Tls>) -> Self {
        let tls = tls.map(|tls| (tls, None));
        Self { state: State::Closed, pending: VecDeque::new(), tls, partial: Vec::new() }
    }

    pub fn open(&mut self) -> io::Result<()> {
        self.partial.clear();
        if let Some((tls, session)) = &mut self.tls {
            *session = Some(Box::new(tls.session().map_err(io::Error::other)?));
        }
        self.state = State::Open;
        Ok(())
    }

    /// Appends all pending requests to `out`.
    pub fn write_pending(&mut self, requests: &mut Requests, out: &mut Vec<u8>) {
        let start = out.len();
        self.pending.iter().for_each(|pending| requests.write(pending.request, out));
        if let Some((_, Some(session))) = &mut self.tls {
            session.writer().write_all(&out[start..]).expect("the TLS buffer has no limit");
            out.truncate(start);
            self.write_tls(out);
        }
    }

    pub fn wants_to_write_tls(&self) -> bool {
        matches!(&self.tls, Some((_, Some(session))) if session.wants_write())
    }

    pub fn write_tls(&mut self, out: &mut Vec<u8>) {
        let Some((_, Some(session))) = &mut self.tls else { return };
        while session.wants_write() {
            session.write_tls(out).expect("writing to memory cannot fail");
        }
    }

    pub fn receive(&mut self, bytes: &[u8], now: Duration, checker: &mut Checker) {
        let mut partial = std::mem::take(&mut self.partial);
        if let Some((_, Some(session))) = &mut self.tls {
            if let Err(error) = decrypt(session, bytes, &mut partial, &mut checker.tally) {
                return self.fail(Failure::Connection, &error, &mut checker.tally);
            }
        } else if partial.is_empty() {
            partial.extend_from_slice(self.check_replies(bytes, now, checker));
            self.partial = partial;
            return;
        } else {
            partial.extend_from_slice(bytes);
        }
        let used = partial.len() - self.check_replies(&partial, now, checker).len();
        partial.drain(..used);
        if partial.len() > REPLY_MAX_BYTES {
            self.fail(Failure::Malformed, &"a reply of more than 1 MiB", &mut checker.tally);
        }
        self.partial = partial;
    }

    /// Counts every pending request as failed.
    pub fn fail(&mut self, failure: Failure, cause: &dyn std::fmt::Display, tally: &mut Tally) {
        tally.fail(failure, self.pending.len() as u64, || cause.to_string());
        self.pending.clear();
        self.state = State::Broken;
    }

    /// Checks the whole replies in `input`, and returns the rest.
    fn check_replies<'a>(
        &mut self,
        mut input: &'a [u8],
        now: Duration,
        checker: &mut Checker,
    ) -> &'a [u8] {
        while !input.is_empty() && self.state == State::Open {
            let Some(&Pending { request, due }) = self.pending.front() else {
                checker.tally.fail(Failure::Malformed, 1, || "a reply to no request".into());
                self.state = State::Broken;
                break;
            };
            if let Request::Visit { link } = request
                && let Some(rest) = checker.shape.skip(input, checker.requests.location(link))
            {
                checker.tally.succeed(request, due, now);
                input = rest;
            } else {
                let Some(reply) = self.parse(input, &mut checker.tally) else { break };
                checker.judge(request, &reply, due, now);
                input = &input[reply.bytes.len()..];
            }
            self.pending.pop_front();
        }
        input
    }

    fn parse<'a>(&mut self, input: &'a [u8], tally: &mut Tally) -> Option<Reply<'a>> {
        let parsed = reply::parse(input);
        match &parsed {
            Ok(Some(reply)) if reply.last => self.state = State::Dismissed,
            Ok(_) => {}
            Err(_) => self.fail(Failure::Malformed, &"a reply that is not HTTP/1.1", tally),
        }
        parsed.ok().flatten()
    }
}

impl Checker {
    fn judge(&mut self, request: Request, reply: &Reply, due: Duration, now: Duration) {
        let status = if request == Request::Create { 201 } else { self.requests.status };
        if reply.status != status {
            let cause = || format!("got {} instead of {status}", reply.status);
            return self.tally.fail(Failure::WrongStatus, 1, cause);
        }
        if let Request::Visit { link } = request {
            let (got, wanted) = (reply.location.unwrap_or_default(), self.requests.location(link));
            if got != wanted {
                let (got, wanted) = (got.escape_ascii(), wanted.escape_ascii());
                let cause = || format!("got \"{got}\" instead of \"{wanted}\"");
                return self.tally.fail(Failure::WrongLocation, 1, cause);
            }
            self.shape.learn(reply);
        }
        self.tally.succeed(request, due, now);
    }
}

fn decrypt(
    session: &mut ClientConnection,
    mut bytes: &[u8],
    plain: &mut Vec<u8>,
    tally: &mut Tally,
) -> io::Result<()> {
    let was_handshaking = session.is_handshaking();
    while !bytes.is_empty() && session.read_tls(&mut bytes)? > 0 {
        let state = session.process_new_packets().map_err(io::Error::other)?;
        let start = plain.len();
        plain.resize(start + state.plaintext_bytes_to_read(), 0);
        session.reader().read_exact(&mut plain[start..])?;
    }
    if was_handshaking && !session.is_handshaking() {
        match session.handshake_kind() {
            Some(HandshakeKind::Resumed) => tally.handshakes.resumed += 1,
            _ => tally.handshakes.full += 1,
        }
        // A resumed TLS 1.2 session has no key exchange.
        if let Some(name) =
            session.negotiated_key_exchange_group().and_then(|it| it.name().as_str())
        {
            *tally.key_exchanges.entry(name).or_default() += 1;
        }
    }
    Ok(())
}
