//! The routes that answer a browser with a page: previews, the report form, and sign-on.

mod abuse;
mod sign_on;

use quick_xml::escape::escape;
use schemars::SchemaGenerator;

use super::problem::ErrorForm;
use super::{ApiReply, Problem, Route};
use crate::http::reason;
use crate::visit::pages::{POLICY, html};

const HTML: &str = "text/html; charset=utf-8";
/// The address of a page may hold a code from the provider, or name a link.
const HEADERS: &[(&str, &str)] =
    &[("Content-Security-Policy", POLICY), ("Referrer-Policy", "no-referrer")];

const ERROR_PAGE: &ErrorForm = &ErrorForm {
    media_type: HTML,
    headers: HEADERS,
    schema: SchemaGenerator::subschema_for::<String>,
    encode: |problem| html(reason(problem.status), &alert(problem)).into_bytes(),
};

pub(super) fn routes() -> Vec<Route> {
    abuse::routes().into_iter().chain(sign_on::routes()).collect()
}

fn page(status: u16, html: String) -> ApiReply {
    let reply = ApiReply::bytes(status, HTML, html.into_bytes());
    HEADERS.iter().fold(reply, |reply, (name, value)| reply.header(name, *value))
}

/// Returns a problem as a paragraph.
fn alert(Problem { status, error, .. }: &Problem) -> String {
    let (first, rest) = error.detail.split_at(error.detail.ceil_char_boundary(1));
    let wait = (*status == 429)
        .then(|| format!(" Wait {} seconds, and try again.", error.retry_after_secs));
    let sentence = first.to_uppercase() + rest;
    format!("<p role=alert>{}.{}</p>", escape(&sentence), wait.unwrap_or_default())
}
