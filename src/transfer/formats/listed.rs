//! One rule of a site's list of redirects, as the readers of such lists hand it on.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::link::Host;
use crate::pattern::PatternJson;
use crate::transfer::dialect::FileDialect;
use crate::transfer::limits::NAMED_HOSTS_MAX;
use crate::transfer::raw_row::{Column, ListEntry, RawRow, RowHandler};
use crate::transfer::{Corrected, ReadError, ReadOptions};

/// It has a link's form, a pattern's, or both.
#[derive(Default)]
pub struct ListedRule<'a> {
    pub line: u64,
    pub host: Option<Cow<'a, str>>,
    /// The host is a condition, which `--domain` does not replace.
    pub keeps_host: bool,
    pub link: Option<LinkForm<'a>>,
    /// Only what it matches, its conditions and its target count.
    pub pattern: Option<PatternJson>,
    /// `None` if the format has none.
    pub status: Option<Cow<'a, str>>,
    pub forward_query: bool,
    /// Why the rule is bad. It still hides the later ones that it matches.
    pub refusal: Option<String>,
    pub corrected: Corrected,
}

#[derive(Default)]
pub struct LinkForm<'a> {
    /// As in a URL: with a first slash, escaped, and perhaps with a query.
    pub path: Cow<'a, str>,
    pub target: Cow<'a, str>,
    pub forward_path: bool,
    pub exact_path: bool,
    /// `None` if the format cannot say.
    pub ignore_case: Option<bool>,
}

impl ListedRule<'_> {
    pub fn row(&self, dialect: FileDialect) -> RawRow<'_> {
        let mut row = RawRow::new(self.line, dialect);
        row.entry = ListEntry {
            pattern: self.pattern.as_ref(),
            is_ordered: true,
            refusal: self.refusal.as_deref(),
            is_copy: false,
            keeps_host: self.keeps_host,
            corrected: self.corrected,
        };
        row.set(Column::Domain, self.host.as_deref().unwrap_or_default());
        row.set_switch(Column::ForwardQuery, self.forward_query);
        self.status.iter().for_each(|status| row.set(Column::Status, status));
        if let Some(LinkForm { path, target, forward_path, exact_path, ignore_case }) = &self.link {
            row.set(Column::ShortUrl, path);
            row.set(Column::Url, target);
            row.set_switch(Column::ForwardPath, *forward_path);
            row.set_switch(Column::ExactPath, *exact_path);
            ignore_case.iter().for_each(|is_on| row.set_switch(Column::IgnoreCase, *is_on));
        }
        row
    }
}

/// Returns why a redirect is bad that not every visitor gets to.
pub fn guarded_by(line: u64) -> String {
    format!("line {line} keeps some visitors from this redirect; take it out if all may have it")
}

/// Writes a decoded path as a [`LinkForm`] has it.
pub fn escape_path(path: &str) -> Cow<'_, str> {
    match path.contains(['%', '?', '*']) {
        true => path.replace('%', "%25").replace('?', "%3F").replace('*', "%2A").into(),
        false => path.into(),
    }
}

/// The hosts that some rules of a site name. Its other rules hold on those hosts too.
#[derive(Default)]
pub struct NamedHosts(BTreeSet<Host>);

impl NamedHosts {
    pub fn add(&mut self, rule: &ListedRule<'_>, options: &ReadOptions) -> Result<(), ReadError> {
        let is_replaced = options.domain.is_some() && !rule.keeps_host;
        let usual = options.domain.as_deref().or(options.default_domain.as_deref());
        let host = rule.host.as_deref().and_then(|host| Host::parse(host).ok());
        self.0.extend(
            host.filter(|it| !is_replaced && rule.refusal.is_none() && Some(it.as_str()) != usual),
        );
        if self.0.len() > NAMED_HOSTS_MAX {
            let cause = format!("more than {NAMED_HOSTS_MAX} hosts are named; split the file");
            return Err(ReadError::line(rule.line, cause));
        }
        Ok(())
    }

    /// Hands on a row and, if it names no host, a copy for each of these.
    pub fn emit<'a>(
        &'a self,
        mut row: RawRow<'a>,
        handler: &mut dyn RowHandler,
    ) -> Result<(), ReadError> {
        handler.row(&row)?;
        if !row.get(Column::Domain).is_empty() {
            return Ok(());
        }
        (row.entry.is_copy, row.entry.keeps_host) = (true, true);
        self.0.iter().try_for_each(|host| {
            row.set(Column::Domain, host.as_str());
            handler.row(&row)
        })
    }
}
