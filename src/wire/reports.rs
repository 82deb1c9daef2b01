//! The list of tags, and the most frequent misses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spreadsheet;
use crate::link::fields::JsonTime;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TagPage {
    /// In order of name.
    pub tags: Vec<TagView>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

/// A tag, and the links outside the trash that have it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Tag")]
pub struct TagView {
    pub name: String,
    pub links: u64,
    /// The sum of those links' `clicks`.
    pub clicks: u64,
}

impl TagPage {
    pub fn to_csv(&self) -> Vec<u8> {
        spreadsheet::table(&["name", "links", "clicks"], &self.tags)
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct MissList {
    /// Most frequent first.
    pub misses: Vec<MissView>,
    /// The start of the whole UTC days that are counted.
    pub from: JsonTime,
    /// Their end, which is left out.
    pub to: JsonTime,
}

/// A path that was asked for and led nowhere.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Miss")]
pub struct MissView {
    pub domain: String,
    /// As it was sent, without its query.
    pub path: String,
    /// At least this many times.
    pub count: u64,
    pub last_at: JsonTime,
}

impl MissList {
    pub fn to_csv(&self) -> Vec<u8> {
        spreadsheet::table(&["domain", "path", "count", "last_at"], &self.misses)
    }
}
