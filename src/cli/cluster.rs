//! `shorthop cluster`: adds a database to a cluster, and shows them all.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use super::local::SERVICE_CONFIG;
use super::output::{TextTable, note, print, print_json};
use crate::app::UsageError;
use crate::app::setting_sources::SettingsFile;
use crate::cluster::DatabaseUrl;
use crate::cluster::admin::{DatabaseStatus, add_database, database_status};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// The cluster's first database, as given to its nodes [default: that of the settings file]
    // Parsed later, as clap's errors quote the value, which can hold a password.
    #[arg(
        long,
        value_name = "URL",
        env = "SHORTHOP_CLUSTER",
        hide_env_values = true,
        global = true
    )]
    cluster: Option<String>,
    /// A node's settings file [default: the system service's]
    #[arg(long, value_name = "FILE", env = "SHORTHOP_CONFIG", global = true)]
    config: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Give an empty database its share of the links, while the nodes serve; run it again if it stops
    Add {
        /// Its connection string, which every node will use as it is
        url: String,
    },
    /// Show each database's slots, size and lag
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let first = parse("--cluster", &first_database(&args)?)?;
    match args.action {
        Action::Add { url } => {
            parse("the new database", &url)?;
            let number = add_database(&first, &url, &note)?;
            Ok(print(&format!("Database {number} has its share of the slots."))?)
        }
        Action::Status { json } => {
            let all = database_status(&first)?;
            if json {
                print_json(&serde_json::json!({"databases": all}))?
            } else {
                print_table(&all)?
            }
            let failure = all.iter().find_map(|it| Some((it.number, it.error.as_ref()?)));
            failure.map_or(Ok(()), |(number, error)| anyhow::bail!("database {number}: {error}"))
        }
    }
}

fn parse(name: &str, url: &str) -> Result<DatabaseUrl, UsageError> {
    DatabaseUrl::parse(url)
        .map_err(|cause| UsageError(format!("invalid value for {name}: {cause}")))
}

fn first_database(args: &Args) -> Result<String, UsageError> {
    if let Some(url) = &args.cluster {
        return Ok(url.clone());
    }
    let config =
        args.config.as_deref().or(Some(Path::new(SERVICE_CONFIG)).filter(|it| it.exists()));
    let url = config.map(SettingsFile::read).transpose()?.and_then(|file| file.cluster());
    url.ok_or_else(|| {
        UsageError("name the cluster's first database with --cluster or SHORTHOP_CLUSTER".into())
    })
}

fn print_table(all: &[DatabaseStatus]) -> std::io::Result<()> {
    let headings = [
        "DATABASE",
        "ADDRESS",
        "STATE",
        "LINKS",
        "SIZE",
        "STANDBYS",
        "STANDBY LAG",
        "NODE LAG",
        "SLOTS",
    ];
    let mut table = (3..8).fold(TextTable::new(&headings), TextTable::numeric);
    let seconds = |lag: Option<f64>| lag.map(|lag| format!("{lag:.1} s"));
    for status in all {
        let ranges =
            Vec::from_iter(status.slots.iter().map(|[first, last]| format!("{first}-{last}")));
        let figures = [
            status
                .links
                .map(|links| format!("{}{links}", if status.links_are_exact { "" } else { "~" })),
            status.bytes.map(|bytes| HumanBytes(bytes as u64).to_string()),
            status.standbys.map(|count| count.to_string()),
            seconds(status.standby_lag_seconds),
            seconds(status.node_lag_seconds),
        ];
        let names = [status.number.to_string(), status.address.clone(), status.state.into()];
        let figures = figures.into_iter().map(|it| it.unwrap_or_else(|| "-".into()));
        table.row(names.into_iter().chain(figures).chain([ranges.join(",")]).collect());
    }
    table.print()
}
