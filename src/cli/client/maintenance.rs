//! `backup` and `compact`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use serde_json::json;

use super::output::{self, note};
use super::{Client, Common};
use crate::backup;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop backup shorthop.backup

The file holds the server's secrets, so only you can read it. `shorthop restore` reads it back.")]
pub struct Backup {
    /// Where to save it. A file that is there is replaced only by a whole, verified backup
    file: PathBuf,
    #[command(flatten)]
    common: Common,
}

impl Backup {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.common.remote.connect()?;
        let name = self.file.display();
        let bytes =
            save(&client, &self.file).with_context(|| format!("cannot back up to {name}"))?;
        note(&format!("Saved and verified {name} ({})", HumanBytes(bytes)));
        self.common.report(&json!({"file": name.to_string(), "bytes": bytes}), |_| Ok(()))
    }
}

fn save(client: &Client, file: &Path) -> anyhow::Result<u64> {
    // The rename below would replace a device or a pipe rather than write to it.
    ensure!(!file.exists() || file.is_file(), "it is not a regular file");
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    // Made with mode 0600, and removed if anything fails.
    let mut draft = tempfile::Builder::new().prefix(".shorthop-backup-").tempfile_in(folder)?;
    let mut body = client.get("/api/v1/backup").patient().send()?.into_reader();
    let bytes = io::copy(&mut body, draft.as_file_mut()).context("the transfer broke off")?;
    backup::verify(draft.path()).context("what the server sent is no sound backup")?;
    draft.as_file().sync_all()?;
    draft.persist(file).map_err(|failure| failure.error)?;
    File::open(folder)?.sync_all()?;
    Ok(bytes)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop compact

The server keeps redirecting meanwhile.")]
pub struct Compact {
    #[command(flatten)]
    common: Common,
}

impl Compact {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.common.remote.connect()?;
        let sizes = client.post("/api/v1/compact").patient().send()?.json()?;
        self.common.report(&sizes, |sizes| {
            let [before, after] = ["bytes_before", "bytes_after"]
                .map(|name| HumanBytes(sizes[name].as_u64().unwrap_or_default()));
            output::print(&format!("Compacted the log from {before} to {after}"))
        })
    }
}
