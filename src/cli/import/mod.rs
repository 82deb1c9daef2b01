//! `shorthop import`: checks a whole file against the server, and only then sends it.

mod args;
mod batch;
mod destination;
mod pass;
mod report;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, bail};
pub use args::Args;
use destination::Destination;
use pass::{Findings, Pass};
use report::{ShortUrls, Summary};

use super::output::note;
use crate::app::Usage;
use crate::sys::terminal::printable;
use crate::transfer::ImportFile;

pub fn run(args: Args) -> anyhow::Result<()> {
    let name = printable(&args.file.display().to_string());
    refuse_own_input(&args)?;
    let destination = Destination::ask(args.remote.connect()?, args.overwrite)?;
    let before = stamp(&args.file);
    let source = open(&args, &destination).with_context(|| format!("cannot import {name}"))?;
    note(&format!("reading {name} as {}", source.format_name()));

    let mut findings = Findings::default();
    let mut checked = Summary::default();
    let check = Pass::check(&source, &destination, &mut findings, &mut checked).run();
    check.with_context(|| format!("nothing was imported from {name}"))?;
    if checked.is_empty() {
        checked.warn(None, "the file has no rows");
    }
    checked.print_warnings();
    let is_refused = checked.bad > 0 && !args.skip_bad;
    if is_refused || args.dry_run {
        checked.print(true, args.json)?;
        if is_refused {
            bail!("nothing was imported: mend the bad rows, or leave them out with --skip-bad");
        }
        return Ok(());
    }
    if stamp(&args.file) != before {
        bail!("nothing was imported: {name} changed while it was being checked");
    }

    let short_urls = args.output.as_deref().map(ShortUrls::create).transpose()?;
    let mut done = checked.with_warnings_only();
    let written = Pass::write(&source, &destination, &mut findings, &mut done, short_urls).run();
    done.print(false, args.json)?;
    written.context("the import stopped part way; run it again to go on")?;
    if done.bad > 0 && !args.skip_bad {
        bail!("some rows passed the check, but were refused when they were written");
    }
    Ok(())
}

fn open(args: &Args, destination: &Destination) -> anyhow::Result<ImportFile> {
    let options = args.options(destination.is_admin);
    Ok(if args.file == Path::new("-") {
        ImportFile::from_stream(io::stdin().lock(), options)?
    } else {
        ImportFile::open(File::open(&args.file)?, options)?
    })
}

fn refuse_own_input(args: &Args) -> Result<(), Usage> {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    match args.output.as_deref().and_then(inode) {
        Some(output) if Some(output) == inode(&args.file) => {
            Err(Usage("--output names the file that is being imported".into()))
        }
        _ => Ok(()),
    }
}

/// Changes when a file's content does. A pipe has none, and needs none, as it is copied.
fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((file.len(), file.modified().ok()?))
}
