//! A link's versions, and the feed of changes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LinkView;
use crate::link::KeyId;
use crate::link::fields::JsonTime;

#[derive(Serialize, JsonSchema)]
pub struct History {
    /// Newest first. The first is the link as it is.
    pub versions: Vec<VersionView>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Version")]
pub struct VersionView {
    pub version: u64,
    pub at: JsonTime,
    /// The name of the person or key, or else the key's owner. Null if that was not recorded.
    pub by: Option<String>,
    pub key_id: Option<KeyId>,
    /// How it differs from the version before, if that is still kept.
    pub fields: Vec<&'static str>,
    /// Its `clicks` are today's.
    pub link: LinkView,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The version to make the newest. Without it, the link only leaves the trash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Changes")]
pub struct ChangePage {
    pub changes: Vec<ChangeView>,
    /// The last change's cursor. It is null only if the page is empty: keep the one before.
    pub next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct ChangeView {
    pub at: JsonTime,
    /// The name of the person or key, or else the key's owner. Null for the server itself.
    pub by: Option<String>,
    pub key_id: Option<KeyId>,
    /// `create`, `edit`, `trash`, `restore`, `delete` or `revoke`.
    pub action: String,
    /// `link`, `key`, `session` or `domain`.
    pub kind: String,
    pub domain: Option<String>,
    /// A link's code.
    pub code: Option<String>,
    /// The ID of a key, or of a session's person.
    pub id: Option<KeyId>,
    /// The path of a domain's file.
    pub path: Option<String>,
    pub fields: Vec<String>,
    pub cursor: String,
}
