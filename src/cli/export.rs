//! `shorthop export`: copies the server's stream of links to standard output.

use std::io::{self, Read, Write};

use anyhow::Context;

use super::filters::FilterFlags;
use super::remote::ServerFlags;
use crate::wire::export::ExportFormat;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop export > links.jsonl
  shorthop export --format csv --tag print > print.csv")]
pub struct Args {
    #[command(flatten)]
    filters: FilterFlags,
    /// How to write the links
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: ExportFormat,
    #[command(flatten)]
    remote: ServerFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let client = args.remote.connect()?;
    let request = client.get("/api/v1/export").query("format", args.format.name());
    let mut body = args.filters.apply(request).without_read_timeout().send()?.into_reader();
    let mut out = io::stdout().lock();
    let mut buffer = vec![0; 256 * 1024];
    loop {
        match body.read(&mut buffer).context("the export was cut short, so it lacks links")? {
            0 => return Ok(out.flush()?),
            count => out.write_all(&buffer[..count])?,
        }
    }
}
