//! The `redirects` of `vercel.json`.

mod source;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use self::source::Source;
use super::listed::{LinkForm, ListedRule, NamedHosts};
use super::pcre;
use crate::link::rules::{ConditionsJson, QueryValue};
use crate::pattern::PatternJson;
use crate::transfer::dialect::FileDialect;
use crate::transfer::error::quoted;
use crate::transfer::raw_row::{Column, RowHandler};
use crate::transfer::text::{LineCounter, TextFile};
use crate::transfer::values::address::is_host;
use crate::transfer::{Corrected, ReadError, ReadOptions};

const COUNTRY_HEADER: &str = "x-vercel-ip-country";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration<'a> {
    #[serde(borrow)]
    redirects: Vec<&'a RawValue>,
    #[serde(borrow)]
    rewrites: Vec<&'a RawValue>,
    #[serde(borrow)]
    routes: Vec<&'a RawValue>,
    clean_urls: bool,
    trailing_slash: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Redirect {
    source: String,
    destination: String,
    permanent: Option<bool>,
    status_code: Option<u16>,
    #[serde(default)]
    has: Vec<Condition>,
    #[serde(default)]
    missing: Vec<Value>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    #[serde(default)]
    key: String,
    value: Option<Value>,
}

/// Tells Vercel's file from any other JSON that has a list of sources and destinations.
pub fn is_configuration(text: &TextFile, head: &str) -> bool {
    let has_keys = |keys: [&str; 2]| keys.iter().all(|key| head.contains(key));
    let may_be = has_keys(["\"source\"", "\"destination\""]) || has_keys(["\"routes\"", "\"src\""]);
    let whole = may_be.then(|| text.whole().ok()).flatten().unwrap_or_default();
    serde_json::from_str(&whole).is_ok_and(
        |Configuration { redirects, rewrites, routes, .. }| {
            let is_redirect =
                |item: &&RawValue| serde_json::from_str::<Redirect>(item.get()).is_ok();
            let has_path = |item: &&RawValue| item.get().contains("\"/");
            !rewrites.is_empty()
                || !routes.is_empty()
                || redirects.iter().filter(|it| has_path(it)).any(is_redirect)
        },
    )
}

pub fn read(
    text: &TextFile,
    options: &ReadOptions,
    handler: &mut dyn RowHandler,
) -> Result<(), ReadError> {
    let whole = text.whole()?;
    let configuration: Configuration<'_> = serde_json::from_str(&whole)
        .map_err(|error| ReadError::line(error.line() as u64, super::json::syntax_error(&error)))?;
    if configuration.clean_urls || configuration.trailing_slash.is_some() {
        handler.warn(None, "the redirects that cleanUrls and trailingSlash make are left out");
    }
    let mut lines = LineCounter::new(&whole);
    let mut line_of =
        |item: &RawValue| lines.line_at(item.get().as_ptr().addr() - whole.as_ptr().addr());
    let (mut rules, mut hosts) = (Vec::new(), NamedHosts::default());
    for item in &configuration.redirects {
        let (line, redirect) = (line_of(item), serde_json::from_str::<Redirect>(item.get()));
        let without_place =
            |error: serde_json::Error| error.to_string().split(" at line ").take(1).collect();
        let rule = redirect.map_err(without_place).and_then(|redirect| redirect.rule(line));
        rule.iter().try_for_each(|rule| hosts.add(rule, options))?;
        rules.push((line, rule));
    }
    let unread = [
        (&configuration.rewrites, "a rewrite is not a redirect"),
        (&configuration.routes, "routes are not read; write a redirect under redirects"),
    ];
    for (items, cause) in unread {
        let refused =
            |line| ListedRule { line, refusal: Some(cause.into()), ..ListedRule::default() };
        items
            .iter()
            .try_for_each(|item| handler.row(&refused(line_of(item)).row(FileDialect::Vercel)))?;
    }
    rules.into_iter().try_for_each(|(line, rule)| match rule {
        Ok(rule) => {
            let mut row = rule.row(FileDialect::Vercel);
            row.set(Column::QueryMerge, "target");
            row.set(Column::Rules, "");
            hosts.emit(row, handler)
        }
        Err(cause) => handler.bad(line, cause),
    })
}

impl Redirect {
    fn rule(&self, line: u64) -> Result<ListedRule<'static>, String> {
        let status = match (self.permanent, self.status_code) {
            (Some(_), Some(_)) => return Err("give either permanent or statusCode".into()),
            (permanent, status) => status.or(permanent.map(|is| if is { 308 } else { 307 })),
        };
        let source = Source::parse(&self.source)?;
        let url = source.template(&self.destination)?;
        let mut rule = ListedRule {
            line,
            link: source.literal.filter(|_| !url.contains('$')).map(|path| LinkForm {
                path: path.into(),
                target: url.clone().into(),
                exact_path: true,
                ..LinkForm::default()
            }),
            status: Some(status.map(|status| status.to_string()).unwrap_or_default().into()),
            forward_query: true,
            refusal: self
                .missing
                .first()
                .map(|_| "a condition under missing cannot be kept".into()),
            corrected: Corrected {
                status: self.status_code.is_none(),
                forward_query: true,
                ..Corrected::default()
            },
            ..ListedRule::default()
        };
        let mut conditions = ConditionsJson::default();
        for condition in &self.has {
            let key = if condition.key.is_empty() { &condition.r#type } else { &condition.key };
            let fills_target = url.contains(&format!(":{key}"));
            if fills_target || condition.apply(&mut rule, &mut conditions).is_none() {
                let name = format!("{} {}", condition.r#type, condition.key);
                rule.refusal =
                    Some(format!("the condition on {} cannot be kept", quoted(name.trim())));
            }
        }
        let has_conditions = conditions != ConditionsJson::default() || rule.refusal.is_some();
        let (regex, conditions) =
            (Some(pcre::translate(&source.regex, false)?), has_conditions.then_some(conditions));
        rule.pattern =
            Some(PatternJson { regex, url: Some(url), conditions, ..PatternJson::default() });
        rule.keeps_host = rule.host.is_some();
        Ok(rule)
    }
}

impl Condition {
    /// Returns `None` if it cannot be kept.
    fn apply(&self, rule: &mut ListedRule<'_>, conditions: &mut ConditionsJson) -> Option<()> {
        let values = match &self.value {
            Some(value) => alternatives(value)?,
            None => Vec::new(),
        };
        match (self.r#type.as_str(), &values[..]) {
            ("host", [host]) if is_host(host) && rule.host.is_none() => {
                rule.host = Some(host.clone().into())
            }
            ("query", [] | [_]) => {
                let value = values.first().cloned().map_or(QueryValue::Any(true), QueryValue::Text);
                conditions.query.insert(self.key.clone(), value).is_none().then_some(())?;
            }
            ("header", [_, ..]) if self.key.eq_ignore_ascii_case(COUNTRY_HEADER) => {
                conditions.country.replace(values).is_none().then_some(())?;
            }
            _ => return None,
        }
        Some(())
    }
}

/// Returns the texts that a condition's value matches, if it is no more than a list of them.
fn alternatives(value: &Value) -> Option<Vec<String>> {
    let Some(regex) = value.as_str() else {
        let (test, operand) = value.as_object().filter(|tests| tests.len() == 1)?.iter().next()?;
        return match test.as_str() {
            "eq" => Some(vec![operand.as_str()?.into()]),
            "inc" => Vec::deserialize(operand).ok(),
            _ => None,
        };
    };
    let regex = regex.trim_start_matches('^').trim_end_matches('$');
    let list = regex.strip_prefix('(').and_then(|it| it.strip_suffix(')')).unwrap_or(regex);
    let is_plain =
        |text: &String| text.chars().all(|it| it.is_alphanumeric() || "-_.".contains(it));
    list.split('|').map(|text| Some(text.replace("\\.", ".")).filter(is_plain)).collect()
}
