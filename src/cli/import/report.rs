//! What the user is told: progress, bad rows, warnings, differences and the summary.

use std::io;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::output::OutputFile;
use crate::cli::output::{note, print, print_json};
use crate::sys::terminal::printable;
use crate::transfer::import::{Action, Difference, Reporter, RowReport, RowResult};

const WARNINGS_MAX: usize = 100;
const LINES_SHOWN: usize = 20;

/// One kind of warning, however many rows it concerns.
struct Warning {
    text: String,
    lines: Vec<u64>,
    rows: u64,
}

impl Warning {
    fn message(&self) -> String {
        let lines = self.lines.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
        let place = match self.rows {
            0 => String::new(),
            1 => format!("line {lines}: "),
            rows if rows <= LINES_SHOWN as u64 => format!("lines {lines}: "),
            rows => format!("lines {lines} and {} more: ", rows - LINES_SHOWN as u64),
        };
        printable(&(place + &self.text))
    }
}

#[derive(Default, PartialEq)]
pub struct RowCounts {
    created: u64,
    updated: u64,
    unchanged: u64,
    removed: u64,
    pub bad: u64,
}

pub struct ImportReport {
    pub rows: RowCounts,
    warnings: Vec<Warning>,
    /// It is drawn only on a terminal.
    bar: ProgressBar,
    output: Option<OutputFile>,
    is_sync: bool,
    /// Kept only in a dry run.
    differences: Option<Vec<Difference>>,
}

impl ImportReport {
    pub fn for_check(is_sync: bool, is_dry_run: bool) -> Self {
        Self { is_sync, differences: is_dry_run.then(Vec::new), ..Self::new("checking") }
    }

    fn new(activity: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}% {eta} left");
        let bar = ProgressBar::new(1).with_style(style.expect("the template is well formed"));
        let bar = bar.with_message(activity).with_finish(ProgressFinish::AndClear);
        Self {
            rows: RowCounts::default(),
            warnings: Vec::new(),
            bar,
            output: None,
            is_sync: false,
            differences: None,
        }
    }

    /// Clears the progress bar and prints the warnings.
    pub fn finish_check(&mut self) {
        self.bar.finish_and_clear();
        if self.rows == RowCounts::default() {
            self.warn(None, "the file has no rows");
        }
        self.warnings.iter().for_each(|warning| note(&format!("warning: {}", warning.message())));
    }

    /// Starts the counts again, and keeps the check's warnings for the summary.
    pub fn for_writing(self, output: Option<OutputFile>) -> Self {
        Self { warnings: self.warnings, output, is_sync: self.is_sync, ..Self::new("importing") }
    }

    pub fn finish_writing(&mut self) -> anyhow::Result<()> {
        self.bar.finish_and_clear();
        self.output.as_mut().map_or(Ok(()), OutputFile::finish)
    }

    pub fn print(&self, checked_only: bool, as_json: bool) -> io::Result<()> {
        let Self {
            rows: RowCounts { created, updated, unchanged, removed, bad }, warnings, ..
        } = self;
        if as_json {
            let warnings: Vec<String> = warnings.iter().map(Warning::message).collect();
            let mut summary = json!({
                "imported": !checked_only, "created": created, "updated": updated,
                "unchanged": unchanged, "bad": bad, "warnings": warnings,
            });
            if self.is_sync {
                (summary["removed"], summary["differences"]) =
                    (json!(removed), json!(self.differences));
            }
            return print_json(&summary);
        }
        for Difference { action, address, detail } in self.differences.iter().flatten() {
            let sign = match action {
                Action::Add => '+',
                Action::Change => '~',
                Action::Remove => '-',
            };
            print(&printable(&format!("{sign} {address}  {detail}")))?;
        }
        let would = if checked_only { "would be " } else { "" };
        let updated =
            if *updated > 0 { format!("{updated} {would}updated, ") } else { String::new() };
        let removed =
            if self.is_sync { format!("{removed} {would}removed, ") } else { String::new() };
        let plural = if warnings.len() == 1 { "" } else { "s" };
        let warnings = format!("{} warning{plural}", warnings.len());
        print(&format!(
            "{created} {would}created, {updated}{removed}{unchanged} unchanged, {bad} bad, {warnings}"
        ))
    }
}

impl Reporter for ImportReport {
    fn row(&mut self, row: RowReport) -> anyhow::Result<()> {
        let (count, word) = match &row.result {
            RowResult::Created => (&mut self.rows.created, "created"),
            RowResult::Updated => (&mut self.rows.updated, "updated"),
            RowResult::Unchanged | RowResult::AsBefore => (&mut self.rows.unchanged, "unchanged"),
            RowResult::Bad(_) | RowResult::Taken(_) | RowResult::Skipped => {
                (&mut self.rows.bad, "bad")
            }
        };
        *count += 1;
        if let Some(cause) = row.result.cause() {
            self.bar.suspend(|| note(&format!("line {}: {}", row.line, printable(cause))));
        }
        self.output.as_mut().map_or(Ok(()), |output| output.write(row, word))
    }

    fn difference(&mut self, difference: Difference) {
        if let Some(differences) = &mut self.differences {
            differences.push(difference);
        }
    }

    fn removed(&mut self) {
        self.rows.removed += 1;
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        if self.warnings.len() < WARNINGS_MAX
            && self.warnings.iter().all(|known| known.text != text)
        {
            self.warnings.push(Warning { text: text.into(), lines: Vec::new(), rows: 0 });
        }
        if let Some(warning) = self.warnings.iter_mut().find(|known| known.text == text)
            && let Some(line) = line
        {
            warning.rows += 1;
            warning.lines.extend((warning.lines.len() < LINES_SHOWN).then_some(line));
        }
    }

    fn progress(&mut self, (read_bytes, total_bytes): (u64, u64)) {
        self.bar.set_length(total_bytes);
        self.bar.set_position(read_bytes);
    }
}
