//! Inserts batches into ClickHouse over HTTP, exactly once: a resend carries the same token.

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::Engine;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{ClickRow, ClickSink};
use crate::analytics::Error;
use crate::sys::http_client;

const SCHEMA: &str = include_str!("clickhouse.sql");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const REPLY_MAX_BYTES: u64 = 1024;

/// Inserts are asynchronous by default, and are then regrouped. These make each batch one insert
/// whose token counts, in views as well.
const INSERT_SETTINGS: [(&str, &str); 3] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
];

/// The ClickHouse sink.
pub struct ClickHouse {
    agent: ureq::Agent,
    /// Without the user and password, which must not reach an error message.
    url: Url,
    authorization: Option<String>,
    has_schema: bool,
}

/// A request that ClickHouse answered with an error.
#[derive(Debug, thiserror::Error)]
#[error("status {status}: {text:?}")]
struct ErrorReply {
    status: u16,
    text: String,
}

fn is_error_named(error: &anyhow::Error, name: &str) -> bool {
    error.downcast_ref::<ErrorReply>().is_some_and(|reply| reply.text.contains(name))
}

impl ClickHouse {
    /// Parses `http[s]://[user:password@]host[:port]/[?database=name]`. Does not connect yet.
    pub fn new(url: &str) -> Result<Self, Error> {
        let invalid = |cause: &str| {
            Error::Invalid(format!(
                "--clickhouse: {cause}; give a URL like http://user:password@host:8123/?database=name"
            ))
        };
        let mut url = Url::parse(url).map_err(|cause| invalid(&cause.to_string()))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("the scheme is not http or https"));
        }
        let authorization = take_credentials(&mut url);
        let config = http_client::config(&http_client::system_roots(&url))
            .proxy(None)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT));
        Ok(Self { agent: config.build().into(), url, authorization, has_schema: false })
    }

    /// Creates the tables. If the user may only insert, it relies on those that an administrator
    /// made.
    fn create_schema(&self) -> anyhow::Result<()> {
        for statement in SCHEMA.split(";\n").filter(|statement| !statement.trim().is_empty()) {
            match self.post(&[], statement.as_bytes()) {
                Err(error) if is_error_named(&error, "ACCESS_DENIED") => break,
                result => result.context("creating the tables")?,
            }
        }
        Ok(())
    }

    fn post(&self, parameters: &[(&str, &str)], body: &[u8]) -> anyhow::Result<()> {
        let mut url = self.url.clone();
        // Otherwise an error may come after a status of 200.
        url.query_pairs_mut().append_pair("wait_end_of_query", "1").extend_pairs(parameters);
        let mut request = self.agent.post(url.as_str());
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let reply = request.send(body)?;
        let status = reply.status().as_u16();
        let mut text = Vec::new();
        reply.into_body().into_reader().take(REPLY_MAX_BYTES).read_to_end(&mut text)?;
        // These statements have no output, so a body means that something other than ClickHouse
        // answered.
        if status != 200 || !text.trim_ascii().is_empty() {
            bail!(ErrorReply { status, text: String::from_utf8_lossy(text.trim_ascii()).into() });
        }
        Ok(())
    }
}

impl ClickSink for ClickHouse {
    fn name(&self) -> &'static str {
        "clickhouse"
    }

    fn send(&mut self, token: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()> {
        if !self.has_schema {
            self.create_schema()?;
            self.has_schema = true;
        }
        let mut body = Vec::new();
        for row in rows {
            serde_json::to_writer(&mut body, row)?;
            body.push(b'\n');
        }
        let mut parameters = INSERT_SETTINGS.to_vec();
        parameters.push(("insert_deduplication_token", token));
        parameters.push(("query", "INSERT INTO shorthop_clicks FORMAT JSONEachRow"));
        let result = self.post(&parameters, &body);
        result.inspect_err(|error| self.has_schema = !is_error_named(error, "UNKNOWN_TABLE"))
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
