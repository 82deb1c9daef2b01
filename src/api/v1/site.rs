//! A domain's patterns and files.

use crate::access::Allow;
use crate::api::call::blame_if_match;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::limits::PATTERNS_MAX_BYTES;
use crate::service::{Lane, PatternsVersion};
use crate::wire::{FileList, FileView, PatternList};

const PATTERNS: &str = "/api/v1/domains/{host}/patterns";
const FILES: &str = "/api/v1/domains/{host}/files";
const FILE: &str = "/api/v1/domains/{host}/files/{path}";
const FILE_TYPES: &[&str] = &["application/json", "text/plain", "image/x-icon", "image/png"];

pub(super) fn routes() -> Vec<Route> {
    let file = |route: Route| {
        let about = "robots.txt, favicon.ico or a path under .well-known; a slash may be %2F";
        route
            .fails(404, "There is no such domain or file")
            .parameter::<String>("path", "path", true, about)
    };
    let put = Route::new(Method::Put, PATTERNS, Allow::Admin, Lane::Slow, put_patterns)
        .summary("putPatterns", "Replace a domain's patterns")
        .conditional()
        .query::<bool>("dry_run", "Check the patterns, but store nothing")
        .body::<PatternList>()
        .returns::<PatternList>(200, "The patterns that the domain now has, with their ETag");
    let routes = [
        Route::new(Method::Get, PATTERNS, Allow::Auditors, Lane::Slow, patterns)
            .summary("getPatterns", "Read a domain's patterns")
            .returns::<PatternList>(200, "The patterns and their hits, with their ETag"),
        Route { body_max_bytes: PATTERNS_MAX_BYTES, ..put },
        Route::new(Method::Get, FILES, Allow::Auditors, Lane::Read, files)
            .summary("listFiles", "List a domain's files")
            .returns::<FileList>(200, "The files"),
        file(Route::new(Method::Get, FILE, Allow::Auditors, Lane::Read, show_file))
            .summary("getFile", "Read one of a domain's files")
            .returns_raw(200, "*/*", "The file"),
        file(Route::new(Method::Put, FILE, Allow::Admin, Lane::Change, put_file))
            .summary("putFile", "Have a domain serve a file of up to 128 KiB")
            .raw_body(FILE_TYPES)
            .returns::<FileView>(201, "The new file")
            .returns::<FileView>(200, "The file")
            .fails(409, "The domain has too many files"),
        file(Route::new(Method::Delete, FILE, Allow::Admin, Lane::Change, delete_file))
            .summary("deleteFile", "Delete one of a domain's files")
            .returns_nothing(204, "Deleted"),
    ];
    routes.map(Route::domain_in_path).into()
}

async fn patterns(call: Call) -> Answer {
    let (patterns, version) = call.shortener.patterns(&call.caller, &call.segment).await?;
    Ok(ApiReply::json(200, &patterns).header("ETag", etag(version)))
}

async fn put_patterns(call: Call) -> Answer {
    let precondition = |version| call.precondition_holds(Some(&etag(version)));
    let (list, dry_run) = (call.json()?, call.switch("dry_run")?);
    let put = call.shortener.put_patterns(&call.caller, &call.segment, list, precondition, dry_run);
    put.await.map_err(blame_if_match("the patterns have"))?;
    patterns(call).await
}

fn etag(PatternsVersion { domain, version }: PatternsVersion) -> String {
    format!("\"p{domain}-{version}\"")
}

async fn files(call: Call) -> Answer {
    Ok(ApiReply::json(200, &call.shortener.files(&call.caller, &call.segment)?))
}

async fn show_file(call: Call) -> Answer {
    let file = call.shortener.file(&call.caller, &call.segment, &call.tail)?;
    Ok(ApiReply::bytes(200, file.file_type.content_type(), file.body.to_vec()))
}

async fn put_file(Call { shortener, caller, request, segment, tail, .. }: Call) -> Answer {
    let media_type = request.as_request().header_text("content-type").unwrap_or_default();
    let (file, is_new) =
        shortener.put_file(&caller, &segment, &tail, media_type, &request.body).await?;
    Ok(ApiReply::json(if is_new { 201 } else { 200 }, &file))
}

async fn delete_file(call: Call) -> Answer {
    call.shortener.delete_file(&call.caller, &call.segment, &call.tail).await?;
    Ok(ApiReply::empty(204))
}
