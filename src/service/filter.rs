//! Which links a list or an export holds.

use percent_encoding::percent_decode_str;
use regex::bytes::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::error::Error;
use super::lookup::domain_named;
use crate::access::Principal;
use crate::link::DomainId;
use crate::store::{Catalog, LinkRef};

const SEARCH_MAX_BYTES: usize = 2048;

/// What a caller asks a list or an export to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LinkQuery<'a> {
    /// Text to find in the code, target or title.
    pub q: Option<&'a str>,
    pub tag: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub domain: Option<&'a str>,
}

/// A query, narrowed to what its caller may see.
pub(super) struct Filter {
    /// The one owner whose links the caller may see.
    visible: Option<String>,
    owner: Option<String>,
    domain: Option<DomainId>,
    tag: Option<String>,
    search: Option<Regex>,
}

impl Filter {
    pub fn new(
        principal: &Principal,
        catalog: &Catalog,
        query: LinkQuery<'_>,
    ) -> Result<Self, Error> {
        let LinkQuery { q, tag, owner, domain } = query;
        Ok(Self {
            visible: principal.only_owner().map(String::from),
            owner: owner.map(String::from),
            domain: domain.map(|name| domain_named(catalog, Some(name))).transpose()?,
            tag: tag.map(String::from),
            search: q.map(searcher).transpose()?,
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

    /// Returns the one owner whose links can match, if there is one.
    pub fn owner(&self) -> Option<&str> {
        self.visible.as_deref().or(self.owner.as_deref())
    }
}

/// Titles are kept as they came, codes in NFC, and targets percent-encoded with hosts in punycode,
/// so the text is looked for in each form.
fn searcher(text: &str) -> Result<Regex, Error> {
    if text.len() > SEARCH_MAX_BYTES {
        return Err(Error::field("q", format_args!("is longer than {SEARCH_MAX_BYTES} bytes")));
    }
    // The text may itself be copied from a URL.
    let decoded = percent_decode_str(text).decode_utf8().unwrap_or(text.into());
    let mut forms = vec![regex::escape(text)];
    forms.extend([text, &decoded].map(|text| text.nfc().map(in_any_spelling).collect::<String>()));
    let host = (!text.is_ascii()).then(|| idna::domain_to_ascii(text).ok()).flatten();
    forms.extend(host.filter(|host| !host.is_empty()).as_deref().map(regex::escape));
    forms.dedup();
    let built = RegexBuilder::new(&forms.join("|")).case_insensitive(true).build();
    built.map_err(|cause| Error::field("q", cause))
}

/// Returns a pattern for a character, or for the escapes of any of its cases. In a URL that is a
/// parameter of another URL, the escapes are themselves escaped.
fn in_any_spelling(character: char) -> String {
    let text = character.to_string();
    // No encoder escapes these, and leaving them plain keeps a search fast.
    if character.is_ascii_alphanumeric() {
        return text;
    }
    let escaped = |case: String| case.bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
    let mut spellings =
        vec![regex::escape(&text), escaped(text.to_lowercase()), escaped(text.to_uppercase())];
    spellings.dedup();
    if character == ' ' {
        spellings.push(r"\+|%(?:25)*2b".into());
    }
    format!("(?:{})", spellings.join("|"))
}
