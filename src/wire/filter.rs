//! Which links a list, an export or a bulk change is about.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::link::{KeyId, LinkState};

/// A link must meet every condition. An empty text counts as absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LinkFilter {
    /// A part of the code, target or title, in any case.
    pub q: Option<String>,
    /// A tag, or several that it must all have.
    pub tag: Option<Tags>,
    pub owner: Option<String>,
    pub domain: Option<String>,
    /// The name of a synced list.
    pub sync: Option<String>,
    /// Without it, all links match but those in the trash.
    pub state: Option<LinkState>,
    /// The host of any of its targets, or a parent of that host.
    pub target_host: Option<String>,
    /// The key or the person that made it.
    pub key_id: Option<KeyId>,
    /// An RFC 3339 time, or the first day, in UTC.
    pub created_from: Option<String>,
    /// An RFC 3339 time, left out, or the last day.
    pub created_to: Option<String>,
    /// Links in the trash match too.
    pub with_trash: bool,
    /// `q`, `tag` and `target_host` may hold for an earlier version instead.
    pub with_history: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a tag, or a list of tags")]
#[schemars(inline)]
pub enum Tags {
    One(String),
    Several(Vec<String>),
}

impl LinkFilter {
    pub fn tags(&self) -> impl Iterator<Item = &String> {
        let all = match &self.tag {
            None => &[],
            Some(Tags::One(tag)) => std::slice::from_ref(tag),
            Some(Tags::Several(tags)) => &tags[..],
        };
        all.iter().filter(|tag| !tag.is_empty())
    }

    /// Returns the filter as the parameters of a query, without those that are absent.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let fields = serde_json::json!(Self { tag: None, ..self.clone() });
        let given = fields.as_object().into_iter().flatten().filter_map(|(name, value)| {
            let text = value.as_str().map_or_else(|| value.to_string(), String::from);
            (!value.is_null() && *value != false && !text.is_empty()).then(|| (name.clone(), text))
        });
        given.chain(self.tags().map(|tag| ("tag".into(), tag.clone()))).collect()
    }

    /// Returns the name of a condition that is given as an empty text.
    pub fn empty_condition(&self) -> Option<String> {
        let is_empty = |value: &Value| {
            *value == "" || value.as_array().is_some_and(|it| it.contains(&"".into()))
        };
        let Value::Object(fields) = serde_json::json!(self) else { return None };
        fields.into_iter().find(|(_, value)| is_empty(value)).map(|(name, _)| name)
    }

    /// Whether it has no condition that leaves a link out.
    pub fn is_empty(&self) -> bool {
        Self { with_trash: false, with_history: false, ..self.clone() }.parameters().is_empty()
    }
}

/// The order of a list.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum LinkOrder {
    /// Last added first
    #[default]
    Created,
    /// Most clicked first
    Clicks,
}
