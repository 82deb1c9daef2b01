//! One request to the API, as its handler sees it.

use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::json::{in_plain_words, parse_object};
use crate::http::OwnedRequest;
use crate::link::Link;
use crate::service::{Caller, Error, LinkName, Shortener};
use crate::store::ErrorKind;

pub struct Call {
    pub shortener: Arc<Shortener>,
    pub caller: Caller,
    pub request: OwnedRequest,
    pub is_tls: bool,
    /// The part of the path that the route has in braces, decoded.
    pub segment: String,
    /// The second such part, which ends the path and may hold slashes.
    pub tail: String,
    pub(super) query: Vec<(String, String)>,
}

impl Call {
    /// Returns a query parameter, decoded. An empty one counts as absent.
    pub fn query(&self, name: &str) -> Option<&str> {
        self.queries(name).next()
    }

    /// As [`Self::query`], for a parameter that may be given several times.
    pub fn queries<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let found =
            self.query.iter().filter(move |(found, value)| found == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    /// Returns a query parameter as the JSON text of the same spelling would be read.
    pub fn typed_query<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let read =
            |text: &str| T::deserialize(StrDeserializer::<serde::de::value::Error>::new(text));
        self.query(name)
            .map(read)
            .transpose()
            .map_err(|cause| Error::field(name, in_plain_words(&cause.to_string())))
    }

    /// Returns a query parameter that is `true` or `false`, which is the default.
    pub fn switch(&self, name: &str) -> Result<bool, Error> {
        let value = self.query(name).map_or(Ok(false), str::parse);
        value.map_err(|_| Error::field(name, "must be true or false"))
    }

    /// Returns the query parameter `limit`.
    pub fn limit(&self, default: usize) -> Result<usize, Error> {
        let limit = self.query("limit").map(str::parse::<NonZeroUsize>).transpose();
        let limit =
            limit.map_err(|_| Error::field("limit", "must be a whole number, at least 1"))?;
        Ok(limit.map_or(default, NonZeroUsize::get))
    }

    /// Whether `If-Match` and `If-None-Match` let a change go on. `current` is the ETag of the thing
    /// to change, if that exists.
    pub fn precondition_holds(&self, current: Option<&str>) -> bool {
        let request = self.request.as_request();
        let matches = |header| {
            let lists = request.headers(header);
            let mut tags = lists.flat_map(|list| list.split(|&byte| byte == b',')).peekable();
            tags.peek()?;
            Some(current.is_some_and(|it| {
                tags.any(|tag| [b"*", it.as_bytes()].contains(&tag.trim_ascii()))
            }))
        };
        matches("if-match") != Some(false) && matches("if-none-match") != Some(true)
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

/// Blames a change that found its subject changed on the header that asked for that test.
pub(super) fn blame_if_match(what: &str) -> impl Fn(Error) -> Error {
    move |error| match error.kind {
        ErrorKind::Stale => {
            Error::new(error.kind, format!("{what} changed since that ETag was read"))
                .at("If-Match")
        }
        _ => error,
    }
}
