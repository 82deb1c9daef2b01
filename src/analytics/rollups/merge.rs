//! Merges runs, a little at a time.
//!
//! Each step moves the lowest links out of the input runs and into the output, in one transaction.
//! So the sum over all runs is right at every moment, and a merge goes on after a restart.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::leaders::Contest;
use super::pages::{Page, Record, RunWriter, new_run, remove_run};
use super::tally::{LINK_REFERRERS_MAX, Tally};
use crate::analytics::Error;

/// Fewer would rewrite each click more often; more would give queries more runs to read.
const FAN_IN: usize = 16;
/// Tests use small steps, to be caught between them.
const STEP_BYTES: usize = if cfg!(test) { 2 << 10 } else { 2 << 20 };

struct Run {
    id: i64,
    day: i64,
    level: i64,
    merging_into: Option<i64>,
    stale: bool,
}

/// Begins a merge or advances one. False if none is due. Days before `current_day` are complete.
pub fn merge_step(database: &Connection, current_day: i64) -> Result<bool, Error> {
    let transaction = database.unchecked_transaction()?;
    let runs = load_runs(database)?;
    let is_output = |run: &Run| runs.iter().any(|input| input.merging_into == Some(run.id));
    if let Some(inputs) = due(&runs, current_day) {
        begin(database, &inputs)?;
    } else if let Some(output) = runs.iter().rfind(|run| is_output(run)) {
        // The newest first, so that fresh runs do not pile up behind a long merge.
        let inputs = runs.iter().filter(|run| run.merging_into == Some(output.id));
        advance(database, &inputs.map(|run| run.id).collect::<Vec<_>>(), output.id)?;
    } else {
        return Ok(false);
    }
    transaction.commit()?;
    Ok(true)
}

fn load_runs(database: &Connection) -> Result<Vec<Run>, Error> {
    let sql = "SELECT id, day, level, merging_into, stale FROM run ORDER BY id";
    let mut select = database.prepare_cached(sql)?;
    let runs = select.query_map([], |row| {
        let (id, day, level, merging_into, stale) = row.try_into()?;
        Ok(Run { id, day, level, merging_into, stale })
    })?;
    Ok(runs.collect::<Result<_, _>>()?)
}

/// Runs that should be merged and are not in a merge already.
fn due(runs: &[Run], current_day: i64) -> Option<Vec<&Run>> {
    let outputs: Vec<i64> = runs.iter().filter_map(|run| run.merging_into).collect();
    let mut peers = BTreeMap::<_, Vec<&Run>>::new();
    for run in runs.iter().filter(|run| run.merging_into.is_none() && !outputs.contains(&run.id)) {
        if run.stale {
            return Some(vec![run]);
        }
        let complete = run.day < current_day;
        peers.entry((run.day, (!complete).then_some(run.level))).or_default().push(run);
    }
    let enough = |level: Option<i64>| if level.is_some() { FAN_IN } else { 2 };
    peers.into_iter().find(|((_, level), runs)| runs.len() >= enough(*level)).map(|(_, runs)| runs)
}

fn begin(database: &Connection, inputs: &[&Run]) -> Result<(), Error> {
    let level = inputs.iter().map(|run| run.level).max().unwrap_or(0) + i64::from(inputs.len() > 1);
    let output = new_run(database, inputs[0].day, level)?;
    let mut update = database.prepare_cached("UPDATE run SET merging_into = ?2 WHERE id = ?1")?;
    for input in inputs {
        update.execute([input.id, output])?;
    }
    Ok(())
}

fn advance(database: &Connection, inputs: &[i64], output: i64) -> Result<(), Error> {
    let sources = inputs.iter().map(|&run| Source::open(database, run));
    let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
    let mut writer = RunWriter::new(database, output);
    let mut contest = Contest::default();
    let (mut sum, mut encoded) = (Tally::new(), Vec::new());
    let (mut moved_bytes, mut last_link) = (0, 0);

    let lowest = |sources: &[Source<'_>]| sources.iter().map(|source| source.key).min();
    while let Some(key @ (link, owner)) = lowest(&sources).filter(|&key| key != Source::END) {
        if moved_bytes >= STEP_BYTES && link != last_link {
            break;
        }
        let alone = sources.iter().filter(|source| source.key == key).count() == 1;
        for source in sources.iter_mut().filter(|source| source.key == key) {
            moved_bytes += source.tally().len();
            if alone {
                source.tally().clone_into(&mut encoded);
            } else {
                sum.add_encoded(source.tally())?;
            }
            source.consume()?;
        }
        if !alone {
            sum.drain_into(&mut encoded, LINK_REFERRERS_MAX);
        }
        let record = Record { link, owner, tally: &encoded };
        writer.push(record)?;
        contest.enter(record);
        last_link = link;
    }
    writer.flush()?;
    contest.save(database, output)?;
    sources.into_iter().try_for_each(Source::close)
}

/// An input run, read from its start and deleted as it is read.
struct Source<'a> {
    database: &'a Connection,
    run: i64,
    page: Option<Page>,
    /// The link and owner of the record in hand.
    key: (u64, i64),
    /// Where that record begins in the page, and where its tally lies.
    offset: usize,
    tally: std::ops::Range<usize>,
}

impl<'a> Source<'a> {
    const END: (u64, i64) = (u64::MAX, 0);

    fn open(database: &'a Connection, run: i64) -> Result<Self, Error> {
        let page = Page::find(database, run, 0)?;
        let mut source = Self { database, run, page, key: Self::END, offset: 0, tally: 0..0 };
        source.consume()?;
        Ok(source)
    }

    fn tally(&self) -> &[u8] {
        self.page.as_ref().map_or(&[], |page| &page.bytes[self.tally.clone()])
    }

    /// Moves to the next record.
    fn consume(&mut self) -> Result<(), Error> {
        self.offset = self.tally.end;
        if let Some(spent) = self.page.take_if(|page| self.offset == page.bytes.len()) {
            spent.replace(self.database, &[])?;
            self.page = Page::find(self.database, self.run, 0)?;
            self.offset = 0;
        }
        self.key = Self::END;
        if let Some(page) = &self.page {
            let mut rest = &page.bytes[self.offset..];
            let record = Record::take(&mut rest)?;
            let end = page.bytes.len() - rest.len();
            self.key = (record.link, record.owner);
            self.tally = end - record.tally.len()..end;
        }
        Ok(())
    }

    fn close(self) -> Result<(), Error> {
        match &self.page {
            Some(page) if self.offset > 0 => {
                page.replace(self.database, &page.bytes[self.offset..])
            }
            Some(_) => Ok(()),
            None => remove_run(self.database, self.run),
        }
    }
}
