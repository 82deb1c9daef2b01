//! A link's options as flags, shared by `add`, `edit` and `bulk`.

use anyhow::{Context, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::app::{UsageError, duration};
use crate::link::QueryMerge;
use crate::link::fields::{JsonTime, LinkInput, Patch};
use crate::link::rules::RuleJson;

#[derive(clap::Args)]
pub struct LinkFlags {
    /// A name to find it by
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// A tag; repeat it for more. In an edit, these replace the link's tags
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// When it starts to redirect: RFC 3339, or a local date or time
    #[arg(long, value_name = "WHEN", value_parser = time)]
    starts_at: Option<JsonTime>,
    /// When it stops redirecting
    #[arg(long, value_name = "WHEN", value_parser = time)]
    expires_at: Option<JsonTime>,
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
    /// 301, 302, 303, 307 or 308; or 410, which needs no URL
    #[arg(long, value_name = "STATUS", alias = "status")]
    redirect_status: Option<u16>,
    /// Whether it redirects at all
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    active: Option<bool>,
    /// Add the visitor's query to the target's
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    forward_query: Option<bool>,
    /// With --forward-query: whose value wins for a name in both queries [default: append]
    #[arg(long, value_name = "WHO")]
    query_merge: Option<QueryMerge>,
    /// Add what follows the code to the target's path
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    forward_path: Option<bool>,
    /// Match the code in any case
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_case: Option<bool>,
    /// Match no path with punctuation added, and forward every slash
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    exact_path: Option<bool>,
    /// A rule as JSON; repeat it for more. In an edit, these replace the link's rules
    #[arg(long = "rule", value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<RuleJson>(json))]
    rules: Vec<RuleJson>,
    /// Whose link it is (admins only)
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
}

impl LinkFlags {
    /// Names every field, so that a new one does not compile until it has a flag or is left out.
    pub fn into_input(self, url: Option<String>) -> anyhow::Result<LinkInput> {
        let password = if self.password_stdin { Some(read_password()?) } else { self.password };
        Ok(LinkInput {
            url: url.into(),
            title: self.title.into(),
            tags: non_empty(self.tags).into(),
            starts_at: self.starts_at.into(),
            expires_at: self.expires_at.into(),
            ttl_seconds: self.ttl.map(|ttl| ttl.as_secs()),
            max_clicks: self.max_clicks.into(),
            password: password.into(),
            redirect_status: self.redirect_status.into(),
            active: self.active.into(),
            forward_query: self.forward_query.into(),
            forward_path: self.forward_path.into(),
            ignore_case: self.ignore_case.into(),
            query_merge: self.query_merge.into(),
            exact_path: self.exact_path.into(),
            rules: non_empty(self.rules).into(),
            owner: self.owner,
            // Only one of `add` and `edit` has a flag for these.
            alias: None,
            domain: None,
            if_exists: None,
            match_query: None,
            code_length: None,
            blocked: Patch::Absent,
            ban_target: Patch::Absent,
            // These have no flag.
            ttl_days: None,
            password_hash: Patch::Absent,
            key_id: Patch::Absent,
            created_at: None,
            updated_at: None,
            clicks: None,
            sync: Patch::Absent,
            import_key: Patch::Absent,
            trashed_at: Patch::Absent,
        })
    }
}

const CLEARABLE: [&str; 9] =
    ["title", "tags", "starts-at", "expires-at", "max-clicks", "password", "rules", "url", "sync"];

#[derive(clap::Args)]
pub struct EditFlags {
    /// Where the link leads from now on
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    fields: LinkFlags,
    /// Stop the link, and keep its owner from changing it (admins and editors only)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    blocked: Option<bool>,
    /// With --blocked: let only an admin shorten its targets again
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ban_target: Option<bool>,
    /// Unset a field; repeat it for more
    #[arg(long, value_name = "FIELD", value_parser = CLEARABLE)]
    clear: Vec<String>,
}

impl EditFlags {
    pub fn into_patch(self) -> anyhow::Result<Map<String, Value>> {
        let (blocked, ban_target) = (self.blocked.into(), self.ban_target.into());
        merge_patch(
            &LinkInput { blocked, ban_target, ..self.fields.into_input(self.url)? },
            &self.clear,
        )
    }
}

/// Returns the values of a repeatable flag, or `None` if it was not given.
pub fn non_empty<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}

/// Returns a merge patch that sets what `input` has, and clears the fields that `flags` name.
pub fn merge_patch(input: &impl Serialize, flags: &[String]) -> anyhow::Result<Map<String, Value>> {
    let mut patch: Map<String, Value> = serde_json::from_value(serde_json::to_value(input)?)?;
    for flag in flags {
        if patch.insert(flag.replace('-', "_"), Value::Null).is_some_and(|set| !set.is_null()) {
            return Err(UsageError(format!("{flag} cannot be both set and cleared")).into());
        }
    }
    Ok(patch)
}

pub fn require_change(patch: Map<String, Value>) -> anyhow::Result<Map<String, Value>> {
    if patch.is_empty() {
        return Err(UsageError("nothing to change: --help lists what can be set".into()).into());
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

pub fn time(text: &str) -> Result<JsonTime, &'static str> {
    let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let expected = "expected a time such as 2030-05-17, 2030-05-17T09:00 or 2030-05-17T09:00:00Z";
    let time: Timestamp = text.parse().ok().or_else(local).ok_or(expected)?;
    time.as_second().try_into().map(JsonTime).map_err(|_| "must not be before 1970")
}
