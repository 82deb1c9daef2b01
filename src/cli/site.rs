//! `patterns` and `files`: what a domain serves besides its links.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::output::{self, note};
use super::remote::ClientFlags;
use crate::client::{Client, domain_path, escape};
use crate::limits::{FILE_MAX_BYTES, PATTERNS_MAX_BYTES};
use crate::sys::terminal::printable;
use crate::wire::Me;

#[derive(clap::Args)]
struct DomainFlag {
    /// The domain [default: the server's default one]
    #[arg(long, value_name = "HOST", global = true)]
    domain: Option<String>,
}

impl DomainFlag {
    /// Returns the path of one of the domain's routes.
    fn route(self, client: &Client, rest: &str) -> anyhow::Result<String> {
        let default = || client.get("/api/v1/me").read_json().map(|me: Me| me.default_domain);
        Ok(format!("{}/{rest}", domain_path(&self.domain.map_or_else(default, Ok)?)))
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop patterns --domain example.com
  shorthop patterns --json > patterns.json
  shorthop patterns set patterns.json")]
pub struct Patterns {
    #[command(subcommand)]
    action: Option<PatternsAction>,
    #[command(flatten)]
    domain: DomainFlag,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum PatternsAction {
    /// List the patterns in order, with their hits (the default)
    List,
    /// Replace all of the patterns
    Set {
        /// JSON, as --json prints it; - for standard input
        file: PathBuf,
    },
}

pub fn patterns(Patterns { action, domain, flags }: Patterns) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    let path = domain.route(&client, "patterns")?;
    let request = match action.unwrap_or(PatternsAction::List) {
        PatternsAction::List => client.get(&path),
        PatternsAction::Set { file } => {
            let bytes = read(&file, PATTERNS_MAX_BYTES)?;
            client.request("PUT", &path).body(encoding_rs::UTF_8.decode(&bytes).0.as_bytes().into())
        }
    };
    flags.report(&request.read_json()?, |list| {
        output::print_records(
            &list["patterns"],
            &["path", "regex", "url", "redirect_status", "hits"],
        )
    })
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop files put .well-known/assetlinks.json assetlinks.json --domain go.example.com
  shorthop files list
  shorthop files remove robots.txt")]
pub struct Files {
    #[command(subcommand)]
    action: Option<FilesAction>,
    #[command(flatten)]
    domain: DomainFlag,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum FilesAction {
    /// List the files (the default)
    List,
    /// Print a file
    Show(ServedPath),
    /// Have the domain serve a file
    Put {
        #[command(flatten)]
        at: ServedPath,
        /// The file to send; - for standard input
        file: PathBuf,
    },
    /// Stop serving a file
    Remove(ServedPath),
}

#[derive(clap::Args)]
struct ServedPath {
    /// robots.txt, favicon.ico, or a path under .well-known/
    path: String,
}

pub fn files(Files { action, domain, flags }: Files) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    let route = domain.route(&client, "files")?;
    let request = |method, ServedPath { path }: &ServedPath| {
        client.request(method, &format!("{route}/{}", escape(path.trim_start_matches('/'))))
    };
    match action.unwrap_or(FilesAction::List) {
        FilesAction::List => flags.report(&client.get(&route).read_json()?, |list| {
            output::print_records(&list["files"], &["path", "content_type", "bytes"])
        }),
        FilesAction::Show(at) => Ok(io::stdout().write_all(&request("GET", &at).read_bytes()?)?),
        FilesAction::Put { at, file } => {
            let stored: Value =
                request("PUT", &at).body(read(&file, FILE_MAX_BYTES)?).read_json()?;
            flags.report(&stored, output::print_fields)
        }
        FilesAction::Remove(at) => {
            request("DELETE", &at).send()?;
            note(&format!("Removed {}", printable(&at.path)));
            flags.report(&json!({"removed": at.path}), |_| Ok(()))
        }
    }
}

fn read(file: &Path, max_bytes: usize) -> anyhow::Result<Vec<u8>> {
    let (name, mut bytes) = (printable(&file.display().to_string()), Vec::new());
    let mut take = |input: &mut dyn Read| input.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    let read = match file == Path::new("-") {
        true => take(&mut io::stdin()),
        false => std::fs::File::open(file).and_then(|mut file| take(&mut file)),
    };
    let length = read.with_context(|| format!("cannot read {name}"))?;
    ensure!(length <= max_bytes, "{name} is larger than the limit of {} KiB", max_bytes >> 10);
    Ok(bytes)
}
