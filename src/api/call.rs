//! One request to the API, as its handler sees it.

use std::sync::Arc;

use serde::Deserialize;

use crate::http::OwnedRequest;
use crate::link::Link;
use crate::service::{Caller, Error, LinkName, Shortener};

pub struct Call {
    pub shortener: Arc<Shortener>,
    pub caller: Caller,
    pub request: OwnedRequest,
    /// The part of the path that the route has in braces, decoded.
    pub segment: String,
    pub(super) query: Vec<(String, String)>,
}

impl Call {
    /// Returns a query parameter, decoded. An empty one counts as absent.
    pub fn query(&self, name: &str) -> Option<&str> {
        let found = self.query.iter().find(|(found, value)| found == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.request.as_request().header(name)
    }

    /// Decodes the body, which must be a JSON object.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        let text = str::from_utf8(&self.request.body);
        parse_object(text.map_err(|_| Error::invalid("the body is not UTF-8"))?)
    }

    pub fn short_url(&self, link: &Link) -> String {
        self.shortener.short_url(self.shortener.store.view().catalog(), link.domain, &link.code)
    }

    /// Returns the link that the path and `?domain=` name.
    pub fn link_name(&self) -> LinkName<'_> {
        LinkName { domain: self.query("domain"), code: &self.segment }
    }
}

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
        let traced =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        match traced.err().map(|traced| traced.path().to_string()) {
            Some(path) if path != "." => Error::field(&path, error),
            _ => Error::invalid(error),
        }
    })
}
