//! Makes a row's pattern.

use super::fields::is_restricted;
use crate::link::fields::{LinkInput, Patch};
use crate::link::{Code, QueryMerge, query};
use crate::pattern::{PatternJson, escape_regex};
use crate::transfer::ReadOptions;
use crate::transfer::values::address;

/// Completes what the reader has `given` with the settings in `link`. If it has given nothing, the
/// pattern does what the link would do at `code`, or at the root.
pub(super) fn of_row(
    given: Option<&PatternJson>,
    link: &LinkInput,
    code: Option<&Code>,
    options: &ReadOptions,
) -> Result<PatternJson, String> {
    if is_restricted(link) || !link.rules.is_absent() {
        return Err("a pattern cannot be inactive, or have rules, a password or a limit".into());
    }
    let mut pattern = given.cloned().unwrap_or_else(|| of_link(link, code));
    pattern.url = pattern
        .url
        .map(|url| address::absolute_template(&url, options.target_base.as_ref()))
        .transpose()?;
    pattern.redirect_status = Some(link.redirect_status.value().copied().unwrap_or(302));
    pattern.forward_query = Some(link.forward_query == Patch::Set(true));
    pattern.query_merge =
        link.query_merge.value().copied().filter(|merge| *merge != QueryMerge::Append);
    Ok(pattern)
}

fn of_link(link: &LinkInput, code: Option<&Code>) -> PatternJson {
    let is_on = |switch: Patch<bool>| switch == Patch::Set(true);
    let (path, sent) = code.map_or(("", ""), |code| code.as_str().split_at(code.path().len()));
    let text = |sent| String::from_utf8_lossy(&Vec::from_iter(query::decoded(sent))).into_owned();
    let query =
        query::parameters(sent.trim_start_matches('?')).map(|it| (text(it.name), text(it.value)));
    let mut url = link.url.value().map(|url| url.replace('$', "$$"));
    let end = match url.as_mut().filter(|_| is_on(link.forward_path)) {
        Some(url) => {
            let end = url.find(['?', '#']).unwrap_or(url.len());
            url.insert_str(end, if url[..end].ends_with('/') { "${1}" } else { "/${1}" });
            "(.*)"
        }
        None if is_on(link.forward_path) => ".*",
        None if is_on(link.exact_path) || path.is_empty() => "",
        None => "/?",
    };
    let case = if is_on(link.ignore_case) && !path.is_empty() { "(?i)" } else { "" };
    let regex = Some(format!("{case}^/{}{end}$", escape_regex(path)));
    PatternJson { regex, query: query.collect(), url, ..PatternJson::default() }
}
