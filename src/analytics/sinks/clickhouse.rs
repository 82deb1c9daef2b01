//! Inserts batches into ClickHouse over HTTP, exactly once: a resend carries the same token.

use std::time::Duration;

use anyhow::ensure;

use super::endpoint::{Endpoint, EndpointReply};
use super::row::json_lines;
use super::{ClickRow, ClickSink};
use crate::analytics::Error;

const SCHEMA: &str = include_str!("clickhouse.sql");
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Without this, an error may come after a status of 200.
const WAIT_FOR_END: (&str, &str) = ("wait_end_of_query", "1");

/// Inserts are asynchronous by default, and are then regrouped. These make each batch one insert
/// whose token counts, in views as well.
const INSERT_SETTINGS: [(&str, &str); 3] = [
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
];

/// The ClickHouse sink.
pub struct ClickHouse {
    endpoint: Endpoint,
}

impl ClickHouse {
    /// Parses `http[s]://[user:password@]host[:port]/[?database=name]`. Does not connect yet.
    pub fn new(url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::new(url, REQUEST_TIMEOUT).map_err(|cause| {
            Error::Invalid(format!(
                "--clickhouse: {cause}; give a URL like http://user:password@host:8123/?database=name"
            ))
        })?;
        Ok(Self { endpoint })
    }

    fn create_schema(&self) -> anyhow::Result<()> {
        for statement in SCHEMA.split(";\n").filter(|statement| !statement.trim().is_empty()) {
            // A replicated database answers with a table of its hosts.
            let reply = self.endpoint.post(&[WAIT_FOR_END], &[], statement.as_bytes())?;
            ensure!(reply.status == 200, reply);
        }
        Ok(())
    }

    fn insert(&self, token: &str, lines: &[u8]) -> anyhow::Result<()> {
        let query = ("query", "INSERT INTO shorthop_clicks FORMAT JSONEachRow");
        let own = [WAIT_FOR_END, ("insert_deduplication_token", token), query];
        let reply = self.endpoint.post(&[&INSERT_SETTINGS[..], &own].concat(), &[], lines)?;
        // An insert has no output, so a body means that something other than ClickHouse answered.
        ensure!(reply.status == 200 && reply.text.is_empty(), reply);
        Ok(())
    }
}

fn is_unknown_table(error: &anyhow::Error) -> bool {
    error.downcast_ref::<EndpointReply>().is_some_and(|reply| reply.text.contains("UNKNOWN_TABLE"))
}

impl ClickSink for ClickHouse {
    fn name(&self) -> &'static str {
        "clickhouse"
    }

    /// Makes the tables only if one is missing, since the user may have no right to.
    fn send(&mut self, token: &str, rows: &[ClickRow<'_>]) -> anyhow::Result<()> {
        let lines = json_lines(rows);
        match self.insert(token, &lines) {
            Err(error) if is_unknown_table(&error) => {}
            result => return result,
        }
        let created = self.create_schema();
        match (self.insert(token, &lines), created) {
            (Err(_), Err(error)) => Err(error.context("a table is missing, and cannot be created")),
            (Ok(()), Err(error)) => {
                tracing::warn!(
                    "ClickHouse takes events, but run clickhouse.sql for the rest: {error:#}"
                );
                Ok(())
            }
            (inserted, Ok(())) => inserted,
        }
    }
}
