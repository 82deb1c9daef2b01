//! Data keeps opening: `tests/fixtures/format-1` was written by the first version of each format,
//! and is never written again.
