//! What a handler returns: a whole response, or the head of one and a way to stream its body.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::cors::Cors;
use super::problem::Problem;
use crate::http::{BodyWriter, Responder, Response};
use crate::service::Cancellation;
use crate::wire::to_json;

/// How much of a stream is written between two looks at whether it is cancelled.
const STEP_BYTES: usize = 16 << 10;

pub type Answer = Result<ApiReply, Problem>;

type WriteBody = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

pub struct ApiReply {
    response: Response,
    stream: Option<WriteBody>,
}

impl ApiReply {
    pub fn empty(status: u16) -> Self {
        Self { response: Response::new(status), stream: None }
    }

    pub fn json(status: u16, body: &impl Serialize) -> Self {
        Self::bytes(status, "application/json", to_json(body))
    }

    pub fn bytes(status: u16, content_type: &'static str, body: Vec<u8>) -> Self {
        Self { response: Response::new(status).with_body(content_type, body), stream: None }
    }

    /// A 200 whose body `write` makes at the client's pace, on the handler's thread. An error breaks
    /// the connection, and so does the call's cancellation.
    pub fn stream(
        content_type: &'static str,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static,
    ) -> Self {
        let response = Response::new(200).with_header("Content-Type", content_type);
        Self { response, stream: Some(Box::new(write)) }
    }

    #[must_use]
    pub fn header(self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        Self { response: self.response.with_header(name, value), ..self }
    }

    /// Returns the response, without the body of a stream.
    pub(super) fn into_head(self) -> Response {
        self.response
    }

    /// `path` is for the log.
    pub(super) fn send(
        self,
        responder: Responder,
        cancellation: Cancellation,
        cors: &Cors,
        path: &str,
    ) {
        let response = cors.apply(self.response).with_header("X-Content-Type-Options", "nosniff");
        let response = response.with_header("Cache-Control", "no-store");
        let Some(write) = self.stream else { return responder.send(response) };
        let mut out =
            Cancellable { body: responder.stream(response), cancellation, unchecked_bytes: 0 };
        match write(&mut out).and_then(|()| out.body.finish()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                tracing::warn!(%error, path, "a reply was cut short");
            }
            _ => {}
        }
    }
}

/// A streamed body that fails once its call is cancelled.
struct Cancellable {
    body: BodyWriter,
    cancellation: Cancellation,
    unchecked_bytes: usize,
}

impl Write for Cancellable {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unchecked_bytes >= STEP_BYTES {
            self.cancellation.check()?;
            self.unchecked_bytes = 0;
        }
        self.body.write(bytes).inspect(|written| self.unchecked_bytes += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.body.flush()
    }
}
