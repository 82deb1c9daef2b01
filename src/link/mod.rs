//! What a link is, and the one place where each of its parts is validated.

mod code;
pub mod fields;
mod host;
mod policy;
mod product;
pub mod query;
mod resolver;
pub mod rules;
mod spelling;
mod state;
mod status;
mod target;
mod text;
mod time;

pub use code::{Code, CodeError, fold, fold_into};
pub use host::{Host, HostError};
pub use policy::{AnyServer, TargetPolicy};
pub use product::{Product, Products};
pub use query::QueryMerge;
pub use resolver::{LinkSource, Match, Resolver};
pub use spelling::{
    TRAILING_PUNCTUATION, case_variants, has_irregular_case, split_punctuation, stem,
};
pub use state::LinkState;
pub use status::RedirectStatus;
pub use target::{SchemeError, Schemes, Target, TargetError, after_host, host_of, is_route};
pub use text::{TextError, check_label, check_owner, check_tags, check_title};
pub use time::parse_time_or_date;

use self::rules::Rule;
use crate::sys::clock::UnixSecs;

/// A link's identity: below 2^48, rising in order of creation, and never reused.
pub type LinkId = u64;
/// A domain's fixed number, which survives a change of its name.
pub type DomainId = u32;

/// An API key's number. It is a type of its own, so that it cannot be taken for a domain's.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[schemars(inline, description = "")]
pub struct KeyId(pub u32);

/// The owner of links that were made without a key.
pub const ANONYMOUS: &str = "anonymous";

/// A stored link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub id: LinkId,
    /// 1 when made, and one more after each edit.
    pub version: u64,
    pub domain: DomainId,
    pub code: Code,
    pub spec: Spec,
}

impl Link {
    /// Returns the key that made this version, if it had one and that was recorded.
    pub fn author(&self) -> Option<KeyId> {
        self.spec.changed_by.or(self.spec.key_id.filter(|_| self.version == 1))
    }
}

/// Everything about a link except its identity. A create asks for this, and an edit replaces it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// Only with the status 410 may it be [`Target::none`].
    pub target: Target,
    /// Tried in order, before `target`.
    pub rules: Vec<Rule>,
    pub owner: String,
    /// The key that made it.
    pub key_id: Option<KeyId>,
    /// The key that made this version, as [`Link::author`] reads it. The store sets it.
    pub changed_by: Option<KeyId>,
    pub title: Option<String>,
    pub tags: Vec<String>,
    pub created_at: UnixSecs,
    pub updated_at: UnixSecs,
    pub limits: Limits,
    /// An Argon2 hash in PHC form.
    pub password_hash: Option<String>,
    /// Clicks from before the link came here. Its total is these plus the counted ones.
    pub imported_clicks: u64,
    pub flags: Flags,
    /// The name of its owner's synced list that it belongs to.
    pub sync: Option<String>,
    /// What a repeated import finds it by. A generated code is derived from it.
    pub import_key: Option<String>,
}

impl Spec {
    /// A link with every default.
    pub fn new(target: Target, owner: impl Into<String>, now: UnixSecs) -> Self {
        Self {
            target,
            rules: Vec::new(),
            owner: owner.into(),
            key_id: None,
            changed_by: None,
            title: None,
            tags: Vec::new(),
            created_at: now,
            updated_at: now,
            limits: Limits::default(),
            password_hash: None,
            imported_clicks: 0,
            flags: Flags::default(),
            sync: None,
            import_key: None,
        }
    }

    /// Every default, with nothing in the fields that have none. It must not be stored.
    fn blank() -> Self {
        Self::new(Target::none(), "", 0)
    }

    /// Returns every place that the link can lead to.
    pub fn targets(&self) -> impl Iterator<Item = &[u8]> {
        let own =
            Some(self.target.as_bytes()).filter(|_| self.flags.status != RedirectStatus::Gone);
        own.into_iter().chain(self.rules.iter().flat_map(|rule| rule.as_ref().targets()))
    }

    /// Returns the names of the fields that an edit has changed since `old`, without its own time.
    pub fn changed_fields(&self, old: &Self) -> Vec<&'static str> {
        let stored = self.differences(old).map(|field| field.name);
        let password = (self.password_hash != old.password_hash).then_some("password");
        let clicks = (self.imported_clicks != old.imported_clicks).then_some("clicks");
        stored.filter(|name| *name != "updated_at").chain(password).chain(clicks).collect()
    }

    /// Returns the size of the fields that can be long.
    pub fn text_bytes(&self) -> usize {
        let labels = self.sync.iter().chain(&self.import_key).chain([&self.owner]);
        let texts = self.title.iter().chain(&self.tags).chain(labels).map(String::len);
        let rules = self.rules.iter().map(|rule| rule.as_ref().0.len());
        self.target.as_bytes().len() + texts.chain(rules).sum::<usize>()
    }

    pub fn is_live(&self, now: UnixSecs) -> bool {
        self.flags.is_enabled() && self.limits.allow(now)
    }

    /// Whether the target is kept from some or all visitors, for any reason but an expiry.
    pub fn withholds_target(&self, now: UnixSecs) -> bool {
        !self.flags.is_enabled()
            || self.limits.trashed_at.is_some()
            || !self.rules.is_empty()
            || self.password_hash.is_some()
            || self.limits.counts_visits()
            || self.limits.starts_at.is_some_and(|start| now < start)
    }
}

/// When, and how often, a link may be followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub starts_at: Option<UnixSecs>,
    /// The first second in which the link no longer works.
    pub expires_at: Option<UnixSecs>,
    pub max_clicks: Option<u64>,
    /// Visits that count against `max_clicks`. The store never lets it fall.
    pub spent: u64,
    /// When it was moved to the trash. There it answers no visit, but keeps its addresses.
    pub trashed_at: Option<UnixSecs>,
}

impl Limits {
    #[inline]
    pub fn allow(&self, now: UnixSecs) -> bool {
        self.trashed_at.is_none()
            && self.starts_at.is_none_or(|start| start <= now)
            && self.expires_at.is_none_or(|end| now < end)
            && self.max_clicks.is_none_or(|most| self.spent < most)
    }

    /// Whether the number of visits is limited, so that each must be recorded before it is answered.
    #[inline]
    pub fn counts_visits(&self) -> bool {
        self.max_clicks.is_some()
    }

    /// Returns the seconds from `now` to the expiry, or `u64::MAX` if there is none.
    pub fn secs_left(&self, now: UnixSecs) -> u64 {
        self.expires_at.map_or(u64::MAX, |end| end.saturating_sub(now))
    }

    /// Whether a link with these limits serves as well as one with the limits `asked`.
    pub fn can_stand_for(&self, asked: &Self) -> bool {
        let Self { starts_at, expires_at: _, max_clicks, spent: _, trashed_at: _ } = *asked;
        starts_at.is_none_or(|start| self.starts_at == Some(start))
            && self.secs_left(0) >= asked.secs_left(0)
            && max_clicks.or(self.max_clicks).is_none()
    }

    pub fn ends_before_start(&self) -> bool {
        self.starts_at.zip(self.expires_at).is_some_and(|(start, end)| end <= start)
    }
}

/// A link's switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags {
    pub status: RedirectStatus,
    pub active: bool,
    pub blocked: bool,
    pub forward_query: bool,
    pub forward_path: bool,
    pub ignore_case: bool,
    pub query_merge: QueryMerge,
    /// The path counts to its last character: no punctuation is trimmed, and no slash is dropped.
    pub exact_path: bool,
    /// Only an admin may use its targets in another link. It is set only with `blocked`.
    pub ban_target: bool,
}

impl Flags {
    #[inline]
    pub fn is_enabled(&self) -> bool {
        self.active && !self.blocked
    }
}

impl Default for Flags {
    fn default() -> Self {
        Self {
            status: RedirectStatus::Found,
            active: true,
            blocked: false,
            forward_query: false,
            forward_path: false,
            ignore_case: false,
            query_merge: QueryMerge::Append,
            exact_path: false,
            ban_target: false,
        }
    }
}
