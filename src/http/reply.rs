//! How a service answers a request, in any version of HTTP, now or later.

use super::responder::Responder;
use super::response::Response;

/// Proof that a request was answered or deferred. Only a [`Reply`] makes one.
#[must_use]
#[derive(Debug)]
pub struct Handled(pub(super) Option<u16>);

impl Handled {
    /// The status of the answer, or `None` if the answer comes later.
    pub fn status(&self) -> Option<u16> {
        self.0
    }
}

/// Answers one request. A protocol's own implementation writes straight into the connection's
/// output. [`Responder`] implements it too, so one function can answer both at once and later.
pub trait Reply: Sized {
    type Head: ReplyHead;

    /// Starts the reply. The protocol adds `Date` and the headers that frame the body.
    fn status(self, status: u16) -> Self::Head;

    /// Answers with a prepared response.
    fn send(self, response: &Response) -> Handled {
        self.status(response.status).headers_of(response).finish(&response.body)
    }

    /// Leaves the answer to whoever gets the [`Responder`].
    fn defer(self) -> (Responder, Handled);
}

/// A reply whose headers are being written. Control bytes in a value reach the client
/// percent-encoded, so no value can start another header.
#[must_use]
pub trait ReplyHead: Sized {
    /// Adds a header whose value `write` appends to the buffer, as UTF-8.
    fn header_with(self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self;

    #[inline(always)]
    fn header(self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.header_with(name, |output| output.extend_from_slice(value.as_ref()))
    }

    /// Adds `Cache-Control: no-store`. Most redirects have it, so a protocol may keep it encoded.
    fn no_store(self) -> Self {
        self.header("Cache-Control", "no-store")
    }

    /// Adds all the headers of `response`.
    fn headers_of(self, response: &Response) -> Self {
        response.headers.iter().fold(self, |head, (name, value)| head.header(name, &**value))
    }

    /// Ends the reply with `body`, of which `HEAD` gets only the length.
    fn finish(self, body: &[u8]) -> Handled;

    /// Ends a reply that has no body.
    #[inline(always)]
    fn empty(self) -> Handled {
        self.finish(&[])
    }

    /// Adds `Content-Type`, and ends the reply with `body`.
    fn body(self, content_type: &'static str, body: &[u8]) -> Handled {
        self.header("Content-Type", content_type).finish(body)
    }
}

impl Reply for Responder {
    type Head = DeferredHead;

    fn status(self, status: u16) -> DeferredHead {
        DeferredHead(self, Response::new(status))
    }

    fn defer(self) -> (Responder, Handled) {
        (self, Handled(None))
    }
}

/// Collects a [`Response`] for a [`Responder`] to send.
pub struct DeferredHead(Responder, Response);

impl ReplyHead for DeferredHead {
    fn header_with(self, name: &'static str, write: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut value = Vec::new();
        write(&mut value);
        let value = String::from_utf8(value)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        Self(self.0, self.1.with_header(name, value))
    }

    fn no_store(self) -> Self {
        Self(self.0, self.1.with_header("Cache-Control", "no-store"))
    }

    fn finish(self, body: &[u8]) -> Handled {
        let status = self.1.status;
        self.0.send(Response { body: body.to_vec().into(), ..self.1 });
        Handled(Some(status))
    }
}
