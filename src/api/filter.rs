//! Which links a list or an export holds.

use regex::bytes::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::call::domain_named;
use super::{Call, Problem};
use crate::link::DomainId;
use crate::store::LinkRef;

const SEARCH_MAX_BYTES: usize = 2048;

#[derive(Clone, Debug)]
pub struct Filter {
    /// The one owner whose links the caller may see.
    visible: Option<String>,
    owner: Option<String>,
    domain: Option<DomainId>,
    tag: Option<String>,
    search: Option<Regex>,
}

impl Filter {
    pub(super) fn of(call: &Call) -> Result<Self, Problem> {
        let view = call.app.store.view();
        let domain = call.query("domain").map(|name| domain_named(view.catalog(), Some(name)));
        Ok(Self {
            visible: call.caller.only_owner().map(String::from),
            owner: call.query("owner").map(String::from),
            domain: domain.transpose()?,
            tag: call.query("tag").map(String::from),
            search: call.query("q").map(searcher).transpose()?,
        })
    }

    pub fn matches(&self, link: LinkRef<'_>) -> bool {
        self.domain.is_none_or(|domain| domain == link.domain())
            && [&self.visible, &self.owner].into_iter().flatten().all(|owner| owner == link.owner())
            && self.tag.as_ref().is_none_or(|wanted| link.tags().any(|tag| tag == wanted))
            && self.search.as_ref().is_none_or(|search| {
                search.is_match(link.target())
                    || search.is_match(link.code())
                    || link.title().is_some_and(|title| search.is_match(title.as_bytes()))
            })
    }

    /// The one owner whose links can match, if there is one.
    pub fn owner(&self) -> Option<&str> {
        self.visible.as_deref().or(self.owner.as_deref())
    }

    pub fn matches_all(&self) -> bool {
        matches!(self, Self { visible: None, owner: None, domain: None, tag: None, search: None })
    }
}

/// Codes are kept in NFC and titles as they came, so the text is looked for in both forms.
fn searcher(text: &str) -> Result<Regex, Problem> {
    if text.len() > SEARCH_MAX_BYTES {
        return Err(Problem::field("q", format_args!("is longer than {SEARCH_MAX_BYTES} bytes")));
    }
    let mut forms = vec![regex::escape(text), regex::escape(&text.nfc().collect::<String>())];
    forms.dedup();
    let built = RegexBuilder::new(&forms.join("|")).case_insensitive(true).build();
    built.map_err(|cause| Problem::field("q", cause))
}
