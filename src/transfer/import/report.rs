//! What a pass tells its caller.

use serde::Serialize;

use super::destination::RowResult;

/// Receives what a pass finds: the links in the order of the file, and then the patterns.
pub trait Reporter {
    /// An error ends the pass.
    fn row(&mut self, row: RowReport) -> anyhow::Result<()>;
    /// Only a sync's check gives differences.
    fn difference(&mut self, difference: Difference);
    /// Counts a link or a pattern that a sync removes.
    fn removed(&mut self);
    fn warn(&mut self, line: Option<u64>, text: &str);
    /// Takes the bytes that have been read, and the bytes in all.
    fn progress(&mut self, bytes: (u64, u64));
}

pub struct RowReport {
    pub line: u64,
    pub result: RowResult,
    pub url: Option<String>,
    pub short_url: Option<String>,
    /// The row's own columns by name, if they were asked for.
    pub cells: Vec<(String, String)>,
}

impl RowReport {
    pub(super) fn new(line: u64, result: RowResult) -> Self {
        Self { line, result, url: None, short_url: None, cells: Vec::new() }
    }
}

/// One way in which the server differs from a synced list.
#[derive(Serialize)]
pub struct Difference {
    pub action: Action,
    /// A link's host and code, or a pattern's host and source.
    pub address: String,
    pub detail: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    Remove,
}

impl Difference {
    /// Describes how `new` differs from `old` in the fields that it has. Null resets one to `defaults`.
    pub(super) fn of_fields(
        address: String,
        [old, new, defaults]: [&serde_json::Value; 3],
    ) -> Self {
        let changes = new.as_object().into_iter().flatten().filter_map(|(name, value)| {
            let (old, value) =
                (old.get(name)?, if value.is_null() { &defaults[name] } else { value });
            (old != value).then(|| format!("{name} {old} -> {value}"))
        });
        Self { action: Action::Change, address, detail: Vec::from_iter(changes).join(", ") }
    }
}
