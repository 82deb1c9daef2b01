//! YOURLS's replies: the same fields as JSON, JSONP or XML, or one line of text in their place.

use quick_xml::escape::escape;
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::api::compat::form::Form;
use crate::api::problem::ErrorForm;
use crate::api::{ApiReply, Problem};
use crate::service::Error;
use crate::store::ErrorKind;

const CALLBACK_MAX_BYTES: usize = 128;

pub(super) struct Output {
    pub status: u16,
    pub fields: Value,
    /// For `format=simple`.
    pub line: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Json,
    Xml,
    Simple,
}

impl Format {
    pub fn of(form: &Form) -> Self {
        match form.get("format") {
            Some("json" | "jsonp") => Self::Json,
            Some("xml") | None => Self::Xml,
            Some(_) => Self::Simple,
        }
    }

    /// A browser runs no script that comes with an error's status, so JSONP needs no form of its own.
    pub fn errors(self) -> &'static ErrorForm {
        const JSON: ErrorForm = ErrorForm {
            media_type: "application/json",
            headers: &[("X-Content-Type-Options", "nosniff")],
            schema: SchemaGenerator::subschema_for::<Value>,
            encode: |problem| Output::of_problem(problem).encode(Format::Json),
        };
        match self {
            Self::Json => &JSON,
            Self::Xml => &ErrorForm {
                media_type: "application/xml; charset=utf-8",
                encode: |problem| Output::of_problem(problem).encode(Self::Xml),
                ..JSON
            },
            Self::Simple => &ErrorForm {
                media_type: "text/plain; charset=utf-8",
                encode: |problem| Output::of_problem(problem).encode(Self::Simple),
                ..JSON
            },
        }
    }
}

/// Returns the function that a reply in JSONP calls.
pub(super) fn callback_of(form: &Form) -> Result<Option<&str>, Error> {
    let is_name = |name: &&str| {
        name.len() <= CALLBACK_MAX_BYTES
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_$.".contains(&it))
    };
    let wrong = || Error::field("callback", "must be the name of a function");
    let named = || form.get("callback").or(form.get("jsonp")).filter(is_name).ok_or_else(wrong);
    (form.get("format") == Some("jsonp")).then(named).transpose()
}

impl Output {
    pub fn success(mut fields: Value, line: &str) -> Self {
        fields["message"] = fields.get("message").cloned().unwrap_or("success".into());
        fields["statusCode"] = "200".into();
        Self { status: 200, fields, line: line.into() }
    }

    /// YOURLS sends only some of these fields with each failure, and its clients differ in which they read.
    pub fn failure(status: u16, code: &str, message: &str) -> Self {
        let number = status.to_string();
        let fields = json!({"status": "fail", "code": code, "message": message, "errorCode": number, "statusCode": number});
        Self { status, fields, line: message.into() }
    }

    fn of_problem(Problem { status, error, .. }: &Problem) -> Self {
        let code = match (error.field.as_deref(), error.kind) {
            // The request was turned away before any action.
            (None, ErrorKind::Invalid) => {
                let fields = json!({"message": error.detail, "errorCode": status.to_string()});
                return Self { status: *status, fields, line: error.detail.clone() };
            }
            (Some("keyword"), _) => "error:keyword",
            (Some("url"), _) => "error:nourl",
            (_, ErrorKind::Forbidden) => "error:forbidden",
            (_, ErrorKind::RateLimited) => "error:flood",
            (_, ErrorKind::Unavailable) => "error:db",
            _ => "error:invalid",
        };
        Self::failure(*status, code, &error.detail)
    }

    pub fn into_reply(self, format: Format, callback: Option<&str>) -> ApiReply {
        let (status, body) = (self.status, self.encode(format));
        match callback {
            Some(name) => ApiReply::bytes(
                status,
                "application/javascript",
                [name.as_bytes(), b"(", &body, b")"].concat(),
            ),
            None => ApiReply::bytes(status, format.errors().media_type, body),
        }
    }

    fn encode(self, format: Format) -> Vec<u8> {
        match format {
            Format::Json => self.fields.to_string(),
            Format::Xml => format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n",
                element("result", &self.fields)
            ),
            Format::Simple => self.line,
        }
        .into_bytes()
    }
}

/// Every name is one of our own.
fn element(name: &str, value: &Value) -> String {
    let is_illegal = |it: char| it.is_ascii_control() || matches!(it, '\u{fffe}' | '\u{ffff}');
    let content = match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| element(name, value)).collect(),
        Value::String(text) => escape(text.replace(is_illegal, "\u{fffd}")).into(),
        other => other.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}
