//! One reading of the file. Batches travel while the next is parsed, and are settled in order.

use std::collections::VecDeque;
use std::mem;
use std::ops::ControlFlow;
use std::thread::{self, Scope, ScopedJoinHandle};

use anyhow::anyhow;

use super::{Item, Pass, Step, Verdict};
use crate::cli::import::batch::{Answer, Batch, Outcome};
use crate::cli::import::report::ShortUrls;
use crate::transfer::{FileItem, ItemHandler};

const BATCHES_IN_FLIGHT: usize = 3;

impl Pass<'_> {
    pub fn run(self) -> anyhow::Result<()> {
        let source = self.source;
        thread::scope(|scope| {
            let mut pipeline = Pipeline {
                pass: self,
                scope,
                entries: 0,
                batch: Batch::default(),
                items: Vec::new(),
                flights: VecDeque::new(),
                failure: None,
            };
            let read = source.read(&mut pipeline);
            pipeline.failure.take().map_or(Ok(()), Err)?;
            pipeline.dispatch(0)?;
            read?;
            pipeline.pass.short_urls.map_or(Ok(()), ShortUrls::finish)
        })
    }
}

type Flight<'scope> = (Vec<Item>, ScopedJoinHandle<'scope, anyhow::Result<Vec<Answer>>>);

struct Pipeline<'scope, 'a> {
    pass: Pass<'a>,
    scope: &'scope Scope<'scope, 'a>,
    entries: usize,
    batch: Batch,
    items: Vec<Item>,
    flights: VecDeque<Flight<'scope>>,
    failure: Option<anyhow::Error>,
}

impl Pipeline<'_, '_> {
    fn add(&mut self, line: u64, entry: FileItem<'_>) -> anyhow::Result<()> {
        let pass = &mut self.pass;
        let verdict = pass.findings.verdicts.get(self.entries).copied().filter(|_| !pass.is_check);
        self.entries += 1;
        let row = match entry {
            FileItem::Link(row) | FileItem::Root(row) => Some(row),
            FileItem::Bad(_) => None,
        };
        let (identity, step) = match (entry, verdict) {
            (_, Some(Verdict::Bad)) => (None, Step::Skipped),
            (FileItem::Bad(cause), _) => (None, Step::Decided(Outcome::Bad(cause))),
            (FileItem::Link(row), None) => pass.check_link(line, row),
            (FileItem::Root(row), None) => (None, pass.check_root(line, row)),
            (FileItem::Link(row), Some(verdict)) => pass.write_link(verdict, row),
            (FileItem::Root(row), Some(verdict)) => (None, pass.write_root(verdict, row)?),
        };
        if let (Step::Sent | Step::Probed(_), Some(row)) = (&step, row) {
            self.batch.push(row);
        }
        let url = row.filter(|_| pass.short_urls.is_some()).map(|row| row.url.to_string());
        self.items.push(Item { line, identity, url: url.unwrap_or_default(), step });
        if self.batch.is_full(self.items.len()) {
            self.dispatch(BATCHES_IN_FLIGHT - 1)
        } else {
            Ok(())
        }
    }

    /// Sends the open batch, and waits until at most `left` are under way.
    fn dispatch(&mut self, left: usize) -> anyhow::Result<()> {
        let (batch, to, is_check) =
            (mem::take(&mut self.batch), self.pass.destination, self.pass.is_check);
        let sending = self.scope.spawn(move || batch.send(to, is_check));
        self.flights.push_back((mem::take(&mut self.items), sending));
        for (items, sending) in self.flights.drain(..self.flights.len().saturating_sub(left)) {
            let mut answers = sending.join().map_err(|_| anyhow!("a sender failed"))??.into_iter();
            for item in items {
                let was_sent = matches!(item.step, Step::Sent | Step::Probed(_));
                self.pass.settle(item, was_sent.then(|| answers.next()).flatten())?;
            }
        }
        self.pass.progress.show(self.pass.source.progress());
        Ok(())
    }
}

impl ItemHandler for Pipeline<'_, '_> {
    fn entry(&mut self, line: u64, entry: FileItem<'_>) -> ControlFlow<()> {
        self.failure = self.add(line, entry).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        if self.pass.is_check {
            self.pass.summary.warn(line, text);
        }
    }
}
