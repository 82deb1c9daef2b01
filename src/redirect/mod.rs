//! Decides what a visit gets. A request, the links and a time go in, and one [`Decision`] comes out.
//!
//! Nothing here waits, counts or writes a reply. For a plain link, nothing allocates.

mod assumed;
mod decide;
mod explain;
mod fallback;
mod location;
mod loops;
mod outcome;
mod path;
mod resolve;

pub use assumed::RemoteLinks;
pub use decide::{Decision, Inquiry, not_found_url};
pub use explain::{Cause, Explained, SupposedVisitor, explain};
pub use fallback::root_url;
pub use loops::{LoopCheck, LoopError};
pub use outcome::{Absence, Caching, Redirect, Source, VisitOutcome};
pub use path::{LinkPath, PathKind};
pub use resolve::domain_of;

pub use crate::link::Resolver;
