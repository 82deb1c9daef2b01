//! Sends rows to the API's batch route, and reads what it says of each.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::destination::{Destination, RowResult};
use crate::client::ClientError::{self, Refused};
use crate::link::fields::LinkInput;
use crate::store::Refusal;
use crate::transfer::Corrected;
use crate::wire::{BatchOptions, BatchResult, BatchResults};

/// Enough to share one sync among many links, and few enough to stay in the processor's cache.
const FULL_ROWS: usize = 4000;
const FULL_BYTES: usize = 4 << 20;
/// The route takes at most this many passwords, or new domains, in one batch.
const FULL_COSTLY_ROWS: usize = 100;
/// How many times in succession a busy server may accept no row before the import gives up.
const RETRIES_MAX: u32 = 30;

/// A row's result, and its link's short URL.
pub type RowAnswer = (RowResult, Option<String>);

#[derive(Default)]
pub struct RowBatch {
    rows: Vec<Box<RawValue>>,
    corrected: Vec<Corrected>,
    bytes: usize,
    passwords: usize,
    domains: Vec<String>,
}

#[derive(Serialize)]
struct BatchBody<'a> {
    #[serde(flatten)]
    options: BatchOptions,
    links: Vec<&'a RawValue>,
}

/// All that an import reads of a result's link.
#[derive(Deserialize)]
struct AnsweredLink {
    short_url: String,
}

impl RowBatch {
    pub fn push(&mut self, link: &LinkInput, corrected: Corrected) {
        let json = to_raw_value(link).expect("a link that was read has only valid times");
        self.bytes += json.get().len();
        self.rows.push(json);
        self.corrected.push(corrected);
        self.passwords += usize::from(!link.password.is_absent());
        let new_domain = link.domain.as_ref().filter(|host| !self.domains.contains(host));
        self.domains.extend(new_domain.cloned());
    }

    /// Counts text that waits in memory until this batch is answered.
    pub fn add_waiting_bytes(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// `rows_read` includes the rows that need not be sent, since they too wait in memory.
    pub fn is_full(&self, rows_read: usize) -> bool {
        let costly = self.passwords.max(self.domains.len());
        rows_read >= FULL_ROWS || self.bytes >= FULL_BYTES || costly >= FULL_COSTLY_ROWS
    }

    /// Returns one answer for each row.
    pub fn send(&self, to: &Destination, dry_run: bool) -> anyhow::Result<Vec<RowAnswer>> {
        let mut answers = self.send_until_answered(to, dry_run)?;
        // Version 0.1.0 knew the right defaults of some versions of an export, but never the new fields.
        let only_new_fields =
            |it: Corrected| Corrected { new_fields: it.new_fields, ..Corrected::default() };
        let readings: [fn(Corrected) -> Corrected; 2] = [|all| all, only_new_fields];
        for reading in readings.into_iter().filter(|_| to.sync.is_none()) {
            let (mut as_before, mut rows) = (Self::default(), Vec::new());
            for (row, (result, _)) in answers.iter().enumerate() {
                let corrected = reading(self.corrected[row]);
                if matches!(result, RowResult::Taken(_)) && corrected != Corrected::default() {
                    let mut link = serde_json::from_str(self.rows[row].get())?;
                    corrected.undo(&mut link, to.status);
                    as_before.push(&link, Corrected::default());
                    rows.push(row);
                }
            }
            for (row, answer) in rows.into_iter().zip(as_before.send_until_answered(to, true)?) {
                if let (RowResult::Unchanged, short_url) = answer {
                    answers[row] = (RowResult::AsBefore, short_url);
                }
            }
        }
        Ok(answers)
    }

    /// Rows that meet a rate limit, a full queue or another change are sent again.
    fn send_until_answered(
        &self,
        to: &Destination,
        dry_run: bool,
    ) -> anyhow::Result<Vec<RowAnswer>> {
        let mut answers: Vec<Option<RowAnswer>> = self.rows.iter().map(|_| None).collect();
        let mut waiting: Vec<usize> = (0..self.rows.len()).collect();
        let (mut rows_per_request, mut retries) = (waiting.len(), 0);
        // The server says no more than this if a link arrived after it had compared the row, as one
        // from a killed import can. Asked again, it compares the row with that link.
        let (just_taken, mut asked_again) = (Some(Refusal::AliasTaken.to_string()), HashSet::new());
        while !waiting.is_empty() {
            let rows = &waiting[..rows_per_request.min(waiting.len())];
            let (mut pause, mut busy_cause) = (Duration::from_secs(1), None);
            match self.post(rows, to, dry_run) {
                Ok(BatchResults { results }) => {
                    ensure!(results.len() == rows.len(), "the server did not answer for every row");
                    for (row, result) in rows.iter().zip(results) {
                        if matches!(result.status, 412 | 429 | 503) {
                            busy_cause = result.detail.or(Some("the server is busy".into()));
                        } else if result.detail != just_taken || !asked_again.insert(*row) {
                            (answers[*row], retries) = (Some(answer(result, to.overwrite)), 0);
                        }
                    }
                }
                // A key's rate may be less than a batch.
                Err(Refused { status: 429 | 413, .. }) if rows.len() > 1 => {
                    rows_per_request = rows.len() / 2
                }
                Err(Refused { status: 429 | 503, detail, retry_after, .. }) => {
                    (pause, busy_cause) = (retry_after.unwrap_or(pause), Some(detail));
                }
                Err(error) => return Err(error.into()),
            }
            waiting.retain(|row| answers[*row].is_none());
            match busy_cause {
                Some(cause) if retries == RETRIES_MAX => bail!(cause),
                Some(_) => std::thread::sleep(pause * (1 + retries / 10)),
                None => continue,
            }
            retries += 1;
        }
        Ok(answers.into_iter().flatten().collect())
    }

    fn post(
        &self,
        rows: &[usize],
        to: &Destination,
        dry_run: bool,
    ) -> Result<BatchResults<AnsweredLink>, ClientError> {
        let (overwrite, create_domains) = (to.overwrite, to.is_admin);
        let options = BatchOptions {
            dry_run,
            overwrite,
            skip_same: true,
            merge: to.sync.is_some(),
            create_domains,
        };
        let body = BatchBody { options, links: rows.iter().map(|row| &*self.rows[*row]).collect() };
        let request = to.client.post("/api/v1/batch").header("Prefer", "return=minimal");
        request.json(&body).without_read_timeout().read_json()
    }
}

fn answer(result: BatchResult<AnsweredLink>, overwrite: bool) -> RowAnswer {
    let BatchResult { status, updated, link, detail } = result;
    let detail = || detail.unwrap_or_else(|| format!("the server answered {status}"));
    let result = match status {
        201 => RowResult::Created,
        200 if updated == Some(true) => RowResult::Updated,
        200 => RowResult::Unchanged,
        409 if !overwrite => RowResult::Taken(detail() + " (--overwrite replaces a link)"),
        _ => RowResult::Bad(detail()),
    };
    (result, link.map(|link| link.short_url))
}
