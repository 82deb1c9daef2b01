//! Prints results as tables or JSON, with terminal escapes in users' text made harmless.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::sys::terminal::{printable, steers_terminal};

const GAP: &str = "  ";
/// A column is not cut narrower than this, even if the line then wraps.
const COLUMN_MIN_WIDTH: usize = 16;

/// Returns indented JSON in which the characters that a terminal would act on are escaped.
pub fn json_text(value: &Value) -> String {
    let mut out = String::new();
    for c in format!("{value:#}").chars() {
        if steers_terminal(c) && c != '\n' {
            out += &format!("\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out
}

/// Writes a line to standard output. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// Writes a line to standard error.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn print_json(value: &Value) -> io::Result<()> {
    print(&json_text(value))
}

/// Formats a JSON value as a table's cell.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "-".to_owned(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Prints an object's fields, one a line.
pub fn print_fields(object: &Value) -> io::Result<()> {
    let mut table = TextTable::new(&[]);
    for (name, value) in object.as_object().into_iter().flatten() {
        table.row(vec![name.clone(), cell(value)]);
    }
    io::stdout().write_all(table.render(None).as_bytes())
}

/// Prints a list of objects, with a column for each of `fields`.
pub fn print_records(records: &Value, fields: &[&str]) -> io::Result<()> {
    let mut table = TextTable::new(&[]);
    table.row(fields.iter().map(|name| name.replace('_', " ").to_uppercase()).collect());
    for record in records.as_array().into_iter().flatten() {
        table.row(fields.iter().map(|&name| cell(&record[name])).collect());
    }
    table.print()
}

/// Aligned columns. On a terminal the widest are cut to fit; in a pipe nothing is.
pub struct TextTable {
    rows: Vec<Vec<String>>,
    right_aligned: Vec<usize>,
}

impl TextTable {
    pub fn new(headings: &[&str]) -> TextTable {
        let headings: Vec<String> = headings.iter().map(|&heading| heading.to_owned()).collect();
        let rows = if headings.is_empty() { Vec::new() } else { vec![headings] };
        TextTable { rows, right_aligned: Vec::new() }
    }

    /// Aligns a column of numbers to the right.
    pub fn numeric(mut self, column: usize) -> TextTable {
        self.right_aligned.push(column);
        self
    }

    pub fn row(&mut self, cells: Vec<String>) {
        self.rows.push(cells.iter().map(|cell| printable(cell)).collect());
    }

    pub fn print(&self) -> io::Result<()> {
        io::stdout().write_all(self.render(terminal_columns()).as_bytes())
    }

    fn render(&self, columns: Option<usize>) -> String {
        let widths = self.widths(columns.unwrap_or(usize::MAX));
        let mut out = String::new();
        for row in &self.rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (text, &width))| {
                let text = truncate(text, width);
                let padding = " ".repeat(width.saturating_sub(text.width()));
                if self.right_aligned.contains(&column) { padding + &text } else { text + &padding }
            });
            out += cells.collect::<Vec<_>>().join(GAP).trim_end();
            out.push('\n');
        }
        out
    }

    /// Returns each column's width. The first column names the row, so it is never cut.
    fn widths(&self, columns: usize) -> Vec<usize> {
        let mut widths = vec![0; self.rows.first().map_or(0, Vec::len)];
        for row in &self.rows {
            widths.iter_mut().zip(row).for_each(|(width, text)| *width = text.width().max(*width));
        }
        let gaps = GAP.len() * widths.len().saturating_sub(1);
        for _ in columns..widths.iter().sum::<usize>() + gaps {
            match widths.iter_mut().skip(1).max() {
                Some(widest) if *widest > COLUMN_MIN_WIDTH => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}

fn truncate(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fitting = text.chars().take_while(|c| {
        used += c.width().unwrap_or(0);
        used < width
    });
    fitting.chain(['…']).collect()
}

fn terminal_columns() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_reordering_marks_are_spelled_out() {
        let hostile = "a\x1b[2J\u{9b}\u{202e}\n";
        assert_eq!(printable(hostile), "a\\u{1b}[2J\\u{9b}\\u{202e}\\n");
        let json = json_text(&hostile.into());
        assert!(json.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), hostile);
    }

    #[test]
    fn columns_align_by_display_width() {
        let mut table = TextTable::new(&["CODE", "CLICKS"]).numeric(1);
        table.row(vec!["日本語".into(), "7".into()]);
        assert_eq!(table.render(None), "CODE    CLICKS\n日本語       7\n");
    }

    #[test]
    fn only_a_terminal_cuts_the_widest_column() {
        let mut table = TextTable::new(&[]);
        table.row(vec!["code".into(), "x".repeat(100)]);
        assert_eq!(table.render(Some(30)), format!("code  {}…\n", "x".repeat(23)));
        assert_eq!(table.render(None).len(), 107);
    }
}
