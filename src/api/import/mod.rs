//! Imports an uploaded file.
//!
//! It runs `shorthop import` as a child, so that both read every file alike, and no file can crash the
//! server or take its memory. The child holds no key. Its calls come back through a socket, and are made
//! as the caller's own.

mod child;

use std::future::ready;
use std::sync::{Arc, OnceLock};

use crossbeam::channel::bounded;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::child::ImportChild;
use super::problem::PROBLEM_DETAILS;
use super::{Answer, ApiReply, Call, Problem, Route};
use crate::access::Allow;
use crate::http::{Headers, Method, OwnedRequest, Response};
use crate::limits::UPLOAD_MAX_BYTES;
use crate::service::{Caller, Error, Lane};
use crate::sys::clock::Time;
use crate::sys::task;
use crate::wire::piped::{PipedReply, PipedRequest};

/// The parameters that become the flags of the same name.
const SWITCHES: [&str; 6] =
    ["dry_run", "skip_bad", "overwrite", "distinct", "forward_query", "ignore_case"];
const VALUES: [&str; 11] = [
    "domain",
    "tag",
    "status",
    "target_base",
    "timezone",
    "date_order",
    "format",
    "encoding",
    "sheet",
    "url_column",
    "code_column",
];
const MESSAGES_MAX: usize = 100;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct ImportResult {
    /// False after a dry run, and if the check found bad rows.
    imported: bool,
    created: u64,
    updated: u64,
    unchanged: u64,
    bad: u64,
    warnings: Vec<String>,
    /// Why rows are bad: the first 100, each with its line.
    problems: Vec<String>,
    /// Why the import was not made, or did not end.
    error: Option<String>,
}

/// `routes` are those that the child may call.
pub(super) fn route(routes: fn() -> Vec<Route>) -> Route {
    let made = OnceLock::new();
    let serve = move |call| {
        ready(import(
            call,
            made.get_or_init(|| routes().into_iter().map(Arc::new).collect::<Vec<_>>()),
        ))
    };
    let route = Route::new(Method::Post, "/api/v1/import", Allow::Writers, Lane::Upload, serve)
        .summary("importFile", "Import a file of up to 16 MiB, as `shorthop import` does")
        .raw_body(&["application/octet-stream"])
        .returns::<ImportResult>(200, "What the file holds, and what became of it");
    let about = "As the flag of `shorthop import`";
    let route = SWITCHES.into_iter().fold(route, |route, name| route.query::<bool>(name, about));
    let route = VALUES.into_iter().fold(route, |route, name| route.query::<String>(name, about));
    Route { body_max_bytes: UPLOAD_MAX_BYTES, ..route }
}

/// It keeps its thread throughout, so the lane bounds the number of children.
fn import(call: Call, routes: &[Arc<Route>]) -> Answer {
    let flag = |name: &str| format!("--{}", name.replace('_', "-"));
    let mut flags = Vec::new();
    for name in SWITCHES {
        flags.extend(call.switch(name)?.then(|| flag(name)));
    }
    for (name, value) in VALUES.into_iter().filter_map(|name| Some((name, call.query(name)?))) {
        if value.contains('\0') {
            return Err(Error::field(name, "must not hold control characters").into());
        }
        flags.push(format!("{}={value}", flag(name)));
    }
    let mut child = ImportChild::start(&call.request.body, &flags)?;
    while let Some(request) = child.next_request(&call.caller)? {
        let Response { status, headers, body } = answer(&call, routes, request);
        let headers =
            headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        child.reply(&PipedReply {
            status,
            headers,
            body: String::from_utf8_lossy(&body).into(),
        })?;
    }
    let (summary, messages) = child.finish()?;
    let error = messages.lines().find_map(|line| line.strip_prefix("error: ")).map(String::from);
    let Ok(summary) = serde_json::from_str::<ImportResult>(&summary) else {
        let cause = "the file cannot be read within the server's limits: use shorthop import";
        return Err(Error::invalid(error.as_deref().unwrap_or(cause)).into());
    };
    let problems = messages.lines().filter(|line| line.starts_with("line ")).take(MESSAGES_MAX);
    Ok(ApiReply::json(
        200,
        &ImportResult { problems: problems.map(String::from).collect(), error, ..summary },
    ))
}

/// Makes one of the child's calls, and waits for its end.
fn answer(outer: &Call, routes: &[Arc<Route>], piped: PipedRequest) -> Response {
    let PipedRequest { method, target, headers, body } = piped;
    let (path, query) =
        target.split_once('?').map_or((&*target, None), |it| (it.0, Some(it.1.into())));
    let header = |(name, value): (String, String)| {
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
    };
    let headers =
        Headers::from(&HeaderMap::from_iter(headers.into_iter().filter_map(header))).to_owned();
    let (method, host) = (Method::from_name(&method), outer.request.host.clone());
    let request = OwnedRequest {
        method,
        path: path.into(),
        query,
        host,
        prefetch: false,
        headers,
        body: body.into(),
    };
    let Some(route) =
        routes.iter().find(|it| it.answers(method) && it.segments(path).is_some()).cloned()
    else {
        return Problem::new(404, "nothing is served at this path").response(PROBLEM_DETAILS);
    };
    let caller =
        Caller { time: Time::now(), held_bytes: request.held_bytes(), ..outer.caller.clone() };
    let call = route.call(Arc::clone(&outer.shortener), caller, request, outer.is_tls);
    let (sender, answered) = bounded(1);
    task::spawn(async move {
        let answer = async {
            let call = call?;
            call.caller.require(route.allow)?;
            route.run(call).await
        };
        let _ = sender
            .send(answer.await.map_or_else(|it| it.response(PROBLEM_DETAILS), ApiReply::into_head));
    });
    answered.recv().unwrap_or_else(|_| Response::new(503))
}
