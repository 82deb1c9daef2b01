//! One request to the API, as its handler sees it.

use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::{App, Filter, Problem, Route};
use crate::access::Caller;
use crate::http::OwnedRequest;
use crate::link::{Code, DomainId, Host, Link};
use crate::store::{Catalog, Change, Outcome};
use crate::sys::clock::UnixSecs;

pub struct Call {
    pub app: Arc<App>,
    pub caller: Caller,
    pub request: OwnedRequest,
    /// When the request arrived.
    pub now: UnixSecs,
    pub(crate) time: crate::sys::clock::Time,
    pub(crate) address: IpAddr,
    pub(crate) segment: String,
    pub(crate) query: Vec<(String, String)>,
}

impl Call {
    /// The part of the path that the route has in braces, decoded.
    pub fn segment(&self) -> &str {
        &self.segment
    }

    /// A query parameter, decoded. An empty one counts as absent.
    pub fn query(&self, name: &str) -> Option<&str> {
        let found = self.query.iter().find(|(found, value)| found == name && !value.is_empty());
        found.map(|(_, value)| value.as_str())
    }

    pub fn parsed_query<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.query(name).map(str::parse).transpose().map_err(|cause| Problem::field(name, cause))
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.request.as_request().header(name)
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Problem> {
        parse_object(
            str::from_utf8(&self.request.body)
                .map_err(|_| Problem::invalid("the body is not UTF-8"))?,
        )
    }

    /// The link that the path and `?domain=` name, if the caller may see it.
    pub fn link(&self) -> Result<Link, Problem> {
        self.link_with_code(&self.segment)
    }

    /// The list's parameters, narrowed to what the caller may see.
    pub fn filter(&self) -> Result<Filter, Problem> {
        Filter::of(self)
    }

    pub(crate) fn link_with_code(&self, code: &str) -> Result<Link, Problem> {
        let view = self.app.store.view();
        let domain = domain_named(view.catalog(), self.query("domain"))
            .map_err(|unknown| Problem { status: 404, ..unknown })?;
        let link = self.app.find(&view, domain, &Code::parse(code).map_err(|_| no_link())?)?;
        link.filter(|link| self.caller.sees(&link.spec.owner)).ok_or_else(no_link)
    }

    /// Commits one change, and waits for it.
    pub(crate) fn change(&self, change: Change) -> Result<Outcome, Problem> {
        Ok(self.app.store.change(change, self.now)?)
    }
}

pub(crate) fn no_link() -> Problem {
    Problem::not_found("there is no link with this code")
}

/// The default domain, if none is named.
pub(crate) fn domain_named(catalog: &Catalog, name: Option<&str>) -> Result<DomainId, Problem> {
    let Some(name) = name else { return Ok(catalog.default_domain()) };
    if let Some(domain) = catalog.domain_of(name.as_bytes()) {
        return Ok(domain);
    }
    let host = Host::parse(name).map_err(|cause| Problem::field("domain", cause))?;
    let unknown = || Problem::field("domain", format_args!("{host} is not a known domain"));
    catalog.domain_of(host.as_str().as_bytes()).ok_or_else(unknown)
}

/// Parses a JSON object. Only a failure pays for finding out which field is at fault.
pub(crate) fn parse_object<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Problem> {
    // Serde would also fill a struct from an array.
    if !json.trim_ascii_start().starts_with('{') {
        return Err(Problem::invalid("expected a JSON object"));
    }
    serde_json::from_str(json).map_err(|error| {
        if !error.is_data() {
            return Problem::invalid(format_args!("the body is not valid JSON: {error}"));
        }
        let traced =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
        match traced.err().map(|traced| traced.path().to_string()) {
            Some(path) if path != "." => Problem::field(&path, error),
            _ => Problem::invalid(error),
        }
    })
}

pub(crate) fn decode_segment(segment: &str) -> Result<String, Problem> {
    let decoded = percent_decode_str(segment).decode_utf8();
    decoded.map(String::from).map_err(|_| Problem::invalid("the path is not UTF-8"))
}

/// A misspelt parameter would silently change what a call means, so the API's own routes refuse it.
pub(crate) fn decode_query(query: &str, route: &Route) -> Result<Vec<(String, String)>, Problem> {
    let pairs: Vec<_> = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    if route.path.starts_with("/api/v1/") && !route.description.id.is_empty() {
        let declared = &route.description.parameters;
        for (index, (name, _)) in pairs.iter().enumerate() {
            if !declared.iter().any(|known| known.place == "query" && known.name == name) {
                return Err(Problem::field(name, "is not a parameter of this route"));
            }
            if pairs[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(Problem::field(name, "is given twice"));
            }
        }
    }
    Ok(pairs)
}
