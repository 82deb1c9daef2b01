//! Rows on their way to the API's batch route, and what it says of each.

use std::ops::Range;
use std::time::Duration;

use anyhow::{bail, ensure};
use serde::Deserialize;

use super::destination::{Destination, RowResult};
use crate::client::ClientError;
use crate::link::Host;
use crate::transfer::Row;

/// Enough to share one sync among many links, and few enough to stay in the processor's cache.
const FULL_LINKS: usize = 4000;
const FULL_BYTES: usize = 4 << 20;
/// The route takes no more passwords, or new domains, in one batch.
const FULL_COSTLY_ROWS: usize = 100;
/// How often in a row a busy server may turn everything away.
const REFUSALS_MAX: u32 = 30;

/// A row's result, and its link's short URL.
pub type RowAnswer = (RowResult, Option<String>);

#[derive(Deserialize)]
struct Answer {
    status: u16,
    #[serde(default)]
    updated: bool,
    detail: Option<String>,
    link: Option<Made>,
}

#[derive(Deserialize)]
struct Made {
    short_url: Option<String>,
}

impl Answer {
    /// The outcome, and the link's short URL.
    fn into_parts(self, overwrite: bool) -> (RowResult, Option<String>) {
        let detail =
            || self.detail.unwrap_or_else(|| format!("the server answered {}", self.status));
        let outcome = match self.status {
            201 => RowResult::Created,
            200 if self.updated => RowResult::Updated,
            200 => RowResult::Unchanged,
            409 if !overwrite => RowResult::Bad(detail() + " (--overwrite replaces a link)"),
            _ => RowResult::Bad(detail()),
        };
        (outcome, self.link.and_then(|link| link.short_url))
    }
}

#[derive(Default)]
pub struct RowBatch {
    json: Vec<u8>,
    rows: Vec<Range<usize>>,
    passwords: usize,
    domains: Vec<Host>,
}

impl RowBatch {
    pub fn push(&mut self, row: &Row<'_>) {
        let start = self.json.len();
        serde_json::to_writer(&mut self.json, row).expect("memory takes every write");
        self.rows.push(start..self.json.len());
        self.passwords += usize::from(row.password.is_some());
        self.domains.extend(row.domain.filter(|host| !self.domains.contains(host)).cloned());
    }

    pub fn is_full(&self, entries: usize) -> bool {
        let costly = self.passwords.max(self.domains.len());
        entries >= FULL_LINKS || self.json.len() >= FULL_BYTES || costly >= FULL_COSTLY_ROWS
    }

    /// One answer for each row. Rows that meet a rate limit or a full queue are sent again.
    pub fn send(&self, to: &Destination, dry_run: bool) -> anyhow::Result<Vec<RowAnswer>> {
        let mut answers: Vec<Option<Answer>> = self.rows.iter().map(|_| None).collect();
        let mut waiting: Vec<usize> = (0..self.rows.len()).collect();
        let (mut at_once, mut refusals) = (waiting.len(), 0);
        while !waiting.is_empty() {
            let rows = &waiting[..at_once.min(waiting.len())];
            let (mut pause, mut cause) = (Duration::from_secs(1), None);
            match self.post(rows, to, dry_run)? {
                Ok(results) => {
                    for (row, answer) in rows.iter().zip(results) {
                        if matches!(answer.status, 429 | 503) {
                            cause = answer.detail.or(Some("the server is busy".into()));
                        } else {
                            (answers[*row], refusals) = (Some(answer), 0);
                        }
                    }
                }
                // A key's rate may be less than a batch.
                Err(ClientError::Refused { status: 429 | 413, .. }) if rows.len() > 1 => {
                    at_once = rows.len() / 2
                }
                Err(ClientError::Refused { status: 429 | 503, detail, retry_after, .. }) => {
                    (pause, cause) = (retry_after.unwrap_or(pause), Some(detail));
                }
                Err(error) => return Err(error.into()),
            }
            waiting.retain(|row| answers[*row].is_none());
            match cause {
                Some(cause) if refusals == REFUSALS_MAX => bail!(cause),
                Some(_) => std::thread::sleep(pause * (1 + refusals / 10)),
                None => continue,
            }
            refusals += 1;
        }
        Ok(answers.into_iter().flatten().map(|answer| answer.into_parts(to.overwrite)).collect())
    }

    fn post(
        &self,
        rows: &[usize],
        to: &Destination,
        dry_run: bool,
    ) -> anyhow::Result<Result<Vec<Answer>, ClientError>> {
        #[derive(Deserialize)]
        struct Reply {
            results: Vec<Answer>,
        }
        let (overwrite, create_domains) = (to.overwrite, to.is_admin);
        let mut body = format!(
            r#"{{"dry_run":{dry_run},"overwrite":{overwrite},"skip_same":true,"create_domains":{create_domains},"links":["#
        )
        .into_bytes();
        body.reserve(self.json.len() + rows.len() + 1);
        for row in rows {
            body.extend_from_slice(&self.json[self.rows[*row].clone()]);
            body.push(b',');
        }
        body.pop();
        body.extend_from_slice(b"]}");
        let request = to.client.post("/api/v1/batch").header("Prefer", "return=minimal");
        let reply = request
            .json_bytes(body)
            .without_read_timeout()
            .send()
            .and_then(|reply| reply.json::<Reply>());
        if let Ok(reply) = &reply {
            ensure!(reply.results.len() == rows.len(), "the server did not answer for every row");
        }
        Ok(reply.map(|reply| reply.results))
    }
}
