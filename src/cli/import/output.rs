//! The file of `--output`: each row's short URL, and then the row's own columns.

use std::fs::File;
use std::path::Path;

use anyhow::Context;

use crate::transfer::import::RowReport;
use crate::wire::spreadsheet::guard;

const FIRST_COLUMNS: [&str; 4] = ["line", "url", "short_url", "result"];
const FAILED: &str = "cannot write to --output";

pub struct OutputFile {
    csv: csv::Writer<File>,
    /// The names of the input's columns. Until a row has told them, the rows wait.
    own_columns: Option<Vec<String>>,
    waiting: Vec<(RowReport, &'static str)>,
}

impl OutputFile {
    /// How many bad rows may come before the first that has its columns.
    const WAITING_MAX: usize = 1000;

    pub fn create(path: &Path) -> anyhow::Result<Self> {
        let csv = csv::Writer::from_path(path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { csv, own_columns: None, waiting: Vec::new() })
    }

    pub fn write(&mut self, row: RowReport, result: &'static str) -> anyhow::Result<()> {
        let is_telling = !row.cells.is_empty() || row.url.is_some() || self.own_columns.is_some();
        self.waiting.push((row, result));
        if is_telling || self.waiting.len() == Self::WAITING_MAX {
            self.write_waiting()
        } else {
            Ok(())
        }
    }

    pub fn finish(&mut self) -> anyhow::Result<()> {
        self.write_waiting()?;
        self.csv.flush().context(FAILED)
    }

    fn write_waiting(&mut self) -> anyhow::Result<()> {
        if self.own_columns.is_none() {
            // A column named `url` that holds the target is in the output already.
            let own = self.waiting.last().into_iter().flat_map(|(row, _)| {
                row.cells
                    .iter()
                    .filter(|(name, cell)| name != "url" || Some(cell.trim()) != row.url.as_deref())
            });
            let names = self.own_columns.insert(own.map(|(name, _)| name.clone()).collect());
            let heading = |name: &String| match FIRST_COLUMNS.contains(&name.as_str()) {
                true => format!("{name} (input)"),
                false => guard(name).into_owned(),
            };
            let header =
                FIRST_COLUMNS.map(String::from).into_iter().chain(names.iter().map(heading));
            self.csv.write_record(header).context(FAILED)?;
        }
        for (RowReport { line, url, short_url, mut cells, .. }, result) in self.waiting.drain(..) {
            let first = [
                line.to_string(),
                url.unwrap_or_default(),
                short_url.unwrap_or_default(),
                result.into(),
            ];
            // Objects in JSON may have their keys in any order, and a table may have one name twice.
            let own = self.own_columns.iter().flatten().map(|name| {
                cells
                    .iter()
                    .position(|cell| cell.0 == *name)
                    .map(|at| cells.remove(at).1)
                    .unwrap_or_default()
            });
            let record = first.into_iter().chain(own).map(|cell| guard(&cell).into_owned());
            self.csv.write_record(record).context(FAILED)?;
        }
        Ok(())
    }
}
