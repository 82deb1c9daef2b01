//! Shlink's redirect rules, and their translation to and from ours.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::link::fields::JsonTime;
use crate::link::parse_time_or_date;
use crate::link::rules::{ConditionsJson, QueryValue, RuleJson};

/// The browsers that both know. Shlink writes them in lower case.
const BROWSERS: [&str; 5] = ["Chrome", "Firefox", "Edge", "Safari", "Opera"];
/// Each item of a list in one of our rules takes a rule of Shlink's.
const TRANSLATED_RULES_MAX: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShlinkRule {
    pub long_url: String,
    /// The order of the list is what counts.
    #[serde(default)]
    pub priority: usize,
    /// All must hold.
    pub conditions: Vec<ShlinkCondition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShlinkCondition {
    pub r#type: String,
    pub match_key: Option<String>,
    pub match_value: Option<String>,
}

/// Reads a time as ISO 8601. One without an offset is in UTC.
pub fn parse_time(text: &str) -> Result<JsonTime, &'static str> {
    let parse = |text: &str| parse_time_or_date(text, &jiff::tz::TimeZone::UTC, false);
    let as_json = serde_json::from_value(text.into());
    as_json.or_else(|_| parse(text).or_else(|_| parse(&format!("{text}Z"))).map(JsonTime))
}

/// Writes a time as Shlink does.
pub fn time_text(JsonTime(secs): JsonTime) -> String {
    let time = jiff::Timestamp::from_second(secs.cast_signed()).unwrap_or_default();
    time.strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string()
}

/// An error says which rule has no counterpart, and why.
pub fn from_shlink(rules: &[ShlinkRule]) -> Result<Vec<RuleJson>, String> {
    let translate = |rule: &ShlinkRule| {
        if rule.conditions.is_empty() {
            return Err("has no condition".into());
        }
        let mut conditions = ConditionsJson::default();
        for condition in &rule.conditions {
            condition
                .add_to(&mut conditions)
                .map_err(|cause| format!("{:?} {cause}", condition.r#type))?;
        }
        Ok(RuleJson { conditions: Some(conditions), url: Some(rule.long_url.clone()), split: None })
    };
    let numbered = rules.iter().zip(1..);
    numbered
        .map(|(rule, number)| {
            translate(rule).map_err(|cause: String| format!("rule {number}: {cause}"))
        })
        .collect()
}

/// An error says which rule has no counterpart, and why.
pub fn to_shlink(rules: &[RuleJson]) -> Result<Vec<ShlinkRule>, String> {
    let mut translated = Vec::new();
    for (rule, number) in rules.iter().zip(1..) {
        let at_fault =
            |cause: &str| format!("rule {number} {cause}, which Shlink's API cannot show");
        let long_url = rule.url.as_ref().ok_or_else(|| at_fault("splits its visitors"))?;
        let choices = choices_of(&rule.conditions.clone().unwrap_or_default()).map_err(at_fault)?;
        let count = choices.iter().fold(1, |count: usize, it| count.saturating_mul(it.len()));
        if count > TRANSLATED_RULES_MAX - translated.len() {
            return Err(at_fault("has too many combinations"));
        }
        let mut combinations = vec![Vec::new()];
        for choice in &choices {
            let extended = |start: &Vec<_>| {
                Vec::from_iter(
                    choice.iter().map(|it| [&start[..], std::slice::from_ref(it)].concat()),
                )
            };
            combinations = combinations.iter().flat_map(extended).collect();
        }
        for conditions in combinations {
            translated.push(ShlinkRule {
                long_url: long_url.clone(),
                priority: translated.len() + 1,
                conditions,
            });
        }
    }
    Ok(translated)
}

/// Returns, for each of our conditions, those of Shlink's of which one must hold.
fn choices_of(conditions: &ConditionsJson) -> Result<Vec<Vec<ShlinkCondition>>, &'static str> {
    let ConditionsJson { device, browser, country, network, language, query, after, before } =
        conditions;
    let condition = |kind: &str, key: Option<&String>, value: Option<&String>| ShlinkCondition {
        r#type: kind.into(),
        match_key: key.cloned(),
        match_value: value.cloned(),
    };
    if browser.iter().flatten().any(|name| !BROWSERS.contains(&&**name)) {
        return Err("names a browser besides Chrome, Firefox, Edge, Safari and Opera");
    }
    let browser =
        browser.as_ref().map(|names| names.iter().map(|name| name.to_lowercase()).collect());
    // A rule of Shlink's without a condition never holds.
    let after = after.or((*conditions == ConditionsJson::default()).then_some(JsonTime(0)));
    let [after, before] = [after, *before].map(|time| time.map(|it| vec![time_text(it)]));
    let lists = [
        ("device", device),
        ("browser", &browser),
        ("geolocation-country-code", country),
        ("ip-address", network),
        ("language", language),
        ("after-date", &after),
        ("before-date", &before),
    ];
    let lists = lists.into_iter().filter_map(|(kind, values)| {
        Some(values.as_ref()?.iter().map(|value| condition(kind, None, Some(value))).collect())
    });
    let parameters = query.iter().map(|(name, value)| match value {
        QueryValue::Any(_) => vec![condition("any-value-query-param", Some(name), None)],
        QueryValue::Text(text) if text.is_empty() => {
            vec![condition("valueless-query-param", Some(name), None)]
        }
        QueryValue::Text(text) => vec![condition("query-param", Some(name), Some(text))],
    });
    Ok(lists.chain(parameters).collect())
}

impl ShlinkCondition {
    /// An error is worded to follow the condition's type.
    fn add_to(&self, all: &mut ConditionsJson) -> Result<(), &'static str> {
        const TWICE: &str = "comes twice with different values, which has no counterpart here";
        let value = || self.match_value.as_deref().ok_or("needs a matchValue");
        let set = |list: &mut Option<Vec<String>>, item: String| {
            let new = vec![item];
            if list.replace(new.clone()).is_some_and(|old| old != new) {
                Err(TWICE)
            } else {
                Ok(())
            }
        };
        let mut set_parameter = |wanted: QueryValue| {
            let name = self.match_key.clone().ok_or("needs a matchKey")?;
            if all.query.insert(name, wanted.clone()).is_some_and(|old| old != wanted) {
                Err(TWICE)
            } else {
                Ok(())
            }
        };
        match &*self.r#type {
            "query-param" => set_parameter(QueryValue::Text(value()?.into())),
            "any-value-query-param" => set_parameter(QueryValue::Any(true)),
            "valueless-query-param" => set_parameter(QueryValue::Text(String::new())),
            "device" => set(&mut all.device, value()?.into()),
            "language" => set(&mut all.language, value()?.replace('_', "-")),
            "geolocation-country-code" => set(&mut all.country, value()?.into()),
            "ip-address" => set(&mut all.network, network_of(value()?)?),
            "browser" => {
                let (name, unknown) = (value()?, "names a browser that has no counterpart here");
                let known = BROWSERS.into_iter().find(|it| it.eq_ignore_ascii_case(name));
                set(&mut all.browser, known.ok_or(unknown)?.into())
            }
            "after-date" => parse_time(value()?).map(|it| {
                all.after = Some(JsonTime(all.after.map_or(it.0, |old| old.0.max(it.0))))
            }),
            "before-date" => parse_time(value()?).map(|it| {
                all.before = Some(JsonTime(all.before.map_or(it.0, |old| old.0.min(it.0))))
            }),
            _ => Err("has no counterpart here"),
        }
    }
}

/// Turns a pattern such as `192.0.*.*` into a network, and passes anything else on.
fn network_of(pattern: &str) -> Result<String, &'static str> {
    let fixed = pattern.split('.').take_while(|part| *part != "*").count();
    let address = pattern.replace('*', "0").parse::<Ipv4Addr>();
    match address {
        _ if !pattern.contains('*') => Ok(pattern.into()),
        Ok(address) if pattern.split('.').skip(fixed).all(|part| part == "*") && fixed < 4 => {
            Ok(format!("{address}/{}", 8 * fixed))
        }
        _ => Err("has a star before a number, which has no counterpart here"),
    }
}
