//! What a handler returns: a whole response, a stream, or the promise of one of those.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::{Call, ErrorForm, Lane, Problem};
use crate::http::{Responder, Response};

pub type Answer = Result<Reply, Problem>;

type WriteBody = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;
type Resume = Box<dyn FnOnce(&Call) -> Answer + Send>;

pub struct Reply(Kind);

enum Kind {
    Whole(Response),
    Stream(Response, WriteBody),
    Moved(Lane, Resume),
    Later(Box<dyn FnOnce(Call, Promise)>),
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        Self(Kind::Whole(response))
    }
}

impl Reply {
    pub fn empty(status: u16) -> Self {
        Response::new(status).into()
    }

    pub fn json(status: u16, body: &impl Serialize) -> Self {
        Self::bytes(status, "application/json", to_json(body))
    }

    pub fn bytes(
        status: u16,
        content_type: &'static str,
        body: impl Into<Cow<'static, [u8]>>,
    ) -> Self {
        Response::new(status).with_body(content_type, body).into()
    }

    /// A 200 whose body `write` makes at the client's pace. An error breaks the connection.
    pub fn stream(
        content_type: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'static,
    ) -> Self {
        let head = Response::new(200).with_header("Content-Type", content_type);
        Self(Kind::Stream(head, Box::new(write)))
    }

    /// Goes on in another lane, for work that turned out not to suit this one.
    pub fn in_lane(lane: Lane, resume: impl FnOnce(&Call) -> Answer + Send + 'static) -> Self {
        Self(Kind::Moved(lane, Box::new(resume)))
    }

    /// Frees the thread: whoever ends up with the promise answers.
    pub(crate) fn later(start: impl FnOnce(Call, Promise) + 'static) -> Self {
        Self(Kind::Later(Box::new(start)))
    }

    #[must_use]
    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        if let Kind::Whole(head) | Kind::Stream(head, _) = &mut self.0 {
            head.headers.push((name, value.into()));
        }
        self
    }
}

/// The duty to answer one call.
pub(crate) struct Promise {
    responder: Responder,
    errors: ErrorForm,
}

impl Promise {
    pub fn new(responder: Responder, errors: ErrorForm) -> Self {
        Self { responder, errors }
    }

    /// Queues `work`, or answers 503 if the lane is full.
    pub fn run(self, lane: Lane, call: Call, work: impl FnOnce(&Call) -> Answer + Send + 'static) {
        let (app, bytes) = (call.app.clone(), call.request.held_bytes());
        let queued = app.pool.run(lane, bytes, self, move |promise| {
            let answer = work(&call);
            promise.keep(call, answer);
        });
        if let Err(promise) = queued {
            promise.fail(&Problem::busy());
        }
    }

    pub fn keep(self, call: Call, answer: Answer) {
        match answer.map(|reply| reply.0) {
            Ok(Kind::Whole(response)) => self.responder.send(uncached(response)),
            Ok(Kind::Stream(head, write)) => {
                let mut body = self.responder.stream(uncached(head));
                match write(&mut body).and_then(|()| body.finish()) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                        tracing::warn!(%error, path = call.request.path, "a reply was cut short");
                    }
                    _ => {}
                }
            }
            Ok(Kind::Moved(lane, resume)) => self.run(lane, call, resume),
            Ok(Kind::Later(start)) => start(call, self),
            Err(problem) => self.fail(&problem),
        }
    }

    pub fn fail(self, problem: &Problem) {
        self.responder.send(problem.response(self.errors));
    }
}

fn uncached(response: Response) -> Response {
    let response = response.with_header("X-Content-Type-Options", "nosniff");
    match response.header("Cache-Control") {
        Some(_) => response,
        None => response.with_header("Cache-Control", "no-store"),
    }
}

pub(crate) fn to_json(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("replies have string keys, and memory takes every write")
}
