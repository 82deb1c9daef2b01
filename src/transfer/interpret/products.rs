//! Brings the rows of products with columns of their own into the form that all others have.

use super::Interpreter;
use super::fields::{flag, is_status_word};
use crate::pattern::{PatternJson, escape_regex};
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::RowError;
use crate::transfer::facts::cloudflare_source;
use crate::transfer::formats::pcre;
use crate::transfer::raw_row::{Column, RawRow};
use crate::transfer::values::{self, address};

impl Interpreter<'_> {
    pub(super) fn interpret_product(&mut self, row: &RawRow<'_>) -> Result<(), RowError> {
        let has_subpath_columns =
            [Column::Subpaths, Column::Subdomains].map(|it| values::is_set(row.get(it)));
        match row.dialect {
            FileDialect::Cloudflare => self.interpret_cloudflare(row.clone()),
            _ if has_subpath_columns.contains(&true) => {
                Err(RowError::Bad("Cloudflare's columns need its source_url and target_url".into()))
            }
            FileDialect::WordPress => self.interpret_wordpress(row.clone()),
            _ if flag(row, Column::Regex, "regex")? == Some(true) => {
                self.interpret_regex(row.clone())
            }
            _ => self.interpret(row, 0),
        }
    }

    /// The longest source wins, whatever the order of the rows.
    fn interpret_cloudflare(&mut self, row: RawRow<'_>) -> Result<(), RowError> {
        let (facts, (host, path)) = (self.facts()?, cloudflare_source(&row));
        let subpaths = flag(&row, Column::Subpaths, "subpath matching")? == Some(true);
        let keeps_suffix =
            flag(&row, Column::KeepsPathSuffix, "preserve path suffix")? != Some(false);
        if flag(&row, Column::Subdomains, "include subdomains")? == Some(true) {
            if facts.subdomains.get(&host) != Some(&true) {
                let cause = "includes subdomains, but other rows of its host do not, and a domain has all or none";
                return Err(RowError::Bad(cause.into()));
            }
            if self.options.no_history {
                return Err(RowError::Bad("including subdomains needs an admin's key".into()));
            }
            let domain = self.domain(&row, Some(&host))?.unwrap_or_default();
            self.emit_host(row.line, &domain, format!("*.{domain}"))?;
        }
        let (source, target, mut row) = (format!("/{path}"), row.get(Column::Url), row);
        if subpaths || path.is_empty() {
            row.set(Column::Domain, &host);
            row.set(Column::ShortUrl, &source);
        }
        // After a target that ends in a slash, Cloudflare has no second one.
        row.set_switch(
            Column::ExactPath,
            facts.has_subpaths && !(subpaths && target.ends_with('/')),
        );
        row.set_switch(Column::ForwardPath, subpaths);
        // A link would come before the pattern of a longer source.
        let below = format!("{host}/{path}/");
        let hides_longer = facts
            .dropping_sources
            .range(below.clone()..)
            .next()
            .is_some_and(|it| it.starts_with(&below));
        let pattern = (subpaths && (!keeps_suffix || hides_longer || path.is_empty()))
            .then(|| subpath_pattern(source.trim_end_matches('/'), target, keeps_suffix))
            .transpose()?;
        if let Some(pattern) = &pattern {
            row.entry.pattern = Some(pattern);
            row.set(Column::ShortUrl, "");
        }
        self.interpret(&row, usize::MAX - path.len())
    }

    /// Its export has the status under `code`, and a word under `status`.
    fn interpret_wordpress(&mut self, mut row: RawRow<'_>) -> Result<(), RowError> {
        let (code, status) = (row.get(Column::Code), row.get(Column::Status));
        if values::count(code).is_ok() && (status.is_empty() || is_status_word(status)) {
            row.set_switch(Column::Disabled, status.eq_ignore_ascii_case("disabled"));
            row.set(Column::Status, code);
            row.set(Column::Code, "");
        }
        if row.get(Column::Url) == "/unknown" {
            return Err(RowError::Bad(
                "the redirect has conditions that the export leaves out".into(),
            ));
        }
        if !self.options.ignore_case {
            self.handler.warn(
                None,
                "the file does not say whether case was ignored; if it was, give --ignore-case",
            );
        }
        match flag(&row, Column::Regex, "regex")? {
            Some(true) => self.interpret_regex(row),
            _ => self.interpret(&row, 0),
        }
    }

    /// WordPress replaces what the regex matches in the path and the query, and keeps the rest.
    fn interpret_regex(&mut self, row: RawRow<'_>) -> Result<(), RowError> {
        let source = Some(row.get(Column::ShortUrl))
            .filter(|it| !it.is_empty())
            .unwrap_or(row.get(Column::Code));
        let (url, is_wordpress) = (row.get(Column::Url), row.dialect == FileDialect::WordPress);
        let takes_all = ["$", ".*", ".*)", ".+)"].iter().any(|ending| source.ends_with(ending));
        let starts_path = source.starts_with(['^', '/'])
            || source.starts_with("(.*)")
            || source.starts_with(".*");
        if source.is_empty() || (is_wordpress && !url.is_empty() && !(takes_all && starts_path)) {
            return Err(RowError::Bad(
                "the regular expression must match the whole path, from ^ to $".into(),
            ));
        }
        let regex = if is_wordpress && source.starts_with('/') {
            format!("^{source}")
        } else {
            source.into()
        };
        let passes_query = is_wordpress && pcre::passes_query(&regex, url)?;
        let ignore_case =
            flag(&row, Column::IgnoreCase, "ignore case")?.unwrap_or(self.options.ignore_case);
        let (regex, url) =
            (Some(pcre::translate(&regex, ignore_case)?), (!url.is_empty()).then(|| url.into()));
        let (pattern, mut row) = (PatternJson { regex, url, ..PatternJson::default() }, row);
        row.entry.pattern = Some(&pattern);
        [Column::ShortUrl, Column::Code, Column::Url]
            .into_iter()
            .for_each(|column| row.set(column, ""));
        if passes_query {
            row.set_switch(Column::ForwardQuery, true);
        }
        self.interpret(&row, 0)
    }
}

fn subpath_pattern(source: &str, target: &str, keeps_suffix: bool) -> Result<PatternJson, String> {
    let (base, rest) = target.split_at(target.find(['?', '#']).unwrap_or(target.len()));
    let below = if base.ends_with('/') { "(?:/(.*))?" } else { "(/.*)?" };
    let regex = format!("(?s)^{}{below}$", escape_regex(&address::decode(source)?));
    let url = [base, rest].map(|part| part.replace('$', "$$")).join(if keeps_suffix {
        "${1}"
    } else {
        ""
    });
    Ok(PatternJson { regex: Some(regex), url: Some(url), ..PatternJson::default() })
}
