//! nginx's targets, with their variables.

use std::borrow::Cow;

use url::Url;

use crate::transfer::error::quoted;

/// What a pattern's target has for the whole path.
pub const WHOLE_PATH: &str = "${path}";
const OWN_ORIGINS: [&str; 3] =
    ["$scheme://$host", "$scheme://$http_host", "$scheme://$server_name"];

/// Returns the names of the variables in a text. A group's is its digit.
pub fn variables(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).map(|rest| split_variable(rest).0)
}

/// Splits the text after a `$` into the variable's name and what follows it.
fn split_variable(text: &str) -> (&str, &str) {
    match text.as_bytes().first() {
        Some(b'{') => text[1..].split_once('}').unwrap_or(("", text)),
        Some(b'0'..=b'9') => text.split_at(1),
        _ => text.split_at(
            text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()),
        ),
    }
}

/// Puts `value` in place of a variable.
pub fn substitute<'a>(text: &str, name: &str, value: &'a str) -> Cow<'a, str> {
    if text.strip_prefix('$') == Some(name) {
        return value.into();
    }
    let mut pieces = text.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    let filled = pieces.fold(start, |text, piece| match split_variable(piece) {
        (found, rest) if found == name => text + value + rest,
        _ => text + "$" + piece,
    });
    filled.into()
}

/// A target as a pattern with a regex has it.
pub struct Template<'a> {
    pub url: Cow<'a, str>,
    pub forward_query: bool,
}

/// `regex` is the one whose groups the target may use.
pub fn translate<'a>(
    target: Cow<'a, str>,
    regex: Option<&str>,
    base: Option<&Url>,
) -> Result<Template<'a>, String> {
    if !target.contains('$') {
        return Ok(Template { url: target, forward_query: false });
    }
    let own_origin = OWN_ORIGINS.iter().find_map(|origin| target.strip_prefix(origin));
    let (mut rest, mut url) =
        (own_origin.filter(|path| path.starts_with('/')).unwrap_or(&target), String::new());
    let mut forward_query = false;
    while let Some((before, after)) = rest.split_once('$') {
        url += before;
        let (name, after) = split_variable(after);
        let has_only_path = !url.contains(['?', '#']);
        let is_group =
            |regex: &str| name.parse::<u8>().is_ok() || regex.contains(&format!("<{name}>"));
        rest = after;
        match (name, after) {
            ("scheme", _) if url.is_empty() => {
                url += base
                    .ok_or("the target has $scheme; give --target-base URL to choose one")?
                    .scheme();
            }
            ("uri" | "document_uri", _) => url += WHOLE_PATH,
            ("request_uri", "") if has_only_path => (url, forward_query) = (url + WHOLE_PATH, true),
            ("is_args", "$args" | "$query_string") if has_only_path => {
                (rest, forward_query) = ("", true)
            }
            ("args" | "query_string", "") if url.ends_with(['?', '&']) && !url.contains('#') => {
                forward_query = true
            }
            _ if regex.is_some_and(is_group) => url += &format!("${{{name}}}"),
            _ => {
                return Err(format!(
                    "the target {} has the variable ${name}, which cannot be kept",
                    quoted(&target)
                ));
            }
        }
    }
    Ok(Template { url: (url + rest).into(), forward_query })
}
