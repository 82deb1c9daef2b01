//! One change to many links.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LinkFilter, LinkPatch};
use crate::link::fields::LinkInput;

/// Give one of `trash`, `restore` and `delete`, or else any of `set`, `add_tags` and `remove_tags`.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "BulkChange")]
pub struct BulkInput {
    /// It must have a condition.
    pub filter: LinkFilter,
    #[schemars(with = "Option<LinkPatch>")]
    pub set: Option<LinkInput>,
    #[serde(default)]
    pub add_tags: Vec<String>,
    #[serde(default)]
    pub remove_tags: Vec<String>,
    #[serde(default)]
    pub trash: bool,
    /// Takes the links out of the trash.
    #[serde(default)]
    pub restore: bool,
    #[serde(default)]
    pub delete: bool,
    /// Counts, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct BulkResult {
    pub matched: u64,
    /// It is 0 in a dry run. A link that already was as asked is not counted.
    pub changed: u64,
    /// Only in a dry run: how many would change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_change: Option<u64>,
    /// How many stay as they are, as an edit of each would be refused.
    pub refused: u64,
    /// The first ten of those.
    pub refusals: Vec<BulkRefusal>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct BulkRefusal {
    pub domain: String,
    pub code: String,
    pub detail: String,
}
