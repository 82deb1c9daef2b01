//! `import` and `sync`: each checks a whole file against the server, and only then sends it.

mod output;
mod report;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, bail};
use output::OutputFile;
use report::ImportReport;

use super::output::note;
use super::remote::ServerFlags;
use crate::app::UsageError;
use crate::client::Client;
use crate::link::{Product, check_label};
use crate::sys::terminal::printable;
use crate::transfer::import::{Destination, ImportPlan, Pass, run_pass};
use crate::transfer::pull::{KEY_VARIABLE, pull};
use crate::transfer::{ImportFile, ReadOptions};

pub const IMPORT_EXAMPLES: &str = "Examples:
  shorthop import bitly.csv --dry-run
  shorthop import redirects.map --status 301 --skip-bad
  shorthop import --from shlink https://old.example
  shorthop import people.csv --distinct --code-length 16 --tag spring --output short.csv";
pub const SYNC_EXAMPLES: &str = "Examples:
  shorthop sync _redirects --name site --dry-run
  shorthop sync links.csv --name go --overwrite";

#[derive(clap::Args)]
pub struct SyncArgs {
    /// The list's name. A sync changes and removes only what has it
    #[arg(long, value_parser = |name: &str| check_label(name).map(|()| name.to_owned()))]
    name: String,
    /// Go on even if that removes more than half of the list, or a bad row may be a removed link's
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    import: Args,
}

#[derive(clap::Args)]
pub struct Args {
    /// A shortener's export, a site's redirects, a table or a list of URLs; - for standard input
    file: PathBuf,
    /// Pull from a running server of this product. FILE is then its URL, and SHORTHOP_SOURCE_KEY its key
    #[arg(long, value_name = "PRODUCT")]
    from: Option<Product>,
    /// Check and report, but import nothing
    #[arg(long)]
    dry_run: bool,
    /// Import the good rows even if some are bad
    #[arg(long)]
    skip_bad: bool,
    /// Replace links that exist with another target or other options; their clicks are kept
    #[arg(long)]
    overwrite: bool,
    /// Write each row's short URL, and its own columns, to this CSV file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// The server has started this process, and answers its calls on standard input
    #[arg(long, hide = true)]
    through_parent: bool,
    #[command(flatten)]
    options: ReadOptions,
    #[command(flatten)]
    remote: ServerFlags,
}

pub fn import(args: Args) -> anyhow::Result<()> {
    run(args, false)
}

pub fn sync(SyncArgs { name, force, mut import }: SyncArgs) -> anyhow::Result<()> {
    import.options.sync = Some(name);
    run(import, force)
}

fn run(mut args: Args, force: bool) -> anyhow::Result<()> {
    check_output_is_not_input(&args)?;
    let client = if args.through_parent { Client::of_parent()? } else { args.remote.connect()? };
    let destination = Destination::fetch(client, args.overwrite, &args.options)?;
    let Some(product) = args.from else { return import_file(&args, &destination, force, &mut 0) };

    let (url, key) = (args.file.to_string_lossy(), std::env::var(KEY_VARIABLE).unwrap_or_default());
    let pulled = pull(product, (&url, key.trim()), &args.options, &note);
    let pulled = pulled.with_context(|| format!("nothing was pulled from {}", product.name()))?;
    args.file = pulled.path().into();
    let mut bad_rows = 0;
    let imported = import_file(&args, &destination, force, &mut bad_rows);
    if bad_rows > 0 {
        note(&format!(
            "the pulled links stay in {}, where bad lines can be mended",
            pulled.keep()?.1.display()
        ));
    }
    imported
}

fn import_file(
    args: &Args,
    destination: &Destination,
    force: bool,
    bad_rows: &mut u64,
) -> anyhow::Result<()> {
    let name = printable(&args.file.display().to_string());
    let before = size_and_mtime(&args.file);
    let file = open(args, destination).with_context(|| format!("cannot import {name}"))?;
    note(&format!("reading {name} as {}", file.format_name()));

    let mut plan = ImportPlan::new(destination)?;
    let mut report = ImportReport::for_check(destination.sync.is_some(), args.dry_run);
    run_pass(Pass::Check, &file, &mut plan, &mut report)
        .with_context(|| format!("nothing was imported from {name}"))?;
    report.finish_check();
    *bad_rows = report.rows.bad;
    let refusal = match report.rows.bad > 0 && !args.skip_bad {
        true => Some("mend the bad rows, or leave them out with --skip-bad".into()),
        false => doubtful_removal(&plan).filter(|_| !force),
    };
    if refusal.is_some() || args.dry_run {
        report.print(true, args.json)?;
        return refusal.map_or(Ok(()), |cause| bail!("nothing was imported: {cause}"));
    }
    if size_and_mtime(&args.file) != before {
        bail!("nothing was imported: {name} changed while it was being checked");
    }

    let output = args.output.as_deref().map(OutputFile::create).transpose()?;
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

/// Returns why a sync's removals need `--force`, if they do.
fn doubtful_removal(plan: &ImportPlan<'_>) -> Option<String> {
    match (plan.removals(), plan.unreadable_line()) {
        ((removed, all), _) if 2 * removed > all => Some(format!(
            "it would remove {removed} of the list's {all}, which is more than half; --force does it"
        )),
        ((1.., _), Some(line)) => Some(format!(
            "the bad line {line} may be one that would be removed; --force removes it even so"
        )),
        _ => None,
    }
}

fn open(args: &Args, destination: &Destination) -> anyhow::Result<ImportFile> {
    let options = ReadOptions {
        no_history: !destination.is_admin,
        keeps_cells: args.output.is_some(),
        default_domain: Some(destination.default_domain.clone()),
        ..args.options.clone()
    };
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
