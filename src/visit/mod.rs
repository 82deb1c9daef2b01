//! One visit to a link, from its request to its reply.
//!
//! ```text
//! worker:   rate limits ─► Inquiry::decide ──► final ─────────────────────────────────► respond
//! deferred:                       └► read, ask a peer, catch up, password, spend ─► final ─┘
//! ```
//!
//! Whichever way a visit goes, it ends in one [`VisitOutcome`](crate::redirect::VisitOutcome), and
//! `respond` alone turns that into a reply and a count.

mod context;
mod deferred;
mod early;
pub mod pages;
mod password;
mod proxies;
mod respond;
mod worker;

pub use self::context::{Visit, VisitContext, VisitSettings};
pub use self::proxies::Proxies;
pub use self::respond::send_file;
pub use self::worker::VisitHandler;
