//! Merges runs, a little at a time.
//!
//! Each step moves the lowest links out of the input runs and into the output, in one transaction.
//! So the sum over all runs is right at every moment, and a merge goes on after a restart.

use std::collections::BTreeMap;

use rusqlite::Connection;

use super::counts::Counts;
use super::pages::{LinkRecord, RunPage, RunWriter, new_run, remove_run};
use super::sections::SectionWriter;
use super::{select_all, totals};
use crate::analytics::Result;
use crate::analytics::period::{HOURLY_DAYS, Period};

/// How many runs are merged at once. Fewer would rewrite clicks more often; more would slow
/// queries.
const FAN_IN: usize = 16;
/// Tests use small steps, so that they can check the state in the middle of a merge.
const STEP_BYTES: usize = if cfg!(test) { 4 << 10 } else { 2 << 20 };

struct Run {
    id: i64,
    period: Period,
    level: i64,
    merging_into: Option<i64>,
    stale: bool,
    is_final: bool,
}

impl Run {
    fn is_complete(&self, current_hour: i64) -> bool {
        self.period.hour().unwrap_or(self.period.day() * 24 + 23) < current_hour
    }
}

/// Begins or advances a merge. Returns false if none is due. Hours before `current_hour` are
/// complete.
pub fn merge_step(database: &Connection, current_hour: i64) -> Result<bool> {
    let transaction = database.unchecked_transaction()?;
    let sql = "SELECT id, day, hour, level, merging_into, stale, final FROM run ORDER BY id";
    let run = |(id, day, hour, level, merging_into, stale, is_final)| Run {
        id,
        period: Period::of_run(day, hour),
        level,
        merging_into,
        stale,
        is_final,
    };
    let runs: Vec<_> = select_all(database, sql, [])?.into_iter().map(run).collect();
    let hourly_days =
        runs.iter().filter(|run| run.period.hour().is_some()).map(|it| it.period.day());
    if let Some(day) = hourly_days.min().filter(|day| *day < current_hour / 24 - HOURLY_DAYS) {
        database.execute("UPDATE run SET hour = NULL WHERE day = ?1", [day])?;
        totals::remove_hours(database, 0..=day)?;
    } else if let Some(inputs) = next_inputs(&runs, current_hour) {
        begin(database, &inputs, current_hour)?;
    } else if let Some(output) = runs.iter().filter_map(|run| run.merging_into).max() {
        // The newest first, so that fresh runs do not pile up behind a long merge.
        advance(database, &runs, output)?;
    } else {
        return Ok(false);
    }
    transaction.commit()?;
    Ok(true)
}

/// Returns a group of runs that are due to be merged, and are not in a merge already.
fn next_inputs(runs: &[Run], current_hour: i64) -> Option<Vec<&Run>> {
    let outputs: Vec<i64> = runs.iter().filter_map(|run| run.merging_into).collect();
    let mut groups = BTreeMap::<_, Vec<&Run>>::new();
    for run in runs.iter().filter(|run| run.merging_into.is_none() && !outputs.contains(&run.id)) {
        if run.stale {
            return Some(vec![run]);
        }
        let complete = run.is_complete(current_hour);
        groups.entry((run.period, (!complete).then_some(run.level))).or_default().push(run);
    }
    let is_due = |level: Option<i64>, runs: &[&Run]| match level {
        Some(_) => runs.len() >= FAN_IN,
        None => runs.len() > 1 || !runs[0].is_final,
    };
    groups.into_iter().find(|((_, level), runs)| is_due(*level, runs)).map(|(_, runs)| runs)
}

fn begin(database: &Connection, inputs: &[&Run], current_hour: i64) -> Result<()> {
    let level = inputs.iter().map(|run| run.level).max().unwrap_or(0) + i64::from(inputs.len() > 1);
    let output = new_run(database, inputs[0].period, level)?;
    let is_final = inputs[0].is_final || inputs[0].is_complete(current_hour);
    database.execute("UPDATE run SET final = ?2 WHERE id = ?1", (output, is_final))?;
    let mut update = database.prepare_cached("UPDATE run SET merging_into = ?2 WHERE id = ?1")?;
    for input in inputs {
        update.execute([input.id, output])?;
    }
    Ok(())
}

fn advance(database: &Connection, runs: &[Run], output: i64) -> Result<()> {
    let is_final = runs.iter().any(|run| run.id == output && run.is_final);
    let mut sections = is_final.then(|| SectionWriter::new(output));
    let inputs = runs.iter().filter(|run| run.merging_into == Some(output));
    let readers = inputs.map(|run| RunReader::open(database, run.id));
    let mut readers = readers.collect::<Result<Vec<_>, _>>()?;
    let mut writer = RunWriter::new(database, output);
    let (mut sum, mut encoded) = (Counts::new(), Vec::new());
    let (mut moved_bytes, mut last_link) = (0, 0);

    let lowest = |readers: &[RunReader<'_>]| readers.iter().map(|reader| reader.key).min();
    while let Some(key @ (link, owner)) = lowest(&readers).filter(|&key| key != RunReader::END) {
        if moved_bytes >= STEP_BYTES && link != last_link {
            break;
        }
        let is_only_record = readers.iter().filter(|reader| reader.key == key).count() == 1;
        for reader in readers.iter_mut().filter(|reader| reader.key == key) {
            moved_bytes += reader.counts().len();
            if is_only_record {
                reader.counts().clone_into(&mut encoded);
            } else {
                sum.add_encoded(reader.counts())?;
            }
            reader.next_record()?;
        }
        if !is_only_record {
            sum.drain_into(&mut encoded);
        }
        let record = LinkRecord { link, owner, counts: &encoded };
        writer.push(record)?;
        sections.iter_mut().try_for_each(|sections| sections.push(database, record))?;
        last_link = link;
    }
    writer.finish()?;
    sections.iter_mut().try_for_each(|sections| sections.flush(database))?;
    readers.into_iter().try_for_each(RunReader::close)
}

/// Reads an input run from its start, and deletes its pages as they are finished.
struct RunReader<'a> {
    database: &'a Connection,
    run: i64,
    page: Option<RunPage>,
    /// The link and owner of the current record.
    key: (u64, i64),
    /// Where that record begins in the page, and where its counts are.
    offset: usize,
    counts: std::ops::Range<usize>,
}

impl<'a> RunReader<'a> {
    const END: (u64, i64) = (u64::MAX, 0);

    fn open(database: &'a Connection, run: i64) -> Result<Self> {
        let page = RunPage::find(database, run, 0)?;
        let mut reader = Self { database, run, page, key: Self::END, offset: 0, counts: 0..0 };
        reader.next_record()?;
        Ok(reader)
    }

    fn counts(&self) -> &[u8] {
        self.page.as_ref().map_or(&[], |page| &page.bytes[self.counts.clone()])
    }

    fn next_record(&mut self) -> Result<()> {
        self.offset = self.counts.end;
        if let Some(finished) = self.page.take_if(|page| self.offset == page.bytes.len()) {
            finished.replace(self.database, &[])?;
            self.page = RunPage::find(self.database, self.run, 0)?;
            self.offset = 0;
        }
        self.key = Self::END;
        if let Some(page) = &self.page {
            let mut rest = &page.bytes[self.offset..];
            let record = LinkRecord::take(&mut rest)?;
            let end = page.bytes.len() - rest.len();
            self.key = (record.link, record.owner);
            self.counts = end - record.counts.len()..end;
        }
        Ok(())
    }

    fn close(self) -> Result<()> {
        match &self.page {
            Some(page) if self.offset > 0 => {
                page.replace(self.database, &page.bytes[self.offset..])
            }
            Some(_) => Ok(()),
            None => remove_run(self.database, self.run),
        }
    }
}
