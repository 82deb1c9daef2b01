//! What an operator calls: compaction, backup and metrics.

use schemars::JsonSchema;
use serde::Serialize;

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::Lane;
use crate::store::Compacted;
use crate::sys::metrics;

const BACKUP_TYPE: &str = "application/x-tar";

/// The size of the log on disk.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Compaction")]
struct LogSizes {
    bytes_before: u64,
    bytes_after: u64,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Post, "/api/v1/compact", Allow::Admin, Lane::Maintenance, compact)
            .summary("compact", "Rewrite the log without deleted and replaced records")
            .returns::<LogSizes>(200, "The compaction has ended"),
        Route::new(Method::Get, "/api/v1/backup", Allow::Admin, Lane::Maintenance, backup)
            .summary("backup", "Download all data as of one moment, secrets included")
            .returns_raw(200, BACKUP_TYPE, "A file for `shorthop restore`"),
        Route::new(Method::Get, "/-/metrics", Allow::Metrics, Lane::Read, metrics)
            .summary("getMetrics", "Metrics in Prometheus's text format")
            .returns_raw(200, "text/plain", "Every series"),
    ]
}

async fn compact(call: Call) -> Answer {
    let Compacted { bytes_before, bytes_after } = call.shortener.compact(&call.caller).await?;
    Ok(ApiReply::json(200, &LogSizes { bytes_before, bytes_after }))
}

async fn backup(call: Call) -> Answer {
    let backup = call.shortener.backup(&call.caller).await?;
    Ok(ApiReply::stream(BACKUP_TYPE, move |out| backup.write(out)))
}

async fn metrics(_: Call) -> Answer {
    let content_type = "text/plain; version=0.0.4; charset=utf-8";
    Ok(ApiReply::bytes(200, content_type, metrics::render().into_bytes()))
}
