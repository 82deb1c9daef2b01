//! `GET /api/v1/export`: every link that the caller may see, as of one moment, streamed.

use clap::ValueEnum;

use super::app::host_name;
use super::{Allow, Call, Lane, Problem, Reply, Route};
use crate::http::Method;
use crate::transfer::export::{Exported, Format, Writer};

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
    let format = Format::from_str(call.query("format").unwrap_or("jsonl"), true);
    let format = format.map_err(|_| Problem::field("format", "must be jsonl or csv"))?;
    let filter = call.filter()?;
    let (app, with_password_hash) = (call.app.clone(), call.caller.is_admin());
    let snapshot = app.store.snapshot();
    let reply = Reply::stream(format.content_type(), move |out| {
        let catalog = snapshot.catalog();
        let mut writer = Writer::new(format, out)?;
        for link in snapshot.links().filter(|link| filter.matches(*link)) {
            let link = &link.to_link();
            writer.write(&Exported {
                link,
                domain: host_name(catalog, link.domain),
                short_url: &app.short_url_in(catalog, link.domain, &link.code),
                clicks: app.clicks.total(link),
                with_password_hash,
            })?;
        }
        writer.finish()
    });
    Ok(reply
        .header("Content-Disposition", format!("attachment; filename=\"links.{}\"", format.name())))
}
