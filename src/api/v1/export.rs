//! `GET /api/v1/export`: every link that the caller may see, as of one moment, streamed.

use std::io;
use std::ops::ControlFlow;

use clap::ValueEnum;

use crate::api::{Allow, Call, Lane, Problem, Reply, Route};
use crate::cluster::{Cluster, Order};
use crate::http::Method;
use crate::store::LinkRef;
use crate::wire::export::{ExportFormat, ExportWriter, ExportedLink};

pub fn routes() -> Vec<Route> {
    let route = Route::new(Method::Get, "/api/v1/export", Allow::Readers, Lane::Long, export)
        .summary(
            "exportLinks",
            "Every field of every matching link; password hashes only for admins",
        )
        .query::<String>("format", "`jsonl` (the default) or `csv`")
        .filtered()
        .returns_raw(200, "application/x-ndjson", "The links, oldest first; CSV if asked for");
    vec![route]
}

fn export(call: &Call) -> Result<Reply, Problem> {
    let format = ExportFormat::from_str(call.query("format").unwrap_or("jsonl"), true);
    let format = format.map_err(|_| Problem::field("format", "must be jsonl or csv"))?;
    let filter = call.filter()?;
    let (app, with_password_hash) = (call.app.clone(), call.caller.is_admin());
    let snapshot = app.store.snapshot();
    let reply = Reply::stream(format.content_type(), move |out| {
        let catalog = snapshot.catalog();
        let mut writer = ExportWriter::new(format, out)?;
        let mut write = |link: LinkRef<'_>| {
            let Some(link) = &filter.matches(link).then(|| link.to_link()) else { return Ok(()) };
            writer.write(&ExportedLink {
                link: crate::api::view::link_view(&app, catalog, link),
                password_hash: link.spec.password_hash.clone().filter(|_| with_password_hash),
            })
        };
        match app.as_shard() {
            Some(shard) => each_in_cluster(shard, write)?,
            None => snapshot.links().try_for_each(&mut write)?,
        }
        writer.finish()
    });
    Ok(reply
        .header("Content-Disposition", format!("attachment; filename=\"links.{}\"", format.name())))
}

/// Page by page, so a link that changes meanwhile may be in either state.
fn each_in_cluster(
    cluster: &Cluster,
    mut write: impl FnMut(LinkRef<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let mut written = Ok(());
    let scanned = cluster.scan(Order::OldestFirst, |link| {
        written = write(link);
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    scanned.map_err(io::Error::other).and(written)
}
