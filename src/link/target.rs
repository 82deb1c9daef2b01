//! Where a link leads.

use std::fmt;

use url::Url;

use crate::limits::TARGET_MAX_BYTES;

const NEVER_ALLOWED: [&str; 4] = ["javascript", "data", "vbscript", "file"];

/// A valid target: printable ASCII, and so safe in a `Location` header as it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target(String);

/// Why a text is not a valid target. Each message is worded to follow a field's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    #[error("must not be empty")]
    Empty,
    #[error("is too long: {0} bytes, where the limit is {TARGET_MAX_BYTES}")]
    TooLong(usize),
    #[error("must not hold control characters")]
    Control,
    #[error("must not hold a backslash before the query")]
    Backslash,
    #[error("has no scheme: start it with https://")]
    NoScheme,
    #[error("has the scheme {0}, which is not allowed")]
    Scheme(String),
    #[error("must not hold a user name or password")]
    Credentials,
    #[error("is not a valid URL: {0}")]
    Invalid(url::ParseError),
}

impl Target {
    pub fn parse(text: &str, schemes: &Schemes) -> Result<Self, TargetError> {
        let text = text.trim();
        check_text(text)?;
        let url = Url::parse(text).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => TargetError::NoScheme,
            other => TargetError::Invalid(other),
        })?;
        if !schemes.allows(url.scheme()) {
            return Err(TargetError::Scheme(url.scheme().chars().take(64).collect()));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(TargetError::Credentials);
        }
        if can_keep_spelling(text, url.scheme()) {
            return Ok(Self(text.into()));
        }
        check_length(url.as_str())?;
        Ok(Self(url.into()))
    }

    /// Returns the empty target of a link that is gone.
    pub fn none() -> Self {
        Self(String::new())
    }

    pub fn is_none(&self) -> bool {
        self.0.is_empty()
    }

    /// Wraps a target from the store, which holds only valid ones.
    pub(crate) fn from_stored(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_string(self) -> String {
        self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Returns the host of a stored target, as it is spelled there.
pub fn host_of(target: &[u8]) -> Option<&str> {
    let (authority, _) = split_at_path(target)?;
    let host = &authority[memchr::memrchr(b'@', authority).map_or(0, |at| at + 1)..];
    let end = match host.first() {
        Some(b'[') => memchr::memchr(b']', host).map(|bracket| bracket + 1),
        _ => memchr::memchr(b':', host),
    };
    str::from_utf8(&host[..end.unwrap_or(host.len())]).ok()
}

/// Whether a fragment, without its `#`, names a page of a one-page site and not a place in a page.
pub fn is_route(fragment: &[u8]) -> bool {
    matches!(fragment, [b'/' | b'!', _, ..])
}

/// Returns the path, query and fragment of a stored target that has a host.
pub fn after_host(target: &[u8]) -> &[u8] {
    split_at_path(target).map_or(&[], |(_, rest)| rest)
}

#[inline]
fn split_at_path(target: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = target[memchr::memchr(b':', target)?..].strip_prefix(b"://")?;
    let rest = &rest[rest.iter().position(|&byte| byte != b'/')?..];
    Some(rest.split_at(memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len())))
}

fn check_text(text: &str) -> Result<(), TargetError> {
    check_length(text)?;
    let before_query = text.find(['?', '#']).map_or(text, |end| &text[..end]);
    if text.is_empty() {
        Err(TargetError::Empty)
    } else if text.contains(char::is_control) {
        Err(TargetError::Control)
    } else if before_query.contains('\\') {
        Err(TargetError::Backslash)
    } else {
        Ok(())
    }
}

fn check_length(text: &str) -> Result<(), TargetError> {
    if text.len() > TARGET_MAX_BYTES { Err(TargetError::TooLong(text.len())) } else { Ok(()) }
}

/// Whether a target may be stored exactly as it was given. Without `//host`, a browser would resolve
/// `https:page` against the short URL, so such a target is normalised instead.
fn can_keep_spelling(text: &str, scheme: &str) -> bool {
    let authority = text.get(scheme.len()..).and_then(|rest| rest.strip_prefix("://"));
    authority.is_some_and(|rest| !rest.starts_with('/'))
        && text.bytes().all(|b| b.is_ascii_graphic())
}

/// The schemes that a target may have: `http`, `https` and those that the operator adds.
#[derive(Clone, Debug, Default)]
pub struct Schemes {
    added: Vec<String>,
    any: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemeError {
    #[error("{0:?} is not a scheme: give its bare name, such as tel")]
    Invalid(String),
    #[error("the scheme {0} can never be allowed, as it runs code or opens files in a browser")]
    Dangerous(String),
}

impl Schemes {
    pub fn with<S: AsRef<str>>(added: impl IntoIterator<Item = S>) -> Result<Self, SchemeError> {
        let added = added.into_iter().map(|name| Self::parse_name(name.as_ref()));
        Ok(Self { added: added.collect::<Result<_, _>>()?, any: false })
    }

    /// Returns every scheme that some server could allow. A client uses this, and lets the server judge.
    pub fn any() -> Self {
        Self { added: Vec::new(), any: true }
    }

    /// Validates one name, and brings it into lower case.
    pub fn parse_name(name: &str) -> Result<String, SchemeError> {
        let name = name.to_ascii_lowercase();
        let valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-.".contains(&b));
        if !valid {
            Err(SchemeError::Invalid(name))
        } else if NEVER_ALLOWED.contains(&name.as_str()) {
            Err(SchemeError::Dangerous(name))
        } else {
            Ok(name)
        }
    }

    fn allows(&self, scheme: &str) -> bool {
        matches!(scheme, "http" | "https")
            || self.added.iter().any(|added| added == scheme)
            || (self.any && !NEVER_ALLOWED.contains(&scheme))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<String, TargetError> {
        Target::parse(text, &Schemes::with(["TEL"]).unwrap()).map(|target| target.0)
    }

    #[test]
    fn printable_ascii_is_kept_byte_for_byte() {
        for text in [
            "https://example.com",
            "HTTPS://Example.COM:443/a/../b/%7e?k=ab%2fcd%2b'x'#top",
            "https://example.com/?path=C:\\temp",
            "https://example.com/%zz",
            "tel:+15555550100",
        ] {
            assert_eq!(parse(&format!(" {text}\n")).unwrap(), text);
        }
    }

    #[test]
    fn the_rest_is_encoded_as_a_browser_would() {
        for (text, encoded) in [
            ("https://bücher.example/", "https://xn--bcher-kva.example/"),
            ("https://example.com/a b%20c?é", "https://example.com/a%20b%20c?%C3%A9"),
            ("https:example.com", "https://example.com/"),
            ("https:///example.com", "https://example.com/"),
            ("tel:+1 555", "tel:+1 555"),
        ] {
            assert_eq!(parse(text).unwrap(), encoded);
        }
    }

    #[test]
    fn refusals_name_their_cause() {
        use TargetError::*;
        let swells = format!("https://example.com/{}", "é".repeat(6000));
        for (text, cause) in [
            (" ", Empty),
            ("example.com/a", NoScheme),
            ("JavaScript:alert(1)", Scheme("javascript".into())),
            ("https://example.com/\r\nSet-Cookie: a", Control),
            ("https://good.example\\@evil.example/", Backslash),
            ("https://bank.example@evil.example/", Credentials),
            ("https://", Invalid(url::ParseError::EmptyHost)),
            (swells.as_str(), TooLong(36_020)),
        ] {
            assert_eq!(parse(text), Err(cause));
        }
    }

    #[test]
    fn dangerous_schemes_cannot_be_allowed() {
        assert!(matches!(Schemes::with(["Data"]), Err(SchemeError::Dangerous(_))));
        assert!(matches!(Schemes::with(["tel:"]), Err(SchemeError::Invalid(_))));
        assert!(Target::parse("file:///etc/passwd", &Schemes::any()).is_err());
    }
}
