//! What the user is told: progress, bad rows, warnings, the summary and the new short URLs.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::batch::Outcome;
use crate::cli::output::{note, print, print_json};
use crate::sys::terminal::printable;
use crate::wire::spreadsheet::guard;

const WARNINGS_MAX: usize = 100;
const LINES_SHOWN: usize = 20;

/// Drawn only on a terminal.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(doing: &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg:9} {wide_bar} {percent:>3}% {eta} left");
        let bar = ProgressBar::new(1).with_style(style.expect("the template is well formed"));
        Self(bar.with_message(doing).with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, (done, total): (u64, u64)) {
        self.0.set_length(total);
        self.0.set_position(done);
    }
}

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

#[derive(Default)]
pub struct Summary {
    created: u64,
    updated: u64,
    unchanged: u64,
    pub bad: u64,
    warnings: Vec<Warning>,
}

impl Summary {
    pub fn with_warnings_only(self) -> Self {
        Self { warnings: self.warnings, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.created + self.updated + self.unchanged + self.bad == 0
    }

    /// Reports a bad row at once, unless its cause is empty: then the check already has.
    pub fn count(&mut self, line: u64, outcome: &Outcome, progress: &Progress) {
        match outcome {
            Outcome::Created => self.created += 1,
            Outcome::Updated => self.updated += 1,
            Outcome::Unchanged => self.unchanged += 1,
            Outcome::Bad(cause) => {
                self.bad += 1;
                if !cause.is_empty() {
                    progress.0.suspend(|| note(&format!("line {line}: {}", printable(cause))));
                }
            }
        }
    }

    pub fn warn(&mut self, line: Option<u64>, text: &str) {
        let known = self.warnings.iter().position(|warning| warning.text == text);
        if known.is_none() && self.warnings.len() < WARNINGS_MAX {
            self.warnings.push(Warning { text: text.into(), lines: Vec::new(), rows: 0 });
        }
        let index = known.unwrap_or(self.warnings.len() - 1);
        let warning = &mut self.warnings[index];
        if let Some(line) = line.filter(|_| warning.text == text) {
            warning.rows += 1;
            warning.lines.extend((warning.lines.len() < LINES_SHOWN).then_some(line));
        }
    }

    pub fn print_warnings(&self) {
        self.warnings.iter().for_each(|warning| note(&format!("warning: {}", warning.message())));
    }

    pub fn print(&self, checked_only: bool, as_json: bool) -> io::Result<()> {
        let Self { created, updated, unchanged, bad, warnings } = self;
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

/// The file of `--output`.
pub struct ShortUrls(csv::Writer<File>);

impl ShortUrls {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let file = csv::Writer::from_path(path);
        let mut file = file.with_context(|| format!("cannot write {}", path.display()))?;
        file.write_record(["line", "url", "short_url", "result"])?;
        Ok(Self(file))
    }

    pub fn write(
        &mut self,
        line: u64,
        url: &str,
        short_url: Option<&str>,
        outcome: &Outcome,
    ) -> anyhow::Result<()> {
        let result = match outcome {
            Outcome::Created => "created",
            Outcome::Updated => "updated",
            Outcome::Unchanged => "unchanged",
            Outcome::Bad(_) => "bad",
        };
        self.0.serialize((line, guard(url), short_url, result)).context("cannot write to --output")
    }

    pub fn finish(mut self) -> anyhow::Result<()> {
        self.0.flush().context("cannot write to --output")
    }
}
