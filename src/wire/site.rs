//! A domain's patterns and files, and the explanation of an address.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::LinkView;
use crate::link::LinkState;
use crate::pattern::PatternJson;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Patterns")]
pub struct PatternList {
    /// Up to 10,000. They are tried in order, once no link matches.
    pub patterns: Vec<PatternJson>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "File")]
pub struct FileView {
    pub path: String,
    pub content_type: String,
    pub bytes: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Files")]
pub struct FileList {
    pub files: Vec<FileView>,
}

/// What a visitor would get.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub url: String,
    pub by: ExplainedBy,
    pub status: Option<u16>,
    /// For a split, its first target.
    pub location: Option<String>,
    pub domain: Option<String>,
    /// The position of the rule or the pattern, from 0.
    pub index: Option<usize>,
    pub link: Option<LinkView>,
    /// The link's.
    pub state: Option<LinkState>,
    pub pattern: Option<PatternJson>,
}

/// What decides the visit. It is `hidden` for all but its own links if the key sees only those.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum ExplainedBy {
    Link,
    Rule,
    Pattern,
    File,
    RootUrl,
    NotFoundUrl,
    Server,
    Nothing,
    #[default]
    Hidden,
}
