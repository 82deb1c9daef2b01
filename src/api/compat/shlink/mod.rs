//! Shlink's REST API. A code in a path may have slashes as they are, so one route takes every path, and
//! [`serve`] tells them apart. The service checks each operation's roles.

mod domains;
mod input;
mod list;
mod problem;
mod short_urls;
mod tags;
mod view;

use percent_encoding::percent_decode_str;
use serde_json::json;

use self::problem::{ERRORS, MISSING_KEY, typed};
use super::form::Form;
use crate::access::Allow;
use crate::api::route::Dialect;
use crate::api::{Answer, ApiReply, Call, Problem, Route};
use crate::http::Method::{self, Delete, Get, Head, Patch, Post, Put};
use crate::http::Request;
use crate::service::{Error, Lane};
use crate::wire::to_json;

/// The release of Shlink whose API this is. Its web client chooses its features by that.
const VERSION: &str = "5.1.0";
const SHORTEN: &str = "short-urls/shorten";
const NO_SINGLE_VISITS: &str = "Shorthop keeps totals, and no single visits. /api/v1/stats has its statistics. To \
    keep every visit, send it to a sink: a file, a webhook, ClickHouse or Kafka";

const DIALECT: &Dialect =
    &Dialect { read_key, missing_key: MISSING_KEY, unauthorized: 401, errors: |_| ERRORS };

pub(super) fn routes() -> Vec<Route> {
    let route = |method: Method| {
        let allow = if method == Get { Allow::Readers } else { Allow::Writers };
        Route {
            takes_slashes: true,
            ..Route::new(method, "/rest/{path}", allow, Lane::Read, serve)
        }
    };
    let paths = ["/rest/health", "/rest/v1/health", "/rest/v2/health", "/rest/v3/health"];
    let open = paths.map(|path| Route::new(Get, path, Allow::Anyone, Lane::Read, health));
    let all = open.into_iter().chain([Get, Post, Put, Patch, Delete].map(route));
    all.map(|route| Route { dialect: Some(DIALECT), ..route }).collect()
}

/// Returns what follows `/rest/` and the version. Shlink has answered all versions alike since its 4.0.
fn operation_path(path: &str) -> &str {
    let path = path.strip_prefix("/rest/").unwrap_or_default();
    ["v1/", "v2/", "v3/"].iter().find_map(|version| path.strip_prefix(version)).unwrap_or(path)
}

fn read_key(request: &Request<'_>) -> Result<Option<String>, Problem> {
    Ok(match request.header("x-api-key") {
        Some(key) => Some(String::from_utf8_lossy(key).into()),
        None if operation_path(request.path) == SHORTEN => {
            Form::of_query(request)?.get("apiKey").map(String::from)
        }
        None => None,
    })
}

async fn serve(call: Call) -> Answer {
    let method = if call.request.method == Head { Get } else { call.request.method };
    let path = operation_path(&call.request.path);
    let names_visits =
        path.starts_with("visits/") || (path.ends_with("/visits") && path.matches('/').count() > 1);
    match (method, path) {
        (Get, "short-urls") => list::short_urls(&call).await,
        (Post, "short-urls") => short_urls::create(&call).await,
        (Get, SHORTEN) => short_urls::shorten(&call).await,
        (Get, "tags") => tags::list(&call, false).await,
        (Get, "tags/stats") => tags::list(&call, true).await,
        (Put, "tags") => tags::rename(&call).await,
        (Delete, "tags") => tags::delete(&call).await,
        (Get, "domains") => domains::list(&call).await,
        (Patch, "domains/redirects") => domains::set_redirects(&call).await,
        (Get, "visits") => list::visits(&call).await,
        (Get, "mercure-info") => {
            let kind = ("mercure-not-configured", "Mercure integration not configured");
            Ok(typed(501, kind, "Shorthop has no Mercure hub", json!({})))
        }
        (Get | Delete, _) if names_visits => Err(Problem::new(501, NO_SINGLE_VISITS)),
        _ if let Some(rest) = path.strip_prefix("short-urls/") => {
            let of_rules = rest.strip_suffix("/redirect-rules");
            let code = percent_decode_str(of_rules.unwrap_or(rest)).decode_utf8_lossy();
            short_urls::serve_one(&call, method, &code, of_rules.is_some()).await
        }
        _ => Err(Error::not_found("Shlink's API has no route with this method and path").into()),
    }
}

async fn health(call: Call) -> Answer {
    let is_well = call.shortener.check_keys_are_current().is_ok();
    let links =
        json!({"about": "https://shlink.io", "project": "https://github.com/shlinkio/shlink"});
    let body = json!({"status": if is_well { "pass" } else { "fail" }, "version": VERSION, "links": links});
    Ok(ApiReply::bytes(if is_well { 200 } else { 503 }, "application/health+json", to_json(&body)))
}
