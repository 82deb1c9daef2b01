//! A scenario's tables and goals, written as Markdown for people and as JSON with every round.

use std::fs;
use std::path::Path;

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;
use serde_json::{Map, Value};

pub const MIB: f64 = 1024.0 * 1024.0;

/// A table row, from text and numbers.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::report::Cell::from($cell)),*] };
}
pub(crate) use row;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell {
    Text(String),
    Number(f64),
    Count(u64),
}

#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Serialize)]
struct Table {
    title: String,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

#[derive(Serialize)]
pub struct Report {
    scenario: String,
    tables: Vec<Table>,
    goals: Table,
    raw: Map<String, Value>,
}

impl Report {
    pub fn new(scenario: String) -> Self {
        let goals = Table::new("Goals", "Figure | Goal | Measured | Met", Vec::new());
        Self { scenario, tables: Vec::new(), goals, raw: Map::new() }
    }

    /// `columns` are separated by ` | `.
    pub fn table(&mut self, title: &str, columns: &str, rows: Vec<Vec<Cell>>) {
        self.tables.push(Table::new(title, columns, rows));
    }

    pub fn goal(&mut self, figure: &str, measured: f64, goal: Goal) {
        let (wanted, met) = match goal {
            Goal::AtLeast(bound) => (format!("≥ {bound}"), measured >= bound),
            Goal::AtMost(bound) => (format!("≤ {bound}"), measured <= bound),
        };
        self.goals.rows.push(row![figure, &*wanted, measured, if met { "yes" } else { "**no**" }]);
    }

    /// Keeps what a table was made from, for the JSON file.
    pub fn keep(&mut self, name: &str, raw: &impl Serialize) -> Result<()> {
        self.raw.insert(name.into(), serde_json::to_value(raw)?);
        Ok(())
    }

    pub fn publish(&self, folder: &Path) -> Result<()> {
        let tables = self.tables.iter().chain([&self.goals]).filter(|table| !table.rows.is_empty());
        let text =
            format!("## {}\n\n{}", self.scenario, tables.map(Table::markdown).collect::<String>());
        print!("{text}");
        let path = folder.join(&self.scenario);
        fs::write(path.with_extension("md"), text)?;
        Ok(fs::write(path.with_extension("json"), serde_json::to_string_pretty(self)?)?)
    }
}

impl Table {
    fn new(title: &str, columns: &str, rows: Vec<Vec<Cell>>) -> Self {
        Self { title: title.into(), columns: columns.split(" | ").map(Into::into).collect(), rows }
    }

    fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let align = |cell: &Cell| if matches!(cell, Cell::Text(_)) { "---" } else { "--:" }.into();
        let head = line(self.columns.clone()) + &line(self.rows[0].iter().map(align).collect());
        let rows: String =
            self.rows.iter().map(|row| line(row.iter().map(Cell::text).collect())).collect();
        format!("{}\n\n{head}{rows}\n", self.title)
    }
}

impl Cell {
    /// Numbers have three significant digits, which is already more than rounds agree on.
    pub fn text(&self) -> String {
        match *self {
            Self::Text(ref text) => text.clone(),
            Self::Count(count) => HumanCount(count).to_string(),
            Self::Number(number) if !number.is_normal() => number.to_string(),
            Self::Number(number) => match number.abs().log10().floor() as i32 - 2 {
                place @ ..=0 => format!("{number:.*}", place.unsigned_abs() as usize),
                place => {
                    let rounded = (number.abs() / 10_f64.powi(place)).round() * 10_f64.powi(place);
                    format!("{}{}", if number < 0.0 { "-" } else { "" }, HumanCount(rounded as u64))
                }
            },
        }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<u64> for Cell {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}
