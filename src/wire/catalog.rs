//! Keys and domains.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::link::KeyId;
use crate::link::fields::{JsonTime, Patch};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewKey")]
pub struct KeyInput {
    /// Keys of one owner share their links.
    pub owner: String,
    /// `writer` if absent.
    #[schemars(extend("enum" = ["admin", "editor", "writer", "reader", "auditor", "metrics", null]))]
    pub role: Option<String>,
    /// Links a minute; unlimited if absent.
    pub rate: Option<NonZeroU32>,
    /// Where it may create links; anywhere if absent.
    pub domains: Option<Vec<String>>,
    /// Who or what uses it. Its changes are signed with this, or else with its owner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// When it stops working; never if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<JsonTime>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Key")]
pub struct KeyView {
    pub id: KeyId,
    /// Shown only when the key is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub owner: String,
    pub role: String,
    pub rate: Option<u32>,
    pub domains: Option<Vec<String>>,
    pub created_at: JsonTime,
    pub name: Option<String>,
    pub expires_at: Option<JsonTime>,
}

/// A person's sign-on in one browser.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Session")]
pub struct SessionView {
    pub id: String,
    /// It stays the same for a person, and stands in their links and changes as a key's does.
    pub key_id: KeyId,
    pub name: String,
    pub owner: String,
    pub role: String,
    pub created_at: JsonTime,
    pub expires_at: JsonTime,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Sessions")]
pub struct SessionList {
    pub sessions: Vec<SessionView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Keys")]
pub struct KeyList {
    pub keys: Vec<KeyView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Me {
    /// A key's role, or `anonymous`.
    pub role: String,
    pub owner: String,
    pub key_id: Option<KeyId>,
    /// The domains on which this caller may create links.
    pub domains: Vec<String>,
    pub default_domain: String,
    /// Whether links can be made without a key.
    pub anonymous: bool,
    /// The name of the person or of the key.
    pub name: Option<String>,
    /// The ID of the session, if the caller has signed on.
    pub session: Option<String>,
    /// How long earlier versions and the trash are kept.
    #[serde(default)]
    pub history_seconds: u64,
    /// The Unicode form of each of those domains' hosts that is in punycode.
    #[serde(default)]
    pub unicode_hosts: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "DomainFields")]
pub struct DomainInput {
    /// Where `/` leads.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    pub root_url: Patch<String>,
    /// Where a path leads that is no live link.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    pub not_found_url: Patch<String>,
    /// More hosts that serve the same links. `*.example.com` stands for all below that one.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    pub other_hosts: Patch<Vec<String>>,
    /// For how long anyone may cache its 301s and 308s.
    #[serde(skip_serializing_if = "Patch::is_absent")]
    pub cache_seconds: Patch<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Domain")]
pub struct DomainView {
    pub host: String,
    /// Whether this is the base URL's domain.
    pub default: bool,
    pub root_url: Option<String>,
    pub not_found_url: Option<String>,
    pub other_hosts: Vec<String>,
    pub cache_seconds: Option<u32>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Domains")]
pub struct DomainList {
    pub domains: Vec<DomainView>,
}

/// What the server's log and `keys add` say of a new key whose owner is `anonymous`.
pub const ANONYMOUS_KEY_WARNING: &str =
    "the key's owner is anonymous, so its role applies to every link that was made without a key";
