//! Shlink's problem types.

use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::api::problem::ErrorForm;
use crate::api::{ApiReply, Problem};
use crate::http::reason;
use crate::wire::to_json;

const MEDIA_TYPE: &str = "application/problem+json";
pub(super) const MISSING_KEY: &str = "a key is needed: send the header X-Api-Key";

/// For the failures whose status and field say all.
pub(super) const ERRORS: &ErrorForm = &ErrorForm {
    media_type: MEDIA_TYPE,
    headers: &[],
    schema: SchemaGenerator::subschema_for::<Value>,
    encode: |Problem { status, error, .. }| {
        let (kind, more) = match status {
            400 => (
                Some(("invalid-data", "Invalid data")),
                json!({"invalidElements": Vec::from_iter(&error.field)}),
            ),
            401 if error.detail == MISSING_KEY => (
                Some(("missing-authentication", "Invalid authorization")),
                json!({"expectedHeaders": ["X-Api-Key"]}),
            ),
            401 => (Some(("invalid-api-key", "Invalid API key")), json!({})),
            404 => (Some(("not-found", "Not Found")), json!({})),
            _ => (None, json!({})),
        };
        body(*status, kind, &error.detail, more)
    },
};

/// Returns a problem of one of Shlink's types, by its name and title. `more` is an object of further fields.
pub(super) fn typed(status: u16, kind: (&str, &str), detail: &str, more: Value) -> ApiReply {
    ApiReply::bytes(status, MEDIA_TYPE, body(status, Some(kind), detail, more))
}

fn body(status: u16, kind: Option<(&str, &str)>, detail: &str, mut fields: Value) -> Vec<u8> {
    fields.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    fields["type"] = kind
        .map_or("about:blank".into(), |(name, _)| format!("https://shlink.io/api/error/{name}"))
        .into();
    fields["title"] = kind.map_or(reason(status), |(_, title)| title).into();
    (fields["status"], fields["detail"]) = (status.into(), detail.into());
    to_json(&fields)
}
