//! Why a request is rejected.

/// The status and explanation for invalid input. The connection closes after that reply.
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
