//! `check`, `repair` and `restore`: the commands for a stopped server's data folder.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::ensure;

use super::local::FolderFlags;
use super::output::print;
use crate::backup;
use crate::sys::clock::unix_now;
use crate::sys::machine::raise_descriptor_limit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Verify the log, checkpoint, clicks and rollups in a stopped server's data folder, changing nothing
    #[command(after_help = "Example:\n  shorthop check --data /var/lib/shorthop")]
    Check(FolderFlags),
    /// Save what can be saved of a damaged data folder, keeping the original
    #[command(after_help = "Example:\n  shorthop repair --data /var/lib/shorthop")]
    Repair(FolderFlags),
    /// Make a new data folder from a backup
    #[command(after_help = "Example:\n  shorthop restore shorthop.backup --data /var/lib/shorthop")]
    Restore {
        /// A file written by `shorthop backup`
        file: PathBuf,
        #[command(flatten)]
        local: FolderFlags,
    },
}

pub fn run(command: Command) -> anyhow::Result<()> {
    raise_descriptor_limit();
    match command {
        Command::Check(local) => {
            let folder = local.folder()?;
            let findings = backup::check(&folder)?;
            write!(stdout(), "{findings}")?;
            ensure!(
                findings.is_intact(),
                "found damage outside the log: run shorthop repair --data {}",
                folder.display()
            );
        }
        Command::Repair(local) => {
            let repaired = backup::repair(&local.folder()?, unix_now())?;
            write!(stdout(), "{repaired}")?;
        }
        Command::Restore { file, local } => {
            let folder = local.folder()?;
            let summary = backup::restore(&file, &folder, unix_now())?;
            print(&format!("Restored {summary} into {}.", folder.display()))?;
            print("Keys revoked and visits spent since then are back: revoke those keys again.")?;
        }
    }
    Ok(())
}
