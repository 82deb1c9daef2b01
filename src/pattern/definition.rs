//! One pattern as it is written and stored, before it is compiled.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{PATTERN_MAX_BYTES, QUERY_CONDITIONS_MAX};
use crate::link::rules::{Conditions, ConditionsJson};
use crate::link::{LinkId, QueryMerge, RedirectStatus, TargetPolicy, check_title};

/// A pattern. It has either `path` or `regex`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Pattern")]
pub struct PatternJson {
    /// A path in which `:name` stands for a segment, and a last `*` for the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// A regular expression, which is searched for in the decoded path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regex: Option<String>,
    /// All of the parameters that the request must have, each with its value or a `:name`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, String>,
    /// Conditions, as in a link's rule.
    #[serde(rename = "if", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<ConditionsJson>,
    /// The target, with `:name` and `:splat` for a path, or `$1` and `${name}` for a regex. It is
    /// required unless `redirect_status` is 410.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// 302 if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = [301, 302, 303, 307, 308, 410, null]))]
    pub redirect_status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forward_query: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query_merge: Option<QueryMerge>,
    /// Marks it as part of a synced list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<String>,
    /// The visits that it has answered. In a request it is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hits: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PatternSource {
    Path(String),
    Regex(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Its hits are counted as the clicks of a link with this ID, which no link has.
    pub id: LinkId,
    pub source: PatternSource,
    pub query: BTreeMap<String, String>,
    /// The stored form of [`Conditions`].
    pub conditions: Vec<u8>,
    /// As written, with its placeholders.
    pub url: Option<String>,
    pub status: RedirectStatus,
    pub forward_query: bool,
    pub query_merge: QueryMerge,
    pub sync: Option<String>,
}

impl Pattern {
    /// Validates all but the source's syntax and the target, which compiling does. An error starts
    /// with a field's name. The store gives the pattern its ID.
    pub(super) fn parse(json: PatternJson, policy: &dyn TargetPolicy) -> Result<Self, String> {
        let PatternJson {
            path,
            regex,
            query,
            conditions,
            url,
            redirect_status,
            forward_query,
            query_merge,
            sync,
            hits: _,
        } = json;
        let source = match (path, regex) {
            (Some(text), None) | (None, Some(text)) if text.len() > PATTERN_MAX_BYTES => {
                return Err(format!("a path or regex has at most {PATTERN_MAX_BYTES} bytes"));
            }
            (Some(path), None) => PatternSource::Path(path),
            (None, Some(regex)) => PatternSource::Regex(regex),
            _ => return Err("give either path or regex".into()),
        };
        if query.len() > QUERY_CONDITIONS_MAX {
            return Err(format!("query can name at most {QUERY_CONDITIONS_MAX} parameters"));
        }
        let status = redirect_status.map(RedirectStatus::parse).transpose();
        let status =
            status.map_err(|cause| format!("redirect_status {cause}"))?.unwrap_or_default();
        if url.is_none() && status != RedirectStatus::Gone {
            return Err("url is required".into());
        }
        sync.as_deref().map_or(Ok(()), check_title).map_err(|cause| format!("sync {cause}"))?;
        Ok(Self {
            id: 0,
            source,
            query,
            conditions: conditions.map(|it| it.encode(policy)).transpose()?.unwrap_or_default(),
            url,
            status,
            forward_query: forward_query.unwrap_or_default(),
            query_merge: query_merge.unwrap_or_default(),
            sync,
        })
    }

    /// Returns what decides which visits it answers. A pattern keeps its hits while that stays.
    pub fn identity(&self) -> (&PatternSource, &BTreeMap<String, String>, &[u8]) {
        (&self.source, &self.query, &self.conditions)
    }

    /// Returns about the size of its record.
    pub fn stored_bytes(&self) -> usize {
        let (PatternSource::Path(source) | PatternSource::Regex(source)) = &self.source;
        let query = self.query.iter().flat_map(|(name, value)| [name, value]);
        let texts = query.chain(&self.url).chain(&self.sync).chain([source]);
        32 + self.conditions.len() + texts.map(|text| text.len() + 4).sum::<usize>()
    }

    pub fn to_json(&self) -> PatternJson {
        let (path, regex) = match self.source.clone() {
            PatternSource::Path(path) => (Some(path), None),
            PatternSource::Regex(regex) => (None, Some(regex)),
        };
        PatternJson {
            path,
            regex,
            query: self.query.clone(),
            conditions: Conditions(&self.conditions).to_json(),
            url: self.url.clone(),
            redirect_status: Some(self.status.number()),
            forward_query: Some(self.forward_query),
            query_merge: Some(self.query_merge).filter(|merge| *merge != QueryMerge::Append),
            sync: self.sync.clone(),
            hits: None,
        }
    }
}
