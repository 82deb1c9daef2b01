//! Reads a row's cells as a link's fields, all but its address.

use std::collections::BTreeMap;
use std::fmt::Display;

use clap::ValueEnum;

use super::Interpreter;
use crate::link::fields::{LinkInput, Patch, Purpose};
use crate::link::rules::{ConditionsJson, RuleJson};
use crate::link::{KeyId, QueryMerge, RedirectStatus};
use crate::transfer::Corrected;
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::{RowError, quoted};
use crate::transfer::raw_row::{Column, RawRow};
use crate::transfer::values::{self, address};

const ACTIVE_WORDS: [&str; 6] = ["active", "enabled", "live", "published", "archived", "hidden"];
const INACTIVE_WORDS: [&str; 6] =
    ["inactive", "disabled", "deactivated", "deleted", "expired", "paused"];
const GONE: Patch<u16> = Patch::Set(RedirectStatus::Gone as u16);

impl Interpreter<'_> {
    /// The link has no target if it is gone, or if the row is only a pattern.
    pub(super) fn read_link(&mut self, row: &RawRow<'_>) -> Result<LinkInput, RowError> {
        let (options, is_our_export) = (self.options, row.dialect == FileDialect::Shorthop);
        if let Some(name) = text(row, Column::Unkept) {
            return Err(
                format!("{} changes what visitors get, and cannot be kept", quoted(name)).into()
            );
        }
        // A switch that is off is left out of the request.
        let switch = |column, name, default| -> Result<Patch<bool>, String> {
            Ok(flag(row, column, name)?.unwrap_or(default).then_some(true).into())
        };
        let mut date = |column, name| self.dates.read(row, column, name, self.handler);
        let is_dub = row.dialect == FileDialect::Dub;
        let visitor_wins = is_dub || row.dialect == FileDialect::Shlink;
        let any_case = flag(row, Column::CaseSensitive, "case sensitive")?
            .map_or(options.ignore_case || is_dub, |it| !it);
        let merge = parse(text(row, Column::QueryMerge), "query merge", |it| {
            QueryMerge::from_str(it, true)
        })?;
        let mut tags =
            text(row, Column::Tags).map_or(Vec::new(), |cell| values::tags(cell, is_our_export));
        tags.extend(Vec::from_iter(options.tags.iter().filter(|tag| !tags.contains(tag)).cloned()));
        let limit = Some(row.get(Column::MaxClicks)).filter(|cell| !values::is_unlimited(cell));
        let key_id = text(row, Column::KeyId).filter(|_| is_our_export);
        let url = Some(row.get(Column::Url)).filter(|cell| !values::is_null(cell));
        // Every field is named, so that a new one does not compile until an export's is read back.
        let mut link = LinkInput {
            url: url
                .map(|url| address::absolute(url, options.target_base.as_ref()))
                .transpose()?
                .into(),
            rules: Some(rules(row)?).filter(|rules| !rules.is_empty()).into(),
            title: text(row, Column::Title).map(String::from).into(),
            tags: Some(tags).filter(|tags| !tags.is_empty()).into(),
            max_clicks: parse(limit, "visit limit", values::count)?.into(),
            active: flag(row, Column::Active, "active")?.into(),
            blocked: switch(Column::Blocked, "blocked", false)?,
            ban_target: switch(Column::BanTarget, "ban target", false)?,
            forward_query: switch(
                Column::ForwardQuery,
                "forward query",
                options.forward_query || visitor_wins,
            )?,
            query_merge: merge.or(visitor_wins.then_some(QueryMerge::Visitor)).into(),
            forward_path: switch(Column::ForwardPath, "forward path", false)?,
            exact_path: switch(Column::ExactPath, "exact path", false)?,
            ignore_case: switch(Column::IgnoreCase, "ignore case", any_case)?,
            starts_at: date(Column::StartsAt, "start")?.into(),
            expires_at: date(Column::ExpiresAt, "expiry")?.into(),
            trashed_at: date(Column::TrashedAt, "trashed_at")?.into(),
            clicks: parse(text(row, Column::Clicks), "clicks", values::count)?.filter(|n| *n > 0),
            created_at: date(Column::CreatedAt, "creation date")?,
            updated_at: date(Column::UpdatedAt, "date of change")?,
            owner: text(row, Column::Owner).map(String::from),
            key_id: parse(key_id, "key_id", str::parse)?.map(KeyId).into(),
            sync: text(row, Column::Sync).map(String::from).into(),
            import_key: text(row, Column::ImportKey).map(String::from).into(),
            // No file has a lifetime in place of an expiry.
            ttl_days: None,
            ttl_seconds: None,
            // These are set below, and with the address.
            redirect_status: Patch::Absent,
            password: Patch::Absent,
            password_hash: Patch::Absent,
            alias: None,
            match_query: None,
            code_length: None,
            domain: None,
            if_exists: None,
        };
        self.read_status(row, &mut link)?;
        if url.is_none() && link.redirect_status != GONE && !is_only_pattern(row) {
            return Err(RowError::Bad("the row has no URL".into()));
        }
        self.read_password(row, &mut link)?;
        if values::is_set(row.get(Column::Secret)) {
            self.handler.warn(Some(row.line), "was not open to everybody, so it is inactive");
        }
        if [Column::Secret, Column::Disabled].into_iter().any(|it| values::is_set(row.get(it))) {
            link.active = Patch::Set(false);
        }
        if options.no_history && link.given().any(|(field, _)| field.purpose == Purpose::History) {
            let text = "clicks, dates and owners are left out: they need an admin's key";
            self.handler.warn(Some(row.line), text);
            drop_history(&mut link);
        }
        Ok(link)
    }

    /// Returns the link's settings that version 0.1.0 may have read otherwise from the row.
    pub(super) fn corrected(&self, row: &RawRow<'_>, link: &LinkInput) -> Corrected {
        use FileDialect::*;
        let (options, known) = (self.options, row.entry.corrected);
        let lacks = |column| !row.columns.has(column);
        let has_new_default = matches!(row.dialect, Polr | WordPress | Cloudflare);
        let has_only_old_fields = link.query_merge.is_absent() && link.exact_path.is_absent();
        Corrected {
            status: known.status
                || (has_new_default && row.get(Column::Status).is_empty())
                || (!lacks(Column::Permanent) && lacks(Column::Status)),
            forward_query: !options.forward_query
                && (known.forward_query
                    || (matches!(row.dialect, Dub | Shlink) && lacks(Column::ForwardQuery))),
            ignore_case: !options.ignore_case && row.dialect == Dub && lacks(Column::IgnoreCase),
            target_slash: known.target_slash,
            new_fields: !matches!(row.dialect, Plain | Shorthop) && !has_only_old_fields,
        }
    }

    /// Reads a column that holds either a redirect status or a word such as "disabled".
    fn read_status(&mut self, row: &RawRow<'_>, link: &mut LinkInput) -> Result<(), String> {
        let permanent =
            flag(row, Column::Permanent, "permanent")?.map(|is| if is { 301 } else { 302 });
        let (cell, mut status) = (row.get(Column::Status), permanent.or(self.options.status));
        if values::is_any(cell, &INACTIVE_WORDS) {
            link.active = Patch::Set(false);
        } else if values::is_any(cell, &ACTIVE_WORDS) {
            link.active = link.active.value().copied().or(Some(true)).into();
        } else if !values::is_null(cell) {
            let unknown = || format!("status: {} is not {}", quoted(cell), RedirectStatus::CHOICES);
            status = Some(values::redirect_status(cell).ok_or_else(unknown)?);
        }
        if status.is_none() && row.dialect == FileDialect::Nginx {
            let text = "a map holds no status, so its links are 302; change that with --status";
            self.handler.warn(None, text);
        }
        link.redirect_status = status.or(row.dialect.default_status()).into();
        Ok(())
    }

    /// A link whose password the file does not reveal becomes inactive, never open to all.
    fn read_password(&mut self, row: &RawRow<'_>, link: &mut LinkInput) -> Result<(), String> {
        let mut is_protected = flag(row, Column::HasPassword, "has password")? == Some(true);
        match text(row, Column::PasswordHash).or(text(row, Column::Password)) {
            None => {}
            Some(hash) if hash.starts_with("$argon2") && !self.options.no_history => {
                link.password_hash = Patch::Set(hash.into());
            }
            Some(hash) if is_concealed(hash) || hash == row.get(Column::PasswordHash) => {
                is_protected = true;
            }
            Some(cell) => match values::flag(cell) {
                Ok(flag) => is_protected |= flag == Some(true),
                Err(_) => link.password = Patch::Set(cell.into()),
            },
        }
        if is_protected && link.password.is_absent() && link.password_hash.is_absent() {
            let text = "had a password that cannot be taken from the file, so it is inactive until you set one";
            self.handler.warn(Some(row.line), text);
            link.active = Patch::Set(false);
        }
        Ok(())
    }
}

/// Whether the row has a pattern, and no link's form beside it.
pub(super) fn is_only_pattern(row: &RawRow<'_>) -> bool {
    row.entry.pattern.is_some() && row.get(Column::ShortUrl).is_empty()
}

pub(super) fn is_status_word(cell: &str) -> bool {
    values::is_any(cell, &ACTIVE_WORDS) || values::is_any(cell, &INACTIVE_WORDS)
}

/// Reads our own rules, and then Dub's in the order in which it tries them.
fn rules(row: &RawRow<'_>) -> Result<Vec<RuleJson>, String> {
    let own = parse(text(row, Column::Rules), "rules", |json| {
        serde_json::from_str::<Vec<RuleJson>>(json)
    })?;
    let by_country =
        parse(text(row, Column::CountryUrls), "geo", |json| serde_json::from_str(json))?;
    let by_country: BTreeMap<String, String> = by_country.unwrap_or_default();
    let rule = |conditions, url: &str| RuleJson {
        conditions: Some(conditions),
        url: Some(url.into()),
        split: None,
    };
    let devices =
        [(Column::IosUrl, "ios"), (Column::AndroidUrl, "android")].map(|(column, name)| {
            let conditions =
                || ConditionsJson { device: Some(vec![name.into()]), ..ConditionsJson::default() };
            text(row, column).map(|url| rule(conditions(), url))
        });
    let countries = by_country.into_iter().map(|(code, url)| {
        rule(ConditionsJson { country: Some(vec![code]), ..ConditionsJson::default() }, &url)
    });
    Ok(own.into_iter().flatten().chain(devices.into_iter().flatten()).chain(countries).collect())
}

/// Removes what only an admin may set.
fn drop_history(link: &mut LinkInput) {
    // Without its clicks, a link would get back the visits that it has used.
    if let (Patch::Set(limit), Some(used)) = (link.max_clicks, link.clicks) {
        link.max_clicks = Patch::Set(limit.saturating_sub(used).max(1));
        link.active = if used < limit { link.active } else { Patch::Set(false) };
    }
    (link.clicks, link.created_at, link.updated_at) = (None, None, None);
    (link.owner, link.key_id) = (None, Patch::Absent);
}

/// Returns true if the link does not redirect everybody at all times. The API may not find such a
/// link again by its target.
pub(super) fn is_restricted(link: &LinkInput) -> bool {
    let has_password = !link.password.is_absent() || !link.password_hash.is_absent();
    let has_times = !link.starts_at.is_absent() || !link.expires_at.is_absent();
    let is_disabled = link.blocked == Patch::Set(true) || link.active == Patch::Set(false);
    has_password || has_times || is_disabled || !link.max_clicks.is_absent()
}

/// Returns a cell that has a value. In our own export, even `null` is one.
fn text<'r>(row: &RawRow<'r>, column: Column) -> Option<&'r str> {
    let is_exact = row.dialect == FileDialect::Shorthop;
    Some(row.get(column)).filter(|cell| !cell.is_empty() && (is_exact || !values::is_null(cell)))
}

pub(super) fn flag(row: &RawRow<'_>, column: Column, name: &str) -> Result<Option<bool>, String> {
    Ok(parse(Some(row.get(column)), name, values::flag)?.flatten())
}

/// Parses a cell, if there is one. An error starts with `name`.
fn parse<T, E: Display>(
    cell: Option<&str>,
    name: &str,
    parser: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    cell.map(parser).transpose().map_err(|cause| format!("{name}: {cause}"))
}

/// Returns true for a hash or a row of stars, which stands for a password and is not one.
fn is_concealed(cell: &str) -> bool {
    let is_digest =
        matches!(cell.len(), 32 | 40 | 64 | 128) && cell.bytes().all(|b| b.is_ascii_hexdigit());
    is_digest || cell.starts_with('$') || cell.chars().all(|c| matches!(c, '*' | '•'))
}
