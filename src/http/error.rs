//! Why a request is rejected.

pub(super) const TARGET_TOO_LONG: RequestError =
    RequestError { status: 414, detail: "the request target is longer than 8 KiB" };
pub(super) const HEAD_TOO_LONG: RequestError =
    RequestError { status: 431, detail: "the request head is longer than 32 KiB" };
pub(super) const TOO_MANY_HEADERS: RequestError =
    RequestError { status: 431, detail: "the request has more than 100 headers" };
pub(super) const TOO_LARGE: RequestError =
    RequestError { status: 413, detail: "the body is larger than this route and caller may send" };
pub(super) const NO_ROOM: RequestError = RequestError {
    status: 503,
    detail: "too many requests are waiting to be worked on; try again",
};
pub(super) const EVICTED: RequestError = RequestError {
    status: 503,
    detail: "too many requests are unfinished, and this was among the oldest or largest",
};

/// The status and explanation for invalid input. An HTTP/1.1 connection closes after that reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestError {
    pub status: u16,
    pub detail: &'static str,
}

impl RequestError {
    pub(super) const fn bad(detail: &'static str) -> Self {
        Self { status: 400, detail }
    }
}
