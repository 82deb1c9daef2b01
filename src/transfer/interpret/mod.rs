//! Turns a row's cells into links: the one place where text becomes a link's fields.

mod dates;
mod short_address;

use std::collections::HashMap;
use std::fmt::Display;

pub(super) use dates::{DateOrders, DateReader};
use short_address::ShortAddress;

use super::error::{RowError, quoted};
use super::raw_row::{Column, FileDialect, RawRow, RowHandler};
use super::row_limit::RowLimit;
use super::values::{self, address};
use super::{FileItem, ItemHandler, ReadError, ReadOptions};
use crate::link::fields::{IfExists, LinkInput, Patch, Purpose};

const ACTIVE_WORDS: [&str; 6] = ["active", "enabled", "live", "published", "archived", "hidden"];
const INACTIVE_WORDS: [&str; 6] =
    ["inactive", "disabled", "deactivated", "deleted", "expired", "paused"];

pub(super) struct Interpreter<'a> {
    pub options: &'a ReadOptions,
    pub is_workbook: bool,
    pub dates: DateReader<'a>,
    pub handler: &'a mut dyn ItemHandler,
    /// Normalized hosts by their spelling in the file, since parsing one costs more than the rest of a row.
    pub hosts: HashMap<String, String>,
    pub limit: RowLimit,
}

impl RowHandler for Interpreter<'_> {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError> {
        match self.emit_links(row) {
            Ok(()) => Ok(()),
            Err(RowError::Bad(cause)) => self.bad(row.line, cause),
            Err(RowError::Fatal(error)) => Err(error),
        }
    }

    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError> {
        self.limit.count_row()?;
        self.handler.item(line, FileItem::Bad(cause))
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        self.handler.warn(line, text);
    }
}

impl Interpreter<'_> {
    /// Hands on one item for each address that the row has.
    fn emit_links(&mut self, row: &RawRow<'_>) -> Result<(), RowError> {
        let mut link = self.read_link(row)?;
        let first = short_address::first(row, &mut link)?;
        let others = short_address::others(row, &first)?;
        if let Some(text) = first.warning(row) {
            self.handler.warn(Some(row.line), text);
        }
        for address in [first].into_iter().chain(others) {
            self.emit_at(row.line, address, &mut link)?;
            // The file has one total for all of a row's addresses.
            link.clicks = None;
        }
        Ok(())
    }

    fn emit_at(
        &mut self,
        line: u64,
        at: ShortAddress<'_>,
        link: &mut LinkInput,
    ) -> Result<(), RowError> {
        let host = self.options.domain.as_deref().or(at.host);
        link.domain = host.map(|host| short_address::host(&mut self.hosts, host)).transpose()?;
        link.alias = at.code.as_ref().map(|code| code.as_str().into());
        // A row without a code reuses a link to its target, so a second run makes no second link.
        link.if_exists = at.code.is_none().then_some(IfExists::Reuse);
        if let Some(code) = at.code.as_ref().filter(|_| self.is_workbook) {
            short_address::check_not_a_date(code)?;
        }
        if at.is_root && link.forward_path == Patch::Set(true) {
            return Err(RowError::Bad("a link cannot catch every path of a domain".into()));
        }
        if at.is_root && is_restricted(link) {
            let cause = "a domain's root cannot be inactive, or have a password or a limit";
            return Err(RowError::Bad(cause.into()));
        }
        if at.code.is_none() && is_restricted(link) {
            let text = "has no code but a limit, so a second run may make it again";
            self.handler.warn(Some(line), text);
        }
        let item = if at.is_root { FileItem::Root(link) } else { FileItem::Link(link) };
        self.limit.count_row()?;
        Ok(self.handler.item(line, item)?)
    }

    /// Reads everything but the link's address.
    fn read_link(&mut self, row: &RawRow<'_>) -> Result<LinkInput, RowError> {
        let (options, is_our_export) = (self.options, row.dialect == FileDialect::Shorthop);
        if values::is_null(row.get(Column::Url)) {
            return Err(RowError::Bad("the row has no URL".into()));
        }
        if flag(row, Column::Regex, "regex")? == Some(true) {
            return Err(RowError::Bad("a regular expression cannot be a link".into()));
        }
        // A switch that is off is left out of the request.
        let switch = |column, name, default| -> Result<Patch<bool>, String> {
            Ok(flag(row, column, name)?.unwrap_or(default).then_some(true).into())
        };
        let mut date = |column, name| self.dates.read(row, column, name, self.handler);
        let forwards_query = options.forward_query || row.dialect == FileDialect::Shlink;
        let tags = text(row, Column::Tags).map(|cell| values::tags(cell, is_our_export));
        let limit = Some(row.get(Column::MaxClicks)).filter(|cell| !values::is_unlimited(cell));
        let key_id = text(row, Column::KeyId).filter(|_| is_our_export);
        // Every field is named, so that a new one does not compile until an export's is read back.
        let mut link = LinkInput {
            url: Patch::Set(address::absolute(row.get(Column::Url), options.target_base.as_ref())?),
            title: text(row, Column::Title).map(String::from).into(),
            tags: tags.filter(|tags| !tags.is_empty()).into(),
            max_clicks: parse(limit, "visit limit", values::count)?.into(),
            active: flag(row, Column::Active, "active")?.into(),
            blocked: switch(Column::Blocked, "blocked", false)?,
            forward_query: switch(Column::ForwardQuery, "forward query", forwards_query)?,
            forward_path: switch(Column::ForwardPath, "forward path", false)?,
            ignore_case: switch(Column::IgnoreCase, "ignore case", options.ignore_case)?,
            starts_at: date(Column::StartsAt, "start")?.into(),
            expires_at: date(Column::ExpiresAt, "expiry")?.into(),
            clicks: parse(text(row, Column::Clicks), "clicks", values::count)?.filter(|n| *n > 0),
            created_at: date(Column::CreatedAt, "creation date")?,
            updated_at: date(Column::UpdatedAt, "date of change")?,
            owner: text(row, Column::Owner).map(String::from),
            key_id: parse(key_id, "key_id", str::parse)?.map(crate::link::KeyId).into(),
            // No file has a lifetime in place of an expiry.
            ttl_days: None,
            ttl_seconds: None,
            // These are set below, and by `emit_at`.
            redirect_status: Patch::Absent,
            password: Patch::Absent,
            password_hash: Patch::Absent,
            alias: None,
            domain: None,
            if_exists: None,
            ..LinkInput::default()
        };
        self.read_status(row, &mut link)?;
        self.read_password(row, &mut link)?;
        if options.no_history && link.given().any(|(field, _)| field.purpose == Purpose::History) {
            let text = "clicks, dates and owners are left out: they need an admin's key";
            self.handler.warn(Some(row.line), text);
            drop_history(&mut link);
        }
        Ok(link)
    }

    /// Reads a column that holds either a redirect status or a word such as "disabled".
    fn read_status(&mut self, row: &RawRow<'_>, link: &mut LinkInput) -> Result<(), String> {
        let (cell, mut status) = (row.get(Column::Status), self.options.status);
        if values::is_any(cell, &INACTIVE_WORDS) {
            link.active = Patch::Set(false);
        } else if !values::is_null(cell) && !values::is_any(cell, &ACTIVE_WORDS) {
            let unknown = || format!("status: {} is not 301, 302, 307 or 308", quoted(cell));
            status = Some(values::redirect_status(cell).ok_or_else(unknown)?);
        }
        if status.is_none() && row.dialect == FileDialect::Nginx {
            let text = "a map holds no status, so its links are 302; change that with --status";
            self.handler.warn(None, text);
        }
        let default = (row.dialect == FileDialect::RedirectRules).then_some(301);
        link.redirect_status = status.or(default).into();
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
fn is_restricted(link: &LinkInput) -> bool {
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

fn flag(row: &RawRow<'_>, column: Column, name: &str) -> Result<Option<bool>, String> {
    Ok(parse(Some(row.get(column)), name, values::flag)?.flatten())
}

/// Parses a cell, if there is one. An error starts with `name`.
fn parse<T, E: Display>(
    cell: Option<&str>,
    name: &str,
    parser: fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    cell.map(parser).transpose().map_err(|cause| format!("{name}: {cause}"))
}

/// Returns true for a hash or a row of stars, which stands for a password and is not one.
fn is_concealed(cell: &str) -> bool {
    let is_digest =
        matches!(cell.len(), 32 | 40 | 64 | 128) && cell.bytes().all(|b| b.is_ascii_hexdigit());
    is_digest || cell.starts_with('$') || cell.chars().all(|c| matches!(c, '*' | '•'))
}
