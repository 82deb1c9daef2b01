//! An HTTP address that a sink posts to.

use std::io::Read;
use std::time::Duration;

use base64::Engine;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::sys::http_client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_MAX_BYTES: u64 = 1024;

pub struct Endpoint {
    agent: ureq::Agent,
    /// Without the user and password, which must not reach an error message.
    url: Url,
    authorization: Option<String>,
}

/// A reply, with the start of its body. It is also the error for a reply that is not wanted.
#[derive(Debug, thiserror::Error)]
#[error("status {status}: {text:?}")]
pub struct EndpointReply {
    pub status: u16,
    pub text: String,
}

impl Endpoint {
    /// Parses `http[s]://[user:password@]host[:port]/…`. Does not connect yet.
    pub fn new(url: &str, timeout: Duration) -> Result<Self, String> {
        let mut url = Url::parse(url).map_err(|cause| cause.to_string())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("the scheme is not http or https".into());
        }
        let authorization = take_credentials(&mut url);
        let config = http_client::config(&http_client::system_roots(&url))
            .proxy(None)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout));
        Ok(Self { agent: config.build().into(), url, authorization })
    }

    /// Posts `body`, with `parameters` added to the URL's own.
    pub fn post(
        &self,
        parameters: &[(&str, &str)],
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> anyhow::Result<EndpointReply> {
        let authorization = self.authorization.as_deref().map(|value| ("Authorization", value));
        let mut request =
            self.agent.post(self.url.as_str()).query_pairs(parameters.iter().copied());
        for (name, value) in headers.iter().copied().chain(authorization) {
            request = request.header(name, value);
        }
        let reply = request.send(body)?;
        let status = reply.status().as_u16();
        let mut text = Vec::new();
        // For some receivers the status alone decides.
        if let Err(error) =
            reply.into_body().into_reader().take(REPLY_MAX_BYTES).read_to_end(&mut text)
        {
            text.extend(format!(" (cut short: {error})").bytes());
        }
        Ok(EndpointReply { status, text: String::from_utf8_lossy(text.trim_ascii()).into() })
    }
}

/// Moves the URL's user and password into the value of an `Authorization` header.
fn take_credentials(url: &mut Url) -> Option<String> {
    let (user, password) = (url.username(), url.password());
    if user.is_empty() && password.is_none() {
        return None;
    }
    let pair = format!("{user}:{}", password.unwrap_or_default());
    let pair: Vec<u8> = percent_decode_str(&pair).collect();
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair)))
}
