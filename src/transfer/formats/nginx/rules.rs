//! Makes rules of nginx's redirects, and of the entries of its maps.

use std::borrow::Cow;

use url::Url;

use super::configuration::{Map, MapSource};
use super::steps::{Paths, Redirect};
use super::target::{Template, WHOLE_PATH, substitute, translate};
use crate::pattern::{PatternJson, escape_regex};
use crate::transfer::Corrected;
use crate::transfer::error::quoted;
use crate::transfer::formats::listed::{LinkForm, ListedRule, escape_path};
use crate::transfer::formats::pcre;
use crate::transfer::values::address::{is_host, is_path_or_url, split_short};

pub struct RuleMaker<'a> {
    pub line: u64,
    pub domain: Option<&'a str>,
    pub base: Option<&'a Url>,
}

impl<'a> RuleMaker<'a> {
    pub fn direct(
        &self,
        paths: Paths<'a>,
        redirect: &'a Redirect<'_>,
    ) -> Result<ListedRule<'a>, String> {
        let target = Cow::from(&redirect.target);
        let rule = match paths {
            Paths::Exactly(path) => self.plain(escape_path(path), target, false, true),
            Paths::StartingWith(prefix) => {
                self.matching(&format!("^{}", escape_regex(prefix)), target, false, false)
            }
            Paths::Matching { regex, ignore_case } => {
                self.matching(regex, target, ignore_case, true)
            }
        };
        Ok(used_by(rule?, redirect))
    }

    /// Returns `None` for an entry that is no redirect. Without a `redirect`, its value is the target.
    pub fn of_entry(
        &self,
        map: &Map,
        words: &'a [Cow<'_, str>],
        redirect: Option<&'a Redirect<'_>>,
        has_other_rules: bool,
    ) -> Result<Option<ListedRule<'a>>, String> {
        let (key, value) = match words {
            [] => return Ok(None),
            [only] if only == "hostnames" || only == "volatile" => return Ok(None),
            [key, file] if key == "include" => {
                return Err(format!("{} is not read; import that file by itself", quoted(file)));
            }
            [key, value] => (&**key, &**value),
            _ => return Err("not a key and a value; is a semicolon missing?".into()),
        };
        let is_off = matches!(value, "" | "0");
        if key == "default"
            && (is_off || (redirect.is_none() && !is_path_or_url(value) && !value.contains("://")))
        {
            return Ok(None);
        }
        if is_off {
            return Err("the entry turns the redirect off for its key, which cannot be kept".into());
        }
        let target = redirect
            .map_or(value.into(), |redirect| substitute(&redirect.target, &map.name, value));
        let rule = if key == "default" {
            self.matching("^/", target, false, false)?
        } else if let Some(regex) = key.strip_prefix('~') {
            self.of_regex_key(map.source, regex, target)?
        } else {
            let has_late_rules =
                map.late_entries.iter().any(|entry| !matches!(&*entry.words[1], "" | "0"));
            self.of_plain_key(map.source, key, target, has_other_rules || has_late_rules)?
        };
        Ok(Some(match redirect {
            Some(redirect) => {
                let forward_query = !rule.forward_query || !value.ends_with("$args");
                let corrected = Corrected { status: true, forward_query, ..Corrected::default() };
                ListedRule { corrected, ..used_by(rule, redirect) }
            }
            None => rule,
        }))
    }

    /// A link also answers with punctuation added, unless `is_exact` because another rule may do that.
    fn of_plain_key(
        &self,
        source: MapSource,
        key: &'a str,
        target: Cow<'a, str>,
        is_exact: bool,
    ) -> Result<ListedRule<'a>, String> {
        let key = key.strip_prefix('\\').unwrap_or(key);
        let (host, path) = match split_short(key) {
            (Some(host), _) => (Some(host), &key[key.find(host).unwrap_or(0) + host.len()..]),
            _ if key.starts_with('/') => (None, key),
            _ => return Err(format!("the key {} is not a path", quoted(key))),
        };
        let path = match source {
            MapSource::Path if path.contains('?') => {
                return Err("the key has a query, which $uri never has".into());
            }
            MapSource::Path => escape_path(path),
            _ if path.contains('*') => path.replace('*', "%2A").into(),
            _ => path.into(),
        };
        let rule =
            self.plain(if path.is_empty() { "/".into() } else { path }, target, true, is_exact)?;
        Ok(ListedRule { host: host.or(self.domain).map(Into::into), ..rule })
    }

    fn of_regex_key(
        &self,
        source: MapSource,
        key: &str,
        target: Cow<'a, str>,
    ) -> Result<ListedRule<'a>, String> {
        let (regex, ignore_case) =
            key.strip_prefix('*').map_or((key, false), |regex| (regex, true));
        // The map may have the host before the path.
        let start = regex.strip_prefix('^').and_then(|rest| Some(rest.split_at(rest.find('/')?)));
        let host = start
            .map(|(host, _)| host.trim_end_matches('\\').replace("\\.", "."))
            .filter(|it| is_host(it));
        let regex =
            start.filter(|_| host.is_some()).map_or(regex.into(), |(_, path)| format!("^{path}"));
        let mut rule = self.matching(&regex, target, ignore_case, true)?;
        if let (MapSource::RequestUri, Some(PatternJson { url, .. })) = (source, &rule.pattern) {
            rule.forward_query |= pcre::passes_query(&regex, url.as_deref().unwrap_or_default())?;
        } else if regex.contains("\\?") {
            return Err(
                "the regular expression looks for a query, which a pattern does not see".into()
            );
        }
        Ok(ListedRule { host: host.map(Cow::from).or(rule.host.take()), ..rule })
    }

    fn plain(
        &self,
        path: Cow<'a, str>,
        target: Cow<'a, str>,
        ignore_case: bool,
        exact_path: bool,
    ) -> Result<ListedRule<'a>, String> {
        let Template { mut url, forward_query } = translate(target, None, self.base)?;
        if url.contains(WHOLE_PATH) {
            url = url.replace(WHOLE_PATH, path.split('?').next().unwrap_or_default()).into();
        }
        let link = LinkForm {
            path,
            target: url,
            forward_path: false,
            exact_path,
            ignore_case: Some(ignore_case),
        };
        Ok(ListedRule { link: Some(link), forward_query, ..self.empty() })
    }

    fn matching(
        &self,
        regex: &str,
        target: Cow<'a, str>,
        ignore_case: bool,
        has_groups: bool,
    ) -> Result<ListedRule<'a>, String> {
        let Template { url, forward_query } =
            translate(target, Some(regex).filter(|_| has_groups), self.base)?;
        let link = pcre::as_link(regex, &url, ignore_case);
        let (regex, url) = (Some(pcre::translate(regex, ignore_case)?), Some(url.into_owned()));
        let pattern =
            PatternJson { regex, url: url.filter(|url| !url.is_empty()), ..PatternJson::default() };
        Ok(ListedRule { link, pattern: Some(pattern), forward_query, ..self.empty() })
    }

    fn empty(&self) -> ListedRule<'a> {
        ListedRule { line: self.line, host: self.domain.map(Into::into), ..ListedRule::default() }
    }
}

fn used_by<'a>(rule: ListedRule<'a>, redirect: &'a Redirect<'_>) -> ListedRule<'a> {
    let forward_query = rule.forward_query || redirect.appends_query;
    ListedRule { status: Some(redirect.status.into()), forward_query, ..rule }
}
