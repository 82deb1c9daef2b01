//! Link and tombstone records, read in place.
//!
//! Both start alike, with all that a plain redirect needs in the first bytes. Tagged fields follow
//! the target, and those that affect a visit come first.

use super::{FRAME_BYTES, KIND_AT, Kind, frame, framed, u16_at, u32_at, u64_at};
use crate::link::rules::{Rule, RuleRef};
use crate::link::{
    ANONYMOUS, Code, DomainId, Flags, KeyId, Limits, Link, LinkId, QueryMerge, RedirectStatus,
    Spec, Target, fold, has_irregular_case, split_punctuation,
};
use crate::sys::clock::UnixSecs;
use crate::sys::tagged::{FieldReader, FieldValue, FieldWriter};

const FLAGS_AT: usize = FRAME_BYTES;
const CODE_LENGTH_AT: usize = 10;
const DOMAIN_AT: usize = 12;
const ID_AT: usize = 16;
const TARGET_LENGTH_AT: usize = 24;
const CODE_AT: usize = 26;
const _: () = assert!(crate::limits::TARGET_MAX_BYTES <= u16::MAX as usize);

const STATUSES: [RedirectStatus; 4] = [
    RedirectStatus::Found,
    RedirectStatus::MovedPermanently,
    RedirectStatus::Temporary,
    RedirectStatus::Permanent,
];
const STATUS_MASK: u8 = 0b11;
const INACTIVE: u8 = 1 << 2;
const BLOCKED: u8 = 1 << 3;
const FORWARD_QUERY: u8 = 1 << 4;
const FORWARD_PATH: u8 = 1 << 5;
const IGNORE_CASE: u8 = 1 << 6;
/// Set if the record has a field with a tag up to `LAST_VISIT_TAG`.
const HAS_VISIT_FIELDS: u8 = 1 << 7;

const STARTS_AT: u8 = 2;
const EXPIRES_AT: u8 = 4;
const MAX_CLICKS: u8 = 6;
const SPENT: u8 = 8;
const PASSWORD_HASH: u8 = 9;
/// A status that the flags have no number for.
const STATUS: u8 = 10;
const RULE: u8 = 11;
const QUERY_MERGE: u8 = 12;
/// The code itself tells as much. The field makes an older program refuse the record.
const MATCH_QUERY: u8 = 14;
const TRASHED_AT: u8 = 16;
const EXACT_PATH: u8 = 18;
/// Fields up to this tag decide how a visit is answered, and come first.
const LAST_VISIT_TAG: u8 = 31;
const OWNER: u8 = 33;
const CREATED_AT: u8 = 34;
const UPDATED_AT: u8 = 36;
const VERSION: u8 = 38;
const KEY_ID: u8 = 40;
const IMPORTED_CLICKS: u8 = 42;
const TITLE: u8 = 43;
const TAG: u8 = 45;
const BAN_TARGET: u8 = 46;
const CHANGED_BY: u8 = 48;
const SYNC: u8 = 129;
const IMPORT_KEY: u8 = 131;

/// Whether this version knows a link's required field that format 1 does not have.
pub(super) fn is_known_in_format_2(tag: u8, value: FieldValue<'_>) -> bool {
    match tag {
        STATUS => status_of(value).is_some(),
        RULE => RuleRef(value.bytes()).is_known(),
        QUERY_MERGE => value.number() < QueryMerge::ALL.len() as u64,
        _ => [MATCH_QUERY, TRASHED_AT, EXACT_PATH, BAN_TARGET, CHANGED_BY].contains(&tag),
    }
}

fn status_of(value: FieldValue<'_>) -> Option<RedirectStatus> {
    RedirectStatus::from_number(value.number().try_into().ok()?)
}

/// What the table holds for a code: a link, or the tombstone of one.
#[derive(Clone, Copy, Debug)]
pub struct CodeRecord<'a>(LinkRef<'a>);

impl<'a> CodeRecord<'a> {
    /// Reads the record at the start of `bytes`.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let record = framed(bytes).filter(|record| record.len() >= CODE_AT)?;
        let link = LinkRef { record, spent: 0 };
        let known = [Kind::Link as u8, Kind::Tombstone as u8].contains(&record[KIND_AT]);
        (known && link.fields_at() <= record.len()).then_some(Self(link))
    }

    #[inline]
    pub fn link(self) -> Option<LinkRef<'a>> {
        (self.0.record[KIND_AT] == Kind::Link as u8).then_some(self.0)
    }

    #[inline]
    pub fn is(self, domain: DomainId, code: &[u8]) -> bool {
        self.domain() == domain && self.code() == code
    }

    /// See [`LinkRef::with_spent`].
    #[inline]
    #[must_use]
    pub fn with_spent(self, visits: u64) -> Self {
        Self(self.0.with_spent(visits))
    }

    pub fn id(self) -> LinkId {
        self.0.id()
    }

    #[inline]
    pub fn domain(self) -> DomainId {
        self.0.domain()
    }

    #[inline]
    pub fn code(self) -> &'a [u8] {
        self.0.code()
    }

    pub fn owner(self) -> &'a str {
        self.0.owner()
    }

    pub fn is_blocked(self) -> bool {
        self.0.has_flag(BLOCKED)
    }

    pub fn forwards_path(self) -> bool {
        self.0.forwards_path()
    }

    /// True of a tombstone only if its link was blocked.
    #[inline]
    pub fn ignores_case(self) -> bool {
        self.0.has_flag(IGNORE_CASE)
    }

    /// Whether it is or was a link with `match_query`.
    #[inline]
    pub fn has_query(self) -> bool {
        self.code().contains(&b'?')
    }

    /// Returns the link, unless visitors are to find it as they would a deleted one.
    #[inline(always)]
    pub fn link_for_visits(self) -> Option<LinkRef<'a>> {
        self.link().filter(|link| !link.has_flag(HAS_VISIT_FIELDS) || !link.makes_way())
    }

    /// Whether it is a link, or the tombstone of a blocked one, whose addresses stay closed.
    #[inline]
    pub fn holds_addresses(self) -> bool {
        self.link().is_some() || self.is_blocked()
    }

    /// Whether it holds the addresses below its code.
    #[inline]
    pub fn is_forwarder(self) -> bool {
        self.forwards_path() && self.holds_addresses()
    }

    /// Whether it holds its code with punctuation added, and can be found from its stem neither by
    /// trying each case nor as a record that ignores case or forwards paths.
    #[inline]
    pub fn is_irregular(self) -> bool {
        has_irregular_case(self.code())
            && self.holds_addresses()
            && !(self.ignores_case() || self.forwards_path())
            && split_punctuation(self.code()).1.is_empty()
            && !self.has_query()
    }

    /// Whether it is a tombstone, or in the trash, and its visitors must not be sent to the link with
    /// this `owner` and `code`; with `below`, the visitors of paths below its code. Otherwise a
    /// stranger could take over a deleted link with a similar code, or an owner could evade a block.
    pub fn withholds_from(self, owner: &str, code: &[u8], below: bool) -> bool {
        // A forwarder `docs/` comes before `docs`. A tombstone is written with that in mind.
        let is_just_below =
            || code.strip_suffix(b"/").is_some_and(|it| fold(it) == fold(self.code()));
        self.link_for_visits().is_none()
            && (!below || (self.forwards_path() && !(self.link().is_some() && is_just_below())))
            && (self.is_blocked() || self.owner() != owner || owner == ANONYMOUS)
    }

    pub fn bytes(self) -> &'a [u8] {
        self.0.record
    }

    pub(super) fn fields(self) -> FieldReader<'a> {
        self.0.fields()
    }
}

impl<'a> From<LinkRef<'a>> for CodeRecord<'a> {
    fn from(link: LinkRef<'a>) -> Self {
        Self(link)
    }
}

/// What decides a visit to a link, besides its targets.
#[derive(Clone, Copy)]
pub struct LinkSettings<'a> {
    pub flags: Flags,
    pub limits: Limits,
    pub password_hash: Option<&'a str>,
    pub has_rules: bool,
}

impl LinkSettings<'_> {
    #[inline]
    pub fn is_live(&self, now: UnixSecs) -> bool {
        self.flags.is_enabled() && self.limits.allow(now)
    }
}

/// A link's record, borrowed from the log. No method but [`LinkRef::to_link`] allocates.
#[derive(Clone, Copy, Debug)]
pub struct LinkRef<'a> {
    record: &'a [u8],
    /// The count in a later [`Spent`](super::Spent) record, or 0.
    spent: u64,
}

impl<'a> LinkRef<'a> {
    /// Returns this link with at least `visits` spent.
    #[inline]
    #[must_use]
    pub fn with_spent(self, visits: u64) -> Self {
        Self { spent: self.spent.max(visits), ..self }
    }

    /// Whether the link has `max_clicks`. Only such a link has [`Spent`](super::Spent) records.
    #[inline]
    pub fn counts_visits(self) -> bool {
        self.settings_fields().any(|(tag, _)| tag == MAX_CLICKS)
    }

    #[inline]
    pub fn id(self) -> LinkId {
        u64_at(self.record, ID_AT)
    }

    #[inline]
    pub fn domain(self) -> DomainId {
        u32_at(self.record, DOMAIN_AT)
    }

    /// Returns the code, which is UTF-8.
    #[inline]
    pub fn code(self) -> &'a [u8] {
        &self.record[CODE_AT..self.target_at()]
    }

    /// Returns the target, which is printable ASCII.
    #[inline(always)]
    pub fn target(self) -> &'a [u8] {
        &self.record[self.target_at()..self.fields_at()]
    }

    #[inline]
    pub fn flags(self) -> Flags {
        self.settings().flags
    }

    /// Returns all that decides a visit besides the targets, in one pass over the fields.
    #[inline]
    pub fn settings(self) -> LinkSettings<'a> {
        let mut flags = Flags {
            status: STATUSES[usize::from(self.record[FLAGS_AT] & STATUS_MASK)],
            active: !self.has_flag(INACTIVE),
            blocked: self.has_flag(BLOCKED),
            forward_query: self.has_flag(FORWARD_QUERY),
            forward_path: self.has_flag(FORWARD_PATH),
            ignore_case: self.has_flag(IGNORE_CASE),
            query_merge: QueryMerge::Append,
            exact_path: false,
            ban_target: self.has_flag(BLOCKED) && self.bans_targets(),
        };
        let mut limits = Limits { spent: self.spent, ..Limits::default() };
        let (mut password_hash, mut has_rules) = (None, false);
        for (tag, value) in self.visit_fields() {
            match tag {
                STARTS_AT => limits.starts_at = Some(value.number()),
                EXPIRES_AT => limits.expires_at = Some(value.number()),
                MAX_CLICKS => limits.max_clicks = Some(value.number()),
                SPENT => limits.spent = limits.spent.max(value.number()),
                TRASHED_AT => limits.trashed_at = Some(value.number()),
                PASSWORD_HASH => password_hash = Some(value.text()),
                STATUS => flags.status = status_of(value).unwrap_or_default(),
                QUERY_MERGE => {
                    let known = QueryMerge::ALL.get(value.number() as usize);
                    flags.query_merge = known.copied().unwrap_or_default();
                }
                EXACT_PATH => flags.exact_path = true,
                RULE => {
                    has_rules = true;
                    break;
                }
                _ => {}
            }
        }
        LinkSettings { flags, limits, password_hash, has_rules }
    }

    #[inline]
    pub fn rules(self) -> impl Iterator<Item = RuleRef<'a>> {
        self.visit_fields().filter(|(tag, _)| *tag == RULE).map(|(_, value)| RuleRef(value.bytes()))
    }

    /// As [`Spec::targets`].
    pub fn targets(self) -> impl Iterator<Item = &'a [u8]> {
        let own = Some(self.target()).filter(|_| self.flags().status != RedirectStatus::Gone);
        own.into_iter().chain(self.rules().flat_map(RuleRef::targets))
    }

    #[cold]
    fn bans_targets(self) -> bool {
        self.fields().get(BAN_TARGET).is_some()
    }

    pub fn is_trashed(self) -> bool {
        self.limits().trashed_at.is_some()
    }

    /// Whether it is in the trash, and does not keep its addresses closed as a blocked link does.
    #[inline]
    fn makes_way(self) -> bool {
        self.settings_fields().any(|(tag, _)| tag == TRASHED_AT) && !self.has_flag(BLOCKED)
    }

    #[inline(always)]
    fn has_flag(self, flag: u8) -> bool {
        self.record[FLAGS_AT] & flag != 0
    }

    /// Returns the size of its record.
    pub fn stored_bytes(self) -> usize {
        self.record.len()
    }

    /// Whether the link is active, with default flags, no limit and no password, so that a 302 to its
    /// target is the whole answer.
    #[inline]
    pub fn is_plain(self) -> bool {
        self.record[FLAGS_AT] & !IGNORE_CASE == 0
    }

    #[inline]
    pub fn limits(self) -> Limits {
        self.settings().limits
    }

    #[inline]
    pub fn password_hash(self) -> Option<&'a str> {
        self.settings().password_hash
    }

    #[inline]
    pub fn is_live(self, now: UnixSecs) -> bool {
        self.settings().is_live(now)
    }

    /// False if only an edit can make the link live, whatever the time.
    #[inline]
    pub fn can_be_live(self) -> bool {
        let LinkSettings { flags, limits, .. } = self.settings();
        flags.is_enabled()
            && limits.trashed_at.is_none()
            && limits.max_clicks.is_none_or(|most| limits.spent < most)
    }

    pub fn owner(self) -> &'a str {
        self.fields().get(OWNER).map_or("", FieldValue::text)
    }

    /// Returns the owner without checking that it is UTF-8.
    #[inline]
    pub fn owner_bytes(self) -> &'a [u8] {
        self.fields().get(OWNER).map_or(b"", FieldValue::bytes)
    }

    pub fn forwards_path(self) -> bool {
        self.has_flag(FORWARD_PATH)
    }

    pub fn sync(self) -> Option<&'a str> {
        self.fields().text(SYNC)
    }

    pub fn import_key(self) -> Option<&'a str> {
        self.fields().text(IMPORT_KEY)
    }

    pub fn rules_are(self, rules: &[Rule]) -> bool {
        self.rules().eq(rules.iter().map(Rule::as_ref))
    }

    pub fn title(self) -> Option<&'a str> {
        self.fields().get(TITLE).map(FieldValue::text)
    }

    pub fn imported_clicks(self) -> u64 {
        self.fields().number(IMPORTED_CLICKS).unwrap_or(0)
    }

    pub fn tags(self) -> impl Iterator<Item = &'a str> {
        self.fields().all(TAG).map(FieldValue::text)
    }

    pub fn key_id(self) -> Option<KeyId> {
        self.fields().narrow(KEY_ID).map(KeyId)
    }

    pub fn created_at(self) -> UnixSecs {
        self.fields().number(CREATED_AT).unwrap_or(0)
    }

    pub fn version(self) -> u64 {
        self.fields().number(VERSION).unwrap_or(1)
    }

    pub fn to_link(self) -> Link {
        let fields = self.fields();
        let created_at = self.created_at();
        let spec = Spec {
            target: Target::from_stored(self.target()),
            rules: self.rules().map(RuleRef::to_owned).collect(),
            owner: self.owner().into(),
            key_id: self.key_id(),
            changed_by: fields.narrow(CHANGED_BY).map(KeyId),
            title: self.title().map(String::from),
            tags: self.tags().map(String::from).collect(),
            created_at,
            updated_at: fields.number(UPDATED_AT).unwrap_or(created_at),
            limits: self.limits(),
            password_hash: self.password_hash().map(String::from),
            imported_clicks: self.imported_clicks(),
            flags: self.flags(),
            sync: self.sync().map(String::from),
            import_key: self.import_key().map(String::from),
        };
        let code = Code::from_stored(self.code());
        Link { id: self.id(), version: self.version(), domain: self.domain(), code, spec }
    }

    #[inline]
    fn target_at(self) -> usize {
        CODE_AT + usize::from(u16_at(self.record, CODE_LENGTH_AT))
    }

    #[inline]
    fn fields_at(self) -> usize {
        self.target_at() + usize::from(u16_at(self.record, TARGET_LENGTH_AT))
    }

    fn fields(self) -> FieldReader<'a> {
        FieldReader::new(&self.record[self.fields_at()..])
    }

    /// Returns the visit's fields up to the rules, which come last among them.
    #[inline]
    fn settings_fields(self) -> impl Iterator<Item = (u8, FieldValue<'a>)> {
        self.visit_fields().take_while(|(tag, _)| *tag != RULE)
    }

    #[inline]
    fn visit_fields(self) -> impl Iterator<Item = (u8, FieldValue<'a>)> {
        let has_any = self.record[FLAGS_AT] & HAS_VISIT_FIELDS != 0;
        let fields = if has_any { self.fields() } else { FieldReader::new(&[]) };
        fields.take_while(|(tag, _)| *tag <= LAST_VISIT_TAG)
    }
}

/// Appends a link's record. `earlier` is the link's previous record, if it has one, whose unknown
/// optional fields are carried over.
pub fn encode_link(link: &Link, earlier: Option<LinkRef<'_>>, out: &mut Vec<u8>) {
    let Spec {
        target,
        rules,
        owner,
        key_id,
        changed_by,
        title,
        tags,
        created_at,
        updated_at,
        limits,
        password_hash,
        imported_clicks,
        flags,
        sync,
        import_key,
    } = &link.spec;
    let Limits { starts_at, expires_at, max_clicks, spent, trashed_at } = *limits;
    frame(Kind::Link, out, |out| {
        let flags_at = out.len();
        encode_head(link, flag_bits(*flags), target.as_bytes(), out);
        let fields_at = out.len();
        let mut fields = FieldWriter(out);
        fields.number(STARTS_AT, starts_at);
        fields.number(EXPIRES_AT, expires_at);
        fields.number(MAX_CLICKS, max_clicks);
        fields.number_unless(SPENT, spent, 0);
        fields.each(PASSWORD_HASH, password_hash);
        let has_bits = STATUSES.contains(&flags.status);
        fields.number(STATUS, (!has_bits).then_some(flags.status.number().into()));
        fields.number_unless(QUERY_MERGE, flags.query_merge as u64, 0);
        fields.number_unless(MATCH_QUERY, link.code.has_query().into(), 0);
        fields.number(TRASHED_AT, trashed_at);
        fields.number_unless(EXACT_PATH, flags.exact_path.into(), 0);
        fields.each(RULE, rules.iter().map(|rule| rule.as_ref().0));
        if fields.0.len() > fields_at {
            fields.0[flags_at] |= HAS_VISIT_FIELDS;
        }
        fields.bytes(OWNER, owner);
        fields.number(CREATED_AT, *created_at);
        fields.number_unless(UPDATED_AT, *updated_at, *created_at);
        fields.number_unless(VERSION, link.version, 1);
        fields.number(KEY_ID, key_id.map(|id| id.0.into()));
        fields.number_unless(IMPORTED_CLICKS, *imported_clicks, 0);
        fields.each(TITLE, title);
        fields.each(TAG, tags);
        fields.number_unless(BAN_TARGET, flags.ban_target.into(), 0);
        fields.number(CHANGED_BY, changed_by.map(|id| id.0.into()));
        fields.each(SYNC, sync);
        fields.each(IMPORT_KEY, import_key);
        let unknown = earlier.map(|earlier| earlier.fields().unknown(&[SYNC, IMPORT_KEY]));
        out.extend(unknown.unwrap_or_default());
    });
}

/// Appends a deleted link's record, which keeps only what decides who may use its addresses again.
pub fn encode_tombstone(link: &Link, out: &mut Vec<u8>) {
    let kept = FORWARD_PATH | if link.spec.flags.blocked { BLOCKED | IGNORE_CASE } else { 0 };
    frame(Kind::Tombstone, out, |out| {
        encode_head(link, flag_bits(link.spec.flags) & kept, &[], out);
        FieldWriter(out).bytes(OWNER, &link.spec.owner);
    });
}

/// Overwrites the link ID in a record that [`CodeRecord::parse`] accepts.
pub fn set_id(record: &mut [u8], id: LinkId) {
    record[ID_AT..TARGET_LENGTH_AT].copy_from_slice(&id.to_le_bytes());
}

fn encode_head(link: &Link, flags: u8, target: &[u8], out: &mut Vec<u8>) {
    let code = link.code.as_bytes();
    out.push(flags);
    out.extend_from_slice(&(code.len() as u16).to_le_bytes());
    out.extend_from_slice(&link.domain.to_le_bytes());
    out.extend_from_slice(&link.id.to_le_bytes());
    out.extend_from_slice(&(target.len() as u16).to_le_bytes());
    out.extend_from_slice(code);
    out.extend_from_slice(target);
}

fn flag_bits(flags: Flags) -> u8 {
    // The last three are tagged fields.
    let Flags {
        status,
        active,
        blocked,
        forward_query,
        forward_path,
        ignore_case,
        query_merge: _,
        exact_path: _,
        ban_target: _,
    } = flags;
    let status = STATUSES.iter().position(|known| *known == status).unwrap_or(0) as u8;
    [
        (!active, INACTIVE),
        (blocked, BLOCKED),
        (forward_query, FORWARD_QUERY),
        (forward_path, FORWARD_PATH),
        (ignore_case, IGNORE_CASE),
    ]
    .into_iter()
    .fold(status, |bits, (set, bit)| if set { bits | bit } else { bits })
}
