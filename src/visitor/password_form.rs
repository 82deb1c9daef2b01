//! What the page of a link with a password posts.
//!
//! The post's own `Referer` is that page. So the page carries the visitor's real one in a hidden
//! field, in base64url, which is safe both in HTML and in a form.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use memchr::memmem;

use crate::http::{Method, Request};
use crate::limits::{PASSWORD_FORM_MAX_BYTES, REFERRER_MAX_BYTES};

const REFERRER_FIELD: &[u8] = b"&shorthop-referrer=";

/// Returns the posted referrer, still encoded, if the request is a post of just this form.
fn posted_referrer<'a>(request: &Request<'a>) -> Option<&'a [u8]> {
    let body = Some(request.body).filter(|body| body.len() <= PASSWORD_FORM_MAX_BYTES);
    let rest = body.filter(|_| request.method == Method::Post)?.strip_prefix(b"password=")?;
    let (password, referrer) = match memmem::find(rest, REFERRER_FIELD) {
        Some(at) => (&rest[..at], &rest[at + REFERRER_FIELD.len()..]),
        None => (rest, &[][..]),
    };
    (!password.contains(&b'&') && !referrer.contains(&b'&')).then_some(referrer)
}

pub fn is_posted(request: &Request<'_>) -> bool {
    posted_referrer(request).is_some()
}

/// Returns the page that sent the visitor to the link. It allocates only for a post of the form.
#[inline]
pub fn real_referrer<'a>(request: &Request<'a>) -> Cow<'a, [u8]> {
    match posted_referrer(request) {
        Some(encoded) => URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default().into(),
        None => request.referer.into(),
    }
}

/// Returns the HTML of the hidden field, or nothing if there is no referrer.
pub fn hidden_field(request: &Request<'_>) -> String {
    let referrer = real_referrer(request);
    match URL_SAFE_NO_PAD.encode(&referrer[..referrer.len().min(REFERRER_MAX_BYTES)]) {
        value if value.is_empty() => value,
        value => format!("<input type=hidden name=shorthop-referrer value=\"{value}\">"),
    }
}
