//! A blocking client for Shorthop's API, whose errors say what to do.

mod error;
mod piped;

use std::time::Duration;

pub use error::ClientError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::piped::Parent;
use crate::sys::http_client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// More than the response to the largest batch.
const RESPONSE_MAX_BYTES: u64 = 256 << 20;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Escapes text for use as one path segment or one query value.
pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Returns the path of a link's route.
pub fn link_path(code: &str) -> String {
    format!("/api/v1/links/{}", escape(code))
}

pub fn domain_path(host: &str) -> String {
    format!("/api/v1/domains/{}", escape(host))
}

/// A running server, and the API key to send to it.
pub struct Client {
    transport: Transport,
    server: String,
    key: Option<String>,
}

enum Transport {
    Http(ureq::Agent),
    Piped(Parent),
}

impl Client {
    /// `server` is a URL such as `https://sho.rt`, or `host:port` for plain HTTP.
    pub fn new(server: &str, key: Option<&str>) -> Result<Client, ClientError> {
        let url = parse_server(server)?;
        let key = key.map(str::trim).filter(|key| !key.is_empty());
        if key.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(ClientError::BadKey);
        }
        let config = http_client::config_for_key(&url)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_write(Some(IDLE_TIMEOUT));
        Ok(Client {
            transport: Transport::Http(config.build().new_agent()),
            server: url.origin().ascii_serialization(),
            key: key.map(str::to_owned),
        })
    }

    /// Returns a client of the server that has started this process for one of its callers.
    pub fn of_parent() -> std::io::Result<Client> {
        Ok(Client {
            transport: Transport::Piped(Parent::on_stdin()?),
            server: String::new(),
            key: None,
        })
    }

    pub fn get(&self, path: &str) -> ApiRequest<'_> {
        self.request("GET", path)
    }

    pub fn post(&self, path: &str) -> ApiRequest<'_> {
        self.request("POST", path)
    }

    pub fn request(&self, method: &str, path: &str) -> ApiRequest<'_> {
        let mut head = http::Request::builder().method(method);
        if let Some(key) = &self.key {
            head = head.header("Authorization", format!("Bearer {key}"));
        }
        let url = format!("{}{path}", self.server);
        // A POST always states its length.
        let body = (method == "POST").then(Vec::new);
        ApiRequest { client: self, head, url, body, read_timeout: Some(IDLE_TIMEOUT) }
    }
}

fn parse_server(server: &str) -> Result<url::Url, ClientError> {
    let bad = |cause: &str| ClientError::BadServer { server: server.into(), cause: cause.into() };
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = url::Url::parse(&format!("{scheme}{server}"));
    let url = url.map_err(|error| bad(&error.to_string()))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(bad("it must start with http:// or https://"));
    }
    if url.as_str() != format!("{}/", url.origin().ascii_serialization()) {
        return Err(bad("it must hold only a scheme, a host and a port"));
    }
    Ok(url)
}

/// A request being put together.
#[must_use = "a request does nothing until it is sent"]
pub struct ApiRequest<'a> {
    client: &'a Client,
    head: http::request::Builder,
    url: String,
    body: Option<Vec<u8>>,
    read_timeout: Option<Duration>,
}

impl ApiRequest<'_> {
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{name}={}", escape(value));
        self
    }

    /// Adds the parameter only if it has a value.
    pub fn query_if(self, name: &str, value: Option<impl AsRef<str>>) -> Self {
        match value {
            Some(value) => self.query(name, value.as_ref()),
            None => self,
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head = self.head.header(name, value);
        self
    }

    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        let body = serde_json::to_vec(body).expect("request bodies have only string keys");
        self.body(body).header("Content-Type", "application/json")
    }

    /// Waits for the response however long the server takes.
    pub fn without_read_timeout(mut self) -> Self {
        self.read_timeout = None;
        self
    }

    /// Returns the body, not yet read. Any status but a 2xx is a [`ClientError::Refused`].
    pub fn send(self) -> Result<ureq::Body, ClientError> {
        self.respond().map(http::Response::into_body)
    }

    fn respond(self) -> Result<http::Response<ureq::Body>, ClientError> {
        let Client { transport, server, key } = self.client;
        let head = self.head.uri(&self.url);
        let sent = match (transport, self.body.as_deref()) {
            (Transport::Http(agent), Some(body)) => run(agent, head.body(body), self.read_timeout),
            (Transport::Http(agent), None) => run(agent, head.body(()), self.read_timeout),
            (Transport::Piped(parent), body) => head
                .body(body.unwrap_or_default())
                .map_err(Into::into)
                .and_then(|it| parent.run(it)),
        };
        let response = sent.map_err(|error| ClientError::unreachable(server, error))?;
        if !response.status().is_success() {
            return Err(ClientError::refused(server, response, key.is_some()));
        }
        Ok(response)
    }

    /// Sends the request, and returns the whole body.
    pub fn read_bytes(self) -> Result<Vec<u8>, ClientError> {
        Ok(self.read_whole()?.into_body())
    }

    pub fn read_json<T: DeserializeOwned>(self) -> Result<T, ClientError> {
        Ok(self.read_json_and_etag()?.0)
    }

    /// The ETag is empty if the response has none.
    pub fn read_json_and_etag<T: DeserializeOwned>(self) -> Result<(T, String), ClientError> {
        let (server, response) = (&self.client.server, self.read_whole()?);
        let etag = response.headers().get("etag").and_then(|etag| etag.to_str().ok());
        let invalid = |cause| ClientError::InvalidJson { server: server.clone(), cause };
        Ok((
            serde_json::from_slice(response.body()).map_err(invalid)?,
            etag.unwrap_or_default().into(),
        ))
    }

    fn read_whole(self) -> Result<http::Response<Vec<u8>>, ClientError> {
        let (server, (head, body)) = (&self.client.server, self.respond()?.into_parts());
        let body = body.into_with_config().limit(RESPONSE_MAX_BYTES).read_to_vec();
        Ok(http::Response::from_parts(
            head,
            body.map_err(|error| ClientError::unreachable(server, error))?,
        ))
    }
}

fn run(
    agent: &ureq::Agent,
    request: http::Result<http::Request<impl ureq::AsSendBody>>,
    read_timeout: Option<Duration>,
) -> Result<http::Response<ureq::Body>, ureq::Error> {
    agent.run(agent.configure_request(request?).timeout_per_read(read_timeout).build())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn server_is_an_origin() {
        let server = |text| Client::new(text, None).map(|client| client.server);
        assert_eq!(server("localhost:8080").unwrap(), "http://localhost:8080");
        assert_eq!(server("http://[::1]:80/").unwrap(), "http://[::1]");
        for bad in ["ftp://a", "http://a/api/v1", "http://user@a", "http://a?b", ""] {
            assert!(server(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn code_is_one_segment() {
        assert_eq!(link_path("a/b é%"), "/api/v1/links/a%2Fb%20%C3%A9%25");
    }
}
