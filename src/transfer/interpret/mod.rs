//! Turns a record's cells into rows: the one place where text becomes a link's fields.

mod dates;
mod short_address;

use std::collections::HashMap;

pub(super) use dates::{DateOrders, DateReader};
use short_address::ShortAddress;

use super::error::{RowError, quoted};
use super::item::History;
use super::raw_row::{Column, FileDialect, RawRow, RowHandler};
use super::values::{self, address};
use super::{FileItem, ItemHandler, ReadError, ReadOptions, Row};
use crate::link::{Host, KeyId};

const LIVE_WORDS: [&str; 6] = ["active", "enabled", "live", "published", "archived", "hidden"];
const DEAD_WORDS: [&str; 6] =
    ["inactive", "disabled", "deactivated", "deleted", "expired", "paused"];

pub(super) struct Interpreter<'a> {
    pub options: &'a ReadOptions,
    pub is_workbook: bool,
    pub dates: DateReader<'a>,
    pub handler: &'a mut dyn ItemHandler,
    /// Hosts by their spelling in the file, since parsing one costs more than the rest of a row.
    pub hosts: HashMap<String, Host>,
}

impl RowHandler for Interpreter<'_> {
    fn row(&mut self, record: &RawRow<'_>) -> Result<(), ReadError> {
        match self.links(record) {
            Ok(()) => Ok(()),
            Err(RowError::Bad(cause)) => self.bad(record.line, cause),
            Err(RowError::Fatal(error)) => Err(error),
        }
    }

    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError> {
        self.handler.item(line, FileItem::Bad(cause))
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        self.handler.warn(line, text);
    }
}

impl Interpreter<'_> {
    fn links(&mut self, record: &RawRow<'_>) -> Result<(), RowError> {
        let mut row = self.row(record)?;
        let first = short_address::first(record, &mut row)?;
        let others = short_address::others(record, &first)?;
        if let Some(text) = first.warning(record) {
            self.handler.warn(Some(record.line), text);
        }
        if others.is_empty() {
            return self.emit_at(record.line, first, row);
        }
        self.emit_at(record.line, first, row.clone())?;
        // The file has one total for all of a row's short URLs.
        row.history.clicks = None;
        others.into_iter().try_for_each(|place| self.emit_at(record.line, place, row.clone()))
    }

    fn emit_at(
        &mut self,
        line: u64,
        place: ShortAddress<'_>,
        row: Row<'_>,
    ) -> Result<(), RowError> {
        let host = self.options.domain.as_deref().or(place.host);
        let domain = host.map(|host| short_address::host(&mut self.hosts, host)).transpose()?;
        let row = Row { domain, code: place.code, ..row };
        if let Some(code) = row.code.as_ref().filter(|_| self.is_workbook) {
            short_address::check_not_a_date(code)?;
        }
        if place.is_root && row.forward_path {
            return Err(RowError::Bad("a link cannot catch every path of a domain".into()));
        }
        if place.is_root && !row.can_be_reused() {
            let cause = "a domain's root cannot be inactive, or have a password or a limit";
            return Err(RowError::Bad(cause.into()));
        }
        if row.code.is_none() && !place.is_root && !row.can_be_reused() {
            self.handler
                .warn(Some(line), "has no code but a limit, so a second run may make it again");
        }
        let entry = if place.is_root { FileItem::Root(&row) } else { FileItem::Link(&row) };
        Ok(self.handler.item(line, entry)?)
    }

    /// All but the domain and the code.
    fn row<'r>(&mut self, record: &RawRow<'r>) -> Result<Row<'r>, RowError> {
        let options = &self.options;
        let flag =
            |column, name| values::flag(record.get(column)).map_err(|cause| named(name, cause));
        if values::is_null(record.get(Column::Url)) {
            return Err(RowError::Bad("the row has no URL".into()));
        }
        if flag(Column::Regex, "regex")? == Some(true) {
            return Err(RowError::Bad("a regular expression cannot be a link".into()));
        }
        let forwards_query = options.forward_query || record.dialect == FileDialect::Shlink;
        let mut row = Row {
            url: address::absolute(record.get(Column::Url), options.target_base.as_ref())?,
            title: text(record, Column::Title),
            tags: values::tags(
                text(record, Column::Tags).unwrap_or(""),
                record.dialect == FileDialect::Shorthop,
            ),
            max_clicks: limit(record)?,
            active: flag(Column::Active, "active")?,
            blocked: flag(Column::Blocked, "blocked")?.unwrap_or(false),
            forward_query: flag(Column::ForwardQuery, "forward query")?.unwrap_or(forwards_query),
            forward_path: flag(Column::ForwardPath, "forward path")?.unwrap_or(false),
            ignore_case: flag(Column::IgnoreCase, "ignore case")?.unwrap_or(options.ignore_case),
            starts_at: self.dates.read(record, Column::StartsAt, "start", self.handler)?,
            expires_at: self.dates.read(record, Column::ExpiresAt, "expiry", self.handler)?,
            history: self.history(record)?,
            ..Row::default()
        };
        self.status(record, &mut row)?;
        self.password(record, &mut row)?;
        self.drop_history(record.line, &mut row);
        Ok(row)
    }

    fn history<'r>(&mut self, record: &RawRow<'r>) -> Result<History<'r>, RowError> {
        let clicks = text(record, Column::Clicks).map(values::count).transpose();
        Ok(History {
            clicks: clicks.map_err(|cause| named("clicks", cause))?.filter(|clicks| *clicks > 0),
            created_at: self.dates.read(
                record,
                Column::CreatedAt,
                "creation date",
                self.handler,
            )?,
            updated_at: self.dates.read(
                record,
                Column::UpdatedAt,
                "date of change",
                self.handler,
            )?,
            owner: text(record, Column::Owner),
            key_id: key_id(record)?,
        })
    }

    fn drop_history(&mut self, line: u64, row: &mut Row<'_>) {
        if !self.options.no_history || row.history == History::default() {
            return;
        }
        self.handler
            .warn(Some(line), "clicks, dates and owners are left out: they need an admin's key");
        // Without its clicks, a link would get back the visits that it has used.
        if let (Some(most), Some(used)) = (row.max_clicks, row.history.clicks) {
            row.max_clicks = Some(most.saturating_sub(used).max(1));
            row.active = row.active.filter(|_| used < most).or((used >= most).then_some(false));
        }
        row.history = History::default();
    }

    fn status(&mut self, record: &RawRow<'_>, row: &mut Row<'_>) -> Result<(), String> {
        let cell = record.get(Column::Status);
        if values::is_any(cell, &DEAD_WORDS) {
            row.active = Some(false);
        } else if !values::is_null(cell) && !values::is_any(cell, &LIVE_WORDS) {
            let unknown = || format!("status: {} is not 301, 302, 307 or 308", quoted(cell));
            row.redirect_status = Some(values::redirect_status(cell).ok_or_else(unknown)?);
            return Ok(());
        }
        row.redirect_status = match (record.dialect, self.options.status) {
            (FileDialect::RedirectRules, None) => Some(301),
            (FileDialect::Nginx, None) => {
                self.handler.warn(
                    None,
                    "a map holds no status, so its links are 302; change that with --status",
                );
                None
            }
            (_, status) => status,
        };
        Ok(())
    }

    fn password<'r>(&mut self, record: &RawRow<'r>, row: &mut Row<'r>) -> Result<(), String> {
        let said = values::flag(record.get(Column::HasPassword));
        let mut is_protected = said.map_err(|cause| named("has password", cause))? == Some(true);
        match text(record, Column::PasswordHash).or(text(record, Column::Password)) {
            None => {}
            Some(hash) if hash.starts_with("$argon2") && !self.options.no_history => {
                row.password_hash = Some(hash);
            }
            Some(hash) if is_concealed(hash) || hash == record.get(Column::PasswordHash) => {
                is_protected = true;
            }
            Some(cell) => match values::flag(cell) {
                Ok(flag) => is_protected |= flag == Some(true),
                Err(_) => row.password = Some(cell),
            },
        }
        if is_protected && row.password.is_none() && row.password_hash.is_none() {
            let text = "had a password that cannot be taken from the file, so it is inactive until you set one";
            self.handler.warn(Some(record.line), text);
            row.active = Some(false);
        }
        Ok(())
    }
}

fn text<'r>(record: &RawRow<'r>, column: Column) -> Option<&'r str> {
    let cell = record.get(column);
    let is_absent = if record.dialect == FileDialect::Shorthop {
        cell.is_empty()
    } else {
        values::is_null(cell)
    };
    (!is_absent).then_some(cell)
}

/// A hash or a row of stars, which as a password nobody would know, or everybody.
fn is_concealed(cell: &str) -> bool {
    let is_digest =
        matches!(cell.len(), 32 | 40 | 64 | 128) && cell.bytes().all(|b| b.is_ascii_hexdigit());
    is_digest || cell.starts_with('$') || cell.chars().all(|c| matches!(c, '*' | '•'))
}

fn key_id(record: &RawRow<'_>) -> Result<Option<KeyId>, String> {
    let cell = text(record, Column::KeyId).filter(|_| record.dialect == FileDialect::Shorthop);
    cell.map(str::parse).transpose().map_err(|cause| format!("key_id: {cause}"))
}

fn limit(record: &RawRow<'_>) -> Result<Option<u64>, String> {
    let cell = Some(record.get(Column::MaxClicks)).filter(|cell| !values::is_unlimited(cell));
    cell.map(values::count).transpose().map_err(|cause| named("visit limit", cause))
}

fn named(name: &str, cause: String) -> String {
    format!("{name}: {cause}")
}
