//! The commands that reach a running server, and the API client that they share.

mod domains;
mod error;
mod fields;
mod filters;
mod http;
mod keys;
mod links;
mod list;
mod maintenance;
pub mod output;
mod remote;

pub use error::Error;
pub use filters::Filters;
pub use http::{Client, Reply, Request, escape, link_path};
pub use links::Named;
pub use remote::Remote;

#[derive(clap::Subcommand)]
pub enum Command {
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
    /// List, make and revoke API keys
    Keys(keys::Args),
    /// List, add, change and remove domains
    Domains(domains::Args),
    /// Save the running server's data to one file
    Backup(maintenance::Backup),
    /// Rewrite the log without deleted links and old versions
    Compact(maintenance::Compact),
}

pub fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Add(args) => args.run(),
        Command::Show(args) => args.run(),
        Command::List(args) => args.run(),
        Command::Edit(args) => args.run(),
        Command::Remove(args) => args.run(),
        Command::Keys(args) => args.run(),
        Command::Domains(args) => args.run(),
        Command::Backup(args) => args.run(),
        Command::Compact(args) => args.run(),
    }
}

// The flags that most of these commands end in.
#[derive(clap::Args)]
struct Common {
    /// Print the server's answer as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Common {
    /// Prints `answer` for a script, or runs `for_people`.
    fn report(
        &self,
        answer: &serde_json::Value,
        for_people: impl FnOnce(&serde_json::Value) -> std::io::Result<()>,
    ) -> anyhow::Result<()> {
        Ok(if self.json { output::print_json(answer) } else { for_people(answer) }?)
    }
}
