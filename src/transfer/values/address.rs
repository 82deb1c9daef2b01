//! Splits short URLs into host and path, and resolves relative targets.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::transfer::error::quoted;

/// Returns what follows `scheme://`, if the text starts with that.
fn after_scheme(text: &str) -> Option<&str> {
    let end = text.bytes().position(|b| !b.is_ascii_alphanumeric() && !b"+-".contains(&b))?;
    text[end..].strip_prefix("://").filter(|_| end > 0)
}

pub fn is_url(text: &str) -> bool {
    after_scheme(text).is_some()
}

/// Returns true for a path or a whole URL, which is what a rule's target looks like.
pub fn is_path_or_url(text: &str) -> bool {
    text.starts_with('/') || is_url(text)
}

pub fn is_host(text: &str) -> bool {
    let name = text.split(':').next().unwrap_or(text);
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    };
    // `v1.2` is a folder: a host name ends in letters, and an IP address has four numbers.
    let has_ending = name.rsplit_once('.').is_some_and(|(_, last)| {
        last.starts_with(char::is_alphabetic) || name.parse::<std::net::Ipv4Addr>().is_ok()
    });
    name == "localhost" || (has_ending && name.split('.').all(is_label))
}

/// Returns a short URL's host, if it has one, and its path without the first slash.
pub fn split_short(text: &str) -> (Option<&str>, &str) {
    if let Some(rest) = after_scheme(text) {
        let (host, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        return (Some(host), path.strip_prefix('/').unwrap_or(path));
    }
    match text.split_once('/') {
        Some(("", path)) => (None, path),
        Some((host, path)) if is_host(host) => (Some(host), path),
        _ => (None, text),
    }
}

/// Decodes percent escapes, as the server does with a request's path.
pub fn decode(path: &str) -> Result<Cow<'_, str>, String> {
    let not_text = |_| format!("the escapes in {} are not UTF-8", quoted(path));
    percent_decode_str(path).decode_utf8().map_err(not_text)
}

/// Resolves a relative target. Anything else is left for the server to judge.
pub fn absolute(target: &str, base: Option<&Url>) -> Result<String, String> {
    let first = target.split(['/', '?', '#']).next().unwrap_or(target);
    let is_path = target.starts_with(['/', '.']);
    if first.contains(':') || (!is_path && base.is_none()) {
        return Ok(target.into());
    }
    let shown = quoted(target);
    let Some(base) = base else {
        return Err(relative_error(target));
    };
    if is_host(first) {
        return Err(format!(
            "the target {shown} may be a host or a path; start it with https:// or /"
        ));
    }
    base.join(target).map(String::from).map_err(|error| format!("the target {shown}: {error}"))
}

/// As [`absolute`], for a pattern's target, whose placeholders must not be escaped.
pub fn absolute_template(target: &str, base: Option<&Url>) -> Result<String, String> {
    let Some(start) = target.find(['$', ':']).filter(|_| target.starts_with(['/', '$', ':']))
    else {
        return absolute(target, base);
    };
    let (literal, rest) = target.split_at(start);
    let origin = absolute(if start == 0 { "/" } else { literal }, base)
        .map_err(|_| relative_error(target))?;
    Ok(origin[..origin.len() - usize::from(start == 0)].to_owned() + rest)
}

fn relative_error(target: &str) -> String {
    format!("the target {} is relative; give --target-base URL", quoted(target))
}
