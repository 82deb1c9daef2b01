//! `reports`: the queue of what visitors have reported.

use serde_json::{Value, json};

use super::output::{self, note};
use super::remote::ClientFlags;
use crate::client::escape;
use crate::sys::terminal::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop reports
  shorthop edit CODE --blocked --ban-target
  shorthop reports close ID")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    flags: ClientFlags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the open reports, oldest first (the default)
    List,
    /// Take reports out of the queue. Their links stay as they are
    Close {
        /// Their IDs, from `shorthop reports list`
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
    },
}

pub fn run(Args { action, flags }: Args) -> anyhow::Result<()> {
    let client = flags.remote.connect()?;
    if let Some(Action::Close { ids }) = action {
        for id in &ids {
            client.request("DELETE", &format!("/api/v1/reports/{}", escape(id))).send()?;
            note(&format!("Closed report {}", printable(id)));
        }
        return flags.report(&json!({"closed": ids}), |_| Ok(()));
    }
    let (mut reports, mut cursor) = (Vec::<Value>::new(), None::<String>);
    loop {
        let mut page: Value =
            client.get("/api/v1/reports").query_if("cursor", cursor).read_json()?;
        reports.extend(serde_json::from_value::<Vec<_>>(page["reports"].take())?);
        cursor = page["next_cursor"].as_str().map(String::from);
        if cursor.is_none() {
            break;
        }
    }
    flags.report(&json!({"reports": reports}), |_| {
        for report in &mut reports {
            for name in ["short_url", "url", "blocked"] {
                report[name] = report["link"][name].take();
            }
        }
        output::print_records(
            &reports.into(),
            &["id", "at", "short_url", "blocked", "url", "reason"],
        )
    })
}
