//! `shorthop import`: checks a whole file against the server, and only then sends it.

mod report;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail, ensure};
use report::{ImportReport, create_output};

use super::output::note;
use super::remote::ServerFlags;
use crate::app::UsageError;
use crate::sys::terminal::printable;
use crate::transfer::import::{Destination, ImportPlan, Pass, run_pass};
use crate::transfer::{ImportFile, ReadOptions};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop import bitly.csv --dry-run
  shorthop import redirects.map --status 301 --skip-bad
  shorthop import urls.txt --output short.csv")]
pub struct Args {
    /// A shortener's export, an nginx map, _redirects, a table or a list of URLs; - for standard input
    file: PathBuf,
    /// Check and report, but import nothing
    #[arg(long)]
    dry_run: bool,
    /// Import the good rows even if some are bad
    #[arg(long)]
    skip_bad: bool,
    /// Replace links that exist with another target or other options; their clicks are kept
    #[arg(long)]
    overwrite: bool,
    /// Write each row's short URL to this CSV file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: ReadOptions,
    #[command(flatten)]
    remote: ServerFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let name = printable(&args.file.display().to_string());
    check_output_is_not_input(&args)?;
    let destination = Destination::fetch(args.remote.connect()?, args.overwrite)?;
    let before = size_and_mtime(&args.file);
    let file = open(&args, &destination).with_context(|| format!("cannot import {name}"))?;
    note(&format!("reading {name} as {}", file.format_name()));

    let (mut plan, mut report) = (ImportPlan::new(&destination), ImportReport::new("checking"));
    run_pass(Pass::Check, &file, &mut plan, &mut report)
        .with_context(|| format!("nothing was imported from {name}"))?;
    report.finish_check();
    let is_refused = report.rows.bad > 0 && !args.skip_bad;
    if is_refused || args.dry_run {
        report.print(true, args.json)?;
        ensure!(
            !is_refused,
            "nothing was imported: mend the bad rows, or leave them out with --skip-bad"
        );
        return Ok(());
    }
    if size_and_mtime(&args.file) != before {
        bail!("nothing was imported: {name} changed while it was being checked");
    }

    let output = args.output.as_deref().map(create_output).transpose()?;
    let pass = Pass::Write { with_urls: output.is_some() };
    let mut report = report.for_writing(output);
    let written = run_pass(pass, &file, &mut plan, &mut report).and(report.finish_writing());
    report.print(false, args.json)?;
    written.context("the import stopped part way; run it again to go on")?;
    if report.rows.bad > 0 && !args.skip_bad {
        bail!("some rows passed the check, but were refused when they were written");
    }
    Ok(())
}

fn open(args: &Args, destination: &Destination) -> anyhow::Result<ImportFile> {
    let options = ReadOptions { no_history: !destination.is_admin, ..args.options.clone() };
    Ok(if args.file == Path::new("-") {
        ImportFile::from_stream(io::stdin().lock(), options)?
    } else {
        ImportFile::open(File::open(&args.file)?, options)?
    })
}

fn check_output_is_not_input(args: &Args) -> Result<(), UsageError> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    match args.output.as_deref().and_then(inode) {
        Some(output) if Some(output) == inode(&args.file) => {
            Err(UsageError("--output names the file that is being imported".into()))
        }
        _ => Ok(()),
    }
}

/// Returns what shows that a file has changed. A pipe needs no such check, since it is copied.
fn size_and_mtime(path: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.len(), file.modified().ok()?))
}
