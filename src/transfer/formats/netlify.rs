//! Netlify's `_redirects`: a source, a target and perhaps a status on each line.

use std::collections::HashMap;

use crate::transfer::ReadError;
use crate::transfer::error::quoted;
use crate::transfer::limits::WILDCARDS_MAX;
use crate::transfer::raw_row::{Column, FIRST_URL_IS_SHORT, FileDialect, RawRow, RowHandler};
use crate::transfer::text::TextFile;
use crate::transfer::values::address::{is_path_or_url, is_url, split_short};

/// No host and code are longer than this, even with every byte of the code escaped.
const PREFIX_MAX_BYTES: usize = 2048;

pub fn is_rule(line: &str) -> bool {
    let mut words = line.split_whitespace();
    let source = words.next().unwrap_or_default();
    is_path_or_url(source) && !source.contains([',', ';', '|']) && words.any(is_path_or_url)
}

pub fn read(text: &TextFile, handler: &mut dyn RowHandler) -> Result<(), ReadError> {
    // Netlify uses the first rule that matches, so a wildcard hides the later rules under it.
    let mut wildcards = HashMap::new();
    text.each_line(|line, rule| {
        let words: Vec<&str> =
            rule.split_whitespace().take_while(|w| !w.starts_with('#')).collect();
        let Some(source) = words.first() else { return Ok(()) };
        let is_short = |prefix: &&str| prefix.len() <= PREFIX_MAX_BYTES;
        let mut parents =
            source.match_indices('/').map(|(at, _)| &source[..at]).take_while(is_short);
        if let Some(earlier) = parents.find_map(|parent| wildcards.get(parent)) {
            return handler.bad(line, format!("never reached: line {earlier} matches first"));
        }
        let prefix = source.strip_suffix("/*").filter(|prefix| !prefix.is_empty());
        if let Some(prefix) = prefix.filter(|prefix| is_short(prefix) && !has_condition(&words)) {
            if wildcards.len() == WILDCARDS_MAX {
                let cause = format!("more than {WILDCARDS_MAX} wildcard rules; split the file");
                return Err(ReadError::line(line, cause));
            }
            wildcards.insert(prefix.to_owned(), line);
        }
        if words.len() == 2 && words.iter().all(|word| is_url(word) && !word.ends_with('*')) {
            handler.warn(Some(line), FIRST_URL_IS_SHORT);
        }
        match raw_row(line, &words) {
            Ok(raw_row) => handler.row(&raw_row),
            Err(cause) => handler.bad(line, cause),
        }
    })
}

fn raw_row<'a>(line: u64, words: &[&'a str]) -> Result<RawRow<'a>, String> {
    let (source, target, status) = match *words {
        [_] => return Err("the rule has no target".into()),
        [_, query, ..] if !is_path_or_url(query) && query.contains('=') => {
            return Err(condition_error(query));
        }
        [_, _, .., last] if last.contains('=') => return Err(condition_error(last)),
        [source, target] => (source, target, ""),
        [source, target, status] => (source, target, status.trim_end_matches('!')),
        _ => return Err("more than a source, a target and a status".into()),
    };
    if status == "200" {
        return Err("status 200 is a rewrite, not a redirect".into());
    }
    let mut raw_row = RawRow::new(line, FileDialect::RedirectRules);
    let (source, target) = match (source.strip_suffix('*'), target.strip_suffix("/:splat")) {
        (Some(source), Some(target)) if source.ends_with('/') => {
            raw_row.set(Column::ForwardPath, "true");
            (source, if target.is_empty() { "/" } else { target })
        }
        _ => (source, target),
    };
    if source.contains('*') {
        return Err("a wildcard is kept only in the form /from/* /to/:splat".into());
    }
    if source.contains("/:")
        || target.contains("/:")
        || target.contains("=:")
        || target.contains(":splat")
    {
        return Err("the rule has a placeholder, which a link cannot fill in".into());
    }
    // Netlify matches with and without a last slash, and so does a code that has none.
    let is_root = split_short(source).1.is_empty();
    raw_row.set(Column::ShortUrl, if is_root { source } else { source.trim_end_matches('/') });
    raw_row.set(Column::Url, target);
    raw_row.set(Column::Status, status);
    Ok(raw_row)
}

fn has_condition(words: &[&str]) -> bool {
    words.iter().any(|word| word.contains('=') && !is_path_or_url(word))
}

fn condition_error(word: &str) -> String {
    format!("the rule has the condition {}, which a link cannot keep", quoted(word))
}
