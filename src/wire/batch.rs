//! A batch of links: its options, and the result of each row.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::LinkView;

/// The members of a batch besides its `links`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BatchOptions {
    /// Answer as usual, but store nothing.
    pub dry_run: bool,
    /// Replace a link that has a row's alias, keeping its clicks.
    pub overwrite: bool,
    /// Answer 200, and store nothing, for a row that equals the link with its alias.
    pub skip_same: bool,
    /// A row edits the link that has its alias, as a `PATCH` would, and takes it out of the trash.
    /// That needs `overwrite`, unless the link is the caller's and has the row's `sync` name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merge: bool,
    /// Admin only: add the domains that rows name and the server does not know.
    pub create_domains: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "BatchResults")]
pub struct BatchResults<Link = ResultLink> {
    /// One for each row, in order.
    pub results: Vec<BatchResult<Link>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "BatchResult")]
pub struct BatchResult<Link = ResultLink> {
    /// What creating this link alone would have answered.
    pub status: u16,
    /// True if the row overwrote a link.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum ResultLink {
    /// With `Prefer: return=minimal`.
    Minimal {
        code: String,
        short_url: String,
    },
    Whole(Box<LinkView>),
}
