//! A reply as an owned value, which can be built ahead or on another thread.

use std::borrow::Cow;

/// A status, headers and body. The protocol adds `Date` and the framing headers when it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Cow<'static, [u8]>,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Cow::Borrowed(&[]) }
    }

    #[must_use]
    pub fn with_header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    #[must_use]
    pub fn with_body(
        mut self,
        content_type: &'static str,
        body: impl Into<Cow<'static, [u8]>>,
    ) -> Self {
        self.body = body.into();
        self.with_header("Content-Type", content_type)
    }

    /// The value of the first header of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name));
        found.map(|(_, value)| &**value)
    }

    /// An RFC 9457 problem document for an error that the engine finds. `detail` is not escaped, so
    /// it must be the program's own text.
    pub(super) fn problem(status: u16, detail: &str) -> Self {
        let title = reason(status);
        let body = format!(
            r#"{{"type":"about:blank","title":"{title}","status":{status},"detail":"{detail}"}}"#
        );
        let response = Self::new(status)
            .with_header("Cache-Control", "no-store")
            .with_body("application/problem+json", body.into_bytes());
        if status == 503 { response.with_header("Retry-After", "1") } else { response }
    }
}

/// The reason phrase of a status.
pub fn reason(status: u16) -> &'static str {
    let known = ::http::StatusCode::from_u16(status).ok();
    known.and_then(|status| status.canonical_reason()).unwrap_or("Unknown")
}
