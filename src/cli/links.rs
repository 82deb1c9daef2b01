//! `add`, `show`, `edit`, `remove` and `untrash`.

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::link_flags::{EditFlags, LinkFlags, require_change};
use super::output::{self, note};
use super::remote::ClientFlags;
use crate::client::{ApiRequest, Client, link_path};
use crate::link::fields::LinkInput;
use crate::sys::terminal::printable;

// A link, as named on the command line.
#[derive(clap::Args)]
pub struct LinkArg {
    /// The link's code, or its short URL
    #[arg(value_name = "CODE")]
    link: String,
    /// The code's domain [default: the server's default one]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
}

impl LinkArg {
    pub fn new(link: String, domain: Option<String>) -> Self {
        Self { link, domain }
    }

    /// Starts a request for the link's route, or for the one at `suffix` below it.
    pub fn request<'a>(&self, client: &'a Client, method: &str, suffix: &str) -> ApiRequest<'a> {
        let (code, host) = split_short_url(&self.link);
        let at = |method, code: &str, suffix| {
            let request = client.request(method, &(link_path(code) + suffix));
            request.query_if("domain", self.domain.as_ref().or(host.as_ref()))
        };
        // As for a visitor, a short URL's query counts only if a link matches it.
        let query = host.as_ref().and_then(|_| self.link.split('#').next()?.split_once('?'));
        let is_there =
            |code: &String| !at("GET", code, "").send().is_err_and(|it| it.status() == Some(404));
        let with_query = query.map(|(_, query)| format!("{code}?{query}")).filter(is_there);
        at(method, &with_query.unwrap_or(code), suffix)
    }
}

/// Returns the code, and the host if `text` is a short URL. No code contains `://`.
fn split_short_url(text: &str) -> (String, Option<String>) {
    match url::Url::parse(text) {
        Ok(url) if text.contains("://") => {
            let code = url.path().strip_prefix('/').unwrap_or_default();
            let code = percent_decode_str(code).decode_utf8_lossy().into_owned();
            (code, url.host_str().map(str::to_owned))
        }
        _ => (text.to_owned(), None),
    }
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop add https://example.com/a/long/address
  shorthop add https://example.com/spring --alias sale --tag print --ttl 30d
  shorthop add https://example.com/docs --alias docs --forward-path --json
  shorthop add https://example.com --rule '{\"if\":{\"device\":[\"ios\"]},\"url\":\"https://ios.example\"}'
  shorthop add https://example.com/news --alias 'index.php?id=12' --match-query")]
pub struct Add {
    /// Where the link leads
    #[arg(required_unless_present = "redirect_status")]
    url: Option<String>,
    /// The code to use instead of a generated one
    #[arg(long, value_name = "CODE")]
    alias: Option<String>,
    /// The alias ends in a query, which a visitor's must equal
    #[arg(long, requires = "alias")]
    match_query: bool,
    /// How many characters the generated code has, from 7 to 22
    #[arg(long, value_name = "N", conflicts_with = "alias")]
    code_length: Option<u8>,
    /// The domain to make it on [default: the server's default one]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
    /// What to do if you already have a live link to this URL [default: create]
    #[arg(long, value_name = "WHAT", value_parser = ["create", "reuse", "reject"])]
    if_exists: Option<String>,
    /// Makes running this same command again safe, for a day
    #[arg(long, value_name = "TEXT")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    fields: LinkFlags,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn add(args: Add) -> anyhow::Result<()> {
    let Add {
        url,
        alias,
        match_query,
        code_length,
        domain,
        if_exists,
        idempotency_key,
        fields,
        flags,
    } = args;
    let if_exists = serde_json::from_value(if_exists.into())?;
    let client = flags.remote.connect()?;
    let match_query = match_query.then_some(true);
    let link =
        LinkInput { alias, match_query, code_length, domain, if_exists, ..fields.into_input(url)? };
    let mut request = client.post("/api/v1/links").json(&link);
    if let Some(key) = &idempotency_key {
        request = request.header("Idempotency-Key", key);
    }
    let link = request.read_json()?;
    flags.report(&link, |link| output::print(&printable(&output::cell(&link["short_url"]))))
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop show sale
  shorthop show sale --json")]
pub struct Show {
    #[command(flatten)]
    link: LinkArg,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn show(args: Show) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let link = args.link.request(&client, "GET", "").read_json()?;
    args.flags.report(&link, output::print_fields)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop edit sale --url https://example.com/summer --title Summer
  shorthop edit sale --active=false
  shorthop edit sale --clear expires-at")]
pub struct Edit {
    #[command(flatten)]
    link: LinkArg,
    #[command(flatten)]
    change: EditFlags,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn edit(args: Edit) -> anyhow::Result<()> {
    let patch = require_change(args.change.into_patch()?)?;
    let client = args.flags.remote.connect()?;
    let link = args.link.request(&client, "PATCH", "").json(&patch).read_json()?;
    args.flags.report(&link, output::print_fields)
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop remove sale
  shorthop remove docs --trash

To stop a link but keep it and its clicks, use `shorthop edit CODE --active=false`.")]
pub struct Remove {
    /// The links' codes, or their short URLs
    #[arg(value_name = "CODE", required = true)]
    links: Vec<String>,
    /// The codes' domain [default: the server's default one]
    #[arg(long, value_name = "HOST")]
    domain: Option<String>,
    /// Move them to the trash, from which `untrash` brings them back with their clicks
    #[arg(long)]
    trash: bool,
    #[command(flatten)]
    flags: ClientFlags,
}

/// As with `rm`, a link that cannot be removed does not stop the removal of the others.
pub fn remove(args: Remove) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let mut removed = Vec::new();
    for link in &args.links {
        let link_arg = LinkArg { link: link.clone(), domain: args.domain.clone() };
        let name = printable(link);
        match link_arg
            .request(&client, "DELETE", "")
            .query_if("trash", args.trash.then_some("true"))
            .send()
        {
            Ok(_) => {
                note(&format!("Removed {name}"));
                removed.push(Value::from(link.as_str()));
            }
            Err(error) if args.links.len() > 1 && matches!(error.status(), Some(403 | 404)) => {
                note(&format!("Cannot remove {name}: {error}"));
            }
            Err(error) => return Err(error).context(format!("cannot remove {name}")),
        }
    }
    args.flags.report(&json!({"removed": removed}), |_| Ok(()))?;
    if removed.len() < args.links.len() {
        bail!("removed only {} of {} links", removed.len(), args.links.len());
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  shorthop list --state trashed
  shorthop untrash docs")]
pub struct Untrash {
    #[command(flatten)]
    link: LinkArg,
    #[command(flatten)]
    flags: ClientFlags,
}

pub fn untrash(args: Untrash) -> anyhow::Result<()> {
    let client = args.flags.remote.connect()?;
    let link = args.link.request(&client, "POST", "/restore").read_json()?;
    args.flags.report(&link, output::print_fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_url_names_code_and_domain() {
        let split = split_short_url("https://go.example:8443/caf%C3%A9/menu?x");
        assert_eq!(split, ("café/menu".into(), Some("go.example".into())));
        assert_eq!(split_short_url("isbn:123%41"), ("isbn:123%41".into(), None));
    }
}
