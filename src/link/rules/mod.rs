//! Rules on a link: they send some of its visitors to other targets.

mod conditions;
mod visitor;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::conditions::{Conditions, ConditionsJson, QueryValue};
pub use self::visitor::{BROWSERS, Devices, Visitor};
use super::policy::TargetPolicy;
use crate::limits::{
    RULES_MAX, RULES_MAX_BYTES, RULES_PARAMETERS_MAX, SPLIT_TARGETS_MAX, WEIGHT_MAX,
};
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};

const CONDITIONS: u8 = 1;
/// Only in a split, before each target.
const WEIGHT: u8 = 2;
const TARGET: u8 = 3;

/// A rule. It has either `url` or `split`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Rule")]
pub struct RuleJson {
    /// Without it, the rule always holds.
    #[serde(rename = "if", skip_serializing_if = "Option::is_none")]
    pub conditions: Option<ConditionsJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Each visit gets one of these at random, in proportion to its weight.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Vec<SplitTarget>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SplitTarget {
    pub url: String,
    #[serde(default = "default_weight")]
    #[schemars(range(min = 1, max = WEIGHT_MAX))]
    pub weight: u32,
}

fn default_weight() -> u32 {
    1
}

/// A valid rule, in its stored form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule(Box<[u8]>);

impl Rule {
    /// Validates a link's rules. An error is worded to follow the field's name.
    pub fn parse_all(rules: &[RuleJson], policy: &dyn TargetPolicy) -> Result<Vec<Self>, String> {
        if rules.len() > RULES_MAX {
            return Err(format!("are too many: {}, where the limit is {RULES_MAX}", rules.len()));
        }
        let parse = |(rule, number)| {
            Self::parse(rule, policy).map_err(|cause| format!("rule {number}: {cause}"))
        };
        let rules: Vec<_> = rules.iter().zip(1..).map(parse).collect::<Result<_, _>>()?;
        let parameters: usize = rules.iter().map(|it| it.as_ref().conditions().parameters()).sum();
        if parameters > RULES_PARAMETERS_MAX {
            return Err(format!(
                "look for too many parameters: {parameters}, where the limit is {RULES_PARAMETERS_MAX}"
            ));
        }
        match rules.iter().map(|rule| rule.0.len()).sum() {
            ..=RULES_MAX_BYTES => Ok(rules),
            bytes => {
                Err(format!("are too long: {bytes} bytes, where the limit is {RULES_MAX_BYTES}"))
            }
        }
    }

    fn parse(rule: &RuleJson, policy: &dyn TargetPolicy) -> Result<Self, String> {
        let RuleJson { conditions, url, split } = rule;
        let conditions = conditions.as_ref().map(|it| it.encode(policy)).transpose()?;
        let mut out = Vec::new();
        let mut fields = FieldWriter(&mut out);
        fields.each(CONDITIONS, conditions.filter(|it| !it.is_empty()));
        let target = |url| policy.target(url).map_err(|cause| format!("url {cause}"));
        match (url, split) {
            (Some(url), None) => fields.bytes(TARGET, target(url)?.as_str()),
            (None, Some(split)) if (1..=SPLIT_TARGETS_MAX).contains(&split.len()) => {
                for SplitTarget { url, weight } in split {
                    if !(1..=WEIGHT_MAX).contains(weight) {
                        return Err(format!("a weight must be from 1 to {WEIGHT_MAX}"));
                    }
                    fields.number(WEIGHT, u64::from(*weight));
                    fields.bytes(TARGET, target(url)?.as_str());
                }
            }
            (None, Some(_)) => return Err(format!("a split has 1 to {SPLIT_TARGETS_MAX} targets")),
            _ => return Err("give either url or split".into()),
        }
        Ok(Self(out.into()))
    }

    pub fn as_ref(&self) -> RuleRef<'_> {
        RuleRef(&self.0)
    }
}

/// A stored rule, read in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleRef<'a>(pub &'a [u8]);

impl<'a> RuleRef<'a> {
    pub fn to_owned(self) -> Rule {
        Rule(self.0.into())
    }

    #[inline]
    pub fn conditions(self) -> Conditions<'a> {
        let first = self.fields().next().filter(|(tag, _)| *tag == CONDITIONS);
        Conditions(first.map_or(&[], |(_, value)| value.bytes()))
    }

    pub fn targets(self) -> impl Iterator<Item = &'a [u8]> {
        self.fields().all(TARGET).map(FieldValue::bytes)
    }

    /// Returns the target for a visitor, if the rule holds.
    #[inline]
    pub fn choose(self, visitor: &impl Visitor) -> Option<&'a [u8]> {
        if !self.conditions().hold(visitor) {
            return None;
        }
        let total = self.weights().sum();
        let drawn = if total == 0 { 0 } else { visitor.draw(total) };
        let ends = self.weights().scan(0, |end, weight| {
            *end += weight;
            Some(*end)
        });
        self.targets().nth(ends.take_while(|end| *end <= drawn).count())
    }

    /// False if a later version wrote something here that this one does not know.
    pub fn is_known(self) -> bool {
        self.fields().all_fields(|tag, _| [CONDITIONS, WEIGHT, TARGET].contains(&tag))
            && self.conditions().are_known()
    }

    pub fn to_json(self) -> RuleJson {
        let mut urls = self.targets().map(|url| String::from_utf8_lossy(url).into_owned());
        let weighted = self.weights().zip(urls.by_ref());
        let split: Vec<_> =
            weighted.map(|(weight, url)| SplitTarget { url, weight: weight as u32 }).collect();
        let split = Some(split).filter(|split| !split.is_empty());
        RuleJson { conditions: self.conditions().to_json(), url: urls.next(), split }
    }

    fn weights(self) -> impl Iterator<Item = u64> {
        self.fields().all(WEIGHT).map(FieldValue::number)
    }

    #[inline]
    fn fields(self) -> FieldReader<'a> {
        FieldReader::new(self.0)
    }
}
