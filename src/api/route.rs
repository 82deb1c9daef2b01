//! A route: its path, who may call it, where it runs, and how the OpenAPI document describes it.

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::{Answer, Call, ErrorForm, Lane};
use crate::access::Role;
use crate::http::Method;
use crate::limits::BODY_MAX_BYTES;

/// Who may call a route. There is no default: a route is as closed as it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allow {
    /// No key is needed, and one that is given is not looked at.
    Anyone,
    /// Every role; with `--anonymous`, also no key.
    AnyKey,
    /// `admin`, `writer`, `reader` and `auditor`.
    Readers,
    /// As `Readers`; with `--anonymous`, also no key.
    ReadersOrAnonymous,
    /// `admin` and `writer`.
    Writers,
    /// As `Writers`; with `--anonymous`, also no key.
    WritersOrAnonymous,
    /// `admin` and `auditor`.
    Auditors,
    Admin,
    /// `admin`, `auditor` and `metrics`; on the admin listener, also no key.
    Metrics,
}

impl Allow {
    pub(crate) fn roles(self) -> &'static [Role] {
        use Role::{Admin, Auditor, Metrics, Reader, Writer};
        match self {
            Self::Anyone | Self::AnyKey => &[Admin, Writer, Reader, Auditor, Metrics],
            Self::Readers | Self::ReadersOrAnonymous => &[Admin, Writer, Reader, Auditor],
            Self::Writers | Self::WritersOrAnonymous => &[Admin, Writer],
            Self::Auditors => &[Admin, Auditor],
            Self::Admin => &[Admin],
            Self::Metrics => &[Admin, Auditor, Metrics],
        }
    }

    pub(crate) fn admits_anonymous(self) -> bool {
        matches!(self, Self::AnyKey | Self::ReadersOrAnonymous | Self::WritersOrAnonymous)
    }
}

pub(crate) type MakeSchema = fn(&mut SchemaGenerator) -> Schema;
type Handler = Arc<dyn Fn(&Call) -> Answer + Send + Sync>;

pub(crate) struct Parameter {
    pub place: &'static str,
    pub name: &'static str,
    pub required: bool,
    pub about: &'static str,
    pub schema: MakeSchema,
}

pub(crate) struct Content {
    pub status: u16,
    pub about: &'static str,
    /// The media type, and the schema if it is JSON.
    pub body: Option<(&'static str, Option<MakeSchema>)>,
}

#[derive(Default)]
pub(crate) struct Description {
    /// Empty for a route that the document leaves out.
    pub id: &'static str,
    pub summary: &'static str,
    pub parameters: Vec<Parameter>,
    pub body: Option<MakeSchema>,
    pub body_is_optional: bool,
    pub replies: Vec<Content>,
}

pub struct Route {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) allow: Allow,
    pub(crate) lane: Lane,
    pub(crate) handler: Handler,
    pub(crate) errors: ErrorForm,
    pub(crate) body_max_bytes: usize,
    pub(crate) on_every_listener: bool,
    pub(crate) description: Description,
}

impl Route {
    /// `path` may have one segment in braces, which [`Call::segment`] gives. A `GET` route also
    /// answers `HEAD`.
    pub fn new(
        method: Method,
        path: &'static str,
        allow: Allow,
        lane: Lane,
        handler: impl Fn(&Call) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self {
            method,
            path,
            allow,
            lane,
            handler: Arc::new(handler),
            errors: ErrorForm::Standard,
            body_max_bytes: BODY_MAX_BYTES,
            on_every_listener: false,
            description: Description::default(),
        }
    }

    /// Keeps the route on the public listeners even when there is an admin listener.
    #[must_use]
    pub fn on_every_listener(self) -> Self {
        Self { on_every_listener: true, ..self }
    }

    /// Puts the route in the OpenAPI document. Such a route under `/api/v1/` refuses query
    /// parameters that it does not declare.
    #[must_use]
    pub fn summary(mut self, operation_id: &'static str, summary: &'static str) -> Self {
        (self.description.id, self.description.summary) = (operation_id, summary);
        self
    }

    #[must_use]
    pub fn query<T: JsonSchema>(self, name: &'static str, about: &'static str) -> Self {
        self.parameter::<T>("query", name, false, about)
    }

    /// Declares what [`Call::link`] reads.
    #[must_use]
    pub fn link_in_path(self) -> Self {
        self.parameter::<String>("path", "code", true, "The link's code, with a slash as %2F")
            .query::<String>("domain", "The link's domain, if it is not the default one")
            .fails(404, "There is no such link, or it is another owner's")
    }

    /// Declares what [`Call::filter`] reads.
    #[must_use]
    pub fn filtered(self) -> Self {
        self.query::<String>("q", "A part of the code, target or title, in any case")
            .query::<String>("tag", "Only links with this tag")
            .query::<String>("owner", "Only this owner's links")
            .query::<String>("domain", "Only links on this domain")
    }

    #[must_use]
    pub fn body<T: JsonSchema>(mut self) -> Self {
        self.description.body = Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    #[must_use]
    pub fn optional_body<T: JsonSchema>(mut self) -> Self {
        self.description.body_is_optional = true;
        self.body::<T>()
    }

    #[must_use]
    pub fn returns<T: JsonSchema>(self, status: u16, about: &'static str) -> Self {
        let schema: MakeSchema = SchemaGenerator::subschema_for::<T>;
        self.reply(Content { status, about, body: Some(("application/json", Some(schema))) })
    }

    #[must_use]
    pub fn returns_raw(self, status: u16, media_type: &'static str, about: &'static str) -> Self {
        self.reply(Content { status, about, body: Some((media_type, None)) })
    }

    #[must_use]
    pub fn returns_nothing(self, status: u16, about: &'static str) -> Self {
        self.reply(Content { status, about, body: None })
    }

    /// An error besides 400, 401, 403, 413 and 503, which need no declaring.
    #[must_use]
    pub fn fails(self, status: u16, about: &'static str) -> Self {
        self.returns_nothing(status, about)
    }

    pub(crate) fn parameter<T: JsonSchema>(
        mut self,
        place: &'static str,
        name: &'static str,
        required: bool,
        about: &'static str,
    ) -> Self {
        let schema = SchemaGenerator::subschema_for::<T>;
        self.description.parameters.push(Parameter { place, name, required, about, schema });
        self
    }

    fn reply(mut self, content: Content) -> Self {
        self.description.replies.push(content);
        self
    }

    /// If `path` is this route's: its segment in braces, as sent, or "" if it has none.
    pub(crate) fn segment<'a>(&self, path: &'a str) -> Option<&'a str> {
        let Some((before, rest)) = self.path.split_once('{') else {
            return (path == self.path).then_some("");
        };
        let segment = path.strip_prefix(before)?.strip_suffix(rest.split_once('}')?.1)?;
        (!segment.is_empty() && !segment.contains('/')).then_some(segment)
    }

    pub(crate) fn answers(&self, method: Method) -> bool {
        method == self.method || (method, self.method) == (Method::Head, Method::Get)
    }
}
