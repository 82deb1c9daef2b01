//! Runs one pass over the file. The server works on a few batches while the next one is parsed.

use std::collections::VecDeque;
use std::mem;
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::anyhow;

use super::batch::{RowAnswer, RowBatch};
use super::plan::{ImportPlan, Pass, PendingRow};
use super::report::Reporter;
use crate::transfer::{FileItem, ImportFile, ItemHandler, Origin, ReadError};

const BATCHES_IN_FLIGHT: usize = 3;

/// Reads the whole file once. The check fills in `plan`, and the write follows it.
pub fn run_pass(
    pass: Pass,
    file: &ImportFile,
    plan: &mut ImportPlan<'_>,
    reporter: &mut dyn Reporter,
) -> anyhow::Result<()> {
    thread::scope(|scope| {
        let (batch, pending, in_flight) = Default::default();
        let mut pipeline =
            Pipeline { pass, file, plan, reporter, scope, batch, pending, in_flight };
        match file.read(&mut pipeline) {
            Err(ReadError::Handler(error)) => Err(error),
            // The rows above an unreadable line are still reported.
            read => pipeline.send_batch(0).and(read.map_err(Into::into)),
        }
    })?;
    plan.finish(pass, reporter)
}

type SenderThread<'scope> = ScopedJoinHandle<'scope, anyhow::Result<Vec<RowAnswer>>>;

struct Pipeline<'scope, 'a, 'destination> {
    pass: Pass,
    file: &'a ImportFile,
    plan: &'a mut ImportPlan<'destination>,
    reporter: &'a mut dyn Reporter,
    scope: &'scope Scope<'scope, 'a>,
    batch: RowBatch,
    /// Every row that was read since the last batch left, whether or not it is in `batch`.
    pending: Vec<PendingRow>,
    in_flight: VecDeque<(Vec<PendingRow>, SenderThread<'scope>)>,
}

impl Pipeline<'_, '_, '_> {
    /// Sends the open batch, then reports the oldest ones until at most `keep` are in flight.
    fn send_batch(&mut self, keep: usize) -> anyhow::Result<()> {
        let (batch, destination) = (mem::take(&mut self.batch), self.plan.destination);
        let is_dry_run = self.pass == Pass::Check;
        let sender = self.scope.spawn(move || batch.send(destination, is_dry_run));
        self.in_flight.push_back((mem::take(&mut self.pending), sender));
        for (rows, sender) in self.in_flight.drain(..self.in_flight.len().saturating_sub(keep)) {
            let mut answers = sender.join().map_err(|_| anyhow!("a sender failed"))??.into_iter();
            for row in rows {
                self.plan.finish_row(self.pass, row, &mut answers, self.reporter)?;
            }
        }
        self.reporter.progress(self.file.progress());
        Ok(())
    }
}

impl ItemHandler for Pipeline<'_, '_, '_> {
    fn item(&mut self, origin: Origin<'_>, item: FileItem<'_>) -> Result<(), ReadError> {
        self.pending.extend(self.plan.start_row(self.pass, origin, item, &mut self.batch)?);
        if self.batch.is_full(self.pending.len()) {
            self.send_batch(BATCHES_IN_FLIGHT - 1)?;
        }
        Ok(())
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        if self.pass == Pass::Check {
            self.reporter.warn(line, text);
        }
    }
}
