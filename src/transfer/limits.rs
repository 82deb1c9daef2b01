//! The limits on a file to import. They keep an import within 1 GiB of memory.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The default of `--max-rows`. Each row takes up to 60 bytes in the tables of duplicates.
pub const ROWS_MAX: u64 = 12_000_000;
/// One line, row or JSON value.
pub const LINE_MAX_BYTES: usize = 4 * MIB;
/// What is copied to `TMPDIR` from a pipe, or from another encoding.
pub const COPY_MAX_BYTES: u64 = 4096 * MIB as u64;
/// Nested blocks of nginx, or elements of XML. serde_json has the same limit.
pub const DEPTH_MAX: usize = 128;
pub const JSON_KEYS_MAX: usize = 1000;
/// The keys of one object together.
pub const JSON_KEYS_MAX_BYTES: usize = 64 * KIB;
pub const SHORT_URLS_PER_ROW_MAX: usize = 1000;
pub const ROOTS_MAX: usize = 100_000;
/// Rows that match more than one path.
pub const WILDCARDS_MAX: usize = 100_000;
/// What all of them together may compile to.
pub const PATTERN_STATES_MAX: usize = 5_000_000;
/// `netlify.toml` and `vercel.json`, which are read whole.
pub const DOCUMENT_MAX_BYTES: u64 = 16 * MIB as u64;
/// What is kept of an nginx or Apache configuration, besides the plain entries of its maps.
pub const CONFIGURATION_MAX_BYTES: usize = 128 * MIB;
/// How many times the maps of an nginx configuration are used in redirects.
pub const MAP_USES_MAX: usize = 100;
/// The hosts that a Netlify or Vercel file names.
pub const NAMED_HOSTS_MAX: usize = 1000;
/// The links of a synced list.
pub const SYNCED_LINKS_MAX: usize = 1_000_000;

// Workbooks.
pub const ZIP_DIRECTORY_MAX_BYTES: u64 = 4 * MIB as u64;
pub const SHEETS_MAX: usize = 1000;
/// The XML of one cell, of one shared string, or of any other tag or text.
pub const CELL_MAX_BYTES: u64 = MIB as u64;
pub const SHARED_STRINGS_MAX: usize = 8_000_000;
pub const SHARED_STRINGS_MAX_BYTES: u64 = 384 * MIB as u64;
/// The XML of one number format or font. The reader copies both into every style that uses them.
pub const FORMAT_MAX_BYTES: u64 = KIB as u64;
/// The XML of one reference to a part. The reader copies it into every sheet that uses it.
pub const RELATIONSHIP_MAX_BYTES: u64 = 16 * KIB as u64;
/// Styles, their pieces, defined names and references to parts, all together.
pub const DEFINITIONS_MAX: usize = 250_000;
pub const DEFINITIONS_MAX_BYTES: u64 = 64 * MIB as u64;
/// The memory that the shared strings and the definitions take together.
pub const HELD_MAX_BYTES: u64 = 768 * MIB as u64;

/// Returns the most XML, and the most text, that a workbook of this size may unpack to. Real ones
/// grow 5 to 50 times.
pub fn unpacked_max_bytes(file_bytes: u64) -> u64 {
    (32 * MIB as u64).saturating_add(file_bytes.saturating_mul(200)).min(2048 * MIB as u64)
}

/// Returns a limit as a message gives it, such as "4 MiB".
pub fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes >> 10),
        0x10_0000..0x4000_0000 => format!("{} MiB", bytes >> 20),
        _ => format!("{} GiB", bytes >> 30),
    }
}
