//! A link's fields as they arrive, for a create or an edit. `draft` validates them.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer};

use super::Time;
use crate::link::KeyId;
use crate::link::fields::IfExists;

/// A member of a merge patch (RFC 7396).
#[derive(Clone, Debug, Default)]
pub(crate) enum Field<T> {
    #[default]
    Absent,
    /// Back to the default.
    Null,
    Set(T),
}

impl<T> Field<T> {
    pub fn is_given(&self) -> bool {
        !matches!(self, Self::Absent)
    }

    pub fn value(&self) -> Option<&T> {
        if let Self::Set(value) = self { Some(value) } else { None }
    }

    pub fn apply(self, slot: &mut Option<T>) {
        match self {
            Self::Absent => {}
            Self::Null => *slot = None,
            Self::Set(value) => *slot = Some(value),
        }
    }

    pub fn apply_or(self, default: T, slot: &mut T) {
        match self {
            Self::Absent => {}
            Self::Null => *slot = default,
            Self::Set(value) => *slot = value,
        }
    }

    pub fn try_map<U, E>(self, convert: impl FnOnce(T) -> Result<U, E>) -> Result<Field<U>, E> {
        Ok(match self {
            Self::Absent => Field::Absent,
            Self::Null => Field::Null,
            Self::Set(value) => Field::Set(convert(value)?),
        })
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Field<U> {
        let Ok(mapped) = self.try_map(|value| Ok::<_, std::convert::Infallible>(convert(value)));
        mapped
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(deserializer)?.map_or(Self::Null, Self::Set))
    }
}

impl<T: JsonSchema> JsonSchema for Field<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fields {
    /// Where the link leads.
    #[schemars(with = "String", example = &"https://example.com/")]
    pub url: Field<String>,
    /// The code to use in place of a generated one.
    pub alias: Option<String>,
    pub domain: Option<String>,
    /// What to do if the owner has a live link to this URL on this domain.
    pub if_exists: Option<IfExists>,
    pub title: Field<String>,
    pub tags: Field<Vec<String>>,
    pub starts_at: Field<Time>,
    pub expires_at: Field<Time>,
    /// In place of `expires_at`.
    #[schemars(range(min = 1))]
    pub ttl_days: Option<u64>,
    /// In place of `expires_at`.
    #[schemars(range(min = 1))]
    pub ttl_seconds: Option<u64>,
    #[schemars(range(min = 1))]
    pub max_clicks: Field<u64>,
    pub password: Field<String>,
    pub active: Field<bool>,
    #[schemars(extend("enum" = [301, 302, 307, 308, null]))]
    pub redirect_status: Field<u16>,
    pub forward_query: Field<bool>,
    pub forward_path: Field<bool>,
    pub ignore_case: Field<bool>,
    /// Admin only.
    pub blocked: Field<bool>,
    /// Admin only.
    pub owner: Option<String>,
    /// Admin only.
    pub key_id: Field<KeyId>,
    /// Admin only.
    pub created_at: Option<Time>,
    /// Admin only.
    pub updated_at: Option<Time>,
    /// Admin only: the total so far.
    pub clicks: Option<u64>,
    /// Admin only: an Argon2 hash in PHC form, in place of `password`.
    pub password_hash: Field<String>,
}

/// The first of the names whose field was given.
fn first<const N: usize>(fields: [(&'static str, bool); N]) -> Option<&'static str> {
    fields.into_iter().find_map(|(name, given)| given.then_some(name))
}

impl Fields {
    pub fn first_only_for_creating(&self) -> Option<&'static str> {
        first([
            ("alias", self.alias.is_some()),
            ("domain", self.domain.is_some()),
            ("if_exists", self.if_exists.is_some()),
        ])
    }

    pub fn first_needing_an_admin(&self) -> Option<&'static str> {
        first([
            ("blocked", self.blocked.value() == Some(&true)),
            ("owner", self.owner.is_some()),
            ("key_id", self.key_id.is_given()),
            ("created_at", self.created_at.is_some()),
            ("updated_at", self.updated_at.is_some()),
            ("clicks", self.clicks.is_some()),
            ("password_hash", self.password_hash.is_given()),
        ])
    }

    pub fn first_needing_a_key(&self) -> Option<&'static str> {
        first([
            ("domain", self.domain.is_some()),
            ("if_exists", self.if_exists.is_some()),
            ("title", self.title.value().is_some()),
            ("tags", self.tags.value().is_some()),
            ("starts_at", self.starts_at.value().is_some()),
            ("max_clicks", self.max_clicks.value().is_some()),
            ("password", self.password.value().is_some()),
            ("active", self.active.value().is_some()),
            ("redirect_status", self.redirect_status.value().is_some()),
            ("forward_query", self.forward_query.value().is_some()),
            ("forward_path", self.forward_path.value().is_some()),
            ("ignore_case", self.ignore_case.value().is_some()),
        ])
    }
}

/// The schema of [`Fields`] in a create.
pub(crate) struct NewLink;

impl JsonSchema for NewLink {
    fn schema_name() -> Cow<'static, str> {
        "NewLink".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Fields::json_schema(generator);
        schema.insert("required".into(), ["url"].into());
        schema
    }
}

/// The schema of [`Fields`] in an edit.
pub(crate) struct LinkPatch;

impl JsonSchema for LinkPatch {
    fn schema_name() -> Cow<'static, str> {
        "LinkPatch".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = Fields::json_schema(generator);
        if let Some(properties) = schema.get_mut("properties").and_then(|all| all.as_object_mut()) {
            properties.retain(|name, _| !["alias", "domain", "if_exists"].contains(&name.as_str()));
        }
        schema
    }
}
