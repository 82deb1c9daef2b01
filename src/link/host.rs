//! The name of a domain.

use std::fmt;

const NAME_MAX_BYTES: usize = 253;
const LABEL_MAX_BYTES: usize = 63;

/// A host as browsers send it: lower case, punycode, no port, no final dot. An IPv6 address has
/// its brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host(String);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not a host name: give one like s.example, without scheme, port or path")]
pub struct HostError;

impl Host {
    pub fn parse(text: &str) -> Result<Self, HostError> {
        match url::Host::parse(text).map_err(|_| HostError)? {
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let valid = name.len() <= NAME_MAX_BYTES && name.split('.').all(is_label);
                valid.then(|| Self(name.into())).ok_or(HostError)
            }
            address => Ok(Self(address.to_string())),
        }
    }

    /// Wraps a host from the store, which holds only valid ones.
    pub(crate) fn from_stored(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_label(label: &str) -> bool {
    (1..=LABEL_MAX_BYTES).contains(&label.len())
        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_take_the_form_that_browsers_send() {
        for (text, host) in [
            ("S.Example.", "s.example"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("[0::1]", "[::1]"),
        ] {
            assert_eq!(Host::parse(text).unwrap().as_str(), host);
        }
        for text in ["", "s.example:80", "https://s.example", "a..b", "*.example", "a\"b"] {
            assert_eq!(Host::parse(text), Err(HostError), "{text}");
        }
    }
}
