//! What the user is told: progress, bad rows, warnings, the summary and the new short URLs.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::cli::output::{note, print, print_json};
use crate::sys::terminal::printable;
use crate::transfer::import::{Reporter, RowReport, RowResult};
use crate::wire::spreadsheet::guard;

const WARNINGS_MAX: usize = 100;
const LINES_SHOWN: usize = 20;
const OUTPUT_FAILED: &str = "cannot write to --output";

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
    pub bad: u64,
}

pub struct ImportReport {
    pub rows: RowCounts,
    warnings: Vec<Warning>,
    /// It is drawn only on a terminal.
    bar: ProgressBar,
    /// The file of `--output`.
    output: Option<csv::Writer<File>>,
}

impl ImportReport {
    pub fn new(activity: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}% {eta} left");
        let bar = ProgressBar::new(1).with_style(style.expect("the template is well formed"));
        let bar = bar.with_message(activity).with_finish(ProgressFinish::AndClear);
        Self { rows: RowCounts::default(), warnings: Vec::new(), bar, output: None }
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
    pub fn for_writing(self, output: Option<csv::Writer<File>>) -> Self {
        Self { warnings: self.warnings, output, ..Self::new("importing") }
    }

    pub fn finish_writing(&mut self) -> anyhow::Result<()> {
        self.bar.finish_and_clear();
        self.output.as_mut().map_or(Ok(()), csv::Writer::flush).context(OUTPUT_FAILED)
    }

    pub fn print(&self, checked_only: bool, as_json: bool) -> io::Result<()> {
        let Self { rows: RowCounts { created, updated, unchanged, bad }, warnings, .. } = self;
        if as_json {
            let warnings: Vec<String> = warnings.iter().map(Warning::message).collect();
            return print_json(&json!({
                "imported": !checked_only, "created": created, "updated": updated,
                "unchanged": unchanged, "bad": bad, "warnings": warnings,
            }));
        }
        let would = if checked_only { "would be " } else { "" };
        let updated =
            if *updated > 0 { format!("{updated} {would}updated, ") } else { String::new() };
        let plural = if warnings.len() == 1 { "" } else { "s" };
        let warnings = format!("{} warning{plural}", warnings.len());
        print(&format!(
            "{created} {would}created, {updated}{unchanged} unchanged, {bad} bad, {warnings}"
        ))
    }
}

impl Reporter for ImportReport {
    fn row(&mut self, RowReport { line, result, url, short_url }: RowReport) -> anyhow::Result<()> {
        let (count, word) = match &result {
            RowResult::Created => (&mut self.rows.created, "created"),
            RowResult::Updated => (&mut self.rows.updated, "updated"),
            RowResult::Unchanged => (&mut self.rows.unchanged, "unchanged"),
            RowResult::Bad(_) | RowResult::Skipped => (&mut self.rows.bad, "bad"),
        };
        *count += 1;
        if let RowResult::Bad(cause) = &result {
            self.bar.suspend(|| note(&format!("line {line}: {}", printable(cause))));
        }
        let Some(output) = &mut self.output else { return Ok(()) };
        output.serialize((line, url.as_deref().map(guard), short_url, word)).context(OUTPUT_FAILED)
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

/// Creates the file of `--output`, with its header.
pub fn create_output(path: &Path) -> anyhow::Result<csv::Writer<File>> {
    let file = csv::Writer::from_path(path);
    let mut file = file.with_context(|| format!("cannot write {}", path.display()))?;
    file.write_record(["line", "url", "short_url", "result"])?;
    Ok(file)
}
