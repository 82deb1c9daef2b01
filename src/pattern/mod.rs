//! A domain's patterns: redirects for the paths that no link has, tried in order.
//!
//! ```text
//! path ─► DecodedPath ─► Prefilter ─► the few candidates, in order ─► Matcher ─► Template ─► URL
//! ```

mod decoded_path;
mod definition;
mod matcher;
mod overlap;
mod prefilter;
mod set;
mod template;

pub use decoded_path::count_dots;
pub use definition::{Pattern, PatternJson, PatternSource};
pub use matcher::{Matcher, escape_regex};
pub use overlap::Addresses;
pub use set::{CompiledPattern, MatchScratch, PatternSet, TooCostly};
