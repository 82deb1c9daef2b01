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
/// The form with the longest password, all of it percent-encoded.
pub const PASSWORD_FORM_MAX_BYTES: usize = "password=".len() + 3 * PASSWORD_MAX_BYTES;
/// Click totals and limits stay exact in JSON numbers and in 48 bits.
pub const CLICKS_MAX: u64 = (1 << 48) - 1;
/// The longest that a browser may keep a 301 or 308.
pub const PERMANENT_CACHE_MAX_SECS: u64 = 90;
/// How many of an owner's latest links to a target `if_exists: reuse` considers.
pub const REUSE_CANDIDATES_MAX: usize = 1000;
/// How many records the writer may look at for one request, besides those for each of its changes.
pub const LOOKUPS_PER_TRANSACTION: usize = 16_384;
pub const LOOKUPS_PER_CHANGE: usize = 128;
/// How many links with `forward_path` may differ only in case and trailing punctuation.
pub const SIMILAR_FORWARDERS_MAX: usize = 64;
/// How many rows of a cluster's database one search by target or by spelling may depend on.
pub const DEPENDENT_ROWS_MAX: usize = 2000;

// Listing.
pub const PAGE_DEFAULT_LINKS: usize = 50;
pub const PAGE_MAX_LINKS: usize = 1000;
/// A page takes no further link once its targets, titles and tags are this large.
pub const PAGE_MAX_BYTES: usize = 4 * MIB;

// Idempotency keys.
pub const IDEMPOTENCY_KEY_MAX_BYTES: usize = 255;
pub const RECEIPT_LIFE_SECS: u64 = 24 * 60 * 60;
pub const RECEIPTS_MAX: u64 = 10_000_000;
pub const RECEIPTS_MAX_BYTES: u64 = 1 << 30;
/// How much one receipt keeps of the reasons why rows were refused.
pub const RECEIPT_DETAILS_MAX_BYTES: usize = 16 * KIB;
