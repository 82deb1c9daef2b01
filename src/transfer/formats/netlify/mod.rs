//! Netlify's redirects. `_redirects` has one on each line:
//!
//! ```text
//! source [name=value …] target [status[!]] [Condition=a,b …]
//! ```

pub mod toml;

use std::collections::BTreeMap;

use super::listed::{LinkForm, ListedRule, NamedHosts};
use crate::link::rules::ConditionsJson;
use crate::pattern::PatternJson;
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::quoted;
use crate::transfer::raw_row::{Column, FIRST_URL_IS_SHORT, RowHandler};
use crate::transfer::text::TextFile;
use crate::transfer::values::address::{self, is_path_or_url, is_url, split_short};
use crate::transfer::{Corrected, ReadError, ReadOptions};

/// One redirect, from either file.
#[derive(Default)]
struct Redirect<'a> {
    line: u64,
    source: &'a str,
    query: Vec<(&'a str, &'a str)>,
    target: &'a str,
    status: String,
    /// Each with its values, between commas.
    conditions: Vec<(&'a str, String)>,
}

pub fn is_rule(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let source = words.next().unwrap_or_default();
    is_path_or_url(source) && !source.contains([',', ';', '|']) && words.any(is_path_or_url)
}

pub fn read(
    text: &TextFile,
    options: &ReadOptions,
    handler: &mut dyn RowHandler,
) -> Result<(), ReadError> {
    let mut hosts = NamedHosts::default();
    text.each_line(|line, rule| match is_url(rule).then(|| parse(line, rule)) {
        Some(Ok(Some(redirect))) => hosts.add(&redirect.rule(), options),
        _ => Ok(()),
    })?;
    text.each_line(|line, rule| match parse(line, rule) {
        Ok(Some(redirect)) => {
            let is_two_urls =
                is_url(redirect.source) && is_url(redirect.target) && redirect.status.is_empty();
            if is_two_urls && !redirect.source.ends_with('*') {
                handler.warn(Some(line), FIRST_URL_IS_SHORT);
            }
            redirect.emit(&hosts, handler)
        }
        Ok(None) => Ok(()),
        Err(cause) => handler.bad(line, cause.into()),
    })
}

fn parse(line: u64, rule: &str) -> Result<Option<Redirect<'_>>, &'static str> {
    /// More than a source, a target, a status, and the most parameters and conditions that are kept.
    const WORDS_MAX: usize = 64;
    let mut words = rule
        .split_whitespace()
        .take_while(|word| !word.starts_with('#'))
        .take(WORDS_MAX)
        .peekable();
    let Some(source) = words.next() else { return Ok(None) };
    let is_pair = |word: &&str| word.contains('=') && !is_path_or_url(word);
    let query = std::iter::from_fn(|| words.next_if(is_pair)?.split_once('=')).collect();
    let target = words.next().ok_or("the rule has no target")?;
    let status =
        words.next_if(|word| !is_pair(word)).unwrap_or_default().trim_end_matches('!').into();
    let conditions =
        words.map(|word| word.split_once('=').map(|(name, values)| (name, values.into())));
    let conditions =
        conditions.collect::<Option<_>>().ok_or("more than a source, a target and a status")?;
    Ok(Some(Redirect { line, source, query, target, status, conditions }))
}

impl Redirect<'_> {
    fn emit(&self, hosts: &NamedHosts, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
        let rule = self.rule();
        let mut row = rule.row(FileDialect::Netlify);
        // A link's rules come from the conditions of the rows above it.
        row.set(Column::Rules, "");
        hosts.emit(row, handler)
    }

    fn rule(&self) -> ListedRule<'_> {
        let Self { line, target, ref status, .. } = *self;
        let (host, path) = split_short(self.source);
        let decoded = |text| address::decode(text).map_or(text.into(), String::from);
        let query: BTreeMap<_, _> =
            self.query.iter().map(|(name, value)| (decoded(name), decoded(value))).collect();
        let (conditions, unkept) = self.conditions();
        let refusal = match status.as_str() {
            "200" => Some("status 200 is a rewrite, not a redirect".into()),
            "404" => Some("status 404 serves a page, and is no redirect".into()),
            _ if path.contains('?') => {
                Some("Netlify matches a query only as name=value after the source".into())
            }
            _ => unkept.map(|name| {
                format!("the rule has the condition {}, which cannot be kept", quoted(name))
            }),
        };
        let target = if status == "410" { "" } else { target };
        let link = self.link(path, target);
        let url = Some(target).filter(|it| !it.is_empty()).map(String::from);
        let pattern = PatternJson {
            path: Some(format!("/{path}")),
            query,
            conditions,
            url,
            ..PatternJson::default()
        };
        // Netlify drops the visitor's query if the target has one.
        let forward_query = matches!(status.as_str(), "" | "301" | "302") && !target.contains('?');
        let target_slash = link.as_ref().is_some_and(|it| it.forward_path && it.target != "/");
        ListedRule {
            line,
            host: host.map(Into::into),
            keeps_host: false,
            link,
            pattern: Some(pattern),
            status: Some(status.into()),
            forward_query,
            refusal,
            corrected: Corrected { forward_query, target_slash, ..Corrected::default() },
        }
    }

    /// Returns the conditions, and the name of one that cannot be kept.
    fn conditions(&self) -> (Option<ConditionsJson>, Option<&str>) {
        let (mut conditions, mut unkept) = (ConditionsJson::default(), None);
        for (name, values) in &self.conditions {
            let values = Some(values.split(',').map(|value| value.trim().to_owned()).collect());
            match name.to_ascii_lowercase().as_str() {
                "country" => conditions.country = values,
                "language" => conditions.language = values,
                _ => unkept = Some(*name),
            }
        }
        ((!self.conditions.is_empty()).then_some(conditions), unkept)
    }

    /// Returns the link that does the same, apart from the conditions.
    fn link<'a>(&self, path: &str, target: &'a str) -> Option<LinkForm<'a>> {
        let is_placeholder =
            |it: &str| it.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_alphabetic));
        let splat = path
            .strip_suffix("/*")
            .zip(target.strip_suffix(":splat").filter(|it| it.ends_with('/')));
        let splat = splat.filter(|(_, start)| !start.contains(['?', '#']) && self.query.is_empty());
        let (path, target) = splat.unwrap_or((path, target));
        let has_holes = path.split('/').chain(self.query.iter().map(|it| it.1)).any(is_placeholder);
        if has_holes || path.contains('*') || target.contains(":splat") {
            return None;
        }
        // Netlify matches with and without a last slash, and so does a code that has none.
        let mut path = format!("/{}", path.trim_end_matches('/'));
        for (at, (name, value)) in self.query.iter().enumerate() {
            path += &format!("{}{name}={value}", if at == 0 { '?' } else { '&' });
        }
        Some(LinkForm {
            path: path.into(),
            target: target.into(),
            forward_path: splat.is_some(),
            ..LinkForm::default()
        })
    }
}
