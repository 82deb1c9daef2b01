//! Decides what a visit gets. A request, the links and a time go in, and one [`Decision`] comes out.
//!
//! Nothing here waits, counts or writes a reply. For a plain link, nothing allocates.

mod decide;
mod location;
mod loops;
mod outcome;
mod path;
mod resolve;

pub use decide::{Decision, decide, not_found_url};
pub use loops::{LoopCheck, LoopError, RemoteLinks};
pub use outcome::{Redirect, VisitOutcome};
pub use path::{LinkPath, PathKind};
pub use resolve::domain_of;

pub use crate::link::Resolver;
