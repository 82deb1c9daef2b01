//! The command line: the tree of commands, and the exit status of each outcome.

mod bulk;
mod chart;
mod cluster;
mod domains;
mod explain;
mod export;
mod filters;
mod folder;
mod history;
mod import;
mod keys;
mod link_flags;
mod links;
mod list;
mod local;
mod maintenance;
mod output;
mod qr;
mod remote;
mod reports;
mod sessions;
mod site;
mod stats;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::app::{self, UsageError, setting_sources, settings};

/// A URL shortener and redirect appliance: one binary, one data folder.
#[derive(Parser)]
#[command(name = "shorthop", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  shorthop serve
  shorthop add https://example.com/a/long/address
  shorthop help serve";

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(Box<settings::Settings>),
    /// Shorten a URL, and print the short one
    Add(links::Add),
    /// Show a link
    Show(links::Show),
    /// List and search links, last added first
    #[command(alias = "ls")]
    List(list::Args),
    /// Change a link
    Edit(links::Edit),
    /// Delete links, with their clicks
    #[command(aliases = ["rm", "delete"])]
    Remove(links::Remove),
    /// Take a link out of the trash
    Untrash(links::Untrash),
    /// Change, trash or delete all links that match a filter
    Bulk(Box<bulk::Args>),
    /// List a link's versions, and who made each
    History(history::History),
    /// Bring back an earlier version of a link
    Revert(history::Revert),
    /// List who changed which link, key or domain
    Changes(history::Changes),
    /// List and close visitors' reports of harmful links
    Reports(reports::Args),
    /// Say what a visitor of an address would get, and why
    Explain(explain::Args),
    /// List, make and revoke API keys
    Keys(keys::Args),
    /// List and end the sessions of people who have signed on
    Sessions(sessions::Args),
    /// List, add, change and remove domains
    Domains(domains::Args),
    /// List or replace a domain's patterns
    Patterns(site::Patterns),
    /// List, put and remove a domain's files, such as those for app links
    Files(site::Files),
    /// Save the running server's data to one file
    Backup(maintenance::Backup),
    /// Rewrite the log without deleted links and what history no longer keeps
    Compact(maintenance::Compact),
    /// Add a database to a cluster, or show its databases
    Cluster(cluster::Args),
    /// Show clicks over time and where they came from, the tags, or the misses
    Stats(stats::Args),
    /// Make a link's QR code
    Qr(qr::Args),
    /// Import another shortener's export, a site's redirects, or any table
    #[command(after_help = import::IMPORT_EXAMPLES)]
    Import(import::Args),
    /// Make a named list of links and patterns equal to a file
    #[command(after_help = import::SYNC_EXAMPLES)]
    Sync(import::SyncArgs),
    /// Export links
    Export(export::Args),
    #[command(flatten)]
    Folder(folder::Command),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(shorthop completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Err(error) = parse().and_then(run) else { return ExitCode::SUCCESS };
    if let Some(error) = error.downcast_ref::<clap::Error>() {
        error.exit();
    }
    // A reader that closed the pipe, such as `head`, is not an error.
    if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe)
        && error.chain().count() == 1
    {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
}

fn parse() -> anyhow::Result<Command> {
    let command = Cli::command().mut_subcommand("serve", setting_sources::prepare);
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.get(1).is_some_and(|name| name == "serve") {
        let serve = command.find_subcommand("serve").expect("serve is a command");
        let layered =
            setting_sources::flags(serve, &arguments[1..], &std::env::vars_os().collect())?;
        arguments.splice(2..2, layered);
    }
    Ok(Cli::from_arg_matches(&command.try_get_matches_from(arguments)?)?.command)
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(settings) => app::run(*settings),
        Command::Add(args) => links::add(args),
        Command::Show(args) => links::show(args),
        Command::List(args) => list::run(args),
        Command::Edit(args) => links::edit(args),
        Command::Remove(args) => links::remove(args),
        Command::Untrash(args) => links::untrash(args),
        Command::Bulk(args) => bulk::run(*args),
        Command::History(args) => history::history(args),
        Command::Revert(args) => history::revert(args),
        Command::Changes(args) => history::changes(args),
        Command::Reports(args) => reports::run(args),
        Command::Sessions(args) => sessions::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Patterns(args) => site::patterns(args),
        Command::Files(args) => site::files(args),
        Command::Keys(args) => keys::run(args),
        Command::Domains(args) => domains::run(args),
        Command::Backup(args) => maintenance::backup(args),
        Command::Compact(args) => maintenance::compact(args),
        Command::Cluster(args) => cluster::run(args),
        Command::Stats(args) => stats::run(args),
        Command::Qr(args) => qr::run(args),
        Command::Import(args) => import::import(args),
        Command::Sync(args) => import::sync(args),
        Command::Export(args) => export::run(args),
        Command::Folder(command) => folder::run(command),
        Command::Completions { shell } => {
            // The generator panics if it cannot write, so it does not get standard output itself.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shorthop", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Command::ManPages { folder } => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &folder))
            .with_context(|| format!("cannot write man pages to {}", folder.display())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_tree_is_consistent() {
        Cli::command().mut_subcommand("serve", setting_sources::prepare).debug_assert();
    }
}
