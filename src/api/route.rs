//! A route: its path, who may call it, where it runs, and how the OpenAPI document describes it.

use std::pin::Pin;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use super::problem::{ErrorForm, PROBLEM_DETAILS};
use super::{Answer, Call, Problem};
use crate::access::Allow;
use crate::http::{Method, Request};
use crate::limits::BODY_MAX_BYTES;
use crate::service::Lane;

pub(super) type MakeSchema = fn(&mut SchemaGenerator) -> Schema;
type Handler = Box<dyn Fn(Call) -> Pin<Box<dyn Future<Output = Answer> + Send>> + Send + Sync>;

pub(super) struct Parameter {
    pub place: &'static str,
    pub name: &'static str,
    pub required: bool,
    /// It may be given several times.
    pub is_list: bool,
    pub about: &'static str,
    pub schema: MakeSchema,
}

pub(super) struct ReplyDescription {
    pub status: u16,
    pub about: &'static str,
    /// The media type, and the schema if it is JSON.
    pub body: Option<(&'static str, Option<MakeSchema>)>,
}

#[derive(Default)]
pub(super) struct Description {
    pub id: &'static str,
    pub summary: &'static str,
    pub parameters: Vec<Parameter>,
    pub body: Option<MakeSchema>,
    pub body_is_optional: bool,
    /// The media types of a body that is not the API's JSON.
    pub raw_body: &'static [&'static str],
    pub replies: Vec<ReplyDescription>,
}

/// How another product's clients send their key, and want to be refused.
pub(super) struct Dialect {
    pub read_key: fn(&Request<'_>) -> Result<Option<String>, Problem>,
    /// What a caller without a key is told.
    pub missing_key: &'static str,
    /// The status for a key that is missing or unknown.
    pub unauthorized: u16,
    pub errors: fn(&Request<'_>) -> &'static ErrorForm,
}

#[must_use]
pub struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) allow: Allow,
    pub(super) lane: Lane,
    pub(super) handler: Handler,
    pub(super) errors: &'static ErrorForm,
    /// With one, neither `errors`, the header `Authorization` nor a session counts.
    pub(super) dialect: Option<&'static Dialect>,
    pub(super) body_max_bytes: usize,
    pub(super) on_every_listener: bool,
    /// It obeys the rule for keys on the plain port.
    pub(super) makes_sessions: bool,
    /// Its one part in braces ends the path, and may hold slashes.
    pub(super) takes_slashes: bool,
    pub(super) description: Description,
}

impl Route {
    /// `path` may have one segment in braces, which becomes [`Call::segment`], and end in a second,
    /// which becomes [`Call::tail`]. A `GET` route also answers `HEAD`. The handler starts in `lane`.
    pub fn new<Answering: Future<Output = Answer> + Send + 'static>(
        method: Method,
        path: &'static str,
        allow: Allow,
        lane: Lane,
        handler: impl Fn(Call) -> Answering + Send + Sync + 'static,
    ) -> Self {
        Self {
            method,
            path,
            allow,
            lane,
            handler: Box::new(move |call| Box::pin(handler(call))),
            errors: PROBLEM_DETAILS,
            dialect: None,
            body_max_bytes: BODY_MAX_BYTES,
            on_every_listener: false,
            makes_sessions: false,
            takes_slashes: false,
            description: Description::default(),
        }
    }

    /// Keeps the route on the public listeners even when there is an admin listener.
    pub fn on_every_listener(self) -> Self {
        Self { on_every_listener: true, ..self }
    }

    /// Puts the route in the OpenAPI document.
    pub fn summary(mut self, operation_id: &'static str, summary: &'static str) -> Self {
        (self.description.id, self.description.summary) = (operation_id, summary);
        self
    }

    pub fn header(self, name: &'static str, about: &'static str) -> Self {
        self.parameter::<String>("header", name, false, about)
    }

    /// A route under `/api/v1/` refuses the query parameters that it does not declare.
    pub fn query<T: JsonSchema>(self, name: &'static str, about: &'static str) -> Self {
        self.parameter::<T>("query", name, false, about)
    }

    /// Declares a query parameter that may be given several times.
    pub fn query_list(self, name: &'static str, about: &'static str) -> Self {
        let mut route = self.query::<Vec<String>>(name, about);
        route.description.parameters.last_mut().into_iter().for_each(|it| it.is_list = true);
        route
    }

    /// Declares `limit` and `cursor`.
    pub fn paged(self, about_limit: &'static str) -> Self {
        self.query::<std::num::NonZeroU64>("limit", about_limit)
            .query::<String>("cursor", "The `next_cursor` of the page before")
    }

    /// Declares what [`Call::link_name`] reads.
    pub fn link_in_path(self) -> Self {
        self.parameter::<String>("path", "code", true, "The link's code, with a slash as %2F")
            .query::<String>("domain", "The link's domain, if it is not the default one")
            .fails(404, "There is no such link, or it is another owner's")
    }

    /// Declares the `{host}` in the path.
    pub fn domain_in_path(self) -> Self {
        self.parameter::<String>("path", "host", true, "The domain's name, in Unicode or punycode")
            .fails(404, "There is no such domain")
    }

    /// Declares what [`Call::precondition_holds`] reads.
    pub fn conditional(self) -> Self {
        self.header("If-Match", "Only if it still has this ETag").fails(412, "It has another ETag")
    }

    pub fn body<T: JsonSchema>(mut self) -> Self {
        self.description.body = Some(SchemaGenerator::subschema_for::<T>);
        self
    }

    pub fn optional_body<T: JsonSchema>(mut self) -> Self {
        self.description.body_is_optional = true;
        self.body::<T>()
    }

    pub fn raw_body(mut self, media_types: &'static [&'static str]) -> Self {
        self.description.raw_body = media_types;
        self
    }

    pub fn returns<T: JsonSchema>(self, status: u16, about: &'static str) -> Self {
        let schema: MakeSchema = SchemaGenerator::subschema_for::<T>;
        self.reply(ReplyDescription {
            status,
            about,
            body: Some(("application/json", Some(schema))),
        })
    }

    pub fn returns_raw(self, status: u16, media_type: &'static str, about: &'static str) -> Self {
        self.reply(ReplyDescription { status, about, body: Some((media_type, None)) })
    }

    pub fn returns_nothing(self, status: u16, about: &'static str) -> Self {
        self.reply(ReplyDescription { status, about, body: None })
    }

    /// An error besides 400, 401, 403, 413 and 503, which need no declaring.
    pub fn fails(self, status: u16, about: &'static str) -> Self {
        self.returns_nothing(status, about)
    }

    pub(super) fn parameter<T: JsonSchema>(
        mut self,
        place: &'static str,
        name: &'static str,
        required: bool,
        about: &'static str,
    ) -> Self {
        let schema = SchemaGenerator::subschema_for::<T>;
        self.description.parameters.push(Parameter {
            place,
            name,
            required,
            is_list: false,
            about,
            schema,
        });
        self
    }

    fn reply(mut self, content: ReplyDescription) -> Self {
        self.description.replies.push(content);
        self
    }

    /// If `path` is this route's, returns its two parts in braces as sent, with "" for one that it lacks.
    pub(super) fn segments<'a>(&self, path: &'a str) -> Option<[&'a str; 2]> {
        let Some((before, rest)) = self.path.split_once('{') else {
            return (path == self.path).then_some([""; 2]);
        };
        let (path, after) = (path.strip_prefix(before)?, rest.split_once('}')?.1);
        let (segment, rest) =
            path.split_at(path.find('/').filter(|_| !self.takes_slashes).unwrap_or(path.len()));
        let tail = match after.split_once('{') {
            Some((between, _)) => rest.strip_prefix(between).filter(|tail| !tail.is_empty())?,
            None => (rest == after).then_some("")?,
        };
        (!segment.is_empty()).then_some([segment, tail])
    }

    pub(super) fn error_form(&self, request: &Request<'_>) -> &'static ErrorForm {
        self.dialect.map_or(self.errors, |dialect| (dialect.errors)(request))
    }

    pub(super) fn answers(&self, method: Method) -> bool {
        method == self.method || (method, self.method) == (Method::Head, Method::Get)
    }
}
