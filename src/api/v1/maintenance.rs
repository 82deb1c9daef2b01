//! Compaction and backup.

use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{Allow, Answer, Call, Lane, Problem, Reply, Route};
use crate::backup::Backup;
use crate::http::Method;

const BACKUP_TYPE: &str = "application/x-tar";

/// The size of the log on disk.
#[derive(Serialize, JsonSchema)]
struct Compaction {
    bytes_before: u64,
    bytes_after: u64,
}

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Post, "/api/v1/compact", Allow::Admin, Lane::Long, compact)
            .summary("compact", "Rewrite the log without deleted and replaced records")
            .returns::<Compaction>(200, "The compaction has ended"),
        Route::new(Method::Get, "/api/v1/backup", Allow::Admin, Lane::Long, backup)
            .summary("backup", "Download all data as of one moment, secrets included")
            .returns_raw(200, BACKUP_TYPE, "A file for `shorthop restore`"),
    ]
}

fn compact(call: &Call) -> Answer {
    let done = call.app.store.compact()?;
    Ok(Reply::json(
        200,
        &Compaction { bytes_before: done.bytes_before, bytes_after: done.bytes_after },
    ))
}

fn backup(call: &Call) -> Answer {
    let app = &call.app;
    let backup = Backup::take(&app.store, &app.clicks, app.analytics.as_ref(), call.now)
        .map_err(Problem::unavailable)?;
    Ok(Reply::stream(BACKUP_TYPE, move |out| backup.write(out)))
}
