//! The web console: static files built into the binary. Its scripts use only the public API.

use crate::http::Response;

/// The Content-Security-Policy: nothing inline, nothing from another host, and no string parsed as
/// markup. `blob:` is for QR codes, which are fetched with the key.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_bytes!(concat!("assets/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = files![
    "abuse.js",
    "address.js",
    "api.js",
    "bulk.js",
    "chart.js",
    "charts.css",
    "conditions.js",
    "controls.css",
    "dialog.js",
    "dom.js",
    "domain.js",
    "domains.js",
    "download.js",
    "explain.js",
    "files.js",
    "filter-bar.js",
    "form.js",
    "format.js",
    "history.js",
    "icon.svg",
    "index.html",
    "keys.js",
    "link-actions.js",
    "link-change.js",
    "link-fields.js",
    "link-parts.js",
    "link.js",
    "links.js",
    "list-place.js",
    "main.js",
    "ordered-list.js",
    "pager.js",
    "patterns.js",
    "qr.js",
    "reports.js",
    "roles.js",
    "rules.js",
    "selection.js",
    "sessions.js",
    "shorten.js",
    "sign-in.js",
    "span.js",
    "stats.js",
    "stray-clicks.js",
    "theme.css",
    "transfer.js",
    "views.css",
    "widgets.js",
];

/// Returns the reply for `path`, if it names one of the console's files.
pub fn asset(path: &str) -> Option<Response> {
    let name = match path.strip_prefix("/-/console")? {
        "" | "/" => "index.html",
        rest => rest.strip_prefix('/')?,
    };
    let &(_, bytes) = FILES.iter().find(|(known, _)| *known == name)?;
    let response = Response::new(200)
        .with_body(media_type(name), bytes)
        // The files are small, and an upgrade must never mix old ones with new.
        .with_header("Cache-Control", "no-cache")
        .with_header("Content-Security-Policy", POLICY)
        .with_header("Referrer-Policy", "no-referrer")
        .with_header("X-Content-Type-Options", "nosniff");
    Some(response)
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}
