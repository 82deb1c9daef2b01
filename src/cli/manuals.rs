//! Shell completions and man pages, both made from the command tree.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(shorthop completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

pub fn run(command: Command, mut tree: clap::Command) -> anyhow::Result<()> {
    match command {
        Command::Completions { shell } => {
            // The generator panics if it cannot write, so it does not get standard output itself.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut tree, "shorthop", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::ManPages { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(tree, &folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display())),
    }
}
