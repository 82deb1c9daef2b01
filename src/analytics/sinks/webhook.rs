//! Posts events to a webhook at least once, signed as Standard Webhooks has it.

use std::time::Duration;

use anyhow::ensure;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::endpoint::Endpoint;
use super::{ClickRow, ClickSink};
use crate::analytics::Error;
use crate::sys::clock::unix_now;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const SECRET_MIN_BYTES: usize = 24;
/// A message takes no further event once it is this long. It then stays under the 100 KB that
/// common web frameworks accept.
const MESSAGE_BYTES: usize = 80_000;

/// The webhook sink.
pub struct Webhook {
    endpoint: Endpoint,
    key: Option<hmac::Key>,
    /// The current batch's token, and how many of its rows were accepted.
    token: String,
    accepted: usize,
}

impl Webhook {
    /// Does not connect yet. Without a secret, messages are not signed.
    pub fn new(url: &str, secret: Option<&str>) -> Result<Self, Error> {
        let endpoint = Endpoint::new(url, REQUEST_TIMEOUT).map_err(|cause| {
            Error::Invalid(format!(
                "--events-webhook: {cause}; give a URL like https://example.com/hook"
            ))
        })?;
        let key = secret.map(signing_key).transpose()?;
        if key.is_none() {
            tracing::warn!(
                "without --events-webhook-secret, the webhook's messages are not signed"
            );
        }
        Ok(Self { endpoint, key, token: String::new(), accepted: 0 })
    }

    fn post(&self, id: &str, body: &[u8]) -> anyhow::Result<()> {
        let timestamp = unix_now().to_string();
        let signature = self.key.as_ref().map(|key| {
            let signed = [format!("{id}.{timestamp}.").as_bytes(), body].concat();
            format!("v1,{}", STANDARD.encode(hmac::sign(key, &signed)))
        });
        let mut headers = vec![
            ("Content-Type", "application/json"),
            ("webhook-id", id),
            ("webhook-timestamp", &timestamp),
        ];
        headers.extend(signature.as_deref().map(|value| ("webhook-signature", value)));
        let reply = self.endpoint.post(&[], &headers, body)?;
        ensure!((200..300).contains(&reply.status), reply);
        Ok(())
    }
}

fn signing_key(secret: &str) -> Result<hmac::Key, Error> {
    let secret = secret.trim().trim_end_matches('=');
    let bytes = STANDARD_NO_PAD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
    let bytes = bytes.ok().filter(|bytes| !bytes.is_empty()).ok_or_else(|| {
        let advice = "give whsec_ and then base64, such as that of `openssl rand -base64 32`";
        Error::Invalid(format!("--events-webhook-secret: {advice}"))
    })?;
    if bytes.len() < SECRET_MIN_BYTES {
        tracing::warn!(
            "--events-webhook-secret is easy to guess: give at least {SECRET_MIN_BYTES} bytes"
        );
    }
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}

/// Returns a message with the first of `rows`, and how many it holds. The same rows always give the
/// same message, so that a receiver can drop a repeated one by its ID.
fn message(rows: &[ClickRow<'_>]) -> anyhow::Result<(Vec<u8>, usize)> {
    let timestamp = jiff::Timestamp::from_second(rows[0].time.try_into()?)?;
    let mut body =
        format!(r#"{{"type":"link.clicked","timestamp":"{timestamp}","data":"#).into_bytes();
    let mut count = 0;
    while count < rows.len() && body.len() < MESSAGE_BYTES {
        body.push(if count == 0 { b'[' } else { b',' });
        serde_json::to_writer(&mut body, &rows[count])?;
        count += 1;
    }
    body.extend(b"]}");
    Ok((body, count))
}

impl ClickSink for Webhook {
    fn name(&self) -> &'static str {
        "webhook"
    }

    fn send(&mut self, token: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()> {
        if self.token != token {
            (self.token, self.accepted) = (token.to_owned(), 0);
        }
        while let Some(first) = rows.get(self.accepted) {
            let (body, count) = message(&rows[self.accepted..])?;
            self.post(&format!("msg_{}", first.id), &body)?;
            self.accepted += count;
        }
        Ok(())
    }
}
