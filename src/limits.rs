//! The limits that users meet, each with its unit. Sizes of private buffers sit beside their code.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

// HTTP.
pub const REQUEST_TARGET_MAX_BYTES: usize = 8 * KIB;
pub const HEAD_MAX_BYTES: usize = 32 * KIB;
pub const HEADERS_MAX: usize = 100;
pub const HEAD_TIMEOUT_SECS: u64 = 10;
pub const STALL_TIMEOUT_SECS: u64 = 30;
pub const IDLE_TIMEOUT_SECS: u64 = 75;
pub const BODY_MAX_BYTES: usize = 256 * KIB;
pub const BATCH_MAX_BYTES: usize = 16 * MIB;
pub const BATCH_MAX_LINKS: usize = 10_000;

// Links.
pub const CODE_MAX_BYTES: usize = 512;
pub const TARGET_MAX_BYTES: usize = 32 * KIB;
pub const TITLE_MAX_BYTES: usize = KIB;
pub const TAGS_MAX: usize = 32;
pub const TAG_MAX_BYTES: usize = 64;
pub const OWNER_MAX_BYTES: usize = 128;
pub const PASSWORD_MAX_BYTES: usize = KIB;
/// The form with the longest password, all of it percent-encoded, and the longest referrer.
pub const PASSWORD_FORM_MAX_BYTES: usize = "password=&shorthop-referrer=".len()
    + 3 * PASSWORD_MAX_BYTES
    + REFERRER_MAX_BYTES.div_ceil(3) * 4;
/// Click totals and limits stay exact in JSON numbers and in 48 bits.
pub const CLICKS_MAX: u64 = (1 << 48) - 1;
/// The longest that a browser may keep a 301 or 308, unless its domain has `cache_seconds`.
pub const PERMANENT_CACHE_MAX_SECS: u32 = 90;
/// How many of an owner's latest links to a target `if_exists: reuse` considers.
pub const REUSE_CANDIDATES_MAX: usize = 1000;
/// How many records the writer may look at for one request, besides those for each of its changes.
pub const LOOKUPS_PER_TRANSACTION: usize = 16_384;
pub const LOOKUPS_PER_CHANGE: usize = 128;
/// How many links with `forward_path` may differ only in case and trailing punctuation.
pub const SIMILAR_FORWARDERS_MAX: usize = 64;
/// How many rows of a cluster's database one search by target or by spelling may depend on.
pub const DEPENDENT_ROWS_MAX: usize = 2000;
/// The shortest and the longest generated code.
pub const CODE_LENGTHS: std::ops::RangeInclusive<u8> = 7..=22;
/// The name of a synced list, or an import key.
pub const LABEL_MAX_BYTES: usize = 128;

// Rules on a link.
pub const RULES_MAX: usize = 64;
/// All of a link's rules, as they are stored.
pub const RULES_MAX_BYTES: usize = 24 * KIB;
pub const SPLIT_TARGETS_MAX: usize = 64;
pub const WEIGHT_MAX: u32 = 1_000_000;
/// How many parameters one rule or pattern may ask for.
pub const QUERY_CONDITIONS_MAX: usize = 16;
/// The same for all of a link's rules together. Each takes a pass over the visitor's query.
pub const RULES_PARAMETERS_MAX: usize = 128;
/// How many of a request's parameters are looked at. All are forwarded.
pub const QUERY_PARAMETERS_MAX: usize = 100;

// Patterns and files on a domain.
pub const PATTERNS_MAX: usize = 10_000;
pub const PATTERNS_MAX_BYTES: usize = 4 * MIB;
/// The text of one `path` or `regex`.
pub const PATTERN_MAX_BYTES: usize = 4 * KIB;
/// The size of one compiled pattern, and of all of a domain's. A literal byte takes one state.
pub const PATTERN_STATES_MAX: usize = 5000;
pub const PATTERNS_STATES_MAX: usize = 1_000_000;
/// For one request: the states of the patterns that are tried, times the bytes of the path.
pub const MATCH_STEPS_MAX: usize = 16 << 20;
pub const PLACEHOLDERS_MAX: usize = 16;
pub const FILE_MAX_BYTES: usize = 128 * KIB;
pub const FILES_MAX: usize = 64;
pub const FILES_MAX_BYTES: usize = MIB;
pub const CACHE_SECONDS_MAX: u32 = 365 * 24 * 60 * 60;

// Listing.
pub const PAGE_DEFAULT_LINKS: usize = 50;
pub const PAGE_MAX_LINKS: usize = 1000;
/// A page takes no further link once its links are this large as stored.
pub const PAGE_MAX_BYTES: usize = 4 * MIB;

// Statistics.
/// How much of a `Referer` is kept.
pub const REFERRER_MAX_BYTES: usize = 512;
/// How much of a path that missed is kept.
pub const MISSED_PATH_MAX_BYTES: usize = 512;
pub const MISSES_DEFAULT_ROWS: usize = 100;
pub const MISSES_MAX_ROWS: usize = 1000;
/// A numbered page of another product's API cannot end early, so a larger one is refused.
pub const NUMBERED_PAGE_MAX_LINKS: usize = 5000;
pub const NUMBERED_PAGE_MAX_BYTES: usize = 16 * MIB;
pub const PAGE_MAX_TAGS: usize = 10_000;
/// Among up to this many links, the top ones are always exact.
pub const EXACT_TOP_MAX_LINKS: usize = 200_000;

// Idempotency keys.
pub const IDEMPOTENCY_KEY_MAX_BYTES: usize = 255;
pub const RECEIPT_LIFE_SECS: u64 = 24 * 60 * 60;
pub const RECEIPTS_MAX: u64 = 10_000_000;
pub const RECEIPTS_MAX_BYTES: u64 = 1 << 30;
/// How much one receipt keeps of the reasons why rows were refused.
pub const RECEIPT_DETAILS_MAX_BYTES: usize = 16 * KIB;

// History, the feed of changes, and reports. Each of these notes counts as its record and the overhead.
pub const NOTE_OVERHEAD_BYTES: u64 = 192;
/// It holds two versions of the largest link.
pub const HISTORY_PER_LINK_BYTES: u64 = 128 * KIB as u64;
/// The versions that one request may add. Those that it replaces beyond that are not kept.
pub const HISTORY_PER_TRANSACTION_BYTES: usize = 64 * MIB;
pub const PAGE_MAX_CHANGES: usize = 1000;
pub const REPORT_LIFE_SECS: u64 = 90 * 24 * 60 * 60;
pub const REPORT_TEXT_MAX_CHARS: usize = 1000;
/// An address to preview or report.
pub const PREVIEWED_URL_MAX_BYTES: usize = 2 * KIB;
pub const REPORTS_PER_LINK_BYTES: u64 = 32 * KIB as u64;
pub const REPORTS_PER_SENDER_BYTES: u64 = 64 * KIB as u64;
pub const REPORTS_MAX_BYTES: u64 = 16 * MIB as u64;

// What one address may ask for without a key.
pub const REPORTS_PER_MINUTE: u64 = 10;
pub const PREVIEWS_PER_MINUTE: u64 = 300;
/// A sign-on takes two steps.
pub const SIGN_ON_STEPS_PER_MINUTE: u64 = 120;

// Sessions.
/// A further sign-on ends the oldest.
pub const SESSIONS_PER_PERSON_MAX: usize = 16;

// A file that is uploaded for import.
pub const UPLOAD_MAX_BYTES: usize = 16 * MIB;
pub const UPLOAD_MAX_SECS: u64 = 120;
/// The memory of the process that reads it.
pub const UPLOAD_MEMORY_BYTES: u64 = 512 * MIB as u64;
