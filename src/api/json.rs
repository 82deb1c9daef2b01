//! Reads a request's JSON, and says what is wrong with it in a caller's words rather than the parser's.

use serde::Deserialize;

use crate::service::Error;

/// What the parser calls a type, and what a caller would.
const TYPES: [(&str, &str); 12] = [
    ("a nonzero u32", "a whole number from 1 to 4294967295"),
    ("u8", "a whole number from 0 to 255"),
    ("u16", "a whole number from 0 to 65535"),
    ("u32", "a whole number from 0 to 4294967295"),
    ("u64", "a whole number, 0 or more"),
    ("a boolean", "true or false"),
    ("a string", "text"),
    ("a sequence", "a list"),
    ("a map", "an object"),
    ("struct ", "an object"),
    ("tuple struct ", "a whole number"),
    ("string or map", "text"),
];

/// Parses a JSON object. Only a failure pays for finding out which field is at fault.
pub(super) fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Error> {
    // Serde would also fill a struct from an array.
    if !json.trim_ascii_start().starts_with('{') {
        return Err(Error::invalid("expected a JSON object"));
    }
    serde_json::from_str(json).map_err(|error| {
        if !error.is_data() {
            return Error::invalid(format_args!("the body is not valid JSON: {error}"));
        }
        let (text, place) =
            (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        let cause = in_plain_words(text.strip_suffix(&place).unwrap_or(&text));
        let traced =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        match traced.err().map(|traced| traced.path().to_string()) {
            Some(path) if path != "." => Error::field(&path, cause),
            _ => Error::invalid(cause),
        }
    })
}

/// Rewords a message about a value's type or range. Any other is returned as it is.
pub(super) fn in_plain_words(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    if found.starts_with("unknown variant") {
        return format!("must be {}", expected.replace('`', ""));
    }
    let is_about_type = found.starts_with("invalid type") || found.starts_with("invalid value");
    match TYPES.iter().find(|(parsers, _)| is_about_type && expected.starts_with(parsers)) {
        Some((_, ours)) => format!("must be {ours}"),
        None => message.into(),
    }
}
