//! How each kind of field is validated on its way into a link, and shown on its way out.

use crate::limits::CLICKS_MAX;
use crate::link::rules::{Rule, RuleJson};
use crate::link::time::JsonTime;
use crate::link::{
    KeyId, QueryMerge, RedirectStatus, Target, TargetPolicy, check_label, check_owner, check_tags,
    check_title,
};
use crate::sys::clock::UnixSecs;

pub(super) struct Codec<Input, Stored, Shown> {
    pub read: fn(Input, &dyn TargetPolicy) -> Result<Stored, String>,
    pub show: fn(Stored) -> Shown,
}

pub(super) const URL: Codec<String, Target, Option<String>> = Codec {
    read: |url, policy| policy.target(&url),
    show: |target| (!target.is_none()).then(|| target.into_string()),
};

pub(super) const RULES: Codec<Vec<RuleJson>, Vec<Rule>, Vec<RuleJson>> = Codec {
    read: |rules, policy| Rule::parse_all(&rules, policy),
    show: |rules| rules.iter().map(|rule| rule.as_ref().to_json()).collect(),
};

pub(super) const LABEL: Codec<String, Option<String>, Option<String>> =
    Codec { read: |label, _| checked(check_label(&label), Some(label)), show: |label| label };

pub(super) const QUERY_MERGE: Codec<QueryMerge, QueryMerge, QueryMerge> =
    Codec { read: |merge, _| Ok(merge), show: |merge| merge };

pub(super) const TITLE: Codec<String, Option<String>, Option<String>> = Codec {
    read: |title, _| checked(check_title(&title), Some(title).filter(|title| !title.is_empty())),
    show: |title| title,
};

pub(super) const TAGS: Codec<Vec<String>, Vec<String>, Vec<String>> =
    Codec { read: |tags, _| checked(check_tags(&tags), tags), show: |tags| tags };

pub(super) const OWNER: Codec<String, String, String> =
    Codec { read: |owner, _| checked(check_owner(&owner), owner), show: |owner| owner };

pub(super) const COUNT: Codec<u64, Option<u64>, Option<u64>> = Codec {
    read: |count, _| match count {
        1..=CLICKS_MAX => Ok(Some(count)),
        _ => Err(format!("must be from 1 to {CLICKS_MAX}")),
    },
    show: |count| count,
};

pub(super) const STATUS: Codec<u16, RedirectStatus, u16> =
    Codec { read: |number, _| RedirectStatus::parse(number), show: RedirectStatus::number };

pub(super) const TIME: Codec<JsonTime, UnixSecs, JsonTime> =
    Codec { read: |time, _| Ok(time.0), show: JsonTime };

pub(super) const OPTIONAL_TIME: Codec<JsonTime, Option<UnixSecs>, Option<JsonTime>> =
    Codec { read: |time, _| Ok(Some(time.0)), show: |time| time.map(JsonTime) };

pub(super) const SWITCH: Codec<bool, bool, bool> = Codec { read: |on, _| Ok(on), show: |on| on };

pub(super) const KEY_ID: Codec<KeyId, Option<KeyId>, Option<KeyId>> =
    Codec { read: |id, _| Ok(Some(id)), show: |id| id };

fn checked<T>(check: Result<(), impl ToString>, value: T) -> Result<T, String> {
    check.map(|()| value).map_err(|cause| cause.to_string())
}
