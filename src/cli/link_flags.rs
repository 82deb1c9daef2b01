//! A link's options as flags, shared by `add` and `edit`, and the JSON that they become.

use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde_json::{Map, Value, json};

use crate::app::Usage;
use crate::app::duration;

#[derive(clap::Args)]
pub struct LinkFlags {
    /// A name to find it by
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// A tag; repeat it for more. In an edit, these replace the link's tags
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// When it starts to redirect: RFC 3339, or a local date or time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    starts_at: Option<Timestamp>,
    /// When it stops redirecting
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    expires_at: Option<Timestamp>,
    /// Expire this long from now, such as 90m, 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = duration, conflicts_with = "expires_at")]
    ttl: Option<std::time::Duration>,
    /// Stop after this many visits
    #[arg(long, value_name = "N")]
    max_clicks: Option<u64>,
    /// Ask visitors for this password. Other users of this machine can see it while this runs
    #[arg(long, value_name = "TEXT")]
    password: Option<String>,
    /// Read the password from the first line of standard input
    #[arg(long, conflicts_with = "password")]
    password_stdin: bool,
    /// 301, 302, 307 or 308
    #[arg(long, value_name = "STATUS", alias = "status")]
    redirect_status: Option<u16>,
    /// Whether it redirects at all
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    active: Option<bool>,
    /// Add the visitor's query to the target's
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    forward_query: Option<bool>,
    /// Add what follows the code to the target's path
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    forward_path: Option<bool>,
    /// Match the code in any case
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_case: Option<bool>,
    /// Whose link it is (admins only)
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
}

impl LinkFlags {
    /// The fields that were given, together with those of `more` that are not null.
    pub fn with(self, more: Value) -> anyhow::Result<Map<String, Value>> {
        let password = if self.password_stdin { Some(read_password()?) } else { self.password };
        let mut body = given(more);
        body.extend(given(json!({
            "title": self.title,
            "tags": (!self.tags.is_empty()).then_some(self.tags),
            "starts_at": self.starts_at,
            "expires_at": self.expires_at,
            "ttl_seconds": self.ttl.map(|ttl| ttl.as_secs()),
            "max_clicks": self.max_clicks,
            "password": password,
            "redirect_status": self.redirect_status,
            "active": self.active,
            "forward_query": self.forward_query,
            "forward_path": self.forward_path,
            "ignore_case": self.ignore_case,
            "owner": self.owner,
        })));
        Ok(body)
    }
}

/// An object's members that are not null, as in a merge patch null would clear the field.
pub fn given(object: Value) -> Map<String, Value> {
    let Value::Object(members) = object else { return Map::new() };
    members.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// Turns `patch` into a merge patch that also clears the fields whose flags are named.
pub fn clearing(
    mut patch: Map<String, Value>,
    flags: &[String],
) -> anyhow::Result<Map<String, Value>> {
    for flag in flags {
        if patch.insert(flag.replace('-', "_"), Value::Null).is_some_and(|set| !set.is_null()) {
            return Err(Usage(format!("{flag} cannot be both set and cleared")).into());
        }
    }
    if patch.is_empty() {
        return Err(Usage("nothing to change: --help lists what can be set".into()).into());
    }
    Ok(patch)
}

fn read_password() -> anyhow::Result<String> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line).context("cannot read the password")?;
    let password = line.trim_end_matches(['\r', '\n']);
    ensure!(!password.is_empty(), "--password-stdin found no password on standard input");
    Ok(password.to_owned())
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let expected = "expected a time such as 2030-05-17, 2030-05-17T09:00 or 2030-05-17T09:00:00Z";
    text.parse().ok().or_else(local).ok_or(expected)
}
