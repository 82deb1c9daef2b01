//! A link in requests and replies. Its fields come from the table in [`crate::link::fields`].

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::link::fields::{FIELDS, Field, LinkInput, Purpose, SetBy, StoredFields};
use crate::sys::clock::UnixSecs;

/// A link.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Link")]
pub struct LinkView {
    pub code: String,
    pub short_url: String,
    #[serde(flatten)]
    pub fields: StoredFields,
    pub domain: String,
    pub has_password: bool,
    /// The code ends in a query, which a visitor's must equal.
    #[serde(default)]
    pub match_query: bool,
    /// A target is on the server's blocklist, so the link does not redirect there.
    #[serde(default)]
    pub on_blocklist: bool,
    /// Every counted visit, bots included.
    pub clicks: u64,
}

impl LinkView {
    /// Returns why the link does not redirect, or `live`.
    pub fn state(&self, now: UnixSecs) -> &'static str {
        if self.on_blocklist { "blocklisted" } else { self.fields.state(self.clicks, now).name() }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "LinkPage")]
pub struct LinkPage<Link = LinkView> {
    pub links: Vec<Link>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

/// The body of the replies under `/urls`.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShortUrl {
    pub short_url: String,
}

/// The schema of [`LinkInput`] in a create.
pub struct NewLink;

impl JsonSchema for NewLink {
    fn schema_name() -> Cow<'static, str> {
        "NewLink".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        input_schema(generator, "The fields of a new link.", |_| true)
    }
}

/// The schema of [`LinkInput`] in an edit.
pub struct LinkPatch;

impl JsonSchema for LinkPatch {
    fn schema_name() -> Cow<'static, str> {
        "LinkPatch".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let is_editable = |field: &Field| field.purpose != Purpose::Placement;
        input_schema(generator, "The fields to change. Null resets one.", is_editable)
    }
}

/// Returns the schema of the fields that `has` picks, and says in it which need an admin.
fn input_schema(generator: &mut SchemaGenerator, about: &str, has: fn(&Field) -> bool) -> Schema {
    let mut schema = LinkInput::json_schema(generator);
    schema.insert("description".into(), about.into());
    if let Some(properties) = schema.get_mut("properties").and_then(|all| all.as_object_mut()) {
        for field in FIELDS {
            let who = match field.set_by {
                _ if !has(field) => {
                    properties.shift_remove(field.name);
                    continue;
                }
                SetBy::Admin => "Admin only.",
                SetBy::Moderator => "Admins and editors only.",
                SetBy::Anyone | SetBy::KeyHolder => continue,
            };
            let text = &mut properties[field.name]["description"];
            *text = format!("{who} {}", text.as_str().unwrap_or_default()).trim().into();
        }
    }
    schema
}
