//! Turns rows into links and patterns: the one place where text becomes their fields.

mod dates;
mod fields;
mod labels;
mod order;
mod patterns;
mod products;
mod short_address;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

pub(super) use dates::{DateOrders, DateReader};
use fields::{is_only_pattern, is_restricted};
use labels::Occurrences;
use order::{Placement, RuleOrder};
use short_address::ShortAddress;

use super::dialect::FileDialect;
use super::error::RowError;
use super::facts::FileFacts;
use super::limits::ROOTS_MAX;
use super::raw_row::{Column, RawRow, RowHandler};
use super::row_limit::RowLimit;
use super::{BadAddress, FileItem, ItemHandler, Origin, ReadError, ReadOptions};
use crate::link::Code;
use crate::link::fields::{IfExists, LinkInput, Patch};

pub(super) struct Interpreter<'a> {
    options: &'a ReadOptions,
    is_workbook: bool,
    dates: DateReader<'a>,
    facts: &'a OnceCell<FileFacts>,
    handler: &'a mut dyn ItemHandler,
    /// Normalized hosts by their spelling in the file, since parsing one costs more than the rest of a row.
    hosts: HashMap<String, String>,
    /// The other hosts that have been handed on.
    other_hosts: HashSet<String>,
    limit: RowLimit,
    order: RuleOrder,
    occurrences: Occurrences,
}

impl RowHandler for Interpreter<'_> {
    fn row(&mut self, row: &RawRow<'_>) -> Result<(), ReadError> {
        let cause = match self.interpret_product(row) {
            Ok(()) => return Ok(()),
            Err(RowError::Fatal(error)) => return Err(error),
            Err(RowError::Bad(cause)) => cause,
        };
        let at = short_address::first(row, &mut LinkInput::default()).ok();
        let domain = self.domain(row, at.as_ref().and_then(|at| at.host)).ok();
        if let (Some(domain), Some(pattern), true) =
            (&domain, row.entry.pattern, row.entry.is_ordered)
        {
            self.order.add_bad(self.scope(domain), row.line, pattern)?;
        }
        let address = match (&domain, at.as_ref().and_then(|at| at.code.as_ref())) {
            (Some(domain), Some(code)) => {
                BadAddress::Link { domain: domain.as_deref(), code: code.as_str() }
            }
            _ if row.entry.refusal.is_some() => BadAddress::None,
            _ => BadAddress::Unknown,
        };
        if row.entry.is_copy { Ok(()) } else { self.emit(row, FileItem::Bad(cause, address)) }
    }

    fn bad(&mut self, line: u64, cause: String) -> Result<(), ReadError> {
        self.limit.count_row()?;
        self.handler.item(Origin::line(line), FileItem::Bad(cause, BadAddress::Unknown))
    }

    fn host(&mut self, line: u64, domain: &str, host: &str) -> Result<(), ReadError> {
        match short_address::host(&mut self.hosts, domain) {
            _ if self.options.domain.is_some() => Ok(()),
            Ok(domain) => self.emit_host(line, &domain, host.into()),
            Err(cause) => self.bad(line, cause),
        }
    }

    fn warn(&mut self, line: Option<u64>, text: &str) {
        self.handler.warn(line, text);
    }
}

impl<'a> Interpreter<'a> {
    pub fn new(
        options: &'a ReadOptions,
        is_workbook: bool,
        dates: DateReader<'a>,
        facts: &'a OnceCell<FileFacts>,
        handler: &'a mut dyn ItemHandler,
    ) -> Self {
        let ((hosts, other_hosts, order, occurrences), limit) =
            (Default::default(), RowLimit::new(options));
        Self {
            options,
            is_workbook,
            dates,
            facts,
            handler,
            hosts,
            other_hosts,
            limit,
            order,
            occurrences,
        }
    }

    /// Hands on the patterns, whose order is known only now.
    pub fn finish(self) -> Result<(), ReadError> {
        let mut patterns = self.order.into_patterns();
        patterns.try_for_each(|(line, it)| {
            self.handler.item(Origin::line(line), FileItem::Pattern(&it))
        })
    }

    fn facts(&self) -> Result<&'a FileFacts, ReadError> {
        let mut scanned = FileFacts::default();
        if self.facts.get().is_none() {
            (self.dates.scan_file)(&mut scanned)?;
        }
        Ok(self.facts.get_or_init(|| scanned))
    }

    /// Hands on one item for each address that the row has. `rank` orders it if it is a pattern.
    fn interpret(&mut self, row: &RawRow<'_>, rank: usize) -> Result<(), RowError> {
        if let Some(cause) = row.entry.refusal {
            return Err(RowError::Bad(cause.into()));
        }
        let mut link = self.read_link(row)?;
        if is_only_pattern(row) {
            link.domain = self.domain(row, None)?;
            return self.add_pattern(row, &link, None, rank);
        }
        let first = short_address::first(row, &mut link)?;
        let others = short_address::others(row, &first)?;
        if let Some(text) = first.warning(row) {
            self.handler.warn(Some(row.line), text);
        }
        for address in [first].into_iter().chain(others) {
            self.interpret_at(row, address, &mut link, rank)?;
            // The file has one total for all of a row's addresses.
            link.clicks = None;
        }
        Ok(())
    }

    fn interpret_at(
        &mut self,
        row: &RawRow<'_>,
        at: ShortAddress<'_>,
        link: &mut LinkInput,
        rank: usize,
    ) -> Result<(), RowError> {
        link.domain = self.domain(row, at.host)?;
        link.alias = at.code.as_ref().map(|code| code.as_str().into());
        link.match_query = at.code.as_ref().is_some_and(Code::has_query).then_some(true);
        if let Some(code) = at.code.as_ref().filter(|_| self.is_workbook) {
            short_address::check_not_a_date(code)?;
        }
        if let (FileDialect::Kutt, Some(domain)) = (row.dialect, self.scope(&link.domain)) {
            self.emit_host(row.line, &domain, format!("www.{domain}"))?;
        }
        let has_conditions = row.entry.pattern.is_some_and(|pattern| pattern.conditions.is_some());
        let placement = match (at.code.is_some() || at.is_root) && row.entry.is_ordered {
            _ if has_conditions || (at.is_root && link.forward_path == Patch::Set(true)) => {
                Placement::Pattern
            }
            true => self.order.place(self.scope(&link.domain), row.line, at.code.as_ref(), link)?,
            false => Placement::Link,
        };
        if placement == Placement::Pattern {
            return self.add_pattern(row, link, at.code.as_ref(), rank);
        }
        if at.is_root {
            return self.emit_root(row, link);
        }
        if at.code.is_none() {
            self.label_generated(row, link);
        }
        let corrected = self.corrected(row, link);
        if let Some(name) = &self.options.sync {
            labels::make_whole(link, name, row, self.facts()?.columns);
        }
        Ok(self.emit(row, FileItem::Link(link, corrected))?)
    }

    fn label_generated(&mut self, row: &RawRow<'_>, link: &mut LinkInput) {
        link.code_length = self.options.code_length;
        if self.options.distinct || self.options.sync.is_some() {
            link.import_key = Patch::Set(self.occurrences.import_key(row, link, self.options));
            return;
        }
        // A row without a code reuses a link to its target, so a second run makes no second link.
        link.if_exists = Some(IfExists::Reuse);
        if is_restricted(link) {
            let text = "has no code but a limit, so a second run may make it again; --distinct prevents that";
            self.handler.warn(Some(row.line), text);
        }
    }

    fn emit_root(&mut self, row: &RawRow<'_>, link: &LinkInput) -> Result<(), RowError> {
        if is_restricted(link) {
            let cause = "a domain's root cannot be inactive, or have a password or a limit";
            return Err(RowError::Bad(cause.into()));
        }
        // A root_url is a 302 without the query, and belongs to no synced list.
        let has_own_status =
            row.columns.has(Column::Status) && link.redirect_status != Patch::Set(302);
        let needs_more = has_own_status || link.forward_query == Patch::Set(true);
        let wants_pattern = (row.dialect.is_redirect_list() && needs_more)
            || link.url.is_absent()
            || self.options.sync.is_some();
        let pattern =
            wants_pattern.then(|| patterns::of_row(None, link, None, self.options)).transpose()?;
        Ok(self.emit(row, FileItem::Root(link, pattern.as_ref()))?)
    }

    fn add_pattern(
        &mut self,
        row: &RawRow<'_>,
        link: &LinkInput,
        code: Option<&Code>,
        rank: usize,
    ) -> Result<(), RowError> {
        let pattern = patterns::of_row(row.entry.pattern, link, code, self.options)?;
        let place = order::Place { line: row.line, rank, is_ordered: row.entry.is_ordered };
        self.order.add(self.scope(&link.domain), place, pattern, code.map(|code| (code, link)))?;
        Ok(self.limit.count_row()?)
    }

    fn emit(&mut self, row: &RawRow<'_>, item: FileItem<'_>) -> Result<(), ReadError> {
        self.limit.count_row()?;
        self.handler.item(Origin { line: row.line, cells: &row.named_cells }, item)
    }

    fn emit_host(&mut self, line: u64, domain: &str, host: String) -> Result<(), ReadError> {
        if self.other_hosts.len() == ROOTS_MAX {
            return Err(ReadError::line(
                line,
                format!("more than {ROOTS_MAX} other hosts; split the file"),
            ));
        }
        if self.other_hosts.insert(host.clone()) {
            self.handler.item(Origin::line(line), FileItem::Host { domain, host: &host })?;
        }
        Ok(())
    }

    /// Returns the row's domain, given the host of its short URL.
    fn domain(&mut self, row: &RawRow<'_>, host: Option<&str>) -> Result<Option<String>, String> {
        let chosen = self.options.domain.as_deref().filter(|_| !row.entry.keeps_host);
        let host = chosen.or(host).or(short_address::domain(row));
        host.map(|host| short_address::host(&mut self.hosts, host)).transpose()
    }

    /// Returns a domain, or `None` for the default one by any name.
    fn scope(&self, domain: &Option<String>) -> Option<String> {
        domain.clone().filter(|_| *domain != self.options.default_domain)
    }
}
