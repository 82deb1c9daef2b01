//! The one row type that every format ends in, and who takes the rows.

use std::borrow::Cow;
use std::ops::Not;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::ReadError;
use crate::link::{Code, Host, KeyId};

/// One link, which serializes as an item of the API's batch.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row<'a> {
    pub url: Cow<'a, str>,
    /// Absent if the server is to make one.
    #[serde(flatten, serialize_with = "alias_or_reuse")]
    pub code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "host_name")]
    pub domain: Option<&'a Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_clicks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    #[serde(skip_serializing_if = "Not::not")]
    pub blocked: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub forward_query: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub forward_path: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub ignore_case: bool,
    #[serde(flatten)]
    pub history: History<'a>,
}

impl Row<'_> {
    /// Whether the API would find this link again by its target alone.
    pub fn can_be_reused(&self) -> bool {
        let is_guarded =
            self.password.or(self.password_hash).is_some() || self.max_clicks.is_some();
        let is_timed = self.starts_at.or(self.expires_at).is_some();
        !is_guarded && !is_timed && !self.blocked && self.active != Some(false)
    }
}

/// What tells of a link's past and not of how it behaves. Only an admin may set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct History<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<KeyId>,
}

/// A row without a code reuses a link to its target, so that a second run makes no second link.
fn alias_or_reuse<S: Serializer>(code: &Option<Code>, serializer: S) -> Result<S::Ok, S::Error> {
    let column = code.as_ref().map_or(("if_exists", "reuse"), |code| ("alias", code.as_str()));
    serializer.collect_map([column])
}

fn host_name<S: Serializer>(host: &Option<&Host>, serializer: S) -> Result<S::Ok, S::Error> {
    host.map(Host::as_str).serialize(serializer)
}

#[derive(Debug)]
pub enum FileItem<'a> {
    Link(&'a Row<'a>),
    /// Where the bare domain leads. Only the row's target and domain count.
    Root(&'a Row<'a>),
    /// Why the line gives no link.
    Bad(String),
}

/// Takes a file's entries in order. A line may give several.
pub trait ItemHandler {
    fn item(&mut self, line: u64, item: FileItem<'_>) -> Result<(), ReadError>;
    /// Something that is imported, but perhaps not as the user expects.
    fn warn(&mut self, line: Option<u64>, text: &str);
}
