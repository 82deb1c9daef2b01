//! What visitors have reported.

use schemars::JsonSchema;
use serde::Serialize;

use super::LinkView;
use crate::link::fields::JsonTime;

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Reports")]
pub struct ReportPage {
    /// Oldest first.
    pub reports: Vec<ReportView>,
    /// How many are open, on all pages.
    pub total: usize,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct ReportView {
    pub id: String,
    pub at: JsonTime,
    /// In the visitor's own words.
    pub reason: String,
    /// The short URL, with any path or query that the link forwards.
    pub url: String,
    pub domain: String,
    pub code: String,
    /// The version that the link had then.
    pub version: u64,
    pub edited_since: bool,
    /// The link as it is.
    pub link: LinkView,
}
