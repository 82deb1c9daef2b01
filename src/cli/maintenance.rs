//! `backup` and `compact`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use serde_json::json;

use super::output::{self, note};
use super::remote::ClientFlags;
use crate::backup;
use crate::client::Client;
use crate::sys::atomic_file;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop backup shorthop.backup

The file holds the server's secrets, so only you can read it. `shorthop restore` reads it back.")]
pub struct Backup {
    /// Where to save it. A file that is there is replaced only by a whole, verified backup
    file: PathBuf,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn backup(args: Backup) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let name = args.file.display();
    let bytes = save(&client, &args.file).with_context(|| format!("cannot back up to {name}"))?;
    note(&format!("Saved and verified {name} ({})", HumanBytes(bytes)));
    args.flags.report(&json!({"file": name.to_string(), "bytes": bytes}), |_| Ok(()))
}

fn save(client: &Client, file: &Path) -> anyhow::Result<u64> {
    // The rename below would replace a device or a pipe rather than write to it.
    ensure!(!file.exists() || file.is_file(), "it is not a regular file");
    atomic_file::replace(file, |copy| {
        let mut body = client.get("/api/v1/backup").without_read_timeout().send()?.into_reader();
        let bytes = io::copy(&mut body, copy.as_file_mut()).context("the transfer broke off")?;
        backup::verify(copy.path()).context("what the server sent is no sound backup")?;
        Ok(bytes)
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop compact

The server keeps redirecting meanwhile.")]
pub struct Compact {
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn compact(args: Compact) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let sizes = client.post("/api/v1/compact").without_read_timeout().read_json()?;
    args.flags.report(&sizes, |sizes| {
        let [before, after] = ["bytes_before", "bytes_after"]
            .map(|name| HumanBytes(sizes[name].as_u64().unwrap_or_default()));
        output::print(&format!("Compacted the log from {before} to {after}"))
    })
}
