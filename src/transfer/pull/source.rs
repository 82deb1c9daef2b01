//! Calls to the server that is pulled from, with retries.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use url::Url;

use crate::sys::http_client;
use crate::sys::terminal::printable;

const TRIES_MAX: u32 = 8;
const PAUSE_MAX: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(300);
const REPLY_MAX_BYTES: u64 = 256 << 20;

pub const KEY_VARIABLE: &str = "SHORTHOP_SOURCE_KEY";

pub(super) struct Source<'a> {
    agent: ureq::Agent,
    /// The product's own address, without a last slash or the path of its API.
    base: String,
    pub key: &'a str,
    pub note: &'a dyn Fn(&str),
}

/// A reply that no retry would change.
pub(super) struct Reply {
    pub status: u16,
    /// Null unless it is JSON.
    pub body: Value,
}

impl<'a> Source<'a> {
    pub fn new(address: &str, key: &'a str, note: &'a dyn Fn(&str)) -> anyhow::Result<Self> {
        let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("give the server's URL, such as https://sho.example")?;
        ensure!(
            url.query().is_none() && url.username().is_empty() && url.password().is_none(),
            "the URL must have no query or user name: put the key in {KEY_VARIABLE}"
        );
        ensure!(
            key.bytes().all(|it| it.is_ascii_graphic()),
            "{KEY_VARIABLE} holds characters that no key has"
        );
        let config = http_client::config_for_key(&url).timeout_global(Some(CALL_TIMEOUT));
        let whole = url[..url::Position::AfterPath].trim_end_matches('/');
        let api_paths = ["/yourls-api.php", "/rest", "/rest/v1", "/rest/v2", "/rest/v3"];
        let base = api_paths.iter().find_map(|path| whole.strip_suffix(path)).unwrap_or(whole);
        Ok(Self { agent: config.build().new_agent(), base: base.into(), key, note })
    }

    pub fn get(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<Reply> {
        let request =
            || self.agent.get(format!("{}{path}", self.base)).query_pairs(query.iter().copied());
        self.with_retries(|| request().header("X-Api-Key", self.key).call())
    }

    /// Sends a form, which keeps its key out of the server's logs.
    pub fn post(&self, path: &str, form: &[(&str, &str)]) -> anyhow::Result<Reply> {
        self.with_retries(|| {
            self.agent.post(format!("{}{path}", self.base)).send_form(form.iter().copied())
        })
    }

    fn with_retries(
        &self,
        send: impl Fn() -> Result<http::Response<ureq::Body>, ureq::Error>,
    ) -> anyhow::Result<Reply> {
        let mut tries = 0;
        loop {
            let read = send().and_then(|response| {
                let (head, body) = response.into_parts();
                Ok((head, body.into_with_config().limit(REPLY_MAX_BYTES).read_to_vec()?))
            });
            let (cause, asked_secs) = match read {
                // These are a wrong address more often than a passing fault.
                Err(error @ (ureq::Error::HostNotFound | ureq::Error::Rustls(_))) => {
                    bail!("no answer: {error}")
                }
                Err(error) => (format!("no answer: {error}"), None),
                Ok((head, body)) => {
                    let (status, header) =
                        (head.status.as_u16(), |name| head.headers.get(name)?.to_str().ok());
                    if let Some(place) = header("location").filter(|_| head.status.is_redirection())
                    {
                        bail!(
                            "it redirects to {}, and a key follows no redirect: give the URL of its API",
                            printable(place)
                        );
                    }
                    if !matches!(status, 408 | 429 | 500 | 502..) {
                        return Ok(Reply {
                            status,
                            body: serde_json::from_slice(&body).unwrap_or_default(),
                        });
                    }
                    (
                        format!("it answered {status}"),
                        header("retry-after").and_then(|secs| secs.parse().ok()),
                    )
                }
            };
            tries += 1;
            ensure!(tries < TRIES_MAX, "{cause}, in each of {TRIES_MAX} tries");
            let pause = Duration::from_secs(asked_secs.unwrap_or(1 << (tries - 1))).min(PAUSE_MAX);
            (self.note)(&format!("{cause}; trying again in {} s", pause.as_secs()));
            std::thread::sleep(pause);
        }
    }
}

impl Reply {
    /// Returns the part of a successful reply that `pointer` names.
    pub fn take(mut self, pointer: &str) -> anyhow::Result<Value> {
        let found = self.body.pointer_mut(pointer).map(Value::take).filter(|_| self.status == 200);
        let said = self.body["detail"].as_str().or(self.body["message"].as_str()).map(printable);
        match (found, said, self.status) {
            (Some(found), ..) => Ok(found),
            (_, Some(said), status @ (401 | 403)) => {
                bail!("it answered {status}: {said} (check {KEY_VARIABLE})")
            }
            (_, Some(said), status @ 400..) => bail!("it answered {status}: {said}"),
            (.., status) => bail!(
                "it answered {status}, but not as that product's API does (check the URL and --from)"
            ),
        }
    }
}
