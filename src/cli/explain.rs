//! `explain`: what a visitor of an address would get, and why.

use serde_json::Value;

use super::output::{self, cell};
use super::remote::ClientFlags;
use crate::sys::terminal::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop explain https://example.com/blog/2024/hello
  shorthop explain /app --user-agent iPhone --country NO")]
pub struct Args {
    /// A URL, or a path on the default domain
    url: String,
    /// The visitor's User-Agent, or a part of it such as iPhone or Android
    #[arg(long, value_name = "TEXT")]
    user_agent: Option<String>,
    /// The visitor's language, such as de-AT
    #[arg(long, value_name = "TAG")]
    language: Option<String>,
    /// The visitor's country, such as NO
    #[arg(long, value_name = "CODE")]
    country: Option<String>,
    /// The visitor's IP address
    #[arg(long)]
    address: Option<String>,
    /// The time of the visit in RFC 3339, if not now
    #[arg(long, value_name = "WHEN")]
    at: Option<String>,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let Args { url, user_agent, language, country, address, at, flags } = args;
    let client = flags.remote.connect()?;
    let request =
        client.get("/api/v1/explain").query("url", &url).query_if("user_agent", user_agent);
    let request = request.query_if("language", language).query_if("country", country);
    let explanation = request.query_if("address", address).query_if("at", at).read_json()?;
    flags.report(&explanation, |it| {
        lines(it).iter().try_for_each(|line| output::print(&printable(line)))
    })
}

/// Returns the reply, if there is one to tell, and its cause.
fn lines(explanation: &Value) -> Vec<String> {
    let [status, location, domain, index, state, link, pattern] =
        ["status", "location", "domain", "index", "state", "link", "pattern"]
            .map(|it| &explanation[it]);
    let (number, short_url) = (index.as_u64().unwrap_or(0) + 1, cell(&link["short_url"]));
    let cause = match explanation["by"].as_str().unwrap_or_default() {
        "link" | "rule" if state != "live" => format!("the link {short_url} is {}", cell(state)),
        "link" | "rule" if link["on_blocklist"] == true => {
            format!("the link {short_url} has a target on the blocklist")
        }
        "link" | "rule" if link["has_password"] == true => {
            format!("the link {short_url} asks for its password")
        }
        "link" => format!("by the link {short_url}"),
        "rule" => format!(
            "by rule {number} of the link {short_url}: {}",
            link["rules"][number as usize - 1]
        ),
        "pattern" => {
            let source =
                if pattern["path"].is_null() { &pattern["regex"] } else { &pattern["path"] };
            format!("by pattern {number} of {}: {}", cell(domain), cell(source))
        }
        "file" => format!("by a file of {}", cell(domain)),
        "server" => "by one of the server's own pages".into(),
        "nothing" => format!("no link or pattern of {} answers it", cell(domain)),
        "hidden" => "no link that this key may see answers it".into(),
        setting => format!("by the {setting} of {}", cell(domain)),
    };
    let reply = status.as_u64().map(|it| format!("{it} {}", location.as_str().unwrap_or_default()));
    reply.map(|reply| reply.trim_end().into()).into_iter().chain([cause]).collect()
}
