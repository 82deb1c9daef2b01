//! The OpenAPI 3.1 document, made from the routes and from the types that they read and write.

use std::future::ready;
use std::sync::OnceLock;

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::problem::PROBLEM_DETAILS;
use super::reply::ApiReply;
use super::route::{ReplyDescription, Route};
use crate::access::{Allow, role_name};
use crate::http::Method;
use crate::service::Lane;
use crate::wire::to_json;

/// Returns the route that serves the document of `routes`. That is made when it is first asked for.
pub(super) fn route(routes: fn() -> Vec<Route>) -> Route {
    let made = OnceLock::new();
    let serve = move |_| {
        let json = made.get_or_init(|| to_json(&document(&routes())));
        ready(Ok(ApiReply::bytes(200, "application/json", json.clone())))
    };
    Route::new(Method::Get, "/api/v1/openapi.json", Allow::Anyone, Lane::Read, serve)
        .summary("getOpenApi", "This document")
        .returns::<Value>(200, "The document")
}

/// Requests and replies have their own generators, as a field with a default is optional only in
/// a request.
struct Schemas {
    read: SchemaGenerator,
    written: SchemaGenerator,
}

fn document(routes: &[Route]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = Schemas {
        read: settings.clone().for_deserialize().into_generator(),
        written: settings.for_serialize().into_generator(),
    };
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method.as_str().to_lowercase()] = operation(route, &mut schemas);
    }
    let mut components = schemas.read.take_definitions(true);
    components.extend(schemas.written.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Shorthop",
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "version": env!("CARGO_PKG_VERSION"),
        },
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let description = &route.description;
    let parameters = description.parameters.iter().map(|parameter| {
        let mut described = json!({
            "name": parameter.name,
            "in": parameter.place,
            "required": parameter.required,
            "description": parameter.about,
            "schema": (parameter.schema)(&mut schemas.read),
        });
        if parameter.place == "query" && !parameter.required {
            described["allowEmptyValue"] = true.into();
        }
        described
    });
    let mut operation = json!({
        "operationId": description.id,
        "summary": description.summary,
        "parameters": parameters.collect::<Vec<_>>(),
        "responses": responses(route, &mut schemas.written),
    });
    if route.allow != Allow::Anyone {
        operation["security"] = json!([{"key": []}]);
        operation["description"] = callers(route.allow).into();
    }
    if let Some(schema) = description.body {
        let media = json!({"schema": schema(&mut schemas.read)});
        let mut content = json!({"application/json": media});
        if route.method == Method::Patch {
            content["application/merge-patch+json"] = media;
        }
        operation["requestBody"] =
            json!({"required": !description.body_is_optional, "content": content});
    }
    for media_type in description.raw_body {
        operation["requestBody"]["content"][media_type] = json!({});
    }
    operation
}

fn callers(allow: Allow) -> String {
    let roles: Vec<_> = allow.roles().iter().map(|&role| role_name(role)).collect();
    let keyless = match allow {
        Allow::Metrics => " On the admin listener, no key is needed.",
        _ if allow.admits_anonymous() => " With `--anonymous`, no key is needed.",
        _ => "",
    };
    format!("Roles: {}.{keyless}", roles.join(", "))
}

fn responses(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let keyed = route.allow != Allow::Anyone;
    let common = [
        (400, "A field or parameter is wrong", true),
        (401, "The key is missing, unknown or revoked", keyed),
        (403, "The key may not do this", keyed),
        (
            413,
            "The body is too large",
            route.description.body.is_some() || !route.description.raw_body.is_empty(),
        ),
        (414, "The path and query are too long", !route.description.parameters.is_empty()),
        (503, "The server is too busy, or cannot write; see Retry-After", true),
    ];
    let common = common.map(|(status, about, applies)| {
        applies.then_some(ReplyDescription { status, about, body: None })
    });
    let mut responses = json!({});
    for reply in route.description.replies.iter().chain(common.iter().flatten()) {
        let response = &mut responses[reply.status.to_string()];
        if response.is_null() {
            response["description"] = reply.about.into();
        }
        // An oversized request may be refused before its route is known.
        let errors = if matches!(reply.status, 413 | 414) { PROBLEM_DETAILS } else { route.errors };
        let (media_type, schema) = match reply.body {
            Some((media_type, schema)) => (media_type, schema.map(|make| make(generator))),
            None if reply.status < 400 => continue,
            None => (errors.media_type, Some((errors.schema)(generator))),
        };
        response["content"][media_type] =
            schema.map_or(json!({}), |schema| json!({"schema": schema}));
    }
    responses
}
